"""Which zones hold each of many positions.

Each shape is listed in the cells of one grid, chosen so that its box meets at most 16 of them. The
grids' cells differ in size by powers of four, and share one hash table. A position therefore reads
one list for each size of zone, wherever on Earth the zones are.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Floats, Floats32, Ints, Keys
from stream_engine.core.identity import keys_of
from stream_engine.core.kernel import kernel, signed
from stream_engine.core.prefetch import layout, prefetch
from stream_engine.core.zones.lookup import Zone
from stream_engine.core.zones.shapes import (
    EAST,
    NORTH,
    SOUTH,
    WEST,
    Shapes,
    band_of,
    firsts,
    is_near_circle,
    is_within,
    polygon_holds,
    ranges,
)

MAX_ZONES_AT_A_POSITION = 256
"""Any further zones that hold it are left out."""

_SMALLEST_CELL_DEGREES = 4.0**-7
_GOLDEN_RATIO = 0.618034
_BLOCK = 4096
_AHEAD = 8
"""Memory is asked for this many steps before it is read."""
_ANY_SHAPE = -1
"""For a position at a pole or on the antimeridian, whose other coordinates lie in other cells."""


class Holdings(NamedTuple):
    """The zones that hold position `i` are `zone[first[i]:first[i + 1]]`, in no special order."""

    first: Ints
    zone: Ints
    left_out: int


class _Cells(NamedTuple):
    per_degree: Floats
    """Of each grid."""
    stride: int
    """From one column's lists to the next one's. It spreads a block of cells evenly."""
    first: Ints
    shape: Ints
    box: Floats32
    """A copy of the shape's, rounded outwards, so that one list is read from one place."""
    longest: int
    """No position has more entries in all its lists."""


class ZoneIndex:
    """A zone's number is its place in the file, from 0."""

    def __init__(self, zones: Sequence[Zone]) -> None:
        self.zones = zones
        self.names = [zone.name or f"Zone {number}" for number, zone in enumerate(zones, 1)]
        self.shapes = Shapes.of(zones)
        self._zone_of = np.repeat(np.arange(len(zones)), np.diff(self.shapes.first_shape))
        self._cells = _cells_of(self.shapes.box)

    @cached_property
    def keys(self) -> Keys:
        """What stands for each zone in saved state: it outlasts changes to the other zones."""
        seen, texts = Counter[str](), []
        for name in self.names:
            seen[name] += 1
            texts.append(f"{seen[name]} {name}".encode())
        return keys_of(np.array(texts, np.bytes_))

    def numbers_of(self, keys: Keys) -> Ints:
        """-1 where no zone has the key."""
        numbers = self._number_by_key
        distinct, rows = np.unique_inverse(keys)
        return np.array([numbers.get(key, -1) for key in distinct.tolist()], np.int64)[rows]

    @cached_property
    def _number_by_key(self) -> dict[int, int]:
        return {key: number for number, key in enumerate(self.keys.tolist())}

    def holding(self, lon: Floats, lat: Floats) -> Holdings:
        lon, lat = (np.require(each, requirements=("C", "W")) for each in (lon, lat))
        counts, zones = np.zeros(len(lon), np.int64), [np.empty(0, np.int64)]
        pairs, done = np.empty((2 * _BLOCK + self._cells.longest, 2), np.int64), 0
        while done < len(lon) and self.zones:
            done, count = _candidates(self._cells, lon, lat, done, pairs)
            zones.append(_test(self.shapes, self._zone_of, lon, lat, pairs[:count], counts))
        zone = np.concatenate(zones)
        first = firsts(np.minimum(counts, MAX_ZONES_AT_A_POSITION))
        return Holdings(first, zone, int(counts.sum()) - len(zone))

    def smallest_holding(self, lon: Floats, lat: Floats) -> list[str | None]:
        """For each position, the name of the smallest named zone that holds it."""
        first, zone, _ = self.holding(lon, lat)
        names: list[str | None] = [None] * len(lon)
        position = np.repeat(np.arange(len(lon)), np.diff(first))
        for row in np.lexsort((zone, self._areas[zone]))[::-1].tolist():
            names[position[row]] = self.zones[zone[row]].name or names[position[row]]
        return names

    @cached_property
    def _areas(self) -> Floats:
        return np.array([zone.square_degrees for zone in self.zones])


def _cells_of(box: Floats) -> _Cells:
    side = np.maximum((box[:, 2:] - box[:, :2]).max(axis=1) / 3, _SMALLEST_CELL_DEGREES)
    per_degree = 4.0 ** -np.ceil(np.log2(side) / 2)
    corners = ((box + 180) * per_degree[:, None]).astype(np.int64)
    shape, column = ranges(corners[:, WEST], corners[:, EAST])
    strip, row = ranges(corners[shape, SOUTH], corners[shape, NORTH])
    size = 1 << len(row).bit_length()
    stride = int(size * _GOLDEN_RATIO) | 1
    slot = (column[strip] * stride + row) & (size - 1)
    lengths = np.bincount(slot, minlength=size)
    shape = shape[strip[np.argsort(slot, stable=True)]]
    wider = np.nextafter(box.astype(np.float32), np.array((-999, -999, 999, 999), np.float32))
    grids = np.unique(per_degree)
    longest = len(grids) * int(lengths.max())
    return _Cells(grids, stride, firsts(lengths), shape, wider.take(shape, axis=0), longest)


@kernel
def _candidates(
    cells: _Cells, lon: Floats, lat: Floats, start: int, pairs: Ints
) -> tuple[int, int]:
    """Lists (position, shape) where the box holds it, from position `start` on, while there is
    room. Gives the next position, and the number of pairs."""
    grids, stride, first, listed, box, longest = cells
    stop = min(start + _BLOCK, len(lon))
    spans = np.empty((stop - start, len(grids), 2), np.uint64)
    for at in range(start, stop):  # Alone in its loop, so that many reads are under way at once.
        for grid in range(len(grids)):
            slot = int((lon[at] + 180) * grids[grid]) * stride + int((lat[at] + 180) * grids[grid])
            slot &= len(first) - 2
            spans[at - start, grid, 0], spans[at - start, grid, 1] = first[slot], first[slot + 1]
    count, (address, row_bytes) = np.uint64(0), layout(listed)
    box_address, box_bytes = layout(box)
    for at in range(start, stop):
        for grid in range(len(grids)):
            upcoming = signed(spans[min(at + _AHEAD, stop - 1) - start, grid, 0])
            prefetch(address + row_bytes * upcoming)
            prefetch(box_address + box_bytes * upcoming)
            prefetch(box_address + box_bytes * upcoming + 64)
        x, y = lon[at], lat[at]
        if signed(count) + longest >= len(pairs):
            return at, signed(count)
        if abs(x) == 180 or abs(y) == 90:
            pairs[count, 0], pairs[count, 1] = at, _ANY_SHAPE
            count += np.uint64(1)
            continue
        for grid in range(len(grids)):
            for entry in range(spans[at - start, grid, 0], spans[at - start, grid, 1]):
                pairs[count, 0], pairs[count, 1] = at, listed[entry]  # Kept or not: no branch.
                is_across = (box[entry, WEST] <= x) & (x <= box[entry, EAST])
                count += np.uint64(is_across & (box[entry, SOUTH] <= y) & (y <= box[entry, NORTH]))
    return stop, signed(count)


@kernel
def _test(
    shapes: Shapes, zone_of: Ints, lon: Floats, lat: Floats, pairs: Ints, counts: Ints
) -> Ints:
    """The zones of the pairs whose shape holds the position. Counts them, even past the limit."""
    first_shape, box, circle, first_band, first_edge, edge = shapes
    spans = np.empty((len(pairs), 2), np.int64)
    for pair in range(len(pairs)):  # Alone, as above.
        band = band_of(box, first_band, max(pairs[pair, 1], 0), lat[pairs[pair, 0]])
        spans[pair, 0], spans[pair, 1] = first_edge[band], first_edge[band + 1]
    everywhere = (pairs[:, 1] == _ANY_SHAPE).sum()
    zones, count = np.empty(len(pairs) + everywhere * MAX_ZONES_AT_A_POSITION + 1, np.int64), 0
    address, row_bytes = layout(edge)
    for pair in range(len(pairs)):
        upcoming = address + row_bytes * spans[min(pair + _AHEAD, len(pairs) - 1), 0]
        for line in range(3):
            prefetch(upcoming + 64 * line)
        at, shape = pairs[pair, 0], pairs[pair, 1]
        x, y = lon[at], lat[at]
        if shape == _ANY_SHAPE:
            for zone in range(len(first_shape) - 1):
                if is_within(shapes, zone, x, y, 0.0):
                    zones[count], counts[at] = zone, counts[at] + 1
                    count += counts[at] <= MAX_ZONES_AT_A_POSITION
            continue
        if spans[pair, 0] == spans[pair, 1]:
            holds = circle[shape, 3] > 0 and is_near_circle(circle, shape, x, y, 0.0)
        else:
            holds = polygon_holds(edge, spans[pair, 0], spans[pair, 1], x, y)
        # Two lists may have one shape, and two shapes one zone.
        for earlier in range(count - min(counts[at], MAX_ZONES_AT_A_POSITION), count):
            holds &= zones[earlier] != zone_of[shape]
        zones[count], counts[at] = zone_of[shape], counts[at] + holds
        count += holds & (counts[at] <= MAX_ZONES_AT_A_POSITION)
    return zones[:count]
