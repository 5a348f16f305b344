"""What users ask for, each as one function that the command line and AWS both call."""
