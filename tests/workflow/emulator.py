"""The synthesized stacks on ministack, with the real handlers and a real Postgres over TLS."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import boto3
import psycopg
import trustme

from kbsync.store.server import SETTINGS, LocalServer
from tests.standins.site import Reply, Site
from tests.workflow.synth import resources
from tests.world import World, plain_environment, wait_for

DATABASE_SECRET = "arn:aws:secretsmanager:us-east-1:000000000000:secret:database-AbCdEf"
PASSWORD = "p@ss word/1"
UNSUPPORTED = ("AWS::EC2::SecurityGroupIngress", "AWS::S3::BucketPolicy")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Emulator(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.authority = trustme.CA()
        self.port = free_port()
        self.world = self.enter_context(World(self._start_postgres(), folder, "outcrawl"))
        self.trust_store = self.enter_context(Site())
        self.trust_store.pages["/rds.pem"] = Reply(
            self.authority.cert_pem.bytes(), type="text/plain"
        )
        self.aws = {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        }
        self.world.environment |= self.aws
        self._start_ministack()

    def client(self, service):
        return boto3.client(
            service,
            endpoint_url=self.aws["AWS_ENDPOINT_URL"],
            region_name="us-east-1",
            aws_access_key_id="test",
            aws_secret_access_key="test",
        )

    def deploy(self, place, templates, crawl_seconds):
        """Does what `cdk deploy` would, with the changes that the emulator needs."""
        shutil.copy(place / "kbsync.toml", self.folder)
        login = {"host": "127.0.0.1", "port": self.port, "username": "owner", "password": PASSWORD}
        login |= {"dbname": psycopg.conninfo.conninfo_to_dict(self.world.database_url)["dbname"]}
        self.world.sql(f"create role owner login createrole password '{PASSWORD}'")
        self.world.sql(f"create extension vector; alter database {login['dbname']} owner to owner")
        secret = self.client("secretsmanager").create_secret(
            Name="db", SecretString=json.dumps(login)
        )
        self.client("s3").create_bucket(Bucket="assets")
        bundle = shutil.make_archive(self.folder / "bundle", "zip", place / "bundle")
        self.client("s3").upload_file(bundle, "assets", "bundle.zip")
        variables = {
            "AWS_EC2_METADATA_DISABLED": "true",
            "CRAWL_SECONDS": str(crawl_seconds),
            "OPENAI_BASE_URL": self.world.environment["OPENAI_BASE_URL"],
            "OUTCRAWL_API_URL": self.world.outcrawl.origin,
            "RDS_CA_URL": self.trust_store.url("/rds.pem"),
        }
        stacks = self.client("cloudformation")
        for name in sorted(templates, reverse=True):
            text = json.dumps(templates[name]).replace(DATABASE_SECRET, secret["ARN"])
            template = _for_the_emulator(json.loads(text), variables)
            self.client("s3").put_object(Bucket="assets", Key=name, Body=json.dumps(template))
            address = f"{self.aws['AWS_ENDPOINT_URL']}/assets/{name}"
            stacks.create_stack(
                StackName=name, TemplateURL=address, Capabilities=["CAPABILITY_IAM"]
            )
            stacks.get_waiter("stack_create_complete").wait(
                StackName=name, WaiterConfig={"Delay": 0.3, "MaxAttempts": 400}
            )
        found = [stacks.describe_stacks(StackName=name)["Stacks"][0] for name in templates]
        self.outputs = {o["OutputKey"]: o["OutputValue"] for s in found for o in s["Outputs"]}
        # So that none fires by the clock in the middle of a test.
        scheduler = self.client("scheduler")
        names = [each["Name"] for each in scheduler.list_schedules()["Schedules"]]
        self.schedules = [scheduler.get_schedule(Name=name) for name in names]
        for name in names:
            scheduler.delete_schedule(Name=name)
        api = self.client("apigatewayv2").get_apis()["Items"][0]["ApiId"]
        self.api = f"{self.aws['AWS_ENDPOINT_URL']}/_aws/execute-api/{api}/$default"

    def start(self, source, **order):
        machine, order = self.outputs["StateMachine"], json.dumps({"source": source, **order})
        return self.client("stepfunctions").start_execution(stateMachineArn=machine, input=order)[
            "executionArn"
        ]

    def executions(self):
        found = self.client("stepfunctions").list_executions(
            stateMachineArn=self.outputs["StateMachine"]
        )
        return {each["name"]: each["executionArn"] for each in found["executions"]}

    def ending(self, execution, seconds=90):
        workflow = self.client("stepfunctions")

        def ended():
            status = workflow.describe_execution(executionArn=execution)["status"]
            return status != "RUNNING" and status

        return wait_for(ended, seconds)

    def history(self, execution):
        pages = self.client("stepfunctions").get_paginator("get_execution_history")
        return [
            event for page in pages.paginate(executionArn=execution) for event in page["events"]
        ]

    def steps(self, execution):
        entered = (
            e
            for e in self.history(execution)
            if e["type"] in ("TaskStateEntered", "MapStateEntered")
        )
        return [event["stateEnteredEventDetails"]["name"] for event in entered]

    def logs(self):
        logs = self.client("logs")
        groups = [each["logGroupName"] for each in logs.describe_log_groups()["logGroups"]]
        pages = (
            p
            for g in groups
            for p in logs.get_paginator("filter_log_events").paginate(logGroupName=g)
        )
        return "\n".join(event["message"] for page in pages for event in page["events"])

    def _start_postgres(self):
        with LocalServer(self.folder).in_use():
            data = self.folder / "postgres/data"
        certificate = self.authority.issue_cert("127.0.0.1")
        files = {
            "server.key": certificate.private_key_pem.bytes(),
            "server.crt": certificate.cert_chain_pems[0].bytes(),
            "pg_hba.conf": b"local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n",
        }
        for name, content in files.items():
            (data / name).write_bytes(content)
            (data / name).chmod(0o600)
            os.chown(data / name, data.stat().st_uid, data.stat().st_gid)
        tls = {"listen_addresses": "127.0.0.1", "port": str(self.port), "ssl": "on", "fsync": "off"}
        return self.enter_context(LocalServer(self.folder, SETTINGS | tls).in_use())

    def _start_ministack(self):
        port = int(self.aws["AWS_ENDPOINT_URL"].rpartition(":")[2])
        settings = {
            "AUTH": "true",
            "BIND_HOST": "127.0.0.1",
            "DOCKER_HOST": f"unix://{self.folder}/no-docker",
            "GATEWAY_PORT": str(port),
            "IOT_MTLS_ENABLED": "0",
            "LAMBDA_EXECUTOR": "local",
            "MINISTACK_HOST": "127.0.0.1",
            "SFN_WAIT_SCALE": "0.1",
            "SFTP_ENABLED": "0",
            "TMPDIR": str(self.folder),
        }
        process = subprocess.Popen(
            [sys.executable, "-m", "ministack"],
            env=plain_environment() | self.aws | settings,
            cwd=self.folder,
            stdout=self.enter_context((self.folder / "ministack.log").open("w")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.callback(_stop, process)

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(listening)


def _stop(process):
    os.killpg(process.pid, signal.SIGTERM)
    try:
        process.wait(10)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _for_the_emulator(template, variables):
    del template["Rules"], template["Parameters"]
    kept = {k: v for k, v in template["Resources"].items() if v["Type"] not in UNSUPPORTED}
    template["Resources"] = kept
    for function in resources(template, "Lambda::Function"):
        function |= {
            "Runtime": "provided.al2023",
            "Code": {"S3Bucket": "assets", "S3Key": "bundle.zip"},
        }
        function["Environment"]["Variables"] |= variables
    text = json.dumps(template)
    for name, resource in kept.items():
        if resource["Type"] == "AWS::SecretsManager::Secret":
            text = text.replace(json.dumps({"Ref": name}), json.dumps({"Fn::GetAtt": [name, "Id"]}))
    return json.loads(text)
