"""Each object's last real pings, from which every predictor starts."""

from dataclasses import dataclass

import numpy as np

from stream_engine.analyzers.prediction.legs import Legs
from stream_engine.analyzers.prediction.plane import lengths, offset_to
from stream_engine.analyzers.prediction.settings import PredictionSettings
from stream_engine.analyzers.prediction.velocity import LONG_WINDOW_S, SHORT_WINDOW_S, fit_velocity
from stream_engine.core.arrays import Bools, Floats, Floats32, Ints, rows_of
from stream_engine.core.columns import Columns
from stream_engine.core.geo.sphere import unit_vectors
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ObjectTable, find_keys
from stream_engine.core.settings import Settings
from stream_engine.core.state import State
from stream_engine.core.tick import Tick
from stream_engine.core.times import NO_TIME, US_PER_S

PAST_TICKS = 8
_PAUSE_TICKS = 3
"""An object that moved within so many ticks is taken to wait at a light or a stop."""
_MIN_PACE_M = 20
_SPARSE_GAP_S = 30
"""Two pings that are so far apart give the velocity alone."""
_REMEMBERED_GAPS = 3
"""A silent object is forgotten after so many times `max_gap_s`."""


@dataclass(frozen=True)
class Motions(Columns):
    """The objects that are under way at one tick, in key order, each as of its last ping."""

    time_us: Ints
    xyz: Floats
    age_ticks: Floats32
    """From the ping to the tick. Negative for a ping that the lookahead let in."""
    fresh: Bools
    """Whether the ping is new at this tick."""
    velocity_m: Floats32
    """East and north per tick, from as few of the last pings as their jitter allows."""
    steady_velocity_m: Floats32
    """The same over a whole tick, which holds for longer: it evens out stops and bends."""
    past_m: Floats32
    """`[row, j]` is the offset of where it was j + 1 ticks before the ping, or was first seen."""

    def ticks_ahead(self, steps: int) -> Floats32:
        """From the ping to each step of a path."""
        return np.asarray(self.age_ticks[:, None] + np.arange(steps, dtype=np.float32))

    def travel_m(self, steps: int) -> Floats32:
        """Roughly how far each object goes by each step: the scale of any error."""
        recent_m = lengths(self.past_m[:, _PAUSE_TICKS - 1]) / _PAUSE_TICKS
        pace_m = (lengths(self.velocity_m) + recent_m) / 2 + _MIN_PACE_M
        return np.asarray(pace_m[:, None] * np.maximum(self.ticks_ahead(steps), 0))

    def constant_velocity_m(self, steps: int) -> Floats32:
        return self.ticks_ahead(steps)[:, :, None] * self.steady_velocity_m[:, None, :]


class Tracks:
    def __init__(self, settings: Settings) -> None:
        self._interval_s = settings.snapshot.interval_s
        self._max_gap_us = round(settings.snapshot.max_gap_s * US_PER_S)
        min_speed_m_s = settings[PredictionSettings].min_speed_m_s
        self._min_step_m = min_speed_m_s * self._interval_s
        # Jitter alone would cover what that speed does in a short tick.
        self._min_way_m = min_speed_m_s * max(self._interval_s, LONG_WINDOW_S)
        self._table = ObjectTable(
            {
                "time_us": np.array(NO_TIME, np.int64),
                "xyz": np.zeros(3),
                "velocity_m_s": np.zeros(2, np.float32),
                # The last ping of earlier ticks, newest first: seconds before, east and north.
                "trail": np.zeros((PAST_TICKS, 3), np.float32),
            }
        )

    def advance(self, tick: Tick) -> tuple[Legs, Motions]:
        table, pings = self._table, tick.pings
        memory_us = _REMEMBERED_GAPS * max(self._max_gap_us, self._interval_s * US_PER_S)
        table.keep(table["time_us"] >= tick.time_s * US_PER_S - memory_us)
        is_first = np.ones(len(pings), np.bool_)
        is_first[1:] = pings.key[1:] != pings.key[:-1]
        firsts = np.flatnonzero(is_first)
        rows = table.admit(pings.key[firsts])

        xyz = unit_vectors(pings.lon, pings.lat)
        is_new = table["time_us"][rows] == NO_TIME
        table["time_us"][rows[is_new]] = pings.time_us[firsts[is_new]]
        table["xyz"][rows[is_new]] = xyz[firsts[is_new]]
        legs = Legs(
            pings.key[firsts],
            np.append(firsts, len(pings)) + np.arange(len(firsts) + 1),
            np.insert(pings.time_us, firsts, table["time_us"][rows]),
            np.insert(xyz, firsts, rows_of(table["xyz"], rows), axis=0),
            self._max_gap_us,
        )
        _extend(legs, rows, table["time_us"], table["xyz"], table["velocity_m_s"], table["trail"])
        return legs, self._motions(tick, legs)

    def _motions(self, tick: Tick, legs: Legs) -> Motions:
        table, snapshot = self._table, tick.snapshot
        rows, known = find_keys(table.keys, snapshot.key)
        present, rows = np.flatnonzero(known), rows[known]
        velocity_m = rows_of(table["velocity_m_s"], rows) * np.float32(self._interval_s)
        past_m = _past_offsets(table["trail"], rows, self._interval_s)
        under_way = (lengths(velocity_m) > self._min_step_m) | (
            lengths(past_m[:, :_PAUSE_TICKS]).max(axis=1) > self._min_way_m
        )
        present, rows = present[under_way], rows[under_way]
        time_us = table["time_us"][rows]
        age_ticks = (tick.time_s * US_PER_S - time_us) / (self._interval_s * US_PER_S)
        objects, fresh = find_keys(legs.key, snapshot.key[present])
        last_pings = (legs.bounds[objects + fresh] - objects - 2)[fresh]
        attributes = {}
        for name in sorted({*snapshot.attributes, *tick.pings.attributes}):
            held, latest = snapshot.attribute(name), tick.pings.attribute(name)
            attributes[name] = held[present].astype(np.result_type(held, latest))
            attributes[name][fresh] = latest[last_pings]
        return Motions(
            snapshot.key[present],
            snapshot.id[present],
            time_us,
            rows_of(table["xyz"], rows),
            age_ticks.astype(np.float32),
            fresh,
            rows_of(velocity_m, under_way),
            _steady_velocities(table["trail"], rows, self._interval_s),
            rows_of(past_m, under_way),
            attributes=attributes,
        )

    def save(self) -> State:
        return self._table.save()

    def restore(self, state: State) -> None:
        self._table.restore(state)


@kernel
def _extend(
    legs: Legs, rows: Ints, time_us: Ints, xyz: Floats, velocity_m_s: Floats32, trail: Floats32
) -> None:
    """Move each object on to its newest ping."""
    points = legs.xyz
    earlier = np.empty((len(points) + PAST_TICKS, 3), np.float32)
    for index in range(len(rows)):
        row, first, last = rows[index], legs.bounds[index], legs.bounds[index + 1] - 1
        elapsed_s = (legs.time_us[last] - legs.time_us[first]) / US_PER_S
        if elapsed_s <= 0:
            continue
        east, north = offset_to(points, last, points[first, 0], points[first, 1], points[first, 2])
        for older in range(PAST_TICKS - 1, 0, -1):
            trail[row, older, 0] = trail[row, older - 1, 0] + elapsed_s
            trail[row, older, 1] = trail[row, older - 1, 1] + east
            trail[row, older, 2] = trail[row, older - 1, 2] + north
        trail[row, 0, 0], trail[row, 0, 1], trail[row, 0, 2] = elapsed_s, east, north

        velocity = _velocity(legs, first, last, trail[row], earlier)
        velocity_m_s[row, 0], velocity_m_s[row, 1] = velocity
        time_us[row] = legs.time_us[last]
        for axis in range(3):
            xyz[row, axis] = points[last, axis]


@kernel
def _velocity(
    legs: Legs, first: int, last: int, trail: Floats32, earlier: Floats32
) -> tuple[float, float]:
    """From this tick's pings and then the trail. `earlier` is room to list them in."""
    points, count = legs.xyz, last - first
    for ping in range(count):
        point = last - 1 - ping
        ago_s = (legs.time_us[last] - legs.time_us[point]) / US_PER_S
        east, north = offset_to(points, last, points[point, 0], points[point, 1], points[point, 2])
        if ping == 0 and ago_s >= _SPARSE_GAP_S:
            return -east / ago_s, -north / ago_s
        earlier[ping, 0], earlier[ping, 1], earlier[ping, 2] = ago_s, east, north
    for older in range(1, PAST_TICKS):
        for column in range(3):
            earlier[count + older - 1, column] = trail[older, column]
    return fit_velocity(earlier[: count + PAST_TICKS - 1], SHORT_WINDOW_S)


@kernel
def _steady_velocities(trail: Floats32, rows: Ints, interval_s: int) -> Floats32:
    velocity_m = np.empty((len(rows), 2), np.float32)
    for index in range(len(rows)):
        east, north = fit_velocity(trail[rows[index]], max(interval_s, SHORT_WINDOW_S))
        velocity_m[index, 0], velocity_m[index, 1] = east * interval_s, north * interval_s
    return velocity_m


@kernel
def _past_offsets(trail: Floats32, rows: Ints, interval_s: int) -> Floats32:
    past_m = np.empty((len(rows), PAST_TICKS, 2), np.float32)
    for index in range(len(rows)):
        row, older, ago_s, east, north = rows[index], 0, 0.0, 0.0, 0.0
        for tick in range(PAST_TICKS):
            wanted_s = (tick + 1) * interval_s
            while older < PAST_TICKS and trail[row, older, 0] <= wanted_s:
                ago_s, east, north = (
                    trail[row, older, 0],
                    trail[row, older, 1],
                    trail[row, older, 2],
                )
                older += 1
            past_m[index, tick, 0], past_m[index, tick, 1] = east, north
            if older < PAST_TICKS:
                share = (wanted_s - ago_s) / (trail[row, older, 0] - ago_s)
                past_m[index, tick, 0] += share * (trail[row, older, 1] - east)
                past_m[index, tick, 1] += share * (trail[row, older, 2] - north)
    return past_m
