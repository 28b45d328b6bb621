"""Known feeds, described as data in `presets.toml`."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from stream_engine.core.errors import InputError

FILE_FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "gpx", "avro")

_Rules = Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class Preset:
    """Keys that are also `input` settings mean the same, and give way to them."""

    name: str = ""
    detect: str = ""
    """A field path that only this feed's records have."""
    within: str = ""
    """The part of a record in which fields are looked for by their common names."""
    records: str = ""
    columns: Sequence[str] = ()
    title_lines: int = 0
    id: str = "?"
    time: str = "?"
    lon: str = "?"
    lat: str = "?"
    polyline: str = ""
    step_s: float | None = None
    time_format: str | None = None
    accuracy: str = "?"
    topic: str = ""
    """Matches the feed's MQTT topic. Its group `a` is the field `@topic.a`."""
    id_aliases: Mapping[str, str] = field(default_factory=dict)
    """For the first part of a joined id."""
    unique: str = ""
    """A field that counts as missing in the records of one message that share its value."""
    keep: _Rules = field(default_factory=dict)
    """A record is skipped unless each of these fields has one of the values. `""` is absent."""
    skip: _Rules = field(default_factory=dict)
    """A record is skipped if any of these fields has one of the values."""
    no_fix: _Rules = field(default_factory=dict)
    """Like `skip`, for a record by which the device says that it has no good position."""


NO_PRESET = Preset()
PRESETS = {
    name: Preset(name, **keys)
    for name, keys in tomllib.loads(
        files(__package__).joinpath("presets.toml").read_text("utf-8")
    ).items()
}


def named_preset(format_name: str | None) -> Preset:
    if format_name is None or format_name in FILE_FORMATS:
        return NO_PRESET
    if format_name not in PRESETS:
        known = ", ".join([*FILE_FORMATS, *PRESETS])
        raise InputError(f"Setting input.format: should be one of {known}.")
    return PRESETS[format_name]
