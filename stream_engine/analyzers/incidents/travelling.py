"""One incident per travelling group, followed by its members alone.

The operator has asked for these, and a place's routine says nothing about them. So each is unusual,
unless a zone mutes it. It ends once its members are seen to have parted. If they only stop, drift a
little apart or fall silent, it waits for `gap_s`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from stream_engine.analyzers.comovement.convoys_flocks import TravellingGroup
from stream_engine.analyzers.comovement.settings import ConvoySettings, FlockSettings
from stream_engine.analyzers.incidents.assessment import Observation, Verdict
from stream_engine.analyzers.incidents.census import Census
from stream_engine.analyzers.incidents.groups import linked
from stream_engine.analyzers.incidents.incident import Debounce, Incident, decode, encode
from stream_engine.analyzers.incidents.settings import IncidentSettings
from stream_engine.core.arrays import Keys
from stream_engine.core.doubts import Doubt
from stream_engine.core.events import Event
from stream_engine.core.object_table import find_keys
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, pack, unpack
from stream_engine.core.tick import Tick
from stream_engine.core.zones.lookup import Zones

_PARTED_TICKS = 2
"""One stray ping ends nothing."""


class TravellingIncidents:
    def __init__(self, settings: Settings, zones: Zones) -> None:
        self._interval_s, self._held_s = settings.snapshot.interval_s, settings.snapshot.max_gap_s
        self._gap_s, self._zones = settings[IncidentSettings].gap_s, zones
        self._debounce = Debounce.of(settings, objects=1, chord=math.inf)
        convoy, flock = settings[ConvoySettings], settings[FlockSettings]
        self._min_objects = {"convoy": convoy.min_objects, "flock": flock.min_objects}
        # Twice the pattern's own distance, so that a wavering gap does not page twice.
        self._apart_m = {"convoy": 2 * settings.cluster.radius_m, "flock": 2 * flock.diameter_m}
        self.open: dict[str, Incident] = {}
        """By id, oldest first."""
        self._members: dict[str, Keys] = {}
        self._silent: set[str] = set()

    def expire(self, time_s: int) -> list[Event]:
        """Each event has the time at which its incident ran out."""
        ends = [(i.runs_out_s(self._gap_s, self._interval_s), i) for i in self.open.values()]
        return [self._end(end_s, incident) for end_s, incident in ends if end_s <= time_s]

    def advance(
        self,
        tick: Tick,
        groups: Sequence[TravellingGroup],
        local: datetime,
        census: Census,
    ) -> list[Event]:
        time_s, snapshot = tick.time_s, tick.snapshot
        events, groups = [], self._without_doubted(tick, groups)
        members = [snapshot.key[group.rows] for group in groups]
        heirs, parents = self._match(groups, members)
        for index, group in enumerate(groups):
            xyz, keys = snapshot.xyz[group.rows], members[index]
            incident, *others = heirs[index] or [
                Incident.first_seen(group.kind, time_s, group.start_s, xyz, rank=index)
            ]
            if not heirs[index]:
                incident.split_from = parents.get(index)
            for other in others:
                incident.absorb(other)
                events.append(self._end(time_s, other, incident.id))
            ruling = self._zones.ruling(xyz, local)._replace(capacity=None)
            who = census.members(keys)
            observation = Observation(xyz, len(keys), None, Verdict.UNUSUAL, ruling, who)
            incident.see(time_s, observation, self._debounce)
            self.open[incident.id], self._members[incident.id] = incident, keys
            self._silent.discard(incident.id)
            events += filter(None, [incident.news(time_s, self._debounce)])
        self._note_silence(tick)
        parted = [incident for incident in self.open.values() if self._has_parted(incident, tick)]
        return events + [self._end(time_s, incident) for incident in parted]

    def finish(self, time_s: int) -> list[Event]:
        return [self._end(time_s, incident) for incident in list(self.open.values())]

    def _without_doubted(
        self, tick: Tick, groups: Sequence[TravellingGroup]
    ) -> list[TravellingGroup]:
        """One vehicle under two ids is no pair."""
        doubts, key = tick.doubts, tick.snapshot.key
        real = (g._replace(rows=g.rows[doubts.of(key[g.rows]) <= Doubt.STALE]) for g in groups)
        return [group for group in real if len(group.rows) >= self._min_objects[group.kind]]

    def _match(
        self, groups: Sequence[TravellingGroup], members: Sequence[Keys]
    ) -> tuple[dict[int, list[Incident]], dict[int, str]]:
        """The incidents that go on in each group, and the one that each other group has left."""
        group_of: dict[tuple[str, int], int] = {
            (group.kind, key): index
            for index, group in enumerate(groups)
            for key in members[index].tolist()
        }
        heirs = defaultdict(list)
        parents: dict[int, str] = {}
        for name, incident in self.open.items():
            keys = self._members[name].tolist()
            shares = Counter(group_of.get((incident.kind, key)) for key in keys).most_common()
            kin = [
                index
                for index, shared in shares
                if index is not None and 2 * shared > min(len(keys), len(members[index]))
            ]
            if kin:
                heirs[kin[0]].append(incident)
                parents |= dict.fromkeys(kin[1:], name)
        return heirs, parents

    def _has_parted(self, incident: Incident, tick: Tick) -> bool:
        """Too few are together, even with all those that have not been heard from since."""
        snapshot, unseen_s = tick.snapshot, tick.time_s - incident.seen_s
        if unseen_s < _PARTED_TICKS * self._interval_s:
            return False
        keys = self._members[incident.id]
        rows, is_present = find_keys(snapshot.key, keys)
        rows = rows[is_present]
        heard = rows[snapshot.age_s[rows] < unseen_s]
        parts = np.bincount(linked(snapshot.xyz[heard], self._apart_m[incident.kind]))
        together = int(parts.max(initial=0)) + len(keys) - len(heard)
        return together < self._min_objects[incident.kind]

    def _note_silence(self, tick: Tick) -> None:
        """Members that vanish this soon after the last observation have sent nothing since."""
        for name, incident in self.open.items():
            if 0 < tick.time_s - incident.seen_s <= self._held_s + self._interval_s:
                is_present = find_keys(tick.snapshot.key, self._members[name])[1]
                if 2 * is_present.sum() <= len(is_present):
                    self._silent.add(name)

    def _end(self, time_s: int, incident: Incident, merged_into: str | None = None) -> Event:
        is_lost = incident.id in self._silent or incident.seen_s == time_s
        del self.open[incident.id], self._members[incident.id]
        self._silent.discard(incident.id)
        if merged_into:
            return incident.ended(time_s, "merged", merged_into)
        return incident.ended(time_s, "data_lost" if is_lost else "dispersed")

    def save(self) -> State:
        return {
            "open": encode(self.open.values()),
            "is_silent": np.array([name in self._silent for name in self.open], np.bool_),
            **pack("members", [self._members[name] for name in self.open], np.uint64),
        }

    def restore(self, state: State) -> None:
        self.open = {incident.id: incident for incident in decode(state["open"])}
        self._members = dict(zip(self.open, unpack(state, "members"), strict=True))
        silent = zip(self.open, state["is_silent"].tolist(), strict=True)
        self._silent = {name for name, is_silent in silent if is_silent}
