import json
import math
from collections import Counter
from datetime import datetime

import numpy as np
import pytest

from stream_engine.alerts.object_event import read_object_events
from stream_engine.analyzers.watches import analyzer as watches
from stream_engine.analyzers.watches.analyzer import RouteWatcher
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import InputError
from stream_engine.core.identity import Share
from stream_engine.core.pings import Pings
from stream_engine.core.settings.base import FileContent
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.testing import StateContract, as_json, through_storage
from tests.support.scenes import events_of
from tests.support.search_twins import METRE, all_stretches

STREET = [(0, 0), (2000, 0)]
SQUARE = [(0, 0), (1000, 0), (1000, 1000), (0, 1000), (0, 0)]
START_S = 1_200_000_000


def degrees(points_m, lon=10):
    points = np.array(points_m, float) * METRE + (lon, 0)
    points[:, 0] = (points[:, 0] + 180) % 360 - 180
    return points


def feature(points_m, lon=10, **properties):
    geometry = {"type": "LineString", "coordinates": degrees(points_m, lon).tolist()}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def settings_for(*features, content=None, **watch):
    content = content or json.dumps({"type": "FeatureCollection", "features": features}).encode()
    return validate_settings({"watch": {"routes": FileContent("routes.json", content), **watch}})


def drive(corners_m, step_m=150):
    along_m = np.append(0, np.hypot(*np.diff(corners_m, axis=0).T).cumsum())
    wanted_m = np.append(np.arange(0, along_m[-1], step_m), along_m[-1])
    return np.column_stack([np.interp(wanted_m, along_m, axis) for axis in np.transpose(corners_m)])


def pings_of(name, points_m, start_s=0, step_s=15, lon=10):
    times_s = START_S + start_s + step_s * np.arange(len(points_m))
    return Pings.of([name] * len(points_m), times_s * 10**6, *degrees(points_m, lon).T)


def ticks_of(*parts):
    builder, pings = TickBuilder(validate_settings({})), Pings.concat(parts)
    builder.add(pings)
    return list(builder.close_through(int(pings.time_us.max()) + 600 * 10**6))


def run(settings, ticks):
    watcher = RouteWatcher(settings, Selection())
    return [event for tick in ticks for event in watcher.advance(tick)] + list(watcher.finish())


def seconds(event):
    times = (datetime.fromisoformat(event.data[name]) for name in ("start", "end"))
    return [time.timestamp() - START_S for time in times]


def traffic():
    random = np.random.default_rng(0)
    ways = [drive([(-500, 0), (2500, 0)]), drive(SQUARE), drive([(0, 900), (0, -900)])]
    noisy = (ways[n % 3] + random.normal(0, 25, ways[n % 3].shape) for n in range(150))
    return ticks_of(*(pings_of(f"{n:03}", way, 20 * n) for n, way in enumerate(noisy)))


TWO_ROUTES = settings_for(feature(STREET, name="street"), feature(SQUARE, name="square"))


class TestContract(StateContract):
    def make(self):
        return RouteWatcher(TWO_ROUTES, Selection())

    def inputs(self):
        return traffic()[:45]


@pytest.mark.parametrize("lon", [10, 179.99])
@pytest.mark.parametrize("step_s", [1, 15, 60, 300])
def test_a_passage_is_timed_whatever_the_ping_rate(step_s, lon):
    path = drive([(-700, 20), (2900, 20)], 10 * step_s)
    ticks = ticks_of(pings_of("a", path, 0, step_s, lon))
    (event,) = run(settings_for(feature(STREET, lon, name="High Street")), ticks)
    assert (event.name, event.subject, event.data["route"]) == ("match.found", "a", "High Street")
    assert seconds(event) == pytest.approx([70, 270], abs=11)
    assert event.time_s <= START_S + 300 + step_s


@pytest.mark.parametrize("measure", ["dtw", "frechet"])
@pytest.mark.parametrize(
    ("route", "path", "passages"),
    [
        (STREET, drive(STREET[::-1]), 0),
        (STREET, drive([(0, 0), (1700, 0)]), 0),
        (STREET, drive([(300, 0), (2000, 0)]), 0),
        (STREET, drive([(0, 0), (1000, 200), (2000, 0)]), 0),
        (STREET, drive([(0, 140), (2000, 140)]), 1),
        (STREET, drive(STREET * 3), 3),
        (STREET, np.repeat(drive(STREET), 40, axis=0), 1),
        (SQUARE, drive(SQUARE + SQUARE[1:] * 4), 5),
        (SQUARE, np.zeros((100, 2)), 0),
    ],
    ids=["against", "short", "late", "detour", "beside", "shuttle", "stops", "laps", "parked"],
)
def test_once_for_each_passage(measure, route, path, passages):
    events = run(settings_for(feature(route), measure=measure), ticks_of(pings_of("a", path)))
    assert len(events) == passages


@pytest.mark.parametrize("measure", ["dtw", "frechet"])
def test_an_object_that_stays_or_falls_silent_at_the_end_is_reported_in_time(measure):
    arrival = drive([(0, 0), (1900, 0)])
    staying = np.vstack([arrival, np.tile(arrival[-1], (200, 1))])
    ticks = ticks_of(pings_of("silent", arrival), pings_of("stays", staying))
    events = run(settings_for(feature(STREET), measure=measure), ticks)
    assert sorted(event.subject for event in events) == ["silent", "stays"]
    assert all(event.time_s - START_S <= seconds(event)[1] + 420 for event in events)


def test_a_silence_breaks_the_path():
    path = drive(STREET)
    ticks = ticks_of(pings_of("a", path[:7]), pings_of("a", path[7:], start_s=90 + 361))
    assert run(settings_for(feature(STREET)), ticks) == []


@pytest.mark.parametrize(("measure", "limit_m"), [("dtw", None), ("dtw", 550), ("frechet", 125)])
def test_reports_the_best_stretch_of_every_passage_that_brute_force_finds(measure, limit_m):
    random, route, total = np.random.default_rng(1), drive([(0, 0), (500, 0), (500, 300)]), 0
    settings = settings_for(feature(route), measure=measure, max_distance_m=limit_m, fill=False)
    for _ in range(25):
        lap = drive([(0, 0), (500, 0), (500, 300), (500, 900), (-400, 0), (0, 0)], 110)
        path = np.vstack([lap, lap]) + random.normal(0, 50, (2 * len(lap), 2))
        table = all_stretches(degrees(path), degrees(route), measure, radius_m=150)
        table = {rows: cost for rows, cost in table.items() if cost < (limit_m or math.inf)}
        for event in run(settings, ticks_of(pings_of("a", path))):
            first, last = (round(time / 15) for time in seconds(event))
            rivals = {rows: table[rows] for rows in table if rows[0] <= last and rows[1] >= first}
            assert event.data["distance"] == pytest.approx(rivals[first, last], abs=1e-3)
            assert event.data["distance"] == pytest.approx(min(rivals.values()), abs=1e-3)
            table, total = {rows: table[rows] for rows in table.keys() - rivals}, total + 1
        assert not table
    assert 10 < total < 50


@pytest.mark.parametrize("count", [1, 3, 64])
def test_shards_together_equal_one(count):
    shards, ticks = (
        [RouteWatcher(TWO_ROUTES, Selection(share=Share(i, count))) for i in range(count)],
        traffic(),
    )
    events = [event for tick in ticks for shard in shards for event in shard.advance(tick)]
    assert len(events) == 100
    assert as_json(events) == as_json(run(TWO_ROUTES, ticks))


def test_a_restart_with_other_routes_goes_on_along_the_unchanged_ones():
    ticks, before = traffic(), RouteWatcher(TWO_ROUTES, Selection())
    for tick in ticks[:20]:
        before.advance(tick)
    after = RouteWatcher(settings_for(feature(SQUARE, name="square")), Selection())
    after.restore(through_storage(before.save()))
    for tick in ticks[20:]:
        squares = [event for event in before.advance(tick) if event.data["route"] == "square"]
        assert as_json(after.advance(tick)) == as_json(squares)


def test_a_far_object_keeps_no_run():
    watcher = RouteWatcher(TWO_ROUTES, Selection())
    for tick in ticks_of(pings_of("a", drive([(0, 400), (9000, 400)]))):
        watcher.advance(tick)
        assert watcher.save()["cells"].size == watcher.save()["keys"].size == 0


def test_the_limit_on_runs_is_counted(monkeypatch):
    monkeypatch.setattr(watches, "MAX_RUNS_PER_BUCKET", 1)
    watcher = RouteWatcher(TWO_ROUTES, Selection())
    watcher.advance(ticks_of(pings_of("a", [(0, 0)]))[0])
    assert (len(watcher.save()["keys"]), watcher.limits_hit) == (1, {"watch.runs": 1})


def test_routes_as_map_tools_save_them():
    first, second = degrees([(0, 0), (900, 0)]).tolist(), degrees([(900, 0), (2000, 0)]).tolist()
    geometry = {"type": "MultiLineString", "coordinates": [first, [[*p, 12.5] for p in second]]}
    cells = {"Radius_m": "300", "max_distance_m": "", "NAME": None}
    saved = {"type": "Feature", "id": 7, "geometry": geometry, "properties": cells}
    ticks = ticks_of(pings_of("a", drive([(0, 250), (2000, 250)])))
    (event,) = run(settings_for(content=json.dumps(saved).encode("utf-8-sig")), ticks)
    assert event.data["route"] == "7"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("<gpx/>", "is not a GeoJSON"),
        ({"type": "Point", "coordinates": [1, 2]}, "'Point'"),
        ({"type": "LineString", "coordinates": [[5e5, 4e6], [6e5, 4e6]]}, "in degrees"),
        ({"type": "MultiLineString", "coordinates": [[[1, 1], [2, 2]]] * 2}, "Each part"),
        (feature([(0, 0), (250, 0)]), "route 1. It spans 250 m"),
        (feature([(0, 0), (90_000, 0)], radius_m=1), "limit of 100,000 points"),
    ],
)
def test_a_bad_routes_file_is_explained(document, message):
    with pytest.raises(InputError, match=message):
        RouteWatcher(settings_for(content=json.dumps(document).encode()), Selection())


def test_a_passage_that_ends_after_the_last_tick_is_found():
    settings, pings = settings_for(feature(STREET)), pings_of("a", drive(STREET, 250), 45, 16)
    (event,) = events_of([pings], settings, "match")
    assert seconds(event) == pytest.approx([45, 173], abs=11)


def doubts_and_pages(*parts):
    """For each match, its doubt and whether it would page."""
    events = events_of(
        [Pings.concat(parts).in_time_order()], settings_for(feature(STREET)), "match"
    )
    return Counter(
        (each.data.get("doubt"), bool(read_object_events(each.to_json("x"), b"", keeps_id=False)))
        for each in events
    )


def test_one_vehicle_under_two_ids_pages_once():
    path = drive([(-3000, 0), (4000, 0)])
    assert doubts_and_pages(pings_of("a", path), pings_of("b", path)) == {
        (None, True): 1,
        ("double", False): 1,
    }


@pytest.mark.parametrize("false_pings", [1, 20])
def test_a_leap_along_a_route_pages_nobody(false_pings):
    before, after = drive([(0, -3000), (0, 0)]), drive([(0, 150), (0, 3000)])
    path = np.vstack((before, [(2000, 0)] * false_pings, after))
    ((doubt, pages),) = doubts_and_pages(pings_of("a", path, step_s=10))
    assert doubt in ("misplaced", "stale")
    assert not pages
