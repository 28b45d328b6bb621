"""Files, folders, ZIP archives and standard input, as streams that can be opened more than once."""

import codecs
import io
import os
import re
import shutil
import sys
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import BinaryIO, TextIO, cast
from zipfile import BadZipFile

from zlib_ng import gzip_ng, zlib_ng

from stream_engine.core.errors import InputError
from stream_engine.core.temporary import scratch_folder
from stream_engine.feeds.formats.archives import (
    ZIP_START,
    document_kind,
    max_unpacked_bytes,
    open_archive,
    too_dense,
)
from stream_engine.feeds.formats.s3 import S3File, is_on_s3, list_s3

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_GzipError = cast(type[Exception], zlib_ng.error)
UNPACKING_ERRORS = (EOFError, BadZipFile, zlib.error, _GzipError, zstd.ZstdError)

_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd")
_SUFFIXES = """.csv .tsv .txt .dat .log .json .jsonl .ndjson .geojson .geojsonl .parquet .pq .gpx
    .pb .pbf .bin .plt .rec"""
_SUFFIXES_OF_ANY_CONTENT = """.zip .kmz .kml .xml .gml .gpkg .sqlite .shp .fgb .gdb .mif .tab
    .xlsx .xlsm .ods .arrow .feather .geoparquet .nmea .ais .nm4"""
"""In a folder, such a file is as likely to hold zones or a timetable as pings."""
_COMPANIONS = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
}
"""The further files of one data set."""
_GEODATABASE = re.compile(r"(?i)(?<=\.gdb)/.*")
_GZIP_START = b"\x1f\x8b"
_DEVICE_FOLDERS = re.compile(r"([^/]+)/Trajectory/[^/]+$|([^/]+/[^/]+)/\d{4}-\d\d\.rec[^/]*$")
"""Where GeoLife and the OwnTracks Recorder keep the many files of one device."""


@dataclass(frozen=True)
class Source:
    path: Path
    """As the user knows it."""
    stored_at: Path
    encoding: str | None
    is_named: bool
    """By the user, and not merely found in a folder."""
    has_namesake: bool = False
    member: str | None = None
    """Its name in the ZIP archive that `stored_at` is."""
    is_optional: bool = False
    """Whether it is left out, with a note, if its reading cannot even begin."""
    working_folder: Path = field(default_factory=Path.cwd)
    """That of `path`, since another process may read the file."""
    on_s3: S3File | None = None

    @property
    def size_bytes(self) -> int:
        """As it is stored."""
        if self.on_s3:
            return self.on_s3.size_bytes
        if self.member and self.suffix != ".gdb":
            return open_archive(self.stored_at).getinfo(self.member).compress_size
        return self.stored_at.stat().st_size

    @contextmanager
    def fetched(self) -> Iterator["Source"]:
        """A file on S3 can be opened only through this, which copies it to a temporary one."""
        if not self.on_s3:
            yield self
            return
        with scratch_folder() as scratch:
            self.on_s3.download(scratch / "data")
            yield replace(self, stored_at=scratch / "data")

    @cached_property
    def start(self) -> bytes:
        if self.suffix == ".gdb":
            return b""
        with self.open() as stream:
            return stream.read(4096)

    @property
    def suffix(self) -> str:
        return _uncompressed(self.path).suffix.lower()

    @property
    def _absolute(self) -> Path:
        return self.path if self.on_s3 else self.working_folder / self.path

    def open(self) -> BinaryIO:
        stream = self._open_packed()
        if not _is_compressed(magic := stream.peek(4)[:4]):
            return stream
        if self.member is None:
            stream.close()
        packed = self.stored_at if self.member is None else stream
        return cast(BinaryIO, (gzip_ng.open if magic[:2] == _GZIP_START else zstd.open)(packed))

    def _open_packed(self) -> io.BufferedReader:
        if self.member is None:
            return self.stored_at.open("rb")
        return cast(io.BufferedReader, open_archive(self.stored_at).open(self.member))

    @contextmanager
    def as_file(self) -> Iterator[tuple[Path, Path]]:
        """For libraries that want a path: the file, unpacked, and an empty folder to work in.

        Nothing but its companions lies beside it, and no part of its path is the user's.
        """
        with scratch_folder() as scratch:
            suffix = self.suffix if self.suffix[1:].isalnum() else ""
            target, folder = scratch / "in" / f"data{suffix}", scratch / "out"
            target.parent.mkdir()
            folder.mkdir()
            for name, part in self._parts(target.name).items():
                part._place(target.parent / name)
            yield target, folder

    def _parts(self, name: str) -> dict[str, "Source"]:
        if self.suffix == ".gdb" and self.member:
            inner = filter(_is_file, open_archive(self.stored_at).namelist())
            return {
                f"{name}/{PurePosixPath(each).name}": replace(self, member=each)
                for each in inner
                if each.startswith(f"{self.member}/")
            }
        parts = {name: self}
        for ending in _COMPANIONS.get(self.suffix, ()):
            for spelled in (ending, ending.upper()):
                if self.member:
                    member = self.member[: -len(self.suffix)] + spelled
                    if member in open_archive(self.stored_at).namelist():
                        parts[f"data{ending}"] = replace(self, member=member)
                elif (beside := self._absolute.with_suffix(spelled)).is_file():
                    parts[f"data{ending}"] = replace(self, stored_at=beside.resolve())
        return parts

    def _place(self, target: Path) -> None:
        target.parent.mkdir(exist_ok=True)
        if self.member is None and (
            self.stored_at.is_dir() or not _is_compressed(_magic(self.stored_at))
        ):
            target.symlink_to(self.stored_at.absolute())
            return
        limit = max_unpacked_bytes(self.stored_at.stat().st_size)
        with self.open() as stream, target.open("wb") as copy:
            while block := stream.read(1 << 20):
                if copy.tell() > limit:
                    raise too_dense()
                copy.write(block)

    def open_text(self) -> TextIO:
        is_utf16 = self.start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_utf16 else self.encoding or "utf-8-sig"
        return io.TextIOWrapper(self.open(), encoding, errors="replace")

    def outside(self, name: str) -> str | None:
        """The value of `@file`, `@folder`, `@path` or `@device`."""
        return self._labels.get(name)

    @cached_property
    def _labels(self) -> dict[str, str]:
        whole, stem = self._absolute.as_posix(), _uncompressed(self.path).stem
        device = (self.path.parent / stem).as_posix() if self.has_namesake else stem
        if match := _DEVICE_FOLDERS.search(whole):
            device = match[1] or match[2]
        return {
            "@file": stem,
            "@folder": self._absolute.parent.name,
            "@path": whole,
            "@device": device,
        }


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
    stems = Counter(_uncompressed(source.path).stem for source in sources)
    return [
        replace(s, has_namesake=stems[_uncompressed(s.path).stem] > 1) for s in sources
    ], ignored


def _without_companions(sources: Sequence[Source]) -> list[Source]:
    """A `.tab` file may also be a table of text, and then the `.dat` beside it is another."""
    companions = {
        source.path.with_suffix(spelled)
        for source in sources
        if source.suffix != ".tab" or _is_mapinfo(source)
        for ending in _COMPANIONS.get(source.suffix, ())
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
        if source.on_s3 or source.stored_at.is_dir() or _magic(source.stored_at) != ZIP_START:
            return [source]
        archive = open_archive(source.stored_at)
    except (InputError, OSError):
        return [source]  # Reading it gives the cause.
    if document_kind(archive):
        return [source]
    names = {_GEODATABASE.sub("", name) for name in filter(_is_file, archive.namelist())}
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


def _is_file(member: str) -> bool:
    """One that is not hidden, as those are that macOS adds."""
    parts = [part for part in PurePosixPath(member).parts if part != ".."]
    return bool(parts) and not member.endswith("/") and not any(p[0] == "." for p in parts)


def _magic(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4)


def _is_compressed(magic: bytes) -> bool:
    return magic[:2] == _GZIP_START or magic == b"\x28\xb5\x2f\xfd" or magic[1:] == b"\x2a\x4d\x18"


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path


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
