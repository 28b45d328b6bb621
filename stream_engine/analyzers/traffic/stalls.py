"""Stalls: an object stands for long where many have passed and none has stood.

Taxis park in new places all day, and ships do not. So a stall is told only for a fleet that has
been seen to make few such stands.
"""

import math
from collections import Counter

import numpy as np

from stream_engine.analyzers.traffic.cells import centers_of
from stream_engine.analyzers.traffic.grid import Grid
from stream_engine.analyzers.traffic.history import PASSES, STALLS, STANDS
from stream_engine.analyzers.traffic.movement import Stands
from stream_engine.analyzers.traffic.scale import REACH_CELLS, Scale
from stream_engine.analyzers.traffic.signals import MAX_SIGNALS, Facts, Signal
from stream_engine.core.geo.sphere import distances_m
from stream_engine.core.object_table import ABSENT, ObjectTable, find_keys
from stream_engine.core.state import State

_LEAST_PASSES = 30
_PASSES_A_STAND = 200
"""One stand in this many passes is none, so an earlier stall does not hide the next for good."""
_MOST_A_DAY = 2.0


class StallTracker:
    def __init__(self, scale: Scale, limits_hit: Counter[str]) -> None:
        self._scale, self._limits_hit = scale, limits_hit
        self._stalled = ObjectTable(
            {
                "since_s": np.array(0.0),
                "passes": np.array(0.0),
                "heard_s": np.array(0),
                "xyz": np.zeros(3),
            }
        )

    def advance(self, time_s: int, stands: Stands, grid: Grid, known_days: float) -> list[Signal]:
        """It adds the new stands to the grid. `known_days` is the time that its totals cover."""
        stalled = self._stalled
        if stands.is_new.any():
            self._judge(Stands._make(column[stands.is_new] for column in stands), grid, known_days)
        if not len(stalled):
            return []
        rows, is_stalled = find_keys(stalled.keys, stands.key)
        signals = {}
        for stand in np.flatnonzero(is_stalled):
            row, since_s = rows[stand], float(stands.since_s[stand])
            if abs(since_s - stalled["since_s"][row]) < 1:
                stalled["heard_s"][row] = time_s
                score = 1 + math.log(max((time_s - since_s) / self._scale.stand_s, 1))
                away_m = distances_m(stalled["xyz"], stalled["xyz"][row])
                objects = float(np.count_nonzero(away_m <= REACH_CELLS * self._scale.cell_m))
                facts = Facts(objects, 0.0, float(stalled["passes"][row]), time_s - since_s)
                standing = (int(stands.key[stand]),)
                signals[row] = Signal("stall", score, stands.cell[[stand]], facts, standing)
        stalled.keep(stalled["heard_s"] >= time_s - self._scale.memory_s)
        return list(signals.values())

    def _judge(self, new: Stands, grid: Grid, known_days: float) -> None:
        rows = grid.admit(new.cell)
        new, rows = Stands._make(column[rows != ABSENT] for column in new), rows[rows != ABSENT]
        total, block = grid["total"], grid["block"][rows]
        passes, stands = (
            (total[block, column] * (block != ABSENT)).sum(axis=1) for column in (PASSES, STANDS)
        )
        is_odd = passes >= np.maximum(_LEAST_PASSES, _PASSES_A_STAND * stands)
        is_told = is_odd.any() and total[:, STALLS].sum() + 1 <= _MOST_A_DAY * known_days
        for learned in (total, grid["hour"]):
            np.add.at(learned[:, STANDS], rows, 1)
            np.add.at(learned[:, STALLS], rows, is_odd)
        if is_told:
            odd, room = np.flatnonzero(is_odd), MAX_SIGNALS - len(self._stalled)
            if len(odd) > room:
                self._limits_hit["traffic.signals"] += 1
            odd = odd[:room]
            own = self._stalled.admit(new.key[odd])
            self._stalled["since_s"][own] = new.since_s[odd]
            self._stalled["passes"][own] = passes[odd]
            self._stalled["xyz"][own] = centers_of(new.cell[odd], grid.cell_m)

    def clear(self) -> None:
        self._stalled.keep(np.zeros(len(self._stalled), np.bool_))

    def save(self) -> State:
        return self._stalled.save()

    def restore(self, state: State) -> None:
        self._stalled.restore(state)
