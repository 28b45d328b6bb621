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
from stream_engine.core.zones.shapes import Shapes, is_within

NONE = -1
"""In place of a row or a reason."""


class Rules(NamedTuple):
    margin_m: float
    max_gap_us: int
    max_stay_us: Ints
    """Of each zone."""


class Progress(NamedTuple):
    """Each visit that was open or has started, by its object's key and then by age."""

    old_row: Ints
    """Among those that were open."""
    zone: Ints
    start_us: Ints
    last_us: Ints
    first_ping: Ints
    """Each `_ping` is a row of this batch, or `NONE`."""
    last_ping: Ints
    overstay_ping: Ints
    """The first that is past the zone's longest stay."""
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
    table = np.empty((len(Progress._fields), len(old.key) + len(held.zone)), np.int64)
    count = _follow(old, _Batch._make(columns), held, shapes, rules, Progress._make(table))
    return Progress._make(table[:, :count])


@kernel
def _follow(
    old: _Open, pings: _Batch, held: Holdings, shapes: Shapes, rules: Rules, out: Progress
) -> int:
    _, zones, start_us, last_us, _, last_ping, overstay_ping, reason, ending_us = out
    current, open_count = np.empty(len(zones), np.int64), 0  # The present object's open visits.
    # For each zone, the last ping that was in it, and the last that went on with a visit to it.
    inside, visiting = np.full(len(rules.max_stay_us), NONE), np.full(len(rules.max_stay_us), NONE)
    count = taken = 0
    for ping in range(len(pings.key) + 1):
        is_past_end = ping == len(pings.key)
        if is_past_end or ping == 0 or pings.key[ping] != pings.key[ping - 1]:
            open_count = 0
            while taken < len(old.key) and (is_past_end or old.key[taken] <= pings.key[ping]):
                _add(
                    out,
                    count,
                    taken,
                    old.zone[taken],
                    old.start_us[taken],
                    old.last_us[taken],
                    NONE,
                )
                if not is_past_end and old.key[taken] == pings.key[ping]:
                    current[open_count] = count
                    open_count += 1
                count, taken = count + 1, taken + 1
        if is_past_end:
            break
        now_us, kept = pings.time_us[ping], 0
        for entry in range(held.first[ping], held.first[ping + 1]):
            inside[held.zone[entry]] = ping
        for place in range(open_count):
            visit = current[place]
            zone = zones[visit]
            if now_us - last_us[visit] > rules.max_gap_us:
                reason[visit], ending_us[visit] = SILENCE, last_us[visit] + rules.max_gap_us + 1
            elif inside[zone] == ping or is_within(
                shapes, zone, pings.lon[ping], pings.lat[ping], rules.margin_m
            ):
                last_us[visit], last_ping[visit], visiting[zone] = now_us, ping, ping
                current[kept] = visit
                kept += 1
                if now_us - start_us[visit] > rules.max_stay_us[zone] and overstay_ping[visit] < 0:
                    was_told = out.old_row[visit] != NONE and old.has_overstayed[out.old_row[visit]]
                    overstay_ping[visit] = NONE if was_told else ping
            else:
                reason[visit], ending_us[visit] = LEFT, now_us
        open_count = kept
        for entry in range(held.first[ping], held.first[ping + 1]):
            if visiting[held.zone[entry]] != ping:
                _add(out, count, NONE, held.zone[entry], now_us, now_us, ping)
                current[open_count] = count
                open_count, count = open_count + 1, count + 1
    return count


@kernel
def _add(
    out: Progress, visit: int, old_row: int, zone: int, start_us: int, last_us: int, ping: int
) -> None:
    out.old_row[visit], out.zone[visit] = old_row, zone
    out.start_us[visit], out.last_us[visit] = start_us, last_us
    out.first_ping[visit] = out.last_ping[visit] = ping
    out.overstay_ping[visit] = out.reason[visit] = out.ending_us[visit] = NONE
