import pytest

from stream_engine.analyzers.places import stops
from stream_engine.api import replay
from tests.support import place_twins
from tests.support.data import real_file
from tests.support.places import circle, seconds, settings_for, sharded_events, wanderers
from tests.support.scenes import HOME, PLACES, as_pings, events_of, place

RULES = {"radius_m": 60, "min_s": 90, "max_gap_s": 200}


def spans(events):
    ended = ((event.subject, event.data) for event in events if event.name == "stop.ended")
    return sorted((id, seconds(d["start"]), seconds(d["end"]), d["reason"]) for id, d in ended)


@pytest.mark.parametrize("seed", range(len(PLACES)))
def test_stops_equal_their_twin_anywhere_and_in_any_shards(seed):
    rows = wanderers(seed, PLACES[seed], objects=12, pings=40)
    expected = place_twins.stops(rows, **RULES)
    assert {stop[3] for stop in expected} >= {"left", "silence"}
    for shards, interval_s in ((1, 60), (3, 7), (2, 1000)):
        settings = settings_for(stop=RULES, snapshot={"interval_s": interval_s, "max_gap_s": 20})
        events = sharded_events(rows, settings, "stop", shards, restores=shards == 2)
        assert spans(events) == expected
        starts = [(e.subject, seconds(e.data["start"])) for e in events if e.name == "stop.started"]
        assert sorted(starts) == [stop[:2] for stop in expected]


def test_a_stop_is_told_as_soon_as_it_has_lasted_with_its_centre_and_smallest_zone():
    rows = [("van", minute * 60, *place(40 * (minute % 2), 0)) for minute in range(12)]
    rows.append(("van", 720, *place(101, 0)))
    settings = settings_for(circle("Town", 5000), circle("Yard", 50), circle("Gate", 10))
    started, ended = events_of([as_pings(rows)], settings, "stop")
    assert (started.name, started.time_s, ended.time_s) == ("stop.started", 600, 720)
    assert ended.data == {
        "start": "1970-01-01T00:00:00Z",
        "center": pytest.approx(place(20, 0), abs=1e-6),
        "zone": "Yard",
        "end": "1970-01-01T00:11:00Z",
        "dwell_s": 660,
        "reason": "left",
    }


@pytest.mark.parametrize("first_s", [0, 100])
def test_pings_after_the_last_tick_count(first_s):
    rows = [("ship", time_s, *HOME) for time_s in (first_s, 3000)]
    settings = settings_for(snapshot={"interval_s": 3600})
    events = events_of([as_pings(rows)], settings, "stop.ended")
    assert spans(events) == [("ship", first_s, 3000, "end_of_input")]


def test_at_the_limit_the_longest_silent_end_whatever_the_shards(monkeypatch):
    monkeypatch.setattr(stops, "MAX_RUNS_PER_BUCKET", 2)
    rows = [(name, name * 5 + wait_s, *HOME) for name in range(300) for wait_s in (0, 10)]
    settings = settings_for(stop={"min_s": 10})
    one, three = (spans(sharded_events(rows, settings, "stop", shards)) for shards in (1, 3))
    assert one == three
    assert 100 < sum(stop[3] == "end_of_input" for stop in one) <= 2 * 64


def test_ship_235_rides_at_anchor_and_then_has_one_stop_in_the_suez_canal():
    file = real_file("data/raw/suez_ever_given_boat-positions.csv")
    ended = [e["data"] for e in replay(file, only="stop.ended") if e["subject"] == "235"]
    assert [(each["start"], each["end"], each["reason"]) for each in ended] == [
        ("2021-03-22T22:56:00Z", "2021-03-23T00:21:00Z", "left"),
        ("2021-03-23T05:47:00Z", "2021-03-24T12:52:00Z", "end_of_input"),
    ]
