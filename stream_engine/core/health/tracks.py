"""What each object's own pings show about how it came to be where it is.

A *leap* is a step of over `LEAP_M` that is faster than `LEAP_M_S`, and than twice the object's own
pace. A *hop* is a step of over the cluster radius, from a position that was repeated exactly, with
no ping missing. A *halt* is a position that repeats exactly for `halt_s`, straight after travel.
None of them is a fault by itself: the other modules look at many objects together.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Bytes, Floats, Floats32, Ints, Keys, Offsets
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, squared_chord
from stream_engine.core.kernel import kernel
from stream_engine.core.prefetch import ROWS_AHEAD, prefetch_row
from stream_engine.core.settings import Settings
from stream_engine.core.state import State

LEAP_M = 1000.0
LEAP_M_S = 50.0
TRAVEL_M_S = 2.0
TRAIL_MOVES = 8
"""`trail` is a hash of this many positions."""
_SETTLED_MOVES = 4
"""Until then, it may be the earlier positions that are wrong."""
_HALT_TICKS = 2
_MEMORY_S = 12 * 3600
_PACE_MEMORY_S = 120
_GAP_STEP = 1.25
"""An object's usual gap moves by this factor towards each new one, and so follows their median."""
_STRAYS_KEPT = 0.95

# An object's marks. The bits are stored.
DWELLS = 1 << 0  # Its last ping repeated the position exactly.
TRAVELLED = 1 << 1  # It came to this position at speed.
HALTED = 1 << 2
HOPPED = 1 << 3
LEAPT = 1 << 4
DISPLACED = 1 << 5  # It leapt from a live track, and has neither gone back nor travelled on.
PAUSED = 1 << 6  # After its last absence, it was back at the same place.
FROZEN = 1 << 7
STACKED = 1 << 8  # On a coordinate to which others leapt.
COARSE = 1 << 9
SWAPPED = 1 << 10
RECOVERING = 1 << 11  # Its position at this tick may still come from a doubtful ping.
REPLACED = 1 << 12  # Another id has taken its place.
HEIR = 1 << 13  # It has taken another id's place.
TWIN = 1 << 14
FLIPS = 1 << 15  # A recent stray ping had lost a sign.
SWAPS = 1 << 16  # A recent stray ping was swapped.
NEW = 1 << 17  # It is not yet known whether it replaces another id.
UNDER_WAY = 1 << 18  # It has travelled so lately that a halt would be news.
SECOND_HEIR = 1 << 19  # It replaced an id nearby, which had replaced another.

_OF_POSITION = DWELLS | TRAVELLED | HALTED | HOPPED | LEAPT | FROZEN | STACKED | COARSE | SWAPPED
_DOUBTFUL = DISPLACED | FROZEN | STACKED | COARSE | SWAPPED


class Rules(NamedTuple):
    radius_m: float
    interval_s: float
    max_gap_s: float
    lookahead_s: float
    max_speed_m_s: float
    """Infinite if speeds are not checked. Nothing is then a leap."""
    halt_s: float
    memory_s: float

    @staticmethod
    def of(settings: Settings) -> "Rules":
        snapshot = settings.snapshot
        values = (
            settings.cluster.radius_m,
            snapshot.interval_s,
            snapshot.max_gap_s,
            snapshot.lookahead_s,
            settings.input.max_speed_m_s or math.inf,
            _HALT_TICKS * snapshot.interval_s,
            max(_MEMORY_S, 2 * (snapshot.max_gap_s + snapshot.interval_s + snapshot.lookahead_s)),
        )
        return Rules._make(map(float, values))


class Tracks(NamedTuple):
    """Columns with a row for each object."""

    marks: Offsets
    xyz: Floats
    born_s: Floats
    heard_s: Floats
    moved_s: Floats
    """When it came to this exact position."""
    gap_s: Floats32
    """Its usual one, or 0 until it has two pings."""
    pace_m_s: Floats32
    """Its highest speed lately."""
    moves: Bytes
    trail: Keys
    strays: Floats32
    """How many of its recent pings were far from its track."""
    last_stray: Floats
    origin: Floats32
    origin_s: Floats
    """With `origin`: where and when it last leapt from, or came back from a pause."""
    landing: Floats32
    """Where it last leapt to, or else where it first appeared."""
    pause_s: Floats32
    forebear: Keys
    """The key of the id that it replaced."""


def blank_track() -> State:
    never, zero, nowhere = np.array(-np.inf), np.array(0, np.float32), np.zeros(3, np.float32)
    return {
        "marks": np.array(0, np.uint32),
        "xyz": np.zeros(3),
        "moves": np.array(0, np.uint8),
        **dict.fromkeys(("born_s", "heard_s", "moved_s", "origin_s", "last_stray"), never),
        **dict.fromkeys(("gap_s", "pace_m_s", "strays", "pause_s"), zero),
        **dict.fromkeys(("origin", "landing"), nowhere),
        **dict.fromkeys(("trail", "forebear"), np.array(0, np.uint64)),
    }


class Present(NamedTuple):
    """The objects of one snapshot."""

    key: Keys
    row: Ints
    """In `Tracks`."""
    marks: Offsets

    def having(self, marks: int) -> Ints:
        """Those with any of the marks."""
        return np.flatnonzero(self.marks & marks != 0)

    def mark(self, tracks: Tracks, chosen: Ints, add: int, remove: int = 0) -> None:
        kept = ~np.uint32(remove)
        self.marks[chosen] = self.marks[chosen] & kept | add
        tracks.marks[self.row[chosen]] = tracks.marks[self.row[chosen]] & kept | add


def spots(xyz: Floats) -> Floats:
    """A number for each position, which only the very same position shares."""
    return xyz[:, 0] + math.e * xyz[:, 1] + math.pi * xyz[:, 2]


@kernel
def follow(tracks: Tracks, rows: Ints, time_s: Floats, xyz: Floats, rules: Rules) -> None:
    """Take accepted pings, each object's in time order."""
    for ping, row in enumerate(rows):
        _prefetch(tracks, rows[min(ping + ROWS_AHEAD, len(rows) - 1)])
        now_s, marks = time_s[ping], tracks.marks[row] & ~(REPLACED | UNDER_WAY)
        gap_s = now_s - tracks.heard_s[row]
        step_m = apart_m(xyz, ping, tracks.xyz, row)
        if gap_s > rules.memory_s:
            marks, tracks.moves[row], tracks.born_s[row], tracks.moved_s[row] = NEW, 0, now_s, now_s
            tracks.gap_s[row] = tracks.pace_m_s[row] = tracks.strays[row] = 0
            _put(tracks.landing, row, xyz, ping)
        else:
            usual_s = tracks.gap_s[row] or gap_s
            tracks.gap_s[row] = min(max(gap_s, usual_s / _GAP_STEP), usual_s * _GAP_STEP)
            tracks.strays[row] *= _STRAYS_KEPT
            if tracks.strays[row] < 0.5:
                marks &= ~(FLIPS | SWAPS)
            is_absence = gap_s > rules.max_gap_s
            if is_absence:
                marks &= ~(PAUSED | TRAVELLED | HEIR | SECOND_HEIR)
                if step_m <= rules.radius_m and gap_s > 3 * usual_s and not marks & DISPLACED:
                    marks, tracks.pause_s[row], tracks.origin_s[row] = marks | PAUSED, gap_s, now_s
                    _put(tracks.origin, row, xyz, ping)
            pace_m_s = tracks.pace_m_s[row]
            tracks.pace_m_s[row] *= _PACE_MEMORY_S / (_PACE_MEMORY_S + gap_s)
            if step_m == 0:
                has_halted = marks & TRAVELLED and now_s - tracks.moved_s[row] >= rules.halt_s
                marks |= DWELLS | (HALTED if has_halted else 0)
            else:
                before, marks = marks, marks & ~_OF_POSITION
                top_m_s = max(LEAP_M_S, 2 * pace_m_s)
                is_leap = step_m > max(LEAP_M, top_m_s * gap_s) and rules.max_speed_m_s < math.inf
                if before & DISPLACED or (is_leap and not before & FROZEN):
                    marks = _displace(tracks, row, marks, xyz, ping, now_s, top_m_s, is_leap, rules)
                is_young = tracks.moves[row] < _SETTLED_MOVES  # It may be an aircraft.
                if not is_leap or (is_young and step_m <= rules.max_speed_m_s * gap_s):
                    tracks.pace_m_s[row] = max(tracks.pace_m_s[row], step_m / gap_s)
                if step_m >= TRAVEL_M_S * gap_s and not (is_leap or is_absence):
                    marks |= TRAVELLED
                is_unbroken = not (is_absence or before & FROZEN) and gap_s <= 3 * usual_s
                if before & DWELLS and is_unbroken and step_m > rules.radius_m:
                    marks |= HOPPED
                if before & _DOUBTFUL:
                    marks |= RECOVERING
                tracks.moved_s[row], tracks.moves[row] = now_s, min(tracks.moves[row] + 1, 255)
                spot = np.uint64((xyz[ping, 0] + math.e * xyz[ping, 1] + 4) * 2.0**50)
                shifted = tracks.trail[row] << np.uint64(64 // TRAIL_MOVES)
                tracks.trail[row] = shifted ^ spot * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(8)
        news_s = rules.halt_s + 2 * tracks.gap_s[row]
        if marks & TRAVELLED and now_s - tracks.moved_s[row] <= news_s < now_s - tracks.born_s[row]:
            marks |= UNDER_WAY
        tracks.marks[row], tracks.heard_s[row] = marks, now_s
        _put(tracks.xyz, row, xyz, ping)


@kernel
def _prefetch(tracks: Tracks, row: int) -> None:
    prefetch_row(tracks.marks, row)
    prefetch_row(tracks.xyz, row)
    prefetch_row(tracks.born_s, row)
    prefetch_row(tracks.heard_s, row)
    prefetch_row(tracks.moved_s, row)
    prefetch_row(tracks.gap_s, row)
    prefetch_row(tracks.pace_m_s, row)
    prefetch_row(tracks.moves, row)
    prefetch_row(tracks.trail, row)
    prefetch_row(tracks.strays, row)


@kernel
def _displace(
    tracks: Tracks,
    row: int,
    marks: int,
    xyz: Floats,
    ping: int,
    now_s: float,
    top_m_s: float,
    is_leap: bool,
    rules: Rules,
) -> int:
    """The marks after a leap, or after any step of a displaced object."""
    gap_s, step_m = now_s - tracks.heard_s[row], apart_m(xyz, ping, tracks.xyz, row)
    from_landing_m = apart_m(xyz, ping, tracks.landing, row)
    if marks & DISPLACED:
        if from_landing_m <= max(LEAP_M, 2 * rules.radius_m) and not is_leap:
            return marks
        from_origin_m = apart_m(xyz, ping, tracks.origin, row)
        is_back = from_origin_m <= min(step_m, top_m_s * (now_s - tracks.origin_s[row]))
        if is_back or not is_leap:
            return marks & ~DISPLACED
        tracks.pace_m_s[row] = step_m / gap_s  # Leap upon leap: it may simply be fast.
    else:
        # A position that was repeated may be stale, and in an absence the object may have flown.
        limit_m_s = rules.max_speed_m_s if gap_s > rules.max_gap_s else top_m_s
        could_travel = step_m <= limit_m_s * (now_s - tracks.moved_s[row])
        if could_travel or tracks.moves[row] < _SETTLED_MOVES:
            return marks | LEAPT
        # Between two live tracks, and not to or from one fixed place.
        tracks.strays[row] += min(from_landing_m, apart_m(tracks.xyz, row, tracks.origin, row)) > 1
        tracks.origin_s[row] = tracks.heard_s[row]
        _put(tracks.origin, row, tracks.xyz, row)
    _put(tracks.landing, row, xyz, ping)
    return marks & ~PAUSED | LEAPT | DISPLACED


@kernel
def _put(target: Floats | Floats32, row: int, xyz: Floats, source: int) -> None:
    for axis in range(3):
        target[row, axis] = xyz[source, axis]


@kernel
def apart_m(first_xyz: Floats, first: int, second_xyz: Floats | Floats32, second: int) -> float:
    chord_squared = squared_chord(first_xyz, first, second_xyz, second)  # type: ignore[arg-type]
    return EARTH_RADIUS_M * math.sqrt(chord_squared)
