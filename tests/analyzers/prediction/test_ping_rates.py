"""More pings must not hurt, whatever their jitter."""

from functools import cache

import numpy as np
import pytest

from stream_engine.analyzers.prediction.analyzer import PathPrediction
from stream_engine.analyzers.prediction.tracks import Tracks
from stream_engine.analyzers.prediction.velocity import fit_velocity
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.geo.sphere import EARTH_RADIUS_M
from stream_engine.core.pings import Pings
from tests.support.prediction import START_S, ticks_of

OBJECTS, DURATION_S = 30, 600
DEGREES_PER_M = np.degrees(1 / EARTH_RADIUS_M)


@cache
def driving_east(gap_s, jitter_m, speed_m_s, interval_s=60):
    """Along the equator, side by side. Each object pings at the ticks, whatever its rate."""
    duration_s = min(DURATION_S, 100 * interval_s)
    seconds = np.arange(round(duration_s / gap_s) + 1).repeat(OBJECTS) * gap_s
    number = np.arange(len(seconds)) % OBJECTS
    east_m, north_m = np.random.default_rng(0).normal(0, jitter_m, (2, len(seconds)))
    lon = 10 + (speed_m_s * seconds + east_m) * DEGREES_PER_M
    lat = (1000 * number + north_m) * DEGREES_PER_M
    pings = Pings.of(number.astype("S2"), np.rint((START_S + seconds) * 1e6), lon, lat)
    snapshot = {"interval_s": interval_s, "lookahead_s": 0}
    return ticks_of([pings], validate_settings({"snapshot": snapshot}))


def error_m(method, gap_s, jitter_m):
    """Five minutes ahead, along the road."""
    analyzer = PathPrediction(validate_settings({"prediction": {"method": method}}), Selection())
    errors = []
    for tick in driving_east(gap_s, jitter_m, 10):
        analyzer.advance(tick)
        east_m = (analyzer.provide().path[:, 5, 0].astype(float) - 10) / DEGREES_PER_M
        errors.extend(np.abs(east_m - 10 * (tick.time_s - START_S + 300)))
    assert len(errors) >= OBJECTS * (DURATION_S // 60)
    return np.mean(errors)


@pytest.mark.parametrize("jitter_m", [1, 5])
@pytest.mark.parametrize(
    "method", ["semi_lazy", "constant_velocity", "neighbours", "rmf", "markov"]
)
def test_a_denser_feed_is_predicted_no_worse(method, jitter_m):
    sparse_m = error_m(method, 60, jitter_m)
    for gap_s in (0.1, 1, 10, 20):
        assert error_m(method, gap_s, jitter_m) < 1.15 * sparse_m, gap_s


def share_under_way(gap_s, jitter_m, speed_m_s, interval_s):
    """After the first minute, in which an object with few pings has nothing to average."""
    tracks = Tracks(validate_settings({"snapshot": {"interval_s": interval_s}}))
    ticks = driving_east(gap_s, jitter_m, speed_m_s, interval_s)
    return np.mean([len(tracks.advance(tick)[1]) for tick in ticks][60 // interval_s :]) / OBJECTS


@pytest.mark.parametrize("interval_s", [1, 10, 60])
@pytest.mark.parametrize("gap_s", [0.1, 1, 10])
@pytest.mark.parametrize("jitter_m", [1, 5])
def test_a_parked_vehicle_is_not_under_way(jitter_m, gap_s, interval_s):
    assert share_under_way(gap_s, jitter_m, 0, interval_s) < 0.02


@pytest.mark.parametrize("interval_s", [1, 10, 60])
@pytest.mark.parametrize("gap_s", [0.1, 1, 10])
def test_a_walker_is(gap_s, interval_s):
    assert share_under_way(gap_s, 1, 1.2, interval_s) > 0.9


def test_the_velocity_of_a_straight_minute_is_its_least_squares_slope():
    ago_s = np.arange(61.0)
    offset_m = np.outer(-ago_s, (8, -3)) + np.random.default_rng(0).normal(0, 3, (61, 2))
    earlier = np.column_stack([ago_s, offset_m - offset_m[0]])[1:].astype(np.float32)
    slope = np.polyfit(-ago_s, offset_m, 1)[0]
    np.testing.assert_allclose(fit_velocity(earlier, 10.0), slope, atol=1e-4)


def test_the_way_before_a_turn_is_forgotten():
    ago_s = np.arange(1.0, 61)
    east_m, north_m = -15 * np.maximum(ago_s - 25, 0), -15 * np.minimum(ago_s, 25)
    earlier = np.column_stack([ago_s, east_m, north_m]).astype(np.float32)
    np.testing.assert_allclose(fit_velocity(earlier, 10.0), (0, 15), atol=1.5)
