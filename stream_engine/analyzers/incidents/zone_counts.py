"""Which zones are over their capacity, counting only the objects that are really there."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np

from stream_engine.analyzers.gatherings.settings import GatheringSettings
from stream_engine.analyzers.incidents.assessment import Observation, Verdict
from stream_engine.analyzers.incidents.census import NO_IDS, Census
from stream_engine.analyzers.places.values import Visits
from stream_engine.analyzers.zones import zone_index
from stream_engine.core.arrays import Keys
from stream_engine.core.columns import Columns
from stream_engine.core.doubts import Doubt
from stream_engine.core.geo.sphere import unit_vectors
from stream_engine.core.object_table import find_keys
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick
from stream_engine.core.times import US_PER_S
from stream_engine.core.zones.index import ZoneIndex
from stream_engine.core.zones.lookup import Ruling


class ZoneCounts:
    def __init__(self, settings: Settings) -> None:
        self.index = zone_index(settings) or ZoneIndex(())
        self._stay_s = (settings[GatheringSettings].min_presence - 1) * settings.snapshot.interval_s
        capacities = (zone.capacity for zone in self.index.zones)
        self._capacity = np.array([np.inf if each is None else each for each in capacities])
        self.has_capacities = bool(np.isfinite(self._capacity).any())
        self.uncounted: Keys = np.empty(0, np.uint64)
        """Visitors that are misplaced or have another id. One that falls silent stays so."""
        self.visitors = Columns(np.empty(0, np.uint64), NO_IDS)
        """Those of zones with a capacity, in key order. A silent one is in no snapshot."""

    def counted(self, tick: Tick, visits: Visits) -> Visits:
        doubts = tick.doubts
        if not (len(self.uncounted) or len(doubts.key) or len(doubts.old_key)):
            return visits
        still = self.uncounted[~np.isin(self.uncounted, tick.pings.key)]
        doubted = doubts.key[doubts.doubt > Doubt.STALE]
        is_out = np.isin(visits.key, np.concatenate((still, doubted, doubts.old_key)))
        self.uncounted = np.unique(visits.key[is_out & visits.is_open])
        zones = np.unique_inverse(visits.zone_key).inverse_indices
        occupancy = visits.occupancy - np.bincount(zones[is_out], minlength=len(zones))[zones]
        return Visits._make(each[~is_out] for each in visits._replace(occupancy=occupancy))

    def note_visitors(self, tick: Tick, visits: Visits) -> None:
        zones = self.index.numbers_of(visits.zone_key)
        keys = visits.key[(zones >= 0) & np.isfinite(np.append(self._capacity, np.inf)[zones])]
        parts = []
        for table in (tick.snapshot, tick.pings, self.visitors):
            rows, is_there = find_keys(table.key, keys)
            there = table[rows[is_there]]
            parts.append(Columns(there.key, there.id, attributes=there.attributes))
        heard = Columns.concat(parts)
        self.visitors = heard[np.unique(heard.key, return_index=True)[1]]

    def over_capacity(self, visits: Visits, local: datetime) -> Iterator[tuple[int, Visits]]:
        """Each zone that is over it, or was for a moment since the last tick, with its visits."""
        zones = self.index.numbers_of(visits.zone_key)
        rows = np.flatnonzero(zones >= 0)
        peak = np.bincount(zones[rows[visits.is_open[rows]]], minlength=len(self._capacity))
        np.maximum.at(peak, zones[rows], visits.occupancy[rows])
        is_over = peak > self._capacity
        rows = rows[is_over[zones[rows]]]
        rows = rows[np.lexsort((-visits.start_us[rows], ~visits.is_open[rows], zones[rows]))]
        numbers = np.flatnonzero(is_over)
        firsts = np.searchsorted(zones[rows], numbers)
        for zone, first in zip(numbers.tolist(), firsts.tolist(), strict=True):
            if self.index.zones[zone].has_rule_at(local):
                yield zone, Visits._make(each[rows[first : first + peak[zone]]] for each in visits)

    def observe(self, time_s: int, number: int, visits: Visits, census: Census) -> Observation:
        zone = self.index.zones[number]
        return Observation(
            unit_vectors(visits.lon, visits.lat),
            int((visits.start_us <= (time_s - self._stay_s) * US_PER_S).sum()),
            None,
            Verdict.UNUSUAL,
            Ruling(self.index.names[number], zone.mute, zone.capacity),
            census.members(visits.key, self.visitors),
            len(visits.key) / float(self._capacity[number] + 1),
        )
