"""From what an object's references did next to when it will enter each zone.

Each reference that entered a zone votes for the time that it took. One that did not votes against,
unless it is too recent to have got there yet. The time is the votes' weighted median, moved towards
where they are densest.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.arrivals.entries import (
    ZONE_BITS,
    ZONE_MASK,
    EntryLog,
    Runs,
    first_after,
)
from stream_engine.analyzers.prediction.values import LENT_REFERENCES, Moments
from stream_engine.core.arrays import Bools, Floats32, Ints, Ints32, Keys
from stream_engine.core.kernel import kernel

LOOK_AHEAD_S = 22 * 60
"""Longer than an announcement's lead, so that the slow references count too."""
MAX_WAIT_S = 20 * 60
"""So long after it was last under way, an object is taken to be parked."""
MAX_ZONES_AHEAD = 256
"""Of one object. Those of its heaviest references come first. It counts as `arrival.zones`."""

_MAX_ENTRIES_AHEAD = 4 * MAX_ZONES_AHEAD
_BLOCK_OBJECTS = 4096
_LEAST_SHARE = 0.1
_SLACK_S = 30
"""A reference may be this far ahead of the object, and so have entered already."""
_SAME_ENTRY_S = 60
"""If the object has just been in a zone, a reference's entry as soon as this is the same one."""
_RECENT_S = 180
_WINDOW_S, _WINDOW_SHARE = np.float32(60), np.float32(0.2)
"""Votes count for a quarter at this distance from the median, which grows with the time."""
_ONE = np.float32(1)


class Objects(NamedTuple):
    """In key order."""

    key: Keys
    ping_s: Ints
    """When each was as its references were."""
    is_waiting: Bools
    """It has stood since, and these are its references from then."""


class Presence(NamedTuple):
    """The visits to arrival zones since the last tick, in key order."""

    key: Keys
    zone: Ints
    is_new: Bools
    is_open: Bools


class Estimates(NamedTuple):
    """In order of their objects."""

    row: Ints32
    zone: Ints32
    lead_s: Floats32
    """From the time up to which all pings are known."""
    spread_s: Floats32
    """The votes' mean distance from that."""
    share: Floats32
    """Of the votes that are for it."""


def estimate(
    objects: Objects,
    moments: Moments,
    log: EntryLog,
    presence: Presence,
    known_s: int,
    limits_hit: Counter[str],
) -> tuple[Estimates, Bools]:
    """Also tells which objects could have estimates later, if they waited."""
    is_bound, parts = np.zeros(len(objects.key), np.bool_), []
    for start in range(0, max(len(is_bound), 1), _BLOCK_OBJECTS):
        rows = slice(start, start + _BLOCK_OBJECTS)
        own = Objects._make(column[rows] for column in objects)
        theirs = Moments._make(column[rows] for column in moments)
        room = len(own.key) * min(len(log.since_s), MAX_ZONES_AHEAD)
        found = Estimates(*np.empty((2, room), np.int32), *np.empty((3, room), np.float32))
        runs = log.runs(own.key), log.runs(theirs.key)
        count, left_out = _vote(
            own, theirs, *runs, log.since_s, presence, known_s, found, is_bound[rows]
        )
        found.row[:count] += start
        parts.append([column[:count].copy() for column in found])
        if left_out:
            limits_hit["arrival.zones"] += left_out
    return Estimates._make(map(np.concatenate, zip(*parts, strict=True))), is_bound


@kernel
def _vote(
    objects: Objects,
    moments: Moments,
    own: Runs,
    theirs: Runs,
    since_s: Ints,
    presence: Presence,
    known_s: int,
    found: Estimates,
    is_bound: Bools,
) -> tuple[int, int]:
    """Fills `found` and `is_bound`. Gives the number of estimates, and of objects past a limit."""
    pool, count, left_out = own.pool, 0, 0
    # For each zone: the last object that has just been in it or has a tally for it, and that tally.
    visitor, owner = np.full(len(since_s), -1, np.int32), np.full(len(since_s), -1, np.int32)
    tally_of, zones = np.empty(len(since_s), np.uint32), np.empty(MAX_ZONES_AHEAD, np.int32)
    votes = np.zeros((MAX_ZONES_AHEAD, 2, LENT_REFERENCES), np.float32)  # Times, then weights.
    ages_s, costs = np.empty(LENT_REFERENCES, np.float32), np.empty(LENT_REFERENCES, np.float32)
    visit = np.searchsorted(presence.key, objects.key[0]) if len(objects.key) else 0
    for row in range(len(objects.key)):
        while visit < len(presence.key) and presence.key[visit] <= objects.key[row]:
            if presence.key[visit] == objects.key[row]:
                visitor[presence.zone[visit]] = row
            visit += 1
        recent = first_after(pool, own.start[row], own.stop[row], objects.ping_s[row] - _RECENT_S)
        for place in range(recent, own.stop[row]):
            visitor[pool[place] & ZONE_MASK] = row

        elapsed_s, tallies, is_cut = known_s - objects.ping_s[row], 0, False
        for member in range(LENT_REFERENCES):
            then_s, weight = moments.time_s[row, member], moments.weight[row, member]
            # An object that waits for longer than its reference did is that much behind it.
            passed_s = elapsed_s
            if objects.is_waiting[row]:
                passed_s = min(elapsed_s, int(moments.wait_s[row, member]))
            level_s = then_s + passed_s
            ages_s[member] = known_s - level_s
            stop = theirs.stop[row, member] if weight > 0 else 0
            first = first_after(pool, theirs.start[row, member], stop, then_s - _SLACK_S)
            if first < stop and pool[first] >> ZONE_BITS <= then_s + MAX_WAIT_S + LOOK_AHEAD_S:
                is_bound[row] = True
            for place in range(first, stop):
                entry = pool[np.uint64(place)]
                time_s, zone = entry >> ZONE_BITS, np.uint64(entry & ZONE_MASK)
                if time_s > level_s + LOOK_AHEAD_S or place - first == _MAX_ENTRIES_AHEAD:
                    is_cut |= time_s <= level_s + LOOK_AHEAD_S
                    break
                if time_s <= then_s + _SAME_ENTRY_S and visitor[zone] == row:
                    continue
                if owner[zone] != row:
                    if tallies == MAX_ZONES_AHEAD:
                        is_cut = True
                        continue
                    owner[zone], tally_of[zone], zones[tallies] = row, tallies, zone
                    for other in range(LENT_REFERENCES):
                        votes[tallies, 1, other] = 0
                    tallies += 1
                tally = tally_of[zone]
                if votes[tally, 1, member] == 0:
                    votes[tally, 0, member], votes[tally, 1, member] = time_s - level_s, weight
        left_out, is_bound[row] = left_out + is_cut, is_bound[row] or tallies > 0

        for tally in range(tallies):
            share = _share(votes, tally, moments, row, ages_s, since_s[zones[tally]])
            if share >= _LEAST_SHARE:
                lead_s, spread_s = _middle(votes, tally, costs)
                found.row[count], found.zone[count], found.share[count] = row, zones[tally], share
                found.lead_s[count], found.spread_s[count] = max(lead_s, 0), spread_s
                count += 1
    return count, left_out


@kernel
def _share(
    votes: Floats32, tally: int, moments: Moments, row: int, ages_s: Floats32, since_s: int
) -> float:
    support = summed_s = against = np.float32(0)
    for member in range(LENT_REFERENCES):
        support += votes[tally, 1, member]
        summed_s += votes[tally, 1, member] * votes[tally, 0, member]
    needed_s = summed_s / support + _SAME_ENTRY_S
    for member in range(LENT_REFERENCES):
        had_time = (ages_s[member] > needed_s) & (moments.time_s[row, member] >= since_s)
        against += moments.weight[row, member] * (had_time & (votes[tally, 1, member] == 0))
    return float(support / (support + against + moments.doubt[row]))


@kernel
def _middle(votes: Floats32, tally: int, costs: Floats32) -> tuple[float, float]:
    for member in range(LENT_REFERENCES):
        costs[member] = 0
    for other in range(LENT_REFERENCES):
        time_s, weight = votes[tally, 0, other], votes[tally, 1, other]
        for member in range(LENT_REFERENCES):
            costs[member] += weight * abs(votes[tally, 0, member] - time_s)
    least, median_s, support = np.float32(np.inf), np.float32(0), np.float32(0)
    for member in range(LENT_REFERENCES):
        support += votes[tally, 1, member]
        cost = costs[member] if votes[tally, 1, member] > 0 else np.float32(np.inf)
        median_s, least = votes[tally, 0, member] if cost < least else median_s, min(cost, least)
    per_window = _ONE / (_WINDOW_S + _WINDOW_SHARE * abs(median_s))
    for member in range(LENT_REFERENCES):
        apart = (votes[tally, 0, member] - median_s) * per_window
        costs[member] = votes[tally, 1, member] / ((_ONE + apart * apart) * (_ONE + apart * apart))
    pull = summed_s = np.float32(0)
    for member in range(LENT_REFERENCES):
        pull, summed_s = pull + costs[member], summed_s + costs[member] * votes[tally, 0, member]
    return float(summed_s / pull), float(least / support)
