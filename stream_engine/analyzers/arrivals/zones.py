"""The zones that ask for arrivals. Events tell a zone by its name, so namesakes count as one."""

import zlib

import numpy as np

from stream_engine.analyzers.prediction.methods import METHODS
from stream_engine.analyzers.prediction.settings import PredictionSettings
from stream_engine.analyzers.zones import zone_index, zones_of
from stream_engine.core.arrays import Ints, Keys
from stream_engine.core.object_table import ObjectRegister
from stream_engine.core.settings import Settings
from stream_engine.core.zones.index import ZoneIndex

NO_ZONE = -1


def asks_for_arrivals(settings: Settings) -> bool:
    return any(zone.arrivals for zone in zones_of(settings))


def arrival_names(settings: Settings) -> list[str]:
    return sorted({zone.name for zone in zones_of(settings) if zone.arrivals and zone.name})


def missing_for_arrivals(settings: Settings) -> str | None:
    """It completes "Arrivals need ..."."""
    prediction = settings[PredictionSettings]
    if not prediction.enabled:
        return "prediction.enabled = true"
    if METHODS[prediction.method].has_references:
        return None
    able = " or ".join(name for name, method in METHODS.items() if method.has_references)
    return f"prediction.method = {able}, since {prediction.method} lends no references"


class ArrivalZones:
    """A zone's number is its place in `names`."""

    def __init__(self, settings: Settings) -> None:
        self.index = zone_index(settings) or ZoneIndex(())
        self.names = arrival_names(settings)
        numbers = {name: number for number, name in enumerate(self.names)}
        self.of_file = np.full(len(self.index.zones), NO_ZONE)
        """The number of each zone of the file."""
        self.digests = np.zeros(len(self.names), np.int64)
        """They change with the shapes."""
        for place, zone in enumerate(self.index.zones):
            if zone.arrivals and zone.name:
                self.of_file[place] = numbers[zone.name]
                rings = (ring.round(6) for rings in zone.polygons for ring in rings)
                self.digests[numbers[zone.name]] += zlib.crc32(b"".join(map(bytes, rings)))
        self._places = ObjectRegister({})
        self._places.admit(self.index.keys)

    def numbers_of(self, zone_keys: Keys) -> Ints:
        """For the zones of visits."""
        return np.asarray(self.of_file.take(self._places.find(zone_keys)))
