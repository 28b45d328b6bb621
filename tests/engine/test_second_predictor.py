"""A replay gives the same steps when a second process predicts."""

import sys
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

import numba
import polars as pl
import pytest

from stream_engine import replay
from stream_engine.analyzers.prediction.analyzer import PathPrediction
from stream_engine.analyzers.prediction.settings import PredictionSettings
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Analyzer, Declaration, Selection
from stream_engine.core.errors import EngineError
from stream_engine.core.events import json_of
from stream_engine.engine.pipeline import Analysis
from stream_engine.feeds.span import ALWAYS
from stream_engine.runners import HERE, local, open_runner, second_predictor
from stream_engine.runners.runner import Use
from stream_engine.simulation.city import DEFAULT_START_S
from tests.support.everything import everything_on
from tests.support.fleets import BY_FLEET, city_fleet

STEPS_ALONE = 15


@pytest.fixture
def children(monkeypatch):
    """The processes that are started. Each is ready after exactly `STEPS_ALONE` steps."""
    started, polls = [], iter(range(10**9))

    class Started(Future):
        def done(self):
            return next(polls) >= STEPS_ALONE - 1

    class Thread(ThreadPoolExecutor):
        def submit(self, exchange, child, request):
            started.append(child)
            future = Started()
            future.set_result(exchange(child, request))
            return future

    monkeypatch.setattr(second_predictor, "ThreadPoolExecutor", Thread)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    return started


def steps_of(pings, values):
    with open_runner(pings, validate_settings(values), ALWAYS, HERE) as runner:
        for step in runner.steps(Selection(), Use.READ):
            yield list(json_of(step.events, "")), step.facts and step.facts.limits_hit


def test_fleets_that_begin_and_end_on_either_side_of_the_handover(children, monkeypatch):
    pings = pl.concat(
        [
            city_fleet("early", minutes=3),
            city_fleet("long", seed=1, minutes=25),
            city_fleet("late", minutes=5, start_s=DEFAULT_START_S + 900),
        ]
    )
    values = everything_on() | BY_FLEET
    values["prediction"] = values.get("prediction", {}) | {"history_rows": 5000}
    alone = list(steps_of(pings, values))
    assert not children
    assert any(limits_hit and limits_hit["prediction_history_rows"] for _, limits_hit in alone)

    answered_here, answer = [], PathPrediction.answer
    monkeypatch.setattr(PathPrediction, "answer", lambda *a: answered_here.append(1) or answer(*a))
    monkeypatch.setattr(local, "SECOND_PROCESS_PINGS", 0)
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")  # The second process then prints.
    assert list(steps_of(pings, values)) == alone
    assert len(answered_here) <= STEPS_ALONE < len(alone) / 2
    assert [child.returncode is None for child in children] == [False]


@pytest.mark.filterwarnings("ignore::stream_engine.HintWarning")
def test_a_result_in_python_keeps_no_process_once_it_is_read(children, monkeypatch):
    monkeypatch.setattr(local, "SECOND_PROCESS_PINGS", 0)
    result = replay(city_fleet("only", minutes=3), only="prediction")
    assert list(result)
    assert [child.returncode is None for child in children] == [False]


def test_a_killed_process_is_an_error_and_no_hang(children, monkeypatch):
    monkeypatch.setattr(local, "SECOND_PROCESS_PINGS", 0)
    steps = steps_of(city_fleet("only", minutes=20), {})
    next(steps)
    children[0].kill()
    with pytest.raises(EngineError, match="predicts has stopped with status -9"):
        list(steps)


def test_an_interrupt_in_an_analyzer_ends_the_process(children, monkeypatch, tmp_path):
    """A notebook keeps the last error, and all that its frames hold."""

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(local, "SECOND_PROCESS_PINGS", 0)
    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])  # Not text, which imports pass over.
    steps = steps_of(city_fleet("only", minutes=3), {})
    next(steps)
    monkeypatch.setattr(Analysis, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt) as _kept:
        next(steps)
    assert [child.returncode is None for child in children] == [False]


class WithOwnKey(PredictionSettings):
    own_key: int = 0


class WithOwnDefault(PredictionSettings):
    horizon_ticks: int = 3


@pytest.mark.parametrize(("section", "keys"), [(WithOwnKey, {"own_key": 1}), (WithOwnDefault, {})])
def test_settings_that_need_a_users_module_stay_in_one_process(
    children, monkeypatch, section, keys
):
    declared = Declaration(name="own", analyzer=Analyzer, settings=(section,), events=())
    monkeypatch.setitem(sys.modules, section.__name__, SimpleNamespace(DECLARATIONS=[declared]))
    monkeypatch.setattr(local, "SECOND_PROCESS_PINGS", 0)
    values = {"analyzers": [section.__name__], "prediction": keys}
    assert len(list(steps_of(city_fleet("only", minutes=20), values))) > STEPS_ALONE
    assert not children
