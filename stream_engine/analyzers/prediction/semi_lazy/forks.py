"""Up to three routes for an object, each along the way that one of its references really went.

Paths are compared by the distance that `routes.py` defines, over the steps that a reference knows.
The motion model counts as one more reference, but is never a candidate.

1. A *candidate* is a reference that passed near the object. Its *line* is its way, where it
   really was, as far as that is known.
2. Three are chosen so that the references' weighted distance to the nearest of them is least. This
   is k-medoids: one at a time, and then each once more, given the other two.
3. Two are alike if they follow one road, and the slower gets half as far while it is known. The one
   that is known for fewer steps is dropped, or else the lighter. Steps 2 and 3 are repeated without
   those that were dropped.
4. Each route keeps to its line, but takes its pace from all references that are nearest to it.
5. Its probability, before calibration, is their share of the weight.

Offsets are in metres east and north of the object's last ping.
"""

import math

import numpy as np

from stream_engine.analyzers.prediction.history import UNKNOWN, unpack
from stream_engine.analyzers.prediction.plane import lengths
from stream_engine.analyzers.prediction.routes import MAX_ROUTES, Routes
from stream_engine.analyzers.prediction.semi_lazy.index import REFERENCES
from stream_engine.core.arrays import Array, Bools, Floats32, Ints
from stream_engine.core.kernel import kernel

_NEAR_M, _NEAR_TICKS = 300, 1
"""A candidate passed within so many metres, plus what it covered in so many ticks."""
_ROAD_M, _ROAD_TICKS = 50, 0.4
"""Likewise, how far apart two lines on one road can be: with a point a tick, they cut corners."""
_AS_FAR = 0.5
"""A route that gets less than this share as far as another is kept, as to wait is a choice too."""
_ROUNDS = 3
_PLACES_PER_TICK = 4
_OPTIONS = 8 * _PLACES_PER_TICK
"""The places on a line that a step chooses from, around where the candidate itself then was."""
_FAR = np.float32(1e30)


def routes_of(stored: Array, terms: Floats32, futures: Floats32, ahead: Floats32) -> Routes:
    """Step 0 of each route is left at the ping.

    Args:
        stored: `[query, reference, slot, axis]`: the references' futures, as the history has them.
        terms: From `terms_of`.
        futures: From `futures_of`.
        ahead: `[query, step]`: ticks from the ping.
    """
    futures, each = futures.transpose(3, 0, 1, 2).copy(), np.arange(len(ahead))[:, None]
    # The root, as the weights for one path favour the few most similar references too much.
    weight = np.sqrt(futures[:, 1, 2])
    lines = unpack(stored) - terms[:REFERENCES, 0].transpose(2, 0, 1).copy()[:, :, None]
    known_steps = (futures[:, 1:, 2, :REFERENCES] > 0).sum(axis=1)
    is_candidate = (known_steps > 0) & _passes_near(lines[:, :, 0], lines[:, :, 1])
    lines[:, :, 0] = 0
    ends = np.logical_and.accumulate(stored[..., 0] != UNKNOWN, axis=2).sum(axis=2) - 1

    paths = _along(lines, ends, ahead)
    distances = _distances(paths, futures)
    chosen, is_route = _choose(paths, distances, weight, known_steps, is_candidate)
    unless_dropped = np.where(is_route, np.float32(0), _FAR)[:, :, None]

    places = np.arange(_PLACES_PER_TICK * stored.shape[2] + _OPTIONS)
    ticks = np.tile((places / _PLACES_PER_TICK).astype(np.float32), (len(ahead), 1))
    places_m = _along(lines[each, chosen], ends[each, chosen], ticks).swapaxes(2, 3).copy()
    nearest = (distances[each, chosen] + unless_dropped).argmin(axis=1)
    offset_m = _paced(places_m, futures, weight, nearest, ahead)

    shares = is_route * _shares(_distances(offset_m, futures) + unless_dropped, weight)
    probability = shares / np.maximum(shares.sum(axis=1, keepdims=True), 1 / _FAR)
    likeliest_first = np.argsort(-probability, kind="stable")
    return Routes(offset_m[each, likeliest_first], probability[each, likeliest_first])


def _choose(
    paths: Floats32, distances: Floats32, weight: Floats32, known_steps: Ints, is_candidate: Bools
) -> tuple[Ints, Bools]:
    """`[query, route]`: the references, and which of them are kept. Changes `is_candidate`."""
    references = np.empty((len(paths), MAX_ROUTES), np.int64)
    is_route, rows = np.empty(references.shape, np.bool_), np.arange(len(paths))
    for _ in range(_ROUNDS):
        each, chosen = rows[:, None], _medoids(distances[rows], weight[rows], is_candidate[rows])
        shares = _shares(distances[each, chosen], weight[rows])
        chosen = np.take_along_axis(chosen, np.lexsort((-shares, -known_steps[each, chosen])), 1)
        is_kept = _are_distinct(paths[each, chosen], known_steps[each, chosen])
        is_kept &= is_candidate[each, chosen]
        references[rows], is_route[rows] = chosen, is_kept
        is_candidate[each, chosen] = False
        is_candidate[rows[is_kept.nonzero()[0]], chosen[is_kept]] = True  # It may be there twice.
        rows = rows[~is_kept.all(axis=1)]
    return references, is_route


def _passes_near(start_m: Floats32, next_m: Floats32) -> Bools:
    """Within a tick before or after, taking it to have gone straight."""
    step_m = next_m - start_m
    length_m = lengths(step_m)
    towards = start_m[..., 0] * step_m[..., 0] + start_m[..., 1] * step_m[..., 1]
    ticks = np.clip(-towards / (length_m * length_m + 1), -1, 1)
    miss_m = lengths(start_m + ticks[..., None] * step_m)
    return np.asarray(miss_m <= _NEAR_M + _NEAR_TICKS * length_m)


def _shares(distances: Floats32, weight: Floats32) -> Floats32:
    """`[query, route]`: the weight of the references that are nearest to it."""
    is_nearest = distances.argmin(axis=1)[:, None] == np.arange(MAX_ROUTES)[:, None]
    return np.asarray((is_nearest * weight[:, None]).sum(axis=2))


@kernel
def _along(lines: Floats32, ends: Ints, ticks: Floats32) -> Floats32:
    """`[query, line, time, axis]`: the places at these times. A line stops at its known end."""
    places = np.empty((len(lines), lines.shape[1], ticks.shape[1], 2), np.float32)
    for query in range(len(lines)):
        for line in range(lines.shape[1]):
            for time in range(ticks.shape[1]):
                at = min(max(ticks[query, time], 0.0), ends[query, line])
                slot = max(math.ceil(at) - 1, 0)
                for axis in range(2):
                    start, end = lines[query, line, slot, axis], lines[query, line, slot + 1, axis]
                    places[query, line, time, axis] = start + (at - slot) * (end - start)
    return places


@kernel
def _distances(paths: Floats32, futures: Floats32) -> Floats32:
    """`[query, path, reference]`, from the futures as `[query, step, 3, reference]`."""
    distances = np.zeros((len(paths), paths.shape[1], futures.shape[3]), np.float32)
    for query in range(len(paths)):
        for path in range(paths.shape[1]):
            sums = distances[query, path]
            for step in range(1, paths.shape[2]):
                easts, norths = futures[query, step, 0], futures[query, step, 1]
                weights = futures[query, step, 2]
                x, y = paths[query, path, step, 0], paths[query, path, step, 1]
                share = np.float32(1 / step)
                for reference in range(len(sums)):
                    east, north = easts[reference] - x, norths[reference] - y
                    is_known = np.float32(weights[reference] > 0)
                    sums[reference] += is_known * share * np.sqrt(east * east + north * north)
    return distances


@kernel
def _medoids(distances: Floats32, weight: Floats32, is_candidate: Bools) -> Ints:
    """`[query, route]`. With too few candidates, one is chosen again. With none, any reference."""
    chosen = np.empty((len(weight), MAX_ROUTES), np.int64)
    served = np.empty(weight.shape[1], np.float32)
    for query in range(len(weight)):
        for turn in range(2 * MAX_ROUTES):
            route = turn % MAX_ROUTES
            served[:] = _FAR
            for other in range(min(turn, MAX_ROUTES)):
                if other != route:
                    of_other = distances[query, chosen[query, other]]
                    for reference in range(len(served)):
                        served[reference] = min(served[reference], of_other[reference])
            least, chosen[query, route] = _FAR, 0
            for candidate in range(REFERENCES):
                if is_candidate[query, candidate]:
                    total = np.float32(0)
                    for reference in range(len(served)):
                        distance = min(served[reference], distances[query, candidate, reference])
                        total += weight[query, reference] * distance
                    if total < least:
                        least, chosen[query, route] = total, candidate
    return chosen


@kernel
def _are_distinct(paths: Floats32, known_steps: Ints) -> Bools:
    """`[query, route]`: whether it differs from each earlier one that is kept."""
    is_kept = np.empty((len(paths), MAX_ROUTES), np.bool_)
    for query in range(len(paths)):
        for route in range(MAX_ROUTES):
            is_kept[query, route] = True
            for earlier in range(route):
                short, long = route, earlier
                if _length_m(paths[query, short]) > _length_m(paths[query, long]):
                    short, long = long, short
                steps = known_steps[query, short]
                is_alike = _alike(paths[query, short], paths[query, long], steps)
                if is_alike and is_kept[query, earlier]:
                    is_kept[query, route] = False
    return is_kept


@kernel
def _alike(short: Floats32, long: Floats32, steps: int) -> bool:
    if _length_m(short) + _ROAD_M < _AS_FAR * _length_m(long[: steps + 1]):
        return False
    width_m = _ROAD_M + _ROAD_TICKS * _length_m(long) / (len(long) - 1)
    for step in range(1, len(short)):
        least_m2 = np.inf
        for leg in range(len(long) - 1):
            east, north = long[leg + 1, 0] - long[leg, 0], long[leg + 1, 1] - long[leg, 1]
            x, y = short[step, 0] - long[leg, 0], short[step, 1] - long[leg, 1]
            share = min(max((x * east + y * north) / (east * east + north * north + 1e-6), 0), 1)
            least_m2 = min(least_m2, (x - share * east) ** 2 + (y - share * north) ** 2)
        if least_m2 > width_m * width_m:
            return False
    return True


@kernel
def _length_m(path: Floats32) -> float:
    length_m = 0.0
    for leg in range(len(path) - 1):
        east, north = path[leg + 1, 0] - path[leg, 0], path[leg + 1, 1] - path[leg, 1]
        length_m += math.sqrt(east * east + north * north)
    return length_m


@kernel
def _paced(
    places_m: Floats32, futures: Floats32, weight: Floats32, nearest: Ints, ahead: Floats32
) -> Floats32:
    """At each step, the place on a route's line that is nearest to its references. It never goes
    back along the line. The places are `[query, route, axis, place]`."""
    offset_m = np.zeros((len(ahead), MAX_ROUTES, ahead.shape[1], 2), np.float32)
    totals, last_first = np.empty(_OPTIONS, np.float32), places_m.shape[3] - _OPTIONS
    for query in range(len(ahead)):
        for route in range(MAX_ROUTES):
            place = 0
            for step in range(1, ahead.shape[1]):
                due = int(_PLACES_PER_TICK * ahead[query, step])
                first = min(max(place, due - _OPTIONS // 2), last_first)
                easts, norths = places_m[query, route, 0, first:], places_m[query, route, 1, first:]
                totals[:] = 0
                for reference in range(weight.shape[1]):
                    if nearest[query, reference] == route and futures[query, step, 2, reference]:
                        x = futures[query, step, 0, reference]
                        y = futures[query, step, 1, reference]
                        share = weight[query, reference]
                        for option in range(_OPTIONS):
                            east, north = easts[option] - x, norths[option] - y
                            totals[option] += share * np.sqrt(east * east + north * north)
                best = 0
                for option in range(1, _OPTIONS):
                    if totals[option] < totals[best]:
                        best = option
                place = first + best
                offset_m[query, route, step, 0] = easts[best]
                offset_m[query, route, step, 1] = norths[best]
    return offset_m
