"""Clusters of real processes: starting, joining, losing a worker, and Ctrl-C."""

import pickle
import signal
import socket
import subprocess
import sys
from collections import Counter

import psutil
import pytest
from distributed import Client, get_task_stream

import stream_engine
from stream_engine.core.errors import EngineError, InputError
from stream_engine.runners.on_dask import cluster
from stream_engine.runners.on_dask.chain import Link, Resumable
from tests.deploy.tools import missing, require
from tests.support.command import COMMAND, run_command
from tests.support.dask_cluster import Processes, can_make_namespaces, kill, namespaces, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::stream_engine.api.HintWarning")


@pytest.mark.usefixtures("in_small_parts")
def test_a_killed_worker_loses_nothing_and_the_start_is_not_done_again(folder, tmp_path):
    expected, events = list(stream_engine.replay(folder)), []
    with Processes(tmp_path) as processes:
        address = processes.scheduler()
        workers = [processes.worker(address, "--no-nanny") for _ in range(2)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2)
            with get_task_stream(client) as stream:
                for event in stream_engine.replay(folder, scheduler=address):
                    events.append(event)
                    if len(events) == len(expected) // 3:
                        kill(workers[0])
    assert events == expected
    runs = Counter(task["key"] for task in stream.data if task["key"].startswith("detect"))
    assert len(runs) > 8
    assert list(runs.values())[:3] == [1, 1, 1]


def test_scheduler_workers_and_s3_in_separate_namespaces(folder, tmp_path):
    require("minio")
    if not can_make_namespaces():
        missing("the right to make network namespaces")
    expected = run_command("replay", folder, "--out", "-")
    with Processes(tmp_path) as processes:
        s3, scheduler, client, *workers = namespaces(processes, 5)
        processes.s3_server(folder, **s3)
        address = processes.scheduler(**scheduler)
        for worker in workers:
            processes.worker(address, "--no-nanny", **worker)

        def replay(*arguments):
            command = [*client["inside"], *COMMAND, "replay", *arguments]
            return subprocess.run(
                command, env=processes.environment, capture_output=True, text=True, check=False
            )

        done = replay("s3://pings/city", "--out", "-", "--scheduler", address)
        alone = replay("s3://pings/city/c.csv", "--only", "gathering")
        wrong = replay("s3://pings/cit")
    assert done.stderr.replace("s3://pings", str(folder.parent)) == expected.stderr
    assert done.stdout == expected.stdout != ""
    assert "1 null_island, such as s3://pings/city/c.csv:" in alone.stderr
    assert wrong.stderr == "Error: Cannot read s3://pings/cit: there is no such file.\n"


def test_local_workers_listen_on_loopback_and_end_at_ctrl_c(folder, tmp_path):
    with subprocess.Popen(
        [*COMMAND, "replay", folder, "--workers", "1", "--out", "-"],
        env=Processes(tmp_path, {"TMPDIR": str(tmp_path)}).environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        assert command.stdout.readline()  # It then waits for this pipe to be read.
        family = [psutil.Process(command.pid), *psutil.Process(command.pid).children(True)]
        hosts = {link.laddr.ip for each in family for link in each.net_connections()}
        command.send_signal(signal.SIGINT)
        assert command.wait() == 130
        assert b"Traceback" not in command.stderr.read()
    assert len(family) > 1
    assert hosts == {"127.0.0.1"}
    wait_until(lambda: not any(map(is_running, family)))
    assert not list(tmp_path.iterdir())


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_scheduler_that_does_not_answer(folder, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(EngineError, match="Cannot reach a Dask scheduler at tcp://127"):
            stream_engine.replay(folder, scheduler=f"tcp://127.0.0.1:{unheard.getsockname()[1]}")


def test_a_cluster_with_other_code(folder, scheduler, monkeypatch):
    monkeypatch.setattr(cluster, "_own_fingerprint", lambda: "of another commit")
    with pytest.raises(EngineError, match="has another version of stream-engine"):
        stream_engine.replay(folder, scheduler=scheduler)


@pytest.mark.parametrize(
    "where", [{"workers": 0}, {"workers": "2"}, {"scheduler": ""}, {"workers": 1, "scheduler": "x"}]
)
def test_wrong_options(where, folder):
    with pytest.raises(InputError, match=r"workers|scheduler"):
        stream_engine.replay(folder, **where)


def test_a_small_job_does_not_import_dask():
    code = "import sys, stream_engine.api, stream_engine.sweeps; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "stream_engine.runners" in modules
    assert not {"dask", "distributed", "boto3"} & set(modules)


class Adding(Resumable):
    total = 0

    def advance(self, number):
        self.total += number
        return (self.total,)

    def save(self):
        return [self.total]

    def restore(self, saved):
        self.total = saved[0]


def test_a_task_that_runs_again_or_elsewhere_gives_the_same():
    second, _ = Link(Adding).advance(1)
    moved_before = pickle.loads(pickle.dumps(second))
    second.advance(10)[0].advance(100)
    for link in (second, moved_before, pickle.loads(pickle.dumps(second))):
        third, total = link.advance(10)
        assert (total, third.advance(100)[1]) == (11, 111)
