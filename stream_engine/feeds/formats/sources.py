"""One file, on disk, on S3 or in a ZIP archive, as a stream that can be opened more than once."""

import codecs
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import BinaryIO, TextIO, cast
from zipfile import BadZipFile

from zlib_ng import gzip_ng, zlib_ng

from stream_engine.core.temporary import scratch_folder
from stream_engine.feeds.formats.archives import (
    max_unpacked_bytes,
    open_archive,
    too_dense,
)
from stream_engine.feeds.formats.s3 import S3File

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_GzipError = cast(type[Exception], zlib_ng.error)
UNPACKING_ERRORS = (EOFError, BadZipFile, zlib.error, _GzipError, zstd.ZstdError)

_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd")
COMPANIONS = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
}
"""The further files of one data set."""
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
        return uncompressed(self.path).suffix.lower()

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
            inner = filter(is_visible_file, open_archive(self.stored_at).namelist())
            return {
                f"{name}/{PurePosixPath(each).name}": replace(self, member=each)
                for each in inner
                if each.startswith(f"{self.member}/")
            }
        parts = {name: self}
        for ending in COMPANIONS.get(self.suffix, ()):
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
            self.stored_at.is_dir() or not _is_compressed(magic_of(self.stored_at))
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
        whole, stem = self._absolute.as_posix(), uncompressed(self.path).stem
        device = (self.path.parent / stem).as_posix() if self.has_namesake else stem
        if match := _DEVICE_FOLDERS.search(whole):
            device = match[1] or match[2]
        return {
            "@file": stem,
            "@folder": self._absolute.parent.name,
            "@path": whole,
            "@device": device,
        }


def is_visible_file(member: str) -> bool:
    """One that is not hidden, as those are that macOS adds."""
    parts = [part for part in PurePosixPath(member).parts if part != ".."]
    return bool(parts) and not member.endswith("/") and not any(p[0] == "." for p in parts)


def magic_of(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4)


def _is_compressed(magic: bytes) -> bool:
    return magic[:2] == _GZIP_START or magic == b"\x28\xb5\x2f\xfd" or magic[1:] == b"\x2a\x4d\x18"


def uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
