"""Self-correction: compares past predictions with what then happened.

A lesson is a row of the history with the references that were found for it. When its horizon has
passed, the parameters take a step down the gradient of the error, and the states grow or shrink so
that the route holds the outcome half of the time.
"""

import numpy as np

from stream_engine.analyzers.prediction.history import UNKNOWN, History, unpack
from stream_engine.analyzers.prediction.plane import lengths
from stream_engine.analyzers.prediction.ring import Ring
from stream_engine.analyzers.prediction.semi_lazy.index import REFERENCES
from stream_engine.analyzers.prediction.semi_lazy.parameters import (
    MOTION_MODEL,
    SHARPNESS,
    STATE_SIZE,
    Optimiser,
    Parameters,
)
from stream_engine.analyzers.prediction.semi_lazy.references import (
    MEMBERS,
    Weighing,
    futures_of,
    terms_of,
    weigh,
)
from stream_engine.analyzers.prediction.semi_lazy.route import SMOOTHING_M2, most_probable_route
from stream_engine.analyzers.prediction.semi_lazy.signals import (
    COURSE,
    SIGNALS,
    differences,
    pace_m,
)
from stream_engine.analyzers.prediction.settings import PredictionSettings
from stream_engine.core.arrays import Bools, Floats32, Ints, Ints32
from stream_engine.core.kernel import kernel
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section

_LESSONS_PER_TICK = 192
_MIN_BATCH = 48
_ROUTE_HIT_RATE = 0.5


class Correction:
    def __init__(self, settings: Settings, history: History) -> None:
        self._history = history
        self._horizon = settings[PredictionSettings].horizon_ticks
        self._complete_s = (self._horizon + 2) * settings.snapshot.interval_s
        self.optimiser = Optimiser(history.slots)
        self._lessons = Ring(
            _LESSONS_PER_TICK * (self._horizon + 3),
            {
                "tick_s": np.array(0, np.int64),
                "number": np.array(0, np.int64),
                "references": np.zeros(REFERENCES, np.int32),
            },
        )

    def choose(self, count: int) -> Ints:
        """Which of the history's newest rows become lessons: an even sample, another each time."""
        stride = max(1, -(-count // _LESSONS_PER_TICK))
        return np.arange(self._history.end % stride, count, stride)

    def expect(self, time_s: int, numbers: Ints, references: Ints32) -> None:
        """Note the references of the history's rows with these numbers."""
        tick_s = np.full(len(numbers), time_s)
        self._lessons.append(tick_s=tick_s, number=numbers, references=references)

    def correct(self, time_s: int) -> None:
        lessons = self._lessons
        complete = lessons.search("tick_s", time_s - self._complete_s + 1)
        if complete - lessons.first >= _MIN_BATCH:
            rows, references = self._still_held(lessons.rows(0, complete))
            lessons.first = complete
            if len(rows):
                self.optimiser.step(self._gradient(rows, references))

    def _still_held(self, lessons: Ints) -> tuple[Ints, Ints32]:
        """The lessons' rows, and their references but for those since dropped."""
        history = self._history
        lessons = lessons[self._lessons["number"][lessons] >= history.first]
        numbers, references = self._lessons["number"][lessons], self._lessons["references"][lessons]
        rank = (references - history.first) % history.capacity
        is_held = rank < (numbers - history.first)[:, None]
        return numbers % history.capacity, np.where(is_held, references, np.int32(-1))

    def _gradient(self, rows: Ints, references: Ints32) -> Parameters:
        """Of the sum over slots of the error as a share of that slot's mean error."""
        history, parameters = self._history, self.optimiser.parameters
        queries, outcome = history["situation"][rows], history["future"][rows]
        parts = differences(queries, history["situation"].take(references, axis=0))
        dissimilarity = _to_shares(parts, np.exp(parameters.log_weights))
        weighing = weigh(queries, references, dissimilarity, parameters)
        terms = terms_of(history, queries, references)
        ahead = np.tile(np.arange(outcome.shape[1], dtype=np.float32), (len(rows), 1))
        futures = futures_of(history, references, weighing.weight, terms, ahead, parameters)
        radius_m = np.exp(parameters.log_scalars[STATE_SIZE]) * ahead * pace_m(queries)[:, None]
        route = most_probable_route(futures, radius_m)

        known, truth_m = outcome[..., 0] != UNKNOWN, unpack(outcome)
        known[:, 0] = False
        by_point = _descent(route.offset_m - truth_m, known)
        pulled = np.zeros((len(futures), *terms.shape[1:]), np.float32)
        by_log_weight = np.zeros(futures.shape[2:], np.float32)
        median_m, wanted = route.offset_m.T.copy(), by_point.T.copy()
        _through_median(futures, terms, median_m, wanted, self._horizon, pulled, by_log_weight)
        by_weights, by_scalars = _through_weights(by_log_weight.T, weighing, parts, parameters)

        steps = slice(1, self._horizon + 1)
        on_route = (lengths(route.leader_m - truth_m) <= radius_m)[:, steps].all(axis=1)
        by_scalars[STATE_SIZE] = np.sum((on_route - _ROUTE_HIT_RATE) * known[:, steps].all(axis=1))
        by_scalars[STATE_SIZE] /= len(rows)
        by_motion = _descent(futures[:, :2, -1].transpose(2, 0, 1) - truth_m, known)
        return Parameters(
            by_weights,
            by_scalars,
            np.einsum("qsa,staq->st", by_point, pulled),
            np.einsum("qsa,taq->st", by_motion, terms[-1]),
        )

    def save(self) -> State:
        return {
            **nest("lessons", self._lessons.save()),
            **nest("optimiser", self.optimiser.save()),
        }

    def restore(self, state: State) -> None:
        self._lessons.restore(section(state, "lessons"))
        self.optimiser.restore(section(state, "optimiser"))


def _descent(error_m: Floats32, known: Bools) -> Floats32:
    """The gradient of the loss by each predicted point."""
    distance_m = np.sqrt(lengths(error_m) ** 2 + SMOOTHING_M2)
    total_m = (distance_m * known).sum(axis=0) + 1
    return np.asarray(error_m * (known / distance_m / total_m)[..., None])


@kernel
def _to_shares(parts: Floats32, weights: Floats32) -> Floats32:
    """Gives the dissimilarities, and turns each difference into its share of its own factor."""
    dissimilarity = np.empty(parts.shape[:2], np.float32)
    for query in range(parts.shape[0]):
        for other in range(parts.shape[1]):
            part = parts[query, other]
            for signal in range(SIGNALS):
                part[signal] *= weights[signal]
            apart = _sum(part, 0, COURSE)
            unlike = np.float32(1) + _sum(part, COURSE, SIGNALS)
            for signal in range(SIGNALS):
                part[signal] /= apart if signal < COURSE else unlike
            dissimilarity[query, other] = apart * unlike
    return dissimilarity


@kernel
def _sum(values: Floats32, start: int, stop: int) -> np.float32:
    """Of 8 to 15 values, rounded as by numpy, which adds the first eight in pairs."""
    total: np.float32 = np.float32(0)
    for at in (start, start + 4):
        total += (values[at] + values[at + 1]) + (values[at + 2] + values[at + 3])
    for at in range(start + 8, stop):
        total += values[at]
    return total


@kernel
def _through_median(
    futures: Floats32,
    terms: Floats32,
    median_m: Floats32,
    by_point: Floats32,
    horizon: int,
    pulled: Floats32,
    by_log_weight: Floats32,
) -> None:
    """From `[axis, step, query]` of the medians and their gradient, it adds up two things:
    `[step, term, axis, query]`, the references' terms by how far the median follows each one, and
    `[member, query]`, the gradient by the member's log weight."""
    count = futures.shape[3]
    pull, total = np.empty((MEMBERS, count), np.float32), np.empty(count, np.float32)
    for step in range(1, len(futures)):
        total[:] = 0
        for member in range(MEMBERS):
            for query in range(count):
                east = futures[step, 0, member, query] - median_m[0, step, query]
                north = futures[step, 1, member, query] - median_m[1, step, query]
                distance_m = np.sqrt(east * east + north * north + SMOOTHING_M2)
                pull[member, query] = futures[step, 2, member, query] / distance_m
                total[query] += pull[member, query]
        for member in range(MEMBERS):
            for query in range(count):
                pull[member, query] /= total[query]
            for query in range(count if step <= horizon else 0):
                east = futures[step, 0, member, query] - median_m[0, step, query]
                north = futures[step, 1, member, query] - median_m[1, step, query]
                along = east * by_point[0, step, query] + north * by_point[1, step, query]
                by_log_weight[member, query] += pull[member, query] * along
            for term in range(terms.shape[1] if member < REFERENCES else 0):
                for axis in range(2):
                    for query in range(count):
                        moved = pull[member, query] * terms[member, term, axis, query]
                        pulled[step, term, axis, query] += moved


def _through_weights(
    by_log_weight: Floats32, weighing: Weighing, shares: Floats32, parameters: Parameters
) -> tuple[Floats32, Floats32]:
    """The gradient by the logarithms of the signals' weights, and of the scalars."""
    scalars = np.exp(parameters.log_scalars)
    by_likeness = by_log_weight.copy()
    by_likeness[:, :-1] /= np.maximum(
        -np.expm1(scalars[SHARPNESS] * weighing.log_ratio[:, :-1]), 1e-3
    )
    by_log_ratio = -scalars[SHARPNESS] * by_likeness
    edge = np.where(weighing.weight[:, :-1] > 0, weighing.log_ratio[:, :-1], -np.inf).argmax(axis=1)
    by_edge = -by_log_ratio.sum(axis=1) * weighing.weight[:, :-1].any(axis=1)
    by_weights = np.einsum("qm,qms->s", by_log_ratio[:, :-1], shares)
    by_weights += np.einsum("q,qs->s", by_edge, shares[np.arange(len(edge)), edge])
    by_scalars = np.zeros_like(scalars)
    by_scalars[SHARPNESS] = (by_log_ratio * weighing.log_ratio).sum()
    by_scalars[MOTION_MODEL] = by_log_ratio[:, -1].sum()
    return by_weights, by_scalars
