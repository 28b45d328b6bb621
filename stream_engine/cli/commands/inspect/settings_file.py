"""Settings as TOML: all that were given or suggested, except the secrets."""

from collections.abc import Iterator, Mapping
from typing import Any

import orjson
from pydantic import BaseModel, SecretStr
from pydantic_core import to_jsonable_python

from stream_engine.configuration import ENVIRONMENT_PREFIX
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import FileContent


def settings_lines(settings: Settings) -> Iterator[str]:
    return _table_lines((), _given(settings))


def _given(section: BaseModel) -> dict[str, Any]:
    return {
        key: value
        for key, value in section
        if value is not None and (key in section.model_fields_set or isinstance(value, BaseModel))
    }


def _table_lines(path: tuple[str, ...], table: Mapping[str, Any]) -> Iterator[str]:
    inner = {key: value for key, value in table.items() if isinstance(value, BaseModel | Mapping)}
    if own := [_line((*path, key), value) for key, value in table.items() if key not in inner]:
        yield from (*[f"[{'.'.join(map(_key, path))}]"][: len(path)], *own, "")
    for key, value in inner.items():
        yield from _table_lines(
            (*path, key), _given(value) if isinstance(value, BaseModel) else value
        )


def _line(path: tuple[str, ...], value: object) -> str:
    if isinstance(value, SecretStr):
        variable = ENVIRONMENT_PREFIX + "__".join(path).upper()
        return f"# {path[-1]} is a secret, and is left out. Put it back here, or set {variable}."
    return f"{_key(path[-1])} = {_toml(value)}"


def _key(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else _toml(key)


def _toml(value: object) -> str:
    """For text, numbers and lists of them, JSON is TOML."""
    plain = value.path if isinstance(value, FileContent) else to_jsonable_python(value)
    return orjson.dumps(plain).decode().removesuffix(".0")
