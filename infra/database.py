"""RDS Postgres in a private network, or the user's own database, and a login that only reads."""

import json
from dataclasses import dataclass

from aws_cdk import CfnOutput, Duration, RemovalPolicy, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_rds as rds
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from infra.nag import accept
from kbsync.config import Aws

_NO_ROTATION = "Only this stack's functions use it, and rotation would add a function and its cost."


@dataclass
class Network:
    """Where a function must be in order to reach the database."""

    subnets: list[str]
    security_group: str


class Database(Construct):
    def __init__(self, scope: Construct, name: str, settings: Aws) -> None:
        super().__init__(scope, name)
        self.network: Network | None = None
        if existing := settings.database:
            self.owner_secret = existing.secret
            if existing.subnets:
                self.network = Network(existing.subnets, existing.security_group)
        else:
            self.owner_secret, self.network = self._create(settings)

        role = f"{settings.stack.lower().replace('-', '_')}_reader"
        reader = secretsmanager.Secret(
            self,
            "Reader",
            description="The knowledge base's read-only login",
            generate_secret_string=secretsmanager.SecretStringGenerator(
                secret_string_template=json.dumps({"username": role}),
                generate_string_key="password",
                exclude_punctuation=True,
            ),
        )
        accept(reader, "SMG4", "Assistants hold this password; it is changed together with them.")
        self.reader_secret = reader.secret_arn
        CfnOutput(Stack.of(self), "ReaderSecret", value=reader.secret_arn)

    def _create(self, settings: Aws) -> tuple[str, Network]:
        tiers = {
            "Public": ec2.SubnetType.PUBLIC,
            "Functions": ec2.SubnetType.PRIVATE_WITH_EGRESS,
            "Data": ec2.SubnetType.PRIVATE_ISOLATED,
        }
        vpc = ec2.Vpc(
            self,
            "Vpc",
            max_azs=2,
            nat_gateways=1,
            subnet_configuration=[
                ec2.SubnetConfiguration(name=n, subnet_type=t) for n, t in tiers.items()
            ],
            # Batches would otherwise be charged for on their way through the NAT gateway.
            gateway_endpoints={
                "S3": ec2.GatewayVpcEndpointOptions(service=ec2.GatewayVpcEndpointAwsService.S3)
            },
        )
        accept(
            vpc, "VPC7", "Nothing here accepts connections from outside, and flow logs cost money."
        )
        clients = ec2.SecurityGroup(
            self, "Clients", vpc=vpc, description="May reach the knowledge base"
        )
        instance = rds.DatabaseInstance(
            self,
            "Postgres",
            # Since version 15, RDS refuses connections without TLS by default.
            engine=rds.DatabaseInstanceEngine.postgres(version=rds.PostgresEngineVersion.VER_17),
            instance_type=ec2.InstanceType(settings.instance_type.removeprefix("db.")),
            vpc=vpc,
            vpc_subnets=ec2.SubnetSelection(subnet_group_name="Data"),
            publicly_accessible=False,
            database_name="kbsync",
            credentials=rds.Credentials.from_generated_secret("kbsync"),
            storage_type=rds.StorageType.GP3,
            allocated_storage=20,
            max_allocated_storage=200,
            storage_encrypted=True,
            backup_retention=Duration.days(7),
            deletion_protection=True,
            removal_policy=RemovalPolicy.SNAPSHOT,
        )
        instance.connections.allow_default_port_from(clients)
        accept(
            instance, "RDS3", "A second zone doubles the price, for data that a sync can rebuild."
        )
        accept(
            instance, "RDS11", "The database has no route from outside, so its port hides nothing."
        )
        accept(instance, "SMG4", _NO_ROTATION)

        subnets = vpc.select_subnets(subnet_group_name="Functions").subnet_ids
        outputs = {
            "Vpc": vpc.vpc_id,
            "ClientSubnets": ",".join(subnets),
            "ClientSecurityGroup": clients.security_group_id,
        }
        for key, value in outputs.items():
            CfnOutput(Stack.of(self), key, value=value)
        assert instance.secret
        return instance.secret.secret_arn, Network(subnets, clients.security_group_id)
