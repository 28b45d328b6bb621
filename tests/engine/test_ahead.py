import threading

import numba
import pytest

from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.events import json_of
from stream_engine.engine.pipeline import Engine
from stream_engine.simulation.city import City


@pytest.fixture(scope="module")
def batches():
    """Enough objects for threads to be used."""
    return list(City(1500, duration_s=80 * 60, ping_interval_s=60).batches())


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)


def steps_of(batches):
    return Engine(validate_settings({}), Selection(("gathering", "crowd"))).run(batches)


def test_threads_change_no_event(batches, monkeypatch):
    def run():
        readers = set()
        read = (readers.add(threading.get_ident()) or pings for pings in batches)
        return [list(json_of(step.events, "test")) for step in steps_of(read)], len(readers)

    shared, threads = run()
    assert any(shared)
    assert threads > 1
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    assert run() == (shared, 1)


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
