"""Swarms (Li et al. 2010): objects that share a cluster at enough ticks, consecutive or not.

Windows are back to back, aligned to the epoch. A set of objects becomes a closed swarm at a tick at
which it is together, and stays one as the window fills. So each tick searches only its own
clusters, and the window's end only has to count the ticks of the swarms already found.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.comovement.best_seen import BestSeen
from stream_engine.analyzers.comovement.events import comovement_data, subject_of
from stream_engine.analyzers.comovement.sets import cluster_sets
from stream_engine.analyzers.comovement.settings import SwarmSettings
from stream_engine.analyzers.comovement.swarm_search import SwarmSearch, Window, shared_ticks
from stream_engine.core.analyzer import Analyzer, Selection
from stream_engine.core.arrays import Array, Floats, Ints, Ints32, Keys, Texts
from stream_engine.core.clusters import NOISE, ClusteredTick
from stream_engine.core.events import Event
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import find_keys
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, pack, section, unpack

MAX_SWARMS = 100_000
"""In one window."""
MEMBERS_PER_STEP = 256
"""Times `max_steps`: the sum of the sizes of one object's swarms in one window.

Beijing's taxis need 428,332.
"""


class _Frame(NamedTuple):
    """The objects in a large enough group at one tick, in key order."""

    time_s: Ints
    key: Keys
    label: Ints32
    xyz: Floats
    id: Texts
    group: Texts


class _Load(NamedTuple):
    """For each object, in key order, the sum of the sizes of its swarms."""

    key: Keys
    members: Ints

    @staticmethod
    def of(swarms: list[Keys]) -> "_Load":
        return _Load(np.empty(0, np.uint64), np.empty(0, np.int64)).plus(swarms)

    def plus(self, swarms: list[Keys]) -> "_Load":
        sizes = np.array([len(members) for members in swarms], np.int64)
        key, row = np.unique(np.concatenate((self.key, *swarms)), return_inverse=True)
        members = np.bincount(row, np.concatenate((self.members, np.repeat(sizes, sizes))))
        return _Load(key, members.astype(np.int64))

    def at(self, keys: Keys) -> Ints:
        rows, known = find_keys(self.key, keys)
        return np.append(self.members, 0)[np.where(known, rows, -1)]


class SwarmDetector(Analyzer):
    def __init__(self, settings: Settings, selection: Selection) -> None:
        self._swarm, self._selection = settings[SwarmSettings], selection
        self._window_s = self._swarm.window_ticks * settings.snapshot.interval_s
        self._interval_s = settings.snapshot.interval_s
        self._clustering = settings.cluster
        self.best_seen = BestSeen(self._swarm)
        self._frames: list[_Frame] = []
        self._found: dict[bytes, Keys] = {}
        self._load = _Load.of([])
        self._exact = True
        self.limits_hit: Counter[str] = Counter()

    def advance(self, clustered: ClusteredTick) -> list[Event]:
        snapshot, now_s, swarm = clustered.tick.snapshot, clustered.tick.time_s, self._swarm
        events = []
        if self._frames and self._frames[0].time_s // self._window_s != now_s // self._window_s:
            events += self._close(now_s)
        groups = cluster_sets(clustered, swarm, self._clustering)
        label = np.full(len(snapshot), NOISE, np.int32)
        label[groups.entries] = np.repeat(np.arange(len(groups.sizes)), groups.sizes)
        rows = np.flatnonzero(label != NOISE)
        group = snapshot.attribute(swarm.group_by or "")
        columns: tuple[Array, ...] = (snapshot.key, label, snapshot.xyz, snapshot.id, group)
        self._frames.append(_Frame(np.array(now_s), *(column[rows] for column in columns)))
        self.best_seen.see(sum(len(frame.key) > 0 for frame in self._frames))
        if len(self._frames) >= swarm.min_ticks and len(rows):
            places = np.split(np.searchsorted(rows, groups.entries), groups.start[1:-1])
            events += self._search(places, now_s)
        if (now_s + self._interval_s) % self._window_s == 0:
            events += self._close(now_s)
        return events

    def finish(self) -> list[Event]:
        return self._close(int(self._frames[-1].time_s)) if self._frames else []

    def _search(self, groups: list[Ints], now_s: int) -> list[Event]:
        keys = self._frames[-1].key
        search, fresh = SwarmSearch(self._window(keys), self._swarm), []
        load = self._load.at(keys)
        for group in groups:
            for rows, ticks in self._within_budget(search, group, load):
                members = np.sort(keys[rows])
                if members.tobytes() not in self._found:
                    if len(self._found) >= MAX_SWARMS:
                        search.is_complete = False
                        break
                    self._found[members.tobytes()] = members
                    load[rows] += len(rows)
                    fresh.append((members, ticks))
        if fresh:
            self._load = self._load.plus([members for members, _ in fresh])
        if not search.is_complete:
            self._exact = False
            self.limits_hit["swarm.max_steps"] += 1
        if not self._selection.keeps("swarm.active"):
            return []
        return [self._event("swarm.active", members, ticks, now_s) for members, ticks in fresh]

    def _within_budget(
        self, search: SwarmSearch, group: Ints, load: Ints
    ) -> Iterator[tuple[Ints, Ints]]:
        """The group's swarms until a member's load, which the caller raises, is too great."""
        max_members = self._swarm.max_steps * MEMBERS_PER_STEP
        if load[group].max() <= max_members:
            for rows, ticks in search.swarms(group):
                yield rows, ticks
                if load[rows].max() > max_members:
                    break
            else:
                return
        search.is_complete = False
        yield from search.main_swarms(group)

    def _close(self, now_s: int) -> list[Event]:
        events = []
        if self._found and self._selection.keeps("swarm.closed"):
            keys = self._load.key
            label = self._window(keys).label
            for members in self._found.values():
                ticks = shared_ticks(label[np.searchsorted(keys, members)])
                events.append(self._event("swarm.closed", members, ticks, now_s))
        self._frames, self._found, self._load, self._exact = [], {}, _Load.of([]), True
        return events

    def _window(self, keys: Keys) -> Window:
        shape = len(keys), len(self._frames)
        window = Window(np.full(shape, NOISE, np.int32), np.empty((*shape, 3)))
        for tick, frame in enumerate(self._frames):
            _fill(window, tick, keys, frame.key, frame.label, frame.xyz)
        return window

    def _event(self, name: str, members: Keys, ticks: Ints, now_s: int) -> Event:
        first, last = self._frames[ticks[0]], self._frames[ticks[-1]]
        rows = np.searchsorted(last.key, members)
        span_s = int(first.time_s), int(last.time_s)
        data = comovement_data(
            span_s,
            len(ticks),
            last.id[rows],
            last.group[rows[0]],
            last.xyz[rows],
            exact=self._exact,
        )
        return Event(name, subject_of("swarm", data), now_s, data)

    def save(self) -> State:
        state = {"exact": np.array(self._exact), "frames": np.array(len(self._frames))}
        for number, frame in enumerate(self._frames):
            state |= nest(str(number), frame._asdict())
        return state | pack("found", list(self._found.values()), np.uint64)

    def restore(self, state: State) -> None:
        self._exact = bool(state["exact"])
        self._frames = [_Frame(**section(state, str(n))) for n in range(int(state["frames"]))]
        self._found = {members.tobytes(): members for members in unpack(state, "found")}
        self._load = _Load.of(list(self._found.values()))


@kernel
def _fill(window: Window, tick: int, keys: Keys, known: Keys, label: Ints32, xyz: Floats) -> None:
    row = source = 0
    while row < len(keys) and source < len(known):
        if keys[row] == known[source]:
            window.label[row, tick] = label[source]
            for axis in range(3):
                window.xyz[row, tick, axis] = xyz[source, axis]
        row, source = row + (keys[row] <= known[source]), source + (known[source] <= keys[row])
