"""Turns real pings into passes, stands and absences. Held positions play no part.

A ping is a *pass* when it lies half a cell or more from the object's last pass. Its weight is the
part of a block's side that the object covered, at most 1. So the weights in a block add up to about
the number of objects seen to cross it, however often they report, and a parked one adds nothing.
Nor does one that goes on moving about one spot, as a parked one with a poor fix seems to.

Where pings are missing from an object's usual rhythm, *hidden* passes stand in for them on the
line between those on either side. They tell a GPS shadow, which is crossed unseen, from a closure.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.traffic.cells import cell_of, cells_of
from stream_engine.analyzers.traffic.scale import BLOCK_CELLS, Scale
from stream_engine.core.arrays import Bools, Floats, Ints, Keys
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, squared_chord, unit_vectors
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ObjectRegister
from stream_engine.core.state import State
from stream_engine.core.tick import Tick
from stream_engine.core.times import US_PER_S

_HIDDEN_POINTS = 12
_CLEAR_LEGS = 0.75
"""No missing ping is put nearer than this part of a usual leg to a real one."""
_LATE_LEGS = 1.2
"""A ping has failed to come after this many usual gaps."""
_OVERDUE_LEGS = 2
_LONG_LEGS = 3
"""A silence is counted when it reaches this many usual gaps, or else at its end."""
_MILLING_BLOCKS = 3.0
"""An object mills once it has covered this much and is still within a block of its mean place."""
_GAP_STEP = 1.1
"""An object's usual gap moves by this factor towards each new one, and so follows their median."""


class Passes(NamedTuple):
    key: Keys
    cell: Keys
    weight: Floats
    log_speed: Floats
    """Of metres a second. NaN where pings were missing on the way."""


class Hidden(NamedTuple):
    cell: Keys
    weight: Floats


class Stands(NamedTuple):
    """Objects whose new pings show that they have stood for `stand_s` or more."""

    key: Keys
    cell: Keys
    since_s: Floats
    is_new: Bools


class Absences(NamedTuple):
    """Pings that have not come. The longer a silence must last to count, the surer it is."""

    missed_key: Keys
    """Moving objects whose next ping has just failed to come, to compare with predicted paths."""
    missed_due_s: Floats
    missed_from_xyz: Floats
    vanished_cell: Keys
    """Where moving objects were last heard, once for each silence, to find a shadow's edge."""
    objects: int
    """Those whose rhythm is known."""
    overdue: int
    """How many of those have missed two pings, to tell that the whole feed falters."""


class Movement(NamedTuple):
    passes: Passes
    hidden: Hidden
    stands: Stands
    xyz: Floats
    """Of each ping."""
    from_xyz: Floats
    """For each ping, where its object last passed before this tick."""
    absences: Absences


class _Tracks(NamedTuple):
    xyz: Floats
    passed_s: Floats
    heard_s: Floats
    gap_s: Floats
    spot: Floats
    """The weighted sum of its passes' positions since it came to this spot, and their weight."""


class MovementTracker:
    def __init__(self, scale: Scale) -> None:
        self._scale = scale
        never = np.array(-np.inf)
        blank = _Tracks(np.zeros(3), never, never, np.array(0.0), np.zeros(4))
        self._objects = ObjectRegister(blank._asdict())

    def advance(self, tick: Tick) -> Movement:
        objects, pings, scale = self._objects, tick.pings, self._scale
        rows, xyz = objects.admit(pings.key), unit_vectors(pings.lon, pings.lat)
        tracks = _Tracks(*[objects[name] for name in _Tracks._fields])
        from_xyz = tracks.xyz.take(rows, axis=0)
        count = len(pings)
        passes = Passes(
            pings.key.copy(), np.empty(count, np.uint64), np.zeros(count), np.full(count, np.nan)
        )
        time_s = pings.time_us / US_PER_S
        gaps, stood_s, vanished = _follow(tracks, rows, time_s, xyz, scale, passes)
        standing = np.flatnonzero(stood_s[:, 1] >= scale.stand_s)
        stands = Stands(
            pings.key[standing],
            passes.cell[standing],
            time_s[standing] - stood_s[standing, 1],
            stood_s[standing, 0] < scale.stand_s,
        )
        absences = self._absences(tracks, tick.time_s, time_s.max(initial=tick.time_s), vanished)
        objects.tidy(tick.time_s - tracks.heard_s <= scale.memory_s)

        moved = np.flatnonzero(passes.weight)
        passes = Passes._make(column[moved] for column in passes)
        return Movement(passes, _hidden(gaps, scale.cell_m), stands, xyz, from_xyz, absences)

    def _absences(self, tracks: _Tracks, time_s: int, newest_s: float, vanished: Keys) -> Absences:
        """`newest_s` is the last ping's time, which may be past the tick by the lookahead.
        `vanished` has the cells of the silences that have already ended."""
        scale, silent_s = self._scale, time_s - tracks.heard_s
        is_rhythmic = (silent_s <= scale.memory_s) & (tracks.gap_s > 0)
        was_moving = is_rhythmic & (tracks.passed_s == tracks.heard_s)

        def just_past(legs: float, silent_s: Floats) -> Ints:
            past_s = silent_s - legs * tracks.gap_s
            return np.flatnonzero(was_moving & (past_s > 0) & (past_s <= scale.tick_s))

        late = just_past(_LATE_LEGS, newest_s - tracks.heard_s)
        gone = just_past(_LONG_LEGS, silent_s)
        return Absences(
            self._objects["key"][late],
            tracks.heard_s[late] + tracks.gap_s[late],
            tracks.xyz[late],
            np.append(vanished, cells_of(tracks.xyz[gone], scale.cell_m)),
            int(np.count_nonzero(is_rhythmic)),
            int(np.count_nonzero(is_rhythmic & (silent_s > _OVERDUE_LEGS * tracks.gap_s))),
        )

    def save(self) -> State:
        return self._objects.save()

    def restore(self, state: State) -> None:
        self._objects.restore(state)


@kernel
def _follow(
    tracks: _Tracks, rows: Ints, time_s: Floats, xyz: Floats, scale: Scale, passes: Passes
) -> tuple[Floats, Floats, Keys]:
    """Fills in each ping's pass, whose weight stays 0 if it is none.

    Gives the ends and the weight of each stretch of missing pings, how long each ping's object had
    stood at its ping before and at this one, and the cells in which short silences began.
    """
    count, gap_count, silences, block_m = len(rows), 0, 0, BLOCK_CELLS * scale.cell_m
    gaps, stood_s, vanished = np.empty((count, 7)), np.zeros((count, 2)), np.empty(count, np.uint64)
    for ping, row in enumerate(rows):
        now_s, gap_s, usual_s = time_s[ping], time_s[ping] - tracks.heard_s[row], tracks.gap_s[row]
        moved_m = EARTH_RADIUS_M * math.sqrt(squared_chord(xyz, ping, tracks.xyz, row))
        passes.cell[ping] = cell_of(xyz[ping, 0], xyz[ping, 1], xyz[ping, 2], scale.cell_m)
        tracks.heard_s[row] = now_s
        if gap_s > scale.memory_s:
            tracks.gap_s[row], tracks.spot[row] = 0, 0
        else:
            usual_s = usual_s or gap_s
            tracks.gap_s[row] = min(max(gap_s, usual_s / _GAP_STEP), usual_s * _GAP_STEP)
            taken_s = now_s - tracks.passed_s[row]
            if 1.5 * usual_s < gap_s <= _LONG_LEGS * usual_s and taken_s == gap_s:
                x, y, z = tracks.xyz[row, 0], tracks.xyz[row, 1], tracks.xyz[row, 2]
                vanished[silences] = cell_of(x, y, z, scale.cell_m)
                silences += 1
            if moved_m < scale.cell_m / 2:
                stood_s[ping, 0], stood_s[ping, 1] = taken_s - gap_s, taken_s
                continue
            legs = max(np.rint(gap_s / usual_s), 1.0)
            weight = min(moved_m / legs / block_m, 1.0)
            weight *= not _mills(tracks.spot, row, xyz, ping, weight, block_m)
            passes.weight[ping] = weight
            if legs == 1:
                passes.log_speed[ping] = math.log(moved_m / taken_s)
            else:
                for axis in range(3):
                    clear = (xyz[ping, axis] - tracks.xyz[row, axis]) * _CLEAR_LEGS / legs
                    gaps[gap_count, axis] = tracks.xyz[row, axis] + clear
                    gaps[gap_count, 3 + axis] = xyz[ping, axis] - clear
                gaps[gap_count, 6] = weight * (legs - 1)
                gap_count += 1
        tracks.passed_s[row] = now_s
        for axis in range(3):
            tracks.xyz[row, axis] = xyz[ping, axis]
    return gaps[:gap_count], stood_s, vanished[:silences]


@kernel
def _mills(spot: Floats, row: int, xyz: Floats, ping: int, weight: float, block_m: float) -> bool:
    """Adds the ping to its object's spot, or begins a new spot with it."""
    covered, squared = spot[row, 3], 0.0
    for axis in range(3):
        squared += (spot[row, axis] - covered * xyz[ping, axis]) ** 2
    is_there = math.sqrt(squared) * EARTH_RADIUS_M < covered * block_m
    for axis in range(3):
        spot[row, axis] = spot[row, axis] * is_there + weight * xyz[ping, axis]
    spot[row, 3] = covered * is_there + weight
    return bool(is_there and covered >= _MILLING_BLOCKS)


@kernel
def _hidden(gaps: Floats, cell_m: float) -> Hidden:
    count = len(gaps) * _HIDDEN_POINTS
    hidden = Hidden(np.empty(count, np.uint64), np.empty(count))
    for point in range(count):
        gap, part = gaps[point // _HIDDEN_POINTS], (point % _HIDDEN_POINTS + 0.5) / _HIDDEN_POINTS
        x, y = gap[0] + part * (gap[3] - gap[0]), gap[1] + part * (gap[4] - gap[1])
        hidden.cell[point] = cell_of(x, y, gap[2] + part * (gap[5] - gap[2]), cell_m)
        hidden.weight[point] = gap[6] / _HIDDEN_POINTS
    return hidden
