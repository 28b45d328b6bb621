"""Which faults touch enough of a snapshot's objects to be told. A large feed has a few of each."""

import math

import numpy as np

from stream_engine.core.arrays import Floats, Ints
from stream_engine.core.clusters import cluster_points
from stream_engine.core.geo.sphere import lon_lat
from stream_engine.core.health import tracks as marks
from stream_engine.core.health.faults import Fault, Sighting
from stream_engine.core.health.tracks import Present, Tracks
from stream_engine.core.object_table import ABSENT, ObjectRegister

_LEAST_OBJECTS = 3
_LEAST_SHARE = 0.02
_CROWD_SHARE = 0.1
_LEAST_CROWD = 10
"""So many would have paged, in a fleet of any size."""
_LEAST_STRAYS = 5
_LEAPT_AWAY = marks.DISPLACED | marks.STACKED


def sight_faults(
    objects: ObjectRegister, tracks: Tracks, present: Present, tick_s: int, radius_m: float
) -> dict[Fault, Sighting]:
    own = present.marks
    seen, fleet = int(np.bitwise_or.reduce(own)), len(own)
    least = max(_LEAST_OBJECTS, _LEAST_SHARE * fleet)

    def count(mark: int) -> int:
        return int(np.count_nonzero(own & mark)) if seen & mark else 0

    straying = own[tracks.strays.take(present.row) >= _LEAST_STRAYS]
    swapping = np.count_nonzero(straying & (marks.SWAPS | marks.SWAPPED) == marks.SWAPS)
    counts = {
        Fault.FROZEN: count(marks.FROZEN),
        Fault.COARSE: count(marks.COARSE),
        Fault.DOUBLE_IDS: count(marks.TWIN),
        Fault.SWAPPED: count(marks.SWAPPED) + int(swapping),
        Fault.LOST_SIGN: int(np.count_nonzero(straying & marks.FLIPS)),
    }
    # By chance, an id may appear where another fell silent. It seldom happens twice in a row.
    if (
        count(marks.SECOND_HEIR) >= max(least, count(marks.HEIR) / 2)
        or 2 * count(marks.HEIR) > fleet
    ):
        heirs = present.row[own & (marks.HEIR | marks.REPLACED) == marks.HEIR]
        forebears = objects.find(tracks.forebear[heirs])
        is_gone = (forebears == ABSENT) | (tracks.marks[forebears] & marks.REPLACED != 0)
        counts[Fault.CHANGING_IDS] = int(np.count_nonzero(is_gone))
    found = {fault: Sighting(n, tick_s) for fault, n in counts.items() if n >= least}
    if Fault.SWAPPED in found and seen & marks.SWAPPED:
        area = _area_without(
            tracks, present, tracks.xyz[present.row[present.having(marks.SWAPPED)]]
        )
        found[Fault.SWAPPED] = found[Fault.SWAPPED]._replace(area=area)
    crowd = min(max(_LEAST_OBJECTS, _CROWD_SHARE * fleet), _LEAST_CROWD)
    if count(_LEAPT_AWAY) >= crowd and Fault.COARSE not in found:
        found |= _false_place(tracks, present, crowd, radius_m, tick_s)
    # In a small fleet, one shared id is worth telling.
    sharing = int(np.count_nonzero(straying & (marks.FLIPS | marks.SWAPS | marks.STACKED) == 0))
    if sharing >= max(1, _LEAST_SHARE * fleet):
        found[Fault.SHARED_IDS] = Sighting(sharing, tick_s)
    if count(marks.PAUSED) >= least:
        found |= _parked(tracks, present.row[present.having(marks.PAUSED)], radius_m, tick_s)
    return found


def _largest_group(xyz: Floats, radius_m: float) -> Ints:
    clusters = cluster_points(xyz, radius_m, _LEAST_OBJECTS)
    return clusters.members(int(clusters.sizes.argmax())) if len(clusters) else clusters.rows


def _false_place(
    tracks: Tracks, present: Present, least: float, radius_m: float, tick_s: int
) -> dict[Fault, Sighting]:
    xyz = tracks.xyz[present.row[present.having(_LEAPT_AWAY)]]
    xyz = xyz[_largest_group(xyz, radius_m)]
    if len(xyz) < least:
        return {}
    lon, lat = lon_lat(xyz.sum(axis=0)).tolist()
    area = _area_without(tracks, present, xyz)
    return {Fault.FALSE_PLACE: Sighting(len(xyz), tick_s, (lon, lat), area)}


def _area_without(
    tracks: Tracks, present: Present, unwanted_xyz: Floats
) -> tuple[int, int, int, int] | None:
    """Whole degrees around the objects in good standing, with a degree to spare."""
    good = lon_lat(tracks.xyz[present.row[present.marks & (_LEAPT_AWAY | marks.SWAPPED) == 0]])
    if not len(good):
        return None
    west, south = map(math.floor, np.maximum(good.min(axis=0) - 1, (-180, -90)))
    east, north = map(math.ceil, np.minimum(good.max(axis=0) + 1, (180, 90)))
    unwanted = lon_lat(unwanted_xyz)
    is_inside = ((west, south) <= unwanted) & (unwanted <= (east, north))
    return None if is_inside.all(axis=1).any() else (west, south, east, north)


def _parked(tracks: Tracks, rows: Ints, radius_m: float, tick_s: int) -> dict[Fault, Sighting]:
    """The most that were silent at one place and time."""
    rows = rows[_largest_group(tracks.origin[rows].astype(np.float64), radius_m)]
    if not len(rows):
        return {}
    end_s, pause_s = tracks.origin_s[rows], tracks.pause_s[rows]
    middle_s = np.sort(end_s - pause_s / 2)[len(rows) // 2]
    pause_s = pause_s[(end_s - pause_s <= middle_s) & (middle_s <= end_s)]
    return {Fault.SILENT_WHEN_PARKED: Sighting(len(pause_s), tick_s, pause_s=float(pause_s.max()))}
