"""What is normal for each place, time of day and day of the week.

For every half hour that was watched, it keeps each group at its peak, as counts per cell. A place's
size on an earlier day is the sum over its cells, at the busiest half hour within an hour of this
local time. The *routine size* is one that several days reached, so no single day can set it:

- two days that are this day of the week, or
- more days of this kind (working day or weekend) than any one day of the week can supply, or
  most of them.

One or two days show which places fill up, but not at what hours. So until a third is known, nothing
is odd that the place held at any time of those days.
"""

from collections import Counter
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.incidents.cells import Footprints, cells_of
from stream_engine.analyzers.incidents.groups import ObjectSets
from stream_engine.analyzers.routine import ROUTINE_FILE
from stream_engine.core.arrays import Array, Floats, Ints, Ints32, Keys
from stream_engine.core.geo.sphere import lon_lat
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import find_keys
from stream_engine.core.state import State, nest, pack, unpack

SLOT_S = 1800
MAX_ROWS = 8_000_000
"""Cells times half hours, at 12 bytes each. Past it, the half hours furthest from now go."""

LEAST_FEED = 0.25
"""With less than this share of its objects, the feed counts as down."""

_DAY_S = 86_400
_NEAR_SLOTS = 2
_HALF_DAY_SLOTS = _DAY_S // SLOT_S // 2
_FEW_DAYS = 2
_MAX_COUNT = np.iinfo(np.uint16).max
_SATURDAY = 5


class Usual(NamedTuple):
    """What earlier days held at each of some places."""

    days: int
    """How many were watched at this time of day."""
    routine_staying: Ints
    """What several days have reached. -1 until there are two."""
    possible_staying: Ints
    """What one day has reached, while too few are known to call that day odd."""
    size: Ints
    """The median of the comparable days."""


class _Slot(NamedTuple):
    cell: Keys
    peaks: Array
    """Of the objects that stay, and of all that are there."""
    objects: int
    """The most that the whole feed had, or 0 if all of it fell in a warm-up."""


class _Past(NamedTuple):
    """Earlier days around one time of day, sorted by cell."""

    days_away: Ints
    steps: Ints
    """Each day has a column for the half hour that is so far from this time of day."""
    objects: Ints
    cell: Keys
    column: Ints32
    peaks: Array


_EMPTY_SLOT = _Slot(np.empty(0, np.uint64), np.empty((0, 2), np.uint16), 0)


class Routine:
    def __init__(self, cell_m: float, days: int, timezone: tzinfo | None) -> None:
        """Without a time zone, a place's day of the week goes by its longitude."""
        self.cell_m, self._days, self._timezone = cell_m, days, timezone
        self._slots: dict[int, _Slot] = {}
        self._past: tuple[int, _Past] | None = None
        self._scattered = 0
        """The objects in no group at this tick, which tells how much of the feed is up."""
        self.limits_hit: Counter[str] = Counter()

    @property
    def watched_s(self) -> int:
        return len(self._slots) * SLOT_S

    def learn(self, time_s: int, groups: ObjectSets, objects: int, *, is_warm: bool) -> None:
        """Take a tick of so many objects. A group replaces a smaller picture of its place.

        Only after the warm-up does the lack of a group show that a place is empty.
        """
        slot, self._scattered = time_s // SLOT_S, objects - len(groups.xyz)
        if not objects:
            return
        if slot not in self._slots:
            self._make_room(slot)
        before, footprints = self._slots.get(slot, _EMPTY_SLOT), groups.footprints
        watched = max(before.objects, objects if is_warm else 0)
        self._slots[slot] = before = before._replace(objects=watched)
        rows, is_known = find_keys(before.cell, footprints.cell)
        rows, owner = rows[is_known], footprints.owner[is_known]
        is_peak = groups.staying > np.bincount(owner, before.peaks[rows, 0], len(groups.staying))
        if not is_peak.any():
            return
        kept = np.delete(np.arange(len(before.cell)), rows[is_peak[owner]])
        members = np.repeat(is_peak, groups.size)
        cells = np.concatenate((before.cell[kept], cells_of(groups.xyz[members], self.cell_m)))
        cell, rank = np.unique(cells, return_inverse=True)
        old, new = rank[: len(kept)], rank[len(kept) :]
        is_staying = groups.is_staying[members]
        counts = [np.bincount(rows, minlength=len(cell)) for rows in (new[is_staying], new)]
        peaks = np.minimum(np.column_stack(counts), _MAX_COUNT).astype(np.uint16)
        peaks[old] = before.peaks[kept]
        self._slots[slot] = _Slot(cell, peaks, before.objects)

    def _make_room(self, now: int) -> None:
        rows = sum(len(slot.cell) for slot in self._slots.values())
        max_slots = self._days * _DAY_S // SLOT_S + 2 * _NEAR_SLOTS + 1
        while len(self._slots) >= max_slots or rows > MAX_ROWS:
            if rows > MAX_ROWS:
                self.limits_hit["incidents.routine_rows"] += 1
            furthest = max(self._slots, key=lambda slot: (abs(slot - now), slot))
            rows -= len(self._slots.pop(furthest).cell)
        self._past = None

    def usual(self, time_s: int, sets: ObjectSets) -> Usual:
        """At the tick that it has just learned from."""
        places_xyz = sets.xyz[np.cumsum(sets.size) - 1]
        slot = time_s // SLOT_S
        if self._past is None or self._past[0] != slot:
            self._past = slot, self._look_back(slot)
        past = self._past[1]
        # A day with a few stray pings, or with most of the feed down, shows no place as it was.
        is_watched = past.objects >= max(LEAST_FEED * self._scattered, 1)
        days, days_away = int(is_watched.sum()), past.days_away[is_watched]
        figures = np.zeros((3, len(places_xyz)), np.int64)
        if not days or not len(places_xyz):
            return Usual(days, *figures)
        sums = _sum_cells(sets.footprints, past, len(places_xyz), len(is_watched) * len(past.steps))
        sums = sums.reshape(len(places_xyz), -1, len(past.steps), 2)
        daily = sums[:, :, abs(past.steps) <= _NEAR_SLOTS].max(axis=2)[:, is_watched]
        weekdays = self._weekdays(time_s, places_xyz)
        for weekday in set(weekdays.tolist()):
            places = weekdays == weekday
            figures[:, places] = _compare_days(daily[places], weekday, days_away)
        routine, possible, size = figures
        if days <= _FEW_DAYS:
            possible = np.maximum(possible, sums[..., 0].max(axis=(1, 2)))
        return Usual(days, routine, possible, size)

    def _weekdays(self, time_s: int, xyz: Floats) -> Ints:
        if self._timezone:
            return np.full(len(xyz), datetime.fromtimestamp(time_s, self._timezone).weekday())
        solar_s = time_s + lon_lat(xyz)[:, 0] / 360 * _DAY_S
        return ((solar_s // _DAY_S).astype(np.int64) + 3) % 7  # The epoch was a Thursday.

    def _look_back(self, now: int) -> _Past:
        # Adding days to a local time keeps the hour on the wall when the clocks change.
        local = datetime.fromtimestamp(now * SLOT_S, self._timezone or UTC)
        others = {round((slot - now) * SLOT_S / _DAY_S) for slot in self._slots} - {0}
        same_time = {
            away: int((local + timedelta(days=away)).timestamp()) // SLOT_S for away in others
        }
        watched = [away for away, slot in same_time.items() if slot in self._slots]
        days_away = sorted(watched, key=lambda away: (abs(away), away))[: self._days]
        # One more than a few, since the first day may have been a warm-up at this time.
        reach = _HALF_DAY_SLOTS if len(days_away) <= _FEW_DAYS + 1 else _NEAR_SLOTS
        steps = np.arange(-reach, reach + 1)
        slots = [
            self._slots.get(same_time[away] + step, _EMPTY_SLOT)
            for away in days_away
            for step in steps.tolist()
        ]
        cell = np.concatenate([slot.cell for slot in (_EMPTY_SLOT, *slots)])
        peaks = np.concatenate([slot.peaks for slot in (_EMPTY_SLOT, *slots)])
        column = np.repeat(np.arange(len(slots), dtype=np.int32), [len(s.cell) for s in slots])
        order = np.argsort(cell)
        objects = np.array([self._slots[same_time[away]].objects for away in days_away], np.int64)
        return _Past(
            np.array(days_away, np.int64), steps, objects, cell[order], column[order], peaks[order]
        )

    def to_file(self, traffic: State | None = None) -> bytes:
        return ROUTINE_FILE.write(self.save() | nest("traffic", traffic or {}))

    def save(self) -> State:
        slots = self._slots.values()
        return {
            "cell_m": np.array(self.cell_m),
            "slot": np.array(list(self._slots), np.int64),
            "objects": np.array([slot.objects for slot in slots], np.int64),
            **pack("cell", [slot.cell for slot in slots], np.uint64),
            **pack("peaks", [slot.peaks.ravel() for slot in slots], np.uint16),
        }

    def restore(self, state: State, *, adding: bool = False) -> None:
        """The cells keep the size that they were learned with."""
        known = self._slots if adding and self.cell_m == state["cell_m"] else {}
        self.cell_m, self._past = float(state["cell_m"]), None
        columns = unpack(state, "cell"), unpack(state, "peaks"), state["objects"].tolist()
        self._slots = known | {
            slot: _Slot(cell, peaks.reshape(len(cell), 2), objects)
            for slot, cell, peaks, objects in zip(state["slot"].tolist(), *columns, strict=True)
        }


def _compare_days(daily: Ints, weekday: int, days_away: Ints) -> tuple[Ints, Ints, Ints]:
    """The figures of `Usual`, from each place's counts on each day."""
    staying, size = daily[..., 0], daily[..., 1]
    weekdays = (weekday + days_away) % 7
    same = weekdays == weekday
    alike = (weekdays >= _SATURDAY) == (weekday >= _SATURDAY)
    routine = _nth_largest(staying, 2)
    if alike.sum() > 2:
        one_weekday = min(np.bincount(weekdays[alike]).max(), alike.sum() // 2)
        routine = _nth_largest(staying[:, alike], one_weekday + 1)
    elif alike.sum() == 2:  # Too few to go by alone, but one of the two days must be of them.
        routine = np.minimum(routine, _nth_largest(staying[:, alike], 1))
    routine = np.maximum(routine, _nth_largest(staying[:, same], 2))
    undecided = same & (same.sum() == 1)
    possible = np.maximum(routine, _nth_largest(staying[:, undecided], 1))
    comparable = same if same.sum() >= 2 else alike if alike.sum() >= 2 else slice(None)
    return routine, possible, _median(size[:, comparable])


def _nth_largest(values: Ints, rank: int) -> Ints:
    """Of each row, or -1 if it is shorter."""
    if rank > values.shape[1]:
        return np.full(len(values), -1)
    return np.sort(values, axis=1)[:, -rank]


def _median(values: Ints) -> Ints:
    """The lower of two middles, which one odd day cannot raise."""
    return _nth_largest(values, values.shape[1] // 2 + 1)


@kernel
def _sum_cells(footprints: Footprints, past: _Past, owners: int, columns: int) -> Ints:
    sums = np.zeros((owners, columns, 2), np.int64)
    first = 0
    for index in range(len(footprints.cell)):
        cell, owner = footprints.cell[index], footprints.owner[index]
        while first < len(past.cell) and past.cell[first] < cell:
            first += 1
        row = first
        while row < len(past.cell) and past.cell[row] == cell:
            sums[owner, past.column[row], 0] += past.peaks[row, 0]
            sums[owner, past.column[row], 1] += past.peaks[row, 1]
            row += 1
    return sums
