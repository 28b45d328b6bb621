"""Route watches: `match.found`, once for each passage of an object along a route.

An object far from every route costs one binary search a ping, and its last ping is all its state.
Nothing depends on other objects, so shards need not agree on anything.
"""

from collections.abc import Iterable
from typing import cast

import numpy as np

from stream_engine.analyzers.places.events import DoubtName
from stream_engine.analyzers.watches.events import MATCH_FOUND, MatchData
from stream_engine.analyzers.watches.passages import (
    DISTANCE,
    Course,
    Found,
    Gates,
    Runs,
    Steps,
    entries,
    follow,
)
from stream_engine.analyzers.watches.routes import read_routes
from stream_engine.analyzers.watches.settings import WatchSettings
from stream_engine.core.analyzer import Analyzer, Selection
from stream_engine.core.arrays import Array, Bools, Floats, Ints, Keys
from stream_engine.core.doubts import NO_DOUBTS, Doubt, Doubts
from stream_engine.core.events import Event, Events
from stream_engine.core.geo.sphere import chord_within, unit_vectors
from stream_engine.core.identity import BUCKETS, buckets_of
from stream_engine.core.object_table import ObjectTable
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Tick
from stream_engine.core.times import US_PER_S, iso_time

MAX_RUNS_PER_BUCKET = 32_768
"""Past it, an object that reaches a route's start is not followed. It counts as `watch.runs`."""
MAX_STEP_M = 200_000.0
"""A longer step breaks the path, as a long silence does."""


class RouteWatcher(Analyzer):
    def __init__(self, settings: Settings, selection: Selection) -> None:
        super().__init__(settings, selection)
        own = settings[WatchSettings]
        self._share, self._routes = selection.share, read_routes(own)
        routes, snapshot = self._routes, settings.snapshot
        self._course = Course(
            np.concatenate([route.points for route in routes]),
            np.cumsum([0, *(len(route.points) for route in routes)]),
            np.array([route.radius_m for route in routes]),
            np.array([route.max_distance_m for route in routes]),
            np.array([route.spacing_m for route in routes]),
            own.measure == "frechet",
            float(max(snapshot.max_gap_s, snapshot.interval_s) * US_PER_S),
        )
        self._gates = Gates.of(self._course)
        self._fingerprints = np.array([route.fingerprint for route in routes])
        self._objects = ObjectTable(
            {"id": np.array(b""), "time_us": np.array(-np.inf), "xyz": np.zeros(3)}
        )
        self._keys: Keys = np.empty(0, np.uint64)
        """Each run's object. Runs are in order of key and route."""
        self._runs, self._cells = _idle_runs(np.empty(0, np.int64)), np.empty((0, 3))
        self._time_s, self._interval_s = 0, snapshot.interval_s

    def advance(self, tick: Tick) -> Events:
        self._time_s = tick.time_s
        found = self._follow(tick.pings)
        silence_us = tick.time_s * US_PER_S - self._objects["time_us"]
        return self._close(found, silence_us > self._course.max_gap_us, tick.doubts)

    def take_last_pings(self, pings: Pings) -> Events:
        self._time_s = self._time_s or int(pings.time_us.max()) // US_PER_S
        found = self._follow(pings)
        return self._close(found, np.zeros(len(self._objects), np.bool_))

    def finish(self) -> Events:
        return self._close([], np.ones(len(self._objects), np.bool_))

    def _follow(self, pings: Pings) -> list[Found]:
        if (rows := self._share.rows(pings.key)).stop <= rows.start:
            return []
        pings = pings[rows]
        owner = self._objects.admit(pings.key)
        steps = self._steps(pings, owner)
        room = MAX_RUNS_PER_BUCKET - np.bincount(buckets_of(self._keys), minlength=BUCKETS)
        if entered := entries(self._gates, steps, owner, buckets_of(pings.key), room):
            self._open_runs(np.array(entered))
        if room.min() < 0:
            self.limits_hit["watch.runs"] -= int(room[room < 0].sum())
        if not len(self._keys):
            return []
        first = np.searchsorted(pings.key, self._keys, side="left")
        stop = np.searchsorted(pings.key, self._keys, side="right")
        self._cells, found = follow(self._course, steps, self._runs, self._cells, first, stop)
        return found

    def _steps(self, pings: Pings, owner: Ints) -> Steps:
        """It also notes each object's last ping."""
        table = self._objects
        to_xyz, to_us = unit_vectors(pings.lon, pings.lat), pings.time_us.astype(np.float64)
        from_xyz, from_us = np.empty_like(to_xyz), np.empty_like(to_us)
        last = np.append(np.flatnonzero(owner[1:] != owner[:-1]), len(owner) - 1)
        first, rows = np.append(0, last[:-1] + 1), owner[last]
        for name, before, after in (("xyz", from_xyz, to_xyz), ("time_us", from_us, to_us)):
            before[1:] = after[:-1]
            before[first], table[name][rows] = table[name][rows], after[last]
        table.put_texts("id", rows, pings.id[last])
        moves = to_xyz - from_xyz
        joined = np.einsum("ij,ij->i", moves, moves) <= chord_within(MAX_STEP_M) ** 2
        joined &= to_us - from_us <= self._course.max_gap_us
        from_xyz[~joined], from_us[~joined] = to_xyz[~joined], to_us[~joined]
        return Steps(from_xyz, from_us, to_xyz, to_us, joined)

    def _open_runs(self, codes: Ints) -> None:
        """A code is an object's row times the number of routes, plus a route."""
        existing = self._owners() * len(self._routes) + self._runs.route
        codes = np.union1d(existing, codes)
        runs, places = _idle_runs(codes % len(self._routes)), np.searchsorted(codes, existing)
        runs.pending[places], runs.spans[places] = self._runs.pending, self._runs.spans
        self._keys, self._runs = self._objects.keys[codes // len(self._routes)], runs

    def _close(self, found: list[Found], gone: Bools, doubts: Doubts = NO_DOUBTS) -> Events:
        """Report what was found and what objects that are gone had pending, and forget those."""
        events: list[Event] = []
        if len(self._keys):
            owners, (_, pending, spans) = self._owners(), self._runs
            due = np.flatnonzero(gone[owners] & (pending[:, DISTANCE] < np.inf))
            found += zip(due.tolist(), *pending[due].T.tolist(), strict=True)
            events += self._events(sorted(found, key=lambda match: match[0]), owners, doubts)
            self._keep_runs(~gone[owners] & (spans[:, 2] > spans[:, 0]))
        self._objects.keep(~gone)
        return events

    def _events(self, found: list[Found], owners: Ints, doubts: Doubts) -> Iterable[Event]:
        for run, distance, start_us, end_us in found:
            route = self._routes[self._runs.route[run]]
            start_s, end_s = round(start_us / US_PER_S, 3), round(end_us / US_PER_S, 3)
            data = MatchData(
                id=self._objects["id"][owners[run]].decode(),
                route=route.name,
                start=iso_time(start_s),
                end=iso_time(end_s),
                distance=round(distance, 3),
                measure=route.measure,
            )
            doubt = Doubt(doubts.of(self._keys[[run]])[0])
            # An object is stale when it is back from a leap, but also when it froze on arriving.
            if doubt and (doubt != Doubt.STALE or end_s > self._time_s - self._interval_s):
                data["doubt"] = cast(DoubtName, doubt.name.lower())
            yield Event(MATCH_FOUND, data["id"], self._time_s, data)

    def _owners(self) -> Ints:
        return np.searchsorted(self._objects.keys, self._keys)

    def _keep_runs(self, which: Array) -> None:
        self._keys, self._runs = self._keys[which], Runs._make(part[which] for part in self._runs)
        if not len(self._keys):
            self._cells = np.empty((0, 3))

    def save(self) -> State:
        return {
            "time_s": np.array(self._time_s),
            "routes": self._fingerprints,
            "keys": self._keys,
            "cells": self._cells,
            **nest("runs", {name: part.copy() for name, part in self._runs._asdict().items()}),
            **nest("objects", self._objects.save()),
        }

    def restore(self, state: State) -> None:
        """Passages under way go on along the routes that have not changed."""
        self._time_s = int(state["time_s"])
        self._objects.restore(section(state, "objects"))
        self._objects.keep(np.isin(buckets_of(self._objects.keys), self._share.buckets))
        numbers = {mark: number for number, mark in enumerate(self._fingerprints.tolist())}
        renumbered = np.array([numbers.get(mark, -1) for mark in state["routes"].tolist()])
        saved = Runs(**section(state, "runs"))
        self._keys, self._cells = state["keys"], state["cells"].copy()
        self._runs = saved._replace(route=renumbered[saved.route])
        self._keep_runs(np.lexsort((self._runs.route, self._keys)))
        self._keep_runs((self._runs.route >= 0) & np.isin(self._keys, self._objects.keys))


def _idle_runs(routes: Ints) -> Runs:
    pending: Floats = np.full((len(routes), 3), np.inf)
    return Runs(routes, pending, np.zeros((len(routes), 3), np.int64))
