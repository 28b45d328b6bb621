"""An alert in one line, for people."""

from stream_engine.alerts.incident_event import IncidentFacts
from stream_engine.alerts.object_event import LAPSED
from stream_engine.alerts.state import Notice
from stream_engine.analyzers.incidents.events import ENDED, FORECAST
from stream_engine.analyzers.traffic.signals import KINDS as DISRUPTION_KINDS

_MAX_NAME_CHARACTERS = 100
_MAX_SUMMARY_CHARACTERS = 400
_ENDINGS = {
    "dispersed": "has dispersed",
    "merged": "has merged into another incident",
    "data_lost": "is no longer seen, because its data was lost",
    "withdrawn": "is no longer forecast",
}


def summary(notice: Notice, object_id: str | None = None) -> str:
    event, facts = notice.event, notice.event.data
    if event.is_of_object:
        who = f"Object {_one_line(object_id, _MAX_NAME_CHARACTERS)}" if object_id else "An object"
        return _of_object(facts, who)
    place = _place(facts)
    if facts.kind in DISRUPTION_KINDS:
        return _of_disruption(notice, place)
    if facts.kind == "occupancy":
        return _of_occupancy(notice, place)
    if event.name == ENDED:
        peak = f" It peaked at {facts.peak_size} objects." if facts.peak_size else ""
        return f"The {facts.kind} {place} {_ENDINGS.get(facts.reason or '', 'has ended')}.{peak}"
    if notice.state == "resolved":
        return f"The {facts.kind} {place} is now {facts.assessment}."
    what = f"{facts.kind} of {facts.size} objects {place}"
    if event.name == FORECAST:
        return f"Forecast: a {what}."
    if facts.assessment == "learning" or facts.expected_size is None:
        usual = "The usual size there is not known yet."
    else:
        usual = f"The usual size there is {facts.expected_size}."
    opening = "A" if facts.assessment == "learning" else facts.assessment.capitalize()
    return f"{opening} {what}. {usual}"


def _place(facts: IncidentFacts) -> str:
    parts = [f"in {_one_line(facts.zone, _MAX_NAME_CHARACTERS)}"] if facts.zone else []
    if facts.center:  # Latitude first and with letters, as people paste it into a map.
        lon, lat = facts.center
        parts.append(f"at {abs(lat):.4f}°{'NS'[lat < 0]} {abs(lon):.4f}°{'EW'[lon < 0]}")
    return " ".join(parts)


def _of_object(facts: IncidentFacts, who: str) -> str:
    place, stay, limit = _place(facts), _minutes(facts.dwell_s), _minutes(facts.max_stay_s)
    if facts.reason not in (None, LAPSED):
        ending = "has left" if facts.reason == "left" else "is no longer followed"
        return f"{who} {ending}, after {stay} {place}."
    seen = {
        "entry": f"has arrived {place}",
        "overstay": f"has been {place} for {stay}, against a limit of {limit}",
        "stop": f"has stopped {place}",
        "route": f"has taken the route {_one_line(facts.route or '', _MAX_NAME_CHARACTERS)}",
    }
    return f"{'This page has lapsed: ' * bool(facts.reason)}{who} {seen[facts.kind]}."


def _minutes(duration_s: float | None) -> str:
    return f"{round((duration_s or 0) / 60, 1):,g} min"


def _of_occupancy(notice: Notice, place: str) -> str:
    facts = notice.event.data
    seen = _one_line(facts.summary, _MAX_SUMMARY_CHARACTERS)
    if notice.event.name == ENDED:
        ending = (_ENDINGS | {"dispersed": "is over"}).get(facts.reason or "", "has ended")
        return f"The overcrowding {place} {ending}. {seen}"
    return f"Over capacity {place}. {seen}"


def _of_disruption(notice: Notice, place: str) -> str:
    """Its size means little alone, so its own summary says what was seen."""
    facts, paged_as = notice.event.data, notice.page.event.data.kind
    seen = _one_line(facts.summary, _MAX_SUMMARY_CHARACTERS)
    what = f"{facts.kind} {place}"
    if paged_as != facts.kind:
        what += f", which paged as a {paged_as},"
    if notice.event.name == ENDED:
        ending = (_ENDINGS | {"dispersed": "is over"}).get(facts.reason or "", "has ended")
        return f"The {what} {ending}. At its worst: {seen}"
    if notice.state == "resolved":
        return f"The {what} is now {facts.assessment}."
    return f"{facts.assessment.capitalize()} {what.removesuffix(',')}. {seen}"


def _one_line(text: str, max_characters: int) -> str:
    return " ".join(text.split())[:max_characters]
