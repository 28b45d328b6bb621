"""Checks by its values a field that was taken for the id by its name.

Names cannot tell a table's row number from an object's id, since both are called `id`. But an
object's id recurs, and its pings make a track. Where the chosen field's do not, the records are
read again with all of their fields, and each is tried as the id.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_engine.core.errors import InputError
from stream_engine.core.geo.sphere import distances_m, unit_vectors
from stream_engine.core.identity import strings
from stream_engine.core.pings import FLEET, Pings
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.times import US_PER_S
from stream_engine.feeds.fields.mapping import FieldMapping, Mapper, quoted
from stream_engine.feeds.fields.names import ROW_IDS, object_names, segments
from stream_engine.feeds.fields.paths import path_of
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.values.conversion import to_text
from stream_engine.feeds.values.date_order import count_votes
from stream_engine.feeds.values.marks import are_missing
from stream_engine.feeds.values.raw import RawPings
from stream_engine.feeds.values.validation import Validator

Read = Callable[[Mapper, Findings], Iterator[RawPings]]

MAX_SAMPLE_PINGS = 200_000
_MIN_PINGS = 4
_MIN_PINGS_WITHOUT_A_NAME = 6
_MIN_PINGS_TO_DECIDE = 20
_MAX_SPEED_M_S = 350
_MIN_STREAM_SPAN_US = 300 * US_PER_S
_GLANCE_PINGS = 5000
"""Most files show at their start that the id is sound."""
_MIN_COUNTED_ROWS, _MIN_COUNTED_SPAN_US = 100, 900 * US_PER_S
_ID, _WHOLE_FILE = "=id", "@file"
_BEFORE_FLEET = "\x1f"
_ALWAYS_NEW, _NO_TRACKS = "is new in every record", "makes no tracks"


class _Sample(NamedTuple):
    pings: pl.DataFrame
    """Each one's time and unit vector, and any fleet."""
    fields: pl.DataFrame
    """Each one's other fields as text, with the doubted one as `_ID`. With fleets, each value
    is followed by its fleet, so that those of two fleets never make one track."""

    @property
    def numbers(self) -> pl.Series:
        """The doubted ids. Null where one is no whole number."""
        return self.fields[_ID].str.replace(f"{_BEFORE_FLEET}.*", "").cast(pl.Int64, strict=False)


class FileIdCheck:
    """Decides once for all the files whose fields are mapped alike."""

    def __init__(self, mapper: Mapper, findings: Findings, decided: dict[str, str | None]) -> None:
        """`decided` has, by a mapping's description, the true id, or None if its own is sound."""
        self._mapper, self._findings, self._decided = mapper, findings, decided
        self._mappers: dict[str, Mapper] = {}

    def read(self, read: Read) -> Iterator[RawPings]:
        """With the field that does name the objects. Raises if that is for the user to choose."""
        mappings, inherited = self._findings.mappings.copy(), self._findings.inherited_times
        batches = read(self._mapper, self._findings)
        if (first := next(batches, None)) is None:
            return batches
        if (field := self._true_id(first, read)) is None:
            return chain([first], batches)
        if field not in self._mappers:
            self._mappers[field] = Mapper(self._mapper.settings.model_copy(update={"id": field}))
        self._findings.mappings, self._findings.inherited_times = mappings, inherited
        return read(self._mappers[field], self._findings)

    def _true_id(self, first: RawPings, read: Read) -> str | None:
        mapping, settings = first.mapping, self._mapper.settings
        if mapping is None or not mapping.is_id_guessed or settings.id_pattern:
            return None
        if mapping.description in self._decided:
            return self._decided[mapping.description]
        if not (kind := _fault(first, mapping, settings)):
            if _may_number_rows(mapping) and len(first.id) >= _MIN_PINGS_TO_DECIDE:
                self._decided[mapping.description] = None
            return None
        sample = _sample(read(Mapper(settings, all_fields=True), Findings(settings)), settings)
        name = quoted(path_of(mapping.fields["id"]))
        fault = f"The field {name} {kind}"
        keep = f" If each row is an object, set it to {name}." * (kind == _ALWAYS_NEW)
        if found := _counted_along(sample) if kind == _NO_TRACKS else _true_ids(sample):
            if len(found) > 1 or not object_names(found) or _is_scattered(sample, found[0]):
                raise InputError(f"{fault}. {_advice(found)}{keep}")
            self._findings.remarks.append(f"{fault}, so the id is {quoted(found[0])}.")
        elif kind == _ALWAYS_NEW and _counts_rows(sample):
            raise InputError(
                f"{fault}, as a row number is. Set input.id to the field that names the objects, "
                f"or to two as in operator+number.{keep}"
            )
        elif kind == _ALWAYS_NEW and _outlasts_one_look(sample):
            self._findings.remarks.append(
                f"{fault}, so each ping is an object of its own. If it is not, set input.id."
            )
        if found or len(sample.pings) >= _MIN_PINGS_TO_DECIDE:
            self._decided[mapping.description] = found[0] if found else None
        return self._decided.get(mapping.description)


class StreamIdCheck:
    """Watches a topic until its ids recur.

    Changing the id would make the pings depend on where a worker began to read, so a row number is
    refused instead. The refusal ends if the ids recur after all.
    """

    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self._mapper = Mapper(settings, all_fields=True)
        self._is_sound = False
        self._parts: list[_Sample] = []
        self._held = self._tried_at = 0
        self._problem: str | None = None

    def save(self) -> bool | str:
        """True once the ids are known to be sound, the problem if they are refused, else False."""
        return self._problem or self._is_sound

    def restore(self, verdict: bool | str) -> None:
        self._is_sound = verdict is True
        self._problem = verdict if isinstance(verdict, str) else None

    def problem(self, raw: RawPings, read: Callable[[Mapper], RawPings]) -> str | None:
        """Why these pings cannot be used. `read` decodes their records again."""
        mapping = raw.mapping
        if self._is_sound or not (mapping and mapping.other_names and _may_number_rows(mapping)):
            return None
        self._parts.append(_sample([read(self._mapper)], self._settings))
        self._held += len(self._parts[-1].pings)
        if self._held > 1.2 * self._tried_at:
            self._judge(_joined(self._parts), path_of(mapping.fields["id"]))
        return self._problem

    def _judge(self, sample: _Sample, name: str) -> None:
        if _recurs(sample.fields[_ID], sample.pings["time_us"]):
            self._is_sound, self._problem = True, None
        elif not self._problem and (found := _sure_ids(sample)):
            self._problem = f"The field {quoted(name)} {_ALWAYS_NEW}. {_advice(found)}"
        is_full = self._held > MAX_SAMPLE_PINGS
        self._is_sound |= is_full and not self._problem
        self._parts = [] if self._is_sound or is_full else [sample]
        self._held = self._tried_at = sum(len(part.pings) for part in self._parts)


def _sure_ids(sample: _Sample) -> list[str]:
    """On a topic no id recurs in the fleet's first round either, so more evidence is needed."""
    time_us = sample.pings["time_us"]
    if np.ptp(time_us.to_numpy()) < _MIN_STREAM_SPAN_US:
        return []
    found = [name for name in _true_ids(sample) if name != _WHOLE_FILE]
    numbers = sample.numbers
    order = pl.corr(numbers, time_us, method="spearman").fill_nan(0).fill_null(0)
    if not numbers.has_nulls() and pl.select(order).item() > 0.9:
        return found
    tracks = {name: _tracks(sample.pings, sample.fields[name]) for name in object_names(found)}
    return [name for name, each in tracks.items() if each.is_smooth and each.recurring > 0.8]


def _counts_rows(sample: _Sample) -> bool:
    """Whether the ids rise, or fall, from row to row."""
    numbers = sample.numbers
    if numbers.has_nulls() or not _outlasts_one_look(sample):
        return False
    rows = sample.pings.with_columns(number=numbers)
    steps = rows.select(pl.col("number").diff().over("fleet").drop_nulls()).to_series()
    return bool((steps > 0).all() or (steps < 0).all())


def _outlasts_one_look(sample: _Sample) -> bool:
    """In one look at a fleet, no id recurs."""
    if len(sample.pings) < _MIN_COUNTED_ROWS:
        return False
    earlier_us, later_us = np.percentile(sample.pings["time_us"].to_numpy(), (25, 75))
    return bool(later_us - earlier_us > _MIN_COUNTED_SPAN_US)


def _is_scattered(sample: _Sample, name: str) -> bool:
    """As the vehicles of one owner are, in a list of last positions."""
    is_large = len(sample.pings) >= _MIN_COUNTED_ROWS
    return is_large and not _tracks(sample.pings, sample.fields[name]).is_smooth


def _counted_along(sample: _Sample) -> list[str]:
    """The fields along whose tracks the id counts up, as the number of a point or a row does."""
    numbers = sample.numbers
    found = []
    for column in sample.fields.drop(_ID).get_columns():
        rows = pl.DataFrame({"id": column, "number": numbers, "time": sample.pings["time_us"]})
        steps = rows.sort("time").select(pl.col("number").diff().over("id")).to_series()
        if (steps > 0).sum() > 0.9 * steps.count():
            tracks = _tracks(sample.pings, column)
            found += [column.name] * (tracks.is_sound and tracks.is_smooth)
    return object_names(found) or found


def _advice(found: Sequence[str]) -> str:
    if list(found) == [_WHOLE_FILE]:
        return "The records look like one object's track. If so, use --set input.id=@file."
    return f"Set input.id to the field that names the objects: {' or '.join(map(quoted, found))}."


def _may_number_rows(mapping: FieldMapping) -> bool:
    name = path_of(mapping.fields.get("id", ()))
    return mapping.is_id_guessed and segments(name)[-1] in ROW_IDS


def _recurs(ids: pl.Series, times: pl.Series) -> bool:
    return ids.n_unique() < 0.9 * pl.DataFrame({"id": ids, "time": times}).n_unique()


def _fault(raw: RawPings, mapping: FieldMapping, settings: InputSettings) -> str:
    ids = to_text(raw.id.head(MAX_SAMPLE_PINGS))
    if len(ids) < _MIN_PINGS:
        return ""
    if are_missing(ids.gather_every(1 + len(ids) // 1000)).mean() > 0.5:
        return "" if "spare_id" in raw.qualifiers else "is mostly empty, or a placeholder like N/A"
    if mapping.other_names and ids[0] == ids[-1] and (ids == ids[0]).all():
        return "is the same in records of different objects"
    if not _may_number_rows(mapping):
        return ""
    sizes = (min(_GLANCE_PINGS, len(ids)), len(ids))
    objects = _in_fleets(ids, raw.attributes[FLEET]) if FLEET in raw.attributes else ids
    if not any(_recurs(objects.head(size), to_text(raw.time.head(size))) for size in sizes):
        return _ALWAYS_NEW
    if mapping.other_names and not ids.head(_GLANCE_PINGS).cast(pl.Int64, strict=False).has_nulls():
        fleets = {name: column for name, column in raw.attributes.items() if name == FLEET}
        sample = _sample([replace(raw, attributes=fleets)], settings)
        if len(sample.pings) >= _MIN_PINGS_TO_DECIDE:
            return "" if _tracks(sample.pings, sample.fields[_ID]).is_smooth else _NO_TRACKS
    return ""


def _sample(batches: Iterable[RawPings], settings: InputSettings) -> _Sample:
    """The first valid pings. Only the gaps between times matter, so any reading of them will do."""
    plain = settings.model_copy(update={"timezone": None, "only_fleet": None, "fleet": None})
    validator = Validator(plain, Findings(settings))
    parts: list[_Sample] = []
    for raw in batches:
        if validator.time_format is None and any(votes := count_votes([raw])):
            validator.time_format = "month_first" if votes.month_first else "day_first"
        anyone = pl.repeat("0", len(raw.id), eager=True)
        valid = validator.validate(
            replace(raw, id=anyone, attributes={**raw.attributes, _ID: raw.id}), 0
        )
        parts += map(_sample_of, valid.pings.unpacked_pieces())
        if sum(len(part.pings) for part in parts) >= MAX_SAMPLE_PINGS:
            break
    return _joined(parts)


def _sample_of(pings: Pings) -> _Sample:
    xyz = unit_vectors(np.array(pings.lon), np.array(pings.lat))
    fields = {
        name: pl.Series(strings(texts), dtype=pl.String) for name, texts in pings.attributes.items()
    }
    if (fleets := fields.pop(FLEET, None)) is not None:
        fields = {name: _in_fleets(column, fleets) for name, column in fields.items()}
    places = pl.DataFrame(xyz, list("xyz"), orient="row").with_columns(
        time_us=pl.Series(pings.time_us), fleet=pl.lit("") if fleets is None else fleets
    )
    return _Sample(places, pl.DataFrame(fields))


def _in_fleets(values: pl.Series, fleets: pl.Series) -> pl.Series:
    """What is missing stays so."""
    joined = values + _BEFORE_FLEET + to_text(fleets.head(len(values))).fill_null("")
    return values.zip_with(pl.Series(are_missing(values)), joined)


def _joined(parts: Sequence[_Sample]) -> _Sample:
    pings, fields = zip(*parts, strict=True)
    return _Sample(pl.concat(pings), pl.concat(fields, how="diagonal"))


def _true_ids(sample: _Sample) -> list[str]:
    """The fields that make tracks where the id does not. A fitting name needs less evidence."""
    if len(sample.pings) < _MIN_PINGS:
        return []
    own = _tracks(sample.pings, sample.fields[_ID])
    is_plausible = own.recurring > 0.1 and own.possible > 0.5
    if is_plausible and (own.is_smooth or len(sample.pings) < _MIN_PINGS_TO_DECIDE):
        return []
    others = {each.name: each for each in sample.fields.get_columns() if each.name != _ID}
    tracks = {name: _tracks(sample.pings, column) for name, column in others.items()}
    sound = [name for name, each in tracks.items() if each.is_sound]
    if is_plausible:  # Objects that report seldom could be one that goes to and fro.
        return object_names([name for name in sound if tracks[name].is_smooth])
    if (named := object_names(sound)) or len(sample.pings) < _MIN_PINGS_WITHOUT_A_NAME:
        return named
    whole = _tracks(sample.pings, pl.repeat("0", len(sample.pings), eager=True))
    if whole.is_sound and whole.is_smooth:
        return [_WHOLE_FILE]
    return [name for name in sound if tracks[name].is_smooth]


class _Tracks(NamedTuple):
    recurring: float
    """The share of the pings that follow another with the same id."""
    possible: float
    """The share of those that could have been reached from it."""
    is_smooth: bool
    """Whether such steps are much shorter than those between pings taken at random."""

    @property
    def is_sound(self) -> bool:
        return self.recurring >= 0.4 and self.possible > 0.9


def _tracks(pings: pl.DataFrame, ids: pl.Series) -> _Tracks:
    rows = pings.with_columns(id=ids).unique(maintain_order=True)
    total = len(rows)
    rows = rows.filter(~are_missing(rows["id"])).sort("id", "time_us", maintain_order=True)
    follows = np.flatnonzero(rows["id"].eq_missing(rows["id"].shift()).to_numpy())
    if not len(follows):
        return _Tracks(0, 0, is_smooth=False)
    xyz, time_us = rows.select("x", "y", "z").to_numpy(), rows["time_us"].to_numpy()
    step_m = distances_m(xyz[follows], xyz[follows - 1])
    reach_m = (time_us[follows] - time_us[follows - 1]) / US_PER_S * _MAX_SPEED_M_S
    one, other = np.random.default_rng(0).choice(len(xyz), (2, 1000))
    if rows["fleet"].n_unique() > 1:  # Fleets may be far apart, so a pair is of one.
        mixed = rows.with_row_index("row").sample(fraction=1, shuffle=True, seed=0)
        by_fleet = mixed.sort("fleet", maintain_order=True)["row"].to_numpy()
        one, other = by_fleet[one], by_fleet[one - 1]
    random_m = distances_m(xyz[one], xyz[other])
    is_smooth = bool(4 * np.median(step_m) < np.percentile(random_m, 75))
    return _Tracks(len(follows) / total, float((step_m <= reach_m).mean()), is_smooth)
