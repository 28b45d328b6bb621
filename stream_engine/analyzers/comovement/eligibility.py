"""Which objects may be in a flock: those that are slow enough, and outside some zones.

An object's speed is the straight distance between its last pings of two ticks, over their time
apart. Held positions would show it standing, and then leaping.
"""

import numpy as np

from stream_engine.analyzers.comovement.settings import FlockSettings
from stream_engine.core.arrays import Bools
from stream_engine.core.geo.sphere import distances_m, lon_lat, unit_vectors
from stream_engine.core.object_table import ObjectTable, find_keys
from stream_engine.core.state import State
from stream_engine.core.tick import Tick
from stream_engine.core.times import NO_TIME, US_PER_S
from stream_engine.core.zones.index import ZoneIndex
from stream_engine.core.zones.zone_file import read_zones


class Eligibility:
    def __init__(self, flock: FlockSettings) -> None:
        self._max_speed_m_s, file = flock.max_speed_m_s, flock.away_from
        self._avoided = ZoneIndex(read_zones(file, has_timezone=True)) if file else None
        self._objects = ObjectTable(
            {"time_us": np.array(NO_TIME), "xyz": np.zeros(3), "speed_m_s": np.array(0.0)}
        )

    def advance(self, tick: Tick) -> Bools:
        """For each row of the snapshot. An object that has sent one ping counts as slow."""
        is_eligible = np.ones(len(tick.snapshot), np.bool_)
        if self._max_speed_m_s is not None:
            self._measure_speeds(tick)
            rows = self._objects.admit(tick.snapshot.key)
            is_eligible &= self._objects["speed_m_s"][rows] <= self._max_speed_m_s
        if self._avoided:
            is_eligible &= np.diff(self._avoided.holding(*lon_lat(tick.snapshot.xyz).T).first) == 0
        return is_eligible

    def _measure_speeds(self, tick: Tick) -> None:
        table, keys = self._objects, tick.pings.key
        last = np.flatnonzero(np.append(keys[1:] != keys[:-1], True)[: len(keys)])
        table.keep(find_keys(np.union1d(tick.snapshot.key, keys[last]), table.keys)[1])
        rows, time_us = table.admit(keys[last]), tick.pings.time_us[last]
        xyz = unit_vectors(tick.pings.lon[last], tick.pings.lat[last])
        elapsed_s = (time_us - table["time_us"][rows]) / US_PER_S
        table["speed_m_s"][rows] = distances_m(xyz, table["xyz"][rows]) / elapsed_s
        table["time_us"][rows], table["xyz"][rows] = time_us, xyz

    def save(self) -> State:
        return self._objects.save() if len(self._objects) else {}

    def restore(self, state: State) -> None:
        if state and self._max_speed_m_s is not None:
            self._objects.restore(state)
