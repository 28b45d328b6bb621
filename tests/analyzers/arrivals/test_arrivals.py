import numpy as np
import pytest

from stream_engine.analyzers.arrivals import DECLARATIONS, estimates
from stream_engine.analyzers.prediction import analyzer as prediction
from stream_engine.analyzers.prediction.values import References
from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import InputError
from stream_engine.core.events import json_of
from stream_engine.engine.hints import switched_off
from stream_engine.engine.pipeline import Engine
from stream_engine.engine.stages import Shard
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.evaluation.arrivals import SCORED_EVENTS, ArrivalScorer
from stream_engine.testing import StateContract, as_json, through_storage
from tests.support.arrivals import HEADWAY_S, STOP_M, bus, buses, line_settings, stop
from tests.support.places import seconds, sharded_events
from tests.support.scenes import HOME, as_pings, events_of

LAST = 8
"""The bus that the tests watch, after eight that teach."""
ENTRY_S = LAST * HEADWAY_S + 993
CLOCK = [("clock", second, 0, 1) for second in range(0, 6000, 60)]
"""Keeps the ticks coming."""


def story(rows, settings=None, subject=f"bus-{LAST}"):
    events = events_of([as_pings(rows)], settings or line_settings(), "arrival", "visit.started")
    return [event for event in events if event.subject == subject]


def names(events):
    return [event.name for event in events]


@pytest.mark.parametrize("origin", [HOME, (179.95, -45.0), (30.0, 89.9)])
def test_a_punctual_bus_is_announced_early_and_its_visit_fulfils_that(origin):
    *told, visit = story(buses(LAST + 1, origin=origin), line_settings(stop(origin=origin)))
    assert (visit.name, seconds(visit.data["start"])) == ("visit.started", ENTRY_S)
    assert set(names(told)) == {"arrival.expected"}
    assert ENTRY_S - told[0].time_s >= 15 * 60
    assert len(told) <= 5
    for event in told:
        earliest, expected, latest = (
            seconds(event.data[name]) for name in ("earliest", "expected_time", "latest")
        )
        assert event.time_s < earliest <= expected <= latest
        assert earliest <= ENTRY_S <= latest
        assert -90 <= expected - ENTRY_S <= 0
        assert event.data["probability"] > 0.8


def test_the_first_bus_has_nothing_to_go_by():
    assert names(story(buses(2), subject="bus-0")) == ["visit.started"]


def test_a_delay_moves_the_time():
    delayed = bus(LAST, (0, 0, 0), (300, 3000, 0), (700, 4000, 0), (1500, 12_000, 0))
    first, *_, last, visit = story(buses(LAST) + delayed)
    assert seconds(visit.data["start"]) == ENTRY_S + 300
    assert seconds(first.data["expected_time"]) == pytest.approx(ENTRY_S, abs=90)
    assert seconds(last.data["expected_time"]) == pytest.approx(ENTRY_S + 300, abs=30)


@pytest.mark.parametrize(
    ("waypoints", "clock", "reason"),
    [
        ([(400, 4000, 0), (1500, 4000, 11_000)], CLOCK, "unlikely"),
        ([(400, 4000, 0), (3000, 4000, 0)], CLOCK, "unlikely"),
        ([(400, 4000, 0)], CLOCK, "silence"),
        ([(930, 9300, 0)], [], "end_of_input"),
    ],
)
def test_an_arrival_that_will_not_come_is_cancelled_once(waypoints, clock, reason):
    *told, last = story(buses(LAST) + bus(LAST, (0, 0, 0), *waypoints) + clock)
    assert set(names(told)) == {"arrival.expected"}
    assert (last.name, last.data) == ("arrival.cancelled", {"zone": "Central", "reason": reason})


def test_a_visit_after_the_last_tick_of_a_file_fulfils_its_arrival():
    late = bus(LAST, (0, 0, 0), (1020, 9900, 0), (1030, 10_000, 0))
    rows = buses(LAST) + late
    assert names(story(rows, line_settings(snapshot={"lookahead_s": 0})))[-2:] == [
        "arrival.expected",
        "visit.started",
    ]


def test_a_bus_that_waits_at_its_terminus_is_expected_while_it_stands():
    layover = [(0, -3000, 0), (300, 0, 0), (1200, 0, 0), (1700, 5000, 0)]
    first, *_, visit = story(buses(LAST + 1, *layover), line_settings(stop(east_m=4000)))
    start_s = seconds(visit.data["start"])
    assert 500 < first.time_s - LAST * HEADWAY_S < 800
    assert seconds(first.data["expected_time"]) == pytest.approx(start_s, abs=90)


def test_a_bus_that_has_passed_is_expected_again_only_for_its_way_back():
    there_and_back = [(0, 0, 0), (600, 6000, 0), (1200, 0, 0)]
    events = story(buses(LAST + 1, *there_and_back), line_settings(stop(east_m=3000)))
    there, back = (at for at, name in enumerate(names(events)) if name == "visit.started")
    times_s = [seconds(event.data["expected_time"]) for event in events[there + 1 : back]]
    assert times_s
    assert times_s == pytest.approx([seconds(events[back].data["start"])] * len(times_s), abs=60)
    assert back == len(events) - 1


def test_zones_of_one_name_are_one_and_others_get_no_arrivals():
    zones = stop(), stop(east_m=-5000), stop("Market", 5000, arrivals=False)
    rows, only = as_pings(buses(LAST + 1)), "arrival"
    expected = events_of([rows], line_settings(), only)
    assert events_of([rows], line_settings(*zones), only) == expected != []


def uneven_line(count, seed=0, ping_s=30):
    """A third of the buses turn off, and each drives at its own pace."""
    rng = np.random.default_rng(seed)
    rows = []
    for number in range(count):
        times_s = np.cumsum([0, *rng.normal(200, 30, 6)])
        north_m = np.array([0, 0, 0, 0, 0, 2000, 4000]) * (rng.random() < 1 / 3)
        ways = zip(times_s, np.arange(7) * 2000, north_m, strict=True)
        rows += bus(number, *ways, ping_s=ping_s)
    return rows


def test_the_interval_calibrates_itself():
    settings = line_settings(*(stop(f"Stop {km}", 1000 * km, radius_m=250) for km in range(2, 8)))
    shard, scorer = Shard(settings, SCORED_EVENTS), ArrivalScorer(settings)
    for tick in TickBuilder(settings).ticks_of([as_pings(uneven_line(80, ping_s=7))]):
        scorer.observe(tick, shard.advance(tick), scored=tick.time_s > 30 * HEADWAY_S)
    scores = scorer.scores()
    assert 0.72 <= scores["coverage"] <= 0.88
    assert scores["came"] > 0.95


def test_the_expected_time_lies_in_its_interval():
    settings = line_settings(stop(radius_m=250))
    events = events_of([as_pings(uneven_line(14))], settings, "arrival.expected")
    assert events
    for data in (event.data for event in events):
        assert data["earliest"] <= data["expected_time"] <= data["latest"]


def test_asking_for_arrivals_where_no_zone_does_gives_a_hint():
    hints = switched_off(line_settings(stop(arrivals=False)), Selection(("arrival",)))
    assert list(hints) == ["No arrival was looked for. Nothing in incidents.zones asks for it."]


def test_shards_change_nothing_in_a_fleet_larger_than_the_panel(monkeypatch):
    monkeypatch.setattr(prediction, "PANEL_OBJECTS", 2)
    monkeypatch.setattr(estimates, "_BLOCK_OBJECTS", 3)
    layover = [(0, -1000, 0), (100, 0, 0), (500, 0, 0), (1600, 11_000, 0)]
    rows = uneven_line(14) + [(f"{name}b", *rest) for name, *rest in buses(8, *layover, ping_s=30)]
    settings = line_settings(stop(radius_m=250), stop("Market", 5000, radius_m=250))
    expected = as_json(sharded_events(rows, settings, "arrival"))
    assert len(expected) > 50
    assert sorted(as_json(sharded_events(rows, settings, "arrival", 3))) == sorted(expected)


def test_paths_are_the_same_with_arrivals_and_nothing_is_lent_without():
    def run(zone):
        steps = list(Engine(line_settings(zone), Selection()).run([as_pings(uneven_line(6))]))
        paths = [event for step in steps for event in step.events if event.name == "prediction"]
        return paths, References in steps[0].values

    paths, is_lent = run(stop())
    assert is_lent
    assert run(stop(arrivals=False)) == (paths, False)


def test_events_are_written_as_they_are_read():
    settings = line_settings(stop('Gare "Nord" 100% é'))
    for step in Engine(settings, Selection(("arrival",))).run([as_pings(uneven_line(6))]):
        assert list(json_of(step.events, "test")) == as_json(step.events)


@pytest.mark.parametrize(
    ("section", "need"),
    [
        ({"enabled": False}, "prediction.enabled = true"),
        ({"method": "constant_velocity"}, "prediction.method = semi_lazy"),
    ],
)
def test_without_references_it_says_what_is_needed(section, need):
    with pytest.raises(InputError, match=f"asks for arrivals, which need {need}"):
        Shard(line_settings(prediction=section), Selection())
    Shard(line_settings(stop(arrivals=False), prediction=section), Selection())


def test_too_many_zones_ahead_are_counted():
    zones = [stop(f"Stop {number}", 5000 + 10 * number) for number in range(300)]
    engine = Engine(line_settings(*zones), Selection(("arrival.expected",)))
    steps = engine.run([as_pings(buses(5))])
    told = [event.time_s for step in steps for event in step.events if event.subject == "bus-4"]
    assert engine.limits_hit["arrival.zones"]
    assert told.count(told[0]) == estimates.MAX_ZONES_AHEAD


def after_a_restart(*zones):
    """The warnings, and the events of arrivals from then on."""
    settings, restart_s = line_settings(stop(), stop("Market", 9000)), LAST * HEADWAY_S + 300
    before, after = (Shard(each, SCORED_EVENTS) for each in (settings, line_settings(*zones)))
    ticks = list(TickBuilder(settings).ticks_of([as_pings(buses(2 * LAST))]))
    for tick in ticks[: restart_s // 60]:
        before.advance(tick)
    warnings = after.restore(through_storage(before.save()))
    again = Shard(line_settings(*zones), SCORED_EVENTS)
    again.restore(through_storage(after.save()))
    events = [event for tick in ticks[restart_s // 60 :] for event in again.advance(tick)]
    return warnings, [event for event in events if event.name.startswith("arrival")]


def test_a_changed_zones_file_costs_only_the_zones_that_changed():
    def at(zone, events):
        return [event for event in events if event.data["zone"] == zone]

    _, unchanged = after_a_restart(stop(), stop("Market", 9000))
    warnings, events = after_a_restart(stop("Added", 4000), stop())
    assert warnings == []
    assert {event.subject for event in at("Central", events)} == {
        event.subject for event in at("Central", unchanged)
    }
    assert {event.data.get("reason") for event in at("Market", events)} == {"zone_removed"}
    # The many buses that passed before it was a zone do not count against it.
    assert f"bus-{LAST + 3}" in {event.subject for event in at("Added", events)}

    warnings, events = after_a_restart(stop(), stop("Market", -9000))
    assert ["new shape" in warning for warning in warnings] == [True]
    assert set(names(at("Market", events))) == {"arrival.cancelled"}


class TestState(StateContract):
    settings = line_settings(
        stop(radius_m=250), stop("Market", STOP_M / 2, radius_m=250), prediction={"history_s": 1500}
    )

    def make(self):
        return DECLARATIONS[0].analyzer(self.settings, Selection())

    def inputs(self):
        steps = Engine(self.settings, Selection(("arrival",))).run([as_pings(uneven_line(24))])
        return (tuple(map(step.values.get, DECLARATIONS[0].needs)) for step in steps if step.tick)
