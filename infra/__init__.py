"""The CDK app that runs kbsync in AWS."""
