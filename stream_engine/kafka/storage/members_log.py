"""The ids of incidents' members, on their way to the hooks that ask for them.

The incidents topic holds no ids. So for each incident event, the detector writes a record here in
the same transaction. The topic is compacted, and an incident's end deletes its record.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from stream_engine.analyzers.incidents import events
from stream_engine.analyzers.incidents.analyzer import IncidentNews
from stream_engine.analyzers.incidents.census import NO_IDS
from stream_engine.core.identity import strings
from stream_engine.core.versions import StoredFormat

MAX_IDS = 100
"""In one record, and so in one alert."""

MEMBERS_FORMAT = StoredFormat[dict[str, Any]]("an incident's members")


class MemberList(msgspec.Struct, frozen=True):
    time_s: int
    """Of its event."""
    ids: list[str]
    """The first in alphabetical order."""
    count: int


def members_key(fleet: str, incident: str) -> bytes:
    return msgspec.json.encode((fleet, incident))


def member_records(news: IncidentNews | None, fleet: str) -> Iterator[tuple[bytes, bytes | None]]:
    if not (news and news.events):
        return
    members = news.members()
    for event in news.events:
        record = None
        if event.name != events.ENDED:
            ids = np.sort(members.get(event.subject, NO_IDS))
            listed = MemberList(event.time_s, strings(ids[:MAX_IDS]), len(ids))
            fields = {"version": MEMBERS_FORMAT.version, **msgspec.structs.asdict(listed)}
            record = msgspec.json.encode(fields)
        yield members_key(fleet, event.subject), record


def read_member_list(record: bytes) -> MemberList:
    """Raises `ValueError` if it is damaged."""
    fields = msgspec.json.decode(record, type=dict[str, Any])
    version = msgspec.convert(fields.pop("version", 1), int)
    return msgspec.convert(MEMBERS_FORMAT.upgrade(fields, version), MemberList)
