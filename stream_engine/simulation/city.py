"""The simulated city: districts of one plan, side by side, as many as its objects need.

Each district has cabs on repeating routes, a depot, a busy junction where nobody stays, and in
every cycle of two hours a rally, a jam, a meeting and a convoy, and if asked a closure and a
slowdown. The same arguments give the same pings, however they are cut into batches.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream_engine.core.arrays import Floats
from stream_engine.core.geo.sphere import EARTH_RADIUS_M
from stream_engine.core.pings import Pings
from stream_engine.core.times import US_PER_S
from stream_engine.simulation.disruptions import disrupt
from stream_engine.simulation.happenings import CYCLE_S, Happening, Kind, happenings
from stream_engine.simulation.motion import ID_WIDTH, Conditions, Fleet, pack_roles, ping_round
from stream_engine.simulation.roads import BLOCK_M, BLOCKS, DISTRICT_M, Point, Roads, point_of
from stream_engine.simulation.traffic import (
    BUSY_JUNCTION,
    CLOSED_ROAD,
    DEPOT,
    DISTRICT_OBJECTS,
    routine_traffic,
)

DEFAULT_START_S = 1_772_438_400  # Monday 2 March 2026, 08:00 UTC
_CYCLE_US = CYCLE_S * US_PER_S
_PACES = (0.94, 1.06)


class TrueEvent(NamedTuple):
    kind: Kind
    size: int
    """Its visitors. A closure and a slowdown have none."""
    start_s: int
    """Since the epoch. All its objects are in place from then until `end_s`."""
    end_s: int
    center: tuple[float, float]
    """Longitude and latitude. For a convoy, where it sets out. For a street, its middle."""


class City:
    def __init__(
        self,
        objects: int = DISTRICT_OBJECTS,
        *,
        seed: int = 0,
        start_s: int = DEFAULT_START_S,
        duration_s: float = CYCLE_S,
        center: tuple[float, float] = (11.0, 48.0),
        ping_interval_s: float = 25,
        noise_m: float = 6,
        events: bool = True,
        disruptions: bool = False,
        closure_after_s: float = math.inf,
        id_lifetime_s: float = math.inf,
    ) -> None:
        """`objects` counts routine traffic; the events' visitors come on top.

        `disruptions` adds a closure and a slowdown to the events of each cycle.
        `duration_s` may be infinite. `closure_after_s` closes one road of each district, and its
        traffic detours. With `id_lifetime_s`, cabs and vans take a new id that often.
        """
        self.start_s, self.duration_s = start_s, duration_s
        self._seed, self._center, self._has_events = seed, center, events
        self._ping_interval_us = round(ping_interval_s * US_PER_S)
        self._conditions = Conditions(
            seed, float(noise_m), float(closure_after_s), float(id_lifetime_s)
        )
        random = np.random.default_rng(seed)
        self._roads = Roads(random)
        traffic = routine_traffic(self._roads, random)
        self._disruptions: list[Happening] = []
        if events and disruptions:
            traffic, self._disruptions = disrupt(traffic)
        # In any order, so that a district that is not full has its share of each kind.
        self._traffic = [traffic[role] for role in random.permutation(len(traffic))]
        self._origins_m = _district_origins(math.ceil(objects / DISTRICT_OBJECTS))
        self._cycle = -1
        self._enter_cycle(0)
        self._fleet = self._hire(objects, random)

    def batches(self, batch_s: float = 60) -> Iterator[Pings]:
        """All the pings, in time order."""
        for batch in itertools.count():
            if batch * batch_s >= self.duration_s:
                return
            stop_s = min((batch + 1) * batch_s, self.duration_s)
            yield self.between(self.start_s + batch * batch_s, self.start_s + stop_s)

    def between(self, start_s: float, stop_s: float) -> Pings:
        """The pings from one time since the epoch until just before another, in time order."""
        now_us, stop_us = (
            round((time_s - self.start_s) * US_PER_S) for time_s in (start_s, stop_s)
        )
        now_us, parts = max(now_us, 0), []
        while now_us < stop_us:
            cycle = now_us // _CYCLE_US
            round_us = now_us - now_us % self._ping_interval_us
            until_us = min(stop_us, round_us + self._ping_interval_us, (cycle + 1) * _CYCLE_US)
            self._enter_cycle(cycle)
            parts.append(self._ping(round_us, now_us, until_us))
            now_us = until_us
        return Pings.concat(parts)

    def true_events(self) -> Iterator[TrueEvent]:
        """Those that start within the duration, cycle by cycle."""
        for cycle in itertools.count():
            if cycle * CYCLE_S >= self.duration_s or not self._has_events:
                return
            origin_s = self.start_s + cycle * CYCLE_S
            for kind, size, start_s, end_s, center, _ in self._happenings(cycle):
                if cycle * CYCLE_S + start_s < self.duration_s:
                    for lon, lat in self._in_each_district(center).tolist():
                        span_s = origin_s + start_s, origin_s + end_s
                        yield TrueEvent(kind, size, *span_s, (lon, lat))

    @property
    def depots(self) -> Floats:
        """`[lon, lat]`, one row per district."""
        return self._in_each_district(point_of(DEPOT))

    @property
    def busy_junctions(self) -> Floats:
        return self._in_each_district(point_of(BUSY_JUNCTION))

    @property
    def closed_roads(self) -> Floats:
        """The two ends of the road that `closure_after_s` closes, per district."""
        return np.stack([self._in_each_district(point_of(end)) for end in CLOSED_ROAD], axis=1)

    @property
    def roads(self) -> Floats:
        """The two ends of every road."""
        along = np.arange(BLOCKS) * BLOCK_M
        columns = np.array([[(x, 0), (x, DISTRICT_M)] for x in along])
        ends = np.concatenate((columns, columns[..., ::-1]))
        return self._lon_lat(self._origins_m[:, None, None] + ends).reshape(-1, 2, 2)

    def _happenings(self, cycle: int) -> list[Happening]:
        random = np.random.default_rng((self._seed, cycle, 1))
        if not self._has_events:
            return []
        disrupted = [each.center for each in self._disruptions]
        return happenings(self._roads, random, disrupted) + self._disruptions

    def _enter_cycle(self, cycle: int) -> None:
        if cycle != self._cycle:
            visitors = [role for event in self._happenings(cycle) for role in event.visitors]
            self._cycle, self._roles = cycle, pack_roles(self._traffic + visitors)

    def _hire(self, objects: int, random: np.random.Generator) -> Fleet:
        role_count = len(self._roles.lap_s)
        district, role = np.divmod(np.arange(len(self._origins_m) * role_count), role_count)
        hired = (role >= DISTRICT_OBJECTS) | (district * DISTRICT_OBJECTS + role < objects)
        number = random.permutation(int(hired.sum()))
        district, role = district[hired][number], role[hired][number]
        visitors = role_count - DISTRICT_OBJECTS
        phase = np.array([each.phase for each in self._traffic] + [0.0] * visitors)
        is_cab = np.array([each.kind == b"cab" for each in self._traffic] + [False] * visitors)
        pace = np.where(is_cab[role], random.uniform(*_PACES, len(role)), 1.0)
        offset_us = np.sort(random.integers(0, self._ping_interval_us, len(role)))
        offset_us -= offset_us % 1000  # Whole milliseconds survive any text format.
        return Fleet(offset_us, number, role, self._origins_m[district], pace, phase[role])

    def _ping(self, round_us: int, start_us: int, stop_us: int) -> Pings:
        bounds = (start_us - round_us, stop_us - round_us)
        first, stop = np.searchsorted(self._fleet.ping_offset_us, bounds).tolist()
        ids, time_us, points = ping_round(
            self._roles, self._fleet, self._conditions, round_us, first, stop
        )
        lon, lat = self._lon_lat(points).T
        texts = ids.view(f"S{ID_WIDTH}")[:, 0]
        return Pings.of(texts, time_us + self.start_s * US_PER_S, lon, lat)

    def _in_each_district(self, point: Point) -> Floats:
        return self._lon_lat(self._origins_m + point)

    def _lon_lat(self, points_m: ArrayLike) -> Floats:
        per_m = np.degrees(1 / EARTH_RADIUS_M) / np.array([np.cos(np.radians(self._center[1])), 1])
        degrees: Floats = np.asarray(points_m) * per_m + self._center
        degrees[..., 0] -= 360 * np.rint(degrees[..., 0] / 360)
        return degrees.round(6)


def _district_origins(count: int) -> Floats:
    """South-west corners, in metres from the city's centre."""
    side = math.ceil(math.sqrt(count))
    row, column = np.divmod(np.arange(count), side)
    corners = np.column_stack((column, row))
    return np.asarray((corners - (corners.max(axis=0) + 1) / 2) * DISTRICT_M)
