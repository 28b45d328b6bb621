"""The `prediction` event."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NotRequired

import numpy as np
import orjson
from typing_extensions import TypedDict

from stream_engine.core.arrays import Array, Floats, Floats32, Texts
from stream_engine.core.events import EventColumns, Position, Time
from stream_engine.core.identity import strings
from stream_engine.core.number_rows import json_rows
from stream_engine.core.state import State
from stream_engine.core.times import US_PER_S, iso_time

_BLOCK_EVENTS = 1024
_DATA = (
    b'{"path":{"type":"LineString","coordinates":[%b]},'
    b'"radius_m":[%b],"probability":[%b],"method":%b}'
)


class LineString(TypedDict):
    type: Literal["LineString"]
    coordinates: list[list[float]]


class Reference(TypedDict):
    """A past trajectory that a prediction rests on: the way that an object went on from a time."""

    id: str
    time: Time
    weight: float


class Destination(TypedDict):
    center: Position
    probability: float


class Route(TypedDict):
    """A way that objects have really gone from here, and the chance that it is the nearest of the
    event's routes to the one that this object takes."""

    path: LineString
    probability: float


class Prediction(TypedDict):
    """Index k of each list is for the event's time plus k ticks."""

    path: LineString
    radius_m: list[float]
    probability: list[float]
    method: str
    references: NotRequired[list[Reference]]
    destinations: NotRequired[list[Destination]]
    routes: NotRequired[list[Route]]


@dataclass(frozen=True)
class PredictionEvents(EventColumns):
    name = "prediction"
    method: str
    id: Texts
    path: Floats
    radius_m: Floats32
    probability: Floats32
    details: State

    def __len__(self) -> int:
        return len(self.id)

    def encoded(self) -> Iterator[tuple[str, bytes]]:
        """`Prediction`s. A block's numbers are written at once, and never become Python's."""
        steps = self.radius_m.shape[1]
        points, numbers = b",".join([b"[%,%]"] * steps), b",".join([b"%"] * steps)
        form = _DATA % (points, numbers, numbers, orjson.dumps(self.method))
        decimals = [6] * 2 * steps + [1] * steps + [3] * steps
        for start in range(0, len(self), _BLOCK_EVENTS):
            rows = slice(start, start + _BLOCK_EVENTS)
            path = self.path[rows].reshape(-1, 2 * steps)
            columns = np.hstack((path, self.radius_m[rows], self.probability[rows]), dtype=float)
            texts = json_rows(form, columns, decimals)
            if self.details:
                texts = [t[:-1] + self._details(row) + b"}" for row, t in enumerate(texts, start)]
            yield from zip(strings(self.id[rows]), texts, strict=True)

    def arrays(self) -> dict[str, Array] | None:
        if self.details:
            return None
        return {
            "subject": self.id,
            "path": self.path.astype(np.float64).round(6),
            "radius_m": self.radius_m.astype(np.float64).round(1),
            "probability": self.probability.astype(np.float64).round(3),
            "method": np.full(len(self), self.method.encode()),
        }

    def _details(self, row: int) -> bytes:
        text = b""
        if "reference_id" in self.details:
            text += b',"references":' + orjson.dumps(self._references(row))
        if "destination" in self.details:
            text += b',"destinations":' + orjson.dumps(self._destinations(row))
        if "routes" in self.details:
            text += b',"routes":' + orjson.dumps(self._routes(row))
        return text

    def _routes(self, row: int) -> list[Route]:
        columns = zip(
            _rounded(self.details["routes"][row], 6),
            _rounded(self.details["route_probability"][row], 3),
            strict=True,
        )
        return [
            {"path": {"type": "LineString", "coordinates": points}, "probability": chance}
            for points, chance in columns
            if chance
        ]

    def _destinations(self, row: int) -> list[Destination]:
        columns = zip(
            _rounded(self.details["destination"][row], 6),
            _rounded(self.details["destination_probability"][row], 3),
            strict=True,
        )
        return [{"center": center, "probability": chance} for center, chance in columns if chance]

    def _references(self, row: int) -> list[Reference]:
        columns = zip(
            strings(self.details["reference_id"][row]),
            self.details["reference_time_us"][row].tolist(),
            _rounded(self.details["reference_weight"][row], 3),
            strict=True,
        )
        return [
            {"id": name, "time": iso_time(time_us / US_PER_S), "weight": weight}
            for name, time_us, weight in columns
            if weight > 0 and name  # Rows from before `explain` was set have no id.
        ]


def _rounded(values: Array, decimals: int) -> Any:
    return values.astype(np.float64).round(decimals).tolist()
