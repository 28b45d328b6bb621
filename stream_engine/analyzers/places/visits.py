"""Visits to the user's zones, and each zone's occupancy.

An event tells how many visits to its zone are open, whichever shard answers for them. So every
shard follows all objects, and tells only of its share. Visits count in the order of their pings'
times. At one instant, those that end come before those that start.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_engine.analyzers.places import events
from stream_engine.analyzers.places.events import END_OF_INPUT, REASONS, SILENCE, ZONE_REMOVED
from stream_engine.analyzers.places.following import NONE, Progress, Rules, follow
from stream_engine.analyzers.places.ping_analyzer import PingAnalyzer
from stream_engine.analyzers.places.settings import VisitSettings
from stream_engine.analyzers.places.values import FleetVisits, Visits
from stream_engine.analyzers.zones import zone_index
from stream_engine.core.analyzer import Selection
from stream_engine.core.arrays import Array, Bools, Floats, Ints, Texts, stable_order
from stream_engine.core.events import Event, Events, JoinedEvents
from stream_engine.core.identity import strings
from stream_engine.core.kernel import kernel
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.times import US_PER_S, iso_time, microseconds
from stream_engine.core.zones.index import ZoneIndex
from stream_engine.core.zones.lookup import Zone

MAX_OPEN_VISITS = 1 << 22
"""Past it, those that have been silent longest end. It counts as `visit.open`."""

_NAMES = (events.VISIT_ENDED, events.VISIT_STARTED, events.VISIT_OVERSTAYED)
_ENDED, _STARTED, _OVERSTAYED = range(len(_NAMES))
_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("zone", "start_us", "last_us"), np.int64),
    **{"key": np.uint64, "id": "S1", "lon": float, "lat": float, "has_overstayed": bool},
}


class _Changes(NamedTuple):
    """What there is to tell, in order."""

    visit: Ints
    kind: Ints
    occupancy: Ints
    reason: Ints
    ping_us: Ints
    """The time of the ping that it tells of, whose position follows."""
    lon: Floats
    lat: Floats


class VisitTracker(PingAnalyzer):
    def __init__(self, settings: Settings, selection: Selection) -> None:
        super().__init__(settings, selection)
        own = settings[VisitSettings]
        self._selection, self._index = selection, zone_index(settings) or ZoneIndex(())
        stays_us = [microseconds(zone.max_stay_s or np.inf) for zone in self._index.zones]
        self._rules = Rules(
            float(own.margin_m), microseconds(own.max_gap_s), np.array(stays_us, np.int64)
        )
        self._names, self._zone_keys = self._index.names, self._index.keys
        """After a restore, they go on with the zones that have visits and are gone."""
        self._open: State = {name: np.empty(0, kind) for name, kind in _COLUMNS.items()}
        """In order of key, and then of age."""
        self._value: FleetVisits | None = None

    def provide(self) -> Visits | None:
        if self._value is None:
            return None
        own = self._selection.share.rows(self._value.key)
        return Visits._make(column[own] for column in self._value)

    def lend(self) -> FleetVisits | None:
        return self._value

    def _follow(self, pings: Pings, time_s: int, now_us: int) -> Events:
        removed: Events = []
        if len(self._names) > len(self._index.zones):
            removed = self._end(self._open["zone"] >= len(self._index.zones), ZONE_REMOVED)
            self._names, self._zone_keys = self._index.names, self._index.keys
        held = self._index.holding(pings.lon, pings.lat)
        if held.left_out:
            self.limits_hit["visit.zones"] += held.left_out
        progress = follow(self._open, pings, held, self._index.shapes, self._rules)
        self._end_the_silent(progress, now_us)
        visits = self._visits_after(progress, pings)
        changes = self._changes(progress, visits, pings)
        is_open = progress.reason == NONE
        self._value = self._value_of(visits, progress, changes)
        self._open = {name: column.compress(is_open) for name, column in visits.items()}
        return JoinedEvents([removed, self._events(visits, changes)])

    def _end_the_silent(self, progress: Progress, now_us: int) -> None:
        is_open, gap_us = progress.reason == NONE, self._rules.max_gap_us
        is_silent = is_open & (progress.last_us < now_us - gap_us)
        rows = np.flatnonzero(is_open & ~is_silent)
        if (surplus := len(rows) - MAX_OPEN_VISITS) > 0:
            self.limits_hit["visit.open"] += surplus
            is_silent[rows[np.argsort(progress.last_us[rows], stable=True)[:surplus]]] = True
        progress.reason[is_silent] = SILENCE
        progress.ending_us[is_silent] = np.minimum(progress.last_us[is_silent] + gap_us, now_us) + 1

    def _visits_after(self, progress: Progress, pings: Pings) -> State:
        old, has_ping = self._open, progress.last_ping != NONE
        rows = np.where(has_ping, len(old["key"]) + progress.last_ping, progress.old_row)
        of_last_ping = {
            name: np.concatenate((old[name], getattr(pings, name))).take(rows)
            for name in ("key", "id", "lon", "lat")
        }
        had_overstayed = np.append(old["has_overstayed"], False).take(progress.old_row)
        return of_last_ping | {
            "zone": progress.zone,
            "start_us": progress.start_us,
            "last_us": progress.last_us,
            "has_overstayed": had_overstayed | (progress.overstay_ping != NONE),
        }

    def _changes(self, progress: Progress, visits: State, pings: Pings) -> _Changes:
        marks = (progress.reason, progress.first_ping, progress.overstay_ping)
        ended, started, overstayed = groups = [np.flatnonzero(mark != NONE) for mark in marks]
        ping = np.concatenate((progress.first_ping[started], progress.overstay_ping[overstayed]))
        time_us = np.concatenate((progress.ending_us[ended], pings.time_us[ping]))
        order = stable_order(time_us - time_us.min(initial=1 << 62))
        visit = np.concatenate(groups).take(order)
        kind = np.repeat(np.arange(len(groups)), [len(each) for each in groups]).take(order)
        told: Iterator[Array] = (
            np.concatenate((visits[own][ended], column[ping])).take(order)
            for own, column in (("last_us", pings.time_us), ("lon", pings.lon), ("lat", pings.lat))
        )
        occupancy = self._occupancies(progress.zone.take(visit), kind)
        return _Changes(visit, kind, occupancy, progress.reason.take(visit), *told)

    def _occupancies(self, zone: Ints, kind: Ints) -> Ints:
        return _count_on(np.bincount(self._open["zone"], minlength=len(self._names)), zone, kind)

    def _value_of(self, visits: State, progress: Progress, changes: _Changes) -> FleetVisits:
        is_new, is_open = progress.old_row == NONE, progress.reason == NONE
        is_lost = progress.reason == SILENCE
        occupancy, is_start = np.zeros(len(is_new), np.int64), changes.kind == _STARTED
        occupancy[changes.visit[is_start]] = changes.occupancy[is_start]
        key, start_us, lon, lat = (visits[name] for name in ("key", "start_us", "lon", "lat"))
        zone_key = self._zone_keys.take(visits["zone"])
        return FleetVisits(key, zone_key, start_us, is_new, is_open, is_lost, occupancy, lon, lat)

    def finish(self) -> Events:
        return self._end(np.ones(len(self._open["key"]), np.bool_), END_OF_INPUT)

    def _end(self, is_over: Bools, reason: int) -> Events:
        visits, rows = self._open, np.flatnonzero(is_over)
        kind, reasons = np.full(len(rows), _ENDED), np.full(len(rows), reason)
        occupancy = self._occupancies(visits["zone"][rows], kind)
        told = (visits[name][rows] for name in ("last_us", "lon", "lat"))
        self._open = {name: column[~is_over] for name, column in visits.items()}
        return self._events(visits, _Changes(rows, kind, occupancy, reasons, *told))

    def _events(self, visits: State, changes: _Changes) -> Events:
        own = self._selection.share.rows(visits["key"])
        is_kept = np.array([self._selection.keeps(name) for name in _NAMES]).take(changes.kind)
        is_kept &= (own.start <= changes.visit) & (changes.visit < own.stop)
        if not is_kept.all():
            changes = _Changes._make(column.compress(is_kept) for column in changes)
        ids, zone, start_us = (
            visits[name].take(changes.visit) for name in ("id", "zone", "start_us")
        )
        zones = self._index.zones
        return _VisitEvents(self._time_s or 0, ids, zone, start_us, changes, self._names, zones)

    def save(self) -> State:
        visited, numbers = np.unique_inverse(self._open["zone"])
        return {
            "time_s": np.array(self._time_s or 0),
            "zone_key": self._zone_keys[visited],
            "zone_name": np.array([self._names[each].encode() for each in visited], np.bytes_),
            **nest("open", self._open | {"zone": numbers}),
        }

    def restore(self, state: State) -> None:
        """A visit goes on if its zone's name is still there. Otherwise it ends at the next tick."""
        self._time_s = int(state["time_s"])
        numbers = self._index.numbers_of(state["zone_key"])
        is_gone = numbers < 0
        numbers[is_gone] = len(self._names) + np.arange(is_gone.sum())
        self._names = [*self._names, *strings(state["zone_name"][is_gone])]
        self._zone_keys = np.concatenate((self._zone_keys, state["zone_key"][is_gone]))
        self._open = {name: column.copy() for name, column in section(state, "open").items()}
        self._open["zone"] = numbers[self._open["zone"]]


@kernel
def _count_on(occupancy: Ints, zones: Ints, kinds: Ints) -> Ints:
    after = np.empty(len(zones), np.int64)
    for change, zone in enumerate(zones):
        occupancy[zone] += int(kinds[change] == _STARTED) - int(kinds[change] == _ENDED)
        after[change] = occupancy[zone]
    return after


@dataclass(frozen=True)
class _VisitEvents:
    """They are made only when they are read."""

    time_s: int
    id: Texts
    zone: Ints
    start_us: Ints
    changes: _Changes
    names: Sequence[str]
    zones: Sequence[Zone]

    def __len__(self) -> int:
        return len(self.id)

    def __iter__(self) -> Iterator[Event]:
        columns = (column.tolist() for column in (self.zone, self.start_us, *self.changes[1:]))
        for subject, *row in zip(strings(self.id), *columns, strict=True):
            zone, start_us, kind, occupancy, reason, ping_us, lon, lat = row
            data = {
                "zone": self.names[zone],
                "start": iso_time(start_us / US_PER_S),
                "position": [lon, lat],
                "occupancy": occupancy,
            }
            if kind != _STARTED:
                data["dwell_s"] = (ping_us - start_us) / US_PER_S
            if kind == _ENDED:
                data["end"], data["reason"] = iso_time(ping_us / US_PER_S), REASONS[reason]
            elif kind == _OVERSTAYED:
                data["max_stay_s"] = self.zones[zone].max_stay_s
            yield Event(_NAMES[kind], subject, self.time_s, data)
