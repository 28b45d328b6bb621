"""Scores the routes beside the one path: their errors, and whether their probabilities hold."""

import numpy as np
from typing_extensions import TypedDict

from stream_engine.analyzers.prediction.legs import Legs
from stream_engine.analyzers.prediction.plane import lengths
from stream_engine.analyzers.prediction.predictor import Paths
from stream_engine.analyzers.prediction.routes import OpenCases, RouteCalibration, Routes
from stream_engine.analyzers.prediction.settings import PredictionSettings
from stream_engine.analyzers.prediction.tracks import Motions
from stream_engine.core.settings import Settings
from stream_engine.core.state import State

_BANDS = 5


class RouteErrors(TypedDict):
    """Means. Where a case has no route, its path is scored."""

    ticks: int
    cases: int
    routes: float
    path_error_m: float
    likeliest_error_m: float
    best_error_m: float
    """Of the route that is nearest at this step."""
    nearest_error_m: float
    """Of the route that is nearest over all steps."""


class ProbabilityBand(TypedDict):
    """Routes of a similar probability, in cases that have two or more."""

    routes: int
    stated: float
    observed: float
    """The share of them that were the nearest."""


class RouteScores(TypedDict):
    horizons: list[RouteErrors]
    probabilities: list[ProbabilityBand]


class RouteScorer:
    def __init__(self, settings: Settings) -> None:
        self._calibration, self._open = RouteCalibration(settings), OpenCases(settings)
        self._errors = np.zeros((6, settings[PredictionSettings].horizon_ticks + 1))
        self._bands = np.zeros((3, _BANDS))

    def enter(self, time_s: int, motions: Motions, paths: Paths, scored: bool) -> None:
        """Cases that are not `scored` only calibrate."""
        routes = Routes.of(paths.details)
        if scored:
            predicted = self._calibration.calibrated(routes).details() | {"path_m": paths.offset_m}
            self._open.add(time_s, motions, predicted)
        self._calibration.expect(time_s, motions, routes)

    def settle(self, time_s: int, legs: Legs) -> None:
        self._calibration.settle(time_s, legs)
        self._score(self._open.settle(time_s, legs))

    def _score(self, cases: State) -> None:
        if cases:
            self._add_errors(cases)
            self._add_bands(cases)

    def _add_errors(self, cases: State) -> None:
        routes, truth_m = Routes.of(cases), cases["truth_m"]
        path_m, counts = lengths(cases["path_m"] - truth_m), (routes.probability > 0).sum(axis=1)
        error_m = np.where(counts[:, None, None] > 0, routes.errors_m(truth_m), path_m[:, None])
        nearest_m = error_m[np.arange(len(counts)), routes.nearest(truth_m)]
        measures = (1, counts[:, None], path_m, error_m[:, 0], error_m.min(axis=1), nearest_m)
        self._errors += [np.where(np.isnan(path_m), 0, each).sum(axis=0) for each in measures]

    def _add_bands(self, cases: State) -> None:
        routes = Routes.of(cases)
        row, route = np.nonzero((routes.probability > 0) & (routes.probability[:, 1:2] > 0))
        stated = routes.probability[row, route]
        was_nearest = routes.nearest(cases["truth_m"])[row] == route
        bands = np.minimum((stated * _BANDS).astype(np.int64), _BANDS - 1)
        self._bands += [np.bincount(bands, each, _BANDS) for each in (None, stated, was_nearest)]

    def finish(self) -> RouteScores:
        self._score(self._open.finish())
        horizons = enumerate(self._errors.T.tolist())
        return {
            "horizons": [_errors(step, *sums) for step, sums in horizons if step and sums[0]],
            "probabilities": [
                {"routes": round(count), "stated": stated / count, "observed": nearest / count}
                for count, stated, nearest in self._bands.T.tolist()
                if count
            ],
        }


def _errors(step: int, cases: float, *sums: float) -> RouteErrors:
    routes, path_m, likeliest_m, best_m, nearest_m = (each / cases for each in sums)
    return {
        "ticks": step,
        "cases": round(cases),
        "routes": routes,
        "path_error_m": path_m,
        "likeliest_error_m": likeliest_m,
        "best_error_m": best_m,
        "nearest_error_m": nearest_m,
    }
