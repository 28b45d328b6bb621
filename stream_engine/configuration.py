"""Loads settings. `--set` overrides the environment, which overrides the file."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError, create_model

from stream_engine.alerts.settings import AlertSettings
from stream_engine.analyzers.routine import check_routine
from stream_engine.core.attributes import attribute_paths
from stream_engine.core.errors import InputError
from stream_engine.core.fleets import settings_for
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import FileContent, Section
from stream_engine.engine.declarations import load_declarations
from stream_engine.exports.settings import ExportSettings
from stream_engine.feeds.live.settings import SourceSettings
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.web.settings import HttpSettings

ENVIRONMENT_PREFIX = "STREAM_ENGINE_"
_OTHER_SECTIONS: tuple[type[Section], ...] = (
    KafkaSettings,
    HttpSettings,
    AlertSettings,
    ExportSettings,
    SourceSettings,
)


def load_settings(
    config: Path | None = None,
    overrides: Sequence[str] | None = None,
    fleet: str | None = None,
    *,
    sends_alerts: bool = False,
) -> Settings:
    """`fleet` is the option `--fleet`. Only a command that `sends_alerts` needs whole hooks."""
    values = _read_toml(config) if config else {}
    for variable, text in sorted(os.environ.items()):
        key = variable.removeprefix(ENVIRONMENT_PREFIX).lower().replace("__", ".")
        # Kubernetes sets STREAM_ENGINE_PORT and the like for a service of that name.
        if variable.startswith(ENVIRONMENT_PREFIX) and ("." in key or key in ("name", "analyzers")):
            _assign(values, key, text)
    for override in overrides or ():
        key, equals, text = override.partition("=")
        if not equals:
            start = re.split(r"[^\w.]", key.strip())[0]  # The rest may be a secret.
            raise InputError(f"--set needs section.key=value, but no = follows {start!r}.")
        _assign(values, key.strip(), text)
    if fleet is not None:
        _assign(values, "input.only_fleet", json.dumps(fleet, ensure_ascii=False))
    return validate_settings(values, sends_alerts=sends_alerts)


def validate_settings(values: Mapping[str, Any], *, sends_alerts: bool = False) -> Settings:
    if not isinstance(values, Mapping):
        raise InputError("Settings should be sections as nested dicts, or the path of a file.")
    model = Settings
    try:
        model = _model_with(Settings(analyzers=values.get("analyzers", ())).analyzers)
        readers = {"read_file": read_file, "read_zones": _read_zones}
        settings = model.model_validate(values, context=readers | {"sends_alerts": sends_alerts})
    except ValidationError as error:
        raise InputError("\n".join(_describe(each, model) for each in error.errors())) from None
    check_routine(settings)
    return settings_for(_reading_named_attributes(settings), settings.input.only_fleet or "")


def given_values(model: BaseModel) -> dict[str, Any]:
    """For `validate_settings`. Only what was set, as some defaults follow from other settings."""
    given = {name: getattr(model, name) for name in model.model_fields_set}
    return {name: given_values(v) if isinstance(v, BaseModel) else v for name, v in given.items()}


def engine_values(settings: Settings) -> dict[str, Any]:
    """Those that a replay of files reads. The others hold all the addresses and secrets."""
    others = {kind.section for kind in _OTHER_SECTIONS}
    values = {name: each for name, each in given_values(settings).items() if name not in others}
    reading = given_values(settings.input).items()
    return values | {"input": {k: each for k, each in reading if not k.startswith("registry_")}}


@cache
def _model_with(own_analyzers: tuple[str, ...]) -> type[Settings]:
    """`Settings`, with every declared section."""
    declarations = load_declarations(own_analyzers)
    declared = (kind for each in declarations for kind in each.settings)
    parts: dict[str, list[type[Section]]] = {}
    for kind in dict.fromkeys((*declared, *_OTHER_SECTIONS)):
        parts.setdefault(kind.section, []).append(kind)
    if taken := parts.keys() & Settings.model_fields:
        raise InputError(f"An analyzer declares the section [{min(taken)}], which is taken.")
    fields: dict[str, Any] = {}
    for name, kinds in parts.items():
        for first, second in combinations(kinds, 2):
            shared = (base for base in first.__mro__ if issubclass(second, base))
            inherited = getattr(next(shared), "model_fields", {})
            if keys := (first.model_fields.keys() & second.model_fields) - inherited.keys():
                raise InputError(f"Two analyzers declare the setting {name}.{min(keys)}.")
        bases = tuple(sorted(kinds, key=lambda kind: -len(kind.__mro__)))  # Subclasses first.
        section = bases[0] if len(bases) == 1 else create_model(name, __base__=bases)
        fields[name] = (section, Field(default={}, validate_default=True))
    model = create_model("Settings", __base__=Settings, **fields)
    known = {None, *(name for name in setting_names(model) if "." in name)}
    for each in declarations:
        shaping = (name for shaping in each.shaping for name in shaping.settings)
        if unknown := {each.switch, each.provides_if, *shaping} - known:
            raise InputError(
                f"The analyzer {each.name} names {unknown.pop()}, which is no setting."
            )
    return model


def _reading_named_attributes(settings: Settings) -> Settings:
    sections = (value for _, value in settings if isinstance(value, Section))
    named = {name for section in sections for name in section.ping_attributes()}
    given = settings.input.attributes
    if not (missing := sorted(named - attribute_paths(settings.input).keys())):
        return settings
    reading = settings.input.model_copy(update={"attributes": (*given, *missing)})
    return settings.model_copy(update={"input": reading})


def read_file(path: str | os.PathLike[str]) -> FileContent:
    """One that a setting or an option names, for the core, which has no I/O."""
    try:
        return FileContent(os.fspath(path), Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except RuntimeError:
        raise InputError(f"Cannot read {path}: there is no such home folder.") from None


def _read_zones(path: str | os.PathLike[str]) -> FileContent:
    from stream_engine.feeds.zone_files import as_geojson  # It is slow to import.

    return as_geojson(path, read_file)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_file(path).content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"The settings file {path} is not TOML in UTF-8: {error}.") from None


def _assign(values: dict[str, Any], key: str, text: str) -> None:
    *sections, name = key.split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise InputError(f"Cannot set {key}: {section} is not a section.")
    try:
        # Lists, tables and quoted text are TOML. The setting's own type reads anything else.
        is_toml = text.startswith(("[", "{", '"'))
        values[name] = tomllib.loads(f"value = {text}")["value"] if is_toml else text
    except (tomllib.TOMLDecodeError, RecursionError):
        values[name] = text  # Such as the address [::1]:9092.


def _describe(problem: Mapping[str, Any], model: type[Settings]) -> str:
    """Names the key and never the value, which may be a secret."""
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        if isinstance(problem["input"], dict) and problem["input"]:
            key += f".{next(iter(problem['input']))}"
        close = difflib.get_close_matches(key, setting_names(model), n=1, cutoff=0.7)
        return f"Unknown setting {key}." + (f" Did you mean {close[0]}?" if close else "")
    if problem["type"] == "model_type":
        return f"{key} is a section. Set one of its keys, as in {key}.KEY=VALUE."
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    return f"Setting {key}: {message}." if key else f"Settings: {message}."


def setting_names(model: type[BaseModel]) -> list[str]:
    names = []
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            names += [f"{name}.{inner}" for inner in setting_names(field.annotation)]
        else:
            names.append(name)
    return names
