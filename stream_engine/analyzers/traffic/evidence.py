"""Sequential tests at every cell: cumulative sums, after Page (1954), of seen against expected.

A *run* is the stretch of time over which a cell has looked disrupted. It starts anew whenever its
count is nearer to usual than to disrupted, so a busy place is judged in minutes and a quiet one in
hours. Its score is the log-likelihood ratio of the rate that was seen to the usual one. Counts are
negative binomial, because a place's traffic varies from day to day by more than chance alone.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Floats32
from stream_engine.core.kernel import kernel

EMPTY_CELL, EMPTY_BLOCK, FULL_CELL, SLOWED, BEHIND, ASTRAY, SILENT = range(7)
TESTS, MISS_TESTS = 7, 4
SEEN, EXPECTED, TRIALS, AGE_S = range(4)
"""A run's columns. The last four tests count misses among trials."""
EXTRA, HAS_EXTRA, HAS_SLOW = range(3)
"""The columns of a cell's news: the objects beyond the usual that have come one after another in
its run as a surge, whether this tick added one, and whether its block had a slow pass."""

_EMPTY_BELOW = (0.35, 0.2)
"""For a cell, which a closed street may only partly fill, and for a block."""
_FULL_ABOVE = 1.6
_STRAYS_A_SECOND = 1.5 / 3600
"""No place is so quiet that a few passes are news."""
_MISSES_ABOVE = 0.3
"""How far from the usual part of misses towards all of them a run must stay."""
_LEAST_MISSING = 0.05
"""Misses come in bunches, so a few prove little even where there are hardly ever any."""
_MAX_EXPECTED = 60.0
"""A run forgets its start beyond this many passes, so that it ends soon after its cause does."""
_MAX_TRIALS = 40.0
_DISPERSION = 24.0
"""Of a place's rate, given its usual one: a standard deviation of a fifth. A block's
emptiness is judged with twice as much."""


class Counts(NamedTuple):
    """One tick's observations. Each has a row for each cell."""

    passes: Floats32
    """In the cell and in its block, like the next."""
    hidden: Floats32
    arrivals: Floats32
    """Passes in the cell, less those that repeat an object."""
    trials: Floats32
    """In the block, for the last four tests."""
    misses: Floats32


class Expected(NamedTuple):
    low: Floats32
    """A share of the fleet's passes, for the cell and its block."""
    high: Floats32
    """For the cell alone."""
    support: Floats32
    missing: Floats32
    """The usual part of misses, for the last four tests."""
    low_passes: Floats32
    """What `low` is a share of, for the cell and its block. 0 where it cannot be judged."""
    high_passes: float
    """What `high` is a share of. 0 if surges cannot be judged."""
    fleet_missing: Floats32
    """By how much the whole fleet's part of misses is above its usual one."""
    days: int


@kernel
def advance_runs(
    runs: Floats32, news: Floats32, counts: Counts, usual: Expected, tick_s: float, kept: float
) -> Floats32:
    """Add a tick to the runs, of which the part `kept` remains. Gives the scores by test."""
    scores = np.zeros((TESTS, len(runs)), np.float32)
    spread = (1 + 1 / max(usual.days, 1)) / _DISPERSION
    for row in range(len(runs)):
        for size in range(2):
            test = EMPTY_CELL + size
            seen = (
                runs[row, test, SEEN] * kept + counts.passes[row, size] + counts.hidden[row, size]
            )
            due = (
                runs[row, test, EXPECTED] * kept
                + usual.low[row, size] * usual.low_passes[row, size]
            )
            goes_on = seen < _EMPTY_BELOW[size] * due
            _store(runs, row, test, goes_on, seen, due, 0.0, tick_s, kept)
            if goes_on and due > 1:
                variance = spread / (1 + size) + 1 / max(usual.support[row, size], 1e-3)
                scores[test, row] = _count_score(seen, due, 1 / variance)

        news[row, HAS_EXTRA], news[row, HAS_SLOW] = 0, counts.misses[row, 0] > 0
        if usual.high_passes and (counts.arrivals[row] or runs[row, FULL_CELL, SEEN]):
            seen = runs[row, FULL_CELL, SEEN] * kept + counts.arrivals[row]
            due_now = usual.high[row] * usual.high_passes + _STRAYS_A_SECOND * tick_s
            due = runs[row, FULL_CELL, EXPECTED] * kept + due_now
            goes_on = seen > _FULL_ABOVE * due
            # Objects that come together, like a convoy, add no more than one would.
            extra = min(counts.arrivals[row] - due_now, 1.0)
            before = news[row, EXTRA] * kept if runs[row, FULL_CELL, SEEN] else 0.0
            news[row, EXTRA], news[row, HAS_EXTRA] = max(before + extra, 0), extra > 0
            _store(runs, row, FULL_CELL, goes_on, seen, due, 0.0, tick_s, kept)
            if goes_on and seen > 2:
                scores[FULL_CELL, row] = _count_score(seen, due, 1 / spread)

        for kind in range(MISS_TESTS):
            test, tried = SLOWED + kind, counts.trials[row, kind]
            if counts.misses[row, kind] or runs[row, test, SEEN]:
                part = usual.missing[row, kind] + usual.fleet_missing[kind]
                part = min(max(part, _LEAST_MISSING), 1.0)
                seen = runs[row, test, SEEN] * kept + counts.misses[row, kind]
                due = runs[row, test, EXPECTED] * kept + tried * part
                trials = runs[row, test, TRIALS] * kept + tried
                goes_on = seen > max(due + _MISSES_ABOVE * (trials - due), 0.1)
                _store(runs, row, test, goes_on, seen, due, trials, tick_s, kept)
                if goes_on and seen > 2:
                    scores[test, row] = _miss_score(seen, due, trials)
    return scores


@kernel
def _store(
    runs: Floats32,
    row: int,
    test: int,
    goes_on: bool,
    seen: float,
    due: float,
    trials: float,
    tick_s: float,
    kept: float,
) -> None:
    part = 1.0 if goes_on else 0.0
    if due > _MAX_EXPECTED or trials > _MAX_TRIALS:
        part /= max(due / _MAX_EXPECTED, trials / _MAX_TRIALS)
    runs[row, test, SEEN], runs[row, test, EXPECTED] = seen * part, due * part
    runs[row, test, TRIALS] = trials * part
    runs[row, test, AGE_S] = (runs[row, test, AGE_S] * kept + tick_s) * part


@kernel
def _count_score(seen: float, due: float, dispersion: float) -> float:
    own = seen * math.log(max(seen, 1e-9) / due)
    return own - (seen + dispersion) * math.log((seen + dispersion) / (due + dispersion))


@kernel
def _miss_score(seen: float, due: float, trials: float) -> float:
    """Binomial, with the trials discounted because the usual part of misses varies too."""
    hits = max(trials - seen, 1e-9)
    ratio = seen * math.log(seen / due) + hits * math.log(hits / max(trials - due, 1e-9))
    return ratio / (1 + trials / _MAX_TRIALS)
