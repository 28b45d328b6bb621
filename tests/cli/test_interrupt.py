"""Ctrl-C, at moments that each test waits for."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.command import COMMAND
from tests.support.kafka import wait_until

STAND_IN = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from stream_engine.cli import main

def work(prog_name):
    import numba, polars
    from stream_engine.core.temporary import temporary_path

    @numba.njit("float64(float64)", nogil=True)
    def endless(x):
        while x > 0:
            x = x * 0.5 + 1
        return x

    with temporary_path(Path(sys.argv[1])) as path, ThreadPoolExecutor(1) as pool:
        path.touch()
        {work}

main.build_app = lambda: work
main.main()
"""


@contextmanager
def interrupted(command, temporary, number=signal.SIGINT, **environment):
    """The signal comes when the block ends."""
    temporary.mkdir()
    with subprocess.Popen(
        list(map(str, command)),
        env=os.environ | {"TMPDIR": str(temporary)} | environment,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield
            process.send_signal(number)
            assert process.wait(30) == 128 + number
        finally:
            process.kill()
        assert all(line.startswith((b"Compiling", b"Live map")) for line in process.stderr)
    assert not list(temporary.iterdir())


def wait_for_file(folder, pattern="*"):
    wait_until(lambda: list(folder.rglob(pattern)), "a file", pause_s=0.01)


@pytest.mark.parametrize("work", ["endless(1.0)", "pool.submit(endless, 1.0).result()"])
def test_inside_a_kernel(tmp_path, work):
    folder = tmp_path / "tmp"
    with interrupted([sys.executable, "-c", STAND_IN.format(work=work), folder], folder):
        wait_for_file(folder)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_while_standard_input_is_copied(tmp_path, number):
    with interrupted([*COMMAND, "replay", "-"], tmp_path / "tmp", number):
        wait_for_file(tmp_path / "tmp", "0")


def test_while_compiling(tmp_path):
    cache = tmp_path / "cache"
    command = [*COMMAND, "demo", "--report", tmp_path / "map.html", "--set=http.port=0"]
    with interrupted(command, tmp_path / "tmp", NUMBA_CACHE_DIR=str(cache)):
        wait_for_file(cache, "*.nbi")
    assert not (tmp_path / "map.html").exists()


def test_the_events_so_far_are_whole_lines(tmp_path):
    out, pings = tmp_path / "events.jsonl", tmp_path / "pings.csv"
    rows = (f"{n % 20},{10**9 + n * 3},{1 + n / 1e5},{n % 20 + 1}\n" for n in range(400_000))
    pings.write_text("id,time,lon,lat\n" + "".join(rows))
    command = [*COMMAND, "replay", pings, "--only", "prediction", "--out", out]
    with interrupted(command, tmp_path / "tmp"):
        wait_until(lambda: out.exists() and out.stat().st_size > 10**5, "events", pause_s=0.01)
    assert all(json.loads(line)["id"] for line in out.read_text().splitlines())
