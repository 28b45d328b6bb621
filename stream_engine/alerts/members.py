"""Joins incident events with their members' ids, which come on another topic.

An event and its list are committed together, but either may be read first. So lists are kept until
their incident ends, and a little longer, and an event waits briefly for its list.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable

from stream_engine.alerts.incident_event import IncidentEvent, read_incident_event
from stream_engine.kafka.storage.members_log import MemberList, members_key, read_member_list

PATIENCE_S = 2
"""After the lists seem to be read to their end. Then an event pages without ids."""
_POLL_S = 0.01
_MAX_LISTS = 8
"""Of one incident. The oldest goes, and its event gets the next."""
_MAX_ENDED = 1000


class MemberLists:
    def __init__(self) -> None:
        self._open: dict[bytes, deque[MemberList]] = {}
        self._ended: dict[bytes, deque[MemberList]] = {}

    def take(self, key: bytes, record: bytes | None) -> None:
        """Raises `ValueError` if it is damaged."""
        if record:
            self._open.setdefault(key, deque(maxlen=_MAX_LISTS)).append(read_member_list(record))
            return
        self._ended[key] = self._open.pop(key, deque())
        if len(self._ended) > _MAX_ENDED:
            del self._ended[next(iter(self._ended))]

    def find(self, event: IncidentEvent) -> MemberList | None:
        """The event's own list, or else the next. Compaction leaves only the last."""
        key, time_s = members_key(event.data.fleet, event.subject), event.time.timestamp()
        lists = self._open.get(key) or self._ended.get(key, deque())
        return next((each for each in lists if each.time_s >= time_s), None)

    async def wait_for(self, messages: Iterable[bytes], is_at_end: Callable[[], bool]) -> None:
        missing = [event for event in map(read_incident_event, messages) if event]
        deadline_s = math.inf
        while missing := [each for each in missing if not (each.is_end or self.find(each))]:
            if is_at_end():
                deadline_s = min(deadline_s, time.monotonic() + PATIENCE_S)
            if time.monotonic() > deadline_s:
                return
            await asyncio.sleep(_POLL_S)
