"""`compile`, and the process that compiles on a second core."""

import os
import subprocess
import sys

import psutil
import pytest

from tests.support.command import COMMAND
from tests.support.kafka import wait_until

FIRST_COMPILER = """
import sys
from stream_engine.configuration import load_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.geo.sphere import chord_within
from stream_engine.runners.second_compiler import second_compiler

with second_compiler(load_settings(), Selection(("prediction",))):
    chord_within(1.0)
    sys.stdin.read()
"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_demo_and_replay_compile_nothing_after_compile(tmp_path):
    rows = (f"{n},{60 * minute},11,48\n" for minute in range(15) for n in range(12))
    (tmp_path / "pings.csv").write_text("id,time,lon,lat\n" + "".join(rows))
    commands = ("compile", "replay pings.csv", "demo --minutes=15 --objects=100 --set=http.port=0")
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "check": True}
    _, *later = (subprocess.run([*COMMAND, *each.split()], **options) for each in commands)
    assert not any("Compiling" in each.stderr for each in later)


@pytest.mark.skipif(os.cpu_count() < 2, reason="It needs two cores.")
def test_a_second_process_compiles_ahead_and_ends_with_a_killed_first(tmp_path):
    command = [sys.executable, "-c", FIRST_COMPILER]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as first:
        try:
            wait_until(lambda: list(tmp_path.rglob("identity.*.nbi")), "a kernel of the second")
            (second,) = psutil.Process(first.pid).children()
        finally:
            first.kill()
    wait_until(lambda: has_ended(second), "the end of the second")
    assert not list(tmp_path.rglob("route.*.nbi"))
