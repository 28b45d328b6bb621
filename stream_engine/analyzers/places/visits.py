"""Visits to the user's zones, and each zone's occupancy.

An event tells how many visits to its zone are open, whichever shard answers for them. So every
shard follows all objects, and tells only of its share. Visits count in the order of their pings'
times. At one instant, those that end come before those that start.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stream_engine.analyzers.places import events
from stream_engine.analyzers.places.events import END_OF_INPUT, REASONS, SILENCE, ZONE_REMOVED
from stream_engine.analyzers.places.following import NONE, Progress, Rules, follow
from stream_engine.analyzers.places.ping_analyzer import LazyEvents, PingAnalyzer
from stream_engine.analyzers.places.settings import VisitSettings
from stream_engine.analyzers.places.values import FleetVisits, Visits
from stream_engine.analyzers.zones import zone_index
from stream_engine.core.analyzer import Selection
from stream_engine.core.arrays import Bools, Bytes, Ints, stable_order
from stream_engine.core.doubts import NO_DOUBTS, Doubt, Doubts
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

_FOR_EVER_S = 1e12
_NAMES = (events.VISIT_ENDED, events.VISIT_STARTED, events.VISIT_OVERSTAYED)
_ENDED, _STARTED, _OVERSTAYED = range(len(_NAMES))
_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("zone", "start_us", "last_us"), np.int64),
    **{"key": np.uint64, "id": "S1", "lon": float, "lat": float, "has_overstayed": bool},
}


class _Changes(NamedTuple):
    """What there is to tell, in order."""

    kind: Ints
    visit: Ints
    ping: Ints
    """The one that starts or overstays it. It means nothing for an end."""
    occupancy: Ints


class VisitTracker(PingAnalyzer):
    def __init__(self, settings: Settings, selection: Selection) -> None:
        super().__init__(settings, selection)
        own = settings[VisitSettings]
        self._selection, self._index = selection, zone_index(settings) or ZoneIndex(())
        stays_s = np.array([zone.max_stay_s or _FOR_EVER_S for zone in self._index.zones])
        stays_us = np.rint(stays_s * US_PER_S).astype(np.int64)
        reach = self._index.shapes.boxes_around(own.margin_m)
        self._rules = Rules(float(own.margin_m), microseconds(own.max_gap_s), stays_us, reach)
        self._keeps = np.array([selection.keeps(name) for name in _NAMES])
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

    def _follow(self, pings: Pings, doubts: Doubts, time_s: int, now_us: int) -> Events:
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
        time_us = np.require(pings.time_us, requirements=("C", "W"))
        changes = self._in_order(_list_changes(progress, time_us), progress.zone)
        kept = np.flatnonzero(progress.reason == NONE)
        self._value = self._value_of(visits, progress, changes)
        self._open = {name: column.take(kept) for name, column in visits.items()}
        return JoinedEvents(
            [removed, self._events(visits | {"reason": progress.reason}, changes, pings, doubts)]
        )

    def _end_the_silent(self, progress: Progress, now_us: int) -> None:
        is_open, gap_us = progress.reason == NONE, self._rules.max_gap_us
        is_silent = is_open & (progress.last_us < now_us - gap_us)
        if (surplus := int(np.count_nonzero(is_open & ~is_silent)) - MAX_OPEN_VISITS) > 0:
            self.limits_hit["visit.open"] += surplus
            rows = np.flatnonzero(is_open & ~is_silent)
            is_silent[rows[np.argsort(progress.last_us[rows], stable=True)[:surplus]]] = True
        if len(rows := np.flatnonzero(is_silent)):
            progress.reason[rows] = SILENCE
            progress.ending_us[rows] = np.minimum(progress.last_us[rows] + gap_us, now_us) + 1

    def _visits_after(self, progress: Progress, pings: Pings) -> State:
        of_last_ping = {
            name: np.concatenate((self._open[name], getattr(pings, name))).take(progress.source)
            for name in ("key", "id", "lon", "lat")
        }
        return of_last_ping | {
            "zone": progress.zone,
            "start_us": progress.start_us,
            "last_us": progress.last_us,
            "has_overstayed": progress.has_overstayed.astype(np.bool_),
        }

    def _in_order(self, listed: Ints, zone: Ints) -> _Changes:
        """Takes rows of a time, a kind, a visit and a ping."""
        time_us = listed[:, 0]
        order = stable_order(time_us - time_us.min(initial=1 << 62))
        occupancy = np.bincount(self._open["zone"], minlength=len(self._names))
        return _Changes._make(_count_on(occupancy, zone, listed, order))

    def _value_of(self, visits: State, progress: Progress, changes: _Changes) -> FleetVisits:
        is_new, is_open = progress.first_ping != NONE, progress.reason == NONE
        is_lost = progress.reason == SILENCE
        occupancy = _at_starts(changes, len(is_new))
        key, start_us, lon, lat = (visits[name] for name in ("key", "start_us", "lon", "lat"))
        zone_key = self._zone_keys.take(visits["zone"])
        return FleetVisits(key, zone_key, start_us, is_new, is_open, is_lost, occupancy, lon, lat)

    def finish(self) -> Events:
        return self._end(np.ones(len(self._open["key"]), np.bool_), END_OF_INPUT)

    def _end(self, is_over: Bools, reason: int) -> Events:
        visits, listed = self._open, np.zeros((is_over.sum(), 4), np.int64)
        listed[:, 1], listed[:, 2] = _ENDED, np.flatnonzero(is_over)
        changes = self._in_order(listed, visits["zone"])
        self._open = {name: column[~is_over] for name, column in visits.items()}
        reasons = np.full(len(is_over), reason)
        return self._events(visits | {"reason": reasons}, changes, Pings.concat([]), NO_DOUBTS)

    def _events(self, visits: State, changes: _Changes, pings: Pings, doubts: Doubts) -> Events:
        if self._selection.share.count > 1 or not self._keeps.all():
            own = self._selection.share.rows(visits["key"])
            is_kept = self._keeps.take(changes.kind)
            is_kept &= (own.start <= changes.visit) & (changes.visit < own.stop)
            changes = _Changes._make(column.compress(is_kept) for column in changes)
        told = self._time_s or 0, visits, changes, pings, doubts, self._names, self._index.zones
        return LazyEvents(len(changes.kind), partial(_visit_events, *told))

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
def _list_changes(progress: Progress, time_us: Ints) -> Ints:
    """Rows of a time, a kind, a visit and a ping, by kind and then by visit."""
    visits = len(progress.zone)
    listed, count = np.empty((3 * visits + 1, 4), np.int64), np.uint64(0)
    for kind, marks in enumerate((progress.reason, progress.first_ping, progress.overstay_ping)):
        for visit in range(visits):  # Written for every visit and kept for some: no branch.
            listed[count, 1], listed[count, 2], listed[count, 3] = kind, visit, marks[visit]
            count += np.uint64(marks[visit] != NONE)
    for row in range(count):
        is_end = listed[row, 1] == _ENDED
        listed[row, 0] = progress.ending_us[listed[row, 2]] if is_end else time_us[listed[row, 3]]
    return listed[:count]


@kernel
def _count_on(occupancy: Ints, zones: Ints, listed: Ints, order: Ints) -> Ints:
    changes = np.empty((4, len(order)), np.int64)
    for place, row in enumerate(order):
        kind, visit, ping = listed[row, 1], listed[row, 2], listed[row, 3]
        occupancy[zones[visit]] += int(kind == _STARTED) - int(kind == _ENDED)
        changes[0, place], changes[1, place], changes[2, place] = kind, visit, ping
        changes[3, place] = occupancy[zones[visit]]
    return changes


@kernel
def _at_starts(changes: _Changes, visits: int) -> Ints:
    occupancy = np.zeros(visits, np.int64)
    for change, visit in enumerate(changes.visit):
        occupancy[visit] += changes.occupancy[change] * (changes.kind[change] == _STARTED)
    return occupancy


def _doubts_of(changes: _Changes, visits: State, doubts: Doubts) -> Bytes:
    """For each change, the `Doubt` about its object, if that could have brought it about."""
    key, zone, reason = (visits[name][changes.visit] for name in ("key", "zone", "reason"))
    doubt, is_entry = doubts.of(key), changes.kind == _STARTED
    # A stale position enters nothing. But an object is stale too when it is back from a leap.
    doubt[is_entry & (doubt == Doubt.STALE) & (reason == NONE)] = Doubt.NONE
    doubt[is_entry & np.isin(key, doubts.new_key)] = Doubt.DOUBLE
    is_alone = np.bincount(visits["zone"])[zone] == 1  # Then no other id stands for it there.
    doubt[(changes.kind == _ENDED) | (is_alone & (doubt == Doubt.DOUBLE))] = Doubt.NONE
    return doubt


def _visit_events(
    time_s: int,
    visits: State,
    changes: _Changes,
    pings: Pings,
    doubts: Doubts,
    names: Sequence[str],
    zones: Sequence[Zone],
) -> Iterator[Event]:
    own = {name: column.take(changes.visit) for name, column in visits.items()}
    has_ping = changes.kind != _ENDED
    for name, column in (("last_us", pings.time_us), ("lon", pings.lon), ("lat", pings.lat)):
        own[name][has_ping] = column[changes.ping[has_ping]]
    columns = [own[name] for name in ("zone", "start_us", "last_us", "lon", "lat", "reason")]
    columns.append(_doubts_of(changes, visits, doubts))
    rows = (column.tolist() for column in (changes.kind, changes.occupancy, *columns))
    for subject, *row in zip(strings(own["id"]), *rows, strict=True):
        kind, occupancy, zone, start_us, ping_us, lon, lat, reason, doubt = row
        data = {
            "zone": names[zone],
            "start": iso_time(start_us / US_PER_S),
            "position": [lon, lat],
            "occupancy": occupancy,
        }
        if kind != _STARTED:
            data["dwell_s"] = (ping_us - start_us) / US_PER_S
        if kind == _ENDED:
            data["end"], data["reason"] = iso_time(ping_us / US_PER_S), REASONS[reason]
        elif kind == _OVERSTAYED:
            data["max_stay_s"] = zones[zone].max_stay_s
        if doubt:
            data["doubt"] = Doubt(doubt).name.lower()
        yield Event(_NAMES[kind], subject, time_s, data)
