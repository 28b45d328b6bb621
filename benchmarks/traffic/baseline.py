"""A plain expectation-based scan, after Kulldorff (1997) and Neill (2005), to compare with.

It counts distinct objects in each 100 m cell and quarter hour, sums the last hour, and pages where
touching cells' scores reach 20.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from benchmarks.traffic.planting import DURATION_S, Plant, positions_m
from stream_engine.core.arrays import Array, Floats
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, east_north
from stream_engine.core.pings import Pings
from stream_engine.core.times import US_PER_S

_SLOT_S, _CELL_M, _DISPERSION = 900, 100, 12


class _Square(NamedTuple):
    center_m: Floats
    side: int
    """In cells."""


def delay_s(plant: Plant, today: Pings, days: list[Pings], weights: Array, reach_m: float) -> float:
    """`days` holds each earlier day's three hours around the event. Infinite if it is missed."""
    for after_s, away_m in _pages(_Square(plant.center_m, 41), plant.start_s, today, days, weights):
        if away_m <= reach_m:
            return after_s
    return np.inf


def pages_in_city(start_s: int, today: Pings, days: list[Pings], weights: Array) -> int:
    """The regions that page at the end of the hour, within 25 km of the city's middle."""
    city = _Square(np.median(positions_m(today), axis=0), 501)
    return sum(after_s == DURATION_S for after_s, _ in _pages(city, start_s, today, days, weights))


def _pages(
    square: _Square, start_s: int, today: Pings, days: list[Pings], weights: Array
) -> Iterator[tuple[int, float]]:
    """For each quarter hour's regions, the time since the start and the metres from the centre."""
    if not days:
        return
    shares = np.array([_shares(square, day) for day in days])
    usual = np.average(shares, axis=0, weights=weights) + 1e-7
    busy = np.maximum(usual, np.sort(shares, axis=0)[-min(2, len(days))])
    middles_m = (np.indices(usual.shape) + 0.5 - square.side / 2) * _CELL_M
    for after_s in range(_SLOT_S, DURATION_S + 1, _SLOT_S):
        ago_s = start_s + after_s - today.time_us / US_PER_S
        seen, fleet = _counts(square, today[(ago_s > 0) & (ago_s <= 3600)])
        around = [ndimage.uniform_filter(each, 15).clip(0) + 1e-9 for each in (seen, usual * fleet)]
        tests = (usual * fleet * around[0] / around[1], 0.15, 1), (busy * fleet + 0.25, 2.5, 1.5)
        for due, ratio, penalty in tests:
            shift = np.log((_DISPERSION + ratio * due) / (_DISPERSION + due))
            score = seen * np.log(ratio) - (seen + _DISPERSION) * shift - penalty
            labels, _ = ndimage.label(score > 0, np.ones((3, 3)))
            for label in np.flatnonzero(np.bincount(labels.ravel(), score.ravel()) >= 20):
                yield after_s, float(np.linalg.norm(middles_m[:, labels == label].mean(axis=1)))


def _shares(square: _Square, pings: Pings) -> Array:
    seen, fleet = _counts(square, pings)
    return seen / max(fleet, 1)


def _counts(square: _Square, pings: Pings) -> tuple[Array, int]:
    center_m, side = square
    axes = np.reshape(east_north(*center_m / EARTH_RADIUS_M), (2, 3))
    cell = np.floor((positions_m(pings) - center_m) @ axes.T / _CELL_M + side / 2)
    visit = pings.key + (pings.time_us // (_SLOT_S * US_PER_S)).astype(np.uint64)
    near = np.flatnonzero(((cell >= 0) & (cell < side)).all(axis=1))
    number = (cell[near] @ (side, 1)).astype(np.uint64)
    firsts = np.unique(visit[near] * np.uint64(side**2) + number, return_index=True)[1]
    seen = np.bincount(number[firsts].astype(np.int64), minlength=side**2)
    return seen.reshape(side, side).astype(np.float64), len(pings)
