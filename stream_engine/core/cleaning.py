"""Drops repeated pings, conflicts and jumps.

Of several pings with one id and time, the least (lon, lat) counts. The others are repeats if they
are within `JUMP_SLACK_M` of it, and otherwise conflicts. A ping further from its object's last
accepted one than the speed limit allows, plus `JUMP_SLACK_M`, is a jump. The third jump in a row is
accepted if all three agree with each other by the same test, so that a bad first fix cannot lock an
object out.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Bools, Bytes, Floats, Ints, Keys, stable_order
from stream_engine.core.geo.sphere import (
    EARTH_RADIUS_M,
    chord_within,
    squared_chord,
    unit_vector,
    unit_vectors,
)
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ABSENT, ObjectRegister
from stream_engine.core.pings import Pings
from stream_engine.core.prefetch import ROWS_AHEAD, prefetch_row
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.state import State
from stream_engine.core.times import NO_TIME, US_PER_S

JUMP_SLACK_M = 100.0

_ACCEPTED, _DUPLICATE, _JUMP, _LATE = 0, 255, int(Reason.JUMP), int(Reason.LATE)
# Each object remembers three fixes: the last accepted one, and the last two jumps since.
_FIXES, _OLDER_JUMP, _NEWER_JUMP = 3, 1, 2
_NO_PINGS, _NO_REJECTS = Pings.concat([]), Rejects.concat([])


class Cleaned(NamedTuple):
    pings: Pings
    """By key and time."""
    xyz: Floats
    rejects: Rejects
    duplicates: int
    conflicts: Pings
    jumps: Pings


class Cleaner:
    def __init__(self, settings: Settings) -> None:
        self._max_speed_m_s = settings.input.max_speed_m_s or math.inf
        self._max_objects = settings.input.max_objects
        self._max_gap_s = settings.snapshot.max_gap_s
        self._objects = ObjectRegister(
            {
                "seen_us": np.array(NO_TIME),
                "fix_us": np.full(_FIXES, NO_TIME),
                "fix_xyz": np.zeros((_FIXES, 3)),
            }
        )
        self.limits_hit: Counter[str] = Counter()

    def clean(self, pings: Pings, tick_s: int) -> Cleaned:
        """Take one tick's pings, in time order."""
        order = stable_order(pings.key)
        distinct, conflicts = pings[distinct_rows(pings, pings.key, order)], _NO_PINGS
        if len(distinct) < len(pings):
            conflicts = _conflicts(pings, order, distinct)
        duplicates = len(pings) - len(distinct) - len(conflicts)
        distinct, refused = self._make_room(distinct, tick_s)
        if len(conflicts):
            refused = Rejects.concat([conflicts.rejected(Reason.CONFLICT), refused])
        xyz = unit_vectors(distinct.lon, distinct.lat)
        table = self._objects
        rows = table.admit(distinct.key)
        memory = _Memory(table["seen_us"], table["fix_us"].ravel(), table["fix_xyz"].reshape(-1, 3))
        verdicts = _judge(memory, rows, distinct.time_us, xyz, self._max_speed_m_s)
        # By then the speed limit allows any place on Earth, so forgetting changes no verdict.
        table.tidy(self._seen_within(math.pi * EARTH_RADIUS_M / self._max_speed_m_s, tick_s))
        if not verdicts.any():
            return Cleaned(distinct, xyz, refused, duplicates, conflicts, _NO_PINGS)
        accepted, repeated = verdicts == _ACCEPTED, verdicts == _DUPLICATE
        bad = ~(accepted | repeated)
        rejects = Rejects(verdicts[bad], distinct.source[bad], distinct.offset[bad])
        return Cleaned(
            distinct[accepted],
            xyz.compress(accepted, axis=0),
            Rejects.concat([refused, rejects]),
            duplicates + int(repeated.sum()),
            conflicts,
            distinct[verdicts == _JUMP],
        )

    def _seen_within(self, duration_s: float, tick_s: int) -> Bools:
        seen_us: Ints = self._objects["seen_us"]
        return seen_us >= math.ceil(max((tick_s - duration_s) * US_PER_S, NO_TIME))

    def _make_room(self, pings: Pings, tick_s: int) -> tuple[Pings, Rejects]:
        """At the limit, forget absent objects first, then refuse new ones."""
        table = self._objects
        if len(table) + len(pings) > self._max_objects and len(self._surplus(pings.key)):
            self.limits_hit["input.max_objects"] += 1
            is_heard = np.isin(table["key"], pings.key)
            table.keep(self._seen_within(self._max_gap_s, tick_s) | is_heard)
            refused = np.isin(pings.key, self._surplus(pings.key))
            return pings[~refused], pings[refused].rejected(Reason.TOO_MANY_OBJECTS)
        return pings, _NO_REJECTS

    def _surplus(self, keys: Keys) -> Keys:
        new_keys = np.unique(keys[self._objects.find(keys) == ABSENT])
        return new_keys[max(self._max_objects - len(self._objects), 0) :]

    def save(self) -> State:
        return self._objects.save()

    def restore(self, state: State) -> None:
        self._objects.restore(state)


def distinct_rows(pings: Pings, owner: Keys, order: Ints) -> Ints:
    """The rows that count. `order` sorts the pings by owner and time, and is overwritten."""
    if pings.attributes:  # They break the last ties, so that row order never shows.
        key, time_us = owner.take(order), pings.time_us.take(order)
        repeats = np.zeros(len(pings) + 1, np.bool_)
        repeats[1:-1] = (key[1:] == key[:-1]) & (time_us[1:] == time_us[:-1])
        tied = np.flatnonzero(repeats[:-1] | repeats[1:])
        texts = [np.asarray(column[order[tied]]) for _, column in sorted(pings.attributes.items())]
        order[tied] = order[tied[np.lexsort((*texts, time_us[tied], key[tied]))]]
    return _least_of_each(order, owner, pings.time_us, pings.lon, pings.lat)


@kernel
def _least_of_each(order: Ints, key: Keys, time_us: Ints, lon: Floats, lat: Floats) -> Ints:
    """Of the rows with one key and time, the first that has the least position."""
    kept, count, best = np.empty_like(order), 0, 0
    for row in order:
        if not ((count > 0) & (key[row] == key[best]) & (time_us[row] == time_us[best])):
            best = row
            count += 1
        elif (lon[row], lat[row]) < (lon[best], lat[best]):
            best = row
        kept[count - 1] = best
    return kept[:count]


def _conflicts(pings: Pings, order: Ints, distinct: Pings) -> Pings:
    rows = _far_from_kept(
        order, pings.key, pings.time_us, pings.lon, pings.lat, distinct.lon, distinct.lat
    )
    return pings[rows] if len(rows) else _NO_PINGS


@kernel
def _far_from_kept(
    order: Ints, key: Keys, time_us: Ints, lon: Floats, lat: Floats, lons: Floats, lats: Floats
) -> Ints:
    """`lons` and `lats` are those of the ping that counts, for each key and time in order."""
    far, count, kept, before = np.empty_like(order), 0, -1, order[0]
    for row in order:
        kept += (kept < 0) | (key[row] != key[before]) | (time_us[row] != time_us[before])
        before = row
        if lon[row] != lons[kept] or lat[row] != lats[kept]:
            x, y, z = unit_vector(lon[row], lat[row])
            kept_x, kept_y, kept_z = unit_vector(lons[kept], lats[kept])
            far[count] = row
            count += not _reachable(
                (x - kept_x) ** 2 + (y - kept_y) ** 2 + (z - kept_z) ** 2, 0, 0.0
            )
    return far[:count]


class _Memory(NamedTuple):
    seen_us: Ints
    fix_us: Ints
    fix_xyz: Floats


@kernel
def _judge(memory: _Memory, rows: Ints, time_us: Ints, xyz: Floats, speed_m_s: float) -> Bytes:
    verdicts = np.full(len(rows), _ACCEPTED, np.uint8)
    seen_us, fix_us, fix_xyz = memory
    for ping, row in enumerate(rows):
        coming = rows[min(ping + ROWS_AHEAD, len(rows) - 1)]
        prefetch_row(seen_us, coming)
        prefetch_row(fix_us, coming * _FIXES)
        prefetch_row(fix_xyz, coming * _FIXES)
        now_us = time_us[ping]
        if now_us <= seen_us[row]:  # Only after a silent feed's ticks were closed early.
            verdicts[ping] = _DUPLICATE if now_us == seen_us[row] else _LATE
            continue
        seen_us[row] = now_us
        last = row * _FIXES
        older, newer = last + _OLDER_JUMP, last + _NEWER_JUMP
        if (
            fix_us[last] == NO_TIME
            or _reachable(squared_chord(xyz, ping, fix_xyz, last), now_us - fix_us[last], speed_m_s)
            or (fix_us[older] != NO_TIME and _agree(memory, older, xyz, ping, now_us, speed_m_s))
        ):
            fix_us[older] = fix_us[newer] = NO_TIME
            slot = last
        else:
            verdicts[ping] = _JUMP
            fix_us[older] = fix_us[newer]
            for axis in range(3):
                fix_xyz[older, axis] = fix_xyz[newer, axis]
            slot = newer
        fix_us[slot] = now_us
        for axis in range(3):
            fix_xyz[slot, axis] = xyz[ping, axis]
    return verdicts


@kernel
def _agree(
    memory: _Memory, older: int, xyz: Floats, ping: int, now_us: int, speed_m_s: float
) -> bool:
    _, fix_us, fix_xyz = memory
    newer = older + 1
    between = squared_chord(fix_xyz, older, fix_xyz, newer)
    return (
        _reachable(between, fix_us[newer] - fix_us[older], speed_m_s)
        and _reachable(squared_chord(xyz, ping, fix_xyz, older), now_us - fix_us[older], speed_m_s)
        and _reachable(squared_chord(xyz, ping, fix_xyz, newer), now_us - fix_us[newer], speed_m_s)
    )


@kernel
def _reachable(chord_squared: float, elapsed_us: int, speed_m_s: float) -> bool:
    allowed_m = speed_m_s * elapsed_us / US_PER_S + JUMP_SLACK_M
    # An arc is under twice its chord, which settles nearly every ping without a sine.
    if 4 * chord_squared * EARTH_RADIUS_M**2 <= allowed_m * allowed_m:
        return True
    return chord_squared <= chord_within(allowed_m) ** 2
