import numba
import numpy as np
import pytest

from stream_engine.analyzers.prediction import analyzer as analyzer_module
from stream_engine.analyzers.prediction import history
from stream_engine.analyzers.prediction.analyzer import PathPrediction
from stream_engine.analyzers.prediction.scores import read_scores
from stream_engine.analyzers.prediction.semi_lazy import predictor
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.identity import Share
from stream_engine.engine.stages import Shard, join_summaries
from stream_engine.simulation.city import City
from stream_engine.testing import as_json, through_storage
from tests.support.prediction import (
    START_S,
    city_ticks,
    metres,
    pings_of,
    settings_with,
    ticks_of,
)


def last_predictions(rows, settings=None, **options):
    prediction = PathPrediction(settings or validate_settings({}), Selection())
    events = [prediction.advance(tick) for tick in ticks_of([pings_of(rows, **options)])]
    return {event.subject: event for event in events[-1]}


def test_three_shards_give_what_one_does(monkeypatch):
    monkeypatch.setattr(analyzer_module, "PANEL_OBJECTS", 50)
    monkeypatch.setattr(analyzer_module, "_BLOCK_OBJECTS", 16)
    settings = settings_with(explain=True, history_rows=4000)
    only = ("prediction",)
    whole = Shard(settings, Selection(only))
    parts = [Shard(settings, Selection(only, share=Share(index, 3))) for index in range(3)]
    for tick in city_ticks(40):
        expected = as_json(whole.advance(tick))
        assert [line for part in parts for line in as_json(part.advance(tick))] == expected
        joined = join_summaries([part.summary() for part in parts], settings)
        np.testing.assert_equal(joined[PredictedPaths], whole.values[PredictedPaths])
    assert len(expected) > 50
    for part in parts:
        np.testing.assert_equal(part.save(), whole.save())


def test_three_threads_give_what_one_does(monkeypatch):
    def run():
        analyzer = PathPrediction(validate_settings({}), Selection())
        return [as_json(analyzer.advance(tick)) for tick in city_ticks(40)[:25]], analyzer.save()

    expected = run()
    with monkeypatch.context() as patch:
        patch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
        for module in (analyzer_module, predictor):
            patch.setattr(module, "_JOB_OBJECTS", 16)
        patch.setattr(history, "_JOB_ROWS", 100)
        found = run()
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    ("prefixes", "runs", "publishes"),
    [((), True, True), (("incident",), True, False), (("gathering",), False, False)],
)
def test_it_runs_only_for_those_who_need_it(prefixes, runs, publishes):
    shard = Shard(validate_settings({}), Selection(prefixes))
    assert (sum(len(shard.advance(tick)) for tick in city_ticks(40)[:3]) > 0) == publishes
    assert (PredictedPaths in shard.values) == runs


@pytest.mark.parametrize("origin", [(11.0, 48.0), (179.99, 0.0), (30.0, 89.0)])
def test_point_k_is_for_k_ticks_from_now_although_the_last_ping_is_old(origin):
    rows = [("van", 0, 0, 0), ("van", 30, 300, 0), ("parked", 0, 0, 900), ("parked", 180, 0, 900)]
    predictions = last_predictions(rows, origin=origin)
    assert list(predictions) == ["van"]
    event = predictions["van"]
    assert event.time_s == START_S + 180
    expected = [(1800 + 600 * step, 0) for step in range(11)]
    np.testing.assert_allclose(metres(event.data["path"]["coordinates"], origin), expected, atol=2)
    assert len(event.data["radius_m"]) == len(event.data["probability"]) == 11


def test_point_0_is_the_snapshot_position_when_a_later_ping_is_in():
    rows = [("van", -60, 0, -600), ("van", -10, 0, 0), ("van", 10, 200, 0), ("van", 20, 200, 100)]
    path = metres(last_predictions(rows)["van"].data["path"]["coordinates"])
    np.testing.assert_allclose(path[:2], [(100, 0), (200, 500)], atol=1)


def test_held_positions_do_not_teach_that_objects_stand_still():
    rows = [
        (f"cab-{cab}", 67 * cab + second, 10 * second, 0)
        for cab in range(40)
        for second in range(0, 3000, 250)
        if 67 * cab + second <= 2700
    ]
    event = last_predictions(rows)["cab-30"]
    east = metres(event.data["path"]["coordinates"])[:, 0]
    expected = 10 * (event.time_s - START_S - 67 * 30) + 600 * np.arange(11)
    np.testing.assert_allclose(east, expected, rtol=0.03)


def test_it_beats_constant_velocity_in_the_city_with_a_calibrated_radius():
    shard = Shard(validate_settings({}), Selection())
    for tick in city_ticks(90):
        shard.advance(tick)
        probability = shard.summary()["prediction/probability"]
        assert (probability[:, 0] == 1).all()
        assert (np.diff(probability) <= 0).all()
        assert (probability >= 0).all()
    scores = read_scores(shard.values[PredictedPaths])
    assert scores[4].ticks == 5
    assert scores[4].error_m < 0.5 * scores[4].constant_velocity_error_m
    assert all(0.75 <= score.coverage <= 0.85 for score in scores)


@pytest.mark.parametrize(
    ("change", "predicts_alike"),
    [
        ({"prediction": {"horizon_ticks": 3}}, False),
        ({"prediction": {"method": "markov"}}, False),
        ({"prediction": {"history_rows": 5000}}, True),
        ({"snapshot": {"max_gap_s": 120}}, False),
        ({"prediction": {"history_s": 86_400}, "cluster": {"radius_m": 50}}, True),
    ],
)
def test_a_checkpoint_from_other_settings_keeps_what_is_valid(change, predicts_alike):
    saved = Shard(validate_settings({}), Selection())
    *earlier, last = city_ticks(40)[:20]
    for tick in earlier:
        saved.advance(tick)
    restored = Shard(validate_settings(change), Selection())
    restored.restore(through_storage(saved.save()))
    events, expected = restored.advance(last), saved.advance(last)
    assert [event.subject for event in events] == [event.subject for event in expected]
    assert (as_json(events) == as_json(expected)) == predicts_alike


@pytest.mark.parametrize("method", ["semi_lazy", "neighbours", "rmf", "t_patterns", "hybrid"])
@pytest.mark.parametrize(
    ("snapshot", "prediction"),
    [
        ({"interval_s": 5, "lookahead_s": 30}, {"horizon_ticks": 1}),
        ({"interval_s": 120, "max_gap_s": 20}, {"horizon_ticks": 120, "history_rows": 100}),
    ],
)
def test_odd_settings_still_give_finite_paths(method, snapshot, prediction):
    prediction = prediction | {"method": method, "routes": method == "semi_lazy"}
    settings = validate_settings({"snapshot": snapshot, "prediction": prediction})
    city = City(20, duration_s=30 * snapshot["interval_s"], events=False)
    analyzer, count = PathPrediction(settings, Selection()), 0
    for tick in ticks_of(city.batches(), settings):
        count += len(analyzer.advance(tick))
        assert all(column is None or np.isfinite(column).all() for column in analyzer.provide())
    assert count > 100


def test_no_radius_outgrows_the_city_while_the_history_is_young():
    analyzer = PathPrediction(validate_settings({}), Selection())
    for tick in city_ticks(18, 600):
        analyzer.advance(tick)
        assert analyzer.provide().radius_m.max(initial=0) < 25_000
