"""Finds the files to read among paths, folders, ZIP archives and standard input."""

import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stream_engine.core.errors import InputError
from stream_engine.feeds.formats.archives import (
    ZIP_START,
    document_kind,
    open_archive,
)
from stream_engine.feeds.formats.s3 import is_on_s3, list_s3
from stream_engine.feeds.formats.sources import (
    COMPANIONS,
    Source,
    is_visible_file,
    magic_of,
    uncompressed,
)

_SUFFIXES = """.csv .tsv .txt .dat .log .json .jsonl .ndjson .geojson .geojsonl .parquet .pq .gpx
    .pb .pbf .bin .plt .rec"""
_SUFFIXES_OF_ANY_CONTENT = """.zip .kmz .kml .xml .gml .gpkg .sqlite .shp .fgb .gdb .mif .tab
    .xlsx .xlsm .ods .arrow .feather .geoparquet .nmea .ais .nm4"""
"""In a folder, such a file is as likely to hold zones or a timetable as pings."""
_GEODATABASE = re.compile(r"(?i)(?<=\.gdb)/.*")


def find_sources(
    paths: Sequence[Path], encoding: str | None, scratch: Path
) -> tuple[list[Source], list[Path]]:
    """The files to read, each once, and those in folders whose kind is unknown."""
    found: dict[Path, Source] = {}
    ignored: list[Path] = []
    for index, path in enumerate(map(Path, paths)):
        if is_on_s3(path):
            files, is_named = list_s3(path)
            inner = [Source(f.path, f.path, encoding, is_named, on_s3=f) for f in files]
            for source in inner if is_named else _of_known_kinds(inner, ignored):
                found.setdefault(source.path, source)
            continue
        if str(path) != "-" and not path.exists():
            raise InputError(f"Cannot read {path}: there is no such file.")
        if str(path) == "-" or not (path.is_dir() or path.is_file()):
            copy = _spool(path, scratch / str(index))
            found[copy] = Source(path, copy, encoding, is_named=True)
        elif path.is_file() or path.suffix.lower() == ".gdb":
            found[path.resolve()] = Source(path, path.resolve(), encoding, is_named=True)
        else:
            inner = [Source(each, each.resolve(), encoding, is_named=False) for each in _walk(path)]
            for source in _of_known_kinds(inner, ignored):
                found.setdefault(source.stored_at, source)
    outer = _without_companions(list(found.values()))  # A shell's * names them too.
    sources = [inner for source in outer for inner in _members(source, ignored)]
    stems = Counter(uncompressed(source.path).stem for source in sources)
    return [replace(s, has_namesake=stems[uncompressed(s.path).stem] > 1) for s in sources], ignored


def _without_companions(sources: Sequence[Source]) -> list[Source]:
    """A `.tab` file may also be a table of text, and then the `.dat` beside it is another."""
    companions = {
        source.path.with_suffix(spelled)
        for source in sources
        if source.suffix != ".tab" or _is_mapinfo(source)
        for ending in COMPANIONS.get(source.suffix, ())
        for spelled in (ending, ending.upper())
    }
    return [source for source in sources if source.path not in companions]


def _is_mapinfo(source: Source) -> bool:
    with suppress(Exception):  # Reading it gives the cause.
        return source.start.startswith(b"!table")
    return False


def _of_known_kinds(sources: Sequence[Source], ignored: list[Path]) -> Iterator[Source]:
    """Adds the others to `ignored`."""
    for source in _without_companions(sources):
        if source.suffix in ("", *_SUFFIXES.split()):
            yield source
        elif source.suffix in _SUFFIXES_OF_ANY_CONTENT.split():
            yield replace(source, is_optional=True)
        else:
            ignored.append(source.path)


def _members(source: Source, ignored: list[Path]) -> list[Source]:
    """A ZIP archive is read as a folder is, and one with a single data set as that file."""
    try:
        if source.on_s3 or source.stored_at.is_dir() or magic_of(source.stored_at) != ZIP_START:
            return [source]
        archive = open_archive(source.stored_at)
    except (InputError, OSError):
        return [source]  # Reading it gives the cause.
    if document_kind(archive):
        return [source]
    names = {_GEODATABASE.sub("", name) for name in filter(is_visible_file, archive.namelist())}
    members = [
        replace(source, path=source.path / name.lstrip("/"), member=name, is_named=False)
        for name in sorted(names)
    ]
    if source.suffix == ".kmz":  # Each calls its document doc.kml, which is no name for an object.
        members = [replace(each, path=source.path) for each in members if each.suffix == ".kml"]
    elif len(members) > 1:
        members = list(_of_known_kinds(members, ignored))
    if len(members) == 1:
        return [replace(members[0], is_named=source.is_named, is_optional=source.is_optional)]
    return members


def _walk(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        databases = [name for name in folders if name.lower().endswith(".gdb")]
        folders[:] = [name for name in folders if name not in databases]
        yield from (Path(parent, name) for name in databases)
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, paths)


def _spool(path: Path, copy: Path) -> Path:
    """A pipe can be read only once."""
    try:
        with (
            copy.open("wb") as target,
            sys.stdin.buffer if str(path) == "-" else path.open("rb") as pipe,
        ):
            shutil.copyfileobj(pipe, target)
    except OSError as error:
        raise InputError(f"Cannot copy {path} to a temporary file: {error.strerror}.") from None
    return copy
