"""What the analyzers that use the user's zones share: the setting, and the file, read once."""

from functools import lru_cache
from typing import Self

from stream_engine.analyzers.routine import RoutineSettings, timezone_name
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import FileContent, ZoneFile
from stream_engine.core.zones.fleet_zones import FleetZones
from stream_engine.core.zones.index import ZoneIndex
from stream_engine.core.zones.lookup import Zone
from stream_engine.core.zones.zone_file import read_zones

_SHARED_FILES = 8
"""Fleets with no zones of their own share one index, even if others start in between."""


class ZoneSettings(RoutineSettings):
    zones: ZoneFile = None

    def for_fleet(self, fleet: str) -> Self:
        zones = self.zones and _divided_once(self.zones).file_of(fleet)
        return super().for_fleet(fleet).model_copy(update={"zones": zones})


def zones_of(settings: Settings) -> tuple[Zone, ...]:
    """In the order of their file."""
    file = settings[ZoneSettings].zones
    return _read_once(file, bool(timezone_name(settings))) if file else ()


def zone_index(settings: Settings) -> ZoneIndex | None:
    file = settings[ZoneSettings].zones
    return _index_once(file, bool(timezone_name(settings))) if file else None


_divided_once = lru_cache(maxsize=1)(FleetZones)


@lru_cache(maxsize=_SHARED_FILES)
def _index_once(file: FileContent, has_timezone: bool) -> ZoneIndex:
    return ZoneIndex(_read_once(file, has_timezone))


@lru_cache(maxsize=_SHARED_FILES)
def _read_once(file: FileContent, has_timezone: bool) -> tuple[Zone, ...]:
    return tuple(read_zones(file, has_timezone=has_timezone))
