"""Starts a Dask cluster on this machine, or joins one."""

import gc
import logging
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker

import dask
from distributed import Client, LocalCluster, WorkerPlugin

from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.temporary import scratch_folder
from stream_engine.runners.on_dask.cluster import Cluster, failure_explained
from stream_engine.runners.on_dask.same_code import (
    require_same_code,
)

CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 300
_LOOPBACK = "127.0.0.1"
_GC_THRESHOLD = 200_000
_LOCAL_CONFIG = {
    # Dask's default has malloc return memory at once, and numpy then spends its time on faults.
    "distributed.nanny.pre-spawn-environ": {},
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextmanager
def open_cluster(workers: int | None, scheduler: str | None) -> Iterator[Cluster]:
    with ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(_join(scheduler))
            require_same_code(client)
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
