"""Decides when an incident pages. The state decides whom.

It pages only when it is known to be going on now: the topic has been read to its end, so that no
end is missed, and either the engine is live or the event is fresh. Until then it is held. A fresh
event does not suffice in the last minutes of a backfill, when its end may be a moment away.

Each fleet has its own time: one can be live while another is in a backfill or has lost its state.
"""

import logging
import math
from collections import defaultdict

import msgspec

from stream_engine.actions.record import Key
from stream_engine.actions.register import ActionRegister
from stream_engine.alerts.filters import NearMisses
from stream_engine.alerts.incident_event import (
    IncidentEvent,
    as_incident_event,
    incident_key,
    presumed_end,
    read_incident_event,
)
from stream_engine.alerts.liveness import LivenessDetector
from stream_engine.alerts.members import MemberLists
from stream_engine.alerts.metrics import AlertMetrics
from stream_engine.alerts.object_event import lapsed, lapses_s, read_object_events
from stream_engine.alerts.settings import INCIDENTS, TOPICS, AlertSettings
from stream_engine.alerts.state import AlertState
from stream_engine.core.settings import Settings

log = logging.getLogger(__name__)

MAX_OPEN = 100_000
"""With so many incidents open, single objects open no more."""


class _Progress(msgspec.Struct):
    """What the detector writes with each of its transactions."""

    time_s: int
    incidents_since_s: int = 0
    """It knows nothing of an incident whose last event is older."""


class _FleetTime:
    def __init__(self, settings: Settings) -> None:
        self.liveness = LivenessDetector(
            settings[AlertSettings].max_delay_s, settings.snapshot.interval_s
        )
        self.progress = _Progress(0)
        self.event_s = 0.0
        """Of the detector's latest event. In a backfill, the shards' events run ahead of it."""
        self.is_live = self.is_backfill = False

    @property
    def engine_s(self) -> float:
        return max(self.progress.time_s, self.event_s)

    def note(self, time_s: float, now_s: float) -> None:
        self.is_backfill |= not self.liveness.is_fresh(time_s, now_s)

    def review(self, now_s: float) -> None:
        self.is_live = self.liveness.is_live(self.engine_s, now_s)
        self.is_backfill &= not self.is_live

    def is_current(self, time_s: float, now_s: float) -> bool:
        return self.is_live or (not self.is_backfill and self.liveness.is_fresh(time_s, now_s))


class PagingPolicy:
    def __init__(self, settings: Settings, state: AlertState, metrics: AlertMetrics) -> None:
        self.state, self._metrics = state, metrics
        self._pipeline = settings.name
        self._times: dict[str, _FleetTime] = defaultdict(lambda: _FleetTime(settings))
        self._keeps_ids = any(hook.object_ids for hook in settings[AlertSettings].hooks.values())
        for event in state.incidents.values():
            own = self._times[event.data.fleet]
            own.event_s = max(own.event_s, 0 if event.is_of_object else event.time.timestamp())
        self._actions, self.members = ActionRegister(), MemberLists()
        self._near_misses = NearMisses(settings[AlertSettings].hooks)
        self._acted_on = set(state.incidents)
        """The incidents whose actions may have changed since the last review."""
        self.has_caught_up = False
        self._told_of_holding: set[str] = set()
        self._gone: set[str] = set()
        """The fleets that have gone since the last review."""

    def take_incident(self, partition: int, offset: int, message: bytes, now_s: float) -> None:
        self.state.move_past(TOPICS[INCIDENTS], partition, offset)
        if event := read_incident_event(message):
            self._times[event.data.fleet].event_s = event.time.timestamp()
            self._near_misses.see(event.data)
            self._take(self._with_members(event), now_s)
        else:
            self._metrics.unreadable.inc()
            log.warning("Skipped offset %d of partition %d: no incident event.", offset, partition)

    def take_members(self, key: bytes, record: bytes | None) -> None:
        try:
            self.members.take(key, record)
        except ValueError:
            self._metrics.unreadable.inc()

    def _with_members(self, event: IncidentEvent) -> IncidentEvent:
        """An end has those of the event before it."""
        last = self.state.incidents.get(event.key, event)
        return msgspec.structs.replace(event, members=self.members.find(event) or last.members)

    def take_other(
        self, topic: str, partition: int, offset: int, message: bytes, now_s: float
    ) -> None:
        """Of a topic with single objects' events. Only what some hook asks for is kept."""
        state = self.state
        state.move_past(topic, partition, offset)
        try:
            events = read_object_events(message, state.cursor.id_key, keeps_id=self._keeps_ids)
        except (ValueError, RecursionError):
            self._metrics.unreadable.inc()
            log.warning("Skipped offset %d of partition %d of %s.", offset, partition, topic)
            return
        for event in events:
            self._near_misses.see(event.data)
            if not (event.key in state.incidents if event.is_end else state.is_wanted(event)):
                continue
            if event.is_end or len(state.incidents) < MAX_OPEN:
                self._take(event, now_s)
            else:
                self._metrics.left_out.inc()

    def _take(self, event: IncidentEvent, now_s: float) -> None:
        own = self._times[event.data.fleet]
        own.note(event.time.timestamp(), now_s)
        self.state.record(event, now_s)
        if not self.has_caught_up:
            self._acted_on.add(event.key)
            return
        self._follow_actions(event.key, now_s)
        if not own.is_backfill:
            self.state.page(event.key, now_s)

    def take_action(self, offset: int, key: bytes | None, value: bytes | None) -> None:
        if about := self._actions.take(key, value, offset):
            self._acted_on.add(incident_key(about.fleet, about.subject))

    def _follow_actions(self, incident: str, now_s: float) -> None:
        if event := self.state.incidents.get(incident):
            about = event.data.fleet, event.subject
            acknowledgement = self._actions.get(Key("acknowledgement", *about))
            mute = self._actions.get(Key("mute", *about))
            mute = mute if mute and mute.holds_at(now_s) else None
            self.state.handle(incident, acknowledgement, mute, now_s)

    def take_progress(self, message: bytes | None, now_s: float, fleet: str = "") -> None:
        """None says that the fleet has gone."""
        if message is None:
            self._times.pop(fleet, None)
            self._gone.add(fleet)
            return
        self._gone.discard(fleet)
        try:
            own = self._times[fleet]
            own.progress = msgspec.json.decode(message, type=_Progress)
            own.note(own.progress.time_s, now_s)
        except ValueError:
            self._metrics.unreadable.inc()

    def review(self, now_s: float, *, is_at_end: bool) -> None:
        """Page what is held, if its time has come."""
        state = self.state
        for own in self._times.values():
            own.review(now_s)
        if not is_at_end:
            return
        if not self.has_caught_up:
            self._add_missing_members(now_s)
        self._end_the_forgotten(now_s)
        self._end_the_lapsed(now_s)
        for incident in sorted(self._acted_on.union(filter(state.is_muted, state.handled))):
            self._follow_actions(incident, now_s)
        self._acted_on.clear()
        self.has_caught_up, stale = True, set[str]()
        for event in sorted((state.incidents[each] for each in state.held), key=lambda r: r.time):
            if self._times[event.data.fleet].is_current(event.time.timestamp(), now_s):
                state.page(event.key, now_s)
            else:
                stale.add(event.data.fleet)
        if stale - self._told_of_holding:
            log.info("Old incidents are held: they page if still open when the engine is live.")
        told = self._told_of_holding & self._times.keys()
        self._told_of_holding = stale | {fleet for fleet in told if not self._times[fleet].is_live}

    def _add_missing_members(self, now_s: float) -> None:
        """For a new hook that asks for ids, which is paged for what is open."""
        for event in list(self.state.incidents.values()):
            if not event.members and self.members.find(event):
                self.state.record(self._with_members(event), now_s)

    def _end_the_forgotten(self, now_s: float) -> None:
        """After the detector has lost its state, their pages would otherwise fire for ever."""
        for last in [each for each in self.state.incidents.values() if not each.is_of_object]:
            since_s = self._times[last.data.fleet].progress.incidents_since_s
            if last.time.timestamp() < since_s:
                log.warning("The detector no longer follows %s, which counts as ended.", last.key)
                end = as_incident_event(presumed_end(last, since_s), self._pipeline)
                self.state.record(end, now_s)

    def _end_the_lapsed(self, now_s: float) -> None:
        """Also those that no hook asks for any more, since their ends may not be read. A fleet
        that has gone has no time left to pass."""
        state, gone, self._gone = self.state, self._gone, set()
        for last in [each for each in state.incidents.values() if each.is_of_object]:
            fleet = last.data.fleet
            engine_s = math.inf if fleet in gone else self._times[fleet].engine_s
            if lapses_s(last) <= engine_s or not (self.has_caught_up or state.is_wanted(last)):
                state.record(lapsed(last), now_s)
