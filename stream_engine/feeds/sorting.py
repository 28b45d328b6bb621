"""Sorts pings by time in bounded memory: an external merge sort.

Pings gather until they fill a run, which is sorted and written to a temporary file in chunks. The
merge loads chunks in the order of their first times. Whatever comes before the next chunk's first
ping is final, so it holds back at most about one chunk of each run.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from stream_engine.core.arrays import stable_order
from stream_engine.core.errors import EngineError
from stream_engine.core.pings import Pings

RUN_BYTES = 192 << 20
BATCH_PINGS = 100_000
_CHUNK_PINGS = 8192


class _Chunk(NamedTuple):
    first_us: int
    position: int
    pings: int
    types: dict[str, np.dtype[Any]]


class TimeSorter:
    def __init__(self, spill: BinaryIO, run_bytes: int = RUN_BYTES) -> None:
        self._spill = spill
        self._run_bytes = run_bytes
        self._chunks: list[_Chunk] = []
        self._run: list[Pings] = []
        self._held_bytes = 0

    def add(self, pings: Pings) -> None:
        if self._held_bytes + pings.nbytes > self._run_bytes:
            self._write_run()
        self._run.append(pings)
        self._held_bytes += pings.nbytes

    def batches(self) -> Iterator[Pings]:
        """All pings by time, and then as added. It can be called again, but `add` cannot."""
        if self._chunks:
            self._write_run()
        else:
            self._sort_run()
        yield from cut(self._merge() if self._chunks else self._run, BATCH_PINGS)

    def _sort_run(self) -> None:
        """Most files are in time order already, and are not even copied."""
        times = [pings.time_us for pings in self._run if len(pings)]
        if any(earlier[-1] > later[0] for earlier, later in pairwise(times)) or any(
            (each[:-1] > each[1:]).any() for each in times
        ):
            times.clear()
            self._run = [in_order(self._run)]

    def _write_run(self) -> None:
        self._sort_run()
        run, self._run, self._held_bytes = self._run, [], 0
        try:
            for pings in cut(run, _CHUNK_PINGS):
                columns, position = pings.save(), self._spill.seek(0, os.SEEK_END)
                types = {name: column.dtype for name, column in columns.items()}
                self._chunks.append(_Chunk(int(pings.time_us[0]), position, len(pings), types))
                self._spill.writelines(column.tobytes() for column in columns.values())
            self._spill.flush()
        except OSError as error:
            raise EngineError(
                f"Cannot sort on disk: {error}. Set TMPDIR to a folder with more room."
            ) from None

    def _merge(self) -> Iterator[Pings]:
        held: dict[int, Pings] = {}  # By position, which is the order among pings of one time.
        count = 0
        for chunk in sorted(self._chunks):
            if count >= BATCH_PINGS:
                final, count = [], 0
                for position in sorted(held):
                    pings, is_before = held.pop(position), position < chunk.position
                    end = int(np.searchsorted(pings.time_us, chunk.first_us + is_before))
                    final += [pings[:end]] if end else []
                    held |= {position: pings[end:]} if end < len(pings) else {}
                yield from [in_order(final)] if final else ()
            held[chunk.position] = self._load(chunk)
            count += chunk.pings
        yield in_order([held.pop(position) for position in sorted(held)])

    def _load(self, chunk: _Chunk) -> Pings:
        self._spill.seek(chunk.position)
        return Pings.restore(
            {
                name: np.frombuffer(bytearray(self._spill.read(chunk.pings * kind.itemsize)), kind)
                for name, kind in chunk.types.items()
            }
        )


def in_order(parts: list[Pings]) -> Pings:
    """Empties `parts`. It joins and sorts a column at a time, and so makes only one whole copy."""
    filled = [pings for pings in parts if len(pings)]
    parts.clear()
    time_us = np.concatenate([pings.time_us for pings in filled])
    time_us -= time_us.min()
    order = stable_order(time_us)
    del time_us
    return Pings.concat_compactly(filled, order)


def cut(parts: Iterable[Pings], size: int) -> Iterator[Pings]:
    for pings in parts:
        for start in range(0, len(pings), size):
            yield from pings[start : start + size].unpacked_pieces()
