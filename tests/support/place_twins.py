"""Slow twins of stops and visits. A ping is (id, time in seconds, lon, lat), a zone a Feature."""

from collections import Counter
from itertools import pairwise

import shapely

from tests.support.twins import accepted_pings, distance_m


def stops(pings, radius_m, min_s, max_gap_s):
    """Sorted (id, start, end, reason)."""
    found, last_s = [], max(ping[1] for ping in pings)
    for name, track in accepted_pings(pings, 0).items():
        first = track[0]
        for ping, following in pairwise([*track, None]):
            if (following[1] if following else last_s) - ping[1] > max_gap_s:
                reason = "silence"
            elif not following:
                reason = "end_of_input"
            elif distance_m(first[2:], following[2:]) > radius_m:
                reason = "left"
            else:
                continue
            if ping[1] - first[1] >= min_s:
                found.append((name, first[1], ping[1], reason))
            first = following
    return sorted(found)


def outside_m(zone, at):
    """How far outside the zone the position is."""
    geometry = zone["geometry"]
    if geometry["type"] == "Point":
        return max(distance_m(geometry["coordinates"], at) - zone["properties"]["radius_m"], 0)
    shape = shapely.geometry.shape(geometry)
    if shape.covers(shapely.Point(at)):
        return 0
    rings = shapely.get_rings(shapely.get_parts(shape))
    return min(_to_edge_m(at, *ends) for ring in rings for ends in pairwise(ring.coords))


def _to_edge_m(at, start, end):
    """Samples the edge, and then ever smaller parts of it around the nearest sample."""

    def along(share):
        return distance_m(at, [a + share * (b - a) for a, b in zip(start, end, strict=True)])

    low, high = 0, 1
    for _ in range(4):
        step = (high - low) / 12
        best = min((low + step * count for count in range(13)), key=along)
        low, high = max(best - step, 0), min(best + step, 1)
    return along(best)


def visits(pings, zones, margin_m, max_gap_s):
    """Sorted (id, zone, start, end, reason, when it ceased to be open)."""
    found, last_s = [], max(ping[1] for ping in pings)
    for name, track in accepted_pings(pings, 0).items():
        for zone in zones:
            title, start_s, end_s = zone["properties"]["name"], None, None
            for _, time_s, *at in track:
                if start_s is not None and time_s - end_s > max_gap_s:
                    found.append((name, title, start_s, end_s, "silence", end_s + max_gap_s + 1e-3))
                    start_s = None
                gap_m = outside_m(zone, at)
                if start_s is not None and gap_m > margin_m:
                    found.append((name, title, start_s, end_s, "left", time_s))
                    start_s = None
                if start_s is None and gap_m == 0:
                    start_s = time_s
                end_s = time_s
            if start_s is not None and last_s - end_s > max_gap_s:
                found.append((name, title, start_s, end_s, "silence", end_s + max_gap_s + 1e-3))
            elif start_s is not None:
                found.append((name, title, start_s, end_s, "end_of_input", last_s + 1))
    return sorted(found)


def occupancies(found):
    """How often each (zone, +1 or -1, occupancy after it) comes about."""
    changes = [(v[2], 1, v[1]) for v in found] + [(v[5], -1, v[1]) for v in found]
    counts, seen = Counter(), Counter()
    for _, step, zone in sorted(changes):
        counts[zone] += step
        seen[zone, step, counts[zone]] += 1
    return seen
