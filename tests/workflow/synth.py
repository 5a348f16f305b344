"""Synthesizes the stacks for a config, around a bundle that runs on this machine's Python."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
# The emulator's own Python worker loses the names of exceptions, so no Retry would match.
BOOTSTRAP = f"""#!/bin/sh
cd "$LAMBDA_TASK_ROOT"
export PYTHONPATH="$LAMBDA_TASK_ROOT"
exec {sys.executable} -m awslambdaric "$_HANDLER"
"""


def synthesize(folder, **configs):
    """For each config, its templates by stack name. One process does all, since CDK starts slowly."""
    for name, text in configs.items():
        (folder / name).mkdir()
        (folder / name / "kbsync.toml").write_text(text)
    done = subprocess.run(
        [sys.executable, "-m", "tests.workflow.synth", *(folder / name for name in configs)],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": "functions"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return {
        name: {
            path.name.removesuffix(".template.json"): json.loads(path.read_text())
            for path in (folder / name / "out").glob("*.template.json")
        }
        for name in configs
    }


def resources(template, kind):
    found = template["Resources"].values()
    return [each.get("Properties", {}) for each in found if each["Type"] == f"AWS::{kind}"]


if __name__ == "__main__":
    from aws_cdk import App

    from infra.bundle import copy_code
    from infra.stacks import add_stacks
    from kbsync.config import load_config

    for place in map(Path, sys.argv[1:]):
        copy_code(place / "kbsync.toml", place / "bundle")
        (place / "bundle/bootstrap").write_text(BOOTSTRAP)
        (place / "bundle/bootstrap").chmod(0o755)
        context = json.loads((ROOT / "cdk.json").read_text())["context"]
        app = App(outdir=str(place / "out"), context=context)
        add_stacks(app, load_config(place / "kbsync.toml"), place / "bundle")
        app.synth()
