"""Stops, paths and classes, each called alone."""

import json
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

from stream_engine import InputError, TrajectoryClassifier, find_stops, predict_paths, replay
from stream_engine.classification.tracks import Tracks
from stream_engine.classification.transformer import GeoletTransformer
from stream_engine.cli.main import build_app
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.settings.trajectory import TrajectorySettings
from stream_engine.feeds.trajectories import load_trajectories
from tests.support.classification import fleet
from tests.support.data import real_file

START_S = 1_700_000_040
DRIVE = [(START_S + 60 * n, 21 + 0.004 * max(n - 12, 0), 52) for n in range(20)]
"""It stands for 12 minutes, and then drives east."""
FRAME = pd.DataFrame(DRIVE, columns=["time", "lon", "lat"]).assign(id="0")


def test_stops_come_back_in_the_library_of_the_pings():
    expected = replay(FRAME, only="stop.ended").to_polars()
    assert expected.select("lon", "dwell_s", "reason").rows() == [(21, 720, "left")]
    for pings in (np.array(DRIVE), DRIVE, [np.array(DRIVE[::-1])], pl.DataFrame(FRAME)):
        assert find_stops(pings).equals(expected)
    points = gpd.GeoDataFrame(FRAME, geometry=gpd.points_from_xy(FRAME.lon, FRAME.lat), crs=4326)
    for pings in (FRAME, points):
        stops = find_stops(pings)
        assert (type(stops), stops.dwell_s.tolist()) == (type(pings), [720])
    assert find_stops(FRAME, {"stop": {"min_s": 721}}).empty
    with pytest.raises(InputError, match="epoch seconds, lon, lat"):
        find_stops(np.array(DRIVE)[:, 1:])


@pytest.mark.parametrize(("at", "minute"), [(None, 19), ("2023-11-14T22:31:40Z", 17)])
def test_paths_are_those_of_one_tick_of_a_replay(at, minute):
    steps = replay(FRAME, only="prediction").to_polars(view="steps")
    expected = steps.filter(pl.col("time").dt.epoch("s") == START_S + 60 * minute)
    assert expected["lon"][1] == pytest.approx(DRIVE[minute][1] + 0.004, abs=1e-3)
    assert predict_paths(DRIVE, at=at).equals(expected)


def test_routes_are_given_on_request():
    way = [(START_S + 60 * n, 21 + 0.004 * n, 52) for n in range(20)]
    follower = [(time_s + 900, lon, lat) for time_s, lon, lat in way[:5]]
    routes = predict_paths(
        [np.array(way), np.array(follower)], {"prediction": {"routes": True}}, view="routes"
    )
    assert routes.select("subject", "route", "probability").rows() == [("1", 0, 1)]
    with pytest.raises(InputError, match=r"needs prediction\.routes"):
        predict_paths(DRIVE, view="routes")


def test_a_time_before_the_pings_is_refused():
    with pytest.raises(InputError, match="no tick up to 2020"):
        predict_paths(DRIVE, at="2020-01-01")


def frame_of(pings):
    columns = {"id": pings.id.astype(str), "time": START_S + pings.time_us // 10**6}
    kind = pings.attribute("kind").astype(str)
    return pd.DataFrame(columns | {"lon": pings.lon, "lat": pings.lat, "kind": kind})


def test_the_classifier_is_that_of_the_command(tmp_path):
    def classify(*arguments):
        arguments = ["classify", *map(str, arguments), "--model", str(tmp_path / "command")]
        return CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout

    known, unseen = frame_of(fleet(0, each=4)), frame_of(fleet(1, each=3))[:-38]
    known.to_csv(tmp_path / "known.csv", index=False)
    unseen.to_csv(tmp_path / "unseen.csv", index=False)
    few = "--set=classification.candidates=10", "--set=classification.geolets=2"
    classify("train", tmp_path / "known.csv", "--label=kind", "--folds=0", *few)
    lines = classify("predict", tmp_path / "unseen.csv", "--json").splitlines()
    expected = pd.DataFrame(map(json.loads, lines))[["id", "label", "probability", "pings"]]
    assert expected.label.fillna("").tolist() == ["car"] * 3 + ["walker"] * 2 + [""]

    fitted = TrajectoryClassifier({"classification": {"candidates": 10, "geolets": 2}})
    fitted.fit(known, "kind").save(tmp_path / "python")
    loaded = [TrajectoryClassifier.load(tmp_path / name) for name in ("python", "command")]
    for classifier in (fitted, *loaded):
        assert classifier.predict(unseen)[list(expected)].equals(expected)


def test_the_classifier_keeps_the_order_of_arrays():
    groups = [rows for _, rows in frame_of(fleet(0, each=6)).groupby("id")]
    arrays = [rows[["time", "lon", "lat"]].to_numpy() for rows in groups]
    labels = [rows.kind.iloc[0] for rows in groups]
    classifier = TrajectoryClassifier({"classification": {"features": "motion"}})
    with pytest.raises(InputError, match="no model"):
        classifier.predict(arrays)
    for wrong in (labels[1:], [None, *labels[1:]]):
        with pytest.raises(InputError, match="label"):
            classifier.fit(arrays, wrong)
    with pytest.raises(InputError, match=r"'kind'\. Name the column that holds the class\.$"):
        classifier.fit(groups[0].assign(kind=" "), "kind")
    verdicts = classifier.fit(arrays, labels).predict(arrays[::-1])
    assert verdicts.select("id", "label").rows() == list(enumerate(labels[::-1]))


def test_geolets_take_the_repeated_rows_of_the_starkey_animals():
    path = real_file("data/starkey_animals/animals.csv.gz")
    frame = pl.read_csv(path, try_parse_dates=True, schema_overrides={"id": pl.String})
    assert frame.select("id", "time").is_duplicated().any()
    groups = frame.sort("id").with_columns(pl.col("time").dt.epoch("s")).partition_by("id")
    arrays = [rows["time", "lon", "lat"].to_numpy() for rows in groups]
    fitted = GeoletTransformer(geolets=2, candidates=5, cell_size_m=1000)
    features = fitted.fit_transform(arrays, [rows["label"][0] for rows in groups])
    from_file = load_trajectories(path, InputSettings(), TrajectorySettings()).trajectories
    assert np.array_equal(features, fitted.transform(Tracks.of(from_file)))


def test_only_the_clustering_needs_an_extra_to_import():
    check = (
        "import sys; from stream_engine import *;"
        "print(sorted({'sklearn', 'pandas', 'geopandas', 'pyarrow'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[]\n"
