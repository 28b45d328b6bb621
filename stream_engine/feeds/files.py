"""Reads files and frames of pings, of any size, and gives them back in time order."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from stream_engine.core.fleets import require_one_fleet, split_by_fleet
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.temporary import scratch_folder
from stream_engine.feeds.fields.mapping import Mapper, quoted
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.arrays import frame_of, tracks_in
from stream_engine.feeds.formats.frames import read_table
from stream_engine.feeds.formats.listing import find_sources
from stream_engine.feeds.formats.pandas_frames import Table, as_table
from stream_engine.feeds.formats.recognition import read_source
from stream_engine.feeds.reading import Input, Reader, Reading
from stream_engine.feeds.sorting import TimeSorter
from stream_engine.feeds.values.raw import RawPings


class Feed:
    """Everything has been read and judged, here or on a cluster."""

    def __init__(self, inputs: Sequence[Input], reading: Reading) -> None:
        self.paths = [each.path for each in inputs]
        """The files that `source` counts, in pings and rejects."""
        self.total, self.skipped = reading.total, reading.skipped
        self.findings, self.notes = reading.findings, reading.notes
        self.pings_by_fleet = reading.eras.pings_by_fleet
        self._reading = reading

    def diagnose(self, accepted: int, rejected: Counter[Reason]) -> str | None:
        return self._reading.diagnose(accepted, rejected)

    def require_usable(self) -> None:
        self._reading.require_usable()


class FileFeed(Feed):
    """The pings wait, sorted, in memory or on disk."""

    def __init__(self, inputs: Sequence[Input], settings: InputSettings, spill: BinaryIO) -> None:
        reading, parts = Reading(settings), []
        self._eras, self._sorter = reading.eras, TimeSorter(spill)
        self._settings, self._is_one_fleet = settings, False
        for pings, rejects in Reader(inputs, settings, reading).batches(range(len(inputs))):
            self._sorter.add(pings)
            parts.append(rejects)
        reading.conclude()
        for pings in self._sorter.batches() if self._eras.strays else ():
            parts.append(pings.judged(self._eras.reasons(pings)))
            reading.rejected += parts[-1].counts()
        super().__init__(inputs, reading)
        self.rejects = Rejects.concat(parts)

    def batches(self) -> Iterator[Pings]:
        """In time order. Each call starts again."""
        batches = self._sorter.batches()
        if self._eras.strays:
            batches = filter(len, (pings[self._eras.reasons(pings) == 0] for pings in batches))
        if self._is_one_fleet:
            return (own for pings in batches for _, own in split_by_fleet(pings))
        return batches

    def require_one_fleet(self, job: str) -> None:
        """For a job that knows nothing of fleets. From here on, its pings name none."""
        require_one_fleet(self._settings, job, self.pings_by_fleet)
        self._is_one_fleet = True


def find_inputs(
    paths: Sequence[Path], settings: InputSettings, scratch: Path
) -> tuple[list[Input], list[str]]:
    """The files to read, and a note on any others. A pipe is copied to the scratch folder."""
    sources, ignored = find_sources(paths, settings.encoding, scratch)
    inputs = [Input(s.path, partial(read_source, s), s.is_named, s.size_bytes) for s in sources]
    if not ignored:
        return inputs, []
    example = quoted(ignored[0].name)
    return inputs, [f"Files of other kinds left out: {len(ignored):,}, like {example}."]


@contextmanager
def open_files(
    paths: Sequence[Path], settings: InputSettings, *, require_usable: bool = True
) -> Iterator[FileFeed]:
    """Read files, folders or `-`. Raises `InputError` for no pings, or mostly rejects."""
    with scratch_folder() as scratch, tempfile.TemporaryFile() as spill:
        inputs, notes = find_inputs(paths, settings, scratch)
        feed = FileFeed(inputs, settings, spill)
        feed.notes += notes
        if require_usable:
            feed.require_usable()
        yield feed


def paths_in(pings: object) -> list[Path] | None:
    """None unless it is a path, or a list of paths."""
    paths: Sequence[Any] = pings if isinstance(pings, list | tuple) else [pings]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return [Path(path) for path in paths]
    return None


def open_pings(pings: Any, settings: InputSettings) -> AbstractContextManager[FileFeed]:
    """Like `open_files`, for a table or arrays in memory, a path, or a list of paths."""
    if tracks := tracks_in(pings):
        pings, settings = frame_of(tracks, settings)
    if table := as_table(pings, settings):
        return _open_frame(*table)
    if (paths := paths_in(pings)) is None:
        raise TypeError(
            "pings should be a pandas or polars frame, a GeoDataFrame, a MovingPandas collection, "
            "an Arrow table, arrays, a path, or a list of paths."
        )
    return open_files(paths, settings)


@contextmanager
def _open_frame(table: Table, settings: InputSettings) -> Iterator[FileFeed]:
    """A reject's offset is its row, counted from 1."""

    def read(mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
        return read_table(table(mapper), mapper, findings, lambda _name: None)

    with tempfile.TemporaryFile() as spill:
        feed = FileFeed([Input(Path("the frame"), read)], settings, spill)
        feed.require_usable()
        yield feed
