"""A Dask scheduler and workers as a user starts them, an S3 server, and namespaces to hold them."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import dask
from distributed import LocalCluster

S3_KEYS = {
    "AWS_ACCESS_KEY_ID": "tester",
    "AWS_SECRET_ACCESS_KEY": "not-a-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "no_proxy": "*",
}
_UPLOAD = """
import pathlib, sys, time, boto3, botocore.exceptions
s3, folder, deadline = boto3.client("s3"), pathlib.Path(sys.argv[1]), time.monotonic() + 120
while True:
    try:
        s3.create_bucket(Bucket="pings")
        break
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
        assert time.monotonic() < deadline, "The S3 server has not started."
        time.sleep(0.2)
for path in filter(pathlib.Path.is_file, folder.rglob("*")):
    s3.upload_file(str(path), "pings", str(path.relative_to(folder.parent)))
"""


def wait_until(is_so, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (value := is_so()):
        assert time.monotonic() < deadline, "Waited in vain."
        time.sleep(0.05)
    return value


@contextmanager
def cluster_here(workers):
    """In this process, where the kernels are loaded. They talk through sockets as others do."""
    idle = {"worker.profile.enabled": False, "admin.tick.interval": "1s"}
    idle |= {"admin.system-monitor.interval": "1m", "admin.system-monitor.gil.enabled": False}
    with (
        dask.config.set({f"distributed.{name}": value for name, value in idle.items()}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            memory_limit=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
    ):
        yield cluster


class Processes(ExitStack):
    """Each is killed at the end, with its children. Their logs are in the folder."""

    def __init__(self, folder, environment=None):
        super().__init__()
        self.folder, self.environment = folder, os.environ | (environment or {})

    def start(self, *command, **environment):
        with (self.folder / "servers.log").open("a") as log:
            child = subprocess.Popen(
                list(map(str, command)),
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=self.environment | environment,
                process_group=0,
            )
        self.callback(kill, child)
        return child

    def scheduler(self, host="127.0.0.1", inside=()):
        """Its address."""
        file = self.folder / f"scheduler-{os.urandom(4).hex()}.json"
        where = "--host", host, "--port", 0, "--dashboard-address", f"{host}:0", "--no-dashboard"
        self.start(
            *inside, sys.executable, "-m", "dask", "scheduler", *where, "--scheduler-file", file
        )

        def address():
            with suppress(OSError, ValueError):
                return json.loads(file.read_text())["address"]

        return wait_until(address)

    def worker(self, scheduler, *options, host="127.0.0.1", inside=(), **environment):
        where = "--host", host, "--dashboard-address", f"{host}:0", "--no-dashboard"
        own = "--nthreads", 1, "--local-directory", self.folder, *options
        command = sys.executable, "-m", "dask", "worker", scheduler, *where, *own
        return self.start(*inside, *command, **environment)

    def s3_server(self, files, host="127.0.0.1", inside=()):
        """MinIO, with that folder in the bucket `pings`. Later processes are pointed at it."""
        port = _free_port()
        self.environment |= S3_KEYS | {"AWS_ENDPOINT_URL": f"http://{host}:{port}"}
        self.start(
            *inside,
            shutil.which("minio"),
            *("server", self.folder / "s3", "--address", f"{host}:{port}"),
            *("--console-address", f"{host}:{_free_port()}", "--certs-dir", self.folder / "certs"),
            MINIO_ROOT_USER=S3_KEYS["AWS_ACCESS_KEY_ID"],
            MINIO_ROOT_PASSWORD=S3_KEYS["AWS_SECRET_ACCESS_KEY"],
            MINIO_UPDATE="off",
            MINIO_BROWSER="off",
        )
        upload = [*inside, sys.executable, "-c", _UPLOAD, files]
        subprocess.run(upload, env=self.environment, check=True)


def kill(child):
    with suppress(ProcessLookupError):
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def can_make_namespaces():
    probe = ["unshare", "--net", "ip", "link", "add", "hub", "type", "bridge"]
    tools = all(map(shutil.which, ("ip", "unshare", "nsenter")))
    return tools and not subprocess.run(probe, capture_output=True, check=False).returncode


def namespaces(processes, count):
    """For each, its address and the words that run a command inside. A bridge in a namespace of
    its own joins them, so that nothing leads to this machine's network."""

    def new():
        holder, own = processes.start("unshare", "--net", "sleep", "infinity"), _network("self")
        wait_until(lambda: _network(holder.pid) != own)
        return holder.pid

    def ip(pid, *commands):
        command = ["nsenter", f"--target={pid}", "--net", "ip", "-batch", "-"]
        subprocess.run(command, input="\n".join(commands), text=True, check=True)

    hub, hosts = new(), []
    ip(hub, "link add hub type bridge", "link set hub up")
    for index in range(count):
        pid, host, port = new(), f"192.0.2.{index + 1}", f"port{index}"
        cable = f"link add {port} type veth peer name eth0 netns {pid}"
        ip(hub, cable, f"link set {port} master hub up")
        ip(pid, f"address add {host}/24 dev eth0", "link set eth0 up", "link set lo up")
        hosts.append({"host": host, "inside": ("nsenter", f"--target={pid}", "--net")})
    return hosts


def _network(pid):
    return os.stat(f"/proc/{pid}/ns/net").st_ino  # noqa: PTH116
