"""How long each clustered object has been where it is.

An object was *here* at an earlier tick if it was then in a cluster, within `max_shift_m` of where
it is now. Unlike presence in a crowd, that does not depend on the shape of any cluster, so a
fluttering edge cannot reset it. The memory is the last `min_ticks` ticks. An object that changes
its id takes its record along.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.gatherings.attendance import Thresholds
from stream_engine.analyzers.gatherings.settings import CrowdSettings
from stream_engine.core.arrays import Bools, Bytes, Floats, Ints, Ints32, Keys
from stream_engine.core.clusters import NOISE, ClusteredTick
from stream_engine.core.doubts import Doubt, Doubts
from stream_engine.core.geo.sphere import chord_within, squared_chord
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import find_keys
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, pack, unpack

MAX_FRAMES = 20
"""A longer memory keeps only every so many ticks, and each stands for those that it skips."""

_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Presence(NamedTuple):
    """The objects that are in a cluster at this tick, in key order."""

    row: Ints
    """In the snapshot."""
    key: Keys
    xyz: Floats
    cluster: Ints32
    ticks_here: Ints
    """Within the memory, this tick included."""
    streak_ticks: Ints
    """The latest of those that had no break."""
    from_the_start: Bools
    """Whether it was here when the memory begins."""
    companions: Ints
    """How many, itself included, were in its cluster at every tick of the memory, wherever."""
    doubt: Bytes

    @property
    def is_real(self) -> Bools:
        """Whether each is an object of its own, and where it says."""
        return self.doubt <= Doubt.STALE


class _Frame(NamedTuple):
    key: Keys
    xyz: Floats
    cluster: Ints32


class _History(NamedTuple):
    """Of each object of the present frame."""

    visits: Ints
    streak: Ints
    cluster_hash: Keys
    """Of the clusters that it has been in, or 0 once it has missed one."""


class PresenceTracker:
    def __init__(self, settings: Settings) -> None:
        self._interval_s = settings.snapshot.interval_s
        self._memory_ticks = Thresholds.of(settings).shortest_ticks
        self._stride = math.ceil(self._memory_ticks / MAX_FRAMES)
        reach_m = max(settings[CrowdSettings].max_shift_m, settings.cluster.radius_m)
        self.squared_reach = chord_within(float(reach_m)) ** 2
        self._frames: dict[int, _Frame] = {}

    def advance(self, clustered: ClusteredTick) -> Presence:
        snapshot, label = clustered.tick.snapshot, clustered.clusters.label
        tick = clustered.tick.time_s // self._interval_s
        row = np.flatnonzero(label != NOISE)
        now = _Frame(snapshot.key[row], snapshot.xyz.take(row, axis=0), label[row])
        first = tick - self._memory_ticks + 1
        wanted = range(first + -first % self._stride, tick, self._stride)
        self._frames = {past: self._frames[past] for past in wanted if past in self._frames}
        doubts = clustered.tick.doubts
        if len(doubts.old_key):
            self._frames = {past: _renamed(frame, doubts) for past, frame in self._frames.items()}
        visits, streak = np.zeros((2, len(row)), np.int64)
        cluster_hash = (now.cluster.astype(np.uint64) + 1) * (len(self._frames) == len(wanted))
        history = _History(visits, streak, cluster_hash)
        from_the_start = np.full(len(row), not wanted)
        for past, frame in self._frames.items():
            _add_frame(history, now, frame, self.squared_reach)
            if past == wanted.start:
                from_the_start = visits > 0
        if tick % self._stride == 0:
            self._frames[tick] = now
        ticks_here, streak_ticks = (
            1 + count * (self._memory_ticks - 1) // max(len(wanted), 1)
            for count in (visits, streak)
        )
        doubt = doubts.of(now.key)
        companions = _companions(cluster_hash * (doubt <= Doubt.STALE))
        return Presence(row, *now, ticks_here, streak_ticks, from_the_start, companions, doubt)

    def clear(self) -> None:
        self._frames = {}

    def save(self) -> State:
        frames = self._frames.values()
        return {
            "time_s": np.array(list(self._frames), np.int64) * self._interval_s,
            **pack("key", [frame.key for frame in frames], np.uint64),
            **pack("xyz", [frame.xyz.ravel() for frame in frames], np.float64),
            **pack("cluster", [frame.cluster for frame in frames], np.int32),
        }

    def restore(self, state: State) -> None:
        columns = (unpack(state, name) for name in _Frame._fields)
        self._frames = {
            time_s // self._interval_s: _Frame(key, xyz.reshape(-1, 3), cluster)
            for time_s, key, xyz, cluster in zip(state["time_s"].tolist(), *columns, strict=True)
        }


def _renamed(frame: _Frame, doubts: Doubts) -> _Frame:
    """With the old ids' rows under the new ids as well, where those have none."""
    rows, is_there = find_keys(frame.key, doubts.old_key)
    is_there &= ~find_keys(frame.key, doubts.new_key)[1]
    key = np.concatenate((frame.key, doubts.new_key[is_there]))
    order = np.argsort(key)
    source = np.concatenate((np.arange(len(frame.key)), rows[is_there]))[order]
    return _Frame(key[order], frame.xyz.take(source, axis=0), frame.cluster[source])


def _companions(cluster_hash: Keys) -> Ints:
    companions, rows = np.zeros(len(cluster_hash), np.int64), np.flatnonzero(cluster_hash)
    _, kin, counts = np.unique(cluster_hash[rows], return_inverse=True, return_counts=True)
    companions[rows] = counts[kin]
    return companions


@kernel
def _add_frame(history: _History, now: _Frame, past: _Frame, squared_reach: float) -> None:
    """The earlier frames come oldest first."""
    visits, streak, cluster_hash = history
    key, xyz, _ = now
    past_key, past_xyz, past_cluster = past
    old = 0
    for row in range(len(key)):
        while old < len(past_key) and past_key[old] < key[row]:
            old += 1
        if old == len(past_key) or past_key[old] != key[row]:
            streak[row], cluster_hash[row] = 0, 0
            continue
        is_here = squared_chord(xyz, row, past_xyz, old) <= squared_reach
        visits[row] += is_here
        streak[row] = (streak[row] + 1) * is_here
        if cluster_hash[row]:
            cluster_hash[row] = cluster_hash[row] * _HASH_FACTOR + np.uint64(past_cluster[old] + 1)
