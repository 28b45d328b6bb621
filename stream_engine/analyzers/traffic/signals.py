"""Signals: the regions of touching cells whose scores, together, are worth telling."""

from collections import Counter
from typing import Literal, NamedTuple

import numpy as np

from stream_engine.analyzers.traffic import evidence
from stream_engine.analyzers.traffic.evidence import (
    AGE_S,
    EXPECTED,
    EXTRA,
    HAS_EXTRA,
    HAS_SLOW,
    SEEN,
    TRIALS,
)
from stream_engine.analyzers.traffic.grid import Grid
from stream_engine.core.arrays import Floats32, Ints, Ints32, Keys
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ABSENT

Kind = Literal["surge", "slowdown", "closure", "stall"]
KINDS: tuple[Kind, ...] = ("surge", "slowdown", "closure", "stall")
"""Effects before causes. A disruption of several kinds goes by the last."""

WEAKEST = 0.8
"""A signal opens a disruption at a score of 1, and keeps one open from this score."""
MAX_SIGNALS = 256
"""In one tick and test. Past it, the weakest are left out."""


class Facts(NamedTuple):
    """What happened in one of a signal's cells or blocks over the last `window_s`."""

    seen: float
    expected: float
    among: float
    """For a slowdown, the passes of which `seen` were slow. For a stall, the earlier passes."""
    window_s: float


class Signal(NamedTuple):
    kind: Kind
    score: float
    cells: Keys
    """The strongest first."""
    facts: Facts
    standing: tuple[int, ...] = ()
    """The keys of a stall's objects."""


class Rule(NamedTuple):
    kind: Kind
    test: int
    threshold: float
    """The log-likelihood ratio that scores 1."""
    adds_up: bool
    """Cells add up to any shape. Blocks overlap, so the best one speaks for a region."""
    helper: int | None = None
    """A test of the predicted paths that adds to the score."""


RULES = (
    Rule("closure", evidence.EMPTY_CELL, 15, adds_up=True),
    Rule("closure", evidence.EMPTY_BLOCK, 12.5, adds_up=False, helper=evidence.ASTRAY),
    Rule("surge", evidence.FULL_CELL, 13, adds_up=True),
    Rule("slowdown", evidence.SLOWED, 18, adds_up=False, helper=evidence.BEHIND),
)
_CELL_PENALTY = 2.0
"""What each cell of a region costs, since among many cells some score by chance."""
_HELPER_WEIGHT = 0.5
_SURGE_OBJECTS = 10
"""A surge needs a cell to which this many extra objects have come in turn, the last just now."""


def find_signals(grid: Grid, scores: Floats32, limits_hit: Counter[str]) -> list[Signal]:
    signals = []
    for rule in RULES:
        own = scores[rule.test]
        if rule.helper is not None:
            own = own + np.minimum(_HELPER_WEIGHT * scores[rule.helper], own)
        floor = _CELL_PENALTY if rule.adds_up else WEAKEST * rule.threshold
        rows, bounds, totals = _regions(grid["block"], own, float(floor), rule.adds_up)
        strong = np.flatnonzero(totals >= WEAKEST * rule.threshold)
        if len(strong) > MAX_SIGNALS:
            limits_hit["traffic.signals"] += 1
            strong = strong[np.argsort(-totals[strong], kind="stable")[:MAX_SIGNALS]]
        for region in strong:
            members = rows[bounds[region] : bounds[region + 1]]
            members = members[np.argsort(-own[members], kind="stable")]
            if (witness := _witness(rule.kind, grid, members)) is None:
                continue
            run = grid["runs"][witness, rule.test].tolist()
            facts = Facts(run[SEEN], run[EXPECTED], run[TRIALS], run[AGE_S])
            score = float(totals[region]) / rule.threshold
            signals.append(Signal(rule.kind, score, grid["key"][members], facts))
    return signals


def _witness(kind: Kind, grid: Grid, rows: Ints) -> int | None:
    """The row whose counts speak for a region, of which `rows` has the strongest first.

    None if this tick adds nothing. Where no other traffic comes to end a run, its score lingers.
    """
    news = grid["news"][rows]
    if kind == "surge":
        is_fed = (news[:, EXTRA] * news[:, HAS_EXTRA]).max() >= _SURGE_OBJECTS
        return int(rows[news[:, EXTRA].argmax()]) if is_fed else None
    return int(rows[0]) if kind == "closure" or news[:, HAS_SLOW].any() else None


@kernel
def _regions(
    block: Ints32, scores: Floats32, floor: float, adds_up: bool
) -> tuple[Ints, Ints, Floats32]:
    """The rows above the floor, region by region, with each region's bounds and score."""
    is_free, count = np.empty(len(scores), np.bool_), 0
    for row in range(len(scores)):
        is_free[row] = scores[row] > floor
        count += is_free[row]
    rows, bounds = np.empty(count, np.int64), np.zeros(count + 1, np.int64)
    totals, regions, found = np.zeros(count, np.float32), 0, 0
    for seed in range(len(scores) if count else 0):
        if not is_free[seed]:
            continue
        rows[found], is_free[seed] = seed, False
        done, found = found, found + 1
        while done < found:
            score = scores[rows[done]]
            total = totals[regions]
            totals[regions] = total + score - floor if adds_up else max(total, score)
            for other in block[rows[done]]:
                if other != ABSENT and is_free[other]:
                    rows[found], is_free[other] = other, False
                    found += 1
            done += 1
        regions += 1
        bounds[regions] = found
    return rows, bounds[: regions + 1], totals[:regions]
