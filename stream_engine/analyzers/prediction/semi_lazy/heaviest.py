"""The heaviest references of each object, as moments in other objects' lives."""

import math

import numpy as np

from stream_engine.analyzers.prediction.history import METRES_PER_SQUARE, UNKNOWN
from stream_engine.analyzers.prediction.ring import Ring
from stream_engine.analyzers.prediction.semi_lazy.index import REFERENCES
from stream_engine.analyzers.prediction.semi_lazy.references import MEMBERS
from stream_engine.analyzers.prediction.semi_lazy.signals import WAY, frame_of
from stream_engine.analyzers.prediction.values import LENT_REFERENCES, Moments
from stream_engine.core.arrays import Array, Floats32, Ints, Ints32, Keys
from stream_engine.core.kernel import kernel
from stream_engine.core.prefetch import layout, prefetch
from stream_engine.core.times import US_PER_S

_SLOW_M_S = 1.7
"""Below this speed, how far apart two objects are says little about who is ahead."""
_MAX_SHIFT_TICKS = 2
_NEAR_M = 300
"""A reference that no shift brings this near was somewhere else, and only adds to the doubt."""
_LEFT_M = 100


def heaviest(
    history: Ring, queries: Floats32, rows: Ints32, weight: Floats32, interval_s: int
) -> Moments:
    found = Moments.blank(len(queries))
    found.doubt[:] = weight[:, REFERENCES]
    columns = (history[name] for name in ("key", "time_us", "situation", "future"))
    key, time_us, situations, future = columns
    _fill(key, time_us, situations, future, queries, rows, weight, interval_s, found)
    return found


@kernel
def _fill(
    key: Keys,
    time_us: Ints,
    situations: Floats32,
    future: Array,
    queries: Floats32,
    rows: Ints32,
    weight: Floats32,
    interval_s: int,
    found: Moments,
) -> None:
    keys, times_s, weights, waits_s, doubts = found
    (key_address, key_bytes), (time_address, time_bytes) = layout(key), layout(time_us)
    members = _heaviest_first(weight)
    for query in range(len(queries)):
        east_x, east_y, _, north_x, north_y, north_z = frame_of(queries[query])
        following = min(query + 1, len(queries) - 1)
        for place in range(LENT_REFERENCES):
            upcoming = max(rows[following, members[following, place]], 0)
            prefetch(key_address + upcoming * key_bytes)
            prefetch(time_address + upcoming * time_bytes)
            member = members[query, place]
            row = rows[query, member]
            if row < 0:
                continue
            x = queries[query, 0] - situations[row, 0]
            y = queries[query, 1] - situations[row, 1]
            z = queries[query, 2] - situations[row, 2]
            # Its step per tick around that moment, and how far along it the object is.
            east = (situations[row, WAY + 2] + _metres(future[row, 1, 0])) / 2
            north = (situations[row, WAY + 3] + _metres(future[row, 1, 1])) / 2
            reach_m = _NEAR_M + _MAX_SHIFT_TICKS * math.sqrt(east * east + north * north)
            if x * x + y * y + z * z > reach_m * reach_m:
                doubts[query] += weight[query, member]
                continue
            along = east * (x * east_x + y * east_y)
            along += north * (x * north_x + y * north_y + z * north_z)
            ticks = along / (east * east + north * north + (_SLOW_M_S * interval_s) ** 2)
            shift_s = interval_s * min(max(ticks, -_MAX_SHIFT_TICKS), _MAX_SHIFT_TICKS)
            slot = 1
            while slot < future.shape[1] and future[row, slot, 0] != UNKNOWN:
                east, north = _metres(future[row, slot, 0]), _metres(future[row, slot, 1])
                if east * east + north * north > _LEFT_M**2:
                    break
                slot += 1
            keys[query, place], weights[query, place] = key[row], weight[query, member]
            times_s[query, place] = math.floor(time_us[row] / US_PER_S + shift_s)
            waits_s[query, place] = (slot - 0.5) * interval_s


@kernel
def _heaviest_first(weight: Floats32) -> Array:
    """Positive floats order as their bits do, and the low bits break ties."""
    members, bits = np.empty(weight.shape, np.uint8), weight.view(np.int32)
    ranks = np.full(MEMBERS, -1, np.int32)
    for query in range(len(weight)):
        for member in range(REFERENCES):
            ranks[member] = (bits[query, member] & -MEMBERS) | member
        for member in range(MEMBERS):
            heavier = np.uint32(0)
            for other in range(len(ranks)):
                heavier = np.uint32(heavier + np.uint32(ranks[other] > ranks[member]))
            members[query, heavier] = member
    return members


@kernel
def _metres(packed: int) -> float:
    return float(packed) * abs(float(packed)) * METRES_PER_SQUARE
