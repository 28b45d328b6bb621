"""The zones' occupancy and capacity, as gauges. The detector has the visits of all shards."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from stream_engine.analyzers.places.values import Visits
from stream_engine.analyzers.zones import zone_index
from stream_engine.engine.stages import Detector
from stream_engine.kafka.units.context import UnitContext

MAX_ZONES = 1000
"""Of a lane, fleet by fleet. A fleet's with a capacity come first, then the first in the file."""


def show_zones(context: UnitContext, detectors: Mapping[str, Detector]) -> None:
    """`detectors` is by fleet. A fleet's zones are named `FLEET/ZONE`."""
    occupancy, capacity, room = Counter[str](), Counter[str](), MAX_ZONES
    for fleet, detector in sorted(detectors.items()):
        visits = detector.values.of(Visits)
        if visits is None or not room or (index := zone_index(detector.settings)) is None:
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
