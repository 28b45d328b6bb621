"""The few ways that an object may take, between which its one path is a compromise.

The *distance* between two paths is the sum over the steps of how far apart they are. Step k counts
1/k, as errors grow about in proportion to k. A route's *probability* is the chance that it is the
nearest of the object's routes to the way that the object then takes.

A predictor gives shares. Calibration raises them to the power that would have foretold the recent
outcomes best. That is about 1 for taxis, and more where objects keep to lines.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.prediction.legs import Legs, outcomes
from stream_engine.analyzers.prediction.plane import lengths
from stream_engine.analyzers.prediction.settings import PredictionSettings
from stream_engine.analyzers.prediction.tracks import Motions
from stream_engine.core.arrays import Array, Bools, Floats, Floats32, Ints
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.times import US_PER_S

MAX_ROUTES = 3
MIN_PROBABILITY = 0.02
"""A less likely route is left out."""
_LESSON_OBJECTS = 256
"""Calibration learns from so many at each tick: the first in key order, which every shard has."""
_OCTAVES = np.arange(-16, 17) / 8
_POWERS = np.exp2(_OCTAVES)
_PRIOR_LOSS = 8 * _OCTAVES**2
"""Keeps the power near 1 until some dozens of outcomes say otherwise."""
_MEMORY = 20_000
"""Outcomes over which an old one's weight falls by a factor of e."""
_SURPRISE = 1e-3
"""Is added to an outcome's probability, so that no one outcome decides."""


class Routes(NamedTuple):
    """`[object, route]`, the likeliest first."""

    offset_m: Floats32
    """For each step, east and north of the object's last ping."""
    probability: Floats32
    """0 where there is no route."""

    def details(self) -> State:
        """As columns of `Paths.details`."""
        return {"route_m": self.offset_m, "route_probability": self.probability}

    @staticmethod
    def of(details: State) -> "Routes":
        return Routes(details["route_m"], details["route_probability"])

    def errors_m(self, truth_m: Floats32) -> Floats32:
        """`[object, route, step]`, and infinite where there is no route."""
        error_m = lengths(self.offset_m - truth_m[:, None])
        return np.where(self.probability[:, :, None] > 0, error_m, np.float32(np.inf))

    def nearest(self, truth_m: Floats32) -> Ints:
        """For each object, over the steps that are known."""
        error_m = self.errors_m(truth_m)[:, :, 1:] / np.arange(1, truth_m.shape[1])
        return np.asarray(np.nansum(error_m, axis=2).argmin(axis=1))


class OpenCases:
    """Holds what was predicted until the pings have told the true way, or no longer can."""

    def __init__(self, settings: Settings) -> None:
        self._step_us = settings.snapshot.interval_s * US_PER_S
        self._steps = settings[PredictionSettings].horizon_ticks + 1
        self._patience_us = self._steps * self._step_us + settings.snapshot.max_gap_s * US_PER_S
        self.columns: State = {}

    def add(self, time_s: int, motions: Motions, predicted: State) -> None:
        added = predicted | {
            "key": motions.key,
            "xyz": motions.xyz,
            "time_us": np.full(len(motions), time_s * US_PER_S),
            "truth_m": np.full((len(motions), self._steps, 2), np.nan, np.float32),
        }
        old = self.columns or {name: column[:0] for name, column in added.items()}
        self.columns = {name: np.concatenate([old[name], added[name]]) for name in added}

    def settle(self, time_s: int, legs: Legs) -> State:
        """Gives the cases that close with an outcome. `truth_m` is NaN at an unknown step."""
        if not (cases := self.columns):
            return {}
        key, xyz, time_us = cases["key"], cases["xyz"], cases["time_us"]
        found = outcomes(legs, key, xyz, time_us, self._step_us, self._steps)
        truth_m = cases["truth_m"].copy()  # What was saved must not change.
        truth_m[found.row, found.step] = found.offset_m
        self.columns = cases | {"truth_m": truth_m}
        is_old = time_us < time_s * US_PER_S - self._patience_us
        return self._close(is_old | ~np.isnan(truth_m[:, -1, 0]))

    def finish(self) -> State:
        return self._close(np.ones(len(self.columns["key"]), np.bool_)) if self.columns else {}

    def _close(self, closes: Bools) -> State:
        cases = self.columns
        self.columns = {name: column[~closes] for name, column in cases.items()}
        told = closes & ~np.isnan(cases["truth_m"][:, 1:, 0]).all(axis=1)
        return {name: column[told] for name, column in cases.items()} if told.any() else {}


class RouteCalibration:
    def __init__(self, settings: Settings) -> None:
        self._open = OpenCases(settings)
        self._loss = np.zeros(len(_POWERS))
        """Of each power: minus the logarithm of what it would have given the outcomes."""

    def calibrated(self, routes: Routes) -> Routes:
        power = _POWERS[(self._loss + _PRIOR_LOSS).argmin()]
        probability = _normalised(routes.probability.astype(np.float64) ** power)
        probability = _normalised(probability * (probability >= MIN_PROBABILITY))
        return Routes(routes.offset_m, probability.astype(np.float32))

    def expect(self, time_s: int, motions: Motions, routes: Routes) -> None:
        rows = np.flatnonzero(routes.probability[:, 1] > 0)[:_LESSON_OBJECTS]
        lessons = {name: column[rows] for name, column in routes.details().items()}
        self._open.add(time_s, motions[rows], lessons)

    def settle(self, time_s: int, legs: Legs) -> None:
        if not (cases := self._open.settle(time_s, legs)):
            return
        routes = Routes.of(cases)
        nearest = routes.nearest(cases["truth_m"])
        chances = _normalised(routes.probability ** _POWERS[:, None, None])
        added = -np.log(chances[:, np.arange(len(nearest)), nearest] + _SURPRISE).sum(axis=1)
        self._loss = self._loss * np.exp(-len(nearest) / _MEMORY) + added

    def save(self) -> State:
        return {"loss": self._loss, **nest("waiting", self._open.columns)}

    def restore(self, state: State) -> None:
        self._loss, self._open.columns = state["loss"], section(state, "waiting")


def _normalised(odds: Array) -> Floats:
    return np.asarray(odds / np.maximum(odds.sum(axis=-1, keepdims=True), 1e-30))
