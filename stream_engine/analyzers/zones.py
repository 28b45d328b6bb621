"""What the analyzers that use the user's zones share: the setting, and the file, read once."""

from functools import lru_cache

from stream_engine.analyzers.routine import RoutineSettings, timezone_name
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import FileContent, ZoneFile
from stream_engine.core.zones.index import ZoneIndex
from stream_engine.core.zones.lookup import Zone
from stream_engine.core.zones.zone_file import read_zones


class ZoneSettings(RoutineSettings):
    zones: ZoneFile = None


def zones_of(settings: Settings) -> tuple[Zone, ...]:
    """In the order of their file."""
    file = settings[ZoneSettings].zones
    return _read_once(file, bool(timezone_name(settings))) if file else ()


def zone_index(settings: Settings) -> ZoneIndex | None:
    file = settings[ZoneSettings].zones
    return _index_once(file, bool(timezone_name(settings))) if file else None


@lru_cache(maxsize=1)
def _index_once(file: FileContent, has_timezone: bool) -> ZoneIndex:
    return ZoneIndex(_read_once(file, has_timezone))


@lru_cache(maxsize=1)
def _read_once(file: FileContent, has_timezone: bool) -> tuple[Zone, ...]:
    return tuple(read_zones(file, has_timezone=has_timezone))
