"""Objects on the very same coordinate, which they reached without being seen on the way.

Sharing a coordinate is no fault: the goods in a warehouse do. But a coordinate is a default if a
third of those on it leapt there. And a feed is cut to a grid, or snapped to masts, if objects hop
to several shared coordinates.
"""

import numpy as np

from stream_engine.core.arrays import Bools, Floats
from stream_engine.core.geo.sphere import lon_lat
from stream_engine.core.health.tracks import (
    COARSE,
    DWELLS,
    HOPPED,
    LEAPT,
    STACKED,
    Present,
    Tracks,
    spots,
)

_LEAST_LEAPERS = 3
_LEAPERS_ONE_IN = 3
_LEAST_GRID_POINTS = 3
_SHARING_ONE_IN = 4
"""Of those that hopped. Parked taxis that report rarely hop too, but each to a place of its own."""
_GRID_STEPS_A_DEGREE = 3000
"""A multiple of what grids use: thousandths of a degree, and minutes."""


def mark_stacks(tracks: Tracks, present: Present) -> None:
    """A mark lasts until its object moves."""
    arrived = present.having(HOPPED | LEAPT)
    if len(arrived) < _LEAST_LEAPERS:
        return
    own_spots = spots(tracks.xyz[present.row[arrived]])
    in_order = np.sort(own_spots)
    if np.count_nonzero(in_order[1:] == in_order[:-1]) < _LEAST_LEAPERS - 1:
        return
    places, place = np.unique(own_spots, return_inverse=True)
    hoppers, leapers = (
        np.bincount(place[present.marks[arrived] & mark > 0], minlength=len(places))
        for mark in (HOPPED, LEAPT)
    )
    shared = hoppers[hoppers > 1]
    is_grid = len(shared) >= _LEAST_GRID_POINTS and shared.sum() * _SHARING_ONE_IN >= hoppers.sum()
    if not is_grid and leapers.max() < _LEAST_LEAPERS:
        return
    xyz = tracks.xyz[present.row]
    all_spots = spots(xyz)
    place = np.minimum(np.searchsorted(places, all_spots), len(places) - 1)
    is_there = places[place] == all_spots
    if is_grid:
        is_coarse = is_there & (hoppers[place] > 0)
        if 2 * _are_round(xyz[is_coarse]).sum() > is_coarse.sum():
            dwellers = present.having(DWELLS)
            is_coarse[dwellers] |= _are_round(xyz[dwellers])
        present.mark(tracks, np.flatnonzero(is_coarse), COARSE, STACKED)
        is_there &= ~is_coarse
    occupants = np.bincount(place[is_there], minlength=len(places))
    is_default = (leapers >= _LEAST_LEAPERS) & (leapers * _LEAPERS_ONE_IN >= occupants)
    present.mark(tracks, np.flatnonzero(is_there & is_default[place]), STACKED)


def _are_round(xyz: Floats) -> Bools:
    steps = lon_lat(xyz) * _GRID_STEPS_A_DEGREE
    return np.asarray((abs(steps - np.rint(steps)) < 0.02).all(axis=1))
