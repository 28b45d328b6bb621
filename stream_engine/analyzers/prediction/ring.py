"""A queue of rows in columns, with a fixed capacity."""

from collections.abc import Mapping

import numpy as np

from stream_engine.core.arrays import Array, Ints
from stream_engine.core.state import State

_CACHE_LINE_BYTES = 64
_GROWN_SHARE = 1 / 4


class Ring:
    """Rows are numbered as they come. Those from `first` to `end` are kept, and row n is at
    `n % capacity` in each column. The columns grow as it fills, and until it is full they end
    in a blank row, which is what the row -1 reads."""

    def __init__(self, capacity: int, blank_row: Mapping[str, Array]) -> None:
        self.capacity = capacity
        self.first = self.end = 0
        self._columns = {name: _column(1, blank) for name, blank in blank_row.items()}

    def __len__(self) -> int:
        return self.end - self.first

    def __getitem__(self, name: str) -> Array:
        """The column itself, valid until the next `append` or `restore`."""
        return self._columns[name]

    def rows(self, start: int = 0, stop: int | None = None) -> Ints:
        """Where the kept rows with these numbers are, oldest first."""
        return np.arange(max(start, self.first), self.end if stop is None else stop) % self.capacity

    def search(self, name: str, value: int) -> int:
        """The number of the first row with at least this value, in a column that never falls."""
        column, start = self._columns[name], self.first % self.capacity
        older = column[start : start + len(self)]
        newer = column[: len(self) - len(older)]
        return self.first + int(older.searchsorted(value)) + int(newer.searchsorted(value))

    def append(self, **columns: Array) -> Ints:
        """Add up to `capacity` rows, in place of the oldest if need be, and say where they are."""
        count = len(next(iter(columns.values())))
        rows = np.arange(self.end, self.end + count) % self.capacity
        self.end += count
        self.first = max(self.first, self.end - self.capacity)
        self._write(rows, columns)
        return rows

    def _write(self, rows: Ints, columns: Mapping[str, Array]) -> None:
        self._grow()
        for name, values in columns.items():
            if values.dtype.kind == "S" and values.itemsize > self._columns[name].itemsize:
                self._columns[name] = self._columns[name].astype(values.dtype)
            self._columns[name][rows] = values

    def _grow(self) -> None:
        """A large ring takes all its room at once: the system lends it only as it is touched."""
        is_large = self.end > self.capacity * _GROWN_SHARE
        size = self.capacity if is_large else min(self.capacity, self.end + self.end // 8 + 1)
        for name, old in self._columns.items():
            if len(old) < min(self.capacity, self.end + 1):
                self._columns[name] = _column(size, old[0, ...])
                self._columns[name][: len(old)] = old

    def save(self) -> State:
        rows = self.rows()
        columns = {name: column.take(rows, axis=0) for name, column in self._columns.items()}
        return columns | {"span": np.array([self.first, self.end])}

    def restore(self, state: State) -> None:
        """A smaller ring keeps the newest rows. A column that was not saved stays blank."""
        first, self.end = state["span"].tolist()
        self.first = max(first, self.end - self.capacity)
        kept = slice(self.first - first, None)
        self._write(self.rows(), {n: state[n][kept] for n in self._columns if n in state})

    def moved(self, rows: Array, state: State, capacity: int) -> Array:
        """Where rows are now that were there when `state` was saved from a ring of that capacity.
        Those that are not kept are at -1."""
        first = state["span"][0]
        numbers = first + (rows - first) % capacity
        is_kept = (rows >= 0) & (numbers >= self.first) & (numbers < self.end)
        return np.where(is_kept, numbers % self.capacity, -1).astype(rows.dtype)


def _column(capacity: int, blank: Array) -> Array:
    """Zeros that begin on a cache line, so that a row of that size is read in one."""
    memory = np.zeros(capacity * blank.nbytes + _CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES
    return np.ndarray((capacity, *blank.shape), blank.dtype, memory, start)
