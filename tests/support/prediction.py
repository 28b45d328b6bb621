"""Ticks for the predictors' tests."""

from functools import cache

import numpy as np

from stream_engine.analyzers.prediction.plane import offsets_between, positions_at
from stream_engine.configuration import validate_settings
from stream_engine.core.geo.sphere import lon_lat, unit_vectors
from stream_engine.core.pings import Pings
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.simulation.city import City

START_S = 1_772_438_400
ORIGIN = (11.0, 48.0)


def settings_with(**prediction):
    return validate_settings({"prediction": prediction})


def ticks_of(batches, settings=None):
    return list(TickBuilder(settings or validate_settings({})).ticks_of(batches))


@cache
def city_ticks(minutes, objects=120, **options):
    return ticks_of(City(objects, duration_s=60 * minutes, events=False, **options).batches())


def pings_of(rows, origin=ORIGIN, attribute="line"):
    """From `(id, seconds, metres east, metres north)`, and maybe an attribute's value."""
    ids, seconds, east, north, *values = zip(*sorted(rows, key=lambda row: row[1]), strict=True)
    offsets = np.stack([east, north], axis=1).astype(np.float32)[None]
    lon, lat = lon_lat(positions_at(_vector(origin), offsets))[0].T
    time_us = np.rint((START_S + np.array(seconds)) * 1e6).astype(np.int64)
    attributes = {attribute: np.array(values[0], np.bytes_)} if values else {}
    return Pings.of(ids, time_us, lon, lat, attributes=attributes)


@cache
def fork_pings(cars=110):
    """A car a minute drives east to the origin. There 7 in 10 turn north, and the others south."""
    random, rows = np.random.default_rng(0), []
    for car in range(cars):
        side = 1 if 3 * car % 10 < 7 else -1
        start_s, speed_m_s = 60 * car + random.uniform(0, 60), random.uniform(7, 9)
        for second in range(0, 1500, 20):
            past_m = speed_m_s * second - 4000
            rows.append((f"car-{car}", start_s + second, min(past_m, 0), side * max(past_m, 0)))
    return pings_of([row for row in rows if row[1] <= 60 * cars])


def metres(points, origin=ORIGIN):
    """`[lon, lat]` rows as offsets from the origin."""
    lon, lat = np.array(points, np.float64).reshape(-1, 2).T.copy()
    return offsets_between(_vector(origin), unit_vectors(lon, lat)[None])[0]


def _vector(origin):
    return unit_vectors(np.array(origin[:1]), np.array(origin[1:]))
