"""The nearest-neighbour baseline, on SciPy's k-d tree.

It takes the 30 rows of the history that are nearest by position and the last three steps (weighted
1, 0.4 and 0.2), weighs them by inverse squared distance, and returns the geometric median of their
displacements. The search is exact. One tree holds the settled middle of the history, and a small
one, built at each tick, its two ends.
"""

from importlib.util import find_spec
from typing import Any

import numpy as np

from stream_engine.analyzers.prediction.history import HISTORY_SHAPING, History, admitted
from stream_engine.analyzers.prediction.legs import Legs
from stream_engine.analyzers.prediction.predictor import Method, Paths, Predictor
from stream_engine.analyzers.prediction.semi_lazy.parameters import TERMS, prior
from stream_engine.analyzers.prediction.semi_lazy.references import (
    BLOCK_OBJECTS,
    MEMBERS,
    futures_of,
)
from stream_engine.analyzers.prediction.semi_lazy.route import geometric_medians
from stream_engine.analyzers.prediction.tracks import Motions
from stream_engine.core.arrays import Floats32, Ints
from stream_engine.core.extras import require_extra
from stream_engine.core.geo.sphere import EARTH_RADIUS_M
from stream_engine.core.settings import Settings
from stream_engine.core.state import State
from stream_engine.core.tick import Tick

NEIGHBOURS = 30
_STEP_WEIGHTS = np.repeat([1, 0.4, 0.2], 2)
_MIN_BLOCK_ROWS, _TICKS_PER_BLOCK = 2048, 4


class Neighbours(Predictor):
    def __init__(self, settings: Settings) -> None:
        require_extra("evaluate", "The method neighbours", "scipy")
        from scipy.spatial import KDTree

        super().__init__(settings)
        self._make_tree = KDTree
        self._history = History(settings, 3 + len(_STEP_WEIGHTS))
        self._prior = prior(self._history.slots)
        self._trees: dict[tuple[range, ...], tuple[Ints, Any]] = {}

    def learn(self, tick: Tick, legs: Legs, motions: Motions) -> None:
        history, new = self._history, admitted(motions, self.settings, self.limits_hit)
        history.follow(tick.time_s, legs)
        history.add(tick.time_s, new, situations(new))
        block = max(_MIN_BLOCK_ROWS, 1 << (_TICKS_PER_BLOCK * len(new)).bit_length())
        first, end = history.first, history.ripe_end(tick.time_s)
        start = min(end, -(-first // block) * block)
        stop = max(start, end // block * block)
        spans = [(range(start, stop),), (range(first, start), range(stop, end))]
        self._trees = {
            span: self._trees.get(span) or self._build(span)
            for span in spans
            if any(map(len, span))
        }

    def predict(self, motions: Motions) -> Paths:
        starts = range(0, max(1, len(motions)), BLOCK_OBJECTS)
        return Paths.concat([self._predict(motions[at : at + BLOCK_OBJECTS]) for at in starts])

    def _predict(self, motions: Motions) -> Paths:
        rows = np.full((len(motions), MEMBERS - 1), -1, np.int32)
        weight = np.zeros((len(motions), MEMBERS), np.float32)
        weight[:, -1] = 1e-15  # Constant velocity, for steps that no neighbour knows.
        if len(motions) and self._trees:
            found, distances_m = self._nearest(situations(motions))
            rows[:, :NEIGHBOURS], weight[:, :NEIGHBOURS] = found, 1 / (distances_m**2 + 1)
        terms = np.zeros((MEMBERS, TERMS, 2, len(motions)), np.float32)
        terms[-1, 1] = motions.steady_velocity_m.T
        ahead = motions.ticks_ahead(self.steps)
        futures = futures_of(self._history, rows, weight, terms, ahead, self._prior)
        offset_m, spread_m = geometric_medians(futures)
        return Paths(offset_m, spread_m, np.ones_like(spread_m), weight[:, 0] > 0)

    def _nearest(self, queries: Floats32) -> tuple[Ints, Floats32]:
        found, distances_m = [], []
        for rows, tree in self._trees.values():
            distance_m, index = tree.query(queries, NEIGHBOURS)
            found.append(np.append(rows, -1)[index] if len(rows) < NEIGHBOURS else rows[index])
            distances_m.append(distance_m)
        both_m = np.hstack(distances_m)
        best = np.argsort(both_m, kind="stable")[:, :NEIGHBOURS]
        return np.take_along_axis(np.hstack(found), best, 1), np.take_along_axis(both_m, best, 1)

    def _build(self, span: tuple[range, ...]) -> tuple[Ints, Any]:
        rows = np.concatenate([self._history.rows(part.start, part.stop) for part in span])
        return rows, self._make_tree(self._history["situation"][rows], 32, balanced_tree=False)

    def save(self) -> State:
        return self._history.save()

    def restore(self, state: State) -> None:
        self._history.restore(state)


def situations(motions: Motions) -> Floats32:
    steps_m = np.diff(motions.past_m[:, :3], axis=1, prepend=0).reshape(len(motions), 6)
    return np.hstack([motions.xyz * EARTH_RADIUS_M, steps_m * _STEP_WEIGHTS]).astype(np.float32)


METHOD = Method(
    "neighbours",
    Neighbours,
    shaping=HISTORY_SHAPING,
    cannot_run_without=lambda _: None if find_spec("scipy") else "SciPy, from the extra [evaluate]",
)
