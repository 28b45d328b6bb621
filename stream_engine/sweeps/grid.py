"""Every combination of the values to try, as validated settings."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

from stream_engine.configuration import given_values, validate_settings
from stream_engine.core.errors import InputError
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import FileContent

MAX_COMBINATIONS = 1000


class Variant(NamedTuple):
    settings: Settings
    shown: dict[str, Any]
    """The varied settings, for its row."""


def grid(base: Settings, vary: Mapping[str, Iterable[object]]) -> list[Variant]:
    """The last setting changes fastest."""
    if not isinstance(vary, Mapping) or not vary:
        raise InputError("A sweep needs a setting to vary, and its values.")
    choices = {name: _values(name, given) for name, given in vary.items()}
    if (count := math.prod(map(len, choices.values()))) > MAX_COMBINATIONS:
        raise InputError(f"That is {count:,} combinations. The limit is {MAX_COMBINATIONS:,}.")
    variants = []
    for values in product(*choices.values()):
        given = given_values(base)
        for name, value in zip(choices, values, strict=True):
            section, key = name.split(".")
            given.setdefault(section, {})[key] = value
        settings = validate_settings(given)
        variants.append(Variant(settings, {name: _shown(settings, name) for name in choices}))
    return variants


def _values(name: str, given: Iterable[object]) -> list[object]:
    if name.count(".") != 1 or name.startswith(("name.", "analyzers.")):
        raise InputError(f"{name!r} should be a section and a key, such as crowd.min_size.")
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    if not (values := list(given) if is_list else []):
        raise InputError(f"{name} needs a list of values to try.")
    return values


def _shown(settings: Settings, name: str) -> Any:
    section, key = name.split(".")
    if isinstance(file := getattr(getattr(settings, section), key), FileContent):
        return file.path
    value = settings.value_of(name)
    return ",".join(map(str, value)) if isinstance(value, list | dict) else value
