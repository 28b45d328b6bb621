"""One event gets one page, so one incident may be the *host* of another that is part of it. The
*guest* then has no events of its own. These are the rules that all hosts share."""

from collections.abc import Iterator, Mapping

import msgspec

from stream_engine.analyzers.incidents import events
from stream_engine.analyzers.incidents.incident import Incident
from stream_engine.core.events import Event

PAGING = ("unusual", "learning")


def would_page(event: Event) -> bool:
    if event.name == events.STARTED:
        return event.data["assessment"] in PAGING
    return event.name == events.UPDATED and event.data["assessment"] == "unusual"


def have_paged(incidents: Mapping[str, Incident], news: list[Event]) -> Iterator[Incident]:
    """Before this tick, whose events are the `news`."""
    turning = {e.subject for e in news if "assessment" in e.data.get("changes", ["assessment"])}
    for name, incident in incidents.items():
        if incident.assessment in PAGING and not incident.forecast and name not in turning:
            yield incident


def join(host: Incident, guest: Incident, event: Event) -> list[Event]:
    """In place of the guest's event, the end of what has been published of it."""
    if event.name == events.UPDATED:
        host.absorb(guest)
        return [guest.ended(event.time_s, "merged", host.id)]
    unstarted = msgspec.structs.replace(guest, was_unusual=False)
    return [unstarted.ended(event.time_s, "withdrawn")] * guest.was_forecast


def linked_to_hosts(event: Event, host_ids: Mapping[str, str]) -> Event:
    """`host_ids` has each guest's host."""
    links = {name: event.data.get(name, "") for name in ("split_from", "merged_into")}
    hosted = {name: host_ids[guest] for name, guest in links.items() if guest in host_ids}
    return event._replace(data={**event.data, **hosted})
