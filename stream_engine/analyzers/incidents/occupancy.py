"""One incident for each time that a zone is over its capacity, however its objects lie in it.

It opens at the tick that shows one visit too many, and ends once the zone has kept to its capacity
for `gap_s`. A gathering that would page under the same capacity is its guest. A depot's gathering
outlasts the incident, and is then told anew.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime

import msgspec
import numpy as np

from stream_engine.analyzers.incidents import events, hosting
from stream_engine.analyzers.incidents.assessment import Observation
from stream_engine.analyzers.incidents.census import Census
from stream_engine.analyzers.incidents.incident import Debounce, Incident, decode, encode
from stream_engine.analyzers.incidents.settings import IncidentSettings
from stream_engine.analyzers.incidents.zone_counts import ZoneCounts
from stream_engine.analyzers.places.values import Visits
from stream_engine.core.columns import Columns
from stream_engine.core.events import Event
from stream_engine.core.geo.sphere import lon_lat
from stream_engine.core.identity import strings
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Tick


class OccupancyIncidents:
    def __init__(self, settings: Settings) -> None:
        self._counts = ZoneCounts(settings)
        self._index = self._counts.index
        self._interval_s = settings.snapshot.interval_s
        self._gap_s = settings[IncidentSettings].gap_s
        self._debounce = Debounce.of(settings, objects=1, chord=math.inf)
        self.open: dict[int, Incident] = {}
        """By the zone's key."""
        self._host_of: dict[str, str] = {}
        """By a gathering's id, its host's. After the host's end it stays until it is next seen."""
        self._lost: set[int] = set()
        """The zones that came back to their capacity only because objects fell silent."""

    def told_of(self, gatherings: Mapping[int, Incident]) -> dict[str, Incident]:
        """By id, the gatherings that are nobody's guests, and its own incidents."""
        unhosted = (each for each in gatherings.values() if each.id not in self._host_of)
        return {each.id: each for each in (*unhosted, *self.open.values())}

    def advance(
        self,
        last_s: int,
        tick: Tick,
        visits: Visits | None,
        gatherings: Mapping[int, Incident],
        news: list[Event],
        local: datetime,
        census: Census,
    ) -> list[Event]:
        """Takes the last tick and this one, and the open gatherings with their events. Gives the
        events of those that are nobody's guests, and its own."""
        if not (self._counts.has_capacities or self.open or self._host_of):
            return news
        time_s, by_id = tick.time_s, {each.id: each for each in gatherings.values()}
        if visits:
            visits = self._counts.counted(tick, visits)
            self._counts.note_visitors(tick, visits)
            self._carry_over(last_s, time_s, visits)
        told = self._expire(last_s, time_s, by_id)
        for zone, its_visits in self._counts.over_capacity(visits, local) if visits else ():
            seen = self._counts.observe(time_s, zone, its_visits, census)
            key = int(self._index.keys[zone])
            if key not in self.open:
                self.open[key] = self._begin(time_s, zone, seen, by_id, news)
            self.open[key].see(time_s, seen, self._debounce)
            self._lost.discard(key)
        told += [each for event in news for each in self._route(event, by_id)]
        self._host_of = {name: host for name, host in self._host_of.items() if name in by_id}
        told += self._release(time_s, by_id)
        seen_now = (each for each in self.open.values() if each.seen_s == time_s)
        return [*told, *filter(None, (each.news(time_s, self._debounce) for each in seen_now))]

    def finish(self, time_s: int, news: list[Event]) -> list[Event]:
        """`news` has the gatherings' last events."""
        told = [each for event in news for each in self._route(event, {})]
        self._lost |= {key for key, each in self.open.items() if each.seen_s == time_s}
        self._host_of = {}
        return told + [self._end(time_s, key) for key in list(self.open)]

    def _carry_over(self, last_s: int, time_s: int, visits: Visits) -> None:
        """Visits outlast a gap in the ticks, as between the pings of moored ships."""
        if not (over := {key: each for key, each in self.open.items() if each.seen_s == last_s}):
            return
        heard = Counter(visits.zone_key[~visits.is_new & ~visits.is_lost].tolist())
        lost = set(visits.zone_key[visits.is_lost].tolist())
        for key, incident in over.items():
            if heard[key] > (incident.ruling.capacity or 0):
                incident.seen_s = time_s - self._interval_s
            elif key in lost:
                self._lost.add(key)

    def _expire(self, last_s: int, time_s: int, gatherings: Mapping[str, Incident]) -> list[Event]:
        """A host waits for the guests that would page without it."""
        guests = ((gatherings.get(name), host) for name, host in self._host_of.items())
        waiting = {host for guest, host in guests if guest and _would_page_alone(guest)}
        ends_s = {
            key: max(each.runs_out_s(self._gap_s, self._interval_s), last_s + self._interval_s)
            for key, each in self.open.items()
            if each.id not in waiting
        }
        return [self._end(end_s, key) for key, end_s in ends_s.items() if end_s <= time_s]

    def _end(self, time_s: int, key: int) -> Event:
        reason: events.EndReason = "data_lost" if key in self._lost else "dispersed"
        self._lost.discard(key)
        return self.open.pop(key).ended(time_s, reason)

    def _begin(
        self,
        time_s: int,
        zone: int,
        seen: Observation,
        gatherings: Mapping[str, Incident],
        news: list[Event],
    ) -> Incident:
        """It takes over a gathering that has paged, as one that spills over the border may have."""
        for paged in hosting.have_paged(gatherings, news):
            if paged.id not in self._host_of and self._rules(zone, paged):
                self._host_of[paged.id] = paged.id
                return msgspec.structs.replace(paged, kind="occupancy", assessment="unusual")
        return Incident.first_seen("occupancy", time_s, time_s, seen.xyz, rank=zone)

    def _rules(self, number: int, gathering: Incident) -> bool:
        zone = self._index.zones[number]
        return gathering.ruling.capacity == zone.capacity and bool(
            2 * zone.holds(lon_lat(gathering.xyz)).sum() >= len(gathering.xyz)
        )

    def _route(self, event: Event, gatherings: Mapping[str, Incident]) -> list[Event]:
        """What becomes of a gathering's event."""
        if event.subject in self._host_of:
            return []
        if self.open and (event.name == events.FORECAST or hosting.would_page(event)):
            guest = gatherings[event.subject]
            zones = self._index.numbers_of(np.array(list(self.open), np.uint64)).tolist()
            for zone, host in zip(zones, self.open.values(), strict=True):
                if zone >= 0 and self._rules(zone, guest):
                    self._host_of[guest.id] = host.id
                    return hosting.join(host, guest, event)
        return [hosting.linked_to_hosts(event, self._host_of)]

    def _release(self, time_s: int, gatherings: dict[str, Incident]) -> Iterator[Event]:
        """Guests whose host has ended begin again, since their own id may have had its end."""
        hosts = {each.id for each in self.open.values()}
        for name, host in list(self._host_of.items()):
            guest = gatherings[name]
            if host not in hosts and guest.seen_s == time_s:
                del self._host_of[name]
                guest.begin_again(time_s, host)
                gatherings[guest.id] = guest
                for event in filter(None, [guest.news(time_s, self._debounce)]):
                    yield from self._route(event, gatherings)

    def save(self) -> State:
        return {
            "open": encode(self.open.values()),
            "zone_key": np.array(list(self.open), np.uint64),
            "is_lost": np.array([key in self._lost for key in self.open], np.bool_),
            "uncounted": self._counts.uncounted,
            **nest("visitors", self._counts.visitors.save()),
            "hosted": np.array(list(self._host_of.items()), np.bytes_).ravel(),
        }

    def restore(self, state: State) -> None:
        self.open = dict(zip(state["zone_key"].tolist(), decode(state["open"]), strict=True))
        self._lost = set(state["zone_key"][state["is_lost"]].tolist())
        self._counts.uncounted = state["uncounted"]
        self._counts.visitors = Columns.restore(section(state, "visitors"))
        hosted = strings(state["hosted"])
        self._host_of = dict(zip(hosted[::2], hosted[1::2], strict=True))


def _would_page_alone(guest: Incident) -> bool:
    return guest.assessment in hosting.PAGING and not guest.forecast
