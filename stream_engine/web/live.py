"""The views of the live map that a server hands out."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from stream_engine.analyzers.arrivals.values import ExpectedArrivals
from stream_engine.analyzers.arrivals.zones import arrival_names
from stream_engine.analyzers.map_history.analyzer import MapHistory
from stream_engine.analyzers.map_history.incident_history import Sighting
from stream_engine.core.analyzer import Values
from stream_engine.core.arrays import Floats
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Tick
from stream_engine.core.times import iso_time
from stream_engine.web.arrivals import NO_ARRIVALS, ArrivalBoard, zone_keys
from stream_engine.web.document import MapDocument
from stream_engine.web.land import draw_sheets, sheets_around
from stream_engine.web.traffic import MAX_OBJECTS, Detail

_DETAIL = Detail(ids=True, paths=MAX_OBJECTS)
_COPIED = (
    *("id", "status", "assessment", "kind", "summary", "score"),
    *("size", "expected_size", "peak_size", "zone", "place", "start", "probability"),
)


class View(NamedTuple):
    """One fleet at one tick."""

    time_s: int
    document: bytes
    incident_rows: bytes
    made_s: float
    """By the wall clock."""
    arrivals: ArrivalBoard = NO_ARRIVALS

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(array.nbytes for array in self.save().values())

    def document_with_land(self) -> object:
        document = orjson.loads(self.document)
        return document | {"land": draw_sheets(document["land"])}

    def save(self) -> State:
        return {
            "time_s": np.array(self.time_s),
            "document": np.frombuffer(self.document, np.uint8),
            "incident_rows": np.frombuffer(self.incident_rows, np.uint8),
            "made_s": np.array(self.made_s),
            **nest("arrivals", self.arrivals._asdict()),
        }

    @staticmethod
    def restore(state: State) -> "View":
        texts = state["document"].tobytes(), state["incident_rows"].tobytes()
        arrivals = ArrivalBoard(**section(state, "arrivals"))
        return View(int(state["time_s"]), *texts, float(state["made_s"]), arrivals)


class LiveMap(MapDocument):
    def __init__(self, settings: Settings, history: MapHistory) -> None:
        super().__init__(settings, history)
        self._arrival_zones = zone_keys(arrival_names(settings))

    def view(self, values: Values) -> View:
        """Of the last tick that the history took."""
        frame = self.frame(values, _DETAIL)
        rows = [_row(sighting, frame.time_s) for sighting in self.history.memory.incidents.shown]
        arrivals = ArrivalBoard.of(values[Tick], self._arrival_zones, values.of(ExpectedArrivals))
        document = self.document([frame]) | self.ids(values[Tick].snapshot.key)
        texts = orjson.dumps(document), orjson.dumps(rows)
        return View(frame.time_s, *texts, time.time(), arrivals)

    def _land(self, places: Floats) -> Sequence[object]:
        """Only which sheets. They would be most of a small fleet's view, and few views are seen."""
        return sheets_around(places)


def _row(sighting: Sighting, time_s: int) -> dict[str, Any]:
    """Flat, with the names by which Grafana's Geomap finds a position."""
    longitude, latitude = sighting["center"]
    return {
        **{name: sighting.get(name) for name in _COPIED},
        "shared": ", ".join(map(" ".join, sighting.get("shared", {}).items())),
        "latitude": latitude,
        "longitude": longitude,
        "time": iso_time(time_s),
    }
