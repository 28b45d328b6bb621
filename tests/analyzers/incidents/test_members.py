"""Who is in an incident, and what they share."""

from dataclasses import replace

import numpy as np
import pytest

from stream_engine.analyzers.incidents.analyzer import IncidentAnalyzer, IncidentNews
from stream_engine.analyzers.incidents.census import Attributes
from stream_engine.analyzers.traffic.disruption import Disruptions
from stream_engine.core.analyzer import Selection
from stream_engine.core.identity import keys_of, strings
from stream_engine.engine.pipeline import Engine
from stream_engine.testing import through_storage
from stream_engine.web.traffic import Detail, attributes_of
from tests.analyzers.incidents.test_disruptions import disruption
from tests.analyzers.places.test_occupancy import NEEDS
from tests.support.incidents import Script, minute_of, quick_settings, zone_file


def followed(script, values, attribute="line", disrupted=None, **sections):
    """The first incident's events, and its last members. `values` takes an object's number and the
    minute. The analyzer is restored at every tick."""
    pings, settings = script.pings(), quick_settings(**sections)
    numbers = (int(name.rpartition("-")[2]) for name in strings(pings.id))
    column = [values(n, minute_of(t // 10**6)) for n, t in zip(numbers, pings.time_us, strict=True)]
    pings = replace(pings, attributes={attribute: np.array(column, "S")})
    events, members, state = [], {}, None
    for step in Engine(settings, Selection(("incident",), values=(IncidentNews,))).run([pings]):
        if not step.tick:
            break
        if at := (disrupted or {}).get(minute_of(step.tick.time_s)):
            step.values[Disruptions] = Disruptions([at(step.tick.time_s)])
        analyzer = IncidentAnalyzer(settings, Selection())
        if state:
            analyzer.restore(state)
        events += analyzer.advance(*map(step.values.get, NEEDS))
        members |= {each.id: sorted(strings(each.members)) for each in analyzer.open_incidents()}
        state = through_storage(analyzer.save())
    events += analyzer.finish()
    assert "a-0" not in repr(events)
    return [e for e in events if e.subject == events[0].subject], members[events[0].subject]


def crowd(minutes=14):
    return Script().stand("a", 24, range(minutes))


@pytest.mark.parametrize(("agreeing", "shared"), [(24, True), (18, True), (17, False), (0, False)])
def test_three_quarters_of_a_crowd_must_agree(agreeing, shared):
    story, members = followed(crowd(), lambda n, _: "523" if n < agreeing else "")
    assert [event.name for event in story[:2]] == ["incident.forecast", "incident.started"]
    assert [event.data["shared"] for event in story] == [{"line": "523"} if shared else {}] * 3
    assert members == sorted(f"a-{number}" for number in range(24))


def test_a_new_value_is_an_update_and_stays_while_most_have_it():
    def line(number, minute):
        return "523" if number < (0 if minute < 16 else 24 if minute < 22 else 13) else str(number)

    *_, started, updated, ended = followed(crowd(30), line)[0]
    assert (started.data["shared"], updated.data["changes"]) == ({}, ["shared"])
    assert updated.data["shared"] == ended.data["shared"] == {"line": "523"}


@pytest.mark.parametrize(("agreeing", "shared"), [(5, {"line": "523"}), (4, {})])
def test_all_of_a_convoy_must_agree(agreeing, shared):
    script = Script().stand("a", 5, range(14), lambda minute: 400 * minute)
    convoy = {"enabled": True, "open_incidents": True}
    story, members = followed(script, lambda n, _: "523" if n < agreeing else "9", convoy=convoy)
    assert (story[0].data["shared"], len(members)) == (shared, 5)


@pytest.mark.parametrize(
    ("attribute", "values", "is_told"),
    [
        ("name", lambda n, _: "Maria" if n < 2 else f"Ship {n}", False),
        ("name", lambda n, _: "Maria" if n < 2 else f"Ship {n}" if n < 12 else "Unknown", False),
        ("name", lambda n, _: "Maria" if n < 2 else "", False),
        ("owner", lambda n, _: f"Owner {n // 2}", True),
        ("trip", lambda n, _: f"Trip {n // 2}", False),
    ],
)
def test_only_a_category_is_told(attribute, values, is_told):
    script = Script().stand("a", 2, range(4)).scatter("a", range(2, 30), range(4))
    sections = {"incidents": {"zones": zone_file(capacity=1)}}
    story, _ = followed(script, values, attribute, input={"attributes": "name,owner"}, **sections)
    assert story[0].data["shared"] == ({attribute: values(0, 0)} if is_told else {})


@pytest.mark.parametrize(
    ("codes", "shared"),
    [
        (("31.0", "52"), "tug"),
        (("1025.0", "1025"), "1025"),
        (("0", "0"), None),
        (("70", "80"), None),
    ],
)
def test_vessels_share_a_type_by_its_name_and_the_map_uses_that_name(codes, shared):
    script = Script().stand("a", 12, range(8))
    story, _ = followed(script, lambda number, _: codes[number % 2], "vessel_type")
    assert story[0].data["shared"].get("vessel_type") == shared

    pings, settings = script.pings(), quick_settings()
    column = np.array([codes[int(name[2:]) % 2] for name in strings(pings.id)], "S")
    steps = Engine(settings, Selection(())).run(
        [replace(pings, attributes={"vessel_type": column})]
    )
    tick = next(step.tick for step in steps if step.tick and len(step.tick.snapshot) == 12)
    shown = attributes_of(tick, Attributes.of(settings), Detail(True, 0))["vessel_type"]
    names = {shown["values"][code] for code in set(shown["codes"].tolist())}
    assert len(names) == len(set(shown["codes"].tolist()))
    assert names == {shared} or not shared


def test_a_visitor_that_has_long_been_silent_is_a_member():
    script = (
        Script().watch(range(40)).stand("a", 1, range(3)).stand("a", range(1, 2), range(30, 34))
    )
    story, members = followed(
        script, lambda *_: "70", "vessel_type", incidents={"zones": zone_file(capacity=1)}
    )
    assert (story[0].data["shared"], members) == ({"vessel_type": "cargo"}, ["a-0", "a-1"])


@pytest.mark.parametrize(("others", "shared"), [("523", {"line": "523"}), ("9", {})])
def test_a_stall_has_the_object_that_stands_and_its_line_unless_that_names_it(others, shared):
    standing = tuple(keys_of(np.array([b"a-0"])).tolist())
    stall = disruption(range(3, 5), kind="stall")
    stall = dict.fromkeys(stall, lambda s, at=stall[3]: replace(at(s), standing=standing))
    script = Script().stand("a", 3, range(6))
    story, members = followed(script, lambda n, _: others if n else "523", disrupted=stall)
    assert (story[0].data["shared"], members) == (shared, ["a-0"])


def test_a_slowdown_has_the_objects_in_its_places():
    script = Script().scatter("a", range(3, 9), range(6))
    for number in range(3):
        script.stand(f"b{number}", 1, range(6))
    slowdown = disruption(range(3, 5), kind="slowdown")
    story, members = followed(script, lambda n, _: "9" if n else "523", disrupted=slowdown)
    assert (story[0].data["shared"], members) == ({"line": "523"}, ["b0-0", "b1-0", "b2-0"])
