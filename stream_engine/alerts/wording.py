"""An alert in one line, for people."""

import re
from datetime import datetime

from stream_engine.alerts.object_event import LAPSED
from stream_engine.alerts.presentation import PLAIN, Presentation
from stream_engine.alerts.state import Notice
from stream_engine.analyzers.incidents.events import ENDED, FORECAST, TRAVELLING_KINDS
from stream_engine.analyzers.incidents.gazetteer import near
from stream_engine.analyzers.traffic.signals import KINDS as DISRUPTION_KINDS

_MAX_NAME_CHARACTERS = 100
_MAX_SUMMARY_CHARACTERS = 400
_MAX_VALUES = 3
_MAX_IDS = 10
_ENDINGS = {
    "dispersed": "is over",
    "merged": "has merged into another incident",
    "data_lost": "is no longer seen, because its data was lost",
    "withdrawn": "is no longer forecast",
}
_PARTINGS = {
    "dispersed": "have parted or stopped",
    "merged": "have joined another group",
    "data_lost": "are no longer seen, because their data was lost",
}
_NOUNS = {"vessel_type": "vessels"} | dict.fromkeys(("vehicle_type", "line", "route"), "vehicles")
"""What an attribute shows its objects to be."""
_LABELS = {"vessel_type": "type", "vehicle_type": "type"}


def summary(notice: Notice, shown: Presentation = PLAIN, *, with_ids: bool = False) -> str:
    event, wording = notice.event, _Wording(notice, shown)
    if event.is_of_object:
        text = wording.of_object(event.object_id if with_ids else None)
    else:
        text = wording.of_incident() + (wording.members() if with_ids else "")
    if notice.change:
        text = f"{notice.handling.sentence(notice.change, wording.clock)} {text}"
    return f"{_name(event.data.fleet)}: {text}" if event.data.fleet else text


class _Wording:
    def __init__(self, notice: Notice, shown: Presentation) -> None:
        self._notice, self._event, self._facts = notice, notice.event, notice.event.data
        self._zone = shown.timezone(self._facts)
        implied = (noun for name, noun in _NOUNS.items() if name in self._facts.shared)
        self._noun = next(implied, "objects")
        self._has_ended = self._event.name == ENDED

    def of_incident(self) -> str:
        kind = self._facts.kind
        if self._notice.state == "resolved" and not (self._has_ended or self._notice.change):
            return f"The {self._what()} is now {self._facts.assessment}."
        if kind in TRAVELLING_KINDS:
            return self._of_travellers()
        if kind in DISRUPTION_KINDS or kind == "occupancy":
            return self._of_account()
        return self._of_gathering()

    def _of_travellers(self) -> str:
        facts, values = self._facts, self._values()
        size = facts.peak_size or facts.size if self._has_ended else facts.size
        who = f"{size} {self._noun}{values and f' of {values}'}"
        how = "together" if facts.kind == "flock" else "in convoy"
        if self._has_ended:
            ending = _PARTINGS.get(facts.reason or "", "have parted")
            return f"The {who} that ran {how} {self._place()} {ending}.{self._lasted()}"
        return f"{who} are running {how} {self._place()}{self._since()}."

    def _of_gathering(self) -> str:
        facts = self._facts
        if facts.reason == "withdrawn":
            return f"The {self._what()} {self._ending()}."
        if self._has_ended:
            ending = "has dispersed" if facts.reason == "dispersed" else self._ending()
            peak = f" It peaked at {facts.peak_size} {self._noun}." if facts.peak_size else ""
            return f"The {self._what()} {ending}.{self._lasted()}{peak}"
        what = f"{facts.kind} of {facts.size} {self._noun}{self._tag()} {self._place()}"
        if self._event.name == FORECAST:
            due = f", expected by {self.clock(facts.expected_time)}" if facts.expected_time else ""
            return f"Forecast: a {what}{due}."
        if facts.assessment == "learning" or facts.expected_size is None:
            usual = "The usual size there is not known yet."
        else:
            usual = f"The usual size there is {facts.expected_size}."
        opening = "A" if facts.assessment == "learning" else facts.assessment.capitalize()
        return f"{opening} {what}{self._since()}. {usual}"

    def _of_account(self) -> str:
        """Its size means little alone, so its own summary says what was seen."""
        facts = self._facts
        seen = _one_line(facts.summary, _MAX_SUMMARY_CHARACTERS).replace("objects", self._noun)
        if self._has_ended:
            worst = "" if facts.kind == "occupancy" else "At its worst: "
            return f"The {self._what()} {self._ending()}.{self._lasted()} {worst}{seen}"
        opening = f"{facts.assessment.capitalize()} {facts.kind}"
        if facts.kind == "occupancy":
            opening = "Over capacity"
        return f"{opening}{self._tag()} {self._place()}{self._since()}. {seen}"

    def of_object(self, object_id: str | None) -> str:
        facts, place, now = self._facts, self._place(), self.clock(self._event.time)
        who = f"Object {_name(object_id)}" if object_id else "An object"
        stay, limit = _minutes(facts.dwell_s), _minutes(facts.max_stay_s)
        if facts.reason not in (None, LAPSED):
            ending = "left" if facts.reason == "left" else "was no longer followed"
            return f"{who} {ending} by {now}, after {stay} {place}."
        start = self.clock(facts.start) if facts.start else now
        seen = {
            "entry": f"arrived {place} at {start}",
            "overstay": f"has been {place} since {start}: {stay}, against a limit of {limit}",
            "stop": f"has stood {place} since {start}",
            "route": f"took the route {_name(facts.route or '')} at {start}",
        }
        return f"{'This page has lapsed: ' * bool(facts.reason)}{who} {seen[facts.kind]}."

    def members(self) -> str:
        if not ((members := self._event.members) and members.ids):
            return ""
        ids = list(map(_name, members.ids[:_MAX_IDS]))
        more = f" and {members.count - len(ids):,} more" if members.count > len(ids) else ""
        return f" Ids: {', '.join(ids)}{more}."

    def _what(self) -> str:
        kind, paged_as = self._facts.kind, self._notice.page.event.data.kind
        what = f"{'overcrowding' if kind == 'occupancy' else kind}{self._tag()} {self._place()}"
        return what if paged_as == kind else f"{what}, which paged as a {paged_as},"

    def _ending(self) -> str:
        return _ENDINGS.get(self._facts.reason or "", "has ended")

    def _values(self) -> str:
        shared = list(self._facts.shared.items())[:_MAX_VALUES]
        texts = (f"{_LABELS.get(name, name)} {value}" for name, value in shared)
        return ", ".join(map(_name, texts))

    def _tag(self) -> str:
        """Of three or more, some may have another value."""
        is_all = self._facts.size < 3 or self._facts.kind in TRAVELLING_KINDS
        return (values := self._values()) and f" ({'' if is_all else 'mostly '}{values})"

    def _place(self) -> str:
        facts = self._facts
        parts = [f"in {_name(facts.zone)}"] if facts.zone else []
        if facts.place:
            parts.append(f"({near(_name(facts.place))})" if parts else near(_name(facts.place)))
        elif facts.center:  # Latitude first and with letters, as people paste it into a map.
            lon, lat = facts.center
            parts.append(f"at {abs(lat):.4f}°{'NS'[lat < 0]} {abs(lon):.4f}°{'EW'[lon < 0]}")
        return " ".join(parts)

    def _since(self) -> str:
        return f" since {self.clock(self._facts.start)}" if self._facts.start else ""

    def _lasted(self) -> str:
        start, end = self._facts.start, self._facts.end
        return f" From {self.clock(start)} to {self.clock(end)}." if start and end else ""

    def clock(self, time: datetime) -> str:
        """With the day, if that is not the event's."""
        local, now = time.astimezone(self._zone), self._event.time.astimezone(self._zone)
        zone = re.sub(r"^(?=[+-])", "UTC", f"{local:%Z}")
        day = f" on {local.day} {local:%b}" if local.date() != now.date() else ""
        return f"{local:%H:%M} {zone}{day}"


def _minutes(duration_s: float | None) -> str:
    return f"{round((duration_s or 0) / 60, 1):,g} min"


def _name(text: str) -> str:
    return _one_line(text, _MAX_NAME_CHARACTERS)


def _one_line(text: str, max_characters: int) -> str:
    return " ".join(text.split())[:max_characters]
