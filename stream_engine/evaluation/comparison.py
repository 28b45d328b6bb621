"""Runs predictors side by side over the same ticks, and asks them all about the same cases.

A case is a moving object at one tick. Its truth comes with later ticks, so each prediction is made
before anything can be learned from its outcome.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from typing_extensions import TypedDict

from stream_engine.analyzers.prediction.mined.subsyn import SubSyn
from stream_engine.analyzers.prediction.predictor import Predictor
from stream_engine.analyzers.prediction.scores import PANEL_OBJECTS, is_moving
from stream_engine.analyzers.prediction.semi_lazy.predictor import METHOD, SemiLazySettings
from stream_engine.analyzers.prediction.tracks import Tracks
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick
from stream_engine.evaluation.destinations import DestinationScore, DestinationScorer
from stream_engine.evaluation.pending import HorizonScore, PendingPredictions
from stream_engine.evaluation.routes import RouteScorer
from stream_engine.evaluation.stopwatch import Stopwatch


class MethodScore(TypedDict):
    method: str
    cost_us: float
    """Processor time per object and tick, for learning and predicting."""
    horizons: list[HorizonScore]


@dataclass
class _TimedPredictor:
    predictor: Predictor
    learning: Stopwatch = field(default_factory=Stopwatch)
    predicting: Stopwatch = field(default_factory=Stopwatch)


class Comparison:
    def __init__(
        self,
        settings: Settings,
        predictors: Mapping[str, Predictor],
        *,
        tolerance_m: float = 200,
        sample: float = 1,
    ) -> None:
        """`sample` is the share of cases to ask about. Every predictor learns from all objects."""
        self._interval_s, self._sample = settings.snapshot.interval_s, sample
        self._predictors = {name: _TimedPredictor(each) for name, each in predictors.items()}
        self._tracks = Tracks(settings)
        self._pending = PendingPredictions(settings, len(predictors), tolerance_m)
        subsyn = next((each for each in predictors.values() if isinstance(each, SubSyn)), None)
        self._destinations = DestinationScorer(settings, subsyn) if subsyn else None
        gives_routes = settings[SemiLazySettings].routes and METHOD.name in predictors
        self.routes = RouteScorer(settings) if gives_routes else None
        self._random = np.random.default_rng(0)
        self._learned = self._asked = 0

    def advance(self, tick: Tick, *, asked: bool = True, scored: bool = True) -> None:
        legs, motions = self._tracks.advance(tick)
        if not len(legs.key) and not len(motions):
            return
        self._pending.settle(tick.time_s, legs)
        if self.routes:
            self.routes.settle(tick.time_s, legs)
        self._learned += len(motions)
        for timed in self._predictors.values():
            with timed.learning.running():
                timed.predictor.learn(tick, legs, motions)
        if self._destinations:
            self._destinations.advance(tick, motions[:PANEL_OBJECTS], scored)

        drawn = self._random.random(len(motions)) < self._sample
        rows = np.flatnonzero(drawn & is_moving(motions, self._interval_s))
        cases = motions[rows[:PANEL_OBJECTS]]
        if asked and len(cases):
            self._asked += len(cases)
            paths = {}
            for name, timed in self._predictors.items():
                with timed.predicting.running():
                    paths[name] = timed.predictor.predict(cases)
            self._pending.enter(tick.time_s, cases, list(paths.values()), scored)
            if self.routes:
                self.routes.enter(tick.time_s, cases, paths[METHOD.name], scored)

    def method_scores(self) -> list[MethodScore]:
        scored = zip(self._predictors.items(), self._pending.finish(), strict=True)
        return [
            {"method": name, "cost_us": self._cost_us(timed), "horizons": horizons}
            for (name, timed), horizons in scored
            if horizons
        ]

    def destination_scores(self) -> list[DestinationScore]:
        return self._destinations.finish() if self._destinations else []

    def _cost_us(self, timed: _TimedPredictor) -> float:
        learning_s = timed.learning.seconds / self._learned
        return 1e6 * (learning_s + timed.predicting.seconds / self._asked)
