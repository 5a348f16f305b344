"""The bucket through which a run's pages pass."""

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_s3 as s3
from constructs import Construct

from infra.nag import accept


class BatchBucket(s3.Bucket):
    def __init__(self, scope: Construct, name: str) -> None:
        super().__init__(
            scope,
            name,
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            encryption=s3.BucketEncryption.S3_MANAGED,
            enforce_ssl=True,
            # Longer than an execution may last.
            lifecycle_rules=[s3.LifecycleRule(expiration=Duration.days(3))],
            # CloudFormation cannot delete a bucket that holds anything. This one empties itself.
            removal_policy=RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
        )
        accept(self, "S1", "Only this stack's functions use it, for data that lasts three days.")
