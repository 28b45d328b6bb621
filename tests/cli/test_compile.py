"""`compile`, and the process that compiles on a second core."""

import os
import subprocess
import sys

import psutil
import pytest

from tests.support.kafka import wait_until

LATER_COMMANDS = """
import gc
from numba.core.dispatcher import Dispatcher
from stream_engine.cli.main import build_app

def loaded_after(*commands):
    for command in commands:
        build_app()(command.split(), standalone_mode=False)
    kernels = (each for each in gc.get_objects() if issubclass(type(each), Dispatcher))
    return {(each.__name__, types) for each in kernels for types in each.signatures}

gc.disable()
ahead = loaded_after("compile")
later = loaded_after("replay pings.csv", "demo --minutes=15 --objects=100 --set=http.port=0")
print(list(later - ahead) if ahead else "No kernel was found.")
"""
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


def test_demo_and_replay_need_no_kernel_that_compile_did_not(tmp_path):
    """In one process, so that the kernels which other tests have cached hide nothing."""
    rows = (f"{n},{60 * minute},11,48\n" for minute in range(15) for n in range(12))
    (tmp_path / "pings.csv").write_text("id,time,lon,lat\n" + "".join(rows))
    done = subprocess.run([sys.executable, "-c", LATER_COMMANDS], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"[]\n"), done.stderr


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
