"""The zones' occupancy and capacity, as gauges. The detector has the visits of all shards."""

from collections import Counter

import numpy as np

from stream_engine.analyzers.places.values import Visits
from stream_engine.analyzers.zones import zone_index
from stream_engine.core.settings import Settings
from stream_engine.core.zones.index import ZoneIndex
from stream_engine.kafka.units.context import UnitContext

MAX_ZONES = 1000
"""Those with a capacity come first, and then the first in the file."""


class ZoneMetrics:
    def __init__(self, settings: Settings) -> None:
        self._index = zone_index(settings) or ZoneIndex(())
        zones = self._index.zones
        self._shown = sorted(range(len(zones)), key=lambda n: zones[n].capacity is None)[:MAX_ZONES]

    def show(self, context: UnitContext, visits: Visits | None) -> None:
        if visits is None:
            return
        index, occupancy, capacity = self._index, Counter[str](), Counter[str]()
        numbers = index.numbers_of(visits.zone_key[visits.is_open])
        counts = np.bincount(numbers[numbers >= 0], minlength=len(index.zones))
        for number in self._shown:
            occupancy[index.names[number]] += int(counts[number])
            if (limit := index.zones[number].capacity) is not None:
                capacity[index.names[number]] += limit
        context.hide_others(context.metrics.occupancy, occupancy)
        context.hide_others(context.metrics.capacity, capacity)
        for name, count in occupancy.items():
            context.show(context.metrics.occupancy, count, name)
            context.show(context.metrics.capacity, capacity.get(name), name)
