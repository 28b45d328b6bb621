"""Scores predictions against the real pings that follow them, beside constant velocity."""

from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.prediction.calibration import Calibration, groups_of
from stream_engine.analyzers.prediction.legs import Legs, outcomes
from stream_engine.analyzers.prediction.plane import lengths
from stream_engine.analyzers.prediction.predictor import Paths
from stream_engine.analyzers.prediction.settings import PredictionSettings
from stream_engine.analyzers.prediction.tracks import Motions
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.core.analyzer import Shaping
from stream_engine.core.arrays import Bools, Floats, Floats32
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.times import US_PER_S

MOVING_M_S = 50 / 60
"""Scores count the objects that were faster than this at their last ping."""
PANEL_OBJECTS = 2048
"""Only so many objects are scored at each tick: the first in key order, which is a fair sample.
Every shard predicts them, so that all calibrate alike."""


class Score(NamedTuple):
    """Means over all outcomes so far, at one horizon."""

    ticks: int
    outcomes: int
    error_m: float
    constant_velocity_error_m: float
    coverage: float
    """The share of outcomes within the radius."""


def read_scores(paths: PredictedPaths | None) -> list[Score]:
    """The horizons that have outcomes."""
    return scores_of(paths.totals) if paths else []


def scores_of(all_totals: Floats) -> list[Score]:
    """From `PredictedPaths.totals`, which may be joined."""
    totals = all_totals.sum(axis=0).tolist()
    return [
        Score(step, round(count), error_m / count, baseline_m / count, covered / count)
        for step, (count, error_m, baseline_m, covered) in enumerate(totals)
        if step and count
    ]


def is_moving(motions: Motions, interval_s: int) -> Bools:
    return lengths(motions.velocity_m) > MOVING_M_S * interval_s


class Scorekeeper:
    """Holds the panel's predictions until their outcomes are in, and calibrates on them."""

    def __init__(self, settings: Settings) -> None:
        self._interval_s = settings.snapshot.interval_s
        self._steps = settings[PredictionSettings].horizon_ticks + 1
        self._patience_s = self._steps * self._interval_s + settings.snapshot.max_gap_s
        self._calibration = Calibration(self._steps)
        self._waiting: State = {}
        self.totals = np.zeros((self._steps, 4))
        """By step: outcomes, summed error, summed error of constant velocity, and hits."""

    def radius_m(self, motions: Motions, paths: Paths) -> Floats32:
        groups = groups_of(is_moving(motions, self._interval_s), paths.answered)
        return self._calibration.radius_m(groups, paths.spread_m)

    def expect(self, time_s: int, motions: Motions, paths: Paths) -> None:
        added = {
            "key": motions.key,
            "time_us": np.full(len(motions), time_s * US_PER_S),
            "xyz": motions.xyz,
            "age_ticks": motions.age_ticks,
            "velocity_m": motions.steady_velocity_m,
            "moving": is_moving(motions, self._interval_s),
            "answered": paths.answered,
            "offset_m": paths.offset_m,
            "spread_m": paths.spread_m,
            "radius_m": self.radius_m(motions, paths),
        }
        waiting = self._waiting or {name: column[:0] for name, column in added.items()}
        start = np.searchsorted(waiting["time_us"], round((time_s - self._patience_s) * US_PER_S))
        self._waiting = {
            name: np.concatenate([waiting[name][start:], added[name]]) for name in added
        }

    def settle(self, legs: Legs) -> None:
        if not (waiting := self._waiting):
            return
        step_us = self._interval_s * US_PER_S
        rows, steps, truth_m = outcomes(
            legs, waiting["key"], waiting["xyz"], waiting["time_us"], step_us, self._steps
        )
        points = rows * self._steps + steps  # `take` is several times as fast as two indexes.
        error_m = lengths(waiting["offset_m"].reshape(-1, 2).take(points, axis=0) - truth_m)
        moving = waiting["moving"][rows]
        groups = groups_of(moving, waiting["answered"][rows])
        self._calibration.learn(groups, steps, waiting["spread_m"].take(points), error_m)

        ahead = waiting["age_ticks"][rows] + steps
        baseline_m = lengths(waiting["velocity_m"].take(rows, axis=0) * ahead[:, None] - truth_m)
        covered = error_m <= waiting["radius_m"].take(points)
        sums = [
            np.bincount(steps, moving * values, self._steps)
            for values in (1.0, error_m, baseline_m, covered)
        ]
        self.totals = self.totals + np.stack(sums, axis=1)

    def save(self) -> State:
        return {
            "totals": self.totals,
            **nest("waiting", self._waiting),
            **nest("calibration", self._calibration.save()),
        }

    def restore(self, state: State) -> None:
        self.totals = state["totals"]
        self._waiting = {name: column.copy() for name, column in section(state, "waiting").items()}
        self._calibration.restore(section(state, "calibration"))


def scores_lost_with(*settings: str) -> Shaping:
    return Shaping(settings, "its scores and the calibration of its radius", ("scores/",))
