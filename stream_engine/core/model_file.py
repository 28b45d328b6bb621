"""The file in which a command stores what it has learned."""

import io
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from stream_engine.core.errors import InputError, NewerFormatError
from stream_engine.core.settings.base import FileContent
from stream_engine.core.state import State
from stream_engine.core.versions import StoredFormat

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError),
    *(LookupError, TypeError, ValueError),
)

Model = TypeVar("Model")


@dataclass(frozen=True)
class ModelFormat:
    """NumPy's `.npz`, with the version in the array `KIND_version`. Reading it runs no code."""

    kind: str
    stored: StoredFormat[State]
    max_unpacked_bytes: int
    command: str
    """The one that writes it."""

    def write(self, arrays: Mapping[str, Any]) -> bytes:
        content, version = io.BytesIO(), {f"{self.kind}_version": self.stored.version}
        np.savez_compressed(content, allow_pickle=False, **version, **arrays)
        return content.getvalue()

    def is_kind_of(self, file: FileContent) -> bool:
        try:
            with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
                return f"{self.kind}_version.npy" in archive.namelist()
        except _DAMAGE:
            return False

    def read(self, file: FileContent, assemble: Callable[[State], Model]) -> Model:
        """`assemble` raises ValueError, or the like, if the arrays do not fit together."""
        try:
            with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > self.max_unpacked_bytes:
                    raise InputError(f"{file.path} is over {self.max_unpacked_bytes >> 20} MiB.")
                arrays = {
                    name.removesuffix(".npy"): np.lib.format.read_array(
                        archive.open(name), allow_pickle=False
                    )
                    for name in archive.namelist()
                }
            version = int(arrays.pop(f"{self.kind}_version"))
            return assemble(self.stored.upgrade(arrays, version))
        except NewerFormatError as error:
            raise InputError(f"{file.path}: {error} Or run `{self.command}` again.") from None
        except _DAMAGE:
            raise InputError(
                f"{file.path} is not a file that `{self.command}` wrote, or it is damaged."
            ) from None
