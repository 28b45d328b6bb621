"""What is open, who has been paged for it, and what has yet to be delivered. It has no I/O.

Rules:
- An incident has at most one page at a hook at a time. Opening it makes a `firing` notice.
- A page closes when its incident ends, or gets an assessment that the hook does not ask for. That
  makes a `resolved` notice. Size and zone never close a page, because they waver.
- A mute closes the incident's pages, since a pager would go on escalating them, and opens none
  while it lasts. An acknowledgement, or its withdrawal, makes a `firing` notice for each open page.
- Notices are numbered, and those of one incident leave for a hook in that order.

An incident is known by `IncidentEvent.key`.
"""

import secrets
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

from stream_engine.actions.record import Action
from stream_engine.alerts.handling import UNHANDLED, Change, Handling
from stream_engine.alerts.incident_event import IncidentEvent
from stream_engine.alerts.settings import INCIDENTS, TOPICS, HookSettings
from stream_engine.core.errors import EngineError
from stream_engine.core.versions import StoredFormat

MAX_WAITING = 10_000
"""Notices for one hook. Beyond it, pages are held until there is room. Ends are always taken."""

_UNSAVED_RECORDS = 10_000
"""Records that change nothing are read again after a restart, but no more than these."""


def _without_objects(entry: tuple[str, bytes]) -> tuple[str, bytes]:
    """Version 2 may also have fleets, actions, single objects' pages and their topics' offsets."""
    return entry


ALERTS_FORMAT = StoredFormat("the alerts' state", (_without_objects,))
"""Of one entry: its key, and its value in MessagePack. The version is a byte before the value."""


class Page(msgspec.Struct, frozen=True):
    """A hook has been told of an incident, and not yet of its end."""

    event: IncidentEvent = msgspec.field(name="report")
    """The one that opened it. It is stored as `report`."""
    opened_s: float


class Notice(msgspec.Struct, frozen=True):
    """One notification for one hook: that a page has opened, closed, or been acted on."""

    state: Literal["firing", "resolved"]
    event: IncidentEvent = msgspec.field(name="report")
    page: Page
    made_s: float
    handling: Handling = UNHANDLED
    change: Change | None = None
    """The action that brought it about, if one did."""

    @property
    def is_acknowledgement(self) -> bool:
        """Or the withdrawal of one. It neither opens nor closes its page."""
        return self.state == "firing" and self.change is not None


class _Cursor(msgspec.Struct):
    offsets: dict[int, int] = {}
    """Of the incidents, by partition."""
    other_offsets: dict[str, dict[int, int]] = {}
    id_key: bytes = msgspec.field(default_factory=secrets.token_bytes)
    """For the ids of single objects' incidents."""
    next_number: int = 0
    paused_until_s: dict[str, float] = {}


class AlertState:
    def __init__(self, hooks: Mapping[str, HookSettings], stored: Mapping[str, bytes]) -> None:
        """`stored` is the sum of earlier `take_changes`. A removed hook's entries are dropped."""
        self._hooks = hooks
        self._changes: dict[str, msgspec.Struct | None] = {}
        self.cursor = _Cursor()
        self._unsaved_records = 0
        self.incidents: dict[str, IncidentEvent] = {}
        self.handled: dict[str, Handling] = {}
        """The open incidents that someone has acted on."""
        self.pages: dict[str, dict[str, Page]] = {hook: {} for hook in hooks}
        self.outbox: dict[str, dict[int, Notice]] = {hook: {} for hook in hooks}
        self.held: set[str] = set()
        """The incidents that call for a page, and have yet to get it."""
        self.dropped: Counter[str] = Counter()
        """By removed hook: its open pages and undelivered notices."""
        try:
            for key, value in sorted(stored.items()):
                self._restore(key, ALERTS_FORMAT.upgrade((key, value[1:]), value[0])[1])
        except (ValueError, IndexError):
            raise EngineError(
                "The alerts worker's saved state is damaged. Delete the topic that ends in "
                ".internal.alerts: the incidents that are still open then page again."
            ) from None

    @property
    def has_changes(self) -> bool:
        return bool(self._changes) or self._unsaved_records >= _UNSAVED_RECORDS

    def take_changes(self) -> dict[str, bytes | None]:
        """Since the last call, by key. None deletes a key. The cursor is always among them."""
        changes, self._changes = self._changes | {"cursor": self.cursor}, {}
        self._unsaved_records = 0
        version = bytes([ALERTS_FORMAT.version])
        return {
            key: None if entry is None else version + msgspec.msgpack.encode(entry)
            for key, entry in changes.items()
        }

    def offsets_of(self, topic: str) -> dict[int, int]:
        """By the part of its name that follows the pipeline's. They advance with the state."""
        if topic == TOPICS[INCIDENTS]:
            return self.cursor.offsets
        return self.cursor.other_offsets.setdefault(topic, {})

    def move_past(self, topic: str, partition: int, offset: int) -> None:
        self.offsets_of(topic)[partition] = offset + 1
        self._unsaved_records += 1

    def is_wanted(self, event: IncidentEvent) -> bool:
        return any(map(event.matches_route, self._hooks.values()))

    def record(self, event: IncidentEvent, now_s: float) -> None:
        """Take in an incident's latest event. It may close pages, but opens none."""
        incident, has_ended = event.key, event.is_end
        if has_ended:
            self.incidents.pop(incident, None)
        else:
            self.incidents[incident] = event
        self._changes[f"incident/{incident}"] = self.incidents.get(incident)
        for hook, route in self._hooks.items():
            is_over = has_ended or event.data.assessment not in route.assessments
            if is_over and (page := self._take_page(hook, incident)):
                self._enqueue(hook, self.notice("resolved", event, page, now_s))
        if has_ended and incident in self.handled:
            del self.handled[incident]
            self._changes[f"handled/{incident}"] = None
        self._hold_if_wanted(incident)

    def handle(
        self, incident: str, acknowledgement: Action | None, mute: Action | None, now_s: float
    ) -> None:
        """Take in the actions that are in force for an open incident. It opens no page."""
        event, old = self.incidents[incident], self.handled.get(incident, UNHANDLED)
        if (acknowledgement, mute) == (old.acknowledgement, old.mute):
            return
        new = Handling(acknowledgement, mute, old.revision + 1)
        self.handled[incident] = self._changes[f"handled/{incident}"] = new
        for hook in self._hooks:
            if acknowledgement != old.acknowledgement:
                self._tell_acknowledgement(hook, incident, now_s)
            if mute and (page := self._take_page(hook, incident)):
                self._enqueue(hook, self.notice("resolved", event, page, now_s, "muted"))
        self._hold_if_wanted(incident)

    def page(self, incident: str, now_s: float) -> None:
        for hook in self._hooks_to_page(incident):
            if len(self.outbox[hook]) < MAX_WAITING:
                page = Page(self.incidents[incident], now_s)
                self.pages[hook][incident] = self._changes[f"page/{hook}/{incident}"] = page
                self._enqueue(hook, self.notice("firing", page.event, page, now_s))
                if self.handled.get(incident, UNHANDLED).acknowledgement:
                    self._tell_acknowledgement(hook, incident, now_s)
        self._hold_if_wanted(incident)

    def notice(
        self,
        state: Literal["firing", "resolved"],
        event: IncidentEvent,
        page: Page,
        now_s: float,
        change: Change | None = None,
    ) -> Notice:
        return Notice(state, event, page, now_s, self.handled.get(event.key, UNHANDLED), change)

    def oldest_notices(self, hook: str) -> Iterator[tuple[int, Notice]]:
        """Each incident's oldest notice."""
        seen = set()
        for number, notice in self.outbox[hook].items():
            if notice.event.key not in seen:
                seen.add(notice.event.key)
                yield number, notice

    def is_open(self, hook: str, page: Page) -> bool:
        return self.pages[hook].get(page.event.key) == page

    def is_muted(self, incident: str) -> bool:
        return self.handled.get(incident, UNHANDLED).mute is not None

    def settle(self, hook: str, number: int) -> None:
        """The notice is delivered, or given up."""
        del self.outbox[hook][number]
        self._changes[_notice_key(hook, number)] = None

    def pause(self, hook: str, until_s: float) -> None:
        self.cursor.paused_until_s[hook] = until_s
        self._changes["cursor"] = self.cursor

    def _tell_acknowledgement(self, hook: str, incident: str, now_s: float) -> None:
        if (page := self.pages[hook].get(incident)) and len(self.outbox[hook]) < MAX_WAITING:
            is_withdrawn = self.handled[incident].acknowledgement is None
            change: Change = "unacknowledged" if is_withdrawn else "acknowledged"
            event = self.incidents[incident]
            self._enqueue(hook, self.notice("firing", event, page, now_s, change))

    def _take_page(self, hook: str, incident: str) -> Page | None:
        if page := self.pages[hook].pop(incident, None):
            self._changes[f"page/{hook}/{incident}"] = None
        return page

    def _enqueue(self, hook: str, notice: Notice) -> None:
        number = self.cursor.next_number
        self.cursor.next_number += 1
        self.outbox[hook][number] = self._changes[_notice_key(hook, number)] = notice

    def _hooks_to_page(self, incident: str) -> list[str]:
        if self.is_muted(incident):
            return []
        event = self.incidents.get(incident)
        return [
            hook
            for hook, route in self._hooks.items()
            if event and incident not in self.pages[hook] and event.matches_route(route)
        ]

    def _hold_if_wanted(self, incident: str) -> None:
        if self._hooks_to_page(incident):
            self.held.add(incident)
        else:
            self.held.discard(incident)

    def _restore(self, key: str, value: bytes) -> None:
        match key.split("/", 1 if key.startswith(("incident/", "handled/")) else 2):
            case ["cursor"]:
                self.cursor = msgspec.msgpack.decode(value, type=_Cursor)
            case ["handled", incident]:  # It sorts before its incident, which it may mute.
                self.handled[incident] = msgspec.msgpack.decode(value, type=Handling)
            case ["incident", incident]:
                self.incidents[incident] = msgspec.msgpack.decode(value, type=IncidentEvent)
                self._hold_if_wanted(incident)
            case ["page", hook, incident] if hook in self._hooks:
                self.pages[hook][incident] = msgspec.msgpack.decode(value, type=Page)
                self._hold_if_wanted(incident)
            case ["notice", hook, number] if hook in self._hooks:
                self.outbox[hook][int(number)] = msgspec.msgpack.decode(value, type=Notice)
            case ["page" | "notice", hook, _]:
                self.dropped[hook] += 1
                self._changes[key] = None
            case _:
                self._changes[key] = None


def _notice_key(hook: str, number: int) -> str:
    return f"notice/{hook}/{number:016d}"  # Keys sort as their numbers do.
