"""Exact DBSCAN on the sphere (Ester et al. 1996), on a grid after Gunawan 2013.

A core point has `min_points` within the radius, itself included. Core points within the radius of
each other share a cluster. Any other point joins its nearest core point within the radius, and on a
tie the one with the least id, so input order never matters.

A cell's points are all within the radius of each other. So a full cell is all core without a test,
and it is cells, not points, that are joined into clusters.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Bools, Bytes, Floats, Ints, Ints32, Offsets
from stream_engine.core.geo.grid import REACH, STRIPS, Grid, build_grid
from stream_engine.core.geo.proximity import FEW_PAIRS, any_pair_within
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, ROUNDING_M, squared_chord
from stream_engine.core.identity import text_bytes
from stream_engine.core.kernel import kernel, signed
from stream_engine.core.tick import Snapshot, Tick

NOISE = -1

_RUN = 4
"""Points are tested this many at a time: a few wasted tests cost less than a mispredicted loop."""
_TIE_CHORD = ROUNDING_M / EARTH_RADIUS_M


@dataclass(frozen=True)
class Clusters:
    """Clusters are numbered by their first row in the snapshot, and so by their least key."""

    label: Ints32
    """The cluster of each row of the snapshot, or `NOISE`."""
    rows: Ints
    """The rows of every cluster, one cluster after another, ascending within each."""
    start: Ints
    """Where each cluster begins in `rows`, then the length of `rows`."""

    def __len__(self) -> int:
        return len(self.start) - 1

    @property
    def sizes(self) -> Ints:
        return self.start[1:] - self.start[:-1]

    def rows_of_large(self, min_size: int) -> Ints:
        """`rows`, without the smaller clusters."""
        sizes = self.sizes
        return self.rows.compress((sizes >= min_size).repeat(sizes))

    def members(self, cluster: int) -> Ints:
        return self.rows[self.start[cluster] : self.start[cluster + 1]]


@dataclass(frozen=True)
class ClusteredTick:
    """The input of the pattern analyzers."""

    tick: Tick
    clusters: Clusters


def cluster(snapshot: Snapshot, radius_m: float, min_points: int) -> Clusters:
    grid, count = build_grid(snapshot.xyz, radius_m), len(snapshot)
    offsets = np.empty((3, count + 1), np.uint32)
    cores = _Cores(offsets[0, : len(grid.start)], np.empty((count, 3)), offsets[1], offsets[2])
    label = np.empty(count, np.int32)
    return Clusters(label, *_cluster(grid, min_points, text_bytes(snapshot.id), cores, label))


def cluster_points(xyz: Floats, radius_m: float, min_points: int) -> Clusters:
    """Of positions that have no ids."""
    count = len(xyz)
    points = Snapshot(np.arange(count, dtype=np.uint64), np.zeros(count, "S1"), xyz, xyz[:, 0])
    return cluster(points, radius_m, min_points)


class _Cores(NamedTuple):
    """The core points alone, still in grid order."""

    start: Offsets
    xyz: Floats
    point: Offsets
    cell: Offsets


@kernel
def _cluster(
    grid: Grid, min_points: int, ids: Bytes, cores: _Cores, label: Ints32
) -> tuple[Ints, Ints]:
    """Fills `cores` and `label`. It is one call, so that a second thread seldom needs the GIL."""
    is_core = _find_core(grid, min_points)
    _gather_cores(grid, is_core, cores)
    root = _join_cells(grid, cores)
    _label(grid, cores, is_core, root, ids, label)
    return _renumber(label, len(root))


@kernel
def _find_core(grid: Grid, min_points: int) -> Bools:
    xyz, start, near, limit = grid.xyz, grid.start, grid.near, grid.squared_chord
    is_core, last = np.zeros(len(xyz), np.bool_), len(xyz) - 1
    for cell in range(len(near)):
        first, stop = signed(start[cell]), signed(start[cell + 1])
        if stop - first >= min_points:
            for point in range(first, stop):
                is_core[np.uint64(point)] = True
            continue
        candidates = 0
        for strip in range(STRIPS):
            candidates += signed(start[near[cell, strip, 1]] - start[near[cell, strip, 0]])
        if candidates < min_points:
            continue
        for point in range(first, stop):
            count = 0
            for strip in (REACH, REACH - 1, REACH + 1, 0, STRIPS - 1):  # Nearest first.
                run, end = signed(start[near[cell, strip, 0]]), start[near[cell, strip, 1]]
                while True:
                    for step in range(_RUN):
                        is_near = squared_chord(xyz, point, xyz, min(run + step, last)) <= limit
                        count += is_near & (run + step < end)
                    run += _RUN
                    if (run >= end) | (count >= min_points):
                        break
                if count >= min_points:
                    break
            is_core[np.uint64(point)] = count >= min_points
    return is_core


@kernel
def _gather_cores(grid: Grid, is_core: Bools, cores: _Cores) -> None:
    start, xyz, points, cells = cores
    count = cell = np.uint64(0)
    for point in range(len(is_core)):
        # Written for every point and kept for those that count, which spares two branches.
        start[cell] = count
        cell += np.uint64(grid.start[cell] == point)
        for axis in range(3):
            xyz[count, axis] = grid.xyz[point, axis]
        points[count], cells[count] = point, cell - np.uint64(1)
        count += np.uint64(is_core[point])
    start[cell] = count


@kernel
def _join_cells(grid: Grid, cores: _Cores) -> Offsets:
    """Union-find over the cells with core points. Returns each cell's root."""
    start, xyz, near, limit = cores.start, cores.xyz, grid.near, grid.squared_chord
    parent = np.empty(len(near), np.uint32)
    for cell in range(len(near)):
        root = parent[cell] = np.uint32(cell)
        first, stop = start[cell], start[cell + 1]
        if first == stop:
            continue
        for strip in range(REACH, -1, -1):  # Later cells will look back at this one.
            core, strip_stop = start[near[cell, strip, 0]], min(start[near[cell, strip, 1]], first)
            while core < strip_stop:
                other = cores.cell[core]
                other_root, other_stop = parent[parent[other]], start[other + 1]
                while parent[other_root] != other_root:
                    parent[other_root] = parent[parent[other_root]]
                    other_root = parent[other_root]
                parent[other] = other_root
                if other_root != root:
                    touch = False
                    if signed(stop - first) * signed(other_stop - core) > FEW_PAIRS:
                        touch = any_pair_within(
                            xyz[first:stop].copy(), xyz[core:other_stop].copy(), limit
                        )
                    else:
                        for mine in range(first, stop):
                            for theirs in range(core, other_stop):
                                touch = squared_chord(xyz, mine, xyz, theirs) <= limit
                                if touch:
                                    break
                            if touch:
                                break
                    if touch:
                        parent[max(root, other_root)] = min(root, other_root)
                        root = min(root, other_root)
                core = other_stop
    for cell in range(len(near)):
        parent[cell] = parent[parent[cell]]  # A parent precedes its child, so it is a root by now.
    return parent


@kernel
def _label(
    grid: Grid, cores: _Cores, is_core: Bools, root: Offsets, ids: Bytes, label: Ints32
) -> None:
    """Writes the root cell of each row's cluster."""
    xyz, row, start, near = grid.xyz, grid.row, cores.start, grid.near
    label[:] = NOISE
    for core in range(start[-1]):
        label[row[cores.point[core]]] = root[cores.cell[core]]
    for cell in range(len(near)):
        nearby = 0
        for strip in range(STRIPS):
            nearby += signed(start[near[cell, strip, 1]] - start[near[cell, strip, 0]])
        first, stop = grid.start[cell], grid.start[cell + 1]
        if (nearby == 0) | (stop - first == start[cell + 1] - start[cell]):
            continue
        for point in range(first, stop):
            if is_core[point]:
                continue
            nearest, least_chord = -1, math.inf
            for strip in range(STRIPS):
                for core in range(start[near[cell, strip, 0]], start[near[cell, strip, 1]]):
                    squared = squared_chord(xyz, point, cores.xyz, core)
                    if squared > grid.squared_chord:
                        continue
                    chord = math.sqrt(squared)
                    if chord < least_chord - _TIE_CHORD or (
                        chord <= least_chord + _TIE_CHORD
                        and _precedes(ids, row[cores.point[core]], row[cores.point[nearest]])
                    ):
                        nearest, least_chord = signed(core), min(chord, least_chord)
            if nearest >= 0:
                label[row[point]] = root[cores.cell[nearest]]


@kernel
def _precedes(ids: Bytes, first: int, second: int) -> bool:
    for column in range(ids.shape[1]):
        if ids[first, column] != ids[second, column]:
            return bool(ids[first, column] < ids[second, column])
    return False


@kernel
def _renumber(label: Ints32, cells: int) -> tuple[Ints, Ints]:
    """Number the labels from 0, in place, and return the rows and starts of `Clusters`."""
    # Noise is counted as a cluster before the first, since no CPU could predict a test for it.
    number = np.full(cells + 1, -1, np.int32)
    number[0], count = 0, 1
    stop = np.zeros(cells + 2, np.int64)
    for row in range(len(label)):
        root = np.uint64(label[row] - NOISE)
        if number[root] < 0:
            number[root] = count
            count += 1
        label[row] = number[root] + NOISE
        stop[np.uint64(number[root] + 1)] += 1
    for index in range(count):
        stop[index + 1] += stop[index]
    rows = np.empty(len(label), np.int64)
    for row in range(len(label)):
        group = np.uint64(label[row] - NOISE)
        rows[np.uint64(stop[group])] = row
        stop[group] += 1
    return rows[stop[0] :], stop[:count] - stop[0]
