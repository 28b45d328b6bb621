"""Reads a file that holds a route: positions that need have no id and no time."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from stream_engine.core.errors import InputError
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.temporary import temporary_path
from stream_engine.core.times import NO_TIME
from stream_engine.feeds.fields.mapping import Mapper
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.recognition import read_source
from stream_engine.feeds.formats.sources import Source, find_sources
from stream_engine.feeds.values.conversion import to_text
from stream_engine.feeds.values.date_order import count_votes, decide_order
from stream_engine.feeds.values.times import read_times
from stream_engine.feeds.values.validation import Validator


def read_route(path: Path, settings: InputSettings) -> Pings:
    """The valid points of a file in any format, such as a GPX route or a GeoJSON LineString.

    They are in time order or, unless most have a time, in the file's order with all times 0.
    Where there is no id, it is `route`. The settings may be those of other files: if they do not
    fit this one, it is read as it would be with none.
    """
    with temporary_path(Path(tempfile.gettempdir())) as scratch:
        sources, _ = find_sources([path], settings.encoding, scratch)
        if len(sources) != 1:
            raise InputError(f"A route is one file, which {path} is not.")
        plain = InputSettings(timezone=settings.timezone, area=settings.area)
        if settings.crs:  # Degrees would also pass for metres, but not the other way round.
            with suppress(InputError):
                return _read(sources[0], settings.model_copy(update={"crs": None}))
        try:
            return _read(sources[0], settings)
        except InputError as error:
            try:
                return _read(sources[0], plain)
            except InputError:
                raise error from None


def _read(source: Source, settings: InputSettings) -> Pings:
    findings = Findings(settings)
    batches = list(read_source(source, Mapper(settings, required=("lon", "lat")), findings))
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
        raise InputError(f"Cannot read the route in {source.path}. {diagnosis or 'It is empty.'}")
    return pings.in_time_order()
