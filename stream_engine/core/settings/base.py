"""What every section of the settings is made of."""

import hashlib
import os
from dataclasses import dataclass, field
from typing import Annotated, ClassVar
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SecretStr,
    ValidationInfo,
)

from stream_engine.core.errors import InputError


class Section(BaseModel):
    """One `[section]` of the settings. Classes with the same `section` each add their keys."""

    section: ClassVar[str]
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True
    )

    def ping_attributes(self) -> tuple[str, ...]:
        """The attributes that it names, which are then read from the feed."""
        return ()


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


TextList = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
"""A list, or `a,b,c` as one types it after `--set`."""


@dataclass(frozen=True)
class FileContent:
    path: str
    content: bytes = field(repr=False)


def _read(value: object, info: ValidationInfo, reader: str = "read_file") -> object:
    if isinstance(value, FileContent):
        return value
    if not isinstance(value, str | os.PathLike) or not info.context:
        raise ValueError("should be the path of a file")
    try:
        return info.context[reader](value)
    except InputError as error:
        raise ValueError(str(error)) from None


_AS_HASH = PlainSerializer(lambda file: hashlib.sha256(file.content).hexdigest(), when_used="json")
_UNLESS_EMPTY = BeforeValidator(lambda path: path or None)

AttachedFile = Annotated[FileContent, PlainValidator(_read), _AS_HASH]
"""A setting that names a file. The loader reads it, so that the core needs no I/O."""

OptionalFile = Annotated[AttachedFile | None, _UNLESS_EMPTY]
"""Empty text turns off what a settings file names. Not for secrets: an unset variable is empty."""

_GeoJson = Annotated[
    FileContent, PlainValidator(lambda value, info: _read(value, info, "read_zones")), _AS_HASH
]
ZoneFile = Annotated[_GeoJson | None, _UNLESS_EMPTY]
"""An `OptionalFile` in any format of zones, which the loader turns into GeoJSON in degrees."""


def secret_text(given: SecretStr | None, file: FileContent | None) -> str | None:
    """From a setting or its `_file` twin, without what an editor puts around a line."""
    if file:
        return file.content.decode("utf-8-sig", "replace").rstrip("\r\n")
    return None if given is None else given.get_secret_value()


def _check_time_zone(name: str) -> str:
    if name not in available_timezones() - {"localtime", "Factory"}:
        raise ValueError("should be a time zone's IANA name, such as Europe/Warsaw")
    return name


TimeZone = Annotated[str, AfterValidator(_check_time_zone)]
