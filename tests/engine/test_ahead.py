import threading

import numba
import pytest

from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.events import json_of
from stream_engine.engine import ahead
from stream_engine.engine.pipeline import Engine
from stream_engine.simulation.city import City


@pytest.fixture(scope="module")
def batches():
    return list(City(600, duration_s=80 * 60, ping_interval_s=60).batches())


@pytest.fixture(autouse=True, params=["_MIDDLING_ROWS", "_LARGE_ROWS"])
def second_core(request, monkeypatch):
    """It clusters these small ticks, or it builds them."""
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    monkeypatch.setattr(ahead, request.param, 1)


def steps_of(batches):
    return Engine(validate_settings({}), Selection(("gathering", "crowd"))).run(batches)


def test_threads_change_no_event(batches, monkeypatch):
    def run():
        before, events, threads = set(threading.enumerate()), [], set()
        for step in steps_of(batches):
            events.append(list(json_of(step.events, "test")))
            threads |= set(threading.enumerate()) - before
        return events, len(threads)

    shared, threads = run()
    assert any(shared)
    assert threads == 1
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    assert run() == (shared, 0)


def test_an_error_in_the_input_reaches_the_caller(batches):
    def failing():
        yield from batches[:60]
        raise OSError("The disk is gone.")

    with pytest.raises(OSError, match="disk"):
        list(steps_of(failing()))


def test_a_caller_that_stops_leaves_no_thread_and_the_rest_unread(batches):
    before, unread = set(threading.enumerate()), iter(batches)
    steps = steps_of(unread)
    next(steps)
    steps.close()
    assert set(threading.enumerate()) <= before
    assert list(unread)
