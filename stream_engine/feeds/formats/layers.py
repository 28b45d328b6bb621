"""Reads files of several tables: the layers of a GIS file, and the sheets of a workbook."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import polars as pl

from stream_engine.core.errors import InputError
from stream_engine.feeds.fields.mapping import Mapper, quoted
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.documents import listing
from stream_engine.feeds.formats.frames import NoPositionsError, read_table
from stream_engine.feeds.formats.gdal import Layer, save_layers
from stream_engine.feeds.formats.sources import Source
from stream_engine.feeds.formats.tables import read_csv
from stream_engine.feeds.formats.workbooks import save_sheets
from stream_engine.feeds.values.raw import RawPings

_EVERY_LAYER = "*"

_Table = TypeVar("_Table")


def read_gis_file(source: Source, mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
    def read(layer: Layer, findings: Findings) -> Iterator[RawPings]:
        geometries = {layer.geometry: layer.crs} if layer.geometry else {}
        table = pl.scan_parquet(layer.path, glob=False)
        return read_table(table, mapper, findings, source.outside, geometries)

    with source.as_file() as (path, folder):
        yield from _read_chosen(save_layers(path, folder, _only(mapper)), read, mapper, findings)


def read_workbook(source: Source, mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
    def read(saved: Path, findings: Findings) -> Iterator[RawPings]:
        sheet = replace(source, stored_at=saved, member=None, encoding=None)
        return read_csv(sheet, mapper, findings, mapper.preset)

    with source.as_file() as (path, folder):
        yield from _read_chosen(save_sheets(path, folder, _only(mapper)), read, mapper, findings)


def _only(mapper: Mapper) -> str | None:
    return None if mapper.settings.layer == _EVERY_LAYER else mapper.settings.layer or None


def _read_chosen(
    tables: Mapping[str, _Table | None],
    read: Callable[[_Table, Findings], Iterator[RawPings]],
    mapper: Mapper,
    findings: Findings,
) -> Iterator[RawPings]:
    """The one table that holds pings. Two may be raw and cleaned copies, so the user chooses."""
    if (only := _only(mapper)) and only not in tables:
        raise InputError(f"Setting input.layer: the file has only {listing(list(tables))}.")
    saved = {name: table for name, table in tables.items() if table is not None}
    if len(saved) > 1:
        errors = {
            name: _fault(read(table, Findings(mapper.settings))) for name, table in saved.items()
        }
        saved = {name: table for name, table in saved.items() if not errors[name]}
        if not saved:
            name = min(errors, key=lambda name: isinstance(errors[name], NoPositionsError))
            kind = NoPositionsError if isinstance(errors[name], NoPositionsError) else InputError
            raise kind(
                f"None of {listing(list(tables))} holds pings. In {quoted(name)}: {errors[name]}"
            )
        if len(saved) > 1 and mapper.settings.layer != _EVERY_LAYER:
            raise InputError(
                f"Each of {listing(list(saved))} holds pings. Set input.layer to one, or to * "
                "for all."
            )
    for table in saved.values():
        yield from read(table, findings)


def _fault(batches: Iterator[RawPings]) -> InputError | None:
    try:
        return None if any(len(raw.offset) for raw in batches) else NoPositionsError("It is empty.")
    except InputError as error:
        return error
