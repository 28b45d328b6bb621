"""What an alert says, where it links to, and which hook gets it."""

import time
from datetime import datetime
from urllib.parse import parse_qsl, urlsplit

import msgspec
import pytest

from stream_engine.alerts.hooks import make_hook
from stream_engine.alerts.presentation import Presentation
from stream_engine.cli.commands.alerts import command
from stream_engine.configuration import load_settings, validate_settings
from stream_engine.core.errors import InputError
from stream_engine.core.events import Event
from tests.alerts.stage import incident
from tests.alerts.test_objects import ALL, HOOKS, VAN, a_stay, take
from tests.alerts.test_paging import Script

NOW = "2024-02-19T13:10:00Z"
BUNCH = {"kind": "flock", "size": 2, "peak_size": 2, "center": [20.96, 52.23], "place": "Wola"}
BUNCH |= {"shared": {"line": "523"}, "start": "2024-02-19T13:05:00Z"}
CROWD = BUNCH | {"kind": "gathering", "size": 40, "peak_size": 45}
END = {"end": "2024-02-19T13:08:00Z"}
MAP = {"http": {"public_url": "https://map.example.org/city/"}}


def then(name, subject="incident-1", **data):
    age_s = time.time() - datetime.fromisoformat(NOW).timestamp() - 0.5
    return incident(name, subject, age_s, **data)


def paged(*messages, **route):
    script = Script(max_delay_s=0, **route)
    script.take()
    script.take(*messages)
    return script


def bodies(script, kind="webhook", settings=MAP, **options):
    hook = script.settings.alerts.hooks["ops"]
    hook = hook.model_validate(hook.model_dump() | {"type": kind} | HOOKS[kind] | options)
    made = make_hook("ops", hook, "city", Presentation.of(validate_settings(settings)))
    return [made.payload([each], script.now_s) for each in script.state.outbox["ops"].values()]


def link_parts(body):
    return dict(parse_qsl(urlsplit(body["link"]).fragment))


def test_bunched_buses_are_told_of_plainly():
    script = paged(then("started", **BUNCH), then("ended", **BUNCH, **END))
    assert [each["summary"] for each in bodies(script)] == [
        "2 vehicles of line 523 are running together near Wola since 14:05 CET.",
        "The 2 vehicles of line 523 that ran together near Wola have parted or stopped. "
        "From 14:05 CET to 14:08 CET.",
    ]


@pytest.mark.parametrize(
    ("data", "opening"),
    [
        (BUNCH | {"shared": {}}, "2 objects are running together near Wola since"),
        (
            BUNCH | {"kind": "convoy", "shared": {"vessel_type": "tug"}, "place": "9 km S of Suez"},
            "2 vessels of type tug are running in convoy 9 km S of Suez since",
        ),
        (BUNCH | {"place": None}, "2 vehicles of line 523 are running together at 52.2300°N"),
        (
            CROWD | {"zone": "Depot"},
            "Unusual gathering of 40 vehicles (mostly line 523) in Depot (",
        ),
        (CROWD | {"kind": "stall", "size": 1}, "Unusual stall (line 523) near Wola since"),
        (BUNCH | {"fleet": "night"}, "night: 2 vehicles"),
    ],
)
def test_it_says_only_what_is_known(data, opening):
    assert bodies(paged(then("started", **data)))[0]["summary"].startswith(opening)


@pytest.mark.parametrize(
    ("data", "timezone", "since"),
    [
        ({}, "Asia/Kolkata", "18:35 IST"),
        ({}, "Asia/Dubai", "17:05 UTC+04"),
        ({"start": "2024-02-18T22:59:00Z"}, None, "23:59 CET on 18 Feb"),
        ({"center": [-130, -40]}, None, "13:05 UTC"),
    ],
)
def test_times_are_local_and_name_their_zone(data, timezone, since):
    script, settings = paged(then("started", **BUNCH | data)), {"input": {"timezone": timezone}}
    assert bodies(script, settings=settings)[0]["summary"].endswith(f" since {since}.")


@pytest.mark.parametrize("kind", HOOKS)
def test_every_hook_links_to_the_incident(kind):
    text = msgspec.json.encode(bodies(paged(then("started", **BUNCH)), kind)).decode()
    link = f"https://map.example.org/city/#incident=incident-1&time={NOW}"
    assert (link.replace("&", "&amp;") if kind == "slack" else link) in text


@pytest.mark.parametrize(
    ("http", "address"),
    [
        ({}, "http://127.0.0.1:9464/"),
        (
            {"host": "0.0.0.0", "port": 80, "token": "a-token-of-some-length"},
            "http://127.0.0.1:80/",
        ),
        ({"host": "::1"}, "http://[::1]:9464/"),
        ({"port": 0}, ""),
    ],
)
def test_without_a_public_url_the_link_is_to_this_machine(http, address):
    (body,) = bodies(paged(then("started")), settings={"http": http})
    assert body.get("link", "") == (address and f"{address}#incident=incident-1&time={NOW}")


@pytest.mark.parametrize("url", ["map.example.org", "https://a:b@host/", "https://host/#token=x"])
def test_a_public_url_holds_no_secret(url):
    with pytest.raises(InputError, match="public_url"):
        validate_settings({"http": {"public_url": url}})


def test_an_objects_alert_links_to_its_place_and_names_it_only_if_asked():
    script = take(Script(events=ALL, object_ids=True), a_stay()[0])
    named, unnamed = (link_parts(bodies(script, object_ids=each)[0]) for each in (True, False))
    assert unnamed["view"] == "16/48.00000/11.00000"
    assert named == unnamed | {"object": VAN}


def test_fleets_with_the_same_ids_are_told_apart():
    fleets = ["", "a/b &c#", "north"]
    script = paged(*(then("started", **({"fleet": f} if f else {})) for f in fleets))
    assert [link_parts(each).get("fleet", "") for each in bodies(script)] == fleets
    assert len({each["id"] for each in bodies(script)}) == 3
    assert [each["labels"].get("fleet", "") for (each,) in bodies(script, "alertmanager")] == fleets
    keys = [each["dedup_key"] for each in bodies(script, "pagerduty")]
    assert keys == ["city/incident-1", "city/a/b &c#/incident-1", "city/north/incident-1"]


def test_one_objects_event_in_two_fleets_pages_twice_and_can_be_routed():
    event = msgspec.json.decode(a_stay()[0])
    messages = [
        Event("visit.started", VAN, int(time.time()), event["data"] | {"fleet": fleet}).to_json("t")
        for fleet in "abc"
    ]
    script = take(Script(events=ALL, fleets="a,b"), *messages)
    assert [each["data"]["fleet"] for each in bodies(script)] == ["a", "b"]
    assert len({each["id"] for each in bodies(script)}) == 2


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        ({"kinds": "flock,closure"}, ["523", "180"]),
        ({"shared": {"line": 523}}, ["523", "crowd"]),
        ({"shared": {"line": [523, "180"]}, "kinds": ["flock"]}, ["523", "180"]),
        ({"shared": {"line": "523", "depot": "R1"}}, []),
        ({"fleets": [7]}, ["180"]),
        ({"shared": {"line": "180.0", "vessel_type": 52}}, ["180"]),
        ({"shared": {"vessel_type": "tug"}}, ["180"]),
    ],
)
def test_a_hook_gets_its_kinds_values_and_fleets(route, expected):
    other = BUNCH | {"shared": {"line": "180", "vessel_type": "tug"}, "fleet": "7"}
    messages = [then("started", "523", **BUNCH), then("started", "180", **other)]
    script = paged(*messages, then("started", "crowd", **CROWD), then("started", "mixed"), **route)
    assert [each["subject"] for each in bodies(script)] == expected


def test_a_hook_that_got_the_start_gets_the_end_whatever_changes():
    changed = BUNCH | {"kind": "closure", "shared": {"line": "180"}}
    script = paged(then("started", **CROWD), kinds="gathering", shared={"line": "523"})
    script.take(then("updated", **changed))
    script.restart()
    script.take(then("ended", **changed))
    (start,), (end,) = bodies(script, "alertmanager")
    assert [state for state, _ in script.notices] == ["firing", "resolved"]
    assert start["labels"] == end["labels"]
    assert end["labels"]["shared_line"] == "523"


def test_a_route_can_be_typed_and_a_wrong_kind_is_refused():
    hook = ["alerts.hooks.a.type=slack", "alerts.hooks.a.url=http://127.0.0.1/"]
    settings = load_settings(None, [*hook, "alerts.hooks.a.shared.line=523, N01"])
    assert settings.alerts.hooks["a"].shared == {"line": ("523", "N01")}
    with pytest.raises(InputError, match="flock"):
        load_settings(None, [*hook, "alerts.hooks.a.kinds=bunching"])
    with pytest.raises(InputError, match="names 'lien', but incidents can share only depot, line"):
        command(overrides=[*hook, "input.attributes=depot", "alerts.hooks.a.shared.lien=523"])
