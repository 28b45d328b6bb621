"""Checks that a cluster runs the very code that its client does."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from distributed import Client

from stream_engine.core.errors import EngineError

_SAME_INSTALL = "Install the same stream-engine, with the extra dask, on every machine."


def require_same_code(client: Client) -> None:
    found = {"scheduler": client.run_on_scheduler(_fingerprinter())}
    found |= {f"worker {at}": each for at, each in client.run(_fingerprinter()).items()}
    for where, fingerprint in found.items():
        if fingerprint != own_fingerprint():
            has = "another version of stream-engine" if fingerprint else "no stream-engine"
            raise EngineError(f"The Dask {where} has {has}. {_SAME_INSTALL}")


def run_if_same_code(fingerprint: str, work: Callable[..., Any], *arguments: Any) -> Any:
    """For each task, since a worker may join after the first check."""
    if fingerprint != own_fingerprint():
        raise EngineError(f"A new Dask worker has another stream-engine. {_SAME_INSTALL}")
    return work(*arguments)


@cache
def own_fingerprint() -> str:
    return _fingerprinter()()


def _fingerprinter() -> Callable[[], str]:
    """An inner function travels whole, and so runs where this module is missing."""

    def fingerprint() -> str:
        """Of the source, since two commits with one version number may give other events."""
        import hashlib
        from importlib.util import find_spec

        if not ((package := find_spec("stream_engine")) and package.origin):
            return ""
        files = sorted(Path(package.origin).parent.rglob("*.py"))
        return hashlib.sha256("".join(f.read_text("utf-8") for f in files).encode()).hexdigest()

    return fingerprint
