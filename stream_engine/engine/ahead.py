"""Builds and clusters ticks ahead of their analysis, on other cores if there are any.

Each stage takes a run of ticks at a time. Its code and tables then stay in the processor's cache,
and threads seldom have to meet.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba

from stream_engine.core.clusters import ClusteredTick
from stream_engine.engine.fleet_ticks import FleetTick
from stream_engine.engine.stages import Detector

Clustered = tuple[FleetTick, ClusteredTick | None]

_RUN_TICKS, _RUN_ROWS = 16, 100_000
"""A run ends at either. Rows are a tick's objects and pings."""
_MIN_ROWS_A_TICK = 2000
"""Smaller ticks are mostly Python's work, which threads cannot share."""


def clustered_ahead(
    ticks: Iterable[FleetTick], detector_of: Callable[[str], Detector]
) -> Iterator[Clustered]:
    """Another thread may read `ticks`, and call `detector_of` with each tick's fleet."""
    built_ahead = _ahead((built, None) for built in ticks)
    return _ahead(
        (built, detector_of(built.fleet).cluster(built.tick) if built.tick else None)
        for built, _ in built_ahead
    )


def in_runs(ticks: Iterable[Clustered]) -> Iterator[list[Clustered]]:
    run, rows = [], 0
    for each in ticks:
        run.append(each)
        rows += _rows_in(each)
        if len(run) == _RUN_TICKS or rows >= _RUN_ROWS:
            yield run
            run, rows = [], 0
    if run:
        yield run


def _rows_in(clustered: Clustered) -> int:
    tick = clustered[0].tick
    return len(tick.snapshot) + len(tick.pings) if tick else 0


def _ahead(ticks: Iterable[Clustered]) -> Iterator[Clustered]:
    """A thread makes the next run while the caller uses this one."""
    take_run = partial(next, in_runs(ticks), [])
    with ThreadPoolExecutor(1) as thread:
        run = take_run()
        while run:
            is_large = sum(map(_rows_in, run)) >= _MIN_ROWS_A_TICK * len(run)
            is_shared = is_large and numba.config.NUMBA_NUM_THREADS > 1
            next_run = thread.submit(take_run).result if is_shared else take_run
            yield from run
            run = next_run()
