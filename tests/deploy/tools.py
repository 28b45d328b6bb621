"""The deployment's files, and the programs that check them."""

import json
import os
import shutil
import subprocess
import warnings
from pathlib import Path

import pytest

from scripts.postgis_server import PASSWORDS

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SECRETS = {"MAP_TOKEN": "a-token-for-the-tests", "GRAFANA_PASSWORD": "a-password-for-the-tests"}
SECRETS |= {"DATABASE_ADMIN_PASSWORD": "a-password-for-the-admin", **PASSWORDS}


def require(*names):
    """The first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or missing(names[0])


def missing(program):
    """Skips loudly, and fails in CI."""
    message = f"DEPLOYMENT TESTS SKIPPED: {program} not found. See docs/guides/deploy.md."
    if os.environ.get("CI"):
        pytest.fail(message)
    warnings.warn(message, stacklevel=1)
    pytest.skip(message)


def run(*command, **options):
    command = list(map(str, command))
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def compose_config(secrets):
    inherited = {name: value for name, value in os.environ.items() if name not in SECRETS}
    arguments = f"--env-file={os.devnull}", "--file=docker-compose.yml", "config", "--format=json"
    return run(require("docker-compose"), *arguments, cwd=ROOT, env=inherited | secrets)


def compose_services():
    done = compose_config(SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def dashboards():
    paths = sorted((DEPLOY / "grafana/dashboards").glob("*.json"))
    return [json.loads(path.read_text()) for path in paths]
