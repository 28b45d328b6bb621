"""Takes the open visits through a batch of pings.

A visit starts at an object's first ping in a zone. It ends at the first ping more than `margin_m`
outside, or after more than `max_gap_s` of silence.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.places.events import LEFT, SILENCE
from stream_engine.core.arrays import Bools, Floats, Ints, Keys
from stream_engine.core.kernel import kernel
from stream_engine.core.pings import Pings
from stream_engine.core.state import State
from stream_engine.core.zones.index import Holdings
from stream_engine.core.zones.shapes import EAST, NORTH, SOUTH, WEST, Shapes, is_within

NONE = -1
"""In place of a row or a reason."""


class Rules(NamedTuple):
    margin_m: float
    max_gap_us: int
    max_stay_us: Ints
    """Of each zone."""
    reach: Floats
    """Each zone's box, with the margin. Most pings that end a visit are beyond it."""


class Progress(NamedTuple):
    """Each visit that was open or has started, by its object's key and then by age."""

    source: Ints
    """Its last ping: a row of those that were open, or of the batch as if that followed them."""
    zone: Ints
    start_us: Ints
    last_us: Ints
    first_ping: Ints
    """Each `_ping` is a row of this batch, or `NONE`."""
    overstay_ping: Ints
    """The first that is past the zone's longest stay."""
    has_overstayed: Ints
    reason: Ints
    ending_us: Ints
    """When it ceased to count as open, which is after its last ping."""


class _Open(NamedTuple):
    key: Keys
    zone: Ints
    start_us: Ints
    last_us: Ints
    has_overstayed: Bools


class _Batch(NamedTuple):
    key: Keys
    time_us: Ints
    lon: Floats
    lat: Floats


def follow(visits: State, pings: Pings, held: Holdings, shapes: Shapes, rules: Rules) -> Progress:
    """The visits are in order of key, and the pings of key and time."""
    old = _Open._make(visits[name] for name in _Open._fields)
    columns = (np.require(getattr(pings, name), requirements=("C", "W")) for name in _Batch._fields)
    table = np.full((len(Progress._fields), len(old.key) + len(held.zone)), NONE)
    count = _follow(old, _Batch._make(columns), held, shapes, rules, Progress._make(table))
    return Progress._make(table[:, :count])


@kernel
def _follow(
    old: _Open, pings: _Batch, held: Holdings, shapes: Shapes, rules: Rules, out: Progress
) -> int:
    source, zones, start_us, last_us, first_ping, overstay_ping, is_over, reason, ending_us = out
    old_key, old_zone, old_start_us, old_last_us, has_overstayed = old
    (key, time_us, lon, lat), (first_held, held_zone, _) = pings, held
    margin_m, max_gap_us, max_stay_us, reach = rules
    current, open_count = np.empty(len(zones), np.int64), 0  # The present object's open visits.
    # For each zone, the last ping that was in it, and the last that went on with a visit to it.
    inside, visiting = np.full(len(max_stay_us), NONE), np.full(len(max_stay_us), NONE)
    count = taken = 0
    for ping in range(len(key) + 1):
        is_past_end = ping == len(key)
        if is_past_end or ping == 0 or key[ping] != key[ping - 1]:
            open_count = 0
            while taken < len(old_key) and (is_past_end or old_key[taken] <= key[ping]):
                source[count], zones[count] = taken, old_zone[taken]
                is_over[count] = has_overstayed[taken]
                start_us[count], last_us[count] = old_start_us[taken], old_last_us[taken]
                current[open_count] = count
                open_count += not is_past_end and old_key[taken] == key[ping]
                count, taken = count + 1, taken + 1
        if is_past_end:
            break
        now_us, x, y, kept = time_us[ping], lon[ping], lat[ping], 0
        for entry in range(first_held[ping], first_held[ping + 1]):
            inside[held_zone[entry]] = ping
        for place in range(open_count):
            visit = current[place]
            zone = zones[visit]
            is_near = (reach[zone, WEST] <= x) & (x <= reach[zone, EAST])
            is_near &= (reach[zone, SOUTH] <= y) & (y <= reach[zone, NORTH])
            if now_us - last_us[visit] > max_gap_us:
                reason[visit], ending_us[visit] = SILENCE, last_us[visit] + max_gap_us + 1
            elif inside[zone] == ping or (is_near and is_within(shapes, zone, x, y, margin_m)):
                last_us[visit], source[visit], visiting[zone] = now_us, len(old_key) + ping, ping
                current[kept] = visit
                kept += 1
                if now_us - start_us[visit] > max_stay_us[zone] and not is_over[visit]:
                    overstay_ping[visit], is_over[visit] = ping, True
            else:
                reason[visit], ending_us[visit] = LEFT, now_us
        open_count = kept
        for entry in range(first_held[ping], first_held[ping + 1]):
            if visiting[held_zone[entry]] != ping:
                zones[count], start_us[count], last_us[count] = held_zone[entry], now_us, now_us
                first_ping[count], source[count], is_over[count] = ping, len(old_key) + ping, False
                current[open_count] = count
                open_count, count = open_count + 1, count + 1
    return count
