"""Opens ZIP archives, within limits that keep a small file from filling the disk or the memory."""

import zipfile
from functools import lru_cache
from pathlib import Path

from stream_engine.core.errors import InputError

ZIP_START = b"PK\x03\x04"
MAX_MEMBERS = 100_000
_MAX_RATIO = 200
_ALWAYS_ALLOWED_BYTES = 64 << 20
_ENCRYPTED = 1


def max_unpacked_bytes(packed_bytes: int) -> int:
    return max(_ALWAYS_ALLOWED_BYTES, _MAX_RATIO * packed_bytes)


def too_dense() -> InputError:
    return InputError(
        f"It unpacks to over {_ALWAYS_ALLOWED_BYTES >> 20} MiB and over {_MAX_RATIO} times its "
        "size. If you trust it, unpack it first."
    )


def open_archive(path: Path) -> zipfile.ZipFile:
    """The last one stays open, as an archive of many files is slow to list. Do not close it."""
    status = path.stat()
    return _checked(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1)
def _checked(path: Path, size: int, _changed_ns: int) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise InputError("It is a ZIP archive that is broken or cut short.") from None
    members = archive.infolist()
    if len(members) > MAX_MEMBERS:
        raise InputError(f"It holds over {MAX_MEMBERS:,} files. Unpack it first.")
    # zipfile never gives more of a member than the size that it states.
    if sum(member.file_size for member in members) > max_unpacked_bytes(size):
        raise too_dense()
    for member in members:
        if member.flag_bits & _ENCRYPTED:
            raise InputError("It is a ZIP archive with a password. Unpack it first.")
        # zipfile unpacks bzip2 and LZMA with no bound on memory.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("It is a ZIP archive with an unusual compression. Unpack it first.")
    return archive


def document_kind(archive: zipfile.ZipFile) -> str | None:
    """The ending of the spreadsheet that this archive is, if it is one."""
    names = archive.namelist()
    if "[Content_Types].xml" in names:
        return ".xlsx"
    return ".ods" if "mimetype" in names and "content.xml" in names else None
