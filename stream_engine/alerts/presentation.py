"""What the settings say of how an alert is shown: its link and its clock."""

from collections.abc import Callable
from datetime import UTC, tzinfo
from typing import NamedTuple
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from stream_engine.alerts.incident_event import IncidentEvent, IncidentFacts
from stream_engine.analyzers.incidents.gazetteer import timezone_at
from stream_engine.analyzers.routine import local_timezone
from stream_engine.core.fleets import settings_for
from stream_engine.core.settings import Settings
from stream_engine.core.times import iso_time
from stream_engine.web.settings import HttpSettings

_STREET_ZOOM = 16


class Presentation(NamedTuple):
    map_url: str | None = None
    timezone_of: Callable[[str], tzinfo | None] = lambda _: UTC
    """A fleet's, if it is set."""

    @staticmethod
    def of(settings: Settings) -> "Presentation":
        return Presentation(
            _map_url(settings[HttpSettings]),
            lambda fleet: local_timezone(settings_for(settings, fleet)),
        )

    def timezone(self, facts: IncidentFacts) -> tzinfo:
        """The one that is set, or else that of the nearest place."""
        if zone := self.timezone_of(facts.fleet):
            return zone
        name = facts.center and timezone_at(*facts.center)
        return ZoneInfo(name) if name else UTC

    def link(self, event: IncidentEvent, *, with_ids: bool) -> str | None:
        """The map has no incident for what one object does, so that links to the place."""
        facts, parts = event.data, {}
        if not event.is_of_object:
            parts["incident"] = event.subject
        parts["time"] = iso_time(event.time.timestamp())
        if event.is_of_object and facts.center:
            parts["view"] = "{}/{:.5f}/{:.5f}".format(_STREET_ZOOM, *reversed(facts.center))
        if facts.fleet:
            parts["fleet"] = facts.fleet
        if with_ids and event.object_id:
            parts["object"] = event.object_id
        return self.map_url and f"{self.map_url}#{urlencode(parts, safe=':/', quote_via=quote)}"


PLAIN = Presentation()


def _map_url(http: HttpSettings) -> str | None:
    """Unless it is set, where a worker with these settings serves the map on this machine."""
    if http.public_url or not http.port:
        return http.public_url
    host = "127.0.0.1" if http.host in ("", "0.0.0.0", "::") else http.host
    return f"http://{f'[{host}]' if ':' in host else host}:{http.port}/"
