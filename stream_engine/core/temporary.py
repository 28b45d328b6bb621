"""Temporary files and folders, listed so that an exit which unwinds nothing can remove them."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_in_use: set[Path] = set()


@contextmanager
def temporary_path(folder: Path) -> Iterator[Path]:
    """An unused name in the folder. Whatever the caller makes under it is removed afterwards."""
    path = folder / f".stream-engine-{os.urandom(8).hex()}.tmp"
    _in_use.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _in_use.discard(path)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty one in `TMPDIR`, which only this user can read."""
    with temporary_path(Path(tempfile.gettempdir())) as folder:
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write. An earlier file stays whole until this one is, and passes on its
    permissions. A pipe or a device is written to, and never replaced."""
    if path.exists() and not path.is_file():
        yield path
        return
    target = path.resolve()
    with temporary_path(target.parent) as folder:
        try:
            folder.mkdir(mode=0o700)
        except OSError as error:
            error.filename = str(path)  # The name that the user knows.
            raise
        partial = folder / f"partial{path.suffix}"
        yield partial
        with suppress(FileNotFoundError):
            shutil.copymode(target, partial)
        partial.replace(target)


def remove_temporary_paths() -> None:
    for path in _in_use.copy():
        _remove(path)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
