"""Zones that come and go with the ticks, beside the same zones in a file."""

from dataclasses import replace

import orjson
import pytest

from stream_engine.core.analyzer import Selection
from stream_engine.core.tick import Tick
from stream_engine.engine.stages import Detector, Shard, analyzers_in, part_of
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.testing import as_json, through_storage
from tests.support import places
from tests.support.incidents import Script, minute_of, quick_settings

RANK = places.circle("Rank", 300, capacity=5)
TOWN = places.circle("Town", 5000)
QUIET = places.circle("Quiet", 400, mute=True)
ASKED = Selection(("incident", "visit", "stop"))


def with_file(*zones):
    file = places.zone_file(*zones) if zones else None
    return quick_settings(incidents={"zones": file}, stop={"min_s": 300})


def events_of(file_at, drawn_at, restarts):
    """Each argument takes a minute. The stages restart as a unit does, an analyzer at a time."""
    script, events, stages = Script().watch(range(70)).visit("crowd", 20, range(10, 50)), [], []
    for tick in TickBuilder(with_file()).ticks_of([script.pings()]):
        minute = minute_of(tick.time_s)
        if not stages or restarts(minute):
            states = [through_storage(stage.save()) for stage in stages]
            stages = [kind(with_file(*file_at(minute)), ASKED) for kind in (Shard, Detector)]
            for stage, state in zip(stages, states, strict=False):
                for name in sorted(analyzers_in(state)):
                    assert stage.restore(part_of(state, name)) == []
        drawn = orjson.dumps(drawn_at(minute)) if drawn_at(minute) else b""
        tick = Tick.restore(replace(tick, drawn_zones=drawn).save())
        events += stages[0].advance(tick)
        events += stages[1].advance(tick, stages[0].values)
    return events


@pytest.mark.parametrize("zone", [RANK, QUIET])
def test_a_drawn_zone_gives_the_events_of_a_file_that_changes_at_that_tick(zone):
    def drawn_at(minute):
        return [zone] * (20 <= minute < 35)

    expected = events_of(lambda m: [TOWN, *drawn_at(m)], lambda _: [], lambda m: m in (20, 35))
    for restarts in (lambda _: False, lambda minute: minute % 5 < 2):
        assert as_json(events_of(lambda _: [TOWN], drawn_at, restarts)) == as_json(expected)
    told = {(e.name, e.data.get("zone"), e.data.get("reason")) for e in expected}
    assert ("visit.ended", zone["properties"]["name"], "zone_removed") in told
    assert ("visit.ended", "Town", "zone_removed") not in told
    incidents = [e.data for e in expected if e.name.startswith("incident")]
    assert any(each["kind"] == "occupancy" for each in incidents) == (zone is RANK)
    assert any(each["assessment"] == "muted" for each in incidents) == (zone is QUIET)


def test_the_only_zone_switches_visits_on_and_its_deletion_ends_them():
    def drawn_at(minute):
        return [RANK] * (20 <= minute < 35)

    steady = events_of(lambda _: [], drawn_at, lambda _: False)
    assert as_json(events_of(lambda _: [], drawn_at, lambda m: m % 5 < 2)) == as_json(steady)
    for name, minute in (("visit.started", 20), ("visit.ended", 35)):
        assert [minute_of(e.time_s) for e in steady if e.name == name] == [minute] * 20


def test_a_drawn_zone_that_is_moved_to_the_file_keeps_its_visits():
    moved = events_of(lambda m: [RANK] * (m >= 20), lambda m: [RANK] * (m < 35), lambda m: m == 20)
    assert as_json(moved) == as_json(events_of(lambda _: [RANK], lambda _: [], lambda _: False))
