"""Starts or joins a Dask cluster, and gives it tasks."""

import gc
import logging
import os
import signal
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cache
from multiprocessing import resource_tracker
from operator import getitem
from pathlib import Path
from typing import Any, TypeAlias

import dask
from distributed import Client, KilledWorker, LocalCluster, WorkerPlugin, as_completed
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.temporary import scratch_folder

Future: TypeAlias = Any

CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 300
_LOOPBACK = "127.0.0.1"
_URGENT = 1 << 40
_GC_THRESHOLD = 200_000
_LOCAL_CONFIG = {
    # Dask's default has malloc return memory at once, and numpy then spends its time on faults.
    "distributed.nanny.pre-spawn-environ": {},
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
_GONE = "The Dask scheduler is gone, or the job was cancelled there."
_SAME_INSTALL = "Install the same stream-engine, with the extra dask, on every machine."


class Cluster:
    def __init__(self, client: Client) -> None:
        self._client, self._submitted = client, 0

    @property
    def threads(self) -> int:
        """How many tasks it can run at once."""
        return max(1, len(self._seats()))

    def workers_at(self, seats: Sequence[int]) -> list[str | None]:
        """Each thread is a seat. Numbers past the last seat go round again."""
        workers = self._seats()
        return [workers[seat % len(workers)] if workers else None for seat in seats]

    def _seats(self) -> list[str]:
        try:
            threads = sorted(self._client.nthreads().items())
        except OSError:
            raise EngineError(_GONE) from None
        return [worker for worker, count in threads for _ in range(count)]

    def submit(
        self,
        name: str,
        work: Callable[..., Any],
        *arguments: Any,
        is_urgent: bool = False,
        at: str | None = None,
    ) -> Future:
        """Tasks run in the order of submission, so that little waits in memory. Urgent ones are
        short, or keep the client waiting, and go first. `at` is a worker to prefer."""
        self._submitted += 1
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # `hold` means to.
            return self._client.submit(
                _run,
                _own_fingerprint(),
                work,
                *arguments,
                key=f"{name}-{uuid.uuid4().hex}",
                priority=_URGENT * is_urgent - self._submitted,
                workers=at and [at],
                allow_other_workers=bool(at),
            )

    def parts(self, result: Future, count: int) -> list[Future]:
        """Of a tuple. Each can then go its own way."""
        return [self.submit("part", getitem, result, i, is_urgent=True) for i in range(count)]

    def hold(self, value: object) -> Future:
        """It passes through the scheduler, which can give it again to replace a lost worker's."""
        return self.submit("hold", _same, value, is_urgent=True)

    def wait_for_any(self, futures: list[Future]) -> None:
        next(as_completed(futures, loop=self._client.loop))

    def gather(self, futures: list[Future]) -> list[Any]:
        return list(self._client.gather(futures))


@contextmanager
def failure_explained() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise EngineError(
            "Several Dask workers died on the same task. They may need more memory."
        ) from None
    except (CancelledError, ClosedClientError, CommClosedError):
        raise EngineError(_GONE) from None


@contextmanager
def open_cluster(workers: int | None, scheduler: str | None) -> Iterator[Cluster]:
    with ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(_join(scheduler))
            _require_same_code(client)
        else:
            client = _start(stack, workers or 1)
        with failure_explained():
            yield Cluster(client)


def _start(stack: ExitStack, workers: int) -> Client:
    scratch = stack.enter_context(scratch_folder())
    threads = str(max(1, dask.system.CPU_COUNT // workers))
    shares = {n: os.environ.get(n, threads) for n in ("NUMBA_NUM_THREADS", "POLARS_MAX_THREADS")}
    with (
        dask.config.set({**_LOCAL_CONFIG, "temporary-directory": str(scratch)}),
        _start_explained(),
        _children_quiet_at_ctrl_c(),
    ):
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
            silence_logs=logging.CRITICAL,
            env={**shares, "TMPDIR": str(scratch)},
            plugins=[_OwnWorker()],
        )
        stack.enter_context(cluster)
    client = Client(cluster, set_as_default=False, direct_to_workers=True)
    stack.callback(client.close)
    return client


@contextmanager
def _start_explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise EngineError(
            "The Dask workers did not start. Each imports the script that starts it, so a script "
            'must do its work under `if __name__ == "__main__":`.'
        ) from error


@contextmanager
def _children_quiet_at_ctrl_c() -> Iterator[None]:
    """Ctrl-C is for the client. A worker ends when the process that started it does."""
    if os.name != "posix":
        yield
        return
    # This helper process then removes the workers' semaphores, and would warn that it has.
    filters = os.environ.get("PYTHONWARNINGS", "")
    os.environ["PYTHONWARNINGS"] = f"{filters},ignore:resource_tracker".lstrip(",")
    resource_tracker.ensure_running()
    os.environ["PYTHONWARNINGS"] = filters
    # Threads and processes inherit the mask, so it holds while a worker is still starting.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class _OwnWorker(WorkerPlugin):  # type: ignore[misc]
    def setup(self, worker: object) -> None:
        gc.set_threshold(_GC_THRESHOLD)


@contextmanager
def _join(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Cannot use the scheduler {address}: {str(error).rstrip('.')}. "
            "Its address is like tcp://HOST:8786."
        ) from None
    except OSError:
        raise EngineError(
            f"Cannot reach a Dask scheduler at {address} within {CONNECT_TIMEOUT_S} s."
        ) from None
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
    except TimeoutError:
        client.close()
        raise EngineError(f"No worker has joined {address} in {WORKER_TIMEOUT_S} s.") from None
    try:
        yield client
    finally:
        client.close()


def _require_same_code(client: Client) -> None:
    found = {"scheduler": client.run_on_scheduler(_fingerprinter())}
    found |= {f"worker {at}": each for at, each in client.run(_fingerprinter()).items()}
    for where, fingerprint in found.items():
        if fingerprint != _own_fingerprint():
            has = "another version of stream-engine" if fingerprint else "no stream-engine"
            raise EngineError(f"The Dask {where} has {has}. {_SAME_INSTALL}")


def _run(fingerprint: str, work: Callable[..., Any], *arguments: Any) -> Any:
    if fingerprint != _own_fingerprint():
        raise EngineError(f"A new Dask worker has another stream-engine. {_SAME_INSTALL}")
    return work(*arguments)


def _same(value: object) -> object:
    return value


@cache
def _own_fingerprint() -> str:
    return _fingerprinter()()


def _fingerprinter() -> Callable[[], str]:
    """An inner function travels whole, and so runs where this module is missing."""

    def fingerprint() -> str:
        """Of the source, since two commits with one version number may give other events."""
        import hashlib
        from importlib.util import find_spec

        if not ((package := find_spec("stream_engine")) and package.origin):
            return ""
        files = sorted(Path(package.origin).parent.rglob("*.py"))
        return hashlib.sha256("".join(f.read_text("utf-8") for f in files).encode()).hexdigest()

    return fingerprint
