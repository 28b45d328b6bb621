"""One incident or forecast: its state, when that has changed enough to tell, and its events."""

import hashlib
import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from stream_engine.analyzers.incidents import events
from stream_engine.analyzers.incidents.assessment import Observation, assess
from stream_engine.analyzers.incidents.census import NO_IDS
from stream_engine.analyzers.incidents.events import Assessment, Change, EndReason, Kind
from stream_engine.analyzers.incidents.gazetteer import place_name
from stream_engine.analyzers.incidents.settings import IncidentSettings
from stream_engine.core.arrays import Array, Bytes, Floats, Texts
from stream_engine.core.events import Event
from stream_engine.core.geo.outline import center, outline
from stream_engine.core.geo.sphere import mean_direction
from stream_engine.core.settings import Settings
from stream_engine.core.times import iso_time
from stream_engine.core.zones.lookup import Ruling

MAX_LINKS = 16
"""`merged_from` keeps the latest. Each earlier one was published when it happened."""

_MATERIAL_RATIO = 1.5
_SCORE_RATIO = 2
"""A disruption grows in its evidence, where a group grows in size."""
_UPDATE_TICKS = 5
_ALARM_TICKS = 2
_SHARED_FROM = 0.75
"""Of a crowd. The value then stays shared while over half have it, so that it does not flicker."""

Status = Literal["forecast", "active", "fading"]
"""A fading incident was not seen at this tick, and ends unless it is seen again soon."""


class Debounce(NamedTuple):
    """How much must change, and for how long, before anyone is told."""

    objects: int
    chord: float
    between_updates_s: int
    before_alarm_s: int
    before_calm_s: int

    @staticmethod
    def of(settings: Settings, *, objects: int, chord: float) -> "Debounce":
        tick_s, gap_s = settings.snapshot.interval_s, settings[IncidentSettings].gap_s
        return Debounce(objects, chord, _UPDATE_TICKS * tick_s, _ALARM_TICKS * tick_s, gap_s)


class _Told(msgspec.Struct):
    """As of the last event."""

    time_s: int
    assessment: Assessment
    size: int
    direction: tuple[float, float, float]
    zone: str | None
    merged_from: list[str]
    kind: Kind | None = None
    score: float = 0.0
    shared: dict[str, str] | None = None


class Account(NamedTuple):
    """What a disruption says of itself. Its positions are of places, and not of objects."""

    summary: str
    size: int
    peak_size: int


class Incident(msgspec.Struct):
    """Checkpoints hold these fields by name."""

    id: str
    kind: Kind
    start_s: int
    xyz: Floats
    """Where its objects were when it was last seen."""
    peak_xyz: Floats
    seen_s: int = 0
    assessment: Assessment = "learning"
    was_unusual: bool = False
    staying: int = 0
    expected_size: int | None = None
    ruling: Ruling = Ruling()
    classes: dict[str, int] = {}
    split_from: str | None = None
    merged_from: list[str] = []
    forecast: tuple[float, int] | None = None
    """The probability and the expected time, until it has started."""
    doubted_since_s: int | None = None
    """Since when the observations have called for another assessment."""
    told: _Told | None = None
    peak_ruling: Ruling | None = None
    """Of the zone at `peak_xyz`."""
    score: float = 0.0
    account: Account | None = None
    was_forecast: bool = False
    members: Texts = msgspec.field(default_factory=NO_IDS.copy)
    """The ids of its objects when it was last seen with any."""
    shared: dict[str, str] = {}

    @property
    def size(self) -> int:
        return self.account.size if self.account else len(self.xyz)

    @staticmethod
    def first_seen(kind: Kind, time_s: int, start_s: int, xyz: Floats, *, rank: int) -> "Incident":
        """The id comes from where and when: a rerun gives the same, and it tells of no object."""
        digest = hashlib.sha256(f"{kind} {time_s} {center(xyz)} {rank}".encode()).hexdigest()
        return Incident(f"incident-{digest[:16]}", kind, start_s, xyz, xyz)

    def see(self, time_s: int, observation: Observation, debounce: Debounce) -> None:
        size, is_new = len(observation.xyz), self.told is None or bool(self.forecast)
        before = None if is_new else self.assessment
        called_for = assess(observation.verdict, observation.ruling, size, before)
        if called_for != self.assessment and self.doubted_since_s is None:
            self.doubted_since_s = time_s
        if (
            is_new
            or called_for == self.assessment
            or self._has_waited(time_s, called_for, debounce)
        ):
            self.assessment, self.doubted_since_s = called_for, None
        self.was_unusual |= self.assessment == "unusual" and not self.forecast
        self.xyz, self.seen_s = observation.xyz, time_s
        self.score = observation.score if is_new else max(self.score, observation.score)
        if is_new or size > len(self.peak_xyz):
            self.peak_xyz, self.peak_ruling = observation.xyz, observation.ruling
        self.staying, self.expected_size = observation.staying, observation.expected_size
        self.ruling, self.classes = observation.ruling, observation.members.classes
        if len(observation.members.ids):
            self.members = observation.members.ids
            self.shared = self._shared(observation.members.majorities)

    def _shared(self, majorities: dict[str, tuple[str, float]]) -> dict[str, str]:
        """Those who travel together must all agree, since each of them is named by it."""
        is_crowd, before = self.kind not in events.TRAVELLING_KINDS, self.shared
        return {
            name: value
            for name, (value, share) in majorities.items()
            if share == 1 or (is_crowd and (share >= _SHARED_FROM or before.get(name) == value))
        }

    def _has_waited(self, time_s: int, called_for: Assessment, debounce: Debounce) -> bool:
        """A schedule takes effect at once, but a convoy that passes a muted zone goes on paging."""
        by_schedule = self.kind == "gathering" and "muted" in (called_for, self.assessment)
        is_urgent = called_for == "unusual" or by_schedule
        wait_s = debounce.before_alarm_s if is_urgent else debounce.before_calm_s
        return self.doubted_since_s is not None and time_s - self.doubted_since_s >= wait_s

    def come_true(self, start_s: int) -> None:
        self.forecast, self.told, self.start_s, self.was_forecast = None, None, start_s, True

    def begin_again(self, time_s: int, split_from: str) -> None:
        """As an incident of which nothing has been told."""
        self.id = self.first_seen(self.kind, time_s, self.start_s, self.xyz, rank=-1).id
        self.told, self.split_from, self.merged_from = None, split_from, []
        self.was_forecast, self.was_unusual = False, self.assessment == "unusual"
        self.peak_xyz, self.peak_ruling, self.score = self.xyz, self.ruling, 0

    def absorb(self, other: "Incident") -> None:
        self.merged_from = [*self.merged_from, other.id][-MAX_LINKS:]

    def news(self, time_s: int, debounce: Debounce) -> Event | None:
        """The event that the last observation calls for, if any."""
        if self.forecast:
            event = None if self.told else Event(events.FORECAST, self.id, time_s, self.data())
        elif not self.told:
            event = Event(events.STARTED, self.id, time_s, self.data())
        elif changes := self._changes(time_s, self.told, debounce):
            data: events.UpdatedData = {**self._state(), "changes": changes}
            event = Event(events.UPDATED, self.id, time_s, data)
        else:
            event = None
        if event:
            self.told = _Told(
                time_s,
                self.assessment,
                self.size,
                mean_direction(self.xyz),
                self.ruling.name,
                self.merged_from,
                self.kind,
                self.score,
                self.shared,
            )
        return event

    def _changes(self, time_s: int, told: _Told, debounce: Debounce) -> list[Change]:
        changes: list[Change] = []
        if self.assessment != told.assessment:
            changes.append("assessment")
        if self.merged_from != told.merged_from:
            changes.append("links")
        if told.kind and self.kind != told.kind:
            changes.append("kind")
        if not changes and time_s - told.time_s < debounce.between_updates_s:
            return changes
        least, most = sorted((self.size, told.size))
        if most >= max(least * _MATERIAL_RATIO, least + debounce.objects):
            changes.append("size")
        if math.dist(mean_direction(self.xyz), told.direction) > debounce.chord:
            changes.append("place")
        if self.ruling.name != told.zone:
            changes.append("zone")
        if self.account and self.score >= _SCORE_RATIO * told.score:
            changes.append("score")
        if told.shared is not None and not self.shared.items() <= told.shared.items():
            changes.append("shared")
        return changes

    def runs_out_s(self, wait_s: int, interval_s: int) -> int:
        """The tick at which it ends, unless it is seen by the one before."""
        return self.seen_s + (wait_s // interval_s + 2) * interval_s

    def ended(self, time_s: int, reason: EndReason, merged_into: str | None = None) -> Event:
        data: events.EndedData = {
            **self._state(at_peak=True),
            "reason": reason,
            "end": iso_time(self.seen_s),
            "merged_into": merged_into,
            "was_unusual": self.was_unusual,
        }
        return Event(events.ENDED, self.id, time_s, data)

    def status(self, time_s: int) -> Status:
        if self.forecast:
            return "forecast"
        return "active" if self.seen_s == time_s else "fading"

    def data(self) -> events.IncidentData | events.ForecastData:
        if not self.forecast:
            return self._state()
        probability, expected_s = self.forecast
        forecast: events.ForecastData = {
            **self._state(),
            "probability": probability,
            "expected_time": iso_time(expected_s),
        }
        return forecast

    def _summary(self, has_ended: bool) -> str:
        count = f"Up to {len(self.peak_xyz)} objects" if has_ended else f"{self.size} objects"
        if self.kind == "occupancy":
            return self._occupancy_summary(has_ended)
        if self.kind != "gathering":
            return f"{count} {'travelled' if has_ended else 'travel'} together as a {self.kind}."
        seen = "gathered" if has_ended else "are gathering" if self.forecast else "have gathered"
        if self.ruling.capacity is not None:
            return f"{count} {seen}, against a capacity of {self.ruling.capacity}."
        if self.expected_size is None or self.assessment == "learning":
            return f"{count} {seen}. What is usual here at this time is not yet known."
        usual = f"about {self.expected_size}" if self.expected_size else "none"
        return f"{count} {seen}, against {usual} usually."

    def _occupancy_summary(self, has_ended: bool) -> str:
        size = len(self.peak_xyz) if has_ended else self.size
        held = f"{'held up to' if has_ended else 'holds'} {size} object{'s' * (size != 1)}"
        return f"The zone {held}, against a capacity of {self.ruling.capacity}."

    def _state(self, *, at_peak: bool = False) -> events.IncidentData:
        shown, ruling = self.xyz, self.ruling
        if at_peak and self.peak_ruling:
            shown, ruling = self.peak_xyz, self.peak_ruling
        middle = center(shown)
        return {
            "kind": self.kind,
            "assessment": self.assessment,
            "summary": self.account.summary if self.account else self._summary(at_peak),
            "score": round(self.score, 2),
            "start": iso_time(self.start_s),
            "center": middle,
            "outline": outline(shown),
            "size": self.size,
            "staying": self.staying,
            "expected_size": self.expected_size,
            "peak_size": self.account.peak_size if self.account else len(self.peak_xyz),
            "zone": ruling.name,
            "place": place_name(*middle),
            "shared": self.shared,
            "capacity": ruling.capacity,
            "classes": self.classes,
            "split_from": self.split_from,
            "merged_from": self.merged_from,
        }


def encode(incidents: Iterable[Incident]) -> Bytes:
    def stored(array: Array) -> list[bytes] | bytes:
        return array.tolist() if array.dtype.kind == "S" else array.tobytes()

    content = msgspec.msgpack.encode(list(incidents), enc_hook=stored)
    return np.frombuffer(content, np.uint8)


def decode(content: Bytes) -> list[Incident]:
    def array(_: type, stored: list[bytes] | bytes) -> Array:
        if isinstance(stored, list):
            return np.array(stored, np.bytes_)
        return np.frombuffer(stored).reshape(-1, 3).copy()

    return msgspec.msgpack.decode(content.tobytes(), type=list[Incident], dec_hook=array)
