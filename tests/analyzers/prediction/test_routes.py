import math
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from stream_engine.analyzers.prediction import analyzer as analyzer_module
from stream_engine.analyzers.prediction.analyzer import PathPrediction
from stream_engine.analyzers.prediction.history import UNKNOWN, unpack
from stream_engine.analyzers.prediction.legs import Legs
from stream_engine.analyzers.prediction.plane import positions_at
from stream_engine.analyzers.prediction.routes import RouteCalibration, Routes
from stream_engine.analyzers.prediction.semi_lazy.forks import routes_of
from stream_engine.analyzers.prediction.tracks import Tracks
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import InputError
from stream_engine.core.identity import Share
from stream_engine.engine.stages import Shard, join_summaries
from stream_engine.testing import as_json, through_storage
from tests.support.prediction import (
    city_ticks,
    fork_pings,
    metres,
    pings_of,
    settings_with,
    ticks_of,
)

ON = settings_with(routes=True)
ONLY = Selection(("prediction",))


def off_line(point, line):
    def off_leg(start, end):
        share = ((point - start) / (end - start)).real if end != start else 0
        return abs(start + min(max(share, 0), 1) * (end - start) - point)

    return min(off_leg(*leg) for leg in pairwise(line))


def slow_routes(ways, futures, weights, ahead):
    """Places are complex numbers. A way is cut where it is first unknown, and a future is NaN."""
    steps = range(1, len(ahead))

    def place(way, ticks):
        return np.interp(ticks, range(len(way)), [0, *way[1:]])

    def distance(path, future):
        return np.nansum([abs(path[k] - future[k]) / k for k in steps])

    def followers(paths):
        nearest = [min(paths, key=lambda n: distance(paths[n], future)) for future in futures]
        return {n: [m for m, each in enumerate(nearest) if each == n] for n in paths}

    def is_near(start, end, *_):
        return off_line(0, [2 * start - end, end]) <= 300 + abs(end - start)

    def length(path):
        return sum(abs(b - a) for a, b in pairwise(path))

    def unknown(n):
        return np.isnan(futures[n, 1:]).sum()

    def alike(*two):
        numbers = sorted(two, key=lambda n: length(paths[n]))
        short, long = map(paths.get, numbers)
        width = 50 + 0.4 * length(long) / len(steps)
        is_along = all(off_line(point, long) <= width for point in short[1:])
        return (
            is_along and length(short) + 50 >= length(long[: len(long) - unknown(numbers[0])]) / 2
        )

    paths = {n: place(way, ahead) for n, way in enumerate(ways) if is_near(*way)}
    if not paths:
        return []
    table = {n: [distance(path, future) for future in futures] for n, path in paths.items()}
    for _ in range(3):
        chosen = {}
        for route in (0, 1, 2, 0, 1, 2):
            others = [table[n] for each, n in chosen.items() if each != route]
            chosen[route] = min(table, key=lambda n: weights @ np.min([table[n], *others], axis=0))
        kept, groups = {}, followers({n: paths[n] for n in chosen.values()})
        for n in sorted(groups, key=lambda n: (unknown(n), -weights[groups[n]].sum())):
            if any(alike(n, other) for other in kept):
                del table[n]
            else:
                kept[n] = paths[n]
    for n, group in followers(kept).items():
        kept[n], quarter = [0], 0
        for k in steps:
            first = max(quarter, math.floor(4 * ahead[k]) - 16)
            options = place(ways[n], np.arange(first, first + 32) / 4)
            apart = np.nan_to_num(abs(options[:, None] - futures[group, k]))
            best = np.argmin(apart @ weights[group])
            kept[n].append(options[best])
            quarter = first + best
    shares = [
        (weights[group].sum() / weights.sum(), kept[n]) for n, group in followers(kept).items()
    ]
    return sorted((each for each in shares if each[0]), key=lambda each: -each[0])


def test_the_routes_are_those_of_a_slow_twin():
    random, queries, slots, steps = np.random.default_rng(1), 40, 8, 6
    roads = np.exp(1j * random.normal(0, 0.8, (queries, 4, slots)).cumsum(axis=2))
    roads = roads[np.arange(queries)[:, None], random.integers(0, 4, (queries, 31))]
    roads[::3] = roads[::3, :1]
    moves = roads * random.uniform(200, 400, (queries, 31, 1))
    moves[..., 0] = 0
    metres_ahead = moves.cumsum(axis=2)[..., None].view(np.float64)
    stored = np.rint(np.sign(metres_ahead) * np.sqrt(abs(metres_ahead) * 256)).astype(np.int16)
    terms = random.normal(0, 150, (32, 5, 2, queries)).astype(np.float32)
    terms[:, 0, :, 1] += 5000
    ahead = (random.uniform(-0.3, 1, (queries, 1)) + np.arange(steps)).astype(np.float32)
    futures = random.normal(0, 40, (steps, 3, 32, queries)).astype(np.float32)
    futures[:, :2, :31] += unpack(stored)[:, :, 1 : steps + 1].transpose(2, 3, 1, 0)
    futures[:, 2] = random.uniform(0, 1, (32, queries)) ** 3
    stored[:, 5:9, -1], stored[:, :3, 5:], futures[4:, 2, :3] = UNKNOWN, UNKNOWN, 0

    found, counts = routes_of(stored, terms, futures, ahead), set()
    for query in range(queries):
        ways = [
            (unpack(way[way[:, 0] != UNKNOWN]) - terms[n, 0, :, query]) @ (1, 1j)
            for n, way in enumerate(stored[query])
        ]
        east, north, weight = futures[..., query].transpose(1, 2, 0).astype(float)
        foretold = np.where(weight > 0, east + 1j * north, np.nan)
        expected = slow_routes(ways, foretold, weight[:, 1] ** 0.5, ahead[query])
        counts.add(len(expected))
        shares = [share for share, _ in expected] + [0] * (3 - len(expected))
        np.testing.assert_allclose(found.probability[query], shares, atol=1e-5)
        for route, (_, path) in enumerate(expected):
            np.testing.assert_allclose(found.offset_m[query, route] @ (1, 1j), path, atol=0.1)
    assert counts >= {0, 1, 3}


@cache
def at_the_fork():
    """The predictions of the last hour, each with where its object is."""
    analyzer = PathPrediction(ON, Selection())
    events = [analyzer.advance(tick) for tick in ticks_of([fork_pings()])]
    late = (event.data for tick in events[-60:] for event in tick)
    return [(metres(data["path"]["coordinates"])[0], data) for data in late]


def test_before_a_fork_each_road_is_a_route_as_likely_as_it_is_taken():
    before = [data for (east, _), data in at_the_fork() if -2000 < east < -800]
    roads = [[-9000, 0, 9000j], [-9000, 0, -9000j]]
    of_north = []
    for data in before:
        chances = [route["probability"] for route in data["routes"]]
        assert chances == sorted(chances, reverse=True)
        assert sum(chances) == pytest.approx(1, abs=0.002)
        ends = []
        for route in data["routes"]:
            assert route["path"]["coordinates"][0] == data["path"]["coordinates"][0]
            points = metres(route["path"]["coordinates"]) @ (1, 1j)
            road = roads[int(points[-1].imag < 0)]
            # A line with a point a minute cuts the corner.
            assert all(off_line(p, road) < (150 if abs(p) < 500 else 10) for p in points)
            assert 2000 < abs(points[-1]) < 4500
            ends.append(points[-1].imag > 0)
        assert sorted(ends) == [False, True]
        of_north.append(chances[ends.index(True)])
    assert len(before) > 100
    assert np.mean(of_north) == pytest.approx(0.7, abs=0.05)


def test_past_the_fork_there_is_one_route():
    """Also far along it, where the pings of earlier cars end before the horizon."""
    past = [data["routes"] for (_, north), data in at_the_fork() if 600 < abs(north) < 6000]
    assert len(past) > 50
    assert all([route["probability"] for route in routes] == [1] for routes in past)


def test_where_no_object_has_gone_there_is_no_route():
    rows = [("old", 60 * n, 500 * n, 0) for n in range(30)]
    rows += [("new", 60 * n, 500 * (n - 25), 3000) for n in range(25, 30)]
    analyzer = PathPrediction(ON, Selection())
    events = [event for tick in ticks_of([pings_of(rows)]) for event in analyzer.advance(tick)]
    assert {event.subject for event in events} == {"old", "new"}
    assert all(event.data["routes"] == [] for event in events)


@pytest.mark.parametrize(("stated", "true"), [(0.7, 0.7), (0.7, 0.93), (0.9, 0.7)])
def test_calibration_learns_how_often_the_likeliest_route_is_taken(stated, true):
    settings, count = settings_with(routes=True, horizon_ticks=1), 200
    rows = [(f"{n}", second, 10 * second, 0) for n in range(count) for second in (-60, 0)]
    tracks = Tracks(settings)
    *_, (_, motions) = map(tracks.advance, ticks_of([pings_of(rows)]))
    offset_m = np.zeros((count, 3, 2, 2), np.float32)
    offset_m[:, :2, 1, 1] = 500, -500
    routes = Routes(offset_m, np.tile(np.float32([stated, 1 - stated, 0]), (count, 1)))
    way_m = offset_m[np.arange(count), (np.arange(count) >= true * count).astype(int)]
    xyz, calibration = positions_at(motions.xyz, way_m).reshape(-1, 3), RouteCalibration(settings)
    for time_s in range(0, 2400, 60):
        calibration.expect(time_s, motions, routes)
        time_us = np.tile([time_s, time_s + 60], count) * 10**6
        legs = Legs(motions.key, np.arange(0, 2 * count + 1, 2), time_us, xyz, 10**9)
        calibration.settle(time_s + 60, legs)
    found = calibration.calibrated(routes).probability[0]
    np.testing.assert_allclose(found, [true, 1 - true, 0], atol=0.015)


def test_the_rest_of_the_event_and_of_the_state_is_as_without_routes():
    plain, routed = Shard(settings_with(), ONLY), Shard(ON, ONLY)
    for tick in city_ticks(40)[:25]:
        with_routes = [event.data for event in routed.advance(tick)]
        routes = [data.pop("routes") for data in with_routes]
        assert with_routes == [event.data for event in plain.advance(tick)]
    assert any(routes)
    state = {name: each for name, each in routed.save().items() if "/routes/" not in name}
    np.testing.assert_equal(state, plain.save())
    assert not any("route" in name for name in plain.summary())

    assert Shard(ON, ONLY).restore(through_storage(plain.save())) == []
    (warning,) = Shard(settings_with(), ONLY).restore(through_storage(routed.save()))
    assert "prediction.routes" in warning


def test_three_shards_that_restart_give_what_one_does(monkeypatch):
    monkeypatch.setattr(analyzer_module, "PANEL_OBJECTS", 50)
    whole = Shard(ON, ONLY)
    selections = [Selection(ONLY.prefixes, share=Share(index, 3)) for index in range(3)]
    parts = [Shard(ON, selection) for selection in selections]
    for number, tick in enumerate(city_ticks(40)):
        if number in (1, 30):
            saved, parts = parts[0].save(), [Shard(ON, selection) for selection in selections]
            assert [part.restore(through_storage(saved)) for part in parts] == [[], [], []]
        expected = as_json(whole.advance(tick))
        assert [line for part in parts for line in as_json(part.advance(tick))] == expected
        joined = join_summaries([part.summary() for part in parts], ON)
        np.testing.assert_equal(joined[PredictedPaths], whole.values[PredictedPaths])
    assert whole.save()["prediction/scores/routes/loss"].any()
    np.testing.assert_equal(parts[2].save(), whole.save())


def test_another_predictor_is_refused():
    with pytest.raises(InputError, match=r'needs prediction\.method = "semi_lazy"'):
        settings_with(routes=True, method="markov")
