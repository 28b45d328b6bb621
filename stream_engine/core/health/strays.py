"""Pings that are far from where they belong, and what the place that they name gives away."""

import math

import numpy as np

from stream_engine.core.arrays import Floats, Ints
from stream_engine.core.geo.sphere import unit_vector
from stream_engine.core.health.tracks import FLIPS, SWAPPED, SWAPS, Tracks
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ABSENT
from stream_engine.core.pings import Pings
from stream_engine.core.times import US_PER_S

_SAMPLE_PINGS = 64
_LEAST_REACH_DEGREES = 0.5
_FAR_DEGREES = 5.0
"""Where longitude and latitude are closer than this, a swapped position is a plausible one."""
_MENDED_ONE_IN = 10
"""A mistake explains a stray if undoing it leaves this part of the distance from the track."""


def mark_swapped(tracks: Tracks, rows: Ints, lon: Floats, lat: Floats) -> None:
    """Of accepted pings: those that, swapped, would lie in a square around most of the others."""
    if np.count_nonzero(lon > lat) in (0, len(lon)):  # Swapping one would turn that around.
        return
    sample = np.stack((lon, lat))[:, :: 1 + len(lon) // _SAMPLE_PINGS]
    middle = sample.shape[1] // 2
    home = np.sort(sample)[:, middle]
    reach = _LEAST_REACH_DEGREES + 2 * np.sort(abs(sample.T - home).max(axis=1))[middle]
    if abs(home[0] - home[1]) >= max(_FAR_DEGREES, 8 * reach):
        is_swapped = (abs(lat - home[0]) <= reach) & (abs(lon - home[1]) <= reach)
        tracks.marks[rows[is_swapped]] |= SWAPPED


def count_strays(tracks: Tracks, rows: Ints, strays: Pings, *, are_conflicts: bool) -> None:
    """One that repeats the last does not count: a default coordinate shows no second device."""
    signature = strays.lon + math.e * strays.lat + strays.time_us / US_PER_S * are_conflicts
    _count(tracks, rows, strays.lon, strays.lat, signature)


@kernel
def _count(tracks: Tracks, rows: Ints, lon: Floats, lat: Floats, signature: Floats) -> None:
    for stray, row in enumerate(rows):
        if row == ABSENT or signature[stray] == tracks.last_stray[row]:
            continue
        tracks.last_stray[row] = signature[stray]
        tracks.strays[row] += 1
        own_x, own_y, own_z = tracks.xyz[row, 0], tracks.xyz[row, 1], tracks.xyz[row, 2]
        x, y, z = unit_vector(lon[stray], lat[stray])
        near = (abs(x - own_x) + abs(y - own_y) + abs(z - own_z)) / _MENDED_ONE_IN
        is_flipped = abs(x - own_x) + abs(abs(y) - abs(own_y)) + abs(abs(z) - abs(own_z)) < near
        x, y, z = unit_vector(lat[stray], lon[stray])
        is_swapped = abs(x - own_x) + abs(y - own_y) + abs(z - own_z) < near
        tracks.marks[row] |= FLIPS * is_flipped | SWAPS * is_swapped
