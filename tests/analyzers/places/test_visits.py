from collections import Counter

import numpy as np
import pytest
import shapely

from stream_engine.analyzers.places import visits
from stream_engine.core.analyzer import Selection
from stream_engine.core.zones.index import MAX_ZONES_AT_A_POSITION, ZoneIndex
from stream_engine.core.zones.zone_file import read_zones
from stream_engine.engine.stages import Shard
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.testing import through_storage
from tests.support import place_twins
from tests.support.places import (
    circle,
    seconds,
    settings_for,
    sharded_events,
    wanderers,
    zone,
    zone_file,
)
from tests.support.scenes import HOME, PLACES, as_pings, events_of, place

RULES = {"margin_m": 25, "max_gap_s": 200}


def box(west, south, east, north):
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def zones_around(origin):
    """Two circles, and polygons that are cut at the antimeridian or reach the pole."""
    lon, lat = origin
    found = [circle("Ring", 120, origin), circle("Spot", 90, place(100, -60, origin))]
    if abs(lat) > 89:
        pole, rim, inner = (np.copysign(each, lat) for each in (90, 89.9985, 89.9991))
        wedge = [[-170, rim], [-20, inner], [-90, pole], [-170, rim]]
        cap = box(-180, inner, 180, pole)
        return [*found, zone("Wedge", "Polygon", [wedge]), zone("Cap", "Polygon", [cap])]
    corners = np.array([(-2, -1), (1, -2), (0.5, 0), (2, 1.5), (-1, 1)]) / 1000 + origin
    hole = box(lon - 9e-4, lat - 5e-4, lon - 1e-4, lat + 5e-4)
    whole = shapely.Polygon(corners, [hole])
    turned = (shapely.affinity.translate(whole, turn) for turn in (-360, 0, 360))
    parts = shapely.get_parts([shapely.clip_by_rect(each, -180, -90, 180, 90) for each in turned])
    cut = shapely.geometry.mapping(shapely.MultiPolygon(list(parts)))
    return [*found, zone("Yard", "MultiPolygon", cut["coordinates"])]


def spans(events):
    ended = ((event.subject, event.data) for event in events if event.name == "visit.ended")
    return sorted(
        (id, d["zone"], seconds(d["start"]), seconds(d["end"]), d["reason"]) for id, d in ended
    )


def index_of(*zones):
    return ZoneIndex(read_zones(zone_file(*zones), has_timezone=False))


def names_at(index, *points):
    first, zones, _ = index.holding(*np.array(points, float).T)
    return [sorted(index.names[z] for z in part) for part in np.split(zones, first[1:-1])]


@pytest.mark.parametrize("seed", range(len(PLACES)))
def test_visits_and_occupancy_equal_their_twin_anywhere_and_in_any_shards(seed):
    rows, zones = wanderers(seed, PLACES[seed]), zones_around(PLACES[seed])
    expected = place_twins.visits(rows, zones, **RULES)
    assert {visit[4] for visit in expected} >= {"left", "silence"}
    assert len({visit[1] for visit in expected}) == len(zones)
    for shards, interval_s in ((1, 60), (3, 13), (2, 1000)):
        snapshot = {"interval_s": interval_s, "max_gap_s": 20}
        settings = settings_for(*zones, visit=RULES, snapshot=snapshot)
        events = sharded_events(rows, settings, "visit", shards, restores=shards == 2)
        assert spans(events) == [visit[:5] for visit in expected]
        steps = {"visit.started": 1, "visit.ended": -1}
        told = Counter((e.data["zone"], steps[e.name], e.data["occupancy"]) for e in events)
        assert told == place_twins.occupancies(expected)


def test_the_index_finds_what_shapely_finds_among_zones_of_all_sizes():
    rng = np.random.default_rng(0)
    shapes = []
    for size, corners in zip(10 ** rng.uniform(-3, 0, 150), rng.integers(3, 200, 150), strict=True):
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
        rays = np.column_stack((np.cos(angles), np.sin(angles))) * rng.uniform(0.3, 1, (corners, 1))
        shapes.append(shapely.Polygon(rng.normal(0, size, 2) + size * rays))
    index = index_of(*(zone("Z", "Polygon", [list(each.exterior.coords)]) for each in shapes))
    points = rng.normal(0, 1, (3000, 2)) * 10 ** rng.uniform(-3, 0, (3000, 1))
    points = np.vstack((points, shapely.get_coordinates(shapes[:10])))
    first, zones, _ = index.holding(*points.T)
    found = zip(np.repeat(np.arange(len(points)), np.diff(first)), zones, strict=True)
    expected = shapely.STRtree(shapes).query(shapely.points(points), "intersects").T
    assert sorted(found) == sorted(map(tuple, expected))


def test_the_border_belongs_to_each_zone_however_it_is_written():
    index = index_of(
        zone("South-east", "Polygon", [[[0.1, 0.1], [0.7, 0.1], [0.7, 0.4]]]),
        zone("North-west", "Polygon", [[[0.1, 0.1], [0.7, 0.4], [0.1, 0.4]]]),
        zone("Date line", "Polygon", [box(179, 0, 180, 1)]),
        zone("Sector", "Polygon", [box(10, 89, 20, 90)]),
    )
    points = [(0.3, 0.2), (0.7, 0.2), (0.3, 0.4), (0.9, 0.5), (-180, 0.5), (-77, 90), (-77, -90)]
    both, one = ["North-west", "South-east"], ["South-east"]
    assert names_at(index, *points) == [
        both,
        one,
        ["North-west"],
        [],
        ["Date line"],
        ["Sector"],
        [],
    ]


def test_a_file_without_zones_gives_no_visits():
    settings = settings_for(incidents={"zones": zone_file()})
    assert events_of([as_pings([("van", 0, *HOME)])], settings, "visit") == []


def test_too_many_zones_at_one_position_are_cut_short_and_counted():
    index = index_of(*[circle("Same", 100)] * (MAX_ZONES_AT_A_POSITION + 5))
    first, _, left_out = index.holding(*np.array([HOME] * 3).T)
    assert (np.diff(first).tolist(), left_out) == ([MAX_ZONES_AT_A_POSITION] * 3, 15)


def test_drift_along_a_border_is_one_visit_and_an_overstay_is_told_once():
    metres = (110, 99, 120, 95, 124, 124, 126, 110)
    rows = [("van", step * 60, *place(east_m, 0)) for step, east_m in enumerate(metres)]
    settings = settings_for(circle("Yard", 100, max_stay_s=120))
    events = events_of([as_pings(rows)], settings, "visit")
    assert [(e.name, e.time_s, e.data.get("dwell_s"), e.data["occupancy"]) for e in events] == [
        ("visit.started", 60, None, 1),
        ("visit.overstayed", 240, 180, 1),
        ("visit.ended", 360, 240, 0),
    ]
    assert events[2].data["position"] == list(place(124, 0))
    assert sharded_events(rows, settings, "visit", restores=True) == events


def test_visits_outlast_a_change_of_zones_and_end_if_their_own_is_gone():
    yard, gate = circle("Yard", 100), circle("Gate", 50)
    before, after = settings_for(gate, yard), settings_for(yard, circle("Town", 900))
    first, second = TickBuilder(before).ticks_of([as_pings([("a", t, *HOME) for t in (0, 60)])])
    shard = Shard(before, Selection(("visit",)))
    shard.advance(first)
    for _ in range(2):
        state, shard = through_storage(shard.save()), Shard(after, Selection(("visit",)))
        assert shard.restore(state) == []
    assert spans([*shard.advance(second), *shard.finish()]) == [
        ("a", "Gate", 0, 0, "zone_removed"),
        ("a", "Town", 60, 60, "end_of_input"),
        ("a", "Yard", 0, 60, "end_of_input"),
    ]


def test_at_the_limit_the_longest_silent_visits_end(monkeypatch):
    monkeypatch.setattr(visits, "MAX_OPEN_VISITS", 2)
    pings = as_pings([(name, name * 60, *HOME) for name in range(4)])
    events = events_of([pings], settings_for(circle("Yard", 100)), "visit.ended")
    assert [each[4] for each in spans(events)] == [*["silence"] * 2, *["end_of_input"] * 2]
