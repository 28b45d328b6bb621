"""Cuts pings that are in time order into windows, each the work of one task."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from stream_engine.core.arrays import stable_order
from stream_engine.core.identity import keys_of
from stream_engine.core.pings import FLEET, Pings
from stream_engine.core.settings.snapshots import SnapshotSettings
from stream_engine.core.times import US_PER_S
from stream_engine.runners.on_dask.cluster import Cluster, Future
from stream_engine.runners.on_dask.parcel import Parcel
from stream_engine.runners.on_dask.sorting import joined

Item = TypeVar("Item")

_ROWS_OF_A_PING = 0.2
_ROWS_OF_A_TICK = 100
"""What each costs, beside a row of a snapshot."""


class Window(NamedTuple):
    block: Future | None
    """A parcel of windows. None once the input has ended."""
    place: int = 0


def windows(
    cluster: Cluster, blocks: Iterable[Sequence[Future]], snapshot: SnapshotSettings, rows: int
) -> Iterator[Window]:
    """Each makes about so many rows of snapshots."""

    def submitted(pieces: Sequence[Future]) -> tuple[Future, Future]:
        block = cluster.submit("sort", _cut_block, snapshot, rows, *pieces)
        return block, cluster.submit("count", len, block, is_urgent=True)

    for block, count in ahead(map(submitted, blocks), 1):
        yield from (Window(block, place) for place in range(count.result()))
    yield Window(None)


def ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    """The same items, with so many more already made."""
    made: deque[Item] = deque()
    for item in items:
        made.append(item)
        if len(made) > count:
            yield made.popleft()
    while made:
        yield made.popleft()


def copies_of(items: Iterator[Item], count: int) -> list[Generator[Item, None, None]]:
    """Unlike `itertools.tee`, it lets go of an item as soon as every open copy has given it."""
    queues = {copy: deque[Item]() for copy in range(count)}

    def read(copy: int) -> Generator[Item, None, None]:
        try:
            while True:
                for item in () if queues[copy] else islice(items, 1):
                    for queue in queues.values():
                        queue.append(item)
                if not queues[copy]:
                    return
                yield queues[copy].popleft()
        finally:
            del queues[copy]

    return list(map(read, range(count)))


def _cut_block(
    snapshot: SnapshotSettings, rows: int, *pieces: Parcel[Pings]
) -> Parcel[list[Pings]]:
    if not len(pings := joined(*pieces)):
        return Parcel(())
    interval_us, max_gap_us = snapshot.interval_s * US_PER_S, snapshot.max_gap_s * US_PER_S
    fleets = np.zeros(len(pings), np.uint64)
    if FLEET in pings.attributes:
        fleets = keys_of(pings.attributes[FLEET])
    costs = np.full(len(pings), _ROWS_OF_A_PING)
    # A ping keeps its object in the snapshots, and its fleet ticking, until the next one.
    for keys, cost in ((pings.key + 3 * fleets, 1), (fleets, _ROWS_OF_A_TICK)):
        order = stable_order(keys)
        lasts_us = np.append(np.diff(pings.time_us[order]), 0).astype(np.float64)
        lasts_us[np.append(np.diff(keys[order]) != 0, True)] = max_gap_us
        costs[order] += cost * np.minimum(lasts_us, max_gap_us) / interval_us
    spent = costs.cumsum()
    count = int(spent[-1] // rows) + 1
    ticks = pings.time_us // interval_us
    cut_at = ticks[np.searchsorted(spent, np.arange(1, count) * spent[-1] / count)]
    bounds = sorted({0, *np.searchsorted(ticks, cut_at).tolist(), len(pings)})
    return Parcel(list(pings[start:stop].unpacked_pieces()) for start, stop in pairwise(bounds))
