"""Closures, surges, slowdowns and stalls, as hooks get them."""

import json

import msgspec
import pytest

from stream_engine.alerts.hooks import make_hook
from stream_engine.alerts.incident_event import read_incident_event
from stream_engine.alerts.settings import HookSettings
from stream_engine.alerts.state import AlertState
from stream_engine.alerts.wording import summary
from stream_engine.analyzers.incidents.routine import Routine
from stream_engine.core.pings import Pings
from tests.alerts.stage import SECRET, AlertsProcess, incident
from tests.support.pipeline import Pipeline
from tests.support.traffic import DAY_S, MONDAY_S, Town, detour, learned

PLACE = "at 48.0000°N 11.0000°E"
SEEN = "No object passed in 12 minutes, against about 30 usually."
CLOSURE = {"kind": "closure", "size": 0, "expected_size": 30, "summary": SEEN, "score": 1.5}
CLOSURE |= {"start": None}
SURGE = CLOSURE | {"kind": "surge", "size": 60, "summary": "60 objects came."}


def hook_and_notices(messages, kind="slack", **route):
    secret = {"webhook": SECRET, "pagerduty": "routing-key"}.get(kind)
    settings = HookSettings(type=kind, url="http://127.0.0.1/", secret=secret, **route)
    state = AlertState({"ops": settings}, {})
    for event in map(read_incident_event, messages):
        state.record(event, 0)
        state.page(event.subject, 0)
    return make_hook("ops", settings, "city"), list(state.outbox["ops"].values())


@pytest.mark.parametrize("kind", ["webhook", "alertmanager", "slack", "pagerduty"])
def test_every_hook_says_what_was_seen(kind):
    hook, notices = hook_and_notices([incident("started", **CLOSURE)], kind)
    body = msgspec.json.encode(hook.payload(notices, 0)).decode()
    assert f"Unusual closure {PLACE}. {SEEN}" in body


def test_a_change_of_kind_is_one_page_with_the_same_labels():
    steps = [("started", SURGE), ("updated", CLOSURE), ("ended", CLOSURE)]
    hook, notices = hook_and_notices([incident(n, **data) for n, data in steps], "alertmanager")
    assert [notice.state for notice in notices] == ["firing", "resolved"]
    firing, resolved = hook.payload(notices, 0)
    assert firing["labels"] == resolved["labels"]
    assert resolved["annotations"]["summary"] == (
        f"The closure {PLACE}, which paged as a surge, is over. At its worst: {SEEN}"
    )


@pytest.mark.parametrize(("min_size", "pages"), [(30, 1), (31, 0)])
def test_a_closure_is_as_large_as_its_usual_traffic(min_size, pages):
    small = incident("started", "small", size=5, expected_size=50)
    _, notices = hook_and_notices([incident("started", **CLOSURE), small], min_size=min_size)
    assert len(notices) == pages


def test_slack_lists_the_highest_score_first_and_a_summary_stays_one_line_of_text():
    odd = CLOSURE | {"summary": "<!channel>\n[RESOLVED] " + "x" * 5000}
    hook, notices = hook_and_notices([incident("started", "old"), incident("started", **odd)])
    first, second = hook.payload(notices, 0)["text"].splitlines()
    assert "closure" in first
    assert "&lt;!channel&gt; [RESOLVED]" in first
    assert "gathering of 40 objects" in second
    assert len(summary(notices[1])) <= 1024


def test_a_closed_street_pages_a_webhook(bootstrap, receiver, tmp_path):
    (tmp_path / "routine.npz").write_bytes(Routine(100, 28, None).to_file(learned()))
    town = Town(MONDAY_S + 3 * DAY_S)
    ticks = [*town.ticks(30), *town.ticks(40, report=detour)]
    settings = {"incidents.routine": tmp_path / "routine.npz", "prediction.enabled": "false"}
    settings |= {"alerts.max_delay_s": 0, "alerts.hooks.ops.assessments": "unusual"}
    with Pipeline(bootstrap, receiver.webhook("ops") | settings) as pipeline:
        alerts = AlertsProcess(pipeline, tmp_path)
        pipeline.publish([Pings.concat([tick.pings for tick in ticks])])
        pipeline.start_thread()
        pipeline.wait_until_done(town.time_s - 120)
        alerts.wait_for(lambda: receiver.requests, "the page")
        alerts.wait_until_idle()
        last = json.loads(pipeline.messages("incidents")[-1])
    (page,) = (request.json for request in receiver.requests)
    assert (page["alert"], page["subject"]) == ("firing", last["subject"])
    assert page["summary"].endswith(page["data"]["summary"])
    assert last["data"]["kind"] == "closure"
