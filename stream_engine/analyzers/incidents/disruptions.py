"""One incident for each disruption of traffic, with the gatherings that are part of it.

One event gets one page. A gathering that would page beside a disruption joins its incident, and has
no events of its own. The incident lasts while the disruption does, or any of its gatherings would
page. A gathering that outlasts that, or whose host is muted, is told anew.

Beside a gathering that has paged, a surge or a slowdown is its objects coming and going, and is not
told unless it outlasts the gathering. A closure or a stall takes that incident over.

A zone over its capacity counts as a gathering here, if the disruption is in it and near the middle
of its objects.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime

import msgspec
import numpy as np

from stream_engine.analyzers.incidents import events, hosting
from stream_engine.analyzers.incidents.assessment import Observation, Verdict
from stream_engine.analyzers.incidents.census import Census, Members
from stream_engine.analyzers.incidents.incident import Account, Debounce, Incident, decode, encode
from stream_engine.analyzers.incidents.settings import IncidentSettings
from stream_engine.analyzers.traffic.cells import cells_of
from stream_engine.analyzers.traffic.disruption import Disruption, Disruptions
from stream_engine.analyzers.traffic.scale import Scale
from stream_engine.core.arrays import Floats
from stream_engine.core.events import Event
from stream_engine.core.geo.proximity import any_pair_within, bounding_box
from stream_engine.core.geo.sphere import chord_within, mean_direction
from stream_engine.core.identity import strings
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.zones.lookup import Zones

_NEAR_RADII = 2.5
"""How many times `cluster.radius_m` a gathering may be from a disruption that it is part of."""
_MATERIAL_OBJECTS = 5
_LEAST_TO_SHARE = 3
_EFFECTS = ("surge", "slowdown")
_CLEARING_S = 1800
"""How long after a gathering has ended it still explains them."""


class DisruptionIncidents:
    def __init__(self, settings: Settings, zones: Zones) -> None:
        self._zones, self._near = zones, chord_within(_NEAR_RADII * settings.cluster.radius_m)
        self._debounce = Debounce.of(settings, objects=_MATERIAL_OBJECTS, chord=self._near)
        self._interval_s, self._gap_s = (
            settings.snapshot.interval_s,
            settings[IncidentSettings].gap_s,
        )
        self._cell_m = Scale.of(settings).cell_m
        self.open: dict[str, Incident] = {}
        """By the disruption's id."""
        self.host_of: dict[str, str] = {}
        """For each gathering's incident that has joined one, the disruption's id."""
        self._explained_s: dict[str, int] = {}
        """By a disruption's id, when a gathering that had paged was last beside it."""

    def advance(
        self,
        times_s: tuple[int, int],
        disruptions: Disruptions,
        gatherings: Mapping[str, Incident],
        news: list[Event],
        local: datetime,
        census: Census,
    ) -> list[Event]:
        """Takes the last tick and this one, and the open gatherings by id with their events. Gives
        the events of the other gatherings, and its own."""
        (last_s, time_s), told = times_s, list[Event]()
        self._explained_s = {
            name: at_s for name, at_s in self._explained_s.items() if time_s - at_s <= _CLEARING_S
        }
        for rank, disruption in enumerate(disruptions):
            is_seen = disruption.last_seen_s == time_s
            if disruption.id not in self.open:
                if paged := self._paged_beside(disruption, gatherings, news, local):
                    self._explained_s[disruption.id] = time_s
                if not is_seen or self._is_explained(disruption):
                    continue
                self._open(time_s, disruption, paged, rank)
            told += self._merge(time_s, disruption)
            if is_seen:
                self._see(time_s, disruption, local, self._members(disruption, census))
        told += [each for event in news for each in self._route(event, gatherings)]
        self.host_of = {name: host for name, host in self.host_of.items() if name in gatherings}
        under_way, gatherings = {each.id for each in disruptions}, dict(gatherings)
        told += self._release(time_s, under_way, gatherings)
        lasting = {*under_way, *self.host_of.values()}
        for name, host in self.host_of.items():
            self.open[host].seen_s = max(self.open[host].seen_s, gatherings[name].seen_s)
        # After a gap in the ticks, it ran out long ago.
        end_s = min(time_s, last_s + self._interval_s + self._gap_s)
        for host, incident in list(self.open.items()):
            if host not in lasting:
                told.append(self.open.pop(host).ended(end_s, "dispersed"))
            elif incident.seen_s == time_s:
                told += filter(None, [incident.news(time_s, self._debounce)])
        return told

    def finish(self, time_s: int, news: list[Event]) -> list[Event]:
        """`news` has the gatherings' last events."""
        told = [each for event in news for each in self._route(event, {})]
        for incident in self.open.values():
            reason: events.EndReason = "data_lost" if incident.seen_s == time_s else "dispersed"
            told.append(incident.ended(time_s, reason))
        self.open, self.host_of, self._explained_s = {}, {}, {}
        return told

    def _is_explained(self, disruption: Disruption) -> bool:
        is_untold = self.open.keys().isdisjoint(disruption.merged_from)
        return is_untold and disruption.kind in _EFFECTS and disruption.id in self._explained_s

    def _paged_beside(
        self,
        disruption: Disruption,
        gatherings: Mapping[str, Incident],
        news: list[Event],
        local: datetime,
    ) -> Incident | None:
        zone, is_muted, _ = self._zones.ruling(disruption.xyz, local)
        if is_muted:
            return None
        paged = (
            each for each in hosting.have_paged(gatherings, news) if each.id not in self.host_of
        )
        return next((each for each in paged if self._is_beside(each, disruption.xyz, zone)), None)

    def _open(self, time_s: int, disruption: Disruption, paged: Incident | None, rank: int) -> None:
        if paged:
            self.open[disruption.id] = msgspec.structs.replace(paged)
            self.host_of[paged.id] = disruption.id
            return
        if heir := next((name for name in disruption.merged_from if name in self.open), None):
            self.open[disruption.id] = self.open.pop(heir)  # It has paged under that id.
            self._hand_over(heir, disruption.id)
            return
        kind, start_s = disruption.kind, disruption.start_s
        self.open[disruption.id] = Incident.first_seen(
            kind, time_s, start_s, disruption.xyz, rank=rank
        )

    def _merge(self, time_s: int, disruption: Disruption) -> Iterator[Event]:
        survivor = self.open[disruption.id]
        for name in disruption.merged_from:
            if other := self.open.pop(name, None):
                survivor.absorb(other)
                self._hand_over(name, disruption.id)
                yield other.ended(time_s, "merged", survivor.id)

    def _hand_over(self, old: str, new: str) -> None:
        self.host_of |= {guest: new for guest, host in self.host_of.items() if host == old}

    def _release(
        self, time_s: int, under_way: set[str], gatherings: dict[str, Incident]
    ) -> Iterator[Event]:
        """Guests begin again, since their own id may have had its end."""
        for name, host in list(self.host_of.items()):
            guest, incident = gatherings[name], self.open[host]
            is_part = host in under_way or guest.assessment in hosting.PAGING
            if guest.seen_s == time_s and (incident.assessment == "muted" or not is_part):
                del self.host_of[name]
                guest.begin_again(time_s, incident.id)
                gatherings[guest.id] = guest
                for event in filter(None, [guest.news(time_s, self._debounce)]):
                    yield from self._route(event, gatherings)

    def _members(self, disruption: Disruption, census: Census) -> Members:
        """Those that stall, or else those that are in its cells. A few of these may be chance."""
        if disruption.kind == "stall":
            return census.members(np.array(disruption.standing, np.uint64))._replace(classes={})
        xyz, (least, most) = census.snapshot.xyz, bounding_box(disruption.xyz)
        near = np.flatnonzero(((xyz >= least - self._near) & (xyz <= most + self._near)).all(1))
        is_in = np.isin(cells_of(xyz[near], self._cell_m), cells_of(disruption.xyz, self._cell_m))
        members = census.members(census.snapshot.key[near[is_in]])
        majorities = members.majorities if len(members.ids) >= _LEAST_TO_SHARE else {}
        return Members(members.ids, {}, majorities)

    def _see(self, time_s: int, disruption: Disruption, local: datetime, members: Members) -> None:
        incident, seen = self.open[disruption.id], disruption.seen
        ruling = self._zones.ruling(disruption.xyz, local)._replace(capacity=None)
        staying = seen if disruption.kind == "stall" else 0
        observation = Observation(
            disruption.xyz,
            staying,
            disruption.expected,
            Verdict.UNUSUAL,
            ruling,
            members,
            disruption.score,
        )
        summary = disruption.summary
        if disruption.id in self.host_of.values():
            summary += " Objects have also gathered there."
        peak_size = max(seen, incident.account.peak_size if incident.account else 0)
        if incident.kind != disruption.kind:  # It ends at the place of its last kind.
            incident.peak_xyz, incident.peak_ruling = disruption.xyz, ruling
        incident.kind, incident.account = disruption.kind, Account(summary, seen, peak_size)
        incident.start_s = min(incident.start_s, disruption.start_s)
        incident.see(time_s, observation, self._debounce)

    def _route(self, event: Event, gatherings: Mapping[str, Incident]) -> list[Event]:
        """What becomes of a gathering's event."""
        if event.subject in self.host_of:
            return []
        if (host := self._host_for(event, gatherings)) is None:
            host_ids = {name: self.open[host].id for name, host in self.host_of.items()}
            return [hosting.linked_to_hosts(event, host_ids)]
        self.host_of[event.subject] = host
        return hosting.join(self.open[host], gatherings[event.subject], event)

    def _host_for(self, event: Event, gatherings: Mapping[str, Incident]) -> str | None:
        if hosting.would_page(event):
            guest = gatherings[event.subject]
            for name, each in self.open.items():
                if each.assessment == "unusual" and self._is_beside(
                    guest, each.xyz, each.ruling.name
                ):
                    return name
        return None

    def _is_beside(self, guest: Incident, xyz: Floats, zone: str | None) -> bool:
        if guest.kind != "occupancy":
            return any_pair_within(guest.xyz, xyz, self._near**2)
        middle = np.array([mean_direction(guest.xyz)])
        return zone == guest.ruling.name and any_pair_within(middle, xyz, self._near**2)

    def save(self) -> State:
        return {
            "open": encode(self.open.values()),
            "disruption": np.array(list(self.open), np.bytes_),
            "hosted": np.array(list(self.host_of.items()), np.bytes_).ravel(),
            **nest("explained_s", {name: np.array(s) for name, s in self._explained_s.items()}),
        }

    def restore(self, state: State) -> None:
        self.open = dict(zip(strings(state["disruption"]), decode(state["open"]), strict=True))
        hosted = strings(state["hosted"])
        self.host_of = dict(zip(hosted[::2], hosted[1::2], strict=True))
        explained = section(state, "explained_s")
        self._explained_s = {name: int(at_s) for name, at_s in explained.items()}
