"""One pass over a user's files that scores paths, destinations, forecasts and arrivals."""

from collections.abc import Callable, Sequence
from typing import NotRequired, TypedDict

from stream_engine.analyzers.arrivals.zones import asks_for_arrivals, missing_for_arrivals
from stream_engine.analyzers.prediction.methods import METHODS
from stream_engine.analyzers.prediction.predictor import Predictor
from stream_engine.analyzers.prediction.settings import PredictionSettings
from stream_engine.analyzers.routine import local_timezone
from stream_engine.core.errors import InputError
from stream_engine.core.settings import Settings
from stream_engine.core.times import local_time
from stream_engine.engine.stages import Shard
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.evaluation.arrivals import SCORED_EVENTS, ArrivalScorer, ArrivalScores
from stream_engine.evaluation.comparison import Comparison, MethodScore
from stream_engine.evaluation.destinations import DestinationScore
from stream_engine.evaluation.forecasts import ForecastEvaluation, ForecastScore
from stream_engine.evaluation.routes import RouteScores
from stream_engine.feeds.files import FileFeed

_DEFAULT_SAMPLE_PINGS = 200_000
_CALIBRATION_SHARE = 0.1
"""Of the pings: how long before scoring begins the radii begin to be calibrated."""


class EvaluationScores(TypedDict):
    interval_s: int
    methods: list[MethodScore]
    destinations: list[DestinationScore]
    forecasts: list[ForecastScore]
    routes: NotRequired[RouteScores]
    arrivals: NotRequired[ArrivalScores]


def choose(settings: Settings, names: Sequence[str]) -> tuple[dict[str, Predictor], list[str]]:
    """The named predictors, or else all that can run here. Also a note on each one left out."""
    wanted = [part.strip() for name in names for part in name.split(",")]
    if unknown := [name for name in wanted if name not in METHODS]:
        raise InputError(f"Unknown method {unknown[0]!r}. There are: {', '.join(METHODS)}.")
    predictors, notes = {}, []
    for name, method in METHODS.items():
        if wanted and name not in wanted:
            continue
        need = method.cannot_run_without(settings)
        if wanted and need:
            raise InputError(f"The method {name} needs {need}.")
        if not wanted and (need := need or method.pointless_without(settings)):
            notes.append(f"Left out {name}, which needs {need}.")
        else:
            predictors[name] = method.predictor(settings)
    return predictors, notes


class Evaluation:
    def __init__(
        self,
        settings: Settings,
        methods: Sequence[str],
        *,
        warm_up: float,
        sample: float | None,
        tolerance_m: float,
    ) -> None:
        """With no methods named, it scores every one that can run, and the forecasts."""
        self._settings, self._warm_up = settings, warm_up
        self._sample, self._tolerance_m = sample, tolerance_m
        self._predictors, self.notes = choose(settings, methods)
        self._forecasts = None if methods else ForecastEvaluation(settings)
        self._arrivals = self._shard_for_arrivals()
        trained = (METHODS[name].trained_until_s for name in self._predictors)
        self._trained_until_s = [until_s(settings) for until_s in trained if until_s]
        if self._trained_until_s:
            until = local_time(max(self._trained_until_s), local_timezone(settings))
            self.notes.append(f"Paths are scored only after {until}, where the model's data ends.")

    def _shard_for_arrivals(self) -> Shard | None:
        """They are scored along with the predictor that they are drawn from."""
        if not asks_for_arrivals(self._settings):
            return None
        if need := missing_for_arrivals(self._settings):
            self.notes.append(f"Left out arrivals, which need {need}.")
        elif self._settings[PredictionSettings].method in self._predictors:
            return Shard(self._settings, SCORED_EVENTS)
        return None

    def run(self, feed: FileFeed, on_progress: Callable[[int], None]) -> EvaluationScores:
        """`on_progress` is told how many pings are done."""
        total, builder = max(1, feed.total), TickBuilder(self._settings)
        sample = _DEFAULT_SAMPLE_PINGS / total if self._sample is None else self._sample
        comparison = Comparison(
            self._settings, self._predictors, tolerance_m=self._tolerance_m, sample=sample
        )
        rejected, scorer = 0, ArrivalScorer(self._settings)
        for tick in builder.ticks_of(feed.batches()):
            rejected += len(builder.take_rejects())
            done = builder.accepted + builder.duplicates + rejected
            past_warm_up = done / total - self._warm_up
            scored = past_warm_up >= 0 and all(
                tick.time_s > end_s for end_s in self._trained_until_s
            )
            comparison.advance(tick, asked=past_warm_up >= -_CALIBRATION_SHARE, scored=scored)
            if self._forecasts:
                self._forecasts.advance(tick)
            if self._arrivals:
                scorer.observe(tick, self._arrivals.advance(tick), scored=past_warm_up >= 0)
            on_progress(done)
        if rejected := rejected + len(feed.rejects):
            self.notes.append(f"Rejected {rejected:,} pings. `inspect` says why.")
        scores = self._scores(comparison)
        if comparison.routes and scores["methods"]:
            scores["routes"] = comparison.routes.finish()
        if self._arrivals:
            scores["arrivals"] = scorer.scores()
        return scores

    def _scores(self, comparison: Comparison) -> EvaluationScores:
        methods = comparison.method_scores()
        forecasts = self._forecasts.scores() if self._forecasts else []
        if not methods:
            has_model = bool(self._trained_until_s)
            start = "the warm-up and the model's own data" if has_model else "the warm-up"
            reason = (
                f"There is nothing to score paths on: after {start}, no sampled object moved over "
                "50 m a minute and pinged again within snapshot.max_gap_s."
            )
            if not (forecasts or self._arrivals):
                raise InputError(reason)
            self.notes.append(reason)
        return {
            "interval_s": self._settings.snapshot.interval_s,
            "methods": methods,
            "destinations": comparison.destination_scores(),
            "forecasts": forecasts,
        }
