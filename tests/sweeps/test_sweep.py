"""Each row of a sweep is what a replay of its own gives."""

import json
from collections import Counter

import polars as pl
import pytest
from typer.testing import CliRunner

from stream_engine.analyzers.gatherings.detector import GatheringDetector
from stream_engine.analyzers.places.stops import StopDetector
from stream_engine.analyzers.prediction.analyzer import PathPrediction
from stream_engine.cli.main import build_app
from stream_engine.configuration import load_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.cleaning import Cleaner
from stream_engine.core.errors import InputError
from stream_engine.core.events import count_by_name
from stream_engine.engine.pipeline import Engine
from stream_engine.feeds.files import open_pings
from stream_engine.sweeps import runs, sweep
from tests.support.scenes import place

MINUTES = 30


@pytest.fixture(scope="module")
def pings():
    """A tight crowd, a loose one that leaves early, and a convoy. Some fixes are coarse."""
    rows = []
    for minute in range(MINUTES):
        spots = [(9 * n + minute % 2, 5 * (n % 3)) for n in range(18)]
        spots += [(5000 + 120 * (n % 4), 120 * (n // 4) + minute % 3) for n in range(12)] * (
            minute < 24
        )
        named = [*enumerate(spots), *((90 + n, (400 * minute, 9000 + 20 * n)) for n in range(5))]
        time_s = 1_716_206_400 + 60 * minute
        rows += [(f"van-{n}", time_s, *place(*at), 100 if n < 6 else 5) for n, at in named]
    return pl.DataFrame(rows, ["id", "time", "lon", "lat", "accuracy"], orient="row")


def replayed(pings, overrides, only):
    settings, counts = load_settings(None, overrides), Counter()
    engine = Engine(settings, Selection(only))
    with open_pings(pings, settings.input) as feed:
        for step in engine.run(feed.batches()):
            counts += count_by_name(step.events)
    return counts + Counter(pings=engine.builder.accepted)


@pytest.mark.parametrize(
    ("vary", "only"),
    [
        ({"crowd.min_size": [10, 15, 20]}, ()),
        ({"cluster.radius_m": [50, 300], "crowd.min_size": [10, 15]}, ("incident", "stop")),
        ({"snapshot.interval_s": [60, 120], "stop.min_s": [300, 1500]}, ("stop",)),
        ({"convoy.enabled": [False, True]}, ("convoy", "incident")),
        ({"input.max_speed_m_s": [3, 350]}, ("gathering",)),
    ],
)
def test_each_row_equals_a_replay(pings, vary, only, monkeypatch):
    monkeypatch.setattr(runs, "MAX_SIDE_BY_SIDE", 3)
    plain = pings.drop("accuracy")
    table = sweep(plain, vary, only=only)
    assert table.drop(*vary).n_unique() > 1
    for row in table.drop("unusual_incidents", "prediction_error_m", strict=False).to_dicts():
        overrides = [f"{name}={row.pop(name)}" for name in vary]
        assert +Counter(row) == replayed(plain, overrides, only)


def test_a_stated_accuracy_is_judged_under_each_radius(pings):
    table = sweep(pings, {"cluster.radius_m": [50, 200]}, only="gathering")
    assert table["pings"].to_list() == [len(pings) - 6 * MINUTES, len(pings)]


def calls_of(monkeypatch, kind, method):
    calls, original = [], getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *given: calls.append(1) or original(*given))
    return calls


@pytest.mark.parametrize(("name", "stop_runs"), [("crowd.min_size", 1), ("cluster.radius_m", 5)])
def test_only_what_a_setting_reaches_runs_again(pings, name, stop_runs, monkeypatch):
    """A stop says whether its object is doubted, and that depends on the radius."""
    cleanings = calls_of(monkeypatch, Cleaner, "clean")
    stops = calls_of(monkeypatch, StopDetector, "advance")
    gatherings = calls_of(monkeypatch, GatheringDetector, "advance")
    predictions = calls_of(monkeypatch, PathPrediction, "advance")
    only = ["gathering", "stop", "prediction"]
    sweep(pings.drop("accuracy"), {name: range(10, 60, 10)}, only=only)
    counts = [len(each) // MINUTES for each in (cleanings, predictions, stops, gatherings)]
    assert counts == [1, 1, stop_runs, 5]


def test_a_setting_that_is_read_only_at_the_end_still_counts(pings, monkeypatch):
    original = StopDetector.__init__

    def keep_settings(self, settings, selection):
        original(self, settings, selection)
        finish = self.finish
        self.finish = lambda: list(finish())[: settings.model_dump()["crowd"]["min_size"]]

    monkeypatch.setattr(StopDetector, "__init__", keep_settings)
    table = sweep(pings, {"crowd.min_size": [2, 5]}, only="stop.ended")
    assert table["stop.ended"].diff()[1] == 3


def test_the_command_prints_what_differs_and_writes_all(pings, tmp_path):
    pings.write_csv(path := tmp_path / "vans.csv")
    options = "--only=gathering.closed", "--set=gathering.min_participators=5", "--out"
    arguments = "sweep", path, "--vary", "crowd.min_size=10, 15,20", *options, tmp_path / "rows"
    said = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False).stdout
    assert said.split()[:8] == [
        "crowd.min_size",
        "gathering.closed",
        "10",
        "2",
        "15",
        "1",
        "20",
        "0",
    ]
    assert f"The same in every row: {len(pings)} pings" in said
    first = json.loads((tmp_path / "rows").read_text().splitlines()[0])
    assert first == {
        "crowd.min_size": 10,
        "pings": len(pings),
        "gathering.closed": 2,
        "limits_hit": 0,
    }


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"crowd.minsize": [5]}, "Did you mean crowd.min_size"),
        ({"crowd.min_size": [5, "many"]}, "valid integer"),
        ({"crowd.min_size": 5}, "needs a list"),
        ({"radius_m": [5]}, "a section and a key"),
        ({"crowd.min_size": range(40), "crowd.min_ticks": range(40)}, "1,600 combinations"),
        ({}, "needs a setting"),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_reading(vary, message):
    with pytest.raises(InputError, match=message):
        sweep("missing.csv", vary)
