"""Notices when more objects fall silent than lately: all over, as when one supplier stalls, or at
one place, as at the edge of a GPS shadow. The cells behind them are empty for want of pings."""

import math

import numpy as np

from stream_engine.analyzers.traffic.grid import Grid
from stream_engine.analyzers.traffic.scale import HOUR_S, Scale
from stream_engine.core.arrays import Floats32, Ints
from stream_engine.core.object_table import ABSENT
from stream_engine.core.state import State

_LEAST_SHARE = 0.03
_LEAST_OBJECTS = 2
_STANDARD_ERRORS = 5
_FLEET_MEMORY_S = 1800
_PLACE_MEMORIES_S = (900, 6 * HOUR_S)
"""Of just now, and of lately."""
_PRIOR_VANISHED, _PRIOR_PINGS = 1, 10
_EDGE_SCORE = 6.0
"""The log-likelihood ratio from which a place is the edge of a shadow."""


class Silences:
    def __init__(self, scale: Scale) -> None:
        self._kept, *kept = (
            math.exp(-scale.tick_s / scale.at_least(memory_s))
            for memory_s in (_FLEET_MEMORY_S, *_PLACE_MEMORIES_S)
        )
        self._place_kept = np.repeat(kept, 2).astype(np.float32)
        self._sums = np.zeros(3)
        """Of objects, of overdue ones and of frozen ones, over recent ticks."""

    def falters(self, objects: int, overdue: int, frozen: int) -> bool:
        """Take a tick's counts. True if far more objects are overdue, or frozen, than lately."""
        self._sums = self._sums * self._kept + (objects, overdue, frozen)
        usual = objects * self._sums[1:] / max(self._sums[0], 1)
        least = max(_LEAST_SHARE * objects, _LEAST_OBJECTS), _LEAST_OBJECTS
        margin = np.maximum(_STANDARD_ERRORS * np.sqrt(usual), least)
        return bool((usual + margin < (overdue, frozen)).any())

    def shadow_edges(self, grid: Grid, passed: Ints, vanished: Ints) -> Ints:
        """Take the rows of a tick's passes and vanished objects. Gives those where far more vanish
        than lately."""
        tallies, vanished = grid["silences"], vanished[vanished != ABSENT]
        for column, kept in enumerate(self._place_kept):  # numpy is slow along short rows.
            tallies[:, column] *= kept
        for column, rows in enumerate((vanished, passed[passed != ABSENT])):
            distinct, counts = np.unique(rows, return_counts=True)
            tallies[distinct, column::2] += counts[:, None]
        if not len(vanished):
            return np.empty(0, np.int64)
        block = grid["block"][vanished]
        sums = (tallies[block] * (block != ABSENT)[..., None]).sum(axis=1)
        is_edge = np.maximum(_score(tallies[vanished]), _score(sums)) > _EDGE_SCORE
        return np.asarray(vanished[is_edge])

    def save(self) -> State:
        return {"sums": self._sums}

    def restore(self, state: State) -> None:
        self._sums = state["sums"]


def _score(tallies: Floats32) -> Floats32:
    seen, pings, all_seen, all_pings = tallies.T
    part = (all_seen - seen + _PRIOR_VANISHED) / (all_pings - pings + _PRIOR_PINGS)
    due = np.maximum(pings, seen) * part
    return np.asarray((seen * np.log(seen / due) - seen + due) * (seen > due))
