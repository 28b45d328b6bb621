"""Made-up disruptions through the analyzer, and the usual traffic in a routine file."""

from functools import cache

import numpy as np
import pytest

from stream_engine.analyzers.gatherings.detector import GatheringDetector
from stream_engine.analyzers.incidents.analyzer import IncidentAnalyzer
from stream_engine.analyzers.incidents.routine import Routine
from stream_engine.analyzers.traffic.analyzer import TrafficAnalyzer
from stream_engine.analyzers.traffic.disruption import Disruption, Disruptions
from stream_engine.analyzers.traffic.signals import Facts
from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import InputError
from stream_engine.core.geo.sphere import unit_vector
from stream_engine.core.pings import Pings
from stream_engine.core.settings.base import FileContent
from tests.support.command import run_command
from tests.support.incidents import (
    Script,
    minute_of,
    quick_settings,
    stories_from,
    zone_file,
)
from tests.support.scenes import clustered_ticks, events_of, place, settings_with
from tests.support.traffic import DAY_S, MONDAY_S, Town, detour, learned
from tests.upgrades.releases import RELEASES

SQUARE = {"zones": zone_file(name="Square", capacity=5)}
"""A gathering there is unusual at once."""


def disruption(minutes, name="a", kind="closure", east=0, score=1.5, merged_from=()):
    """What the traffic analyzer would report at each of these minutes."""

    def at(time_s):
        xyz = np.array([unit_vector(*place(east + step, 0)) for step in (0, 100)])
        start_s = time_s - 60 * (minute_of(time_s) - minutes[0] + 5)
        facts = Facts(2, 30, 40, 600)
        return Disruption(
            name, kind, (kind,), start_s, time_s, xyz[0], xyz, score, facts, merged_from
        )

    return dict.fromkeys(minutes, at)


def told(script, *disruptions, **incidents):
    settings = quick_settings(incidents={"forecast_probability": 1} | incidents)
    gatherings = GatheringDetector(settings, Selection())

    def inputs(clustered):
        gatherings.advance(clustered)
        time_s = clustered.tick.time_s
        now = [each[minute_of(time_s)](time_s) for each in disruptions if minute_of(time_s) in each]
        return clustered, gatherings.provide(), None, None, None, None, Disruptions(now)

    return stories_from(settings, map(inputs, clustered_ticks(script.pings(), settings)))


def quiet(minutes=60):
    return Script().watch(range(minutes))


def test_a_disruption_is_told_again_when_its_score_has_doubled():
    steps = [disruption(range(at, at + 10), score=at / 10) for at in (20, 30, 40)]
    ((_, updated, _),) = told(quiet(), *steps)
    assert (minute_of(updated.time_s), updated.data["changes"]) == (40, ["score"])


def test_traffic_learned_with_another_radius_is_left_out_with_a_warning(caplog):
    routine = FileContent("routine", Routine(100.0, 28, None).to_file(learned()))
    settings = settings_with(cluster={"radius_m": 300}, incidents={"routine": routine})
    assert not len(TrafficAnalyzer(settings, Selection()).learned()["hour"])
    assert "learned with cluster.radius_m = 200" in caplog.text


def test_a_disruption_starts_changes_kind_and_ends_once():
    surge, closure = disruption(range(10, 20), kind="surge"), disruption(range(20, 30), score=2.5)
    ((started, updated, ended),) = told(quiet(), surge, closure)
    assert [minute_of(event.time_s) for event in (started, updated, ended)] == [10, 20, 30]
    assert (started.data["kind"], started.data["assessment"]) == ("surge", "unusual")
    assert (updated.data["kind"], updated.data["changes"]) == ("closure", ["kind"])
    assert (updated.data["size"], updated.data["expected_size"]) == (2, 30)
    assert updated.data["summary"].startswith("2 objects passed in 10 minutes")
    assert (minute_of(ended.data["start"]), minute_of(ended.data["end"])) == (5, 29)
    assert (ended.data["reason"], ended.data["score"]) == ("dispersed", 2.5)
    assert ended.data["was_unusual"]


def test_a_muted_zone_mutes_it_whatever_its_capacity():
    zones = zone_file(name="Works", mute=True, capacity=1)
    ((started, ended),) = told(quiet(), disruption(range(10, 20)), zones=zones)
    assert (started.data["assessment"], started.data["zone"]) == ("muted", "Works")
    assert not ended.data["was_unusual"]


def test_a_gathering_joins_and_keeps_the_incident_open():
    script = quiet(80).visit("crowd", 20, range(10, 50))
    (story,) = told(script, disruption(range(5, 30)), **SQUARE)
    assert {event.data["kind"] for event in story} == {"closure"}
    assert story[-1].data["summary"].endswith("Objects have also gathered there.")
    assert minute_of(story[-1].data["end"]) >= 49


def test_a_gathering_elsewhere_has_its_own_incident():
    stories = told(quiet().visit("crowd", 20, range(10, 40), 3000), disruption(range(5, 30)))
    assert [story[0].data["kind"] for story in stories] == ["closure", "gathering"]


def test_a_disruption_takes_over_a_gathering_that_has_paged():
    script = quiet(80).visit("crowd", 20, range(30))
    (story,) = told(script, disruption(range(20, 60)), **SQUARE)
    assert (story[0].data["kind"], story[0].data["assessment"]) == ("gathering", "unusual")
    assert (minute_of(story[1].time_s), story[1].data["kind"]) == (20, "closure")
    assert "kind" in story[1].data["changes"]
    assert minute_of(story[-1].time_s) == 60


def test_a_merge_ends_one_and_hands_its_gathering_to_the_other():
    script = quiet(80).visit("crowd", 20, range(8, 50))
    older = disruption(range(5, 30), east=3000)
    joined = disruption(range(30, 40), east=3000, merged_from=("b",))
    first, second = told(script, older, joined, disruption(range(6, 30), "b"), **SQUARE)
    assert (minute_of(second[-1].time_s), second[-1].data["reason"]) == (30, "merged")
    assert second[-1].data["merged_into"] == first[0].subject
    assert first[-1].data["merged_from"] == [second[0].subject]
    assert minute_of(first[-1].data["end"]) >= 49


def test_the_end_of_the_input_ends_it_once_with_its_gathering():
    (story,) = told(quiet(40).stand("crowd", 20, range(10, 40)), disruption(range(5, 99)), **SQUARE)
    assert story[-1].data["reason"] == "data_lost"


def test_after_a_gap_in_the_ticks_it_ends_at_the_time_when_it_ran_out():
    script = Script().watch([*range(20), *range(3000, 3010)])
    ((_, ended),) = told(script, disruption(range(10, 20)) | disruption(range(20, 2000)))
    assert 0 < minute_of(ended.time_s) - minute_of(ended.data["end"]) <= 17
    assert minute_of(ended.time_s) < 60


@cache
def closed_on_thursday():
    """From before the first ping, so that only earlier days show that the street is in use."""
    return Pings.concat([t.pings for t in Town(MONDAY_S + 3 * DAY_S).ticks(40, report=detour)])


def test_learn_gives_the_usual_traffic_from_the_first_minute(tmp_path):
    days = (Town(MONDAY_S + day * DAY_S).ticks(125) for day in range(3))
    pings = Pings.concat([tick.pings for day in days for tick in day])
    columns = pings.id.astype(str), pings.time_us // 10**6, pings.lon, pings.lat
    rows = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
    (tmp_path / "past.csv").write_text("\n".join(["id,time,lon,lat", *rows]))
    done = run_command("learn", tmp_path / "past.csv", "--out", tmp_path / "routine.npz")
    assert done.returncode == 0, done.stderr

    def closures(**incidents):
        events = events_of([closed_on_thursday()], quick_settings(incidents=incidents), "incident")
        return {event.subject for event in events if event.data["kind"] == "closure"}

    assert len(closures(routine=str(tmp_path / "routine.npz"))) == 1
    assert not closures()


@pytest.mark.parametrize(
    "damage",
    [
        lambda arrays: {name: each for name, each in arrays.items() if name != "hour"},
        lambda arrays: arrays | {"hour": arrays["hour"][1:]},
        lambda arrays: arrays | {"counts.values": arrays["counts.values"][:-1]},
        lambda arrays: arrays | {"counts.values": arrays["counts.values"].astype("S8")},
    ],
    ids=["missing", "fewer hours", "fewer counts", "text"],
)
def test_damaged_traffic_in_a_routine_file_is_refused(damage):
    file = FileContent("routine.npz", Routine(100, 28, None).to_file(damage(learned())))
    with pytest.raises(InputError, match=r"routine\.npz is not a file that `learn` wrote"):
        TrafficAnalyzer(quick_settings(incidents={"routine": file}), Selection())


def test_the_released_routine_file_gives_its_routine_and_no_traffic():
    settings = quick_settings(incidents={"routine": str(RELEASES / "d29603e" / "routine.npz")})
    assert IncidentAnalyzer(settings, Selection()).routine.watched_s > 0
    assert len(TrafficAnalyzer(settings, Selection()).learned()["hour"]) == 0


def test_a_forecast_that_joins_a_disruption_is_withdrawn():
    script = quiet(80).visit("crowd", 20, range(10, 50))
    _, forecast = told(script, disruption(range(5, 30)), forecast_probability=0.3, **SQUARE)
    assert (forecast[-1].data["reason"], forecast[-1].data["was_unusual"]) == ("withdrawn", False)


@pytest.mark.parametrize("begins", [5, 22], ids=["joined", "taken over"])
def test_a_depot_that_is_routine_again_does_not_keep_a_disruption_open(begins):
    script = quiet(120).stand("depot", 12, range(10, 120)).visit("extra", 10, range(10, 30))
    zones = zone_file(name="Depot", capacity=15)
    closure, depot = told(script, disruption(range(begins, 30)), zones=zones)
    assert closure[-1].data["kind"] == "closure"
    assert minute_of(closure[-1].time_s) == minute_of(depot[0].time_s) < 50
    assert (depot[0].data["assessment"], depot[0].data["split_from"]) == (
        "routine",
        closure[0].subject,
    )


def test_a_muted_disruption_does_not_take_over_a_gathering_outside_its_zone():
    script = quiet(80).visit("crowd", 20, range(70), 480)
    zones = zone_file(name="Works", mute=True)
    crowd, works = told(script, disruption(range(20, 60)), zones=zones)
    assert {(e.data["kind"], e.data["assessment"]) for e in crowd} == {("gathering", "learning")}
    assert works[0].data["assessment"] == "muted"


def test_a_disruption_that_turns_muted_gives_up_its_gathering():
    script = quiet(90).visit("crowd", 20, range(8, 80), 3000)
    moved = disruption(range(5, 30), east=3000) | disruption(range(30, 85))
    closure, crowd = told(script, moved, zones=zone_file(name="Works", mute=True))
    muted = next(event for event in closure if event.data["assessment"] == "muted")
    assert (crowd[0].data["assessment"], crowd[0].time_s) == ("learning", muted.time_s)


def test_a_merge_into_a_disruption_that_was_never_told_is_no_second_page():
    script = quiet(80).visit("crowd", 20, range(20))
    arrivals = disruption(range(15, 45), kind="surge")
    closure = disruption(range(20, 45), "b", east=1500)
    joined = disruption(range(45, 60), east=1500, merged_from=("b",))
    _, story = told(script, arrivals, closure, joined, **SQUARE)
    assert [minute_of(event.time_s) for event in (story[0], story[-1])] == [20, 60]
