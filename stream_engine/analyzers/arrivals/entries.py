"""When each object entered which zone, for as long as it can serve as a reference.

An entry is one number: its time in seconds, then the zone's number in the low bits. Each object's
entries lie together and in order, in one pool. When they outgrow their room, they move to its end.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Bools, Ints, Keys
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ABSENT, ObjectRegister
from stream_engine.core.state import State

ZONE_BITS = 24
ZONE_MASK = (1 << ZONE_BITS) - 1
MAX_ENTRIES = 1 << 23
"""Past it, the oldest go. It counts as `arrival.entries`."""
NEVER = 1 << 62

_TIDY_SHARE = 6
"""Old entries are dropped when the log has grown by one part in so many."""


class Runs(NamedTuple):
    """The entries of the objects that were asked for are `pool[start:stop]`."""

    pool: Ints
    start: Ints
    stop: Ints


class EntryLog:
    def __init__(self, zones: int, limits_hit: Counter[str]) -> None:
        self.since_s = np.full(zones, NEVER)
        """For each zone, the time from which the log has all its entries."""
        self._limits_hit, self._added = limits_hit, 0
        self._fill(np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0, np.int64))

    def _fill(self, keys: Keys, counts: Ints, entries: Ints) -> None:
        self._objects = ObjectRegister(dict.fromkeys(("start", "stop", "end"), np.array(0)))
        rows = self._objects.admit(keys)
        self._objects["stop"][rows] = self._objects["end"][rows] = stops = np.cumsum(counts)
        self._objects["start"][rows] = stops - counts
        self._pool, self._used, self._count = entries, len(entries), len(entries)

    def add(self, keys: Keys, time_s: Ints, zones: Ints, from_s: int) -> None:
        """All entries since the last call, by key and time. They are whole from `from_s` on."""
        self.since_s[self.since_s == NEVER] = from_s
        objects, entries = self._objects, time_s << ZONE_BITS | zones
        rows, done = objects.admit(keys), 0
        while True:
            spans = objects["start"], objects["stop"], objects["end"]
            done, self._used = _append(self._pool, self._used, *spans, rows, entries, done)
            if done == len(rows):
                break
            old, self._pool = self._pool[: self._used], np.empty(3 * len(self._pool) + 64, np.int64)
            self._pool[: self._used] = old
        self._count, self._added = self._count + len(rows), self._added + len(rows)

    def runs(self, keys: Keys) -> Runs:
        """Of any shape."""
        objects, rows = self._objects, self._objects.find(keys.reshape(-1))
        start, stop = (
            np.where(rows == ABSENT, 0, objects[name].take(rows) if len(objects) else 0)
            for name in ("start", "stop")
        )
        return Runs(self._pool, start.reshape(keys.shape), stop.reshape(keys.shape))

    def forget_before(self, time_s: int) -> None:
        """Now and then, so that it costs the same for each entry however long the log is."""
        if self._added * _TIDY_SHARE <= self._count:
            return
        self._added = 0
        if self._count <= MAX_ENTRIES and (self.since_s >= time_s).all():
            return
        counts, entries = self._packed()
        if (surplus := len(entries) - MAX_ENTRIES) > 0:
            last_s = int(np.partition(entries, surplus)[surplus]) >> ZONE_BITS
            self._limits_hit["arrival.entries"] += last_s >= time_s
            time_s = max(time_s, last_s + 1)
        self._keep(self._objects["key"], counts, entries, entries >> ZONE_BITS >= time_s)
        self.since_s = np.maximum(self.since_s, time_s)

    def _packed(self) -> tuple[Ints, Ints]:
        start, stop = self._objects["start"], self._objects["stop"]
        return stop - start, _gather(self._pool, start, stop)

    def _keep(self, keys: Keys, counts: Ints, entries: Ints, is_kept: Bools) -> None:
        if not is_kept.all():
            counts = np.add.reduceat(is_kept, np.cumsum(counts) - counts, dtype=np.int64)
            keys, counts, entries = keys[counts > 0], counts[counts > 0], entries[is_kept]
        self._fill(keys, counts, entries)

    def save(self) -> State:
        counts, entries = self._packed()
        return {
            "key": self._objects["key"].copy(),
            "count": counts,
            "entry": entries,
            "since_s": self.since_s.copy(),
            "added": np.array(self._added),
        }

    def restore(self, state: State, numbers: Ints) -> None:
        """`numbers` has each saved zone's present number, or -1 if its entries no longer hold."""
        zones = numbers[state["entry"] & ZONE_MASK]
        self._keep(state["key"], state["count"], state["entry"] & ~ZONE_MASK | zones, zones >= 0)
        self.since_s[numbers[numbers >= 0]] = state["since_s"][numbers >= 0]
        self._added = int(state["added"])


@kernel
def _append(
    pool: Ints, used: int, start: Ints, stop: Ints, end: Ints, rows: Ints, entries: Ints, done: int
) -> tuple[int, int]:
    """Goes on from entry `done`, until the pool is full. Gives the new `done` and `used`."""
    for index in range(done, len(rows)):
        row = rows[index]
        if stop[row] == end[row]:
            count = stop[row] - start[row]
            room = count + count // 2 + 4
            if used + room > len(pool):
                return index, used
            for place in range(count):
                pool[used + place] = pool[start[row] + place]
            start[row], stop[row], end[row], used = used, used + count, used + room, used + room
        pool[stop[row]] = entries[index]
        stop[row] += 1
    return len(rows), used


@kernel
def _gather(pool: Ints, start: Ints, stop: Ints) -> Ints:
    entries, count = np.empty((stop - start).sum(), np.int64), 0
    for row in range(len(start)):
        for place in range(start[row], stop[row]):
            entries[count], count = pool[place], count + 1
    return entries


@kernel
def first_after(pool: Ints, start: int, stop: int, time_s: int) -> int:
    """The place of a run's first entry that is later than this second."""
    bound = time_s << ZONE_BITS | ZONE_MASK
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if pool[np.uint64(middle)] <= bound else (start, middle)
    return start


@kernel
def next_entries_s(runs: Runs, zones: Ints, after_s: Ints) -> Ints:
    """When each object next entered its zone, or `NEVER`."""
    times_s = np.full(len(zones), NEVER)
    for row in range(len(zones)):
        stop = runs.stop[row]
        for place in range(first_after(runs.pool, runs.start[row], stop, after_s[row]), stop):
            if runs.pool[place] & ZONE_MASK == zones[row]:
                times_s[row] = runs.pool[place] >> ZONE_BITS
                break
    return times_s
