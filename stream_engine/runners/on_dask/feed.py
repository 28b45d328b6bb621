"""Reads the files on the workers, which keep the pings and the rejects."""

import copy
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, islice, pairwise
from typing import NamedTuple, cast

from stream_engine.core.arrays import Ints
from stream_engine.core.errors import EngineError
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings.input import InputSettings
from stream_engine.feeds.reading import Input, Reader, Reading
from stream_engine.runners.on_dask import sorting
from stream_engine.runners.on_dask.chain import Chain, Resumable
from stream_engine.runners.on_dask.cluster import Cluster, Future
from stream_engine.runners.on_dask.parcel import Parcel
from stream_engine.runners.on_dask.sorting import Piece
from stream_engine.runners.runner import ShowShare

BUNDLE_BYTES = 16 << 20
_MAX_BUNDLE_FILES = 500
_REJECT_BYTES = 13


class _Progress(NamedTuple):
    marks: Ints
    has_rejects: bool
    outcome: Reading | EngineError | None
    """None until the bundle has ended."""


class _BundleReader(Resumable):
    """Reads a run of files, a piece at a time. So a file may be larger than a worker's memory."""

    def __init__(
        self,
        settings: InputSettings,
        sources: range,
        blank: Reading,
        piece_bytes: int,
        chunk_pings: int,
    ) -> None:
        self._settings, self._sources = settings, sources
        self._piece_bytes, self._chunk_pings = piece_bytes, chunk_pings
        self._reading = copy.deepcopy(blank)
        self._batches: Iterator[tuple[Pings, Rejects]] | None = None
        self._taken = 0

    def advance(self, inputs: Parcel[Input]) -> tuple[Parcel[Pings], Parcel[Rejects], _Progress]:
        if self._batches is None:
            reader = Reader(cast("Sequence[Input]", inputs), self._settings, self._reading)
            self._batches = islice(reader.batches(self._sources), self._taken, None)
        parts, rejects, size_bytes = [], [], 0
        outcome: Reading | EngineError | None = self._reading
        try:
            for pings, rejected in self._batches:
                parts.append(pings)
                rejects += [rejected] if len(rejected) else []
                self._taken += 1
                size_bytes += pings.nbytes + _REJECT_BYTES * len(rejected)
                if size_bytes + pings.nbytes > self._piece_bytes:
                    outcome = None
                    break
        except EngineError as error:
            outcome = error
        piece = sorting.packed(parts, self._chunk_pings)
        return piece, Parcel(rejects), _Progress(sorting.marks_of(piece), bool(rejects), outcome)

    def save(self) -> list[int]:
        """No reader can be saved. Its successor reads again, and skips so many batches."""
        return [self._taken]

    def restore(self, saved: Parcel[int]) -> None:
        self._taken = saved[0]


class _Bundle:
    """The client's end of a `_BundleReader`."""

    def __init__(self, feed: "WorkerFeed", sources: range) -> None:
        self.sources, self.given = sources, feed.reading.sequel()
        sizes = sorting.BLOCK_BYTES, sorting.CHUNK_PINGS
        make = partial(_BundleReader, feed.settings, sources, self.given, *sizes)
        chain = Chain(feed.cluster, "read", make, [next(feed.seats)], outputs=3)
        self._read_on = partial(chain.advance, feed.inputs)
        self._coming = self._read_on()
        self.pieces: list[Piece] = []
        self.rejects: list[Future] = []
        self.outcome: Reading | EngineError | None = None

    @property
    def progress(self) -> Future:
        return self._coming[2]

    def take_piece(self) -> None:
        pings, rejects, _ = self._coming
        marks, has_rejects, self.outcome = self.progress.result()
        self.pieces += [Piece(pings, marks)] * bool(len(marks))
        self.rejects += [rejects] * has_rejects
        if self.outcome is None:
            self._coming = self._read_on()

    def may_differ_after(self, earlier: Reading) -> bool:
        """The first file that can tell which field is the id tells it for all the later ones."""
        if self.given.id_fields == earlier.id_fields:
            return False
        is_plain = isinstance(self.outcome, Reading) and not self.outcome.findings.remarks
        return not is_plain or any(earlier.id_fields.values())


class WorkerFeed:
    def __init__(
        self, cluster: Cluster, inputs: Sequence[Input], settings: InputSettings, show: ShowShare
    ) -> None:
        self.cluster, self.settings = cluster, settings
        self.inputs = cluster.hold(Parcel(inputs))
        self.reading, self.seats = Reading(settings), count()
        self.pieces: list[Piece] = []
        self.rejects: list[Future] = []
        """Parcels, in the order of the rows."""
        self._read(_bundles(inputs), show)
        self.reading.conclude()

    def _read(self, bundles: list[range], show: ShowShare) -> None:
        waiting, begun, done = iter(bundles), deque[_Bundle](), 0
        while done < len(bundles):
            reading = [bundle for bundle in begun if bundle.outcome is None]
            room = max(0, 2 * self.cluster.threads - len(reading))
            begun += (new := [_Bundle(self, sources) for sources in islice(waiting, room)])
            reading += new
            self.cluster.wait_for_any([bundle.progress for bundle in reading])
            for bundle in reading:
                if bundle.progress.done():
                    bundle.take_piece()
            while begun and (first := begun[0]).outcome is not None:
                if first.may_differ_after(self.reading):
                    begun[0] = _Bundle(self, first.sources)
                    break
                if isinstance(first.outcome, EngineError):
                    raise first.outcome
                self.reading.absorb(first.outcome)
                self.pieces += begun.popleft().pieces
                self.rejects += first.rejects
                done += 1
                show(done / len(bundles))


def _bundles(inputs: Sequence[Input]) -> list[range]:
    """A task for each small file would cost more than reading it."""
    starts: list[int] = []
    size_bytes = 0
    for source, each in enumerate(inputs):
        size_bytes += each.size_bytes
        if not starts or size_bytes > BUNDLE_BYTES or source - starts[-1] == _MAX_BUNDLE_FILES:
            starts.append(source)
            size_bytes = each.size_bytes
    return [range(*ends) for ends in pairwise([*starts, len(inputs)])]
