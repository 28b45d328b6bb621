"""Compares each new ping, and each that failed to come, with the path predicted a tick before."""

import math
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.analyzers.traffic.cells import cell_of
from stream_engine.analyzers.traffic.movement import Movement
from stream_engine.analyzers.traffic.scale import Scale
from stream_engine.core.arrays import Bools, Floats, Floats32, Ints, Keys
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, squared_chord, unit_vector
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import find_keys
from stream_engine.core.state import State
from stream_engine.core.tick import Tick
from stream_engine.core.times import US_PER_S

_STEPS = 3
"""A tick's pings lie within two ticks of the one before, unless the lookahead is longer."""
_BEHIND = 0.5
"""The part of the predicted distance under which an object has fallen behind."""
_ASTRAY = 0.5
"""The error, as a part of the predicted distance, over which it has left its path."""


class Deviations(NamedTuple):
    """One row for each object that was predicted to move by a cell or more."""

    cell: Keys
    predicted_cell: Keys
    is_behind: Bools
    is_astray: Bools


class Surprises(NamedTuple):
    deviations: Deviations
    silent_cell: Keys
    """Where the pings that failed to come were predicted."""


class DeviationTracker:
    def __init__(self, scale: Scale) -> None:
        self._scale = scale
        self._time_s = 0
        self._key: Keys = np.empty(0, np.uint64)
        self._path: Floats32 = np.empty((0, _STEPS, 2), np.float32)

    def advance(self, tick: Tick, movement: Movement, paths: PredictedPaths | None) -> Surprises:
        pings, absences = tick.pings, movement.absences
        rows, is_predicted = find_keys(self._key, pings.key)
        is_predicted[:-1] &= pings.key[:-1] != pings.key[1:]  # An object's last ping speaks for it.
        rows[~is_predicted] = -1
        steps = (pings.time_us / US_PER_S - self._time_s) / self._scale.tick_s
        deviations = _compare(
            self._path, rows, steps, movement.from_xyz, movement.xyz, self._scale.cell_m
        )
        rows, is_predicted = find_keys(self._key, absences.missed_key)
        rows[~is_predicted] = -1
        steps = (absences.missed_due_s - self._time_s) / self._scale.tick_s
        held_xyz = absences.missed_from_xyz
        silent = _compare(self._path, rows, steps, held_xyz, held_xyz, self._scale.cell_m)
        self._time_s = tick.time_s
        self._key = paths.key.copy() if paths else self._key[:0]
        self._path = paths.path[:, :_STEPS].copy() if paths else self._path[:0]
        return Surprises(deviations, silent.predicted_cell)

    def save(self) -> State:
        return {"time_s": np.array(self._time_s), "key": self._key, "path": self._path}

    def restore(self, state: State) -> None:
        self._time_s = int(state["time_s"])
        self._key, self._path = state["key"].copy(), state["path"].copy()


@kernel
def _compare(
    path: Floats32, rows: Ints, steps: Floats, from_xyz: Floats, xyz: Floats, cell_m: float
) -> Deviations:
    cells, flags = np.empty((2, len(rows)), np.uint64), np.empty((2, len(rows)), np.bool_)
    count, due = 0, np.empty((1, 3))
    for ping, row in enumerate(rows):
        if row < 0 or not 0 <= steps[ping] < path.shape[1] - 1:
            continue
        step = int(steps[ping])
        before = unit_vector(np.float64(path[row, step, 0]), np.float64(path[row, step, 1]))
        after = unit_vector(np.float64(path[row, step + 1, 0]), np.float64(path[row, step + 1, 1]))
        for axis in range(3):
            due[0, axis] = before[axis] + (steps[ping] - step) * (after[axis] - before[axis])
        predicted = math.sqrt(squared_chord(due, 0, from_xyz, ping))
        if predicted * EARTH_RADIUS_M < cell_m:
            continue
        cells[0, count] = cell_of(xyz[ping, 0], xyz[ping, 1], xyz[ping, 2], cell_m)
        cells[1, count] = cell_of(due[0, 0], due[0, 1], due[0, 2], cell_m)
        flags[0, count] = math.sqrt(squared_chord(xyz, ping, from_xyz, ping)) < _BEHIND * predicted
        flags[1, count] = math.sqrt(squared_chord(xyz, ping, due, 0)) > _ASTRAY * predicted
        count += 1
    return Deviations(cells[0, :count], cells[1, :count], flags[0, :count], flags[1, :count])
