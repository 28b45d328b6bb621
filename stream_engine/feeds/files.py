"""Reads files and frames of pings, of any size, and gives them back in time order."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from stream_engine.core.errors import InputError
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.temporary import temporary_path
from stream_engine.feeds.eras import Eras
from stream_engine.feeds.fields.mapping import Mapper, quoted
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.arrays import frame_of, tracks_in
from stream_engine.feeds.formats.frames import NoPositionsError, read_table
from stream_engine.feeds.formats.pandas_frames import Table, as_table
from stream_engine.feeds.formats.recognition import read_source
from stream_engine.feeds.formats.sources import find_sources
from stream_engine.feeds.object_ids import FileIdCheck
from stream_engine.feeds.sorting import TimeSorter
from stream_engine.feeds.values.date_order import count_votes, decide_order, refuse_serial_dates
from stream_engine.feeds.values.raw import RawPings
from stream_engine.feeds.values.times import day_month_votes
from stream_engine.feeds.values.validation import DAY_MONTH_ADVICE, Validator

_MAX_NOTES_ON_FILES = 5
_HOPELESS_REJECTS = 200_000
"""With so many rejects and no ping yet, the rest of the input is not read."""


class _Input(NamedTuple):
    path: Path
    read: Callable[[Mapper, Findings], Iterator[RawPings]]
    is_named: bool = True


class FileFeed:
    """Everything has been read and judged. The pings wait, sorted, in memory or on disk."""

    def __init__(self, inputs: Sequence[_Input], settings: InputSettings, spill: BinaryIO) -> None:
        self.paths = [each.path for each in inputs]
        """The files that `source` counts, in pings and rejects."""
        self.findings = Findings(settings)
        self.skipped = 0
        self.notes: list[str] = []
        """Lines for a summary."""
        self._inputs = inputs
        self._settings = settings
        self._mapper = Mapper(settings)
        self._id_check = FileIdCheck(self._mapper, self.findings)
        self._eras = Eras()
        self._sorter = TimeSorter(spill)
        self._parts: list[Rejects] = []
        self._rejected: Counter[Reason] = Counter()
        self._shared_order: str | None = None
        self._read_all()
        self.rejects = Rejects.concat(self._parts)
        self._parts.clear()

    @property
    def total(self) -> int:
        """The number of valid pings."""
        return self._sorter.total - self._eras.stray_pings

    def batches(self) -> Iterator[Pings]:
        """In time order. Each call starts again."""
        batches = self._sorter.batches()
        if not self._eras.strays:
            return batches
        return filter(len, (pings[self._eras.reasons(pings.time_us) == 0] for pings in batches))

    def diagnose(self, accepted: int, rejected: Counter[Reason]) -> str | None:
        """The likely cause if most input is rejected, counting the engine's own rejects too."""
        diagnosis = self.findings.diagnose(accepted, rejected)
        if diagnosis is None:
            return None
        reason = rejected.most_common(1)[0][0]
        return f"{diagnosis} {self.findings.examples.get(reason, '')}".rstrip()

    def require_usable(self) -> None:
        if diagnosis := self.diagnose(self.total, self._rejected):
            raise InputError(diagnosis)
        if not self.total:
            raise InputError(" ".join(["The input holds no pings.", *self.notes]))
        for name in self._mapper.asked_attributes:
            if name not in self.findings.attributes:
                raise InputError(f"Setting input.attributes: no field matches {quoted(name)}.")
        for name in {"valid", "accuracy"} - self.findings.qualifiers:
            if path := getattr(self._settings, name):
                raise InputError(f"Setting input.{name}: no field matches {quoted(path)}.")

    def _read_all(self) -> None:
        left_out: list[NoPositionsError] = []
        for source, each in enumerate(self._inputs):
            try:
                self._read(source, each)
            except NoPositionsError as error:
                if each.is_named:
                    raise
                left_out.append(error)
        if left_out:
            self.notes.append(f"Files left out: {len(left_out):,}. {left_out[0]}")
        self._reject_strays()
        self.notes += self.findings.notes(self.total + self._rejected.total(), self.skipped)

    def _reject_strays(self) -> None:
        self._eras.decide(self.findings)
        for pings in self._sorter.batches() if self._eras.strays else ():
            reasons = self._eras.reasons(pings.time_us)
            self._parts.append(Rejects(reasons, pings.source, pings.offset)[reasons != 0])
            self._rejected += self._parts[-1].counts()

    def _read(self, source: int, each: _Input) -> None:
        validator = Validator(self._settings, self.findings)
        taken, rejected = 0, Counter[Reason]()
        for index, raw in enumerate(self._id_check.read(each.read)):
            if validator.time_format is None:
                if index == 0:
                    refuse_serial_dates(raw.time)
                votes = day_month_votes(raw.time.gather_every(1 + len(raw.time) // 1000))
                is_known = any(notation.time_format for notation in raw.notations)
                if any(votes) and (votes.month_first or not is_known):
                    validator.time_format = self._day_month_order(each)
            pings, rejects, skipped = validator.validate(raw, source)
            self._sorter.add(pings)
            self._eras.add(pings.time_us, source)
            self._parts.append(rejects)
            self.skipped += skipped
            taken += len(pings)
            rejected += rejects.counts()
            self._rejected += rejects.counts()
            is_unread = self._rejected.keys() - {Reason.OUTSIDE_AREA, Reason.NO_FIX}
            if not self.total and sum(self._rejected[r] for r in is_unread) > _HOPELESS_REJECTS:
                self.require_usable()
        diagnosis = self.findings.diagnose(taken, rejected)
        if diagnosis and len(self._inputs) > 1 and len(self.notes) < _MAX_NOTES_ON_FILES:
            self.notes.append(f"In {quoted(str(each.path))}: {diagnosis}")

    def _day_month_order(self, each: _Input) -> str:
        """By the file's own dates or else, as with a file for each day, by those of all files."""
        order = self._order_in([each])
        if order is None and len(self._inputs) > 1:
            order = self._shared_order = self._shared_order or self._order_in(self._inputs)
        if order is None:
            raise InputError(f"No day in {each.path} is over 12. {DAY_MONTH_ADVICE}")
        return order

    def _order_in(self, inputs: Sequence[_Input]) -> str | None:
        def batches() -> Iterator[RawPings]:
            for each in inputs:
                try:
                    yield from each.read(self._mapper, Findings(self._settings))
                except NoPositionsError:
                    continue

        return decide_order(count_votes(batches()))


@contextmanager
def open_files(
    paths: Sequence[Path], settings: InputSettings, *, require_usable: bool = True
) -> Iterator[FileFeed]:
    """Read files, folders or `-`. Raises `InputError` for no pings, or mostly rejects."""
    with temporary_path(Path(tempfile.gettempdir())) as scratch, tempfile.TemporaryFile() as spill:
        sources, ignored = find_sources(paths, settings.encoding, scratch)
        inputs = [_Input(each.path, partial(read_source, each), each.is_named) for each in sources]
        feed = FileFeed(inputs, settings, spill)
        if ignored:
            example = quoted(ignored[0].name)
            feed.notes.append(f"Files of other kinds left out: {len(ignored):,}, like {example}.")
        if require_usable:
            feed.require_usable()
        yield feed


def open_pings(pings: Any, settings: InputSettings) -> AbstractContextManager[FileFeed]:
    """Like `open_files`, for a table or arrays in memory, a path, or a list of paths."""
    if tracks := tracks_in(pings):
        pings, settings = frame_of(tracks, settings)
    if table := as_table(pings, settings):
        return _open_frame(*table)
    paths = pings if isinstance(pings, list | tuple) else [pings]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError(
            "pings should be a pandas or polars frame, a GeoDataFrame, a MovingPandas collection, "
            "an Arrow table, arrays, a path, or a list of paths."
        )
    return open_files([Path(path) for path in paths], settings)


@contextmanager
def _open_frame(table: Table, settings: InputSettings) -> Iterator[FileFeed]:
    """A reject's offset is its row, counted from 1."""

    def read(mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
        return read_table(table(mapper), mapper, findings, lambda _name: None)

    with tempfile.TemporaryFile() as spill:
        feed = FileFeed([_Input(Path("the frame"), read)], settings, spill)
        feed.require_usable()
        yield feed
