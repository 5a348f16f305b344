"""What `cdk synth` and `cdk deploy` run. `-c config=FILE` names another config."""

import sys
from pathlib import Path

from aws_cdk import App

from infra.bundle import build_bundle
from infra.stacks import add_stacks, check_deployable
from kbsync.config import load_config
from kbsync.errors import KbsyncError

app = App()
try:
    path = Path(app.node.try_get_context("config") or "kbsync.toml")
    config = load_config(path)
    check_deployable(config, path)
    add_stacks(app, config, build_bundle(path, Path("build/lambda")))
except KbsyncError as error:
    sys.exit(f"Error: {error}")
app.synth()
