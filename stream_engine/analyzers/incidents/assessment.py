"""The assessment of a group: by its zone's rule if one applies, and else by the routine."""

from collections.abc import Sequence
from datetime import datetime
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.gatherings.settings import CrowdSettings, GatheringSettings
from stream_engine.analyzers.incidents.census import Census, Members
from stream_engine.analyzers.incidents.events import Assessment
from stream_engine.analyzers.incidents.groups import ObjectSets
from stream_engine.analyzers.incidents.routine import Usual
from stream_engine.analyzers.incidents.settings import IncidentSettings
from stream_engine.core.arrays import Floats, Ints
from stream_engine.core.settings import Settings
from stream_engine.core.zones.lookup import Ruling, Zones


class Verdict(IntEnum):
    """What the routine says. An incident of several groups takes the highest of its large ones."""

    ROUTINE = 0
    ELEVATED = 1
    """Too small to become unusual, and too large to stop being so."""
    UNKNOWN = 2
    UNUSUAL = 3


class Observation(NamedTuple):
    """What one tick shows of an incident."""

    xyz: Floats
    staying: int
    expected_size: int | None
    verdict: int
    ruling: Ruling
    members: Members
    score: float = 1.0


class Assessor:
    def __init__(self, settings: Settings, zones: Zones) -> None:
        self.zones = zones
        self._ratio = settings[IncidentSettings].unusual_ratio
        self.open_size = settings[CrowdSettings].min_size
        # Where nothing is usual, the least group that can open an incident must be unusual.
        self._margin = min(settings[GatheringSettings].min_participators, self.open_size) - 1

    def verdicts(self, sets: ObjectSets, usual: Usual) -> Ints:
        staying = sets.staying
        if not usual.days:
            return np.full(len(staying), Verdict.UNKNOWN)
        routine = usual.routine_staying
        is_unknown = (routine < 0) | (staying > self._limit(routine))
        verdicts = (2 * staying > routine + self._limit(routine)).astype(np.int64)
        verdicts[is_unknown] = Verdict.UNKNOWN
        verdicts[staying > self._limit(usual.possible_staying)] = Verdict.UNUSUAL
        verdicts[(routine >= 0) & (sets.size <= usual.size)] = Verdict.ROUTINE
        return verdicts

    def scores(self, sets: ObjectSets, usual: Usual) -> Floats:
        """Those who stay, as a share of the fewest who would be unusual."""
        fewest = self._limit(usual.possible_staying) + 1 if usual.days else self.open_size
        return np.asarray(sets.staying / np.maximum(fewest, self._margin + 1))

    def _limit(self, staying: Ints) -> Ints:
        return (self._ratio * staying).astype(np.int64) + self._margin


class Observer:
    """One tick's groups, or its young crowds, with what the routine and the zones say of them."""

    def __init__(
        self,
        sets: ObjectSets,
        usual: Usual,
        assessor: Assessor,
        local: datetime,
        census: Census,
    ) -> None:
        self.sets, self._assessor = sets, assessor
        self._local, self._census = local, census
        self._spans = [slice(*ends) for ends in pairwise((0, *np.cumsum(sets.size).tolist()))]
        self._staying = sets.staying.tolist()
        self._verdicts = assessor.verdicts(sets, usual).tolist()
        self._scores = assessor.scores(sets, usual).tolist()
        self._expected = usual.size.tolist() if usual.days else None

    def observe(self, numbers: Sequence[int]) -> Observation:
        """Of these sets, taken as one."""
        spans = [self._spans[number] for number in numbers]
        xyz = np.concatenate([self.sets.xyz[span] for span in spans])
        keys = np.concatenate([self.sets.key[span] for span in spans])
        # A handful who stay beside a depot do not make the depot unusual.
        large = min(self._assessor.open_size, max(self._staying[number] for number in numbers))
        return Observation(
            xyz,
            sum(self._staying[number] for number in numbers),
            sum(self._expected[number] for number in numbers) if self._expected else None,
            max(self._verdicts[number] for number in numbers if self._staying[number] >= large),
            self._assessor.zones.ruling(xyz, self._local),
            self._census.members(keys),
            max(self._scores[number] for number in numbers),
        )


def assess(verdict: int, ruling: Ruling, size: int, before: Assessment | None) -> Assessment:
    """What it would be called now. A gap in the routine's knowledge undoes no assessment."""
    if ruling.capacity is not None and size > ruling.capacity:
        return "unusual"
    if ruling.mute:
        return "muted"
    if ruling.capacity is not None:
        return "routine"
    if verdict == Verdict.UNUSUAL or (before == "unusual" and verdict != Verdict.ROUTINE):
        return "unusual"
    return "learning" if verdict == Verdict.UNKNOWN and before != "routine" else "routine"
