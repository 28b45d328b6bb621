"""From what an object's references did next to when it will enter each zone.

Each reference that entered a zone votes for the time that it took. One that did not votes against,
unless it is too recent to have got there yet. The time is where the votes are densest, found by
mean shift from their weighted mean.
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
from stream_engine.core.kernel import kernel, signed

LOOK_AHEAD_S = 20 * 60
"""Longer than an announcement's lead, so that the slow references count too."""
MAX_WAIT_S = 20 * 60
"""So long after it was last under way, an object is taken to be parked."""
MAX_ZONES_AHEAD = 255
"""Of one object. Those of its heaviest references come first. It counts as `arrival.zones`."""

_MAX_ENTRIES_AHEAD = 4 * MAX_ZONES_AHEAD
_BLOCK_OBJECTS = 4096
_LEAST_SHARE = 0.15
_SLACK_S = 30
"""A reference may be this far ahead of the object, and so have entered already."""
_SAME_ENTRY_S = 60
"""If the object has just been in a zone, a reference's entry as soon as this is the same one."""
_RECENT_S = 180
_WINDOW_S, _WINDOW_SHARE = np.float32(60), np.float32(0.2)
"""Votes count for a quarter at this distance from the estimate, which grows with the lead."""
_SHIFTS = 2
_TALLIES, _LANES = MAX_ZONES_AHEAD + 1, 16
"""An object has a tally for each zone ahead. Number 0 stands for none."""
_FOR, _AGAINST, _LEAD, _SPREAD = range(4)
_ZERO, _TINY, _ONE = np.float32(0), np.float32(1e-30), np.float32(1)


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
    # For each zone: the last object that has just been in it, and the present object's tally.
    visitor, tally_of = np.full(len(since_s), -1, np.int32), np.zeros(len(since_s), np.uint16)
    zones = np.zeros(_TALLIES, np.uint32)
    times_s = np.zeros(LENT_REFERENCES * _TALLIES, np.float32)
    weights = np.zeros(LENT_REFERENCES * _TALLIES, np.float32)
    ages_s, sums = np.empty(LENT_REFERENCES, np.float32), np.zeros((4, _TALLIES), np.float32)
    newest_s = since_s.max() if len(since_s) else 0
    visit = np.searchsorted(presence.key, objects.key[0]) if len(objects.key) else 0
    for row in range(len(objects.key)):
        while visit < len(presence.key) and presence.key[visit] <= objects.key[row]:
            if presence.key[visit] == objects.key[row]:
                visitor[presence.zone[visit]] = row
            visit += 1
        recent = first_after(pool, own.start[row], own.stop[row], objects.ping_s[row] - _RECENT_S)
        for place in range(recent, own.stop[row]):
            visitor[pool[place] & ZONE_MASK] = row

        elapsed_s, tallies, is_cut = known_s - objects.ping_s[row], np.uint64(1), False
        for member in range(LENT_REFERENCES):
            then_s, weight = moments.time_s[row, member], moments.weight[row, member]
            if weight == 0:
                continue
            # An object that waits for longer than its reference did is that much behind it.
            level_s = then_s + elapsed_s
            if objects.is_waiting[row]:
                level_s = min(level_s, then_s + int(moments.wait_s[row, member]))
            ages_s[member], stop = known_s - level_s, theirs.stop[row, member]
            first = first_after(pool, theirs.start[row, member], stop, then_s - _SLACK_S)
            if first < stop and pool[first] >> ZONE_BITS <= then_s + MAX_WAIT_S + LOOK_AHEAD_S:
                is_bound[row] = True
            base = np.uint64(member * _TALLIES)
            for place in range(first, stop):
                entry = pool[np.uint64(place)]
                time_s, zone = entry >> ZONE_BITS, np.uint64(entry & ZONE_MASK)
                if time_s > level_s + LOOK_AHEAD_S:
                    break
                if place - first == _MAX_ENTRIES_AHEAD:
                    is_cut = True
                    break
                if tallies == _TALLIES and tally_of[zone] == 0:
                    is_cut = True
                    continue
                if time_s <= then_s + _SAME_ENTRY_S and visitor[zone] == row:
                    continue
                # Whether the zone is new cannot be foreseen, so this takes no branch.
                is_new = np.uint64(tally_of[zone] == 0)
                tally = np.uint64(tally_of[zone]) + is_new * tallies
                tally_of[zone], zones[tally], tallies = tally, zone, tallies + is_new
                if weights[base + tally] == 0:
                    times_s[base + tally], weights[base + tally] = time_s - level_s, weight
        left_out, is_bound[row] = left_out + is_cut, is_bound[row] or tallies > 1
        if tallies == 1:
            continue

        used = min((signed(tallies) + _LANES - 1) // _LANES * _LANES, _TALLIES)
        _count(times_s, weights, used, sums)
        for member in range(LENT_REFERENCES):
            then_s, weight = moments.time_s[row, member], moments.weight[row, member]
            age_s, start = ages_s[member] - np.float32(_SAME_ENTRY_S), member * _TALLIES
            if weight == 0:
                continue
            if then_s < newest_s:  # It went by before some zone was one.
                for at in range(1, signed(tallies)):
                    had_time = age_s > sums[_LEAD, at] and then_s >= since_s[zones[at]]
                    sums[_AGAINST, at] += weight * (had_time and weights[start + at] == 0)
            else:
                for at in range(used):
                    is_against = (age_s > sums[_LEAD, at]) & (weights[np.uint64(start + at)] == 0)
                    sums[_AGAINST, at] += weight if is_against else _ZERO
            for at in range(used):
                weights[np.uint64(start + at)] = 0
        for at in range(1, signed(tallies)):
            share = sums[_FOR, at] / (sums[_FOR, at] + sums[_AGAINST, at] + moments.doubt[row])
            out = np.uint64(count)
            found.row[out], found.zone[out], found.share[out] = row, zones[at], share
            found.lead_s[out], found.spread_s[out] = max(sums[_LEAD, at], 0), sums[_SPREAD, at]
            count, tally_of[zones[at]] = count + (share >= _LEAST_SHARE), 0
    return count, left_out


@kernel
def _count(times_s: Floats32, weights: Floats32, used: int, sums: Floats32) -> None:
    """The votes are `[reference, tally]`, flat, so that the loops over tallies are vectorised."""
    for tally in range(used):
        support = summed_s = _ZERO
        for member in range(LENT_REFERENCES):
            at = member * _TALLIES + tally
            support, summed_s = support + weights[at], summed_s + weights[at] * times_s[at]
        sums[_FOR, tally], sums[_AGAINST, tally] = support, 0
        sums[_LEAD, tally] = summed_s / (support + _TINY)
    for _ in range(_SHIFTS):
        for tally in range(used):
            lead_s, pulls, summed_s = sums[_LEAD, tally], _TINY, _ZERO
            per_window = _ONE / (_WINDOW_S + _WINDOW_SHARE * abs(lead_s))
            for member in range(LENT_REFERENCES):
                at = member * _TALLIES + tally
                apart = (times_s[at] - lead_s) * per_window
                pull = weights[at] / ((_ONE + apart * apart) * (_ONE + apart * apart))
                pulls, summed_s = pulls + pull, summed_s + pull * times_s[at]
            sums[_LEAD, tally] = summed_s / pulls
    for tally in range(used):
        summed_s = _ZERO
        for member in range(LENT_REFERENCES):
            at = member * _TALLIES + tally
            summed_s += weights[at] * abs(times_s[at] - sums[_LEAD, tally])
        sums[_SPREAD, tally] = summed_s / (sums[_FOR, tally] + _TINY)
