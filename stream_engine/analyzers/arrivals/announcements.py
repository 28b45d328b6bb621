"""Which estimates are worth telling, given what has been told."""

from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.arrivals.estimates import Estimates, Presence
from stream_engine.core.arrays import Array, Bools, Floats32, Ints, Ints32, Keys
from stream_engine.core.kernel import kernel

HORIZON_S = 16 * 60
LIKELY, UNLIKELY = 0.75, 0.15
"""An arrival is announced at the first probability, and cancelled below the second."""
MOVED_S, MOVED_SHARE = 20, 0.08
"""It is told again when its time has moved by so much, plus this share of the time left."""

_NONE = -1


class Announced(NamedTuple):
    """The arrivals that stand, as last told, in key order."""

    key: Keys
    zone: Ints32
    times_s: Ints
    """`[arrival, (earliest, expected, latest)]`."""
    percent: Array
    is_inside: Bools
    """The object is in the zone, and is expected back."""

    @staticmethod
    def blank(count: int) -> "Announced":
        return Announced(
            np.empty(count, np.uint64),
            np.empty(count, np.int32),
            np.empty((count, 3), np.int64),
            np.empty(count, np.uint8),
            np.empty(count, np.bool_),
        )

    def take(self, rows: Ints) -> "Announced":
        return Announced._make(column.take(rows, axis=0) for column in self)


class Revision(NamedTuple):
    announced: Announced
    told: Ints
    """Its rows that are new or have moved."""
    cancelled: Ints
    """Rows of the former one."""


def revise(
    old: Announced,
    keys: Keys,
    estimates: Estimates,
    calibrated: tuple[Floats32, Floats32],
    presence: Presence,
    zones: int,
    known_s: int,
) -> Revision:
    """`keys` has the object of each estimate."""
    new = Announced.blank(len(keys))
    is_told, is_cancelled = np.zeros(len(keys), np.bool_), np.ones(len(old.key), np.bool_)
    count = _revise(
        old, keys, estimates.zone, *calibrated, presence, zones, known_s, new, is_told, is_cancelled
    )
    new = Announced._make(column[:count] for column in new)
    return Revision(new, np.flatnonzero(is_told), np.flatnonzero(is_cancelled))


@kernel
def _revise(
    old: Announced,
    keys: Keys,
    zone_of: Ints32,
    leads_s: Floats32,
    probability: Floats32,
    presence: Presence,
    zones: int,
    known_s: int,
    new: Announced,
    is_told: Bools,
    is_cancelled: Bools,
) -> int:
    # For each zone, the last row that has it. Rows before the present object's are stale.
    former, entered, inside = np.full(zones, _NONE), np.full(zones, _NONE), np.full(zones, _NONE)
    index = row = visit = count = 0
    while index < len(keys) or row < len(old.key):
        is_old_first = index == len(keys) or (row < len(old.key) and old.key[row] < keys[index])
        key = old.key[row] if is_old_first else keys[index]
        while visit < len(presence.key) and presence.key[visit] < key:
            visit += 1
        first_visit, first_row = visit, row
        while visit < len(presence.key) and presence.key[visit] == key:
            if presence.is_new[visit]:
                entered[presence.zone[visit]] = visit
            if presence.is_open[visit]:
                inside[presence.zone[visit]] = visit
            visit += 1
        while row < len(old.key) and old.key[row] == key:
            former[old.zone[row]], is_cancelled[row] = row, entered[old.zone[row]] < first_visit
            row += 1
        while index < len(keys) and keys[index] == key:
            zone, lead_s, at = zone_of[index], leads_s[index, 1], index
            index, was = index + 1, former[zone]
            if entered[zone] >= first_visit:
                continue  # The visit may start after the tick, so the next one is told later.
            if was >= first_row and probability[at] >= UNLIKELY:
                is_cancelled[was] = False
                moved_s = abs(known_s - old.times_s[was, 1] + lead_s)
                is_told[count] = moved_s > MOVED_S + MOVED_SHARE * lead_s
            elif probability[at] >= LIKELY and lead_s <= HORIZON_S:
                is_told[count] = True
            else:
                continue
            new.key[count], new.zone[count] = key, zone
            new.is_inside[count] = inside[zone] >= first_visit
            if is_told[count]:
                new.percent[count] = min(round(100 * probability[at]), 99)
                for which in range(3):
                    new.times_s[count, which] = known_s + int(leads_s[at, which] + 0.5)
            else:
                new.percent[count] = old.percent[was]
                for which in range(3):
                    new.times_s[count, which] = old.times_s[was, which]
            count += 1
    return count
