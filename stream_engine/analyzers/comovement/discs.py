"""The largest sets of objects that fit in a disc (after Vieira et al. 2009).

A disc can be moved until a point lies on its rim. So turn a disc around each point: a neighbour is
inside during one arc of the turn, and the set is largest where one arc has begun and another is
about to end. These are the discs through two points, without a test of each pair against the rest.
"""

import math

import numpy as np

from stream_engine.analyzers.comovement.sets import Sets, attribute_codes, maximal
from stream_engine.analyzers.comovement.settings import FlockSettings
from stream_engine.core.arrays import Bools, Floats, Ints, stable_order
from stream_engine.core.clusters import NOISE
from stream_engine.core.geo.grid import STRIPS, Grid, build_grid
from stream_engine.core.geo.sphere import (
    EARTH_RADIUS_M,
    ROUNDING_M,
    east_north,
    mean_direction,
    squared_chord,
)
from stream_engine.core.kernel import kernel
from stream_engine.core.tick import Snapshot

_SAME_POINT_CHORD = ROUNDING_M / 2 / EARTH_RADIUS_M
_SCANS_PER_NEIGHBOUR = 32


def disc_sets(snapshot: Snapshot, flock: FlockSettings, is_eligible: Bools) -> tuple[Sets, Bools]:
    """The sets, as rows of the snapshot, and the rows for which the budget may have lost some."""
    code = attribute_codes(snapshot, flock.group_by)
    rows = np.flatnonzero((code != NOISE) & is_eligible)
    rows = rows[stable_order(code[rows])]
    grid = build_grid(snapshot.xyz.take(rows, 0), flock.diameter_m, code[rows].astype(np.int32))
    row_of_point = rows[grid.row]
    radius_rad = (flock.diameter_m + ROUNDING_M) / 2 / EARTH_RADIUS_M
    entries, sizes, crowded = _discs(
        grid, row_of_point, code[row_of_point], radius_rad, flock.min_objects, flock.max_neighbours
    )
    discs = Sets.of_sizes(entries, sizes)
    largest_first = np.argsort(-sizes, kind="stable")
    kept, cut = maximal(discs, largest_first, len(snapshot), flock.max_sets, len(entries))
    cut[row_of_point[crowded]] = True
    return discs.chosen(kept), cut


@kernel
def _discs(
    grid: Grid, row: Ints, code: Ints, radius_rad: float, min_size: int, max_neighbours: int
) -> tuple[Ints, Ints, Bools]:
    xyz = grid.xyz
    entries, sizes = [0][:0], [0][:0]
    crowded, found = np.zeros(len(xyz), np.bool_), np.empty(len(xyz), np.int64)
    for cell in range(len(grid.near)):
        first, stop = grid.start[cell], grid.start[cell + 1]
        nearby = 0
        for strip in range(STRIPS):
            nearby += grid.start[grid.near[cell, strip, 1]] - grid.start[grid.near[cell, strip, 0]]
        if nearby < min_size:
            continue
        is_crowded = False
        for point in range(first, stop):
            count = max_neighbours + 1
            if nearby <= _SCANS_PER_NEIGHBOUR * max_neighbours:
                count = _around(grid, cell, code, xyz[point : point + 1], grid.squared_chord, found)
            if count > max_neighbours:
                crowded[point] = is_crowded = True
            elif count >= min_size:
                neighbours = _by_row(found[:count], row)
                _turn(xyz, row, point, neighbours, radius_rad, min_size, entries, sizes)
        if is_crowded and stop - first >= min_size:
            # Past the budget, one disc around the cell's centre stands in for all that are there.
            center = np.empty((1, 3))
            center[0, 0], center[0, 1], center[0, 2] = mean_direction(xyz[first:stop])
            count = _around(grid, cell, code, center, (2 * math.sin(radius_rad / 2)) ** 2, found)
            if count >= min_size:
                sizes.append(count)
                for point in _by_row(found[:count], row):
                    entries.append(row[point])
    return np.array(entries), np.array(sizes), crowded


@kernel
def _around(grid: Grid, cell: int, code: Ints, center: Floats, limit: float, found: Ints) -> int:
    """Write the points of the cell's group within a squared chord to `found`, and count them."""
    start, near = grid.start, grid.near
    count, group = 0, code[start[cell]]
    for strip in range(STRIPS):
        for point in range(start[near[cell, strip, 0]], start[near[cell, strip, 1]]):
            if code[point] == group and squared_chord(center, 0, grid.xyz, point) <= limit:
                found[count] = point
                count += 1
    return count


@kernel
def _by_row(points: Ints, row: Ints) -> Ints:
    return points[np.argsort(row[points].astype(np.float64))]  # One sort type compiles faster.


@kernel
def _turn(
    xyz: Floats,
    row: Ints,
    pivot: int,
    neighbours: Ints,
    radius_rad: float,
    min_size: int,
    entries: list[int],
    sizes: list[int],
) -> None:
    """Append the largest sets with the pivot on the rim."""
    count = len(neighbours)
    angle = np.empty(2 * count)  # Where each neighbour enters, then where each leaves.
    inside = np.empty(count, np.bool_)
    east_x, east_y, _, north_x, north_y, north_z = east_north(
        xyz[pivot, 0], xyz[pivot, 1], xyz[pivot, 2]
    )
    for index, point in enumerate(neighbours):
        x, y = xyz[point, 0] - xyz[pivot, 0], xyz[point, 1] - xyz[pivot, 1]
        z = xyz[point, 2] - xyz[pivot, 2]
        half_chord = math.sqrt(x * x + y * y + z * z) / 2
        enters, leaves = -1.0, 2 * math.tau
        if 2 * half_chord > _SAME_POINT_CHORD:
            bearing = math.atan2(x * north_x + y * north_y + z * north_z, x * east_x + y * east_y)
            cosine = half_chord / math.sqrt(1 - half_chord**2) / math.tan(radius_rad)
            half_arc = math.acos(min(cosine, 1.0)) + 1e-12  # So that it enters before it leaves.
            enters, leaves = (bearing - half_arc) % math.tau, (bearing + half_arc) % math.tau
        angle[index], angle[count + index], inside[index] = enters, leaves, enters > leaves
    size, is_growing = inside.sum(), False
    for change in np.argsort(angle):
        if change >= count and is_growing and size >= min_size:
            sizes.append(size)
            for index in range(count):
                if inside[index]:
                    entries.append(row[neighbours[index]])
        is_growing = change < count
        inside[change % count] = is_growing
        size += 1 if is_growing else -1
