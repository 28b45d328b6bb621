"""Families of sets of objects, and the two steps that carry them from tick to tick."""

from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.comovement.settings import ComovementSettings
from stream_engine.core.arrays import Bools, Ints, stable_order
from stream_engine.core.clusters import NOISE, ClusteredTick, cluster
from stream_engine.core.identity import keys_of
from stream_engine.core.kernel import kernel
from stream_engine.core.settings.snapshots import ClusterSettings
from stream_engine.core.tick import Snapshot

# All sets together hold at most this many members, and this many more per object.
MAX_ENTRIES, MAX_ENTRIES_PER_OBJECT = 4_000_000, 8

NEW_ONE_IN = 8
"""Past a budget of members, a set is still taken if one member in so many is in none taken before.

Such sets hold at most this many members per object. Together they show nearly all of any group.
"""


class Sets(NamedTuple):
    entries: Ints
    """The members of every set, one set after another, ascending within each."""
    start: Ints
    """Where each set begins, then the number of entries."""

    @staticmethod
    def of_sizes(entries: Ints, sizes: Ints) -> "Sets":
        start = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=start[1:])
        return Sets(entries, start)

    @property
    def sizes(self) -> Ints:
        return self.start[1:] - self.start[:-1]

    def members(self, number: int) -> Ints:
        return self.entries[self.start[number] : self.start[number + 1]]

    def chosen(self, mask: Bools) -> "Sets":
        return Sets.of_sizes(self.entries[np.repeat(mask, self.sizes)], self.sizes[mask])


def attribute_codes(snapshot: Snapshot, name: str | None) -> Ints:
    """A number per value of the attribute, or `NOISE` for an object that has none."""
    if name is None:
        return np.zeros(len(snapshot), np.int64)
    values = snapshot.attribute(name)
    return np.where(values == b"", NOISE, np.unique(keys_of(values), return_inverse=True)[1])


def cluster_sets(
    clustered: ClusteredTick, rules: ComovementSettings, clustering: ClusterSettings
) -> Sets:
    """The large enough clusters, each split by the attribute, as rows of the snapshot."""
    clusters, group_by = clustered.clusters, rules.group_by
    if (min_points := rules.min_points(clustering)) != clustering.min_points:
        clusters = cluster(clustered.tick.snapshot, clustering.radius_m, min_points)
    sets = Sets(clusters.rows, clusters.start)
    if group_by is not None:
        code = attribute_codes(clustered.tick.snapshot, group_by)
        rows = clusters.rows[code[clusters.rows] != NOISE]
        part = clusters.label[rows].astype(np.int64) * len(code) + code[rows]
        sets = Sets.of_sizes(rows[stable_order(part)], np.unique(part, return_counts=True)[1])
    return sets.chosen(sets.sizes >= rules.min_objects)


def intersections(live: Sets, groups: Sets, objects: int, min_objects: int) -> tuple[Sets, Ints]:
    """The parts of live sets that are still in one group, and the live set of each.

    The parts hold positions in `live.entries`, where -1 stands for an absent object. A set that
    one group contains gives only itself.
    """
    group_of_entry = np.repeat(np.arange(len(groups.sizes)), groups.sizes)
    groups_of_object = Sets.of_sizes(
        group_of_entry[stable_order(groups.entries)], np.bincount(groups.entries, minlength=objects)
    )
    entries, sizes, parents = _intersect(live, groups_of_object, len(groups.sizes), min_objects)
    return Sets.of_sizes(entries, sizes), parents


@kernel
def _intersect(live: Sets, groups_of: Sets, groups: int, min_size: int) -> tuple[Ints, Ints, Ints]:
    entries, filled = np.empty(len(live.entries), np.int64), 0
    sizes, parents = [0][:0], [0][:0]  # Empty lists that numba can type.
    shared, cursor = np.zeros(groups, np.int64), np.zeros(groups, np.int64)
    touched = np.empty(groups, np.int64)
    for parent in range(len(live.start) - 1):
        first, stop = live.start[parent], live.start[parent + 1]
        count, whole_in = 0, -1
        for row in live.entries[first:stop]:
            if row >= 0:
                for link in range(groups_of.start[row], groups_of.start[row + 1]):
                    group = groups_of.entries[link]
                    if not shared[group]:
                        touched[count] = group
                        count += 1
                    shared[group] += 1
                    if shared[group] == stop - first:
                        whole_in = group
        for group in touched[:count]:
            cursor[group] = -1
            if shared[group] >= min_size and (whole_in < 0 or whole_in == group):
                cursor[group] = filled
                filled += shared[group]
                sizes.append(shared[group])
                parents.append(parent)
            shared[group] = 0
        if filled > len(entries):
            entries = np.concatenate((entries, np.empty(filled, np.int64)))
        for entry in range(first, stop):
            row = live.entries[entry]
            if row >= 0:
                for link in range(groups_of.start[row], groups_of.start[row + 1]):
                    group = groups_of.entries[link]
                    if cursor[group] >= 0:
                        entries[cursor[group]] = entry
                        cursor[group] += 1
    return entries[:filled], np.array(sizes), np.array(parents)


@kernel
def maximal(
    sets: Sets, order: Ints, objects: int, max_sets: int, max_members: int
) -> tuple[Bools, Bools]:
    """Take the sets in order, and keep each that lies in none kept before.

    An object is in at most `max_sets` kept ones, whose sizes add up to at most `max_members`, but
    see `NEW_ONE_IN`. Also returns the objects that lost a set to either budget.
    """
    entries, start = sets
    kept, cut = np.zeros(len(order), np.bool_), np.zeros(objects, np.bool_)
    room = min(len(entries), MAX_ENTRIES + MAX_ENTRIES_PER_OBJECT * objects)
    # Each object's kept sets, as a linked list.
    load, head = np.zeros(objects, np.int64), np.full(objects, -1)
    link_set, link_next, links = np.empty(room, np.int32), np.empty(room, np.int32), 0
    signature, member_load = np.zeros(len(order), np.int64), np.zeros(objects, np.int64)
    for number in order:
        members = entries[start[number] : start[number + 1]]
        rarest, is_full = members[0], links + len(members) > room
        new, heaviest = 0, 0
        for row in members:
            signature[number] |= 1 << (row & 63)
            is_full |= load[row] >= max_sets
            rarest = row if load[row] < load[rarest] else rarest
            new, heaviest = new + (load[row] == 0), max(heaviest, member_load[row])
        is_full |= heaviest + len(members) > max_members and new * NEW_ONE_IN < len(members)
        link = head[rarest]
        while link >= 0:
            other = link_set[link]
            if not signature[number] & ~signature[other] and _is_subset(sets, number, other):
                break
            link = link_next[link]
        if link >= 0:
            continue
        kept[number] = not is_full
        for row in members:
            if is_full:
                cut[row] = True
            else:
                link_set[links], link_next[links], head[row] = number, head[row], links
                load[row] += 1
                member_load[row] += len(members)
                links += 1
    return kept, cut


@kernel
def _is_subset(sets: Sets, inner: int, outer: int) -> bool:
    entries, start = sets
    mine, theirs = start[inner], start[outer]
    while 0 < start[inner + 1] - mine <= start[outer + 1] - theirs:
        if entries[mine] < entries[theirs]:
            return False
        mine += entries[mine] == entries[theirs]
        theirs += 1
    return bool(mine == start[inner + 1])
