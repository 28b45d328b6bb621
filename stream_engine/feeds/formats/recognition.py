"""Recognises a file's format by its content, and hands it to that format's reader."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import Any

import polars as pl

from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.geo.projection import WGS84
from stream_engine.feeds.fields.mapping import Mapper, quoted
from stream_engine.feeds.fields.presets import PRESETS
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.archives import ZIP_START, document_kind, open_archive
from stream_engine.feeds.formats.documents import RowCollector
from stream_engine.feeds.formats.frames import BATCH_ROWS, NoPositionsError, read_table
from stream_engine.feeds.formats.gdal import UnknownFormatError
from stream_engine.feeds.formats.gpx import read_gpx
from stream_engine.feeds.formats.gtfs import looks_like_gtfs, parse_gtfs
from stream_engine.feeds.formats.json_files import RECORDER_PREFIX, read_json
from stream_engine.feeds.formats.kml import read_kml
from stream_engine.feeds.formats.layers import read_gis_file, read_workbook
from stream_engine.feeds.formats.nmea import looks_like_nmea, read_sentences, require_nmea
from stream_engine.feeds.formats.parquet import read_parquet
from stream_engine.feeds.formats.points import with_crs
from stream_engine.feeds.formats.siri import looks_like_siri, read_activities
from stream_engine.feeds.formats.sources import UNPACKING_ERRORS, Source
from stream_engine.feeds.formats.table_text import read_line
from stream_engine.feeds.formats.tables import read_csv
from stream_engine.feeds.formats.xml_elements import root_name
from stream_engine.feeds.limits import MAX_DOCUMENT_BYTES, RecordError
from stream_engine.feeds.values.raw import RawPings

_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "It is an old or encrypted Excel workbook. Save it as xlsx or CSV.",
    b"Obj\x01": "It is an Avro file. Avro is read from topics: save this as Parquet.",
    b"BZh9": "It is compressed with bzip2. Use gzip or zstd.",
    b"\xfd7zX": "It is compressed with xz. Use gzip or zstd.",
    b"7z\xbc\xaf": "It is a 7-Zip archive. Unpack it first.",
    b"Rar!": "It is a RAR archive. Unpack it first.",
    b"\x89HDF": "It is HDF5 or NetCDF. Save it as Parquet or CSV.",
}
_GIS_STARTS = (b"SQLite format 3\0", b"\0\0\x27\x0a", b"fgb\x03", b"!table")
"""GeoPackage, Shapefile, FlatGeobuf and MapInfo."""
_GIS_SUFFIXES = (".gdb", ".dbf", ".mif", ".gmt", ".dxf", ".topojson")
"""Of formats that would pass for other text."""
_GEOJSON_CRS = re.compile(r'"crs"\s*:\s*\{[^{}]*\{\s*"name"\s*:\s*"([^"]+)"')
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19]")


def read_source(source: Source, mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
    with ExitStack() as stack:
        with naming_the_file(source):  # A failed download is no reason to leave a file out.
            fetched = stack.enter_context(source.fetched())
        batches = _explained(fetched, mapper, findings)
        try:
            yield from islice(batches, 1)
        except EngineError as error:
            raise NoPositionsError(str(error)) if source.is_optional else error from None
        yield from batches


def _explained(source: Source, mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
    with naming_the_file(source):
        yield from _reader(source, mapper, findings)


@contextmanager
def naming_the_file(source: Source) -> Iterator[None]:
    """Turns whatever a damaged file can raise into a message."""
    try:
        yield
    except EngineError as error:
        raise type(error)(f"Cannot read {source.path}. {error}") from None
    except (
        OSError,
        UnicodeError,
        csv.Error,
        *UNPACKING_ERRORS,
        RecordError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read {source.path}: {cause}.") from None


def _reader(source: Source, mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
    named = mapper.settings.format
    if cause := _UNSUPPORTED.get(source.start[:4]):
        raise InputError(cause)
    if source.start.startswith(b"PAR1") or named == "parquet":
        with source.as_file() as (path, _):
            yield from read_parquet(path, mapper, findings, source.outside)
    elif source.start.startswith(b"ARROW1"):
        with source.as_file() as (path, _):
            yield from read_table(pl.scan_ipc(path, glob=False), mapper, findings, source.outside)
    elif source.start.startswith(ZIP_START):
        with source.as_file() as (path, _):
            kind = document_kind(open_archive(path))
        if kind is None and source.on_s3:
            raise InputError("ZIP archives are not read from S3. Unpack it, or download it.")
        if kind is None:
            raise InputError("It is an archive inside another. Unpack the outer one first.")
        yield from (read_workbook if kind == ".xlsx" else read_gis_file)(source, mapper, findings)
    elif source.start.startswith(_GIS_STARTS) or source.suffix in _GIS_SUFFIXES:
        yield from read_gis_file(source, mapper, findings)
    else:
        yield from _text_reader(source, mapper, findings)


def _text_reader(source: Source, mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
    named = mapper.settings.format
    with source.open_text() as stream:
        text = stream.read(4096).lstrip()
    if looks_like_gtfs(source.start) or (named == "gtfs-rt" and not text.startswith(("{", "["))):
        return _read_gtfs(source, with_crs(mapper, WGS84), findings)
    if named == "gpx" or (text.startswith("<") and (root_name(source.start) or "<?xml" in text)):
        return _xml_reader(source, mapper, findings)
    if named in ("json", "jsonl") or (named not in ("csv", "tsv") and _is_json(source, text)):
        stated = _GEOJSON_CRS.search(text)  # As GDAL writes it, ahead of the features.
        return read_json(source, with_crs(mapper, stated and stated[1]), findings)
    if len(_CONTROL.findall(text)) > len(text) / 50 and "\0" in text:
        return _read_other(source, mapper, findings, "It is not text")
    preset = PRESETS["geolife"] if text.startswith("Geolife trajectory") else mapper.preset
    batches = read_csv(source, mapper, findings, preset)
    if looks_like_nmea(text):
        try:  # A table may hold the sentences beside the fields that were decoded from them.
            return chain(list(islice(batches, 1)), batches)
        except InputError:
            return _read_nmea(source, with_crs(mapper, WGS84), findings)
    return batches


def _xml_reader(source: Source, mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
    root, in_degrees = root_name(source.start), with_crs(mapper, WGS84)
    if root in ("gpx", None) or mapper.settings.format == "gpx":
        yield from read_gpx(source, in_degrees, findings)
    elif root == "kml":
        points = read_kml(source, has_id=bool(mapper.settings.id))
        yield from _collect(points, source, in_degrees, findings)
    elif looks_like_siri(source.start):
        yield from _collect(read_activities(source.open), source, mapper, findings)
    else:
        yield from _read_other(
            source, mapper, findings, f"It is XML with the root {quoted(root or '')}"
        )


def _read_other(
    source: Source, mapper: Mapper, findings: Findings, what: str
) -> Iterator[RawPings]:
    try:
        yield from read_gis_file(source, mapper, findings)
    except UnknownFormatError:
        raise NoPositionsError(
            f"{what}, in no format that the engine reads. Save it as CSV, Parquet or GeoPackage."
        ) from None
    except InputError:
        raise
    except EngineError as error:  # It may be any file, so a folder does not need the extra for it.
        raise NoPositionsError(f"{what}. {error}") from None


def _read_nmea(source: Source, mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
    require_nmea()
    with source.open_text() as stream:
        lines = iter(lambda: read_line(stream), "")
        sentences = read_sentences(lines, source.outside("@device"))
        yield from _collect(sentences, source, mapper, findings)


def _collect(
    records: Iterable[tuple[int, dict[str, Any] | RecordError | None]],
    source: Source,
    mapper: Mapper,
    findings: Findings,
) -> Iterator[RawPings]:
    rows, line = RowCollector(mapper, findings), 0
    for line, record in records:
        if record is None:
            rows.skipped += 1
        elif isinstance(record, RecordError):
            rows.refuse(record, line)
        else:
            rows.add(record, line, source.outside)
        if len(rows) >= BATCH_ROWS:
            yield rows.take()
    if not line:
        raise NoPositionsError("It holds no track, timed point or line.")
    yield rows.take()


def _is_json(source: Source, text: str) -> bool:
    if text[:1] == "[" and text[1:2].isdigit() and looks_like_nmea(text):
        return False  # A logger's time, in brackets.
    if source.suffix in (".csv", ".tsv") and not text.startswith(("{", "[{", "[\n")):
        return False
    return (
        text.startswith(("{", "[", "\x1e"))
        or source.suffix in (".json", ".jsonl", ".ndjson", ".geojson")
        or RECORDER_PREFIX.search(text) is not None
    )


def _read_gtfs(source: Source, mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
    with source.open() as stream:
        payload = stream.read(MAX_DOCUMENT_BYTES + 1)
    if len(payload) > MAX_DOCUMENT_BYTES:
        raise InputError(f"The message is over {MAX_DOCUMENT_BYTES >> 20} MiB.")
    rows = RowCollector(mapper, findings)
    rows.add(parse_gtfs(payload), None, source.outside)
    yield rows.take()
