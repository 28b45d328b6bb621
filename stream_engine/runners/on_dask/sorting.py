"""Brings pieces of pings, which may each span any time, into blocks that follow each other.

Time is cut into ranges of equal size, each piece is sliced at the cuts, and the slices of a range
are joined. A range that is still too large is cut again. A piece that lies within one range is left
as it is, so input that is in time order is hardly moved.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Ints
from stream_engine.core.pings import Pings
from stream_engine.feeds.sorting import cut, in_order
from stream_engine.runners.on_dask.cluster import Cluster, Future
from stream_engine.runners.on_dask.parcel import Parcel

BLOCK_BYTES = 24 << 20
CHUNK_PINGS = 8192
_MAX_RANGES = 32
"""Of one cut. It bounds the slices, and so the tasks, for each piece."""


class Piece(NamedTuple):
    pings: Future
    """A parcel of chunks, in time order."""
    marks: Ints
    """Each chunk's first time, last time and bytes. For a slice, these are bounds."""

    @property
    def size_bytes(self) -> int:
        return int(self.marks[:, 2].sum())


def packed(parts: Iterable[Pings], chunk_pings: int) -> Parcel[Pings]:
    """The client gives the size, so that a lost piece is made again as its marks describe it."""
    return Parcel(cut([joined(parts)], chunk_pings))


def marks_of(piece: Parcel[Pings]) -> Ints:
    marks = [(chunk.time_us[0], chunk.time_us[-1], chunk.nbytes) for chunk in piece]
    return np.array(marks, np.int64).reshape(-1, 3)


def joined(*pieces: Iterable[Pings]) -> Pings:
    """In time order. Its texts may be packed."""
    chunks = [chunk for piece in pieces for chunk in piece if len(chunk)]
    return in_order(chunks) if chunks else Pings.concat([])


def within(pings: Pings, span_us: tuple[float, float]) -> Pings:
    start, stop = np.searchsorted(pings.time_us, span_us).tolist()
    return pings[start:stop]


def blocks(cluster: Cluster, pieces: Sequence[Piece]) -> Iterator[list[Future]]:
    """The pieces of each block, which `joined` puts in order."""
    if sum(piece.size_bytes for piece in pieces) > BLOCK_BYTES:
        pieces = _consolidated(cluster, pieces)
    if not (cuts_us := _cuts_us(pieces)):
        yield [piece.pings for piece in pieces]
        return
    spans_us = list(pairwise([-math.inf, *cuts_us, math.inf]))
    sliced = [[_slice(cluster, piece, span) for span in spans_us] for piece in pieces]
    ranges = [list(filter(None, parts)) for parts in zip(*sliced, strict=True)]
    del pieces, sliced  # The workers may then let go of them.
    while ranges:
        yield from blocks(cluster, ranges.pop(0))


def _consolidated(cluster: Cluster, pieces: Sequence[Piece]) -> list[Piece]:
    """Small neighbours are joined, or else slices would get ever smaller."""
    runs: list[list[Piece]] = []
    size_bytes = math.inf
    for piece in pieces:
        if size_bytes + piece.size_bytes > BLOCK_BYTES:
            runs.append([])
            size_bytes = 0
        runs[-1].append(piece)
        size_bytes += piece.size_bytes
    joining = {
        index: cluster.submit("join", _join, CHUNK_PINGS, *(piece.pings for piece in run))
        for index, run in enumerate(runs)
        if len(run) > 1
    }
    marking = [cluster.submit("mark", marks_of, each, is_urgent=True) for each in joining.values()]
    made = dict(zip(joining, map(Piece, joining.values(), cluster.gather(marking)), strict=True))
    return [made.get(index, run[0]) for index, run in enumerate(runs)]


def _cuts_us(pieces: Sequence[Piece]) -> list[int]:
    """None if the pieces fit a block, or if their chunks all begin at one time."""
    if (total := sum(piece.size_bytes for piece in pieces)) <= BLOCK_BYTES:
        return []
    marks = np.concatenate([piece.marks for piece in pieces])
    first_us, _, size_bytes = marks[np.argsort(marks[:, 0])].T
    count = min(_MAX_RANGES, math.ceil(1.5 * total / BLOCK_BYTES))
    rows = np.searchsorted(size_bytes.cumsum(), np.arange(1, count) * total / count)
    return sorted(set(first_us[rows].tolist()) - {int(first_us[0])})


def _slice(cluster: Cluster, piece: Piece, span_us: tuple[float, float]) -> Piece | None:
    first_us, last_us, _ = piece.marks.T
    rows = np.flatnonzero((last_us >= span_us[0]) & (first_us < span_us[1]))
    if not len(rows):
        return None
    if span_us[0] <= first_us[0] and last_us[-1] < span_us[1]:
        return piece
    marks = piece.marks[rows]
    marks[0, 0], marks[-1, 1] = max(marks[0, 0], span_us[0]), min(marks[-1, 1], span_us[1] - 1)
    chunks = range(rows[0], rows[-1] + 1)
    return Piece(cluster.submit("slice", _sliced, piece.pings, chunks, span_us), marks)


def _sliced(piece: Parcel[Pings], chunks: range, span_us: tuple[float, float]) -> Parcel[Pings]:
    """It may hold empty chunks, so that they still match the marks."""
    return Parcel(within(piece[index], span_us) for index in chunks)


def _join(chunk_pings: int, *pieces: Parcel[Pings]) -> Parcel[Pings]:
    return packed(chain(*pieces), chunk_pings)
