"""Where compiled code is kept, so that it cannot go stale.

numba checks only a kernel's own file, yet bakes in the kernels, intrinsics and constants that it
uses from other files. So each file's cache is a folder named by a hash of all that it imports.
"""

import contextlib
import hashlib
import os
import re
import shutil
from functools import cache
from pathlib import Path

import numba

KEPT_CACHES = 8
"""Of one file. Those of its other versions go, the oldest first."""

_PACKAGE = Path(__file__).parents[1]
_IMPORTED = re.compile(rb"\n *(?:from|import) stream_engine([\w.]*)")


@cache
def cache_folder(source: Path) -> Path | None:
    """None if it cannot be made. It may be read-only, as in a container's image."""
    with contextlib.suppress(OSError, RuntimeError):
        digest = hashlib.sha256()
        for each in sorted(_with_imports(str(source), set())):
            digest.update(_read(each)[0])
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        caches = Path(numba.config.CACHE_DIR or home, "stream-engine", "kernels")
        folder = caches / f"{source.parent.name}.{source.stem}" / digest.hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(OSError):
            os.utime(folder)
            for old in sorted(folder.parent.iterdir(), key=os.path.getmtime)[:-KEPT_CACHES]:
                shutil.rmtree(old, ignore_errors=True)
        return folder
    return None


def _with_imports(source: str, found: set[str]) -> set[str]:
    """Paths are texts here, since those are much faster to hash and to sort."""
    if source not in found:
        found.add(source)
        for imported in _read(source)[1]:
            _with_imports(imported, found)
    return found


@cache
def _read(source: str) -> tuple[bytes, list[str]]:
    """A file's hash, and the files of ours that it imports. A package stands for all its files."""
    text = Path(source).read_bytes()
    imported: list[Path] = []
    for name in _IMPORTED.findall(b"\n" + text):
        path = _PACKAGE.joinpath(*name.decode().split("."))
        imported += path.rglob("*.py") if path.is_dir() else [path.with_suffix(".py")]
    return hashlib.sha256(text).digest(), list(map(str, imported))
