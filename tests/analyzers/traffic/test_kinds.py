import numpy as np
import pytest

from stream_engine.analyzers.traffic.analyzer import TrafficAnalyzer
from stream_engine.core.analyzer import Selection
from stream_engine.core.geo.sphere import distances_m
from tests.support.scenes import HOME, PLACES, settings_with
from tests.support.traffic import (
    DAY_S,
    MONDAY_S,
    SPOT,
    Town,
    crawl,
    detour,
    near,
    opened,
    thursday,
    xyz_of,
)


def away_m(disruption, origin=HOME):
    return distances_m(disruption.peak_xyz, xyz_of(SPOT, origin))


def visitors(at):
    """Those beyond the usual 300 call at the spot, a few at a time."""
    extra = np.arange(len(at)) >= 300
    return np.where((extra & near(at, 900))[:, None], SPOT + (at - SPOT) / 9 + (0, 220), at)


@pytest.mark.parametrize("origin", PLACES[:4])
def test_a_closed_street_and_its_detour_are_one_disruption(origin):
    analyzer, town = thursday(origin)
    start_s = town.time_s
    (first,) = opened(analyzer, town.ticks(45, report=detour))
    assert first.last_seen_s - start_s <= 15 * 60
    assert abs(first.start_s - start_s) <= 5 * 60

    (last,) = analyzer.observe(next(town.ticks(1, report=detour)))
    assert (last.id, last.kinds) == (first.id, ("closure", "surge"))
    assert away_m(last, origin) < 220
    assert last.score > first.score >= 1
    assert last.seen < last.expected / 5
    assert last.summary.endswith(f"against about {last.expected} usually, with a surge nearby.")


def test_a_closure_is_found_on_the_first_day():
    analyzer, town = TrafficAnalyzer(settings_with(), Selection()), Town()
    assert not opened(analyzer, town.ticks(60))
    (closure,) = opened(analyzer, town.ticks(30, report=detour))
    assert closure.kind == "closure"


def test_a_closure_ends():
    def by_the_next_street(at):
        return at + np.outer(near(at, 220), (0, 500))

    analyzer, town = thursday()
    (closure,) = opened(analyzer, town.ticks(30, report=by_the_next_street))
    assert [each.id for each in opened(analyzer, town.ticks(100))] == [closure.id]
    assert analyzer.observe(next(town.ticks(1))) == []


def test_a_surge():
    analyzer, town = thursday(objects=340)
    (surge,) = opened(analyzer, town.ticks(30, report=visitors))
    assert surge.kind == "surge"
    assert away_m(surge) < 400
    assert surge.seen > 2 * surge.expected


def test_a_slowdown():
    analyzer, town = thursday()
    start_s = town.time_s
    (slowdown,) = opened(analyzer, town.ticks(30, speed=crawl))
    assert slowdown.kind == "slowdown"
    assert away_m(slowdown) < 300
    assert slowdown.last_seen_s - start_s <= 15 * 60


def test_predicted_paths_bring_a_slowdown_forward():
    def delay_ticks(with_paths):
        analyzer, town = TrafficAnalyzer(settings_with(), Selection()), Town(objects=120)
        for minute in range(120):
            (tick,) = town.ticks(1, speed=crawl if minute >= 60 else lambda at: 1)
            if analyzer.observe(tick, town.paths(tick) if with_paths else None):
                return minute - 60
        return np.inf

    assert 0 <= delay_ticks(True) < delay_ticks(False) < np.inf


def stands_at(spot, row=2):
    return lambda at: np.where((np.arange(len(at)) == row)[:, None], spot, at)


def watched_for_a_day(report_of_hour=lambda hour: lambda at: at, hours=14):
    analyzer, town = TrafficAnalyzer(settings_with(), Selection()), Town(objects=60)
    for hour in range(hours):
        opened(analyzer, town.ticks(60, report=report_of_hour(hour)))
    return analyzer, town


def test_a_stall_lasts_while_the_object_stands():
    analyzer, town = watched_for_a_day()
    start_s = town.time_s + 60
    (stall,) = opened(analyzer, town.ticks(120, report=stands_at(SPOT)))
    assert (stall.kind, stall.start_s, stall.last_seen_s) == ("stall", start_s, start_s + 600)
    assert away_m(stall) < 100
    assert stall.summary.startswith("An object has stood for 10 minutes")
    opened(analyzer, town.ticks(31))
    assert analyzer.observe(next(town.ticks(1))) == []


def test_a_stall_counts_those_that_stand_behind_the_first():
    analyzer, town = watched_for_a_day(hours=26)

    def queue(at):
        return stands_at(SPOT - (400, 0), row=14)(stands_at(SPOT)(at))

    (stall,) = opened(analyzer, town.ticks(15, report=queue))
    assert stall.summary.startswith("2 objects have stood for up to 10 minutes")
    assert len(set(stall.standing)) == 2


def test_no_stall_in_a_fleet_that_parks_anywhere():
    analyzer, town = watched_for_a_day(lambda hour: stands_at((hour * 200, 250)))
    assert not opened(analyzer, town.ticks(30, report=stands_at(SPOT)))


def test_an_event_is_not_normal_the_next_day():
    analyzer, town = thursday()
    opened(analyzer, town.ticks(149, report=detour))
    friday = Town(MONDAY_S + 4 * DAY_S)
    assert not opened(analyzer, friday.ticks(30))
    assert len(opened(analyzer, friday.ticks(30, report=detour))) == 1


def test_disruptions_merge_into_the_older_when_one_joins_them():
    analyzer, town = thursday()

    def crawl_at(*easts_m):
        spots = [(east_m, SPOT[1]) for east_m in easts_m]
        return lambda at: np.where(np.any([near(at, 300, spot) for spot in spots], 0), 0.2, 1)

    (west,) = opened(analyzer, town.ticks(15, speed=crawl_at(500)))
    _, east = opened(analyzer, town.ticks(15, speed=crawl_at(500, 2500)))
    opened(analyzer, town.ticks(30, speed=crawl_at(500, 1100, 1800, 2500)))
    (joined,) = analyzer.observe(next(town.ticks(1)))
    assert (joined.id, joined.merged_from) == (west.id, (east.id,))


def test_a_slowdown_takes_longer_where_the_usual_is_of_other_hours():
    def delay_s(watched_minutes):
        analyzer, town = TrafficAnalyzer(settings_with(), Selection()), Town(objects=120)
        assert not opened(analyzer, town.ticks(watched_minutes))
        start_s = town.time_s
        (slowdown,) = opened(analyzer, town.ticks(50, speed=crawl))
        return slowdown.last_seen_s - start_s

    assert delay_s(120) < delay_s(300)
