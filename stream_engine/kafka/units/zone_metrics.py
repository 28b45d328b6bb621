"""The zones' occupancy and capacity, as gauges. The detector has the visits of all shards."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from stream_engine.analyzers.places.values import Visits
from stream_engine.analyzers.zones import zone_index
from stream_engine.core.settings import Settings
from stream_engine.core.zones.index import ZoneIndex
from stream_engine.engine.stages import Detector
from stream_engine.kafka.units.context import UnitContext

MAX_ZONES = 1000
"""Of a lane, fleet by fleet. A fleet's with a capacity come first, then the first in the file."""


class ZoneGauges:
    def __init__(self, context: UnitContext) -> None:
        self._context = context
        self._indexes: dict[str, tuple[Settings, ZoneIndex | None]] = {}
        """By fleet, since `zone_index` remembers only a few."""

    def show(self, detectors: Mapping[str, Detector]) -> None:
        """`detectors` is by fleet. A fleet's zones are named `FLEET/ZONE`."""
        known, self._indexes, context = self._indexes, {}, self._context
        occupancy, capacity, room = Counter[str](), Counter[str](), MAX_ZONES
        for fleet, detector in sorted(detectors.items()):
            visits = detector.values.of(Visits)
            if visits is None or not room:
                continue
            settings, index = known.get(fleet, (None, None))
            if settings is not detector.settings:
                index = zone_index(detector.settings)
            self._indexes[fleet] = detector.settings, index
            if index is None:
                continue
            zones, numbers = index.zones, index.numbers_of(visits.zone_key[visits.is_open])
            counts = np.bincount(numbers[numbers >= 0], minlength=len(zones))
            shown = np.argsort([zone.capacity is None for zone in zones], kind="stable")[:room]
            room -= len(shown)
            for number in shown.tolist():
                name = f"{fleet}/{index.names[number]}" if fleet else index.names[number]
                occupancy[name] += int(counts[number])
                if (limit := zones[number].capacity) is not None:
                    capacity[name] += limit
        context.show_only(context.metrics.occupancy, occupancy)
        context.show_only(context.metrics.capacity, capacity)
