"""Finds, in files, the pings that a wrong clock has put years away from the rest.

An era is a run of days with no gap of two years. Archives do join recordings from different years,
so an era is rejected only with a sign that it is none: it would fall on the main era 1,024 weeks
later, it begins where a clock that was never set does, or it is a small part of the same files.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Bytes, Ints
from stream_engine.core.fleets import FLEET, MAX_FLEETS, rows_by_fleet
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.values.times import DAY_US

_GAP_DAYS = 730
_ROLLOVER_DAYS = 1024 * 7
_UNSET_CLOCKS = np.array(["1970-01-01", "1980-01-06", "1999-08-22", "2000-01-01", "2080-01-06"])
_SUSPECT_WEIGHT = 0.05
"""A suspect era is the main one only if it has twenty times the pings of any other."""
_MAX_FOLLOWED = 10 * MAX_FLEETS
"""With more names, input.fleet is a mistake, and nearly all of them will be rejected."""
_IN_1970 = (
    "All times are in 1970. Unless they count from the start of a recording, check input.time."
)
_ADVICE = {
    Reason.GPS_ROLLOVER: "They are 1,024 weeks old: the devices need a GPS rollover update.",
    Reason.BAD_TIME: "Check the devices' clocks. If the times are true, read those rows apart.",
}


class _Era(NamedTuple):
    first_day: int
    last_day: int
    pings: int
    sources: frozenset[int]

    def is_rollover_of(self, other: "_Era") -> bool:
        shifts = (_ROLLOVER_DAYS, 2 * _ROLLOVER_DAYS)
        return any(
            self.first_day + days <= other.last_day + 1
            and self.last_day + days >= other.first_day - 1
            for days in shifts
        )

    @property
    def is_of_an_unset_clock(self) -> bool:
        starts = _UNSET_CLOCKS.astype("datetime64[D]").astype(np.int64)
        return bool((np.abs(starts - self.first_day) <= 1).any())


class Eras:
    """Each fleet has its own."""

    def __init__(self) -> None:
        self._fleets: dict[str, _FleetEras] = {}
        self.strays: dict[str, _FleetEras] = {}
        """The fleets that have any."""

    def add(self, pings: Pings, source: int) -> None:
        for fleet, rows in _rows_by_fleet(pings):
            if fleet in self._fleets or len(self._fleets) < _MAX_FOLLOWED:
                self._fleets.setdefault(fleet, _FleetEras()).add(pings.time_us[rows], source)

    def absorb(self, other: "Eras") -> None:
        for fleet, eras in other._fleets.items():
            self._fleets.setdefault(fleet, _FleetEras()).absorb(eras)

    def decide(self, findings: Findings) -> None:
        """After all pings have been added."""
        for fleet, eras in sorted(self._fleets.items()):
            eras.decide(findings)
            if eras.strays:
                self.strays[fleet] = eras
        if found := [stray for eras in self.strays.values() for stray in eras.strays]:
            largest, reason = max(found, key=lambda stray: stray[0].pings)
            findings.remarks.append(
                f"Pings rejected for times years away from the rest: {self.stray_pings:,}, such as "
                f"on {np.datetime64(largest.first_day, 'D')}. {_ADVICE[reason]}"
            )

    @property
    def stray_pings(self) -> int:
        return sum(eras.stray_pings for eras in self.strays.values())

    @property
    def pings_by_fleet(self) -> dict[str, int]:
        """Without the strays."""
        return {fleet: eras.pings - eras.stray_pings for fleet, eras in self._fleets.items()}

    def reasons(self, pings: Pings) -> Bytes:
        """Why each is rejected, or 0."""
        reasons = np.zeros(len(pings), np.uint8)
        for fleet, rows in _rows_by_fleet(pings):
            if fleet in self.strays:
                reasons[rows] = self.strays[fleet].reasons(pings.time_us[rows])
        return reasons


def _rows_by_fleet(pings: Pings) -> Sequence[tuple[str, Ints | slice]]:
    if FLEET in pings.attributes:
        return rows_by_fleet(pings.attributes[FLEET])
    return [("", slice(None))]


class _FleetEras:
    def __init__(self) -> None:
        self._pings: Counter[int] = Counter()
        self._sources: dict[int, set[int]] = defaultdict(set)
        self.strays: list[tuple[_Era, Reason]] = []

    def add(self, time_us: Ints, source: int) -> None:
        if not len(time_us):
            return
        first, last = int(time_us.min()) // DAY_US, int(time_us.max()) // DAY_US
        counts = (
            np.bincount(time_us // DAY_US - first) if last > first else np.array([len(time_us)])
        )
        for day in np.flatnonzero(counts).tolist():
            self._pings[first + day] += int(counts[day])
            self._sources[first + day].add(source)

    def absorb(self, other: "_FleetEras") -> None:
        self._pings += other._pings
        for day, sources in other._sources.items():
            self._sources[day] |= sources

    def decide(self, findings: Findings) -> None:
        eras = self._eras()
        if len(eras) == 1 and eras[0].last_day < 365 and _IN_1970 not in findings.remarks:
            findings.remarks.append(_IN_1970)
        if len(eras) < 2:
            return

        def weight(era: _Era) -> float:
            is_suspect = era.is_of_an_unset_clock or any(map(era.is_rollover_of, eras))
            return era.pings * (_SUSPECT_WEIGHT if is_suspect else 1)

        main = max(eras, key=weight)
        eras.remove(main)
        is_dominant = main.pings > 3 * sum(era.pings for era in eras)
        for era in eras:
            days_apart = max(main.first_day - era.last_day, era.first_day - main.last_day)
            is_far = days_apart > 2 * (main.last_day - main.first_day)
            if era.is_rollover_of(main):
                self.strays.append((era, Reason.GPS_ROLLOVER))
            elif era.is_of_an_unset_clock or (
                is_dominant and is_far and era.sources & main.sources
            ):
                self.strays.append((era, Reason.BAD_TIME))
                cause = f"Times are years away from the rest. {_ADVICE[Reason.BAD_TIME]}"
                findings.note_cause(Reason.BAD_TIME, cause, era.pings)

    @property
    def pings(self) -> int:
        return self._pings.total()

    @property
    def stray_pings(self) -> int:
        return sum(era.pings for era, _ in self.strays)

    def reasons(self, time_us: Ints) -> Bytes:
        """Why each time is rejected, or 0."""
        reasons, days = np.zeros(len(time_us), np.uint8), time_us // DAY_US
        for era, reason in self.strays:
            reasons[(era.first_day <= days) & (days <= era.last_day)] = reason
        return reasons

    def _eras(self) -> list[_Era]:
        days = np.array(sorted(self._pings), np.int64)
        runs = np.split(days, np.flatnonzero(np.diff(days) > _GAP_DAYS) + 1)
        return [
            _Era(
                run[0],
                run[-1],
                sum(self._pings[day] for day in run),
                frozenset[int]().union(*(self._sources[day] for day in run)),
            )
            for run in map(np.ndarray.tolist, runs)
            if run
        ]
