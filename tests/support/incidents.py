"""Scripted groups of objects, one ping a minute each, and the incidents that they give."""

import json
import math
from collections import defaultdict

from stream_engine.analyzers.incidents.analyzer import IncidentAnalyzer
from stream_engine.core.analyzer import Selection
from stream_engine.core.settings.base import FileContent
from stream_engine.testing import as_json, through_storage
from tests.support.scenes import HOME, as_pings, events_of, place, settings_with, tick_of

MONDAY = 1_772_409_600 // 60
"""2 March 2026, 00:00 UTC, in minutes."""
DAY = 1440
NOON = 720


class Script:
    """Times are minutes since `MONDAY`, and places are metres east and north of the origin."""

    def __init__(self, origin=HOME):
        self._origin, self._rows = origin, []

    def stand(self, name, members, minutes, east=0, north=0):
        """`members` is a count or a range. `east` may be a function of the minute."""
        for member in range(members) if isinstance(members, int) else members:
            radius, angle = 6 * math.sqrt(member), 2.4 * member
            for minute in minutes:
                x = (east(minute) if callable(east) else east) + radius * math.cos(angle)
                at = place(x, north + radius * math.sin(angle), self._origin)
                self._rows.append((f"{name}-{member}", (MONDAY + minute) * 60, *at))
        return self

    def scatter(self, name, members, minutes):
        """Each is seen far from the origin and from the others."""
        for member in range(members) if isinstance(members, int) else members:
            self.stand(
                name,
                range(member, member + 1),
                minutes,
                450 * (member % 10),
                2000 + 450 * (member // 10),
            )
        return self

    def visit(self, name, count, minutes, east=0):
        """They stand there, and are then seen to leave."""
        self.stand(name, count, minutes, east)
        return self.scatter(name, count, [minutes[-1] + 1])

    def watch(self, minutes):
        """Keeps the feed alive."""
        return self.stand("watch", 1, minutes, north=-9000)

    def pings(self):
        return as_pings(sorted(self._rows, key=lambda row: row[1]))

    def events(self, **sections):
        return events_of([self.pings()], quick_settings(**sections), "incident")

    def incidents(self, **sections):
        """The events of each incident that started, without its forecast, after checking them."""
        stories = stories_of(self.events(**sections))
        stories = [[e for e in story if e.name != "incident.forecast"] for story in stories]
        return [story for story in stories if story[0].name == "incident.started"]


def quick_settings(**sections):
    return settings_with(**{"prediction": {"enabled": False}} | sections)


def stories_from(settings, each_ticks_inputs):
    """Each incident's events. An analyzer that is restored at every tick must give the same."""
    steady, restored = (IncidentAnalyzer(settings, Selection()) for _ in range(2))
    events = []
    for inputs in each_ticks_inputs:
        events += (news := steady.advance(*inputs))
        assert as_json(restored.advance(*inputs)) == as_json(news)
        ended = {event.subject for event in events if event.name == "incident.ended"}
        listed = sorted(each.id for each in steady.open_incidents())
        assert listed == sorted({event.subject for event in events} - ended)
        state, restored = through_storage(restored.save()), IncidentAnalyzer(settings, Selection())
        restored.restore(state)
    last = steady.finish()
    assert as_json(restored.finish()) == as_json(last)
    return stories_of(events + last)


def stories_of(events):
    """The events by subject. Each subject's must come in a lawful order."""
    stories = defaultdict(list)
    for event in events:
        stories[event.subject].append(event)
    for story in stories.values():
        names = [event.name.removeprefix("incident.") for event in story]
        if story[-1].data["reason"] == "withdrawn":
            assert names == ["forecast", "ended"]
        else:
            names = names[names[0] == "forecast" :]
            assert names == ["started", *["updated"] * (len(names) - 2), "ended"]
    return list(stories.values())


def minute_of(time):
    return (tick_of(time) if isinstance(time, str) else time // 60) - MONDAY


def zone_file(**properties):
    """One zone, of 300 m around the origin."""
    point = {"type": "Point", "coordinates": HOME}
    zone = {"type": "Feature", "geometry": point, "properties": {"radius_m": 300} | properties}
    return FileContent("zones.geojson", json.dumps(zone).encode())
