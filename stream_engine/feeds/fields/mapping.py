"""Chooses which fields of a record make a ping, for tables and documents alike.

The choice depends on the settings and the record's own names, never on earlier records.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from stream_engine.core.attributes import attribute_paths
from stream_engine.core.pings import FLEET
from stream_engine.core.rejects import Reason
from stream_engine.core.settings.input import InputSettings
from stream_engine.feeds.fields.names import (
    ATTRIBUTES,
    attribute_of,
    best_named,
    object_names,
    segments,
)
from stream_engine.feeds.fields.paths import (
    PARENT,
    ROLES,
    AmbiguousFieldError,
    Field,
    Shape,
    path_of,
)
from stream_engine.feeds.fields.presets import NO_PRESET, PRESETS, Preset, named_preset
from stream_engine.feeds.fields.qualifiers import Qualifier, find_qualifiers
from stream_engine.feeds.limits import RecordError

_REMEMBERED_SHAPES = 256
_MISSING = {
    "lon": (Reason.BAD_POSITION, "longitude", ""),
    "lat": (Reason.BAD_POSITION, "latitude", ""),
    "time": (Reason.BAD_TIME, "time", ""),
    "id": (Reason.BAD_ID, "id", " It may be @file (the file's name), @key or @header.NAME."),
}

_MAX_RIVALS = 40
_PAIR_NAMES = frozenset(
    ("location", "position", "coordinates", "coords", "latlon", "latlng", "latlong", "gps", "loc")
)
_OWNTRACKS_OTHER_TYPES = frozenset(
    ("beacon", "card", "cmd", "configuration", "dump", "request", "status", "steps", "waypoints")
)


class Notation(NamedTuple):
    """How a feed writes its values, where its preset or its names say. The settings go first."""

    time_format: str | None = None
    position_format: str | None = None


class Rule(NamedTuple):
    field: Field
    values: frozenset[str]
    """In lower case."""
    wanted: bool
    """Whether a record passes by having one of the values, or by having none."""
    reason: Reason | None
    """For a record that does not pass. With none, it is skipped."""


@dataclass(frozen=True, eq=False)
class FieldMapping:
    preset: Preset
    fields: dict[str, Field]
    """By role: `id`, `time`, and either `lon` and `lat` or `polyline`."""
    attributes: dict[str, Field]
    rules: tuple[Rule, ...]
    records: Field
    """The list of pings, if the record is only their wrapper."""
    step_s: float | None
    problem: RecordError | None
    """Why no ping can be made of such a record."""
    qualifiers: dict[Qualifier, Field]
    notation: Notation
    is_id_guessed: bool
    other_names: tuple[str, ...]
    """Of the fields that have no role, and so might be the true id."""

    @cached_property
    def names(self) -> list[str]:
        """Every name that is read."""
        fields = [*self.fields.values(), *self.attributes.values(), *self.qualifiers.values()]
        fields += [rule.field for rule in self.rules]
        return sorted({name for field in fields for parts in field for name in parts})

    @cached_property
    def description(self) -> str:
        shown = [pair for pair in self.qualifiers.items() if pair[1] != self.fields.get("id")]
        pairs = [*self.fields.items(), *shown, *self.attributes.items()]
        text = ", ".join(f"{role.lstrip('=')} = {quoted(path_of(field))}" for role, field in pairs)
        return f"{self.preset.name}: {text}" if self.preset.name else text


class Mapper:
    def __init__(
        self, settings: InputSettings, required: Sequence[str] = ROLES, *, all_fields: bool = False
    ) -> None:
        """With `all_fields`, each field that has no role is an attribute, under its own name."""
        self._all_fields = all_fields
        self.settings = settings
        self.preset = named_preset(settings.format)
        self._required = required
        self._attributes = attribute_paths(settings)
        self.choose = lru_cache(_REMEMBERED_SHAPES)(self._choose)

    @property
    def asked_attributes(self) -> list[str]:
        return list(self._attributes)

    def _choose(
        self, names: tuple[str, ...], inherited: tuple[str, ...] = (), preset: Preset = NO_PRESET
    ) -> FieldMapping:
        shape = Shape(names + inherited)
        if preset is NO_PRESET:
            detected = (each for each in PRESETS.values() if shape.has(each.detect))
            preset = next(detected, NO_PRESET) if self.preset is NO_PRESET else self.preset
        fields, problem = self._fields(shape, preset)
        try:
            fleet = shape.resolve(self.settings.fleet_path, within=preset.within)
            records = () if inherited else shape.resolve(self.settings.records or preset.records)
            attributes, rules = self._attribute_fields(shape, preset), _rules(shape, preset)
            qualifiers = find_qualifiers(
                shape, fields, self._qualifier_paths(preset), preset.within
            )
            if problem and "_type" in names:
                rules += (Rule((("_type",),), _OWNTRACKS_OTHER_TYPES, False, None),)
            if problem and "lat" not in fields and _is_empty_delivery(names):
                rules += (Rule((("ResponseTimestamp",),), frozenset(), True, None),)
            if not (inherited or shape.has(preset.detect)):
                # A preset that was set by mistake must not quietly skip every record.
                rules = tuple(rule for rule in rules if rule.field)
        except AmbiguousFieldError as error:
            problem = RecordError(Reason.AMBIGUOUS_FIELD, f"{_both(error)} fit the same path.")
            fleet, records, attributes, rules, qualifiers = (), (), {}, (), {}
        step_s = self.settings.step_s or preset.step_s
        others = _other_names(shape, {**fields, FLEET: fleet}, preset)
        if self._all_fields:
            attributes = {name: ((name,),) for name in others}
        if fleet:
            attributes[FLEET] = fleet
        elif self.settings.fleet_path and not problem:
            cause = f"No field matches input.fleet = {quoted(self.settings.fleet_path)}."
            problem = RecordError(Reason.BAD_FLEET, cause)
        scale = re.search(r"e[5-7]$", segments(path_of(fields.get("lat", ())))[-1])
        return FieldMapping(
            preset,
            fields,
            attributes,
            rules,
            records,
            step_s,
            problem,
            qualifiers,
            Notation(None if self.settings.time else preset.time_format, scale and scale[0]),
            not self.settings.id and "?" in preset.id,
            others,
        )

    def _qualifier_paths(self, preset: Preset) -> dict[Qualifier, str]:
        settings = self.settings
        paths: dict[Qualifier, str] = {"accuracy": preset.accuracy}
        if settings.accuracy is not None:
            paths["accuracy"] = settings.accuracy
        if settings.valid is not None:
            paths |= {"valid": settings.valid, "invalid": "", "fix_status": ""}
        if settings.id:
            paths["spare_id"] = ""
        return paths

    def _fields(self, shape: Shape, preset: Preset) -> tuple[dict[str, Field], RecordError | None]:
        """An ambiguous role is there but empty, and a missing one is not there."""
        fields: dict[str, Field] = {}
        doubts = []
        for role in (*ROLES, "polyline"):
            path = getattr(self.settings, role) or getattr(preset, role)
            try:
                field = self._id_beside_fleet(shape, path, preset) if role == "id" else ()
                if field := field or shape.resolve(path, role, preset.within):
                    fields[role] = field
            except AmbiguousFieldError as error:
                fields[role] = ()
                if role in (*self._required, "polyline"):
                    doubts.append(f"{_both(error)} could be the {role}. Set input.{role} to one.")
        if any(parts[0].startswith(PARENT) for parts in fields.get("polyline", ())):
            del fields["polyline"]  # Each of the records would repeat all of its points.
        if "polyline" in fields:
            is_point = not self.settings.polyline and any(
                name.endswith(".0") for parts in fields.get("lon", ()) for name in parts
            )
            for role in ("polyline",) if is_point else ("lon", "lat"):
                fields.pop(role, None)
        if doubts:
            return fields, RecordError(Reason.AMBIGUOUS_FIELD, " ".join(doubts))
        return fields, self._missing(fields, shape.scalars(preset.within))

    def _id_beside_fleet(self, shape: Shape, path: str, preset: Preset) -> Field:
        """A fleet's field, such as `fleet_id` or `user`, is no rival of the object's."""
        if path != "?" or not (fleet := self.settings.fleet_path):
            return ()
        taken = {name for parts in shape.resolve(fleet, within=preset.within) for name in parts}
        others = Shape([name for name in shape.names if name not in taken])
        return others.resolve(path, "id", preset.within)

    def _missing(self, fields: dict[str, Field], names: Sequence[str]) -> RecordError | None:
        found = {*fields, *(("lon", "lat") if "polyline" in fields else ())}
        missing = [role for role in _MISSING if role in self._required and role not in found]
        causes = [
            f"No field matches input.{role} = {quoted(path)}."
            if (path := getattr(self.settings, role))
            else f"No field is named like the {_MISSING[role][1]}: set input.{role}."
            + _MISSING[role][2]
            for role in missing
        ]
        if not missing:
            return None
        if "lat" in missing and not self.settings.lat and (advice := _position_advice(names)):
            causes = [advice]
        return RecordError(_MISSING[missing[0]][0] if found else Reason.MALFORMED, " ".join(causes))

    def _attribute_fields(self, shape: Shape, preset: Preset) -> dict[str, Field]:
        found: dict[str, Field] = {}
        names = shape.scalars(preset.within)
        for name in sorted(names, key=lambda name: (name.startswith(PARENT), len(name), name)):
            if attribute := attribute_of(name):
                found.setdefault(attribute, ((name,),))
        for attribute, path in self._attributes.items():
            if field := shape.resolve(path, within=preset.within):
                found[attribute] = field
            elif attribute in ATTRIBUTES and path != attribute:
                found.pop(attribute, None)
        return dict(sorted(found.items()))


def quoted(text: str) -> str:
    """Users' text, safe for a terminal or a log."""
    return repr(text if len(text) <= 80 else text[:80] + "...")


def _both(error: AmbiguousFieldError) -> str:
    *others, last = map(quoted, error.args[:6])
    return f"{'Both' if len(others) == 1 else 'Each of'} {', '.join(others)} and {last}"


def _is_empty_delivery(names: Sequence[str]) -> bool:
    """SIRI's JSON form leaves out its list of vehicles when none is running."""
    return "ResponseTimestamp" in names and not any("Error" in name for name in names)


def _position_advice(names: Sequence[str]) -> str:
    if any(name.endswith(".scale") and f"{name[:-5]}value" in names for name in names):
        return "Numbers are in a binary form. In Debezium, set decimal.handling.mode=double."
    for name in best_named(names, [_PAIR_NAMES]):
        first, second = quoted(f"{name}.0"), quoted(f"{name}.1")
        return (
            f"No field is named like the latitude. If {quoted(name)} holds a latitude and then a "
            f"longitude, use --set input.lat={first} --set input.lon={second}. If the longitude "
            "is first, exchange the 0 and the 1."
        )
    return ""


def _other_names(shape: Shape, fields: dict[str, Field], preset: Preset) -> tuple[str, ...]:
    taken = {name for field in fields.values() for parts in field for name in parts}
    names = [name for name in shape.scalars(preset.within) if name not in taken]
    return tuple(dict.fromkeys([*object_names(names), *names]))[:_MAX_RIVALS]


def _rules(shape: Shape, preset: Preset) -> tuple[Rule, ...]:
    kinds = [(preset.keep, True, None), (preset.skip, False, None)]
    return tuple(
        Rule(shape.resolve(path), frozenset(map(str.lower, values)), wanted, reason)
        for rules, wanted, reason in [*kinds, (preset.no_fix, False, Reason.NO_FIX)]
        for path, values in rules.items()
    )
