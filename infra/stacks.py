"""The two stacks: the data, which stays, and the workflow, which can be destroyed without it."""

import hashlib
from functools import partial
from pathlib import Path

from aws_cdk import (
    Acknowledgment,
    App,
    ArnFormat,
    CfnOutput,
    CustomResource,
    Duration,
    RemovalPolicy,
    Stack,
    Validations,
)
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from cdk_nag import AwsSolutionsChecks

from infra.alarms import Alarms
from infra.api import Api
from infra.batches import BatchBucket
from infra.dashboard import Dashboard
from infra.database import Database
from infra.handlers import Handler
from infra.keys import Keys
from infra.schedules import Schedules
from infra.workflow import CRAWL_SECONDS, Workflow
from kbsync.config import Config, secret_names
from kbsync.errors import UsageError
from kbsync.operations.remote import WEBHOOK_SECRET
from kbsync.store.migrate import MIGRATIONS

OPENAI, OUTCRAWL = "OPENAI_API_KEY", "OUTCRAWL_API_KEY"


def check_deployable(config: Config, path: Path) -> None:
    if not config.sources:
        raise UsageError(f"{path}: expected at least one [[source]]")
    if config.embedding.provider == "local":
        raise UsageError(
            f'{path}: embedding.provider: expected "openai", since AWS has no local model'
        )
    for key in ("slack", "webhook"):
        if (url := getattr(config.notify, key)) and not secret_names(url):
            raise UsageError(f'{path}: notify.{key}: expected a secret such as "${{HOOK_URL}}"')


def add_stacks(app: App, config: Config, bundle: Path) -> None:
    data = Stack(app, f"{config.aws.stack}-data", termination_protection=not config.aws.database)
    WorkflowStack(app, config, bundle, Database(data, "Database", config.aws))
    Validations.of(app).add_plugins(AwsSolutionsChecks(app))


class WorkflowStack(Stack):
    def __init__(self, app: App, config: Config, bundle: Path, database: Database) -> None:
        name = config.aws.stack
        super().__init__(app, name)
        keys, bucket = Keys(self, "Keys", config), BatchBucket(self, "Batches")
        log_group = logs.LogGroup(
            self,
            "Logs",
            retention=logs.RetentionDays.ONE_MONTH,
            removal_policy=RemovalPolicy.DESTROY,
        )
        handler = partial(
            Handler, self, code=lambda_.Code.from_asset(str(bundle)), log_group=log_group
        )

        # `begin` reads the Outcrawl key only to see whether there is one.
        steps = {
            "begin": handler("begin").connects_to(database).reads_keys(keys, OPENAI, OUTCRAWL),
            "crawl": handler("crawl").reads_keys(keys, OUTCRAWL, *config.header_secrets()),
            "plan": handler("plan"),
            "sync": handler("sync").connects_to(database).reads_keys(keys, OPENAI),
            "prune": handler("prune").connects_to(database),
            "report": handler("report")
            .connects_to(database)
            .reads_keys(keys, *config.notify_secrets()),
        }
        for step, function in steps.items():
            function.uses_batches(bucket, writes=step not in ("prune", "report"))
        steps["crawl"].add_environment("CRAWL_SECONDS", str(CRAWL_SECONDS))
        if config.notify.sns:
            steps["report"].allow(["sns:Publish"], config.notify.sns)
        machine = Workflow(
            self, "Workflow", name, steps, log_group, config.aws.parallel_batches
        ).machine

        operate = handler("operate").connects_to(database).reads_keys(keys, OPENAI)
        operate.uses_batches(bucket, writes=False)
        # Built from the name, since the machine itself depends on `begin`.
        executions = self.format_arn(
            service="states",
            resource="execution",
            resource_name=f"{name}:*",
            arn_format=ArnFormat.COLON_RESOURCE_NAME,
        )
        for function in (steps["begin"], operate):
            function.allow(
                ["states:DescribeExecution"], executions, wildcard="Any may hold a lease."
            )

        webhook = handler("webhook", seconds=20, megabytes=512).reads_keys(keys, WEBHOOK_SECRET)
        webhook.add_environment("STATE_MACHINE", machine.state_machine_arn)
        webhook.allow(["states:StartExecution"], machine.state_machine_arn)
        search = (
            handler("search", seconds=29)
            .connects_to(database, as_owner=False)
            .reads_keys(keys, OPENAI)
        )
        api = Api(self, "Api", webhook, search, log_group)

        schedules = Schedules(self, "Schedules")
        for source in config.sources:
            schedules.sync(source, machine.state_machine_arn)
        schedules.invoke(
            "Health", "rate(1 hour)", operate.function_arn, {"operation": "publish_health"}
        )
        # A function in a VPC that is idle for 14 days fails its next call.
        schedules.invoke("KeepSearchActive", "rate(1 day)", search.function_arn, {})

        self._migrate(handler("migrate", seconds=600), database)
        Dashboard(self, "Dashboard", config, log_group.log_group_name)
        outputs = {
            "AlarmTopic": Alarms(self, "Alarms", config, machine).topic.topic_arn,
            "ApiUrl": api.url,
            "OperateFunction": operate.function_name,
            "SearchRoute": api.search_arn,
            "StateMachine": machine.state_machine_arn,
        }
        for key, value in outputs.items():
            CfnOutput(self, key, value=value)

    def _migrate(self, function: Handler, database: Database) -> None:
        function.connects_to(database).add_environment("READER_SECRET", database.reader_secret)
        function.allow(
            ["secretsmanager:GetSecretValue", "secretsmanager:PutSecretValue"],
            database.reader_secret,
        )
        schema = hashlib.sha256(b"".join(path.read_bytes() for path in MIGRATIONS)).hexdigest()
        resource = CustomResource(
            self,
            "Schema",
            service_token=function.function_arn,
            service_timeout=Duration.minutes(15),
            # It runs again when either of these changes.
            properties={"Migrations": schema, "Database": database.owner_secret},
        )
        timeout_as_text = Acknowledgment(
            id="CloudFormation-Validate::W9003", reason="CDK writes it so."
        )
        Validations.of(resource).acknowledge(timeout_as_text)
