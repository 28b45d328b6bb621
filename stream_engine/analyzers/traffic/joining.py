"""Joins signals into disruptions, so that one event has one id however it spreads.

A disruption's *core* is the cells of its leading kind: the closed street, and not its detours. A
signal is part of it if it is within reach of core cells that have just had a signal, or back at
the core or at cells that had its kind. So a detour does not pass it on to the next event. Only a
disruption that has spread widely, like a race across town, also takes in new signals well beyond
its edge.

A signal of full strength opens one where there is none, and merges those that reach it into the
oldest. A weaker one only keeps cells open. A disruption ends when all its cells have gone without a
signal for their kind's time.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from stream_engine.analyzers.traffic.cells import centers_of
from stream_engine.analyzers.traffic.disruption import Disruption
from stream_engine.analyzers.traffic.scale import HOUR_S, REACH_CELLS, Scale
from stream_engine.analyzers.traffic.signals import KINDS, Facts, Kind, Signal
from stream_engine.core.arrays import Bools, Floats, Ints, Keys
from stream_engine.core.geo.proximity import any_pair_within
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, chord_within
from stream_engine.core.identity import strings
from stream_engine.core.state import State, pack, unpack

MAX_OPEN = 256
"""Past it, new disruptions wait for room, the strongest first."""
MAX_CELLS_EACH = 2048
"""Past it, the cells longest without a signal go."""
MAX_MERGED = 64
"""The ids that one disruption lists. Past it, the earliest go."""

_NO_FACTS = Facts(0, 0, 0, 0)
_REACH_RADII, _MAX_REACH_CELLS = 1.5, 40
"""Beyond the edge of all its fresh cells, by their own radius."""
_REACH_S = 1800
_RETURN_CELLS = 4
_HOLD_S: dict[Kind, int] = {
    "surge": 4 * HOUR_S,  # Those who came to a match or a concert leave hours later.
    "slowdown": HOUR_S // 2,
    "closure": HOUR_S,
    "stall": HOUR_S // 2,
}
_HOLDS_S = np.array([_HOLD_S[kind] for kind in KINDS])


@dataclass
class _Open:
    id: str
    start_s: int
    last_seen_s: int = 0
    peak: int = 0
    facts: Facts = _NO_FACTS
    scores: Floats = field(default_factory=lambda: np.zeros(len(KINDS)))
    """The highest of each kind."""
    cells: Keys = field(default_factory=lambda: np.empty(0, np.uint64))
    times_s: Ints = field(default_factory=lambda: np.empty((0, len(KINDS)), np.int64))
    """For each cell and kind, the time of the last signal, or 0."""
    merged_from: tuple[str, ...] = ()
    standing: tuple[int, ...] = ()
    """Of this tick alone, and so not stored."""

    def lead(self) -> tuple[int, float]:
        """The index of its kind, and that kind's score."""
        kind = int(np.flatnonzero(self.scores >= 1).max(initial=0))
        return kind, float(self.scores[kind])

    def is_core(self) -> Bools:
        """The core stays as it last was while other cells keep the disruption open."""
        kind = self.lead()[0]
        times_s = self.times_s[:, kind]
        return np.asarray(times_s >= times_s.max() - _HOLDS_S[kind])


class Joiner:
    def __init__(self, scale: Scale, limits_hit: Counter[str]) -> None:
        self._scale, self._limits_hit = scale, limits_hit
        self._holds_s = np.maximum(_HOLDS_S, scale.memory_s)
        self._reach_s = max(_REACH_S, scale.memory_s)
        self._open: list[_Open] = []
        """The oldest first."""

    def advance(self, time_s: int, signals: list[Signal]) -> list[Disruption]:
        self._open = [each for each in self._open if self._is_held(each, time_s).any()]
        for each in self._open:
            each.standing = ()
            is_kept = self._is_held(each, time_s) | each.is_core()
            each.cells, each.times_s = each.cells[is_kept], each.times_s[is_kept]
        for signal in sorted(signals, key=lambda signal: -signal.score):
            xyz = self._xyz(signal.cells)
            near = [each for each in self._open if self._reaches(each, time_s, xyz)]
            if signal.kind == "surge":  # Two causes whose detours meet are still two events.
                near = [each for each in near if each.lead()[0]][:1] or near
            near = near or [each for each in self._open if self._had(each, signal.kind, xyz)][:1]
            near = near or [each for each in self._open if self._spans(each, time_s, xyz)][:1]
            if signal.score >= 1:
                near = near or self._opened(time_s, signal)
                for other in near[1:]:
                    self._merge(near[0], other)
            if near:
                self._add(near[0], time_s, signal)
        return [self._reported(each) for each in self._open]

    def clear(self) -> None:
        self._open = []

    def _xyz(self, cells: Keys) -> Floats:
        return centers_of(cells, self._scale.cell_m)

    def _is_held(self, own: _Open, time_s: int) -> Bools:
        return np.asarray((own.times_s + self._holds_s >= time_s).any(axis=1))

    def _reaches(self, own: _Open, time_s: int, xyz: Floats) -> bool:
        is_fresh = time_s - own.times_s[:, own.lead()[0]] <= self._reach_s
        return self._is_within(REACH_CELLS, own.cells[is_fresh], xyz)

    def _spans(self, own: _Open, time_s: int, xyz: Floats) -> bool:
        cells = own.cells[time_s - own.times_s.max(axis=1) <= self._reach_s]
        if not len(cells):
            return False
        own_xyz = self._xyz(cells)
        radius_m = np.linalg.norm(own_xyz - own_xyz.mean(axis=0), axis=1).max() * EARTH_RADIUS_M
        reach_cells = min(_REACH_RADII * radius_m / self._scale.cell_m, _MAX_REACH_CELLS)
        return self._is_within(reach_cells, cells, xyz)

    def _had(self, own: _Open, kind: Kind, xyz: Floats) -> bool:
        was_there = own.is_core() | (own.times_s[:, KINDS.index(kind)] > 0)
        return self._is_within(_RETURN_CELLS, own.cells[was_there], xyz)

    def _is_within(self, reach_cells: float, cells: Keys, xyz: Floats) -> bool:
        chord = chord_within(reach_cells * self._scale.cell_m)
        return bool(len(cells)) and any_pair_within(xyz, self._xyz(cells), chord**2)

    def _opened(self, time_s: int, signal: Signal) -> list[_Open]:
        if len(self._open) >= MAX_OPEN:
            self._limits_hit["traffic.disruptions"] += 1
            return []
        start_s = time_s - round(signal.facts.window_s)
        self._open.append(_Open(f"{time_s}-{int(signal.cells[0]):x}", start_s))
        return self._open[-1:]

    def _add(self, own: _Open, time_s: int, signal: Signal) -> None:
        kind = KINDS.index(signal.kind)
        if signal.score >= 1 and (kind, signal.score) > own.lead():
            own.peak, own.facts = int(signal.cells[0]), signal.facts
        own.scores[kind], own.last_seen_s = max(own.scores[kind], signal.score), time_s
        own.standing += signal.standing
        cells = signal.cells
        if signal.score < 1:
            cells = cells[np.isin(cells, own.cells)]
        times_s = np.zeros((len(cells), len(KINDS)), np.int64)
        times_s[:, kind] = time_s
        self._cover(own, cells, times_s)

    def _merge(self, own: _Open, other: _Open) -> None:
        if other.lead() > own.lead():
            own.peak, own.facts = other.peak, other.facts
        own.start_s = min(own.start_s, other.start_s)
        own.scores = np.maximum(own.scores, other.scores)
        own.standing += other.standing
        merged = (*own.merged_from, *other.merged_from, other.id)
        if len(merged) > MAX_MERGED:
            self._limits_hit["traffic.merged_ids"] += 1
        own.merged_from = merged[-MAX_MERGED:]
        self._cover(own, other.cells, other.times_s)
        self._open = [each for each in self._open if each is not other]

    def _cover(self, own: _Open, cells: Keys, times_s: Ints) -> None:
        cells, rank = np.unique(np.append(own.cells, cells), return_inverse=True)
        latest_s = np.zeros((len(cells), len(KINDS)), np.int64)
        np.maximum.at(latest_s, rank, np.vstack((own.times_s, times_s)))
        if len(cells) > MAX_CELLS_EACH:
            self._limits_hit["traffic.disruption_cells"] += 1
        rows = np.argsort(-latest_s.max(axis=1), kind="stable")[:MAX_CELLS_EACH]
        own.cells, own.times_s = cells[rows], latest_s[rows]

    def _reported(self, own: _Open) -> Disruption:
        kinds = tuple(KINDS[kind] for kind in np.flatnonzero(own.scores >= 1)[::-1])
        return Disruption(
            own.id,
            kinds[0],
            kinds,
            own.start_s,
            own.last_seen_s,
            self._xyz(np.array([own.peak], np.uint64))[0],
            self._xyz(own.cells[own.is_core()]),
            float(own.scores.max()),
            own.facts,
            own.merged_from,
            own.standing,
        )

    def save(self) -> State:
        every = self._open
        return {
            "ids": np.array([" ".join((each.id, *each.merged_from)) for each in every], np.bytes_),
            "numbers": np.array([(e.start_s, e.last_seen_s, e.peak) for e in every], np.int64),
            "facts": np.array([each.facts for each in every], np.float64),
            "scores": np.array([each.scores for each in every], np.float64),
            **pack("cells", [each.cells for each in every], np.uint64),
            **pack("times_s", [each.times_s.ravel() for each in every], np.int64),
        }

    def restore(self, state: State) -> None:
        self._open = []
        cells, times_s = unpack(state, "cells"), unpack(state, "times_s")
        for row, ids in enumerate(map(str.split, strings(state["ids"]))):
            start_s, last_seen_s, peak = state["numbers"][row].tolist()
            own = _Open(ids[0], start_s, last_seen_s, peak, Facts(*state["facts"][row].tolist()))
            own.scores, own.merged_from = state["scores"][row].copy(), tuple(ids[1:])
            own.cells, own.times_s = cells[row], times_s[row].reshape(-1, len(KINDS))
            self._open.append(own)
