"""Takes stored pings through the engine, in this process (`local.py`) or on Dask (`on_dask/`)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra
from stream_engine.core.settings import Settings
from stream_engine.feeds.files import open_pings
from stream_engine.runners.local import LocalRunner
from stream_engine.runners.runner import Runner, ShowShare

MAX_LOCAL_WORKERS = 256

_Span = tuple[float, float]


@dataclass(frozen=True)
class Where:
    """In this process, unless one of the two is given."""

    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        workers = self.workers
        if workers is not None and self.scheduler is not None:
            raise InputError("Give workers or a scheduler, and not both.")
        if workers is not None and not (type(workers) is int and 0 < workers <= MAX_LOCAL_WORKERS):
            raise InputError(f"workers should be a whole number from 1 to {MAX_LOCAL_WORKERS}.")
        if self.scheduler is not None and not (isinstance(self.scheduler, str) and self.scheduler):
            raise InputError("scheduler should be an address like tcp://HOST:8786.")
        if self.is_on_dask:
            require_extra("dask", "Running on Dask", "dask", "distributed")

    @property
    def is_on_dask(self) -> bool:
        return bool(self.workers or self.scheduler)


HERE = Where()


@contextmanager
def open_runner(
    pings: object,
    settings: Settings,
    span_us: _Span,
    where: Where,
    show: ShowShare = lambda _: None,
) -> Iterator[Runner]:
    """Reads the pings. On Dask, `show` is told how much of them has been read."""
    if not where.is_on_dask:
        with open_pings(pings, settings.input) as feed:
            yield LocalRunner(settings, feed, span_us)
        return
    from stream_engine.runners.on_dask.connecting import open_cluster
    from stream_engine.runners.on_dask.job import Job
    from stream_engine.runners.on_dask.runner import DaskRunner
    from stream_engine.runners.on_dask.stored import open_stored

    job = Job(settings)
    with (
        open_cluster(where.workers, where.scheduler) as cluster,
        open_stored(cluster, pings, job.settings, span_us, show) as stored,
    ):
        yield DaskRunner(cluster, job, stored)
