"""Finds the pings in nested documents: JSON, and whatever else decodes to dicts and lists."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_engine.core.rejects import Reason
from stream_engine.core.times import US_PER_S
from stream_engine.feeds.fields.flattening import Flat, flatten, parse_json
from stream_engine.feeds.fields.mapping import FieldMapping, Mapper, Notation, Rule, quoted
from stream_engine.feeds.fields.names import LIST_MARK
from stream_engine.feeds.fields.paths import PARENT, ROLES, Field
from stream_engine.feeds.fields.presets import NO_PRESET, Preset
from stream_engine.feeds.fields.qualifiers import Qualifier
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.points import in_degrees, map_points
from stream_engine.feeds.limits import MAX_VALUE_CHARS, RecordError
from stream_engine.feeds.values.conversion import as_text, number_or_text_column, text_column
from stream_engine.feeds.values.marks import PLACEHOLDERS
from stream_engine.feeds.values.raw import RawPings
from stream_engine.feeds.values.times import TIME_OF_DAY

Outside = Callable[[str], object]
"""Gives the value of a name like `@key`, or None."""


class _Wrapper(NamedTuple):
    """What a ping inherits from the record around it."""

    values: Flat
    names: tuple[str, ...]
    preset: Preset
    shared: frozenset[str] = frozenset()
    """The values of the preset's `unique` field that several of the pings have."""


_BSON_TYPES = re.compile(r"(\.\$(date|number\w+))+$")
_NO_WRAPPER = _Wrapper({}, (), NO_PRESET)


class RowCollector:
    """Gathers one batch of raw rows, in the order of their records."""

    def __init__(self, mapper: Mapper, findings: Findings) -> None:
        self._mapper = mapper
        self._findings = findings
        self._records = 0
        self._clear()

    def _clear(self) -> None:
        self._columns: dict[str, list[Any]] = {role: [] for role in ROLES}
        self._attributes: dict[str, list[Any]] = {}
        self._qualifiers: dict[Qualifier, list[Any]] = {}
        self._notations: dict[Notation, list[int]] = {}
        self._offsets: list[int] = []
        self._delays_us: dict[int, range] = {}
        self._refused: list[tuple[Reason, int]] = []
        self._used: Counter[FieldMapping] = Counter()
        self.skipped = 0

    def __len__(self) -> int:
        return len(self._offsets) + len(self._refused)

    def add(self, document: object, offset: int | None, outside: Outside) -> None:
        """With no offset, the records are numbered from 1 as they come."""
        is_batch = isinstance(document, list) and any(
            isinstance(item, dict | list) for item in document
        )
        for item in document if isinstance(document, list) and is_batch else (document,):
            self._add(item, offset, outside, _NO_WRAPPER)

    def add_columns(
        self,
        mapping: FieldMapping,
        columns: Mapping[str, list[Any]],
        values_of: Callable[[Field], list[Any]],
        offsets: Sequence[int],
    ) -> None:
        for role, values in columns.items():
            if self._offsets:
                self._columns[role] += values
            else:
                self._columns[role] = values  # Most batches are one run, and need no copy.
        self._add_the_rest(mapping, values_of, offsets)
        self._used[mapping] += len(offsets)

    def refuse(self, error: RecordError, offset: int | None) -> None:
        self._findings.note_cause(error.reason, str(error))
        self._refused.append((error.reason, self._number(offset)))

    def take(self) -> RawPings:
        for mapping, records in self._used.items():
            self._findings.note_mapping(mapping, records)
        delay_us = np.zeros(len(self._offsets), np.int64)
        for start, delays in self._delays_us.items():
            delay_us[start : start + len(delays)] = delays
        raw = RawPings(
            text_column(self._columns["id"]),
            number_or_text_column(self._columns["time"]),
            number_or_text_column(self._columns["lon"]),
            number_or_text_column(self._columns["lat"]),
            np.frombuffer(array("q", self._offsets), np.int64),
            {
                name: text_column(self._filled(values))
                for name, values in sorted(self._attributes.items())
            },
            delay_us,
            self._refused,
            self.skipped,
            {
                kind: (text_column if kind == "spare_id" else number_or_text_column)(
                    self._filled(values)
                )
                for kind, values in self._qualifiers.items()
            },
            {notation: np.array(rows, np.int64) for notation, rows in self._notations.items()},
            max(self._used, key=self._used.__getitem__, default=None),
        )
        self._clear()
        return in_degrees(raw, self._mapper.settings.crs)

    def _number(self, offset: int | None) -> int:
        self._records += 1
        return self._records if offset is None else offset

    def _filled(self, column: list[Any]) -> list[Any]:
        column += [None] * (len(self._offsets) - len(column))
        return column

    def _add_the_rest(
        self, mapping: FieldMapping, values_of: Callable[[Field], list[Any]], offsets: Sequence[int]
    ) -> None:
        """Completes the rows whose id, time and position have been added."""
        for name, field in mapping.attributes.items():
            self._filled(self._attributes.setdefault(name, [])).extend(values_of(field))
        for kind, field in mapping.qualifiers.items():
            self._filled(self._qualifiers.setdefault(kind, [])).extend(values_of(field))
        start = len(self._offsets)
        self._offsets += offsets
        if any(mapping.notation):
            rows = self._notations.setdefault(mapping.notation, [])
            rows += range(start, len(self._offsets))

    def _add(self, record: object, offset: int | None, outside: Outside, around: _Wrapper) -> None:
        try:
            flat = flatten(record, self._mapper.settings.columns)
            mapping = self._mapper.choose(tuple(flat), around.names, around.preset)
            if mapping.problem and (unpacked := _with_row_parsed(flat, mapping.preset)):
                flat = unpacked
                mapping = self._mapper.choose(tuple(flat), around.names, around.preset)
            inner = _inner_records(flat, mapping)
            if inner is None:
                if mapping.problem and not mapping.fields.get("lon"):
                    mapping = map_points(flat, self._mapper, around.names, around.preset) or mapping
                if around.shared and as_text(flat.get(around.preset.unique)) in around.shared:
                    flat[around.preset.unique] = None
                for name in mapping.names:
                    if name not in flat:
                        flat[name] = _from_outside(name, outside, around, mapping.preset)
                self.add_flat(flat, mapping, offset)
                return
        except RecordError as error:
            self.refuse(error, offset)
            return
        self.skipped += not inner
        values = {PARENT + name: value for name, value in flat.items()}
        preset = mapping.preset if mapping.records else NO_PRESET
        wrapper = _Wrapper(values, tuple(values), preset, _shared_values(inner, preset.unique))
        for item in inner:
            self._add(item, offset, outside, wrapper)

    def add_flat(self, flat: Flat, mapping: FieldMapping, offset: int | None) -> None:
        """Add one record that has a value for each of the mapping's names, or raise."""
        for rule in mapping.rules:
            if not _passes(flat, rule):
                number = self._number(offset)
                if rule.reason:
                    self._refused.append((rule.reason, number))
                self.skipped += not rule.reason
                return
        if mapping.problem:
            if flat and mapping.problem.reason not in self._findings.examples:
                self._findings.examples[mapping.problem.reason] = f"The fields are {listing(flat)}."
            raise RecordError(mapping.problem.reason, str(mapping.problem))
        row = {role: _value(flat, field, role) for role, field in mapping.fields.items()}
        if bool in map(type, row.values()):
            row = {role: _unless_bool(value) for role, value in row.items()}
        if mapping.preset.id_aliases and not self._mapper.settings.id:
            first, slash, rest = (as_text(row.get("id")) or "").partition("/")
            row["id"] = mapping.preset.id_aliases.get(first, first) + slash + rest
        if len(times := mapping.fields.get("time", ())) > 1 and times[-1][0].startswith(PARENT):
            self._findings.inherited_times += _value(flat, times[:-1]) in (None, 0, "0")
        if "polyline" in row:
            count = self._add_points(row, mapping.step_s)
        else:
            count = 1
            for role, column in self._columns.items():
                column.append(row.get(role))
        offsets = [self._number(offset)] * count
        if mapping.attributes or mapping.qualifiers or any(mapping.notation):
            self._add_the_rest(mapping, lambda field: [_value(flat, field)] * count, offsets)
        else:
            self._offsets += offsets
        self._used[mapping] += 1

    def _add_points(self, row: Mapping[str, Any], step_s: float | None) -> int:
        line, time = row["polyline"], row.get("time")
        line = parse_json(line) if isinstance(line, str) else line
        if not isinstance(line, list):
            raise RecordError(Reason.BAD_POSITION, "The polyline is no list of [lon, lat].")
        if line and isinstance(line[0], list) and line[0] and isinstance(line[0][0], list):
            line, time = _chained(line), _chained(time) if isinstance(time, list) else time
        if not (isinstance(time, list) and len(time) == len(line)):
            if step_s:
                step_us = max(1, round(step_s * US_PER_S))
                self._delays_us[len(self._offsets)] = range(0, len(line) * step_us, step_us)
            else:
                cause = "A line needs a time for each point, or a start time and input.step_s."
                self._findings.note_cause(Reason.BAD_TIME, cause, len(line))
            time = [time if step_s else None] * len(line)
        points = [
            each if isinstance(each, list) and len(each) > 1 else (None, None) for each in line
        ]
        self._columns["id"] += [row.get("id")] * len(points)
        self._columns["time"] += map(_unless_bool, time)
        self._columns["lon"] += [_unless_bool(point[0]) for point in points]
        self._columns["lat"] += [_unless_bool(point[1]) for point in points]
        self.skipped += not points
        return len(points)


def listing(names: Sequence[str] | Flat) -> str:
    shown = [quoted(name.removesuffix(LIST_MARK)) for name in list(names)[:30]]
    return ", ".join(shown) + (", ..." if len(names) > len(shown) else "")


def _passes(flat: Flat, rule: Rule) -> bool:
    text = (as_text(_value(flat, rule.field)) or "").replace("\xa0", " ")
    return (text.strip().lower() in rule.values) == rule.wanted


def _chained(parts: list[Any]) -> list[Any]:
    return [item for part in parts for item in (part if isinstance(part, list) else [None])]


def _value(flat: Flat, field: Field, role: str = "") -> Any:
    for names in field:
        if role == "polyline":
            value = flat[names[0]]
        elif len(names) == 1:
            value = _bounded(flat[names[0]])
        else:
            value = _joined([_bounded(flat[name]) for name in names], role)
        if value is not None and value != "" and (names is field[-1] or not _is_unset(value, role)):
            return value
    return None


def _is_unset(value: Any, role: str) -> bool:
    if role == "time":
        return value in (0, "0")  # As protobuf writes a missing one.
    return role == "id" and type(value) is str and value in PLACEHOLDERS


def _from_outside(name: str, outside: Outside, around: _Wrapper, preset: Preset) -> object:
    if name[0] != "@":
        return around.values[name]
    kind, _, part = name.partition(".")
    if kind != "@topic":
        return outside(name)
    texts = outside("@texts")  # Bridges put the MQTT topic in the key, or in a header of any name.
    for text in texts if isinstance(texts, list) and preset.topic else ():
        if match := re.search(preset.topic, as_text(_bounded(text)) or ""):
            return match.groupdict().get(part)
    return None


def _shared_values(records: list[Any], path: str) -> frozenset[str]:
    if not path:
        return frozenset()
    for key in path.split("."):
        records = [record.get(key) for record in records if isinstance(record, dict)]
    counts = Counter(map(as_text, records))
    return frozenset(value for value, count in counts.items() if value and count > 1)


def _with_row_parsed(flat: Flat, preset: Preset) -> Flat | None:
    """Debezium gives a MongoDB document as JSON text, with some values wrapped in their type."""
    for name in preset.within.split("|"):
        if isinstance(text := flat.get(name), str) and text.startswith("{"):
            row = flatten({name: parse_json(text)}, ())
            rest = {key: value for key, value in flat.items() if key != name}
            return rest | {_BSON_TYPES.sub("", key): value for key, value in row.items()}
    return None


def _unless_bool(value: Any) -> Any:
    return None if type(value) is bool else value


def _bounded(value: Any) -> Any:
    """One value can be copied into many rows. Cut so, it is still too long to be valid."""
    return value[: MAX_VALUE_CHARS + 1] if type(value) in (str, bytes) else value


def _joined(values: list[Any], role: str) -> str | None:
    texts = [as_text(value) or "" for value in values]
    if role == "time" and not re.match(TIME_OF_DAY, texts[-1]):
        return texts[-1]  # It is more than a time of day, and needs no date.
    return (" " if role == "time" else "/").join(texts) if all(texts) else None


def _inner_records(flat: Flat, mapping: FieldMapping) -> list[Any] | None:
    """The pings that a record wraps. None when it is no wrapper."""
    if mapping.records:
        inner = flat.get(mapping.records[0][0]) or []
        if not isinstance(inner, list):
            raise RecordError(Reason.MALFORMED, "The field that input.records names is no list.")
        return inner
    if mapping.preset.within or mapping.fields.keys() & {"lon", "lat", "polyline"}:
        return None
    if any(not _passes(flat, rule) for rule in mapping.rules if rule.field == (("_type",),)):
        return None
    lists = {name: value for name, value in flat.items() if isinstance(value, list)}
    filled = [name for name, items in lists.items() if any(isinstance(i, dict) for i in items)]
    if len(filled) > 1:
        cause = f"Each of {listing(filled)} could hold the pings. Set input.records to one."
        raise RecordError(Reason.AMBIGUOUS_FIELD, cause)
    if filled:
        return lists[filled[0]]
    return [] if lists and "id" not in mapping.fields and not any(lists.values()) else None
