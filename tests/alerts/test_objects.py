"""Pages for single objects: entries, overstays, stops and watched routes."""

import json
import re
import time
from datetime import datetime

import pytest

from stream_engine.alerts import policy
from stream_engine.alerts.hooks import make_hook
from stream_engine.core.errors import InputError
from stream_engine.core.events import Event
from stream_engine.core.times import iso_time
from tests.alerts.stage import SECRET, AlertsProcess, incident
from tests.alerts.test_paging import Script
from tests.support.kafka import produce
from tests.support.pipeline import Pipeline
from tests.support.places import circle, settings_for
from tests.support.scenes import as_pings, events_of, place

VAN = "van-4711"
ALL = ["visit.started", "visit.overstayed", "stop.started", "match.found"]
HOOKS = {
    "webhook": {"secret": SECRET},
    "alertmanager": {},
    "slack": {},
    "pagerduty": {"secret": "key"},
}


def a_stay(age_s=0):
    """A van enters the yard, overstays, has stopped, and leaves. Each event is as old as given."""
    rows = [(VAN, minute * 60, *place(0 if minute < 12 else 900, 0)) for minute in range(13)]
    events = events_of(
        [as_pings(rows)], settings_for(circle("Yard", 100, max_stay_s=300)), "visit", "stop"
    )
    return [event._replace(time_s=int(time.time() - age_s)).to_json("test") for event in events]


def a_match(route="Bridge"):
    now_s = int(time.time())
    data = {"id": VAN, "route": route, "start": iso_time(now_s - 60), "end": iso_time(now_s)}
    return Event("match.found", VAN, now_s, data).to_json("test")


def take(script, *messages):
    for message in messages:
        script.policy.take_other("places", 0, 0, message, script.now_s)
        script.take()
    return script


def payloads(script, kind, **options):
    hook = script.settings.alerts.hooks["ops"]
    hook = hook.model_validate(hook.model_dump() | {"type": kind} | HOOKS[kind] | options)
    notices = script.state.outbox["ops"].values()
    return [make_hook("ops", hook, "test").payload([each], script.now_s) for each in notices]


def timeless(body):
    return re.sub(r"\d\d:\d\d UTC( on \d+ \w+)?", "TIME", body["summary"])


def test_each_pages_once_and_resolves_across_restarts():
    script = Script(events=ALL, object_ids=True)
    for message in a_stay():
        take(script, message).restart()
    yard = "in Yard (near Hofstetten)"
    left = f"Object {VAN} left by TIME, after 11 min {yard}."
    assert [(each["alert"], timeless(each)) for each in payloads(script, "webhook")] == [
        ("firing", f"Object {VAN} arrived {yard} at TIME."),
        ("firing", f"Object {VAN} has been {yard} since TIME: 6 min, against a limit of 5 min."),
        ("firing", f"Object {VAN} has stood {yard} since TIME."),
        *[("resolved", left)] * 3,
    ]
    assert not script.state.incidents


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        ({}, ["incident.started"]),
        ({"events": "visit.overstayed", "min_size": 9}, ["visit.overstayed"]),
        ({"events": ALL, "zones": "Gate", "routes": "Bridge"}, ["match.found"]),
        ({"events": "incident,match.found", "routes": "Tunnel"}, ["incident.started"]),
    ],
)
def test_a_hook_gets_only_what_it_asks_for(route, expected):
    script = take(Script(**route), *a_stay(), a_match())
    script.take(incident("started"))
    assert [name for state, name in script.notices if state == "firing"] == expected


@pytest.mark.parametrize("kind", HOOKS)
def test_an_id_goes_only_to_a_hook_that_asks(kind):
    script = take(Script(events=ALL, object_ids=True), *a_stay(), a_match())
    assert all(VAN in repr(each) for each in payloads(script, kind)[:3])
    assert VAN not in repr(payloads(script, kind, object_ids=False))


def test_by_default_neither_the_state_nor_a_guess_gives_the_id():
    first, second = (take(Script(events=ALL), *a_stay()[:3], a_match()) for _ in range(2))
    assert len(first.state.incidents) == 4
    assert not first.state.incidents.keys() & second.state.incidents.keys()
    stored = b"".join(first.state.take_changes().values())
    assert VAN.encode() not in stored
    assert json.loads(a_stay()[0])["id"].encode() not in stored


def test_a_route_page_lapses_soon_and_one_whose_end_is_lost_after_a_day():
    script = take(Script(max_delay_s=0, events=ALL), a_stay()[0], a_match())
    for later_s, still_open in ((600, 2), (1000, 1), (86_500, 0)):
        script.run_engine(script.now_s + later_s, 1, 1)
        assert len(script.state.pages["ops"]) == still_open
    summary = timeless(payloads(script, "webhook")[2])
    assert summary == "This page has lapsed: An object took the route Bridge at TIME."


def test_a_page_is_resolved_when_its_hook_stops_asking():
    script = take(Script(events=ALL), a_stay()[0])
    script.settings = Script().settings
    script.restart()
    script.take()
    assert [state for state, _ in script.notices] == ["firing", "resolved"]


def test_a_backfill_pages_nobody_and_does_not_make_the_detector_look_live():
    script = take(Script(events=["incident", *ALL]), *a_stay(age_s=9000))
    script.take(incident("started", age_s=9000))
    take(script, a_stay()[0])
    script.run_engine(script.now_s - 9000, 60, 20)
    assert script.notices == []
    script.run_engine(script.now_s, 1, 10)
    assert script.notices == [("firing", "incident.started"), ("firing", "visit.started")]


def test_alertmanager_has_time_to_tell_of_a_brief_visit():
    script = take(Script(events="visit.started"), *a_stay())
    _, (resolved,) = payloads(script, "alertmanager")
    assert datetime.fromisoformat(resolved["endsAt"]).timestamp() > script.now_s + 200


def test_open_pages_are_bounded_and_bad_records_are_skipped(monkeypatch):
    monkeypatch.setattr(policy, "MAX_OPEN", 1)
    bad = [b"", b"[]", b'{"type": "stream_engine.visit.ended"}']
    script = take(Script(events=ALL), *bad, a_match(), a_match("Tunnel"))
    assert script.notices == [("firing", "match.found")]


@pytest.mark.parametrize(
    ("route", "message"), [({"events": "entry"}, "visit.started"), ({"routes": "A"}, "match.found")]
)
def test_a_wrong_route_is_refused(route, message):
    with pytest.raises(InputError, match=message):
        Script(**route)


def test_the_worker_reads_the_topics_that_its_hooks_need(bootstrap, receiver, tmp_path):
    settings = receiver.webhook("ops") | {"alerts.hooks.ops.events": "visit.overstayed,match.found"}
    with Pipeline(bootstrap, settings | {"kafka.shards": 2}) as pipeline:
        worker = AlertsProcess(pipeline, tmp_path).wait_until_ready()
        produce(bootstrap, f"{pipeline.name}.places", [{"key": VAN, "value": m} for m in a_stay()])
        produce(bootstrap, f"{pipeline.name}.patterns", [a_match()])
        worker.wait_for(lambda: len(receiver.requests) == 3, "two pages and an end")
        assert VAN not in worker.log
    assert sorted((subject.split("-")[0], state) for subject, state in receiver.alerts("/ops")) == [
        ("overstay", "firing"),
        ("overstay", "resolved"),
        ("route", "firing"),
    ]
