"""The incidents that the page lists: those that are open, and the history of each."""

import heapq
from collections.abc import Iterable, Sequence

import msgspec

from stream_engine.analyzers.incidents.analyzer import OpenIncident
from stream_engine.analyzers.incidents.events import ENDED, STARTED
from stream_engine.analyzers.map_history.incident_history import IncidentHistory, Sighting, rank
from stream_engine.core.events import Event

MAX_OPEN = 500
MAX_HISTORIES = 1000
"""Past either limit, the least urgent are left out, and of those the lowest scores."""


class IncidentLog(msgspec.Struct):
    interval_s: int
    shown: list[Sighting] = []
    """Open at the last tick, most urgent first."""
    open_ids: set[str] = set()
    """Of incidents and forecasts, shown or not."""
    histories: dict[str, IncidentHistory] = {}
    total: int = 0
    """All that have started, with a history or not."""
    withdrawn: int = 0
    """The forecasts that ended without starting."""
    dropped: dict[int, int] = {}
    """By the time of their last event, how many incidents found no room."""

    @property
    def left_out(self) -> int:
        return sum(self.dropped.values())

    def hear(self, events: Iterable[Event]) -> None:
        for event in events:
            if history := self.histories.get(event.subject):
                history.hear(event)
            else:
                self.histories[event.subject] = IncidentHistory.of(event, self.interval_s)
            self.total += event.name == STARTED
            self.withdrawn += event.name == ENDED and event.data["reason"] == "withdrawn"
        self._make_room()

    def observe(
        self, time_s: int, incidents: Sequence[OpenIncident], events: Iterable[Event]
    ) -> None:
        """What is open at a tick fills in the sizes between the events."""
        sightings = [{"id": each.id, "status": each.status, **each.data} for each in incidents]
        self.shown = heapq.nlargest(MAX_OPEN, sightings, key=rank)
        self.hear(events)
        for sighting in self.shown:
            if (name := sighting["id"]) not in self.histories:
                self.histories[name] = IncidentHistory.at(time_s, sighting, self.interval_s)
            self.histories[name].take(time_s, sighting)
            self.histories[name].is_sparse = False
        open_ids = {each.id for each in incidents}
        for name in (self.open_ids - open_ids) & self.histories.keys():
            if self.histories[name].ended_s is None:
                self.histories[name].lose(time_s)
        self.open_ids = open_ids
        self._make_room()

    def forget_before(self, time_s: float) -> None:
        for name, history in list(self.histories.items()):
            if history.ended_s is not None and history.ended_s < time_s:
                del self.histories[name]
        self.dropped = {at_s: count for at_s, count in self.dropped.items() if at_s >= time_s}

    def _make_room(self) -> None:
        """An open one that is dropped comes back with its last event, and is counted then."""
        if (excess := len(self.histories) - MAX_HISTORIES) > 0:
            shown = {sighting["id"] for sighting in self.shown}
            others = (each for name, each in self.histories.items() if name not in shown)
            for history in heapq.nsmallest(excess, others, key=lambda each: each.importance):
                del self.histories[history.told["id"]]
                if history.has_started and history.ended_s is not None:
                    self.dropped[history.ended_s] = self.dropped.get(history.ended_s, 0) + 1
