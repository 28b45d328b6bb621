"""One incident from its first event to its last. Every figure is its events' own."""

from datetime import datetime
from typing import Any

import msgspec

from stream_engine.analyzers.incidents.events import ENDED, FORECAST
from stream_engine.analyzers.map_history.series import Series
from stream_engine.analyzers.traffic.signals import KINDS as DISRUPTION_KINDS
from stream_engine.core.events import Event
from stream_engine.core.times import iso_time

MAX_SIZES = 180

_URGENCY = {"muted": 0, "routine": 1, "forecast": 2, "learning": 3, "unusual": 4}

Sighting = dict[str, Any]
"""An incident's event data at one tick, with its `id` and `status`."""


class IncidentHistory(msgspec.Struct):
    told: Sighting
    """The latest, with `was_unusual` and no outline. Its status may be `ended` or `withdrawn`."""
    opened_s: int
    highlight_s: int
    highlight: Sighting
    """Where and when to look at it."""
    sizes: Series
    """The size and the expected size, which is -1 while unknown. The greatest is the peak."""
    ended_s: int | None = None
    """The time of its last event, which comes some ticks after its `end`."""
    is_sparse: bool = True
    """Whether the sizes are only those of its events, and not of every tick."""

    @staticmethod
    def of(event: Event, interval_s: int) -> "IncidentHistory":
        """From the first of its events that is known."""
        history = IncidentHistory.at(*_sighting_in(event), interval_s)
        history.hear(event)
        return history

    @staticmethod
    def at(time_s: int, sighting: Sighting, interval_s: int) -> "IncidentHistory":
        """It has taken no sighting yet."""
        sizes = Series(interval_s, MAX_SIZES, last=time_s)
        return IncidentHistory({**sighting, "peak_size": 0}, time_s, time_s, sighting, sizes)

    @property
    def has_started(self) -> bool:
        """A forecast is no incident until it comes true."""
        return self.told["status"] not in ("forecast", "withdrawn")

    @property
    def importance(self) -> tuple[bool, int, float, int]:
        return self.told["status"] != "withdrawn", *rank(self.highlight)

    def hear(self, event: Event) -> None:
        self.take(*_sighting_in(event))
        if event.name == ENDED:
            self.ended_s = event.time_s

    def take(self, time_s: int, sighting: Sighting) -> None:
        status = sighting["status"]
        if status not in ("fading", "withdrawn"):
            self._chart(time_s, sighting)
        if status in ("forecast", "active") and _weight(sighting) > _weight(self.highlight):
            self.highlight_s, self.highlight = time_s, sighting
        self.told = {"was_unusual": tone(self.highlight) == "unusual", **sighting}
        self.told.pop("outline", None)

    def lose(self, time_s: int) -> None:
        """It will have no last event, as the state that held it is gone."""
        status, reason = ("ended", "data_lost") if self.has_started else ("withdrawn", "withdrawn")
        self.told |= {"status": status, "reason": reason, "end": iso_time(self.sizes.last)}
        self.ended_s = time_s

    def _chart(self, time_s: int, sighting: Sighting) -> None:
        peak, expected = sighting["peak_size"], sighting["expected_size"]
        usual = -1 if expected is None else expected
        is_forecast, was_forecast = sighting["status"] == "forecast", not self.has_started
        # Events count anew when a forecast comes true, or a disruption takes a gathering over.
        if not is_forecast and (was_forecast or peak < self.told["peak_size"]):
            self.sizes = Series(self.sizes.step, MAX_SIZES, last=time_s)
            self.told["peak_size"] = 0
        time_s = max(time_s, self.sizes.last)
        if peak > max(self.told["peak_size"], sighting["size"]):  # At some time between the two.
            self.sizes.add((self.sizes.last + time_s) // 2, peak, usual)
        self.sizes.add(time_s, sighting["size"], usual)


def _sighting_in(event: Event) -> tuple[int, Sighting]:
    """With the tick that it tells of."""
    data, time_s = event.data, event.time_s
    status = "forecast" if event.name == FORECAST else "active"
    if event.name == ENDED:
        time_s = int(datetime.fromisoformat(data["end"]).timestamp())
        status = "withdrawn" if data["reason"] == "withdrawn" else "ended"
    return time_s, {"id": event.subject, "status": status, **data}


def tone(sighting: Sighting) -> str:
    """What gives it its colour."""
    is_forecast = sighting["status"] in ("forecast", "withdrawn")
    return "forecast" if is_forecast else str(sighting["assessment"])


def rank(sighting: Sighting) -> tuple[int, float, int]:
    """The page sorts alike. What release 0.1.0 stored has no score."""
    return _URGENCY[tone(sighting)], sighting.get("score", 0), _excess(sighting)


def _excess(sighting: Sighting) -> int:
    expected = (sighting["expected_size"] or 0) if tone(sighting) == "unusual" else 0
    return int(sighting["size"] - expected)


def _weight(sighting: Sighting) -> tuple[float, ...]:
    """Its worst: once it has started, and while it was unusual if it ever was.

    A group is worst at its largest, and a disruption at the strongest evidence under its last kind.
    """
    shade, kind = tone(sighting), sighting.get("kind")
    peak = (1, DISRUPTION_KINDS.index(kind)) if kind in DISRUPTION_KINDS else (0, sighting["size"])
    return shade != "forecast", shade == "unusual", *peak, sighting.get("score", 0)
