"""Clusters of real processes: starting, joining, losing a worker, and Ctrl-C."""

import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
from collections import Counter
from functools import cache

import psutil
import pytest
from distributed import Client, get_task_stream
from typer.testing import CliRunner

import stream_engine
from stream_engine.cli.main import build_app
from stream_engine.core.errors import EngineError, InputError
from stream_engine.feeds.formats import s3
from stream_engine.runners.on_dask import connecting, same_code
from stream_engine.runners.on_dask.chain import Link, Resumable
from tests.deploy.tools import require
from tests.support.command import COMMAND
from tests.support.dask_cluster import (
    Processes,
    can_make_namespaces,
    cluster_here,
    kill,
    namespaces,
    wait_until,
)

pytestmark = pytest.mark.filterwarnings("ignore::stream_engine.api.HintWarning")


@pytest.mark.usefixtures("in_small_parts")
def test_a_killed_worker_loses_nothing_and_the_start_is_not_done_again(folder, tmp_path):
    expected, events = list(stream_engine.replay(folder)), []
    with cluster_here(workers=1) as survivors, Processes(tmp_path) as processes:
        address = survivors.scheduler_address
        victim = processes.worker(address, "--no-nanny")
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2)
            with get_task_stream(client) as stream:
                for event in stream_engine.replay(folder, scheduler=address):
                    events.append(event)
                    if len(events) == len(expected) // 3:
                        kill(victim)
    assert events == expected
    runs = Counter(task["key"] for task in stream.data if task["key"].startswith("detect"))
    assert len(runs) > 8
    assert list(runs.values())[:3] == [1, 1, 1]


def test_scheduler_workers_and_s3_in_separate_namespaces(folder, tmp_path):
    if not can_make_namespaces():
        pytest.skip("This machine does not allow network namespaces.")
    require("minio")
    expected = CliRunner().invoke(
        build_app(), ["replay", str(folder), f"--out={tmp_path}/here.jsonl"]
    )
    with Processes(tmp_path) as processes:
        server, scheduler, client, *workers = namespaces(processes, 5)
        processes.s3_server(folder, **server)
        address = processes.scheduler(**scheduler)
        for worker in workers:
            processes.worker(address, "--no-nanny", **worker)
        replay = "replay", "s3://pings/city", "--out", "-", "--scheduler", address
        done = subprocess.run(
            [*client["inside"], *COMMAND, *replay],
            env=processes.environment,
            capture_output=True,
            text=True,
            check=True,
        )
    summary = done.stderr.replace("s3://pings", str(folder.parent))
    assert expected.stderr == f"{summary}\nEvent file: {tmp_path}/here.jsonl\n"
    assert done.stdout == (tmp_path / "here.jsonl").read_text() != ""


def test_s3_without_dask(city, tmp_path, monkeypatch):
    require("minio")
    (folder := tmp_path / "city").mkdir()
    city[:300].write_csv(folder / "a.csv")
    city[300:500].write_ipc(folder / "b.arrow")
    city[500:600].write_csv(folder / "c.ais")
    (folder / "zones.kml").write_text("<kml/>")
    shutil.make_archive(tmp_path / "a", "zip", folder, "a.csv")

    def accepted(path):
        list(run := stream_engine.replay(path, only="stop"))
        return run.accepted

    with Processes(tmp_path) as processes:
        expected = accepted(folder)
        (tmp_path / "a.zip").rename(folder / "a.zip")
        processes.s3_server(folder)
        monkeypatch.setattr(os, "environ", processes.environment)
        monkeypatch.setattr(s3, "_client", cache(s3._client.__wrapped__))
        assert accepted("s3://pings/city") == expected == 600
        assert accepted("s3://pings/city/a.csv") == 300
        with pytest.raises(InputError, match=r"^Cannot read s3://pings/cit: there is no such file"):
            accepted("s3://pings/cit")
        with pytest.raises(InputError, match=r"s3://pings/city/a\.zip\. ZIP archives are not"):
            accepted("s3://pings/city/a.zip")


def test_local_workers_listen_on_loopback_and_end_at_ctrl_c(folder, tmp_path):
    with subprocess.Popen(
        [*COMMAND, "replay", folder, "--workers", "1", "--out", "-"],
        env=Processes(tmp_path, {"TMPDIR": str(tmp_path)}).environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        client = psutil.Process(command.pid)
        # A terminal sends Ctrl-C to them too. Even while they start, they leave it to the client.
        wait_until(lambda: sum(each.cpu_times().user for each in client.children()) > 0.2)
        for child in client.children():
            child.send_signal(signal.SIGINT)
        assert command.stdout.readline()  # It then waits for this pipe to be read.
        family = [client, *client.children(True)]
        hosts = {link.laddr.ip for each in family for link in each.net_connections()}
        command.send_signal(signal.SIGINT)
        assert command.wait() == 130
        assert command.stderr.read() == b""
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
    monkeypatch.setattr(connecting, "CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(EngineError, match="Cannot reach a Dask scheduler at tcp://127"):
            stream_engine.replay(folder, scheduler=f"tcp://127.0.0.1:{unheard.getsockname()[1]}")


def test_a_scheduler_that_goes_away(city, monkeypatch):
    monkeypatch.setattr(connecting, "CONNECT_TIMEOUT_S", 3)
    with cluster_here(workers=1) as passing:
        run = stream_engine.replay(city[:99], scheduler=passing.scheduler_address)
    with run, pytest.raises(EngineError, match="The Dask scheduler is gone"):
        list(run)


def test_a_cluster_with_other_code(folder, scheduler, monkeypatch):
    monkeypatch.setattr(same_code, "own_fingerprint", lambda: "of another commit")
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
