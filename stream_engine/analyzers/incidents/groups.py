"""Groups of staying objects: what incidents are made of at one tick.

An object is *staying* if it has been here at `min_presence` of the last `min_ticks` ticks; or has
shared its cluster at all of them with twice `min_size` objects that are most of it, as in a moving
jam; or is a participator of an active gathering; or still stands where an incident counted it.
Its own pings must have confirmed that: a held position keeps it staying, but never makes it so.
An object that a fault of the feed has misplaced or doubled is in no group.

Staying objects within `radius_m` of each other, or in one gathering, are a group. It can open an
incident if it holds a gathering with `min_participators` of them, or `min_size` objects that have
stayed for the whole `min_ticks`. Half that many keep one open.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.gatherings.attendance import Thresholds
from stream_engine.analyzers.gatherings.crowds import ChainHead
from stream_engine.analyzers.gatherings.settings import CrowdSettings
from stream_engine.analyzers.incidents.cells import Footprints
from stream_engine.analyzers.incidents.confirmation import Confirmations
from stream_engine.analyzers.incidents.presence import Presence
from stream_engine.core.arrays import Bools, Floats, Ints, Keys, stable_order
from stream_engine.core.clusters import cluster_points
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Snapshot

NOBODY = -1
CANNOT_OPEN = np.iinfo(np.int64).max


class ObjectSets(NamedTuple):
    """Sets of objects, one after another, each with at least one."""

    key: Keys
    xyz: Floats
    is_staying: Bools
    size: Ints
    """Of each set, as is `staying`."""
    staying: Ints
    footprints: Footprints


NO_SETS = ObjectSets(
    np.empty(0, np.uint64),
    np.empty((0, 3)),
    np.empty(0, np.bool_),
    np.empty(0, np.int64),
    np.empty(0, np.int64),
    Footprints(np.empty(0, np.uint64), np.empty(0, np.int64)),
)


class Groups(NamedTuple):
    sets: ObjectSets
    """A group's staying objects, and the other clustered objects that stand among them."""
    since_s: Ints
    """When each group came together, or `CANNOT_OPEN`."""
    stayers: Ints
    """The rows of `Presence` that stay in a group."""
    group: Ints
    """Of each of those, as is `is_anchored`."""
    is_anchored: Bools
    """Staying by its own record, and not only because an incident has counted it."""


class Grouper:
    def __init__(self, settings: Settings) -> None:
        self._thresholds = Thresholds.of(settings)
        self._interval_s = settings.snapshot.interval_s
        self._memory_s = (self._thresholds.shortest_ticks - 1) * self._interval_s
        self._radius_m = settings.cluster.radius_m
        self.open_size = settings[CrowdSettings].min_size
        self.close_size = math.ceil(self.open_size / 2)
        self.confirmations = Confirmations(self._interval_s)

    def find(
        self,
        time_s: int,
        snapshot: Snapshot,
        presence: Presence,
        counted: Bools,
        heads: Sequence[ChainHead],
        cell_m: float,
    ) -> Groups:
        # In a cluster that spans a city centre, some objects always happen to remain.
        most = np.bincount(presence.cluster)[presence.cluster] // 2
        is_together = presence.companions >= np.maximum(most, 2 * self.open_size)
        is_anchored = is_together | (presence.ticks_here >= self._thresholds.min_presence)
        is_settled = is_together | (is_anchored & presence.from_the_start)
        gathering_since_s, takes_part = self._gatherings(presence, heads)
        is_anchored, is_settled, is_witness = self.confirmations.confirm(
            snapshot, presence, is_anchored, is_settled, takes_part
        )
        # A gathering counts once its participators have really stayed, and one has pinged in it.
        witnesses, participators = (
            np.bincount(presence.cluster[chosen], minlength=len(gathering_since_s))
            for chosen in (is_witness, is_witness | (takes_part & is_anchored))
        )
        is_doubtful = (witnesses == 0) | (participators < self._thresholds.min_participators)
        real = np.bincount(presence.cluster[presence.is_real], minlength=len(gathering_since_s))
        gathering_since_s[is_doubtful | (real < self.open_size)] = CANNOT_OPEN
        stayers = np.flatnonzero(is_anchored | is_witness | (counted & presence.is_real))
        since_s = gathering_since_s[presence.cluster[stayers]]

        labels = linked(presence.xyz[stayers], self._radius_m)
        labels = np.where(since_s == CANNOT_OPEN, labels, len(stayers) + presence.cluster[stayers])
        _, first, part, staying = np.unique(labels, True, True, True)
        settled = np.bincount(part, is_settled[stayers], len(staying))
        since_s = since_s[first]
        since_s[(settled >= self.open_size) & (since_s == CANNOT_OPEN)] = time_s - self._memory_s
        is_kept = (staying >= self.close_size) | (since_s != CANNOT_OPEN)

        stayers, group = stayers[is_kept[part]], (np.cumsum(is_kept) - 1)[part][is_kept[part]]
        sets = _with_bystanders(presence, stayers, group, cell_m)
        return Groups(sets, since_s[is_kept], stayers, group, is_anchored[stayers])

    def _gatherings(self, presence: Presence, heads: Sequence[ChainHead]) -> tuple[Ints, Bools]:
        """When the gathering in each cluster began, and which objects are its participators."""
        takes_part = np.zeros(len(presence.key), np.bool_)
        since_s = np.full(int(presence.cluster.max(initial=0)) + 1, CANNOT_OPEN)
        for head in heads:
            for chain in head.chains:
                if span := chain.active:
                    since_s[head.cluster] = span.start * self._interval_s
                    keys = chain.participators(span.start, span.end, self._thresholds)
                    members = head.node.members
                    there = keys.take(np.searchsorted(keys, members), mode="clip") == members
                    takes_part[np.searchsorted(presence.key, members[there])] = True
                    break
        return since_s, takes_part


def _with_bystanders(presence: Presence, stayers: Ints, group: Ints, cell_m: float) -> ObjectSets:
    footprints = Footprints.around(presence.xyz[stayers], group, cell_m)
    is_near = np.zeros(len(presence.key), np.bool_)
    is_near[presence.cluster[stayers]] = True
    is_near = is_near[presence.cluster] & presence.is_real
    is_near[stayers] = False
    others = np.flatnonzero(is_near)
    among = footprints.owners_of(presence.xyz[others], cell_m, NOBODY)
    rows = np.concatenate((stayers, others[among != NOBODY]))
    owner = np.concatenate((group, among[among != NOBODY]))
    order = stable_order(owner)
    rows, counts = rows[order], (np.bincount(owner), np.bincount(group))
    return ObjectSets(
        presence.key[rows], presence.xyz[rows], order < len(stayers), *counts, footprints
    )


def linked(xyz: Floats, distance_m: float) -> Ints:
    """A label per point, shared by those that a chain of steps within the distance joins."""
    return cluster_points(xyz, distance_m, 1).label.astype(np.int64)
