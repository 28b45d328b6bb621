"""How busy the district around each cell is, against what is usual. A quiet one has no closures."""

import math

import numpy as np

from stream_engine.analyzers.traffic.cells import cells_of, centers_of
from stream_engine.analyzers.traffic.grid import Grid
from stream_engine.analyzers.traffic.scale import Scale
from stream_engine.core.arrays import Bools, Floats32, Ints, Ints32
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ABSENT
from stream_engine.core.state import State

_DISTRICT_CELLS = 5
"""The side of a district. A cell's surroundings are a block of districts."""
_MEMORY_S = 1200
_PRIOR_PASSES = 5.0


class Surroundings:
    def __init__(self, scale: Scale) -> None:
        self._kept = math.exp(-scale.tick_s / scale.at_least(_MEMORY_S))
        self._districts = Grid(scale.cell_m * _DISTRICT_CELLS, {"sums": np.zeros(2, np.float32)})

    def assign(self, grid: Grid) -> None:
        """Fill the grid's `district` column, and forget districts that have no cell."""
        districts = self._districts
        new = np.flatnonzero(grid["district"] == ABSENT)
        keys = np.append(districts["key"], np.uint64(0)).take(grid["district"])
        keys[new] = cells_of(centers_of(grid["key"][new], grid.cell_m), districts.cell_m)
        has_cell = np.zeros(len(districts) + 1, np.bool_)
        has_cell[districts.find(keys)] = True
        districts.keep(has_cell[:ABSENT])
        grid["district"][:] = districts.admit(keys)

    def advance(self, grid: Grid, passes: Floats32, fleet_passes: float) -> Floats32:
        """For each cell, the part of its usual traffic that its surroundings have, up to 1."""
        sums = self._districts["sums"]
        sums *= self._kept
        _add(sums, grid["district"], passes, grid["low"], fleet_passes)
        seen, expected = self._districts.block_sums(sums).T + _PRIOR_PASSES
        return np.append(np.minimum(seen / expected, 1), np.float32(0)).take(grid["district"])

    def around(self, grid: Grid, rows: Ints) -> Bools:
        """Which cells lie in the surroundings of these."""
        districts, is_near = grid["district"][rows], np.zeros(len(self._districts) + 1, np.bool_)
        is_near[self._districts["block"][districts[districts != ABSENT]]] = True
        is_near[ABSENT] = False
        return np.asarray(is_near.take(grid["district"]))

    def save(self) -> State:
        return self._districts.save()

    def restore(self, state: State) -> None:
        self._districts.restore(state)


@kernel
def _add(sums: Floats32, district: Ints32, passes: Floats32, low: Floats32, fleet: float) -> None:
    for row, own in enumerate(district):
        if own != ABSENT:
            sums[own, 0] += passes[row, 0]
            sums[own, 1] += low[row, 0] * fleet
