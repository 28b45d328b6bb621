"""Zones over their capacity. Times are minutes, and the zone has a radius of 300 m."""

from dataclasses import replace

import numpy as np
import pytest

from stream_engine.alerts.incident_event import as_incident_event
from stream_engine.alerts.state import Notice, Page
from stream_engine.alerts.wording import summary
from stream_engine.analyzers.traffic.disruption import Disruptions
from stream_engine.core.analyzer import Selection
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.doubts import Doubt, Doubts
from stream_engine.core.identity import keys_of
from stream_engine.core.pings import Pings
from stream_engine.engine.declarations import load_declarations
from stream_engine.engine.pipeline import Engine
from stream_engine.simulation.city import City
from tests.analyzers.incidents.test_disruptions import disruption
from tests.support import places
from tests.support.incidents import (
    Script,
    minute_of,
    quick_settings,
    stories_from,
    zone_file,
)
from tests.support.pipeline import Pipeline

(NEEDS,) = (each.needs for each in load_declarations() if each.name == "incidents")


def told(script, disruptions=None, doubts=None, **zone):
    incidents = {"zones": zone_file(name="Berth", **zone), "timezone": "UTC"}
    settings = quick_settings(incidents=incidents)

    def inputs(step):
        if at := (disruptions or {}).get(minute_of(step.tick.time_s)):
            step.values[Disruptions] = Disruptions([at(step.tick.time_s)])
        if doubted := (doubts or {}).get(minute_of(step.tick.time_s)):
            clustered = step.values[ClusteredTick]
            step.values[ClusteredTick] = replace(clustered, tick=replace(step.tick, doubts=doubted))
        return [step.values.get(kind) for kind in NEEDS]

    steps = Engine(settings, Selection(("incident",))).run([script.pings()])
    return stories_from(settings, (inputs(step) for step in steps if step.tick))


def outline_of(story):
    last = story[-1].data
    return last["kind"], minute_of(story[0].time_s), minute_of(last["end"]), last["reason"]


def pages(stories):
    def pages_at(event):
        return event.data["assessment"] in ("unusual", "learning") and "reason" not in event.data

    return sum(any(map(pages_at, story)) for story in stories)


def moored():
    return Script().stand("ferry", 1, range(90), east=-250)


def test_two_far_apart_in_a_berth_for_one_open_an_incident():
    (story,) = told(moored().visit("tug", 1, range(20, 30), east=250), capacity=1)
    assert outline_of(story) == ("occupancy", 20, 29, "dispersed")
    started = story[0].data
    assert (started["assessment"], started["size"], started["staying"]) == ("unusual", 2, 1)
    assert (started["zone"], started["capacity"], started["score"]) == ("Berth", 1, 1)
    first, last = (as_incident_event(event, "test") for event in story)
    assert summary(Notice("firing", first, Page(first, 0), 0)) == (
        "Over capacity in Berth (near Hofstetten) since 00:20 UTC. "
        "The zone holds 2 objects, against a capacity of 1."
    )
    assert summary(Notice("resolved", last, Page(first, 0), 0)).endswith(
        "is over. From 00:20 UTC to 00:29 UTC. "
        "The zone held up to 2 objects, against a capacity of 1."
    )


def test_coming_and_going_is_one_incident_until_the_zone_has_been_calm():
    script = moored()
    for start in (5, 15, 28, 60):
        script.visit("tug", 1, range(start, start + 2))
    assert [outline_of(story)[1:3] for story in told(script, capacity=1)] == [(5, 29), (60, 61)]


def test_a_moment_over_capacity_between_two_ticks_counts():
    (story,) = told(moored().stand("tug", 1, [9.9]).scatter("tug", 1, [10.2]), capacity=1)
    assert (outline_of(story)[1], story[0].data["size"]) == (10, 2)


def test_sparse_pings_do_not_make_it_flap_and_silence_ends_it_as_lost():
    script = Script().stand("ship", 2, range(0, 201, 40)).watch([600, 601])
    (story,) = told(script, capacity=1)
    assert (story[-1].data["reason"], minute_of(story[-1].data["end"]) // 10) == ("data_lost", 20)


def test_a_misplaced_object_and_a_former_id_do_not_count():
    script = Script().stand("old", 1, range(10)).stand("new", 1, range(10, 50), east=100)
    script.stand("lost", 1, range(20, 25), east=-100).visit("tug", 1, range(40, 45), east=200)
    old, new, lost = keys_of(np.array([b"old-0", b"new-0", b"lost-0"]))[:, None]
    doubts = dict.fromkeys(range(20, 25), Doubts(lost, np.array([Doubt.MISPLACED], np.uint8)))
    (story,) = told(script, doubts=doubts | {10: Doubts(old_key=old, new_key=new)}, capacity=1)
    assert (outline_of(story)[1:3], story[-1].data["peak_size"]) == ((40, 44), 2)


def test_a_capacity_applies_only_in_its_schedule():
    (story,) = told(moored(), capacity=0, schedule="00:30-00:40")
    assert outline_of(story) == ("occupancy", 30, 39, "dispersed")


def test_a_gathering_over_the_capacity_does_not_page_again():
    (story,) = told(Script().watch(range(70)).visit("crowd", 20, range(30)), capacity=5)
    assert outline_of(story) == ("occupancy", 0, 29, "dispersed")


def test_a_depot_pages_once_for_each_overflow_and_is_routine_in_between():
    script = Script().stand("depot", 15, range(130))
    script.visit("extra", 10, range(20, 35)).visit("more", 10, range(80, 90))
    stories = told(script, capacity=20)
    assert [outline_of(story)[::3] for story in stories] == [
        *[("gathering", "merged"), ("occupancy", "dispersed")] * 2,
        ("gathering", "data_lost"),
    ]
    assert [story[0].data["assessment"] for story in stories[::2]] == ["routine"] * 3
    assert stories[2][0].data["split_from"] == stories[1][0].subject


def test_it_takes_over_a_gathering_that_has_paged_by_spilling_over_the_border():
    script = Script().watch(range(80)).visit("in", 10, range(40), east=250)
    script.visit("out", 6, range(40), east=380).visit("late", 3, range(20, 40), east=250)
    ((*_, started, updated, _),) = told(script, capacity=12)
    assert (started.data["kind"], started.data["assessment"]) == ("gathering", "unusual")
    assert (minute_of(updated.time_s), updated.data["kind"]) == (20, "occupancy")


@pytest.mark.parametrize(("east", "expected"), [(0, 1), (450, 2)])
@pytest.mark.parametrize("minutes", [range(5, 40), range(15, 40)])
def test_only_a_disruption_in_the_zone_is_the_same_event(minutes, east, expected):
    script = Script().watch(range(70)).visit("crowd", 20, range(10, 40))
    assert pages(told(script, disruption(minutes, east=east), capacity=5)) == expected


def test_on_kafka_shards_and_a_restart_give_a_replays_events_and_the_metric(bootstrap, tmp_path):
    pings = Pings.concat(list(City(200, duration_s=1800, ping_interval_s=50).batches()))
    zones = places.circle("Centre", 1500, capacity=5, max_stay_s=90), places.circle("All", 9000)
    (file := tmp_path / "zones.geojson").write_bytes(places.zone_file(*zones).content)
    settings = {"incidents.zones": file, "kafka.shards": 3, "kafka.input_partitions": 1}
    settings |= {"prediction.enabled": "false", "kafka.max_replay_s": 0}
    with Pipeline(bootstrap, settings) as pipeline:
        pipeline.publish_across_a_restart(pings, len(pings) // 2)
        last_tick_s = pipeline.wait_until_done(after_s=pings.time_us[-1] / 1e6 - 120)
        expected = pipeline.replayed([pings], last_tick_s)
        for text in (b'"kind":"occupancy"', b"visit.overstayed", b"stop.started"):
            assert any(text in event for event in expected)
        assert pipeline.differences(expected) == (0, 0)
        metrics = pipeline.metrics()
    seen = pings.key[pings.time_us <= (last_tick_s + 30) * 1e6]
    assert metrics["zone_occupancy:detector:All"] == len(np.unique(seen))
    assert metrics["zone_capacity"] == 5
