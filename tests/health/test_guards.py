"""A broken feed opens no incident, costs no true one, and is named."""

import math
import random

import numpy as np
import pytest

from stream_engine.core.analyzer import Selection
from stream_engine.core.rejects import Reason
from stream_engine.engine.diagnosis import diagnose
from stream_engine.engine.pipeline import Engine
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.feeds.files import open_files
from stream_engine.testing import through_storage
from tests.support import faulty_feeds as feeds
from tests.support.data import real_file
from tests.support.faulty_feeds import ELSEWHERE, MEMBERS, in_degrees, is_among, pings_in, town
from tests.support.scenes import HOME, as_pings, place, settings_with
from tests.support.twins import distance_m


def run(rows, **sections):
    """The (metres from the true gathering, peak size) of each incident, and the faults."""
    engine = Engine(
        settings_with(prediction={"enabled": False}, **sections), Selection(("incident",))
    )
    events = [event for step in engine.run([pings_in(rows)]) for event in step.events]
    ended = [
        e.data for e in events if e.name == "incident.ended" and e.data["reason"] != "withdrawn"
    ]
    incidents = sorted((round(distance_m(d["center"], HOME), -2), d["peak_size"]) for d in ended)
    return incidents, {problem.fault: problem.objects for problem in engine.health()}


def spoofed(name, s):
    angle = s / 40 + int(name[3:])
    return 30_000 + 120 * math.cos(angle), 120 * math.sin(angle)


def is_supplied(name):
    return name.startswith("bus") or is_among(name, "car", 8)


def doubled(rows):
    return rows + [(f"tracker-{name}", s + 2, *at) for name, s, *at in rows]


def with_crawlers(step_degrees):
    """So many slow cars that some grid points hold a crowd."""
    rng = random.Random(2)
    starts = [
        (rng.uniform(2000, 6000), rng.uniform(2000, 6000), rng.random() * 7) for _ in range(300)
    ]
    rows = [
        (f"car{100 + n}", s, east + 1.2 * s * math.cos(way), north + 1.2 * s * math.sin(way))
        for n, (east, north, way) in enumerate(starts)
        for s in range(n % 60, feeds.END_S, 60)
    ]
    return feeds.on_grid(in_degrees(town() + rows), step_degrees)


BROKEN = {
    "a default far away": (
        lambda: in_degrees(feeds.moved(town(), lambda *_: (4e6, 0))),
        {"false_place": 14},
    ),
    "a default in town": (
        lambda: in_degrees(feeds.moved(town(step_s=60), lambda *_: ELSEWHERE)),
        {"false_place": 14},
    ),
    "a spoofed circle": (
        lambda: in_degrees(feeds.moved(town(step_s=60), spoofed)),
        {"false_place": 14},
    ),
    "a frozen feed": (
        lambda: in_degrees(feeds.frozen(town() + feeds.passing_buses(), lambda _: True)),
        {"frozen": 61},
    ),
    "one frozen supplier": (
        lambda: in_degrees(feeds.frozen(town() + feeds.passing_buses(), is_supplied)),
        {"frozen": 20},
    ),
    "ids that change together": (
        lambda: in_degrees(town() + feeds.renamed(feeds.parked("bike", 7), 240)),
        {"changing_ids": 7},
    ),
    "ids that change in turn": (
        lambda: in_degrees(town() + feeds.renamed(feeds.parked("bike", 7, 60), 420, True)),
        {"changing_ids": 7},
    ),
    "two ids at once": (
        lambda: in_degrees(town() + doubled(feeds.parked("van", 7))),
        {"double_ids": 7},
    ),
    "a swapped depot": (
        lambda: (
            in_degrees(town()) + [(*r[:2], r[3], r[2]) for r in in_degrees(feeds.parked("v", 12))]
        ),
        {"swapped": 12},
    ),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_only_the_true_gathering_is_an_incident(fault):
    make_rows, faults = BROKEN[fault]
    assert run(make_rows()) == ([(0, MEMBERS)], faults)


@pytest.mark.parametrize("step_degrees", [0.01, 1 / 60, 0.0439453125])
def test_a_grid_gathers_nobody(step_degrees):
    incidents, faults = run(with_crawlers(step_degrees))
    assert incidents == [(0, MEMBERS)]
    assert list(faults) == ["coarse"]
    assert faults["coarse"] > 250


@pytest.mark.parametrize("is_staggered", [False, True])
def test_a_true_gathering_is_counted_once_while_all_ids_change(is_staggered):
    incidents, faults = run(in_degrees(feeds.renamed(town(), 300, is_staggered)))
    assert (incidents, list(faults)) == ([(0, MEMBERS)], ["changing_ids"])


def drive_to_one_coordinate():
    east, north = ELSEWHERE
    return [
        (f"pallet{n}", s, east + 8 * max(600 - s, 0) * math.cos(n), north + 8 * max(600 - s, 0))
        for n in range(15)
        for s in range(n, feeds.END_S, 30)
    ]


def share_one_receiver():
    return [(f"tag{n}", *rest) for _, *rest in feeds.parked("", 1) for n in range(15)]


@pytest.mark.parametrize(
    "make_rows",
    [
        lambda: feeds.parked("pallet", 15, noise_m=0, spread_m=0),
        lambda: feeds.parked("ship", 15, step_s=180, noise_m=0),
        drive_to_one_coordinate,
        share_one_receiver,
    ],
)
def test_objects_that_truly_stand_still_or_share_a_coordinate_gather(make_rows):
    assert run(in_degrees(town() + make_rows())) == (
        [(0, MEMBERS), (4300, pytest.approx(15, abs=1))],
        {},
    )


def test_objects_whose_first_fixes_are_a_default_still_gather():
    rows = [(n, s, 4e6, 0) if s < 300 else (n, s, *at) for n, s, *at in feeds.parked("van", 15)]
    assert run(in_degrees(town() + rows))[0] == [(0, MEMBERS), (4300, pytest.approx(15, abs=1))]


def test_a_stadium_that_fills_with_new_phones_is_counted_whole():
    rng = np.random.default_rng(3)
    first_s, spots = rng.integers(0, 240, 20_000), rng.uniform(-2.5, 2.5, (20_000, 2)) / 1e5 + HOME
    rows = [
        (phone, feeds.START_S + s, lon, lat)
        for phone, (since_s, (lon, lat)) in enumerate(zip(first_s, spots.tolist(), strict=True))
        for s in range(since_s, 1000, 120)
    ]
    assert run(rows) == ([(0, 20_000)], {})


def test_a_vehicle_under_two_ids_is_no_pair():
    rows = in_degrees(doubled([row for row in town() if row[0] == "car0"]))
    assert run(rows, convoy={"enabled": True, "min_objects": 2, "open_incidents": True})[0] == []


def test_patterns_keep_every_accepted_ping():
    pings = pings_in(BROKEN["a default far away"][0]())
    steps = Engine(settings_with(), Selection(("gathering.closed",))).run([pings])
    sizes = [event.data["peak_size"] for step in steps for event in step.events]
    assert sorted(sizes) == [MEMBERS, 14]


def test_other_positions_at_one_id_and_time_are_conflicts():
    rows = [("a", 0, *place(east_m, 0)) for east_m in (5000, 0, 0, 90, 110)]
    builder = TickBuilder(settings_with())
    list(builder.ticks_of([as_pings(rows)]))
    rejects = builder.take_rejects()
    assert (builder.accepted, builder.duplicates) == (1, 2)
    assert (rejects.counts(), rejects.offset.tolist()) == ({Reason.CONFLICT: 2}, [0, 4])


@pytest.mark.parametrize(
    "fault", ["a default in town", "one frozen supplier", "ids that change in turn"]
)
def test_a_restart_at_any_tick_changes_no_doubt(fault):
    pings, settings = pings_in(BROKEN[fault][0]()), settings_with()
    expected = list(TickBuilder(settings).ticks_of([pings]))
    assert any(len(tick.doubts.key) for tick in expected)
    builder = TickBuilder(settings)
    builder.add(pings)
    for tick in expected:
        (resumed,) = builder.close_through(tick.time_s * 10**6)
        np.testing.assert_equal(resumed.restore(resumed.save()).doubts, tick.doubts)
        builder.take_rejects()
        state, builder = through_storage(builder.save()), TickBuilder(settings)
        builder.restore(state)


@pytest.mark.parametrize(
    "name",
    [
        "cabspotting_sf/2008-05-20.csv.gz",
        "flights_switzerland/2018-08-01.csv.gz",
    ],
)
def test_a_healthy_real_feed_has_no_fault(name):
    settings = settings_with()
    builder = TickBuilder(settings)
    with open_files([real_file(f"data/{name}")], settings.input) as feed:
        assert sum(1 for _ in builder.ticks_of(feed.batches())) > 1000
    assert diagnose(builder.monitor.worst, settings) == []
