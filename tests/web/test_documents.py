"""What the page is told: that it equals what the engine found, and that it is bounded."""

import json

import numpy as np
import pytest

from stream_engine.analyzers.map_history import roads
from stream_engine.analyzers.map_history.analyzer import MEMORY_TICKS, MapHistory
from stream_engine.analyzers.map_history.packing import pack
from stream_engine.analyzers.map_history.series import Series
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.core.analyzer import Selection
from stream_engine.core.geo.sphere import lon_lat
from stream_engine.core.identity import strings
from stream_engine.core.pings import Pings
from stream_engine.core.settings.base import FileContent
from stream_engine.core.tick import Snapshot, Tick
from stream_engine.engine.pipeline import Engine
from stream_engine.simulation.city import City
from stream_engine.web import report, traffic, zones
from stream_engine.web.live import LiveMap, View
from tests.support.incidents import zone_file
from tests.support.maps import document_in, frames_of, rally, report_of, unpack
from tests.support.scenes import HOME, as_pings, settings_with

NO_PREDICTION = settings_with(prediction={"enabled": False})


def moments(batches, settings):
    engine = Engine(settings, Selection())
    return (step.values for step in engine.run(batches) if step.tick)


def test_positions_and_paths_are_the_engines_to_a_metre():
    settings = settings_with()
    live = LiveMap(settings, MapHistory(settings))
    for moment in moments(City(100, duration_s=600).batches(), settings):
        live.observe(moment)
    (frame,) = frames_of(json.loads(live.view(moment).document))
    shown, paths, summary = frame["traffic"], frame["traffic"]["paths"], moment[PredictedPaths]
    places = np.reshape(shown["offsets"], (-1, 2)) + shown["origin"]
    assert shown["ids"] == strings(moment[Tick].snapshot.id)
    assert places / 1e5 == pytest.approx(lon_lat(moment[Tick].snapshot.xyz), abs=6e-6)
    rows = np.cumsum(paths["object_gaps"])
    assert moment[Tick].snapshot.key[rows].tolist() == summary.key.tolist()
    points = places[rows, None] + np.reshape(paths["moves"], (len(rows), -1, 2)).cumsum(axis=1)
    assert points / 1e5 == pytest.approx(summary.path[:, 1:], abs=6e-6)
    assert paths["radius_m"] == pytest.approx(summary.radius_m[:, 1:].ravel(), abs=1)


def test_a_million_objects_give_a_frame_of_bounded_size():
    count, random = 1_000_000, np.random.default_rng(0)
    keys = np.arange(count, dtype=np.uint64)
    snapshot = Snapshot(keys, np.full(count, b"id"), random.normal(size=(count, 3)), keys * 0.0)
    ones = np.broadcast_to(np.float32(1), (count, 121, 2))
    summary = PredictedPaths(keys, ones, ones[:, :, 0], ones[:, :, 0], np.empty(0))
    shown = traffic.traffic_of(snapshot, summary, traffic.Detail(ids=True, paths=count))
    assert len(shown["ids"]) == traffic.MAX_OBJECTS
    assert shown["paths"]["steps"].tolist() == [30, 60, 90, 120]
    assert len(pack(shown)) < 2_000_000


def test_a_long_report_thins_its_frames_and_keeps_each_peak(monkeypatch):
    monkeypatch.setattr(report, "MAX_EVEN_FRAMES", 6)
    visitor = as_pings([("visitor", minute * 60, *HOME) for minute in (41, 42)])
    document = document_in(report_of([Pings.concat([rally(minutes=100), visitor])], NO_PREDICTION))
    assert [time_s // 60 for time_s, _ in document["frames"]] == [0, 19, 39, 41, 58, 78, 97, 99]
    (history,) = unpack(document["histories"])
    assert history["highlight"]["size"] == 13
    assert [row[0] // 60 for row in history["sizes"]["rows"]][-91:] == list(range(9, 100))


def test_stale_pings_take_few_of_a_reports_frames(monkeypatch):
    monkeypatch.setattr(report, "MAX_EVEN_FRAMES", 40)
    stale = as_pings([("parked", -300 * number, *HOME) for number in range(100, 0, -1)])
    document = document_in(report_of([stale, rally(size=200)], NO_PREDICTION))
    assert [time_s // 60 for time_s, _ in document["frames"] if time_s >= 0] == list(range(20))


def test_a_report_keeps_to_its_bytes(monkeypatch):
    monkeypatch.setattr(report, "MAX_EVEN_BYTES", 30_000)
    monkeypatch.setattr(report, "MAX_PEAK_BYTES", 12_000)
    document = document_in(report_of(City().batches(), NO_PREDICTION))
    *kept, _ = (len(packed) for _, packed in document["frames"])
    assert 15_000 < sum(kept) <= 42_000
    assert (document["total_incidents"], document["total_withdrawn"]) == (4, 1)
    assert len(unpack(document["histories"])) == 5


def test_a_restored_live_map_goes_on_alike_and_forgets():
    whole, restored = (
        LiveMap(NO_PREDICTION, MapHistory(NO_PREDICTION)),
        LiveMap(NO_PREDICTION, MapHistory(NO_PREDICTION)),
    )
    for number, moment in enumerate(moments([rally(minutes=MEMORY_TICKS + 40)], NO_PREDICTION)):
        if number == 100:
            restored.history.restore(whole.history.save())
        for live in (whole, restored) if number >= 100 else (whole,):
            live.observe(moment)
    views = whole.view(moment), View.restore(restored.view(moment).save())
    first, second = (json.loads(view.document) | {"roads": None} for view in views)
    assert first == second
    assert first["feed"]["rows"][0][0] == moment[Tick].time_s - MEMORY_TICKS * 60
    (history,) = unpack(first["histories"])
    assert history["sizes"]["rows"][0][0] == 9 * 60, "an open incident keeps its whole chart"


def test_a_series_keeps_every_peak():
    values = np.random.default_rng(0).integers(1000, size=13_000)
    series = Series(60, 100)
    for tick, value in enumerate(values.tolist()):
        series.add(tick * 60, value)
    peaks = np.maximum.reduceat(values, np.arange(0, len(values), series.step // 60))
    assert 50 <= len(series.rows) <= 100
    assert [value for _, value in series.rows] == peaks.tolist()


def test_the_road_sketch_is_bounded_and_favours_busy_cells(monkeypatch):
    monkeypatch.setattr(roads, "MAX_CELLS", 1000)
    sketch, random = roads.RoadSketch(), np.random.default_rng(0)
    for _ in range(30):
        lon = np.concatenate([np.arange(200) / 1000, random.uniform(-180, 180, 200)])
        lat = np.concatenate([np.full(200, 48.0), random.uniform(-90, 47, 200)])
        sketch.add(Pings.of([b"a"] * 400, 0, lon, lat))
    sketch.settle()
    content = unpack(sketch.packed())
    lats = np.cumsum(content["gaps"]) // content["columns"] / content["cells_per_degree"] - 90
    assert len(lats) == 1000
    assert (lats == 48).sum() > 170


def test_a_listed_zone_has_its_border_with_incidents_off():
    settings = settings_with(incidents={"enabled": False, "zones": zone_file(name="Rank")})
    live = LiveMap(settings, MapHistory(settings))
    live.observe(values := next(moments([rally()], settings)))
    document = json.loads(live.view(values).document)
    listed, drawn = unpack(document["frames"][0][1])["zones"], unpack(document["zones"])
    assert [zone["name"] for zone in listed] == [zone["name"] for zone in drawn] == ["Rank"]


def test_a_detailed_zone_is_thinned():
    angles = np.linspace(0, 2 * np.pi, 4 * zones.MAX_CORNERS)
    ring = np.stack([np.cos(angles), np.sin(angles)], axis=1).round(9).tolist()
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    feature["properties"] = {"name": "Harbour"}
    file = FileContent("zones.json", json.dumps(feature).encode())
    (zone,) = zones.borders_of(settings_with(incidents={"zones": file}))
    assert zones.MAX_CORNERS / 2 < len(zone["polygons"][0][0]) <= zones.MAX_CORNERS
