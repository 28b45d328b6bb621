"""A sketch of the roads, or the sea lanes: the cells of a fine grid in which pings have been."""

import numpy as np

from stream_engine.analyzers.map_history.packing import pack
from stream_engine.core.arrays import Floats, Ints
from stream_engine.core.pings import Pings
from stream_engine.core.state import State

CELLS_PER_DEGREE = 5000
MAX_CELLS = 200_000
"""Past it, a sample stays that favours the cells with most visits."""
MAX_PINGS_PER_TICK = 20_000

_COLUMNS = 360 * CELLS_PER_DEGREE + 1
_MAX_FAVOUR = 15
"""More visits give a cell no better chance, so that a new road can still get in."""
_BRIGHTEST = 7


class RoadSketch:
    def __init__(self) -> None:
        self._cells: Ints = np.empty(0, np.int64)
        self._visits: Ints = np.empty(0, np.int64)
        self._waiting: list[Ints] = []
        self._waiting_count = 0
        self._packed: str | None = None

    def add(self, pings: Pings) -> None:
        """Pings wait until they could change the picture, so most ticks cost next to nothing."""
        if not len(pings):
            return
        sample = slice(None, None, len(pings) // MAX_PINGS_PER_TICK + 1)
        row = np.rint((pings.lat[sample] + 90) * CELLS_PER_DEGREE).astype(np.int64)
        column = np.rint((pings.lon[sample] + 180) * CELLS_PER_DEGREE).astype(np.int64)
        self._waiting.append(row * _COLUMNS + column)
        self._waiting_count += len(row)
        if self._waiting_count > len(self._cells) // 2:
            self.settle()

    def settle(self) -> None:
        cells, visits = np.unique(np.concatenate([self._cells, *self._waiting]), return_counts=True)
        visits[np.searchsorted(cells, self._cells)] += self._visits - 1
        if len(cells) > MAX_CELLS:
            hashes = cells.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
            lots = hashes / np.minimum(visits, _MAX_FAVOUR)
            kept = np.sort(np.argpartition(lots, MAX_CELLS)[:MAX_CELLS])
            cells, visits = cells[kept], visits[kept]
        self._cells, self._visits, self._packed = cells, visits, None
        self._waiting, self._waiting_count = [], 0

    def places(self) -> Floats:
        """The cells, as (lon, lat)."""
        rows, columns = np.divmod(self._cells, _COLUMNS)
        return np.column_stack([columns / CELLS_PER_DEGREE - 180, rows / CELLS_PER_DEGREE - 90])

    def packed(self) -> str:
        self._packed = self._packed or pack(
            {
                "cells_per_degree": CELLS_PER_DEGREE,
                "columns": _COLUMNS,
                "gaps": np.diff(self._cells, prepend=0),
                "levels": self._levels(),
            }
        )
        return self._packed

    def _levels(self) -> Ints:
        """Brightness, beside the busiest cells, so that a city centre's streets stay apart."""
        busy = np.quantile(self._visits, 0.99) if len(self._visits) else 1
        shares = np.minimum(self._visits / busy, 1)
        return np.asarray(np.rint(_BRIGHTEST * np.sqrt(shares)), np.int64)

    def save(self) -> State:
        """Without the waiting pings, which a sketch can spare."""
        return {"cells": self._cells, "visits": self._visits}

    def restore(self, state: State) -> None:
        self._cells, self._visits = state["cells"], state["visits"]
        self._packed = None
