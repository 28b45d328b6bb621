"""Builds and clusters ticks ahead of their analysis, on other cores if there are any.

Each stage takes a run of ticks at a time. Its code and tables then stay in the processor's cache,
and threads seldom have to meet.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

from stream_engine.core.clusters import ClusteredTick
from stream_engine.engine.fleet_ticks import FleetTick
from stream_engine.engine.stages import Detector

Item = TypeVar("Item")

_RUN_TICKS, _RUN_ROWS = 16, 100_000
"""A run ends at either. Rows are a tick's objects and pings."""
_MIN_ROWS_A_TICK = 2000
"""Smaller ticks are mostly Python's work, which threads cannot share."""


def clustered_ahead(
    ticks: Iterable[FleetTick], detector_of: Callable[[str], Detector]
) -> Iterator[tuple[FleetTick, ClusteredTick | None]]:
    """Another thread may read `ticks`, and call `detector_of` with each tick's fleet."""
    clustered = (
        (built, detector_of(built.fleet).cluster(built.tick) if built.tick else None)
        for built in _ahead(iter(ticks), _rows_in)
    )
    return _ahead(clustered, lambda pair: _rows_in(pair[0]))


def _rows_in(built: FleetTick) -> int:
    return len(built.tick.snapshot) + len(built.tick.pings) if built.tick else 0


def _ahead(items: Iterator[Item], rows_in: Callable[[Item], int]) -> Iterator[Item]:
    """A thread makes the next run while the caller uses this one."""

    def take_run() -> tuple[list[Item], int]:
        run, rows = [], 0
        for item in items:
            run.append(item)
            rows += rows_in(item)
            if len(run) == _RUN_TICKS or rows >= _RUN_ROWS:
                break
        return run, rows

    with ThreadPoolExecutor(1) as thread:
        run, rows = take_run()
        while run:
            is_shared = numba.config.NUMBA_NUM_THREADS > 1 and rows >= _MIN_ROWS_A_TICK * len(run)
            next_run = thread.submit(take_run).result if is_shared else take_run
            yield from run
            run, rows = next_run()
