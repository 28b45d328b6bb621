"""Searches for past incidents: what is asked, and what is answered."""

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

import orjson

from stream_engine.analyzers.map_history.incident_history import IncidentHistory
from stream_engine.analyzers.map_history.incident_log import MAX_OPEN
from stream_engine.core.errors import InputError
from stream_engine.core.times import iso_time
from stream_engine.web.live import View

PAGE_INCIDENTS = 100


class Search(NamedTuple):
    """The incidents that were going on at some time from `since_s` until just before `until_s`, in
    the order of their starts. With `incident`, only that one, which the span helps to find."""

    fleet: str
    since_s: float = -math.inf
    until_s: float = math.inf
    skip: int = 0
    incident: str | None = None

    @staticmethod
    def of(fleet: str, query: Mapping[str, str], zone: tzinfo | None) -> "Search":
        time_s, since_s, until_s = (_time_s(query, key, zone) for key in ("time", "since", "until"))
        if time_s is not None:
            since_s, until_s = time_s, time_s + 1
        since_s = -math.inf if since_s is None else since_s
        until_s = math.inf if until_s is None else until_s
        if since_s >= until_s:
            raise InputError("The start of the span should be before its end.")
        if not ((skip := query.get("skip", "0")).isdecimal() and len(skip) < 10):
            raise InputError("skip should be a number of incidents, such as 100.")
        return Search(fleet, since_s, until_s, int(skip), query.get("incident") or None)

    @property
    def page(self) -> slice:
        return slice(self.skip, self.skip + PAGE_INCIDENTS)


class Found(NamedTuple):
    histories: list[IncidentHistory]
    total: int
    """On all pages."""
    oldest_s: int | None
    """The time of the fleet's oldest event that is held, if it has any."""
    is_complete: bool
    """Whether no event has been deleted."""

    def for_programs(self) -> dict[str, Any]:
        return {
            "incidents": list(map(_described, self.histories)),
            "total": self.total,
            "oldest": None if self.oldest_s is None else iso_time(self.oldest_s),
            "is_complete": self.is_complete,
        }


def open_starts_s(view: View | None, search: Search) -> dict[str, int]:
    """The open incidents in the span, by id. They may have had no event for hours."""
    rows = orjson.loads(view.incident_rows) if view and view.time_s >= search.since_s else []
    starts_s = {row["id"]: _seconds(row["start"]) for row in rows if row["status"] != "forecast"}
    return {name: start_s for name, start_s in starts_s.items() if start_s < search.until_s}


def end_lost(histories: Iterable[IncidentHistory], view: View | None) -> None:
    """One that has no last event, and is not open either, went with the detector's state."""
    if view and len(rows := orjson.loads(view.incident_rows)) < MAX_OPEN:
        open_ids = {row["id"] for row in rows}
        for each in histories:
            is_unended = each.ended_s is None and each.told["id"] not in open_ids
            if is_unended and each.sizes.last <= view.time_s:
                each.lose(each.sizes.last)


def search_among(histories: Iterable[IncidentHistory], search: Search) -> list[IncidentHistory]:
    """All pages."""
    if search.incident:
        return [each for each in histories if each.told["id"] == search.incident]
    found = (
        each
        for each in histories
        if each.has_started
        and _seconds(each.told["start"]) < search.until_s
        and ("end" not in each.told or _seconds(each.told["end"]) >= search.since_s)
    )
    return sorted(found, key=lambda each: each.told["start"])


def _described(history: IncidentHistory) -> dict[str, Any]:
    sizes = [
        {"time": iso_time(time_s), "size": size, "expected_size": None if usual < 0 else usual}
        for time_s, size, usual in history.sizes.rows
    ]
    return {**history.told, "outline": history.highlight["outline"], "sizes": sizes}


def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp())


def _time_s(query: Mapping[str, str], key: str, zone: tzinfo | None) -> float | None:
    if not (text := query.get(key, "").strip()):
        return None
    # A query turns the plus of an offset, as people type it, into a space.
    moment, space, offset = text.rpartition(" ")
    try:
        time = datetime.fromisoformat(f"{moment}+{offset}" if space and ":" in moment else text)
        return (time if time.tzinfo else time.replace(tzinfo=zone or UTC)).timestamp()
    except (ValueError, OverflowError):
        raise InputError(f"{key} should be a time like 2024-05-20T18:00:00Z.") from None
