"""Reads inputs one after another, and keeps count of all but their valid pings."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stream_engine.core.errors import InputError
from stream_engine.core.fleets import MAX_FLEETS, rows_by_fleet
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings.input import InputSettings
from stream_engine.feeds.eras import Eras
from stream_engine.feeds.fields.mapping import Mapper, quoted
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.frames import NoPositionsError
from stream_engine.feeds.object_ids import FileIdCheck
from stream_engine.feeds.values.date_order import count_votes, decide_order, refuse_serial_dates
from stream_engine.feeds.values.raw import RawPings
from stream_engine.feeds.values.times import day_month_votes
from stream_engine.feeds.values.validation import DAY_MONTH_ADVICE, Validator

_MAX_NOTES_ON_FILES = 5
_HOPELESS_REJECTS = 200_000
"""With so many rejects and no ping yet, the rest of the input is not read."""


class Input(NamedTuple):
    path: Path
    read: Callable[[Mapper, Findings], Iterator[RawPings]]
    is_named: bool = True
    size_bytes: int = 0


class Reading:
    """What some of the inputs have shown."""

    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self.findings = Findings(settings)
        self.eras = Eras()
        self.pings = self.skipped = 0
        self.rejected = Counter[Reason]()
        self.rejected_by_fleet: dict[str, Counter[Reason]] = {}
        """Of the first so many. Those of no known fleet are under ""."""
        self.left_out: list[str] = []
        self.poor_files: list[tuple[Path, int, Counter[Reason]]] = []
        """Those with more rejects than pings, and how many of each."""
        self.id_fields: dict[str, str | None] = {}
        """As in `FileIdCheck`."""
        self.day_month_order: str | None = None
        """That of all files together, once one of them has needed it."""
        self.notes: list[str] = []
        """Lines for a summary."""

    @property
    def total(self) -> int:
        """The number of valid pings."""
        return self.pings - self.eras.stray_pings

    def count_rejects(self, rejects: Rejects) -> None:
        self.rejected += rejects.counts()
        for fleet, rows in rows_by_fleet(rejects.fleets):
            if fleet in self.rejected_by_fleet or len(self.rejected_by_fleet) <= MAX_FLEETS:
                self.rejected_by_fleet.setdefault(fleet, Counter()).update(rejects[rows].counts())

    def sequel(self) -> "Reading":
        """An empty one for later inputs, with what has been decided for all."""
        sequel = Reading(self._settings)
        sequel.id_fields, sequel.day_month_order = self.id_fields.copy(), self.day_month_order
        return sequel

    def absorb(self, later: "Reading") -> None:
        self.findings.absorb(later.findings)
        self.eras.absorb(later.eras)
        self.pings += later.pings
        self.skipped += later.skipped
        self.rejected += later.rejected
        for fleet, rejected in later.rejected_by_fleet.items():
            self.rejected_by_fleet.setdefault(fleet, Counter()).update(rejected)
        self.left_out += later.left_out
        self.poor_files += later.poor_files
        self.id_fields = later.id_fields | self.id_fields
        self.day_month_order = self.day_month_order or later.day_month_order

    def conclude(self) -> None:
        """After the last input. The caller then adds the eras' strays to `rejected`."""
        for path, taken, rejected in self.poor_files:
            diagnosis = self.findings.diagnose(taken, rejected)
            if diagnosis and len(self.notes) < _MAX_NOTES_ON_FILES:
                self.notes.append(f"In {quoted(str(path))}: {diagnosis}")
        if self.left_out:
            self.notes.append(f"Files left out: {len(self.left_out):,}. {self.left_out[0]}")
        self.eras.decide(self.findings)
        self.notes += self.findings.notes(self.pings + self.rejected.total(), self.skipped)
        if self._has_sound_fleet_among_others():
            poor = self._poor_fleets()
            self.notes += poor[:_MAX_NOTES_ON_FILES]
            if more := len(poor[_MAX_NOTES_ON_FILES:]):
                self.notes.append(f"Further fleets that are mostly rejected: {more:,}.")
        if len(self.eras.pings_by_fleet) > MAX_FLEETS:
            self.notes.append(self.findings.cause(Reason.TOO_MANY_FLEETS, 0))

    def _poor_fleets(self) -> list[str]:
        """Those with the most rejects first."""
        taken, notes = self.eras.pings_by_fleet | {"": self.total}, []
        by_size = sorted(self.rejected_by_fleet.items(), key=lambda each: -each[1].total())
        for fleet, rejected in by_size:
            if diagnosis := self.findings.diagnose(taken.get(fleet, 0), rejected):
                notes.append(f"Fleet {fleet!r}: {diagnosis}" if fleet else diagnosis)
        return notes

    def _has_sound_fleet_among_others(self) -> bool:
        """Then the settings fit, and the faults of other fleets must not stop this one."""
        return bool(self._settings.fleet and not self._settings.only_fleet) and any(
            not self.findings.diagnose(taken, self.rejected_by_fleet.get(fleet, Counter()))
            for fleet, taken in self.eras.pings_by_fleet.items()
        )

    def diagnose(self, accepted: int, rejected: Counter[Reason]) -> str | None:
        """The likely cause if most input is rejected, counting the engine's own rejects too."""
        diagnosis = self.findings.diagnose(accepted, rejected)
        if diagnosis is None or self._has_sound_fleet_among_others():
            return None
        reason = rejected.most_common(1)[0][0]
        return f"{diagnosis} {self.findings.examples.get(reason, '')}".rstrip()

    def require_usable(self) -> None:
        if diagnosis := self.diagnose(self.total, self.rejected):
            raise InputError(diagnosis)
        if not self.total and self.findings.of_other_fleets:
            raise InputError(
                f"The input has no pings of the fleet {self._settings.only_fleet!r}. "
                "`stream-engine inspect` without --fleet lists its fleets."
            )
        if not self.total:
            raise InputError(" ".join(["The input holds no pings.", *self.notes]))
        for name in Mapper(self._settings).asked_attributes:
            if name not in self.findings.attributes:
                raise InputError(f"Setting input.attributes: no field matches {quoted(name)}.")
        for name in {"valid", "accuracy"} - self.findings.qualifiers:
            if path := getattr(self._settings, name):
                raise InputError(f"Setting input.{name}: no field matches {quoted(path)}.")


class Reader:
    def __init__(self, inputs: Sequence[Input], settings: InputSettings, reading: Reading) -> None:
        self._inputs, self._settings, self._reading = inputs, settings, reading
        self._mapper = Mapper(settings)
        self._id_check = FileIdCheck(self._mapper, reading.findings, reading.id_fields)

    def batches(self, sources: range) -> Iterator[tuple[Pings, Rejects]]:
        """Of the inputs with those numbers, in the order of their rows."""
        reading = self._reading
        for source in sources:
            try:
                for batch in self._read(source):
                    yield batch
                    # A fleet's own rejects say nothing of the fleets that are still to come.
                    rejected = reading.rejected_by_fleet.get("", Counter())
                    unread = rejected.keys() - {Reason.OUTSIDE_AREA, Reason.NO_FIX}
                    has_none = sources.start == 0 and not reading.pings
                    if has_none and sum(rejected[r] for r in unread) > _HOPELESS_REJECTS:
                        reading.require_usable()
            except NoPositionsError as error:
                if self._inputs[source].is_named:
                    raise
                reading.left_out.append(str(error))

    def _read(self, source: int) -> Iterator[tuple[Pings, Rejects]]:
        each, reading = self._inputs[source], self._reading
        validator = Validator(self._settings, reading.findings)
        taken, rejected = 0, Counter[Reason]()
        for index, raw in enumerate(self._id_check.read(each.read)):
            if validator.time_format is None:
                if index == 0:
                    refuse_serial_dates(raw.time)
                votes = day_month_votes(raw.time.gather_every(1 + len(raw.time) // 1000))
                is_known = any(notation.time_format for notation in raw.notations)
                if any(votes) and (votes.month_first or not is_known):
                    validator.time_format = self._day_month_order(each)
            pings, rejects, skipped = validator.validate(raw, source)
            reading.eras.add(pings, source)
            reading.skipped += skipped
            reading.pings += len(pings)
            reading.count_rejects(rejects)
            taken += len(pings)
            rejected += rejects.counts()
            yield pings, rejects
        if rejected.total() > taken and len(self._inputs) > 1:
            reading.poor_files.append((each.path, taken, rejected))

    def _day_month_order(self, each: Input) -> str:
        """By the file's own dates or else, as with a file for each day, by those of all files."""
        order, reading = self._order_in([each]), self._reading
        if order is None and len(self._inputs) > 1:
            order = reading.day_month_order or self._order_in(self._inputs)
            reading.day_month_order = order
        if order is None:
            raise InputError(f"No day in {each.path} is over 12. {DAY_MONTH_ADVICE}")
        return order

    def _order_in(self, inputs: Sequence[Input]) -> str | None:
        def batches() -> Iterator[RawPings]:
            for each in inputs:
                try:
                    yield from each.read(self._mapper, Findings(self._settings))
                except NoPositionsError:
                    continue

        return decide_order(count_votes(batches()))
