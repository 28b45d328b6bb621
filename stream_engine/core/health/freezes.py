"""A supplier that repeats its objects' last positions, with new times.

One object that halts has stopped, and so have many that halt at one place. But far more halts than
usual, all at once and far apart, are a freeze. It takes in every object whose position has
just begun to repeat, and lasts for each until it moves, or until most of those that halted have.
"""

import math

import numpy as np

from stream_engine.core.arrays import Floats
from stream_engine.core.clusters import cluster_points
from stream_engine.core.geo.sphere import EARTH_RADIUS_M
from stream_engine.core.health.tracks import (
    DWELLS,
    FROZEN,
    HALTED,
    RECOVERING,
    UNDER_WAY,
    Present,
    Rules,
    Tracks,
)
from stream_engine.core.state import State

_LEAST_HALTS = 4
_WIDEST_RADII, _MEMBERS_A_RADIUS = 5, 3
"""A gathering is no wider than this, and no thinner."""
_LEAST_RATIO = 3
_LEAST_SURPRISE = 13
"""The negative logarithm of a bound on the chance of so many halts."""
_FEWEST_USUAL = 0.05
_KEPT = 1 - 1 / 30
_LEARNING_TICKS = 5
_SHARE_AT_FIRST = 0.25
"""Taken for the usual share of halts until one is learned."""
_THAWED_ONE_IN = 4


class FreezeWatch:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._halts = self._movers = self._ticks = 0.0
        """Sums over recent ticks."""
        self._peak = 0
        """The most objects that have shown the present freeze."""

    def advance(self, tracks: Tracks, present: Present, tick_s: int) -> None:
        marks = present.marks
        movers = int(np.count_nonzero(marks & UNDER_WAY))
        is_news = marks & (UNDER_WAY | HALTED) == UNDER_WAY | HALTED
        halts = int(np.count_nonzero(is_news))
        share = self._halts / self._movers if self._ticks >= _LEARNING_TICKS else _SHARE_AT_FIRST
        usual = max(share * movers, _FEWEST_USUAL)
        if _is_surprising(halts, usual) and self._are_apart(
            tracks.xyz[present.row[is_news]], usual, movers
        ):
            dwellers = present.having(DWELLS)
            rows, rules = present.row[dwellers], self._rules
            lately_s = 2 * (rules.halt_s + tracks.gap_s[rows]) + rules.interval_s
            present.mark(tracks, dwellers[tick_s - tracks.moved_s[rows] <= lately_s], FROZEN)
            self._peak = max(self._peak, halts)
        elif movers:
            self._halts, self._movers = self._halts * _KEPT + halts, self._movers * _KEPT + movers
            self._ticks = self._ticks * _KEPT + 1
        if self._peak:
            witnesses = np.count_nonzero(marks & (FROZEN | HALTED) == FROZEN | HALTED)
            if witnesses * _THAWED_ONE_IN <= self._peak:
                present.marks[present.having(FROZEN)] |= RECOVERING
                present.marks[:] &= ~np.uint32(FROZEN)
                tracks.marks[:] &= ~np.uint32(FROZEN)
                self._peak = 0

    def _are_apart(self, xyz: Floats, usual: float, movers: int) -> bool:
        """Whether enough of them are in no group, or in one that is unlike a gathering."""
        radius_m, apart = self._rules.radius_m, len(xyz)
        if len(groups := cluster_points(xyz, 2 * radius_m, 3)):
            members, firsts = xyz[groups.rows], groups.start[:-1]
            sides = np.maximum.reduceat(members, firsts) - np.minimum.reduceat(members, firsts)
            radii = np.minimum(groups.sizes / _MEMBERS_A_RADIUS, _WIDEST_RADII)
            is_compact = EARTH_RADIUS_M * np.linalg.norm(sides, axis=1) <= radii * radius_m
            apart -= int(groups.sizes[is_compact].sum())
        return _is_surprising(apart, usual) or (apart >= _LEAST_HALTS and 2 * len(xyz) >= movers)

    def save(self) -> State:
        return {"sums": np.array((self._halts, self._movers, self._ticks, self._peak))}

    def restore(self, state: State) -> None:
        self._halts, self._movers, self._ticks, peak = state["sums"].tolist()
        self._peak = int(peak)


def _is_surprising(count: int, usual: float) -> bool:
    """By Chernoff's bound for a Poisson count. Real counts vary more, hence the ratio."""
    if count < max(_LEAST_HALTS, _LEAST_RATIO * usual):
        return False
    return count * math.log(count / usual) - count + usual >= _LEAST_SURPRISE
