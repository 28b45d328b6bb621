"""The live picture of traffic: it learns from each tick, and scores each cell against the usual."""

import math
from collections import Counter
from datetime import tzinfo

import numpy as np

from stream_engine.analyzers.traffic import grid as grids
from stream_engine.analyzers.traffic.counting import count
from stream_engine.analyzers.traffic.deviations import Surprises
from stream_engine.analyzers.traffic.evidence import (
    AGE_S,
    EMPTY_BLOCK,
    EXPECTED,
    MISS_TESTS,
    SEEN,
    SILENT,
    SLOWED,
    TESTS,
    Counts,
    Expected,
    advance_runs,
)
from stream_engine.analyzers.traffic.history import COLUMNS, PASSES, STANDS, History, Hour
from stream_engine.analyzers.traffic.movement import Movement
from stream_engine.analyzers.traffic.scale import HOUR_S, Scale
from stream_engine.analyzers.traffic.silences import Silences
from stream_engine.analyzers.traffic.surroundings import Surroundings
from stream_engine.analyzers.traffic.usual import PRIOR_PASSES, usual_at
from stream_engine.core.arrays import Array, Floats32
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ABSENT
from stream_engine.core.state import State, nest, section

_RUN_MEMORY_S = 3 * HOUR_S
_FIRST_DAY_RUN_MEMORY_S = 1800
"""The usual then rests on one hour, and its error would add up to a page in a longer run."""
_FLEET_MEMORY_S = 300
_QUARTER_S = 900
_FIRST_DAY_REFRESH_S = 300
"""Until a day like today is known, the usual is that of the last hours, renewed this often."""
_SAME_TIME_HOURS = 3
_RUSH_HOUR_DOUBT = 1.5
"""With more traffic learned than such hours hold, and no day like today, the usual speeds are of
other times. A daily jam looks new against them, so a slowdown needs this many times the proof."""
_PROOF_PASSES = 3.0
"""After objects fall silent, a place needs this many passes before it is judged for closures."""
_SHADOW_SCORE = 6.0
"""From this score, the objects that are predicted into a block are not heard from it.
While that lasts, its surroundings gain no evidence of a closure."""
_STARTING = 0.1
"""Under this part of its usual hourly passes, a feed has not shown what kind of day it is."""
_ROOM = 0.9
"""The part of a full grid that is kept each hour."""
_SUSPECT_PASSES = 2.0
_LEAST_PASSES = 0.7
"""A cell is forgotten when its passes have faded to this."""


def _zeros(*shape: int) -> Array:
    return np.zeros(shape, np.float32)


_BLANK_ROW = {
    "total": _zeros(COLUMNS),
    "hour": _zeros(COLUMNS),
    "lately": _zeros(),
    "quarters": _zeros(4),  # The passes of this quarter of an hour, and of the three before.
    "predicted": _zeros(2, MISS_TESTS - 1),  # The trials and misses of the predicted paths.
    "log_speed": np.array(np.nan, np.float32),
    "low": _zeros(2),
    "high": _zeros(),
    "support": _zeros(2),
    "missing": np.ones(MISS_TESTS, np.float32),
    "visitor": np.zeros(2, np.uint64),
    "visited": _zeros(2),
    "unproven": _zeros(2),
    "silences": _zeros(4),  # The objects that vanished and the pings, just now and lately.
    "is_shadowed": np.array(False),
    "district": np.array(ABSENT, np.int32),
    "runs": _zeros(TESTS, 4),
    "news": _zeros(3),
}


class Picture:
    def __init__(
        self, scale: Scale, days: int, timezone: tzinfo | None, limits_hit: Counter[str]
    ) -> None:
        self._scale, self._memory_hours, self._limits_hit = scale, 24 * days, limits_hit
        self.grid = grids.Grid(scale.cell_m, _BLANK_ROW)
        self.history = History(scale.cell_m, days, timezone, limits_hit)
        self._surroundings, self._silences = Surroundings(scale), Silences(scale)
        self._time_s = 0
        self.days = 0
        """How many days like today are known at this time of day."""
        self._usual_passes = self._fleet_log_speed = 0.0
        self._fleet_misses = np.zeros((2, MISS_TESTS))
        """Extra misses and trials lately, for each test that counts misses."""

    @property
    def known_days(self) -> float:
        """The watched time that the grid's totals cover. Older hours have faded in them."""
        return min(len(self.history.hours), self._memory_hours / 2) / 24

    def advance(
        self, time_s: int, movement: Movement, surprises: Surprises, frozen: int
    ) -> Floats32:
        """The scores, by test and by the grid's row. `frozen` counts objects with a stuck feed."""
        self._turn_to(time_s)
        grid, scale = self.grid, self._scale
        rows = grid.admit(movement.passes.cell)
        if len(grid) >= grids.MAX_CELLS and (rows == ABSENT).any():
            self._limits_hit["traffic.cells"] += 1
        counts = count(grid, rows, movement, surprises, self._fleet_log_speed)
        fleet_passes = float(movement.passes.weight[rows != ABSENT].sum())
        lately, unproven = grid["lately"], grid["unproven"]
        lately *= math.exp(-scale.tick_s / scale.at_least(HOUR_S))
        lately += counts.passes[:, 0]
        is_flowing = grid["runs"][:, SLOWED, SEEN] < _SUSPECT_PASSES  # A queue is no usual traffic.
        grid["quarters"][:, 0] += counts.passes[:, 0] * is_flowing
        unproven -= counts.passes
        absences = movement.absences
        if self._silences.falters(absences.objects, absences.overdue, frozen):
            unproven[:] = _PROOF_PASSES
        vanished = grid.find(absences.vanished_cell)
        if len(edges := self._silences.shadow_edges(grid, rows, vanished)):
            unproven[self._surroundings.around(grid, edges)] = _PROOF_PASSES
        busy = self._surroundings.advance(grid, counts.passes, fleet_passes)
        busy[grid["is_shadowed"]] = 0
        is_up = not self._feed_is_under(_STARTING)
        if len(grid) >= grids.MAX_CELLS * _ROOM:  # A cell may be new only because it had no row.
            counts.arrivals[grid["support"][:, 0] == 0] = 0
        expected = Expected(
            grid["low"],
            grid["high"],
            grid["support"],
            grid["missing"],
            busy[:, None] * (unproven <= 0) * np.float32(fleet_passes * is_up),
            # A share rises when the rest of the fleet goes. A surge is more objects as well.
            max(fleet_passes, self._usual_passes * scale.tick_s / HOUR_S)
            if self.days and is_up
            else 0.0,
            self._fleet_missing(counts),
            self.days,
        )
        memory_s = _RUN_MEMORY_S if self._usual_passes else _FIRST_DAY_RUN_MEMORY_S
        kept = math.exp(-scale.tick_s / scale.at_least(memory_s))
        scores = advance_runs(grid["runs"], grid["news"], counts, expected, scale.tick_s, kept)
        if not self.days and grid["total"][:, PASSES].sum() > _SAME_TIME_HOURS * lately.sum():
            scores[SLOWED] /= _RUSH_HOUR_DOUBT
        shadows = np.flatnonzero(scores[SILENT] > _SHADOW_SCORE)
        grid["is_shadowed"][:] = len(shadows) > 0 and self._surroundings.around(grid, shadows)
        return scores

    def learned(self) -> State:
        """The history, with the present hour so far."""
        history = History(self._scale.cell_m, self._memory_hours // 24, None, Counter())
        history.hours = dict(self.history.hours)
        history.store(self._time_s // HOUR_S, self.grid["key"], self.grid["hour"])
        return history.save()

    def add_learned(self, state: State) -> None:
        for hour in self.history.add(state):
            self._add_to_total(hour)

    def forget_runs(self) -> None:
        self.grid["runs"][:] = 0

    def _add_to_total(self, hour: Hour) -> None:
        if len(self.grid) + len(hour.cell) > grids.MAX_CELLS:
            self._drop_quiet_cells()
        rows = self.grid.admit(hour.cell)
        self.grid["total"][rows[rows != ABSENT]] += hour.counts[rows != ABSENT]

    def _turn_to(self, time_s: int) -> None:
        grid, before_s, self._time_s = self.grid, self._time_s, time_s
        if time_s - before_s > self._scale.memory_s:
            self.forget_runs()
            grid["lately"][:] = grid["quarters"][:] = 0
        if time_s // _QUARTER_S != before_s // _QUARTER_S:
            grid["quarters"][:, 1:], grid["quarters"][:, 0] = grid["quarters"][:, :-1].copy(), 0
        if is_new_hour := time_s // HOUR_S != before_s // HOUR_S:
            self.history.store(before_s // HOUR_S, grid["key"], grid["hour"])
            grid["hour"][:] = grid["visited"][:] = 0
            for name in ("total", "predicted"):
                grid[name][:] *= 1 - 2 / self._memory_hours
            self._drop_quiet_cells()
        is_due = time_s // _FIRST_DAY_REFRESH_S != before_s // _FIRST_DAY_REFRESH_S
        if is_new_hour or (is_due and (not self.days or self._feed_is_under(3 * _STARTING))):
            self._renew_usual(time_s // HOUR_S)

    def _drop_quiet_cells(self) -> None:
        total = self.grid["total"]
        traffic = total[:, PASSES] + total[:, STANDS]
        is_kept = traffic + self.grid["lately"] > _LEAST_PASSES
        is_kept |= self.grid["lately"] > 0.01  # Light passes need time to add up.
        if len(traffic) > (room := int(grids.MAX_CELLS * _ROOM)):
            is_kept[np.argsort(-traffic, kind="stable")[room:]] = False
        self.grid.keep(is_kept)

    def _renew_usual(self, hour: int) -> None:
        grid = self.grid
        self._surroundings.assign(grid)
        usual = usual_at(hour, self.history, grid)
        self._fleet_log_speed = usual.fleet_log_speed
        self.days, self._usual_passes = usual.days, usual.fleet_passes
        trials, misses = (grid.block_sums(grid["predicted"][:, each]) for each in range(2))
        fleet, prior = np.einsum("c...->...", grid["predicted"]) + 1, 5 * PRIOR_PASSES
        mispredicted = (misses + prior * fleet[1] / fleet[0]) / (trials + prior)
        columns = usual._asdict() | {"missing": np.column_stack((usual.slow, mispredicted))}
        # With little history, an event under way would soon be most of what is known of its place.
        runs = grid["runs"]
        is_calm = (
            np.maximum(runs[:, EMPTY_BLOCK, EXPECTED], runs[:, SLOWED, SEEN]) < _SUSPECT_PASSES
        )
        age_s = np.maximum(runs[:, EMPTY_BLOCK, AGE_S], runs[:, SLOWED, AGE_S])
        is_calm |= age_s > self._scale.at_least(HOUR_S)
        held = np.flatnonzero(~is_calm & (not self.days))
        for name in ("log_speed", "low", "high", "support", "missing"):
            before = grid[name][held]
            grid[name][:] = columns[name]
            grid[name][held] = before

    def _fleet_missing(self, counts: Counts) -> Floats32:
        """Rain slows a whole city, which is no event at any one place."""
        trials, misses, expected = _miss_totals(counts.trials, counts.misses, self.grid["missing"])
        kept = math.exp(-self._scale.tick_s / self._scale.at_least(_FLEET_MEMORY_S))
        self._fleet_misses = self._fleet_misses * kept + (misses - expected, trials)
        return np.asarray(self._fleet_misses[0].clip(0) / (self._fleet_misses[1] + 1), np.float32)

    def _feed_is_under(self, part: float) -> bool:
        """Whether the last hour had under this part of the usual passes."""
        return bool(self.grid["lately"].sum() < part * self._usual_passes)

    def save(self) -> State:
        return {
            "time_s": np.array(self._time_s),
            "days": np.array(self.days),
            "usual_passes": np.array(self._usual_passes),
            "fleet_log_speed": np.array(self._fleet_log_speed),
            "fleet_misses": self._fleet_misses,
            **nest("grid", self.grid.save()),
            **nest("history", self.history.save()),
            **nest("surroundings", self._surroundings.save()),
            **nest("silences", self._silences.save()),
        }

    def restore(self, state: State) -> None:
        self._time_s, self.days = int(state["time_s"]), int(state["days"])
        self._usual_passes = float(state["usual_passes"])
        self._fleet_log_speed = float(state["fleet_log_speed"])
        self._fleet_misses = state["fleet_misses"]
        self.grid.restore(section(state, "grid"))
        self.history.hours.clear()
        self.history.add(section(state, "history"))
        self._surroundings.restore(section(state, "surroundings"))
        self._silences.restore(section(state, "silences"))


@kernel
def _miss_totals(trials: Floats32, misses: Floats32, missing: Floats32) -> Floats32:
    """For each test, the trials, the misses and the usual misses of all cells."""
    totals = np.empty((3, MISS_TESTS), np.float32)
    for test in range(MISS_TESTS):
        tried = missed = due = np.float32(0)
        for row in range(len(trials)):
            tried, missed = tried + trials[row, test], missed + misses[row, test]
            due += trials[row, test] * missing[row, test]
        totals[0, test], totals[1, test], totals[2, test] = tried, missed, due
    return totals
