"""Accuracy on real ships, judged from their own pings. Comments give the measured figures."""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import stream_engine
from stream_engine.core.identity import strings
from tests.support import harbour, twins
from tests.support.scenes import as_pings, clustered_ticks, events_of, settings_with, spans

FERRY_TERMINALS = {"St. George": (-74.0716, 40.6441), "Whitehall": (-74.0131, 40.7006)}
TERMINAL_M = 300
TUG_BASE = (-74.1295, 40.6409)
SCORED_FROM = "2020-12-01T13:30:00Z"


def seconds(time):
    return datetime.fromisoformat(time).timestamp()


@cache
def mornings():
    """Three hours of each day of the week, laid over each other: much traffic in few ticks."""
    time = pl.col("time")
    chosen = harbour.week().filter(time.dt.hour().is_between(12, 14))
    return chosen.with_columns(
        id=pl.format("{}/{}", "id", time.dt.day()), time=time.dt.replace(day=1)
    )


@cache
def tracks():
    """Each ship's times, and its positions at them."""
    by_id = twins.accepted_pings(harbour.rows_of(mornings()), 0)
    rows = {name: np.array([ping[1:] for ping in pings]) for name, pings in by_id.items()}
    return {name: (each[:, 0], each[:, 1:]) for name, each in rows.items()}


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    """The events of the mornings' second half, by name."""
    zones = tmp_path_factory.mktemp("harbour") / "terminals.geojson"
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": at},
            "properties": {"name": name, "radius_m": TERMINAL_M, "arrivals": True},
        }
        for name, at in FERRY_TERMINALS.items()
    ]
    zones.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    by_name = defaultdict(list)
    settings = {"incidents": {"zones": str(zones)}}
    for event in stream_engine.replay(mornings(), settings, only=["prediction", "arrival"]):
        if event["time"] >= SCORED_FROM:
            by_name[event["type"].removeprefix("stream_engine.")].append(event)
    return by_name


def errors_m(prediction, minutes):
    """Its error, that of dead reckoning, and its radius. None for a ship that stands or is lost."""
    times_s, places = tracks()[prediction["subject"]]
    now_s = seconds(prediction["time"])
    then_s = now_s + 60 * minutes
    last, after = times_s.searchsorted((now_s + 30, then_s), "right") - (1, 0)
    if last < 1 or after == len(times_s) or np.diff(times_s[last - 1 : after + 1]).max() > 360:
        return None
    leg_s = times_s[last] - times_s[last - 1]
    if twins.distance_m(places[last - 1], places[last]) < leg_s:
        return None
    truth = [np.interp(then_s, times_s, degrees) for degrees in places.T]
    reckoned = places[last] + (places[last] - places[last - 1]) * (then_s - times_s[last]) / leg_s
    data = prediction["data"]
    predicted = data["path"]["coordinates"][minutes]
    return *(twins.distance_m(at, truth) for at in (predicted, reckoned)), data["radius_m"][minutes]


@pytest.mark.parametrize(("minutes", "measured_m"), [(1, 131), (5, 476), (10, 921)])
def test_paths_beat_dead_reckoning_and_keep_to_their_radius(told, minutes, measured_m):
    cases = filter(None, (errors_m(each, minutes) for each in told["prediction"][::3]))
    error_m, reckoned_m, radius_m = np.array(list(cases)).T
    assert len(error_m) > 3200  # 4,084, 3,791 and 3,426
    assert error_m.mean() < 1.06 * measured_m
    assert error_m.mean() < 0.6 * reckoned_m.mean()  # 0.51, 0.39 and 0.34
    assert 0.76 < np.mean(error_m <= radius_m) < 0.85  # 0.81


def test_ferries_arrive_when_they_are_expected(told):
    late_s, within = [], []
    for event in told["arrival.expected"]:
        data, (times_s, places) = event["data"], tracks()[event["subject"]]
        entries_s = (
            time_s
            for time_s, at in zip(times_s, places, strict=True)
            if time_s > seconds(event["time"])
            and twins.distance_m(at, FERRY_TERMINALS[data["zone"]]) <= TERMINAL_M
        )
        if came_s := next(entries_s, None):
            late_s.append(came_s - seconds(data["expected_time"]))
            within.append(seconds(data["earliest"]) <= came_s <= seconds(data["latest"]))
    assert len(late_s) > max(65, 0.6 * len(told["arrival.expected"]))  # 86 of 117
    assert np.median(np.abs(late_s)) < 85  # 64
    assert np.mean(within) > 0.6  # 0.71


def test_clusters_and_gatherings_equal_the_slow_twins():
    kill_van_kull = harbour.hour().filter(pl.col("lon") < -74.07, pl.col("lat") > 40.63)
    pings = harbour.rows_of(kill_van_kull)
    settings = settings_with(crowd={"min_size": 5}, gathering={"min_participators": 4})
    frames = {time_s // 60: frame for time_s, frame in twins.snapshots(pings).items()}
    levels = {tick: twins.dbscan(frame, 200, 5) for tick, frame in frames.items()}
    for each in clustered_ticks(as_pings(pings), settings):
        ids, clusters = each.tick.snapshot.id, each.clusters
        found = {frozenset(strings(ids[clusters.members(n)])) for n in range(len(clusters))}
        assert found == levels[each.tick.time_s // 60]

    @cache
    def follows(*nodes):
        points = [[frames[tick][name] for name in members] for tick, members in nodes]
        return twins.hausdorff_m(*points) <= 300

    large = {tick: [each for each in found if len(each) >= 5] for tick, found in levels.items()}
    _, closed, _ = twins.crowds_and_gatherings(twins.all_chains(large, follows), 10, 8, 4)
    events = events_of([as_pings(pings)], settings, "gathering.closed")
    assert spans(events, "gathering.closed") == closed
    assert len(closed) == 3


def test_stops_agree_with_the_speeds_that_ships_report():
    pings, knots, time = harbour.hour(), pl.col("knots"), pl.col("time")
    stops = stream_engine.find_stops(pings).select("start", "end", id="subject")
    is_moored = (knots.max() <= 0.5) & (time.max() - time.min() >= timedelta(minutes=15))
    moored = set(pings.filter(is_moored.over("id"))["id"])
    assert len(moored) == 201
    assert moored <= set(stops["id"])
    stopped = pings.join(stops, on="id").filter(time.is_between("start", "end"))
    assert (stopped["knots"] > 2).mean() < 0.006  # 0.0035


@pytest.mark.parametrize(("was_there", "assessment"), [(True, "routine"), (False, "unusual")])
def test_the_tug_base_is_the_only_incident_and_pages_only_if_it_is_new(was_there, assessment):
    today = harbour.hour().filter(pl.col("time").dt.minute() < 25)
    is_away = [twins.distance_m(row[2:], TUG_BASE) > 600 for row in harbour.rows_of(today)]
    before = today if was_there else today.filter(is_away)
    days = [before.with_columns(pl.col("time") - timedelta(days)) for days in (7, 14)]
    started = stream_engine.replay(pl.concat([*days, today]), only="incident.started")
    (data,) = [each["data"] for each in started if each["time"] >= "2020-06-30"]
    assert (data["kind"], data["assessment"], data["size"]) == ("gathering", assessment, 14)
    assert twins.distance_m(data["center"], TUG_BASE) < 50
