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

from stream_engine.core.arrays import Floats, Ints, Keys
from stream_engine.core.identity import keys_of
from stream_engine.core.kernel import kernel
from stream_engine.core.zones.lookup import Zone
from stream_engine.core.zones.shapes import (
    EAST,
    NORTH,
    SOUTH,
    WEST,
    Shapes,
    firsts,
    is_within,
    ranges,
    shape_holds,
)

MAX_ZONES_AT_A_POSITION = 256
"""Any further zones that hold it are left out."""

_SMALLEST_CELL_DEGREES = 4.0**-7
_GOLDEN_RATIO = 0.618034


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
        first, zone = np.zeros(len(lon) + 1, np.int64), np.empty(0, np.int64)
        done = left_out = 0
        while done < len(lon):
            room = max(len(zone), len(lon)) + MAX_ZONES_AT_A_POSITION
            zone = np.concatenate((zone, np.empty(room, np.int64)))
            found = Holdings(first, zone, left_out)
            done, left_out = _look_up(
                self.shapes, self._zone_of, self._cells, lon, lat, done, found
            )
        return Holdings(first, zone[: first[-1]], left_out)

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
    first = firsts(np.bincount(slot, minlength=size))
    return _Cells(np.unique(per_degree), stride, first, shape[strip[np.argsort(slot, stable=True)]])


@kernel
def _look_up(
    shapes: Shapes,
    zone_of: Ints,
    cells: _Cells,
    lon: Floats,
    lat: Floats,
    start: int,
    found: Holdings,
) -> tuple[int, int]:
    """Fills `found` from position `start` on, while it has room. Gives the next position."""
    first, zones, left_out = found
    box, count = shapes.box, first[start]
    last_held = np.full(len(shapes.first_shape) - 1, -1)
    for at in range(start, len(lon)):
        x, y, full = lon[at], lat[at], count + MAX_ZONES_AT_A_POSITION
        if full >= len(zones):
            return at, left_out
        if abs(x) == 180 or abs(y) == 90:  # It has other coordinates too, in other cells.
            for zone in range(len(last_held)):
                if is_within(shapes, zone, x, y, 0.0):
                    zones[count] = zone
                    count, left_out = min(count + 1, full), left_out + (count == full)
            first[at + 1] = count
            continue
        for per_degree in cells.per_degree:
            slot = int((x + 180) * per_degree) * cells.stride + int((y + 180) * per_degree)
            slot &= len(cells.first) - 2
            for entry in range(cells.first[slot], cells.first[slot + 1]):
                shape = cells.shape[entry]
                is_in_box = (box[shape, WEST] <= x) & (x <= box[shape, EAST])
                is_in_box &= (box[shape, SOUTH] <= y) & (y <= box[shape, NORTH])
                if (
                    is_in_box
                    and last_held[zone_of[shape]] != at
                    and shape_holds(shapes, shape, x, y)
                ):
                    zones[count], last_held[zone_of[shape]] = zone_of[shape], at
                    count, left_out = min(count + 1, full), left_out + (count == full)
        first[at + 1] = count
    return len(lon), left_out
