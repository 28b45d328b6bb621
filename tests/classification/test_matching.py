import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from stream_engine.classification.matching import NO_FIT_M, Geolets
from stream_engine.classification.tracks import Tracks
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, distances_m
from tests.support.classification import (
    METRES_PER_DEGREE,
    euclidean_twin,
    fleet,
    labelled,
    route_twin,
)

TWINS = {"euclidean": euclidean_twin, "route": route_twin}


def on_equator(*lines_m):
    return Tracks.of_arrays(
        [
            np.column_stack([np.arange(len(line)), np.divide(line, METRES_PER_DEGREE)])
            for line in lines_m
        ]
    )


def seen_from(home_xyz, xyz):
    east = np.cross((0, 0, 1), home_xyz)
    east /= np.linalg.norm(east)
    return EARTH_RADIUS_M * np.array([xyz @ east, xyz @ np.cross(home_xyz, east)])


@pytest.mark.parametrize("reach_m", [math.inf, 900.0])
@pytest.mark.parametrize("distance", TWINS)
def test_fits_equal_those_of_a_slow_twin(distance, reach_m):
    tracks, _ = labelled(fleet(1, each=3, count=25))
    sources, _ = labelled(fleet(2, each=3, count=12))
    pieces = replace(sources, stop=sources.start + np.array([3, 5, 12, 4, 7, 12]))
    geolets = Geolets.cut(pieces, distance, reach_m)
    found_m, matches = geolets.match(tracks)
    for track, geolet in np.ndindex(found_m.shape):
        points, by_row = geolets.points(geolet), {}
        for row in range(tracks.start[track], tracks.stop[track] - len(points) + 1):
            window = tracks.xy_m[row : row + len(points)] - tracks.xy_m[row]
            if reach_m < math.inf:
                window += seen_from(sources.xyz[sources.start[geolet]], tracks.xyz[row])
            by_row[row] = TWINS[distance](points, window)
        best = min(by_row, key=by_row.get)
        expected = (by_row[best], best) if by_row[best] < reach_m else (NO_FIT_M, -1)
        assert (found_m[track, geolet], matches[track, geolet]) == pytest.approx(expected)
    assert (matches >= 0).sum() >= 6


def test_distances_are_in_metres():
    geolet = on_equator([(0, 0), (100, 0), (200, 0)])
    track = on_equator([(0, 0), (100, 30), (200, 40)])
    assert Geolets.cut(geolet, "euclidean").match(track)[0] == pytest.approx(50 / math.sqrt(3))


def test_the_route_distance_forgives_another_pace():
    geolet = on_equator([(0, 0), (10, 0), (20, 0), (300, 0)])
    track = on_equator([(0, 0), (280, 0), (290, 0), (300, 0)])
    assert Geolets.cut(geolet, "route").match(track)[0] == pytest.approx(0, abs=1e-6)
    assert Geolets.cut(geolet, "euclidean").match(track)[0] > 100


@pytest.mark.parametrize("distance", TWINS)
def test_a_track_shorter_than_a_geolet_has_no_fit(distance):
    for line in ([(0, 0), (50, 0), (100, 0), (150, 0)], [(0, 0)] * 4):
        tracks = on_equator(line, line[:3], line[:1])
        found_m, matches = Geolets.cut(tracks[:1], distance).match(tracks)
        assert found_m.ravel().tolist() == [0, NO_FIT_M, NO_FIT_M]
        assert matches.ravel().tolist() == [0, -1, -1]


@pytest.mark.parametrize("center", [(180.0, -17.0), (-70.0, 78.0)])
def test_a_shape_fits_itself_anywhere_on_earth(center):
    home, _ = labelled(fleet(3, each=1, count=8))
    away, _ = labelled(fleet(3, each=1, count=8, center=center))
    assert np.diag(Geolets.cut(home, "euclidean").match(away)[0]).max() < 1
    assert (Geolets.cut(home, "euclidean", 50_000).match(away)[0] == NO_FIT_M).all()


def test_a_pinned_geolet_does_not_fit_at_its_antipode():
    here = on_equator([(0, 0)] * 3)
    assert Geolets.cut(here, "euclidean", 50_000).match(replace(here, xyz=-here.xyz))[0] == NO_FIT_M


def test_steps_keep_their_great_circle_length():
    track = Tracks.of_arrays([[(0, 179, 60), (1, -150, 70), (2, 0, 89.9), (3, 180, 89.9)]])
    steps_m = np.hypot(*np.diff(track.xy_m, axis=0).T)
    assert steps_m == pytest.approx(distances_m(track.xyz[1:], track.xyz[:-1]))


def test_arrays_are_sorted_and_lose_their_repeats_as_files_do():
    clean = [(0, 5, 1), (1, 6, 2), (2, 7, 3)]
    untidy = [(2, 7, 3), (1, 6.5, 0), (0, 5, 1), (1, 6, 2), (2, 7, 3)]
    frame = pl.DataFrame(untidy, ["t", "Longitude", "Latitude"], orient="row")
    tracks = Tracks.of_arrays([clean, untidy, frame["Latitude", "t", "Longitude"], [(1, 6, 2)]])
    assert tracks.lengths.tolist() == [3, 3, 3, 1]
    assert tracks.time_us.tolist() == [0, 1e6, 2e6] * 3 + [1e6]
    assert np.array_equal(tracks.xyz[:9], np.tile(tracks.xyz[:3], (3, 1)))


@pytest.mark.parametrize("rows", [[], [(0, 1)], [(0, 0, 91)], [(0, math.nan, 0)]])
def test_arrays_that_are_no_track_are_refused(rows):
    with pytest.raises(ValueError, match=r"[Tt]rack 1"):
        Tracks.of_arrays([[(0, 1, 1)], rows])
