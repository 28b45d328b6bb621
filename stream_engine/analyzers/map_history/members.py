"""The ids of the incidents' objects. They are apart from the log, which any report may hold."""

from collections.abc import Sequence

import msgspec

from stream_engine.analyzers.incidents.analyzer import OpenIncident
from stream_engine.analyzers.map_history.incident_log import IncidentLog
from stream_engine.core.identity import strings

MAX_MEMBERS = 200
"""Of one incident. The rest are only counted."""


class Members(msgspec.Struct):
    ids: list[str]
    total: int


class MemberLog(msgspec.Struct):
    """Both tables are by the incident's id."""

    now: dict[str, Members] = {}
    at_highlight: dict[str, Members] = {}

    def observe(self, time_s: int, incidents: Sequence[OpenIncident], log: IncidentLog) -> None:
        """After the log has taken the same tick."""
        shown = {sighting["id"] for sighting in log.shown}
        self.now = {
            each.id: Members(strings(each.members[:MAX_MEMBERS]), len(each.members))
            for each in incidents
            if each.id in shown and len(each.members)
        }
        kept = {name: each for name, each in self.at_highlight.items() if name in log.histories}
        self.at_highlight = kept | {
            name: members
            for name, members in self.now.items()
            if name not in kept or log.histories[name].highlight_s == time_s
        }
