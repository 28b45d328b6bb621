"""The `@kernel` decorator: numba, without the GIL, behind a cache that cannot go stale.

numba checks only a kernel's own file, yet bakes in the kernels, intrinsics and constants that it
uses from other files. So each file's cache is a folder named by a hash of all that it imports.
"""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from filelock import FileLock
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

signed = cast(Callable[[Any], int], np.int64)
"""For kernels, where `int()` leaves an unsigned number unsigned."""

KEPT_CACHES = 8
"""Of one file. Those of its other versions go, the oldest first."""

_PACKAGE = Path(__file__).parents[1]
_IMPORTED = re.compile(rb"^ *(?:from|import) stream_engine([\w.]*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile on first call. Pass C-contiguous, writable arrays: each layout compiles anew."""
    folder = _cache_folder(Path(function.__code__.co_filename))
    # numba reads this setting only here, and it is the user's too.
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
    try:
        compile_later = numba.njit(nogil=True, error_model="numpy", cache=folder is not None)
        return cast(Function, compile_later(function))
    finally:
        numba.config.CACHE_DIR = users_folder


@cache
def _cache_folder(source: Path) -> Path | None:
    """None if it cannot be written. The kernels then compile at every start."""
    with contextlib.suppress(OSError, RuntimeError):
        digest = hashlib.sha256()
        for each in sorted(_with_imports(source, set())):
            digest.update(_read(each)[0])
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        caches = Path(numba.config.CACHE_DIR or home, "stream-engine", "kernels")
        folder = caches / f"{source.parent.name}.{source.stem}" / digest.hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        for old in sorted(folder.parent.iterdir(), key=os.path.getmtime)[:-KEPT_CACHES]:
            shutil.rmtree(old, ignore_errors=True)
        _save_one_at_a_time(caches.with_suffix(".lock"))
        return folder
    return None


def _with_imports(source: Path, found: set[Path]) -> set[Path]:
    if source not in found:
        found.add(source)
        for imported in _read(source)[1]:
            _with_imports(imported, found)
    return found


@cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """A file's hash, and the files of ours that it imports. A package stands for all its files."""
    text = source.read_bytes()
    imported: list[Path] = []
    for name in _IMPORTED.findall(text):
        path = _PACKAGE.joinpath(*name.decode().split("."))
        imported += path.rglob("*.py") if path.is_dir() else [path.with_suffix(".py")]
    return hashlib.sha256(text).digest(), imported


@cache
def _save_one_at_a_time(lock_file: Path) -> None:
    """numba numbers its files, so two processes that save at once can mix up their code. It saves
    between the end of a compilation and the release of its compiler lock."""
    lock = FileLock(lock_file)
    event.register("numba:compile", _AtEnd(lock.acquire))
    event.register("numba:compiler_lock", _AtEnd(lambda: lock.release(force=True)))


class _AtEnd(event.Listener):  # type: ignore[misc]
    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action

    def on_start(self, _: object) -> None:
        pass

    def on_end(self, _: object) -> None:
        self._action()
