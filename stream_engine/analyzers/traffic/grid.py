"""A table with a row for each cell that has traffic, which knows each cell's neighbours."""

from collections.abc import Mapping

import numpy as np

from stream_engine.analyzers.traffic.cells import blocks_of
from stream_engine.core.arrays import Array, Bools, Floats32, Ints, Ints32, Keys
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ABSENT, ObjectRegister
from stream_engine.core.state import State

MAX_CELLS = 400_000
"""Past it, new cells are not judged until the next hour makes room by dropping the quietest."""


class Grid:
    def __init__(self, cell_m: float, blank_row: Mapping[str, Array]) -> None:
        self.cell_m = cell_m
        self._table = ObjectRegister({**blank_row, "block": np.full(9, ABSENT, np.int32)})

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, name: str) -> Array:
        """The column itself. `key` has the cells, and `block` the rows in each one's block."""
        return self._table[name]

    def find(self, cells: Keys) -> Ints:
        return self._table.find(cells)

    def admit(self, cells: Keys) -> Ints:
        """The row of each cell, or `ABSENT` if there is no room for it."""
        rows = self.find(cells)
        if not len(cells) or rows.min() != ABSENT or len(self) >= MAX_CELLS:
            return rows
        new = self._table.admit(np.unique(cells[rows == ABSENT])[: MAX_CELLS - len(self)])
        self._link(new)
        neighbours = self["block"][new].ravel()
        self._link(neighbours[neighbours != ABSENT])
        return self.find(cells)

    def keep(self, mask: Bools) -> None:
        if not mask.all():
            new_rows = np.append(np.where(mask, np.cumsum(mask) - 1, ABSENT), ABSENT)
            self._table.keep(mask)
            self["block"][:] = new_rows[self["block"]]

    def block_sums(self, values: Array) -> Floats32:
        """Of a row of values for each cell."""
        columns = np.zeros((values.shape[1], len(values) + 1), np.float32)
        columns[:, :ABSENT] = values.T
        return _block_sums(self["block"], columns)

    def save(self) -> State:
        return self._table.save()

    def restore(self, state: State) -> None:
        self._table.restore(state)

    def _link(self, rows: Array) -> None:
        blocks = blocks_of(self["key"][rows], self.cell_m)
        self["block"][rows] = self.find(blocks.ravel()).reshape(-1, 9)


@kernel
def _block_sums(block: Ints32, columns: Floats32) -> Floats32:
    """Each column ends in a 0 for `ABSENT` to read, which is faster than a branch."""
    sums = np.empty((len(block), len(columns)), np.float32)
    for column in range(len(columns)):
        for row in range(len(block)):
            total = np.float32(0)
            for place in range(9):
                total += columns[column, block[row, place]]
            sums[row, column] = total
    return sums
