"""Builds and clusters ticks ahead of their analysis, with a second core if there is one.

Each stage takes a run of ticks at a time, which keeps its code and tables in the processor's cache.
Threads wait for each other at Python's lock, so the second core takes only the work that is mostly
in kernels: building large ticks, or clustering those of middling size.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba

from stream_engine.core.clusters import ClusteredTick
from stream_engine.engine.fleet_ticks import FleetTick
from stream_engine.engine.stages import Detector

Clustered = tuple[FleetTick, ClusteredTick | None]
_Work = Callable[[], list[Clustered]]

_RUN_TICKS, _RUN_ROWS = 16, 50_000
"""A run ends at either. Rows are a tick's objects and pings."""
_MIDDLING_ROWS, _LARGE_ROWS = 4000, 30_000


def clustered_ahead(
    ticks: Iterable[FleetTick], detector_of: Callable[[str], Detector]
) -> Iterator[Clustered]:
    """Another thread may read `ticks`."""
    build: _Work = partial(next, in_runs((built, None) for built in ticks), [])
    next_built = build
    next_clustered: _Work = list
    with ThreadPoolExecutor(1) as second_core:
        while run := next_built():
            clustered, next_built = next_clustered, build
            next_clustered = partial(_cluster, [(each, detector_of(each.fleet)) for each, _ in run])
            rows = sum(map(_rows_in, run)) / len(run) if numba.config.NUMBA_NUM_THREADS > 1 else 0
            if rows >= _LARGE_ROWS:
                next_built = second_core.submit(next_built).result
            elif rows >= _MIDDLING_ROWS:
                next_clustered = second_core.submit(next_clustered).result
            yield from clustered()
        yield from next_clustered()


def _cluster(run: list[tuple[FleetTick, Detector]]) -> list[Clustered]:
    return [(each, detector.cluster(each.tick) if each.tick else None) for each, detector in run]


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
