"""One object under several ids.

An id *replaces* another if its first ping comes when and where the other's next one was due, and
the other stays silent. Two or three ids are *twins* if their last `TRAIL_MOVES` positions are the
very same, and the last came at nearly the same time. More than that are taken for goods that
share a vehicle's receiver.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Floats, Floats32, Ints
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, distances_m
from stream_engine.core.health.tracks import (
    COARSE,
    HEIR,
    NEW,
    REPLACED,
    SECOND_HEIR,
    TRAIL_MOVES,
    TWIN,
    Present,
    Rules,
    Tracks,
    apart_m,
)
from stream_engine.core.kernel import kernel

_NOISE_M = 30.0
_MAX_REACH_M = 1000.0
_STARTING_M_S = 10.0
"""An object that is known to change its id may do so just as it sets off."""
_OVERDUE_GAPS = 1.5
_LATEST_GAPS = 2.5
"""After the old id's last ping, the new id's first comes within so many of its usual gaps."""
_FINEST_CELL_M = 8.0
_CELL_GROWTH = 2.6
_CELL_REACHES = 24
"""A pair is looked for in ever wider cells, up to this many times as wide as it may be apart."""
_MAX_TRIES = 16
"""For one old id in one cell."""
_MOST_TWINS = 3
_TWINS_APART_S = 10
_NOBODY = -1


class Handovers(NamedTuple):
    """Places in `Present`."""

    old: Ints
    new: Ints
    waiting: Ints
    """New ids that will replace one, unless that is heard again."""


def find_handovers(tracks: Tracks, present: Present, tick_s: int, rules: Rules) -> Handovers:
    """It marks both ids of each."""
    new = present.having(NEW)
    new_rows, old = present.row[new], np.full(len(new), _NOBODY)
    born_s = tracks.born_s[new_rows]
    landing = tracks.landing.take(new_rows, 0)
    times_s = born_s.min(), born_s.max(), tick_s + rules.lookahead_s
    silent, reach_m = _silent_near(tracks, present, landing[landing[:, 2].argsort()], *times_s)
    is_final = np.zeros(len(new), np.bool_)
    if len(silent):
        rows = present.row[silent]
        age_s, gap_s = tick_s - tracks.heard_s[rows], tracks.gap_s[rows]
        is_leaving = age_s + rules.interval_s > rules.max_gap_s
        is_overdue = age_s + rules.lookahead_s > gap_s * np.where(is_leaving, 1, _OVERDUE_GAPS)
        _pair(tracks, rows, reach_m, np.flatnonzero(is_overdue), new_rows, old)
        is_final = old != _NOBODY
        _pair(tracks, rows, reach_m, np.flatnonzero(~is_overdue), new_rows, old)
    is_waiting = (old != _NOBODY) & ~is_final
    present.mark(
        tracks, new[is_final | ~is_waiting & (born_s <= tick_s - rules.interval_s)], 0, NEW
    )
    found = Handovers(silent[old[is_final]], new[is_final], new[is_waiting])
    if len(found.old):
        moved_m = distances_m(
            tracks.xyz[present.row[found.old]],
            tracks.landing[new_rows[is_final]].astype(np.float64),
        )
        is_second = (present.marks[found.old] & HEIR != 0) & (moved_m <= rules.radius_m)
        present.mark(tracks, found.new[is_second], SECOND_HEIR)
        present.mark(tracks, found.old, REPLACED)
        present.mark(tracks, found.new, HEIR)
        tracks.forebear[present.row[found.new]] = present.key[found.old]
    return found


@kernel
def _silent_near(
    tracks: Tracks, present: Present, landing: Floats32, first_s: float, last_s: float, now_s: float
) -> tuple[Ints, Floats]:
    """Those that have missed a ping while new ids came within their reach, and that reach.
    `landing` has where the new ids came, from south to north."""
    silent, reach_m, count = np.empty(len(present.row), np.int64), np.empty(len(present.row)), 0
    for old, row in enumerate(present.row):  # Without a branch, which no CPU could predict.
        heard_s, gap_s = tracks.heard_s[row], tracks.gap_s[row]
        silent[count] = old
        count += (
            (gap_s != 0)
            & (first_s - _LATEST_GAPS * gap_s <= heard_s)
            & (heard_s < min(last_s, now_s - gap_s))
            & (present.marks[old] & REPLACED == 0)
        )
    near = 0
    for old in silent[:count]:
        row = present.row[old]
        least_m_s = _STARTING_M_S if present.marks[old] & HEIR else 0.0
        travel_m = max(_OVERDUE_GAPS * tracks.pace_m_s[row], least_m_s) * tracks.gap_s[row]
        silent[near], reach_m[near] = old, min(_NOISE_M + travel_m, _MAX_REACH_M)
        near += _may_reach(tracks.xyz, row, reach_m[near], landing)
    return silent[:near], reach_m[:near]


@kernel
def _may_reach(xyz: Floats, row: int, reach_m: float, landing: Floats32) -> bool:
    """Also true if too many are at its latitude to try them all."""
    south, north = xyz[row, 2] - reach_m / EARTH_RADIUS_M, xyz[row, 2] + reach_m / EARTH_RADIUS_M
    first, left = 0, len(landing)
    while left > 1:  # To the last one south of its reach, if there is one.
        first += left // 2 * (landing[first + left // 2, 2] < south)
        left -= left // 2
    for new in range(first, len(landing)):
        if landing[new, 2] > north:
            break
        if new - first > _MAX_TRIES or apart_m(xyz, row, landing, new) <= reach_m:
            return True
    return False


@kernel
def _pair(
    tracks: Tracks, rows: Ints, reach_m: Floats, chosen: Ints, new_rows: Ints, old_of: Ints
) -> None:
    """Gives the chosen of the old `rows` to the new ids that have none, near ones first."""
    size = 1024
    while size < 4 * len(new_rows):
        size *= 2
    head, following = np.empty(size, np.int64), np.empty(len(new_rows), np.int64)
    count, cell_m = len(chosen), _FINEST_CELL_M
    while count:
        head[:] = _NOBODY
        for number, row in enumerate(new_rows):
            if old_of[number] == _NOBODY:
                cell = _cell(tracks.landing[row], cell_m) & size - 1
                following[number], head[cell] = head[cell], number
        left = 0
        for old in chosen[:count]:
            row, within_m, number = rows[old], min(reach_m[old], 2 * cell_m), _NOBODY
            cell = _cell(tracks.xyz[row], cell_m) & size - 1
            if head[cell] != _NOBODY:
                number = _take_nearest(tracks, row, within_m, new_rows, head, following, cell)
            if number != _NOBODY:
                old_of[number] = old
            elif cell_m * _CELL_GROWTH <= _CELL_REACHES * reach_m[old]:
                chosen[left] = old
                left += 1
        count, cell_m = left, cell_m * _CELL_GROWTH


@kernel
def _take_nearest(
    tracks: Tracks, row: int, within_m: float, rows: Ints, head: Ints, following: Ints, cell: int
) -> int:
    """Of the new ids in a cell's list, the nearest that came in time. It leaves the list."""
    best, before_best, least = _NOBODY, _NOBODY, within_m
    number, before = head[cell], _NOBODY
    for _ in range(_MAX_TRIES):
        if number == _NOBODY:
            break
        after_s = tracks.born_s[rows[number]] - tracks.heard_s[row]
        apart = apart_m(tracks.xyz, row, tracks.landing, rows[number])
        if 0 < after_s <= _LATEST_GAPS * tracks.gap_s[row] and apart < least:
            best, before_best, least = number, before, apart
        number, before = following[number], number
    if before_best != _NOBODY:
        following[before_best] = following[best]
    elif best != _NOBODY:
        head[cell] = following[best]
    return best


@kernel
def _cell(xyz: Floats | Floats32, cell_m: float) -> int:
    """A hash of the cube that holds the position."""
    cell = 0
    for axis in range(3):
        cell = (cell + math.floor(xyz[axis] * (EARTH_RADIUS_M / cell_m))) * 0x2545F4914F6CDD1D
    return cell >> 32


def mark_twins(tracks: Tracks, present: Present) -> None:
    """All but the least key of each set, until the next call."""
    present.mark(tracks, present.having(TWIN), 0, TWIN)
    is_known = tracks.moves[present.row] >= TRAIL_MOVES
    known = np.flatnonzero(is_known & (present.marks & (COARSE | REPLACED) == 0))
    trails = tracks.trail[present.row[known]]
    in_order = np.sort(trails)
    if (in_order[1:] == in_order[:-1]).any():
        _, first, kin, sizes = np.unique(trails, True, True, True)
        is_twin = (sizes[kin] <= _MOST_TWINS) & (first[kin] != np.arange(len(known)))
        moved_s = tracks.moved_s[present.row[known]]
        is_twin &= abs(moved_s - moved_s[first[kin]]) <= _TWINS_APART_S
        present.mark(tracks, known[is_twin], TWIN)
