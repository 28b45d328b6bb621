"""Zones that were drawn on the map. They count as if they stood at the end of the zones file."""

from functools import lru_cache
from typing import Any

import orjson

from stream_engine.analyzers.zones import ZoneSettings, zones_of
from stream_engine.core.analyzer import Declaration
from stream_engine.core.geo.geojson import read_features
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import FileContent


def reads_zones(declared: Declaration) -> bool:
    return any(issubclass(kind, ZoneSettings) for kind in declared.settings)


def with_drawn_zones(settings: Settings, drawn: bytes) -> Settings:
    """Takes `Tick.drawn_zones`. A zone of the file hides a drawn one of its name, so that a drawn
    zone can be moved to the file and keep its visits."""
    own, taken = settings[ZoneSettings], names_in_file(settings)
    features = orjson.loads(drawn or b"[]")
    added = orjson.dumps([each for each in features if each["properties"]["name"] not in taken])
    section = own.model_copy(update={"zones": _joined(own.zones, added)})
    return settings.model_copy(update={own.section: section})


def names_in_file(settings: Settings) -> set[str]:
    return {zone.name for zone in zones_of(settings) if zone.name}


@lru_cache(maxsize=1)
def _joined(file: FileContent | None, added: bytes) -> FileContent:
    features: list[Any] = [*(read_features(file) if file else ()), *orjson.loads(added)]
    content = orjson.dumps({"type": "FeatureCollection", "features": features})
    return FileContent(file.path if file else "the drawn zones", content)
