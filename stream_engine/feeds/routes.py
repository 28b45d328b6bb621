"""Reads a file or a frame of positions that need have no id and no time, such as a route."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from stream_engine.core.errors import InputError
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.temporary import scratch_folder
from stream_engine.core.times import NO_TIME
from stream_engine.feeds.fields.mapping import Mapper
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.frames import NoPositionsError, read_table
from stream_engine.feeds.formats.listing import find_sources
from stream_engine.feeds.formats.pandas_frames import as_table
from stream_engine.feeds.formats.recognition import read_source
from stream_engine.feeds.values.conversion import to_text
from stream_engine.feeds.values.date_order import count_votes, decide_order
from stream_engine.feeds.values.raw import RawPings
from stream_engine.feeds.values.times import read_times
from stream_engine.feeds.values.validation import Validator

_Reader = Callable[[Mapper, Findings], Iterator[RawPings]]


def read_route(path: Path, settings: InputSettings) -> Pings:
    """The valid points of a file in any format, such as a GPX route or a GeoJSON LineString.

    They are in time order or, unless most have a time, in the file's order with all times 0.
    Where there is no id, it is `route`. The settings may be those of other files: if they do not
    fit this one, it is read as it would be with none.
    """
    with scratch_folder() as scratch:
        sources, _ = find_sources([path], settings.encoding, scratch)
        if len(sources) != 1:
            raise InputError(f"A route is one file, which {path} is not.")
        read = partial(read_source, sources[0])
        return _read_either_way(read, settings, f"the route in {sources[0].path}")


def read_positions(frame: object, settings: InputSettings) -> Pings | None:
    """As `read_route`, with each point's row, counted from 1, as its offset.

    None unless it is a table whose names or geometry tell where the positions are.
    """
    if (found := as_table(frame, settings)) is None:
        return None
    table, settings = found

    def read(mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
        return read_table(table(mapper), mapper, findings, lambda _name: None)

    try:
        return _read_either_way(read, settings, "the frame")
    except NoPositionsError:
        return None


def _read_either_way(read: _Reader, settings: InputSettings, name: str) -> Pings:
    settings = settings.model_copy(update={"fleet": None, "only_fleet": None})  # A route has none.
    if settings.crs:  # Degrees would also pass for metres, but not the other way round.
        with suppress(InputError):
            return _read(read, settings.model_copy(update={"crs": None}), name)
    try:
        return _read(read, settings, name)
    except InputError as error:
        try:
            return _read(read, InputSettings(timezone=settings.timezone, area=settings.area), name)
        except InputError:
            raise error from None


def _read(read: _Reader, settings: InputSettings, name: str) -> Pings:
    findings = Findings(settings)
    batches = list(read(Mapper(settings, required=("lon", "lat")), findings))
    validator = Validator(settings.model_copy(update={"id_pattern": None}), findings)
    validator.time_format = settings.time_format or decide_order(count_votes(batches))
    timed = sum(
        (read_times(raw.time, validator.time_format).us != NO_TIME).sum() for raw in batches
    )
    has_times = 2 * timed > sum(len(raw.time) for raw in batches)
    parts = []
    for raw in batches:
        raw = replace(raw, id=to_text(raw.id).fill_null("route"))
        if not has_times:
            zero = pl.Series(np.zeros(len(raw.id), "datetime64[us]")).dt.replace_time_zone("UTC")
            raw = replace(raw, time=zero, delay_us=0)
        parts.append(validator.validate(raw, 0))
    pings = Pings.concat([part.pings for part in parts])
    diagnosis = findings.diagnose(len(pings), Rejects.concat([p.rejects for p in parts]).counts())
    if diagnosis or not len(pings):
        raise InputError(f"Cannot read {name}. {diagnosis or 'It is empty.'}")
    return pings.in_time_order()
