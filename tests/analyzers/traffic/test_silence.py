"""What looks like a disruption, and is none."""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from itertools import chain
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from stream_engine.analyzers.traffic import silences
from stream_engine.analyzers.traffic.analyzer import TrafficAnalyzer
from stream_engine.analyzers.traffic.history import COLUMNS, History
from stream_engine.core.analyzer import Selection
from stream_engine.core.doubts import Doubt, Doubts
from stream_engine.core.identity import keys_of
from stream_engine.core.pings import Pings
from tests.support.scenes import settings_with
from tests.support.traffic import (
    DAY_S,
    MONDAY_S,
    SIDE_M,
    SPOT,
    Town,
    detour,
    near,
    opened,
    silent,
    thursday,
)

FAULTS = {
    "outage": lambda town: silent(lambda at: np.ones(len(at), bool)),
    "supplier of half the fleet": lambda town: silent(lambda at: np.arange(len(at)) // 12 % 2 == 0),
    "supplier of one street": lambda town: silent(lambda at: town.street == 2),
    "supplier of all but one street": lambda town: silent(lambda at: town.street != 2),
    "small shadow": lambda town: silent(lambda at: near(at, 220)),
    "large shadow": lambda town: silent(lambda at: near(at, 600)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_the_feed_and_its_end(fault):
    analyzer, town = thursday()
    assert not opened(analyzer, town.ticks(70, report=FAULTS[fault](town)))
    assert not opened(analyzer, town.ticks(30))
    assert opened(analyzer, town.ticks(20, report=detour))


def test_a_shadow_over_the_dead_end_of_a_street():
    """Those who go in come out the same way, so no line between their pings crosses it."""
    analyzer, town = thursday()
    dead_end = silent(lambda at: near(at, 450, (SIDE_M, SPOT[1])))
    assert not opened(analyzer, town.ticks(70, report=dead_end))


@pytest.mark.parametrize("with_paths", [False, True])
def test_predicted_paths_show_a_shadow_whose_edge_does_not(monkeypatch, with_paths):
    monkeypatch.setattr(silences, "_EDGE_SCORE", np.inf)
    (analyzer, town), found = thursday(), []
    dead_end = silent(lambda at: near(at, 450, (SIDE_M, SPOT[1])))
    (everyone,) = town.ticks(1)
    analyzer.observe(everyone)
    for tick in chain(town.ticks(20), town.ticks(70, report=dead_end), town.ticks(20)):
        found += analyzer.observe(tick, town.paths(everyone) if with_paths else None)
    assert bool(found) != with_paths


def test_the_usual_keeps_local_time_when_the_clocks_change():
    sunday = datetime(2026, 10, 25, 8, tzinfo=ZoneInfo("Europe/Berlin"))
    history, hour = History(100.0, 28, sunday.tzinfo, Counter()), int(sunday.timestamp()) // 3600
    for before in range(1, 60):
        history.store(hour - before, np.zeros(1, np.uint64), np.ones((1, COLUMNS)))
    assert history.same_time_on_other_days(hour) == {1: hour - 25, 2: hour - 49}


@pytest.mark.parametrize("error_m", [40, 90])
def test_parked_objects_with_poor_fixes_are_no_traffic_that_could_stop(error_m):
    analyzer, town = TrafficAnalyzer(settings_with(), Selection()), Town(objects=340)
    random, yard = np.random.default_rng(0), SPOT + 250

    def parked(at):
        return np.vstack((at[:300], random.normal(yard, error_m, (40, 2))))

    assert not opened(analyzer, town.ticks(70, report=parked))
    assert not opened(analyzer, town.ticks(30))


def test_a_frozen_supplier_that_is_a_small_part_of_the_fleet():
    """Its objects alone serve one street, and a yard holds the rest of the fleet."""
    analyzer, town = thursday()
    yard = Pings.of(np.arange(1000, 3000).astype("S"), 0, 0.0, 0.0)
    keys = np.sort(keys_of(np.flatnonzero(town.street == 2).astype("S")))

    def ticks(minutes, doubts):
        for tick in town.ticks(minutes):
            pings = Pings.concat(
                [tick.pings, replace(yard, time_us=yard.time_us + tick.time_s * 10**6)]
            )
            yield replace(tick, pings=pings[np.argsort(pings.key)], doubts=doubts)

    assert not opened(analyzer, ticks(5, Doubts()))
    assert not opened(analyzer, ticks(70, Doubts(keys, np.full(len(keys), Doubt.STALE, np.uint8))))


def test_a_shift_change():
    analyzer, town = thursday()
    for gone in range(10, 250, 10):
        report = silent(lambda at, gone=gone: np.arange(len(at)) < gone)
        assert not opened(analyzer, town.ticks(1, report=report))
    town.first_id = 1000
    assert not opened(analyzer, town.ticks(60))


def test_a_whole_town_that_slows_down():
    analyzer, town = thursday()
    assert not opened(analyzer, town.ticks(60, speed=lambda at: 0.45))


def test_an_outage_is_not_learned_as_an_empty_town():
    analyzer = TrafficAnalyzer(settings_with(), Selection())
    for day in range(3):
        town = Town(MONDAY_S + day * DAY_S)
        opened(analyzer, town.ticks(5))
        opened(analyzer, town.ticks(170, report=FAULTS["outage"](town)))
    assert not opened(analyzer, Town(MONDAY_S + 3 * DAY_S).ticks(170))


@pytest.mark.parametrize("timezone", [None, "Europe/Berlin"])
def test_a_holiday_is_judged_like_a_weekend(timezone):
    def day(number, is_off):
        town = Town(MONDAY_S + number * DAY_S)
        if is_off:  # Those of one street go to another.
            town.street[town.street == 2] = 4
        return town

    analyzer = TrafficAnalyzer(settings_with(incidents={"timezone": timezone}), Selection())
    for number in range(2, 7):
        opened(analyzer, day(number, is_off=number >= 5).ticks(179))
    analyzer.finish()
    assert not opened(analyzer, day(7, is_off=True).ticks(179))
    assert not opened(analyzer, day(8, is_off=False).ticks(179))
