"""A PostgreSQL server of one's own, on loopback, for the tests and the benchmarks."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any, Self

import psycopg

from scripts.kafka_broker import free_port

SETUP = Path(__file__).parents[1] / "deploy/postgis/setup.sql"
PASSWORDS = {
    "DATABASE_WRITER_PASSWORD": "a-password-for-the-writer",
    "DATABASE_READER_PASSWORD": "a-password-for-the-reader",
}
START_TIMEOUT_S = 120

_LOGINS = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"


def programs() -> Path | None:
    """The folder of Debian's PostgreSQL, if PostGIS is installed for it."""
    for control in Path("/usr/share/postgresql").glob("*/extension/postgis.control"):
        return Path("/usr/lib/postgresql", control.parents[1].name, "bin")
    return None


class PostgisServer:
    """Each of its databases is prepared by deploy/postgis/setup.sql."""

    def __init__(self) -> None:
        self.port, self._programs = free_port(), Path(programs() or "")
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.

    def __enter__(self) -> Self:
        self._folder = tempfile.mkdtemp(prefix="postgis-")
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb", "-U", "postgres", "-E", "UTF8", "-A", "reject", "--no-locale", "--no-sync"
        )
        Path(self._folder, "pg_hba.conf").write_text(_LOGINS)
        self.start()
        self._run("psql", "--set=ON_ERROR_STOP=1", self.url("template1"), input=SETUP.read_bytes())
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self._folder)

    def url(self, database: str, role: str | None = None) -> str:
        """The role is `writer`, `reader`, or else the superuser."""
        login = "postgres"
        if role:
            login = f"stream_engine_{role}:{PASSWORDS[f'DATABASE_{role.upper()}_PASSWORD']}"
        return f"postgresql://{login}@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        name = f"test_{uuid.uuid4().hex[:10]}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return name

    def start(self) -> None:
        deadline_s = time.monotonic() + START_TIMEOUT_S
        self._spawn()
        while True:
            with contextlib.suppress(psycopg.OperationalError):
                psycopg.connect(self.url("postgres")).close()
                return
            if time.monotonic() > deadline_s:
                raise TimeoutError("PostgreSQL did not start.")
            if self._process.poll() is not None:  # A process of the killed one still had its lock.
                self._spawn()
            time.sleep(0.05)

    def kill(self) -> None:
        """With no checkpoint, so the next start recovers from the log."""
        self._process.send_signal(signal.SIGSTOP)  # So that it starts no more children.
        pid = self._process.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def _spawn(self) -> None:
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-c", "fsync=off"]
        options += ["-c", "dynamic_shared_memory_type=mmap"]  # A kill leaves nothing in /dev/shm.
        command = [self._programs / "postgres", *options]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._options())

    def _run(self, program: str, *arguments: str, **options: Any) -> None:
        command = [self._programs / program, *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options, **self._options())

    def _options(self) -> dict[str, Any]:
        return {
            "user": self._user,
            "cwd": self._folder,
            "env": PASSWORDS | {"PGDATA": self._folder},
        }
