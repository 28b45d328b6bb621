"""A faulty feed changes no visit and no stop, but pages for none that it has caused."""

import time

import pytest

from tests.alerts.test_objects import ALL, take
from tests.alerts.test_paging import Script
from tests.support.places import circle, sharded_events, zone_file
from tests.support.scenes import as_pings, events_of, place, settings_with

SETTINGS = settings_with(incidents={"zones": zone_file(circle("Yard", 100, max_stay_s=300))})
STAY = ["visit.started", "visit.overstayed", "stop.started"]


def drive(name, from_m, north_m=0, until_s=1800):
    """Eastwards at 10 m/s."""
    return [(name, t, *place(from_m + 10 * t, north_m)) for t in range(0, until_s, 20)]


def park(name, from_s, until_s):
    return [(name, t, *place(t % 7, 0)) for t in range(from_s, until_s, 20)]


def outcome(rows):
    """The doubt of each event that can page, and those that did."""
    events = events_of([as_pings(rows)], SETTINGS, "visit", "stop")
    messages = (event._replace(time_s=int(time.time())).to_json("test") for event in events)
    paged = [
        name for state, name in take(Script(events=ALL), *messages).notices if state == "firing"
    ]
    return [(e.name, e.data.get("doubt")) for e in events if e.name in STAY], paged


def leaping(until_s):
    """It is 3 km from the yard, but says that it is there from second 400."""
    rows = drive("van", -4000, 3000)
    return [(name, t, *(place(0, 0) if 400 <= t < until_s else at)) for name, t, *at in rows]


def test_a_stay_at_a_false_place_is_told_and_pages_nobody():
    assert outcome(leaping(1400)) == ([(name, "misplaced") for name in STAY], [])


def test_nor_does_one_false_ping_between_two_ticks():
    assert outcome(leaping(420)) == ([("visit.started", "stale")], [])


def test_a_frozen_feed_pages_for_no_stop_and_no_overstay():
    rows = [row for van in range(8) for row in drive(f"van-{van}", -6000, 900 * van)]
    frozen = [(n, t, *(place(0, 900 * int(n[-1])) if t > 600 else at)) for n, t, *at in rows]
    doubts, paged = outcome(frozen)
    assert doubts.count(("stop.started", "stale")) == 8
    assert ("visit.overstayed", "stale") in doubts
    assert paged == ["visit.started"]


def test_a_van_with_two_ids_pages_once():
    one = [*drive("a", -6000, until_s=600), *park("a", 600, 1500)]
    doubts, paged = outcome([*one, *(("b", *rest) for _, *rest in one)])
    assert (len(doubts), paged) == (6, STAY)


def test_a_new_id_for_a_van_in_the_yard_is_no_entry():
    doubts, paged = outcome([*park("a", 0, 240), *park("b", 240, 480)])
    assert doubts == [("visit.started", None), ("visit.started", "double")]
    assert paged == ["visit.started"]


def test_a_van_that_enters_as_it_changes_its_id_pages():
    rows = [*drive("a", -6000, until_s=600), *park("b", 600, 800)]
    assert outcome(rows) == ([("visit.started", None)], ["visit.started"])


@pytest.mark.parametrize("only", ["visit", "stop"])
def test_doubts_are_the_same_in_shards_and_after_restarts(only):
    whole = sharded_events(leaping(1400), SETTINGS, only)
    assert sharded_events(leaping(1400), SETTINGS, only, shards=2, restores=True) == whole
