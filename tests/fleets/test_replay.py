"""A replay of several fleets gives each the events that it would give alone."""

import json
from datetime import UTC, datetime
from functools import cache

import numpy as np
import polars as pl
import pytest

from stream_engine import replay
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import InputError
from stream_engine.core.events import json_of
from stream_engine.core.fleets import FLEET
from stream_engine.core.pings import Pings
from stream_engine.engine import fleet_ticks
from stream_engine.engine.fleet_ticks import survey_fleets
from stream_engine.engine.fleets import FleetEngine
from stream_engine.engine.pipeline import Engine
from stream_engine.simulation.city import DEFAULT_START_S
from tests.support.everything import everything_on
from tests.support.fleets import BY_FLEET, city_fleet, three_real_fleets, without_fleet

pytestmark = pytest.mark.filterwarnings("ignore::stream_engine.HintWarning")


@cache
def cities():
    """Two at once in the same streets, one that comes and goes, and one years before."""
    return pl.concat(
        [
            city_fleet("b", seed=1),
            city_fleet("a/..'", seed=2, minutes=25),
            city_fleet("late", minutes=3, start_s=DEFAULT_START_S + 607),
            city_fleet("2008", minutes=3, start_s=1_211_306_400, center=(-122.4, 37.7)),
        ]
    )


def assert_each_as_alone(pings, settings):
    mixed = list(replay(pings, settings | BY_FLEET))
    for (fleet,), own in pings.group_by("fleet"):
        alone = without_fleet(replay(own.drop("fleet"), settings), "")
        assert alone
        assert without_fleet(mixed, fleet) == alone
    assert len({event["id"] for event in mixed}) == len(mixed)
    return mixed


def test_every_analyzer_keeps_fleets_apart():
    mixed = assert_each_as_alone(cities().filter(pl.col("fleet") != "2008"), everything_on())
    kinds = {event["type"].split(".")[1] for event in mixed}
    assert kinds >= {"prediction", "gathering", "incident", "visit", "arrival", "stop"}


def test_three_real_fleets_with_colliding_ids():
    assert_each_as_alone(three_real_fleets(minutes=20, objects=200), {})


def random_fleets(rng):
    """With repeats, jumps, long silences and fleets of one ping."""
    parts = []
    for fleet in rng.permutation(["a", "b", "ab", "é"])[: rng.integers(2, 5)]:
        count = rng.choice([1, 3, 60])
        gaps_s = rng.choice([0, 10, 30, 60, 900], count, p=[0.3, 0.3, 0.2, 0.17, 0.03])
        time_s = DEFAULT_START_S + rng.integers(0, 40) * 30 + gaps_s.cumsum()
        lon = 11 + rng.choice([0, 1e-3, 5], count, p=[0.5, 0.45, 0.05])
        names = {FLEET: np.full(count, fleet.encode())}
        ids = rng.choice([b"1", b"2", b"3"], count)
        parts.append(Pings.of(ids, time_s * 10**6, lon, 48, attributes=names))
    return parts


def told(steps):
    return [
        (
            step.tick and (step.tick.time_s, step.tick.snapshot.xyz.tolist(), step.tick.rejected),
            step.rejects.counts(),
            step.facts and step.facts[:2],
            [(*event[:3], {**event.data, "fleet": None}) for event in step.events],
        )
        for step in steps
    ]


@pytest.mark.parametrize("seed", range(25))
def test_any_batches_give_each_fleet_its_own_steps_in_one_order(seed):
    rng = np.random.default_rng(seed)
    values = {
        "snapshot": {"lookahead_s": int(rng.choice([0, 30, 150]))},
        "cluster": {"min_points": 2},
        "crowd": {"min_size": 2, "min_ticks": 2},
        "stop": {"min_s": 60},
    }
    settings, selection = validate_settings(values | BY_FLEET), Selection(("crowd", "stop"))
    parts = random_fleets(rng)
    pings = Pings.concat(parts).in_time_order()

    def run(cuts):
        batches = [pings[rows] for rows in np.split(np.arange(len(pings)), np.sort(cuts))]
        last_us = survey_fleets(batches, settings).last_us
        engine = FleetEngine(settings, selection)
        return list(engine.steps(engine.ticks(batches, last_us)))

    steps = run(rng.integers(0, len(pings), rng.choice([2, 200])))
    whole = run(np.empty(0, int))
    assert [list(json_of(s.events, "")) for s in steps] == [
        list(json_of(s.events, "")) for s in whole
    ]
    order = [(step.time_s, step.fleet, step.tick is None) for step in steps]
    assert order == sorted(set(order))
    for own in parts:
        fleet = own.attributes[FLEET][0].decode()
        plain = Pings.of(own.id, own.time_us, own.lon, own.lat)
        alone = Engine(validate_settings(values), selection).run([plain])
        assert told(step for step in steps if step.fleet == fleet) == told(alone)


def test_fleets_past_the_limit_are_rejected_and_harm_no_other(monkeypatch):
    monkeypatch.setattr(fleet_ticks, "MAX_FLEETS", 2)
    pings = cities().filter(pl.col("fleet") != "2008")
    result = replay(pings, BY_FLEET, only="stop")
    events = list(result)
    assert result.fleets == ["a/..'", "b"]
    assert result.rejected == {"too_many_fleets": (pings["fleet"] == "late").sum()}
    assert events == list(replay(pings.filter(pl.col("fleet") != "late"), BY_FLEET, only="stop"))


def test_a_map_is_of_one_fleet():
    pings = cities().filter(pl.col("time") < datetime.fromtimestamp(DEFAULT_START_S + 120, UTC))
    pings = pings.filter(pl.col("fleet") != "2008")
    with pytest.raises(InputError, match=r"--fleet NAME.* has \"a/..'\", 'b'\."):
        replay(pings, BY_FLEET).map()
    chosen = replay(pings, {"input": {"fleet": "fleet", "only_fleet": "b"}})
    assert chosen.map()
    assert json.dumps(list(chosen)) == json.dumps(
        [event for event in replay(pings, BY_FLEET) if event["data"]["fleet"] == "b"]
    )
