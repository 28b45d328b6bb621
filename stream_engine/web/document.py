"""The document that the page draws.

It holds frames, which each show one tick, and what spans them: the incidents' histories, the
feed's, the roads and the zones. The live map's has one frame, and a report's has many.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import orjson

from stream_engine.analyzers.incidents.analyzer import IncidentNews
from stream_engine.analyzers.incidents.census import Attributes
from stream_engine.analyzers.incidents.gazetteer import timezone_amid
from stream_engine.analyzers.map_history.analyzer import MapHistory
from stream_engine.analyzers.map_history.packing import pack
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.analyzers.routine import timezone_name
from stream_engine.core.analyzer import Values
from stream_engine.core.arrays import Floats, Keys
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick
from stream_engine.web.land import land_around
from stream_engine.web.traffic import (
    UNITS_PER_DEGREE,
    Detail,
    attributes_of,
    last_seen_of,
    traffic_of,
)
from stream_engine.web.zone_board import ZoneBoard
from stream_engine.web.zones import borders_of

VERSION = 2
"""Of the document. Raise it with any change that an open page could not follow."""


class MapFrame(NamedTuple):
    time_s: int
    packed: str


class MapDocument:
    def __init__(self, settings: Settings, history: MapHistory) -> None:
        self.history, self._settings = history, settings
        self._zones = pack(borders_of(settings))
        self._zone_board = ZoneBoard(settings)
        self._attributes = Attributes.of(settings)

    def observe(self, values: Values) -> None:
        """For a history that no stage advances."""
        self.history.advance(values[Tick], values.of(IncidentNews))

    def frame(self, values: Values, detail: Detail) -> MapFrame:
        """Of the last tick that the history took."""
        tick, incidents = values[Tick], self.history.memory.incidents
        ages_s = tick.snapshot.age_s
        traffic = traffic_of(tick.snapshot, values.of(PredictedPaths), detail)
        content = {
            "time_s": tick.time_s,
            "objects": len(tick.snapshot),
            "pings": len(tick.pings),
            "median_age_s": float(np.median(ages_s)) if len(ages_s) else None,
            "traffic": traffic | {"attributes": attributes_of(tick, self._attributes, detail)},
            "detects": IncidentNews in values,
            "open": len(incidents.open_ids),
            "incidents": incidents.shown,
            "members": msgspec.to_builtins(self.history.memory.members.now) if detail.ids else {},
            "zones": self._zone_board.rows(values),
        }
        return MapFrame(tick.time_s, pack(content))

    def ids(self, present: Keys) -> dict[str, str]:
        """What a document gains if it may hold ids. `present` objects are left to its frames."""
        return {
            "members": pack(msgspec.to_builtins(self.history.memory.members.at_highlight)),
            "last_seen": pack(last_seen_of(self.history.last_seen, present)),
        }

    def document(self, frames: Sequence[MapFrame]) -> dict[str, Any]:
        settings, memory = self._settings, self.history.memory
        places = self.history.roads.places()
        histories = msgspec.json.encode(list(memory.incidents.histories.values()))
        return {
            "version": VERSION,
            "name": settings.name,
            "timezone": timezone_name(settings) or timezone_amid(places) or "UTC",
            "interval_s": settings.snapshot.interval_s,
            "idle_s": settings.input.idle_s,
            "units_per_degree": UNITS_PER_DEGREE,
            "feed": msgspec.structs.asdict(memory.feed),
            "rejected": memory.rejected,
            "total_incidents": memory.incidents.total,
            "total_withdrawn": memory.incidents.withdrawn,
            "left_out": memory.incidents.left_out,
            "memory_s": self.history.memory_s if self.history.memory_s < math.inf else None,
            "outages": memory.outages.spans,
            "histories": pack(orjson.Fragment(histories)),
            "roads": self.history.roads.packed(),
            "land": self._land(places),
            "zones": self._zones,
            "frames": [list(frame) for frame in frames],
        }

    def _land(self, places: Floats) -> Sequence[object]:
        return land_around(places)
