"""Adds one tick's passes and deviations to the cells and blocks in which they lie."""

import math
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.traffic.deviations import Surprises
from stream_engine.analyzers.traffic.evidence import MISS_TESTS, Counts
from stream_engine.analyzers.traffic.grid import Grid
from stream_engine.analyzers.traffic.history import LOG_SPEED, PASSES, SLOW, TIMED
from stream_engine.analyzers.traffic.movement import Movement, Passes
from stream_engine.core.arrays import Bools, Floats, Floats32, Ints, Ints32, Keys
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ABSENT

SLOW_BELOW = 0.5
"""A pass is slow under this part of the usual speed, both its cell's and the fleet's."""
_SHAPES = ((2,), (2,), (), (MISS_TESTS,), (MISS_TESTS,))


class _Cells(NamedTuple):
    block: Ints32
    total: Floats32
    hour: Floats32
    log_speed: Floats32
    visitor: Keys
    """The last object to pass the cell, and its block."""
    visited: Floats32
    """The weight that it has been counted with."""


def count(
    grid: Grid, rows: Ints, movement: Movement, surprises: Surprises, fleet_log_speed: float
) -> Counts:
    """`rows` are those of the passes. It also adds to the grid's learned columns."""
    counts = Counts(*[np.zeros((len(grid), *shape), np.float32) for shape in _SHAPES])
    block, hidden = grid["block"], movement.hidden
    cells = _Cells(*[grid[name] for name in _Cells._fields])
    _add_passes(counts, cells, rows, movement.passes, fleet_log_speed)
    _add_hidden(counts.hidden, block, grid.find(hidden.cell), hidden.weight)
    deviations, silent = surprises
    if len(due := np.append(deviations.predicted_cell, silent)):
        outcomes = (
            (deviations.cell, deviations.is_behind),
            (deviations.predicted_cell, deviations.is_astray),
            (due, np.arange(len(due)) >= len(deviations.cell)),
        )
        for kind, (places, is_miss) in enumerate(outcomes):
            _add_trials(counts, block, grid["predicted"], grid.find(places), is_miss, kind)
    return counts


@kernel
def _add_passes(
    counts: Counts, cells: _Cells, rows: Ints, passes: Passes, fleet_log_speed: float
) -> None:
    passed, trials, misses = counts.passes, counts.trials, counts.misses
    block, visitor, visited = cells.block, cells.visitor, cells.visited
    for index, row in enumerate(rows):
        if row == ABSENT:
            continue
        key, weight, log_speed = passes.key[index], passes.weight[index], passes.log_speed[index]
        is_timed, is_slow, flow = not math.isnan(log_speed), False, weight
        usual = cells.log_speed[row]
        if is_timed and not math.isnan(usual):
            # On a fast road, half the speed costs little time and is an everyday matter.
            is_slow = log_speed < min(usual, fleet_log_speed) + math.log(SLOW_BELOW)
            # A crawling object reports more often from one stretch, and is still one object.
            flow = min(weight, math.exp(log_speed - usual))
        for learned in (cells.total, cells.hour):
            learned[row, PASSES] += weight
            learned[row, TIMED] += weight * is_timed
            learned[row, SLOW] += weight * is_slow
            learned[row, LOG_SPEED] += weight * log_speed if is_timed else 0.0
        passed[row, 0] += weight
        counts.arrivals[row] += flow * _new_part(visitor, visited, row, 0, key, weight)
        for place in range(9):
            other = block[row, place]
            if other != ABSENT:
                part = _new_part(visitor, visited, other, 1, key, weight)
                passed[other, 1] += weight
                trials[other, 0] += weight * part * is_timed
                if is_slow:
                    misses[other, 0] += weight * part


@kernel
def _new_part(
    visitor: Keys, visited: Floats32, row: int, size: int, key: np.uint64, weight: float
) -> float:
    """One object that circles a place alone counts there once."""
    before = visited[row, size] if visitor[row, size] == key else 0.0
    after = min(before + weight, 1.0)
    visitor[row, size], visited[row, size] = key, after
    return float((after - before) / weight)


@kernel
def _add_hidden(hidden: Floats32, block: Ints32, rows: Ints, weight: Floats) -> None:
    for index, row in enumerate(rows):
        if row != ABSENT:
            hidden[row, 0] += weight[index]
            for other in block[row]:
                if other != ABSENT:
                    hidden[other, 1] += weight[index]


@kernel
def _add_trials(
    counts: Counts, block: Ints32, predicted: Floats32, rows: Ints, is_miss: Bools, kind: int
) -> None:
    trials, misses = counts.trials, counts.misses
    for index, row in enumerate(rows):
        if row != ABSENT:
            predicted[row, 0, kind] += 1
            predicted[row, 1, kind] += is_miss[index]
            for place in range(9):
                other = block[row, place]
                if other != ABSENT:
                    trials[other, 1 + kind] += 1
                    if is_miss[index]:
                        misses[other, 1 + kind] += 1
