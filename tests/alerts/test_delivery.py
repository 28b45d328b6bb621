"""Senders and formats, against a local receiver."""

import asyncio
import base64
import subprocess
import sys
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from scripts.kafka_broker import free_port
from stream_engine.alerts import sender as sender_module
from stream_engine.alerts.hooks import Alertmanager, PagerDuty, Slack, make_hook
from stream_engine.alerts.incident_event import read_incident_event
from stream_engine.alerts.metrics import AlertMetrics
from stream_engine.alerts.sender import HookSender
from stream_engine.alerts.settings import HookSettings
from stream_engine.alerts.state import AlertState
from stream_engine.cli.commands import alerts
from stream_engine.configuration import load_settings
from stream_engine.core.errors import InputError
from stream_engine.network import MAX_RETRY_AFTER_S, read_retry_after
from tests.alerts.stage import HANG, SECRET, incident
from tests.support.command import run_command

AM_PATH = "/ops/api/v2/alerts"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(sender_module, "FIRST_BACKOFF_S", 0.02)
    monkeypatch.setattr(sender_module, "POLL_S", 0.005)


class Route:
    def __init__(self, receiver, kind, **values):
        secret = {"webhook": SECRET, "pagerduty": "routing-key"}.get(kind)
        values = {"type": kind, "url": f"{receiver.url}/ops", "secret": secret} | values
        self.hook = make_hook("ops", HookSettings(**values), "city")
        self.state, self.metrics = (
            AlertState({"ops": self.hook.settings}, {}),
            AlertMetrics(["ops"]),
        )

    def take(self, *messages, age_s=0):
        for report in map(read_incident_event, messages):
            self.state.record(report, time.time() - age_s)
            self.state.page(report.subject, time.time() - age_s)
        return self

    def carry(self, until=None):
        async def run():
            sender = HookSender(self.hook, self.state, lambda: asyncio.sleep(0), self.metrics)
            carrying = asyncio.create_task(sender.run())
            async with asyncio.timeout(60):
                while not (until() if until else not self.state.outbox["ops"]):
                    assert not carrying.done(), carrying.result()
                    await asyncio.sleep(0.005)
            sender.stop()
            await carrying

        asyncio.run(run())
        return self

    def count(self, outcome):
        labels = {"hook": "ops", "outcome": outcome}
        return self.metrics.registry.get_sample_value("stream_engine_alerts_notices_total", labels)


def test_a_webhook_is_signed_with_each_secret(receiver):
    new, other = ("whsec_" + base64.b64encode(byte * 24).decode() for byte in (b"n", b"o"))
    Route(receiver, "webhook", secret=f"{SECRET} {new}").take(
        incident("started", zone="Łódź")
    ).carry()
    (request,) = receiver.requests
    for secret in (SECRET, new):
        assert Webhook(secret).verify(request.body, request.headers)["data"]["zone"] == "Łódź"
    with pytest.raises(WebhookVerificationError):
        Webhook(other).verify(request.body, request.headers)


def test_a_failing_notice_backs_off_and_holds_back_only_its_own_incident(receiver):
    receiver.answers["/ops"] = lambda body: (
        400 if body["subject"] == "bad" and len(receiver.requests) < 7 else 200
    )
    messages = [incident(name, who) for who in ("bad", "good") for name in ("started", "ended")]
    Route(receiver, "webhook").take(*messages).carry()
    assert receiver.alerts("/ops") == [
        (who, state) for who in ("good", "bad") for state in ("firing", "resolved")
    ]
    tries = [r.time_s for r in receiver.requests if r.json["subject"] == "bad"][:6]
    for number, (before, after) in enumerate(pairwise(tries)):
        assert after - before >= 0.75 * 0.02 * 2**number


def test_retry_after_rests_the_whole_hook_even_across_a_restart(receiver):
    receiver.answers["/ops"] = lambda _: 200 if receiver.requests else (429, {"Retry-After": "1"})
    route = Route(receiver, "webhook").take(incident("started", "a"), incident("started", "b"))
    route.carry(until=lambda: receiver.requests)
    route.state = AlertState({"ops": route.hook.settings}, route.state.take_changes())
    route.carry()
    assert receiver.requests[1].time_s - receiver.requests[0].time_s >= 1


@pytest.mark.parametrize(
    ("text", "wait_s"),
    [
        ("30", 30),
        (formatdate(1090, usegmt=True), 90),
        (formatdate(10, usegmt=True), 0),
        ("9" * 400, MAX_RETRY_AFTER_S),
        *((text, 0) for text in ("", "soon", "-5", "nan")),
    ],
    ids=range(8),
)
def test_retry_after_is_seconds_or_a_date(text, wait_s):
    assert read_retry_after(text, 1000) == wait_s


def test_a_redirect_is_not_followed_and_a_gone_hook_is_left_alone(receiver):
    moved = 307, {"Location": f"{receiver.url}/elsewhere"}
    receiver.answers["/ops"] = lambda _: 410 if receiver.requests else moved
    route = Route(receiver, "webhook").take(incident("started"))
    route.carry(lambda: receiver.requests[1:] and time.time() > receiver.requests[1].time_s + 0.3)
    assert [(r.path, r.status) for r in receiver.requests] == [("/ops", 307), ("/ops", 410)]
    assert route.state.outbox["ops"]


def test_a_hook_that_hangs_is_tried_again(receiver):
    receiver.answers["/ops"] = lambda _: 200 if receiver.requests else HANG
    route = Route(receiver, "webhook", timeout_s=0.5).take(incident("started")).carry()
    assert route.count("failed") >= route.count("delivered") == 1


def test_pagerduty_gets_a_trigger_and_a_resolve_under_one_key(receiver):
    receiver.answers["/ops"] = 202
    Route(receiver, "pagerduty").take(
        incident("started", zone="x" * 5000), incident("ended")
    ).carry()
    trigger, resolve = (request.json for request in receiver.requests)
    details = trigger.pop("payload")
    keys = {"routing_key": "routing-key", "dedup_key": "city/incident-1"}
    assert trigger == keys | {"event_action": "trigger"}
    assert resolve == keys | {"event_action": "resolve"}
    assert (details["severity"], details["source"]) == ("critical", "city")
    assert len(details["summary"]) <= 1024


def test_pagerduty_is_not_asked_again_after_a_400(receiver):
    receiver.answers["/ops"] = 400
    route = Route(receiver, "pagerduty").take(incident("started")).carry()
    assert len(receiver.requests) == route.count("refused") == 1


def gaps_s(requests):
    return [after.time_s - before.time_s for before, after in pairwise(requests)]


def test_pagerduty_gets_at_most_two_events_a_second(receiver):
    Route(receiver, "pagerduty").take(incident("started"), incident("ended")).carry()
    assert gaps_s(receiver.requests)[0] >= 60 / 120


@pytest.mark.parametrize(
    ("answer", "rest_s"),
    [
        (429, 30),
        (503, 30),
        (HANG, 30),
        ((429, {"Retry-After": "2"}), 30),
        ((429, {"Retry-After": "90"}), 90),
    ],
)
def test_pagerduty_is_left_alone_after_a_failure_even_across_a_restart(receiver, answer, rest_s):
    receiver.answers["/ops"] = answer
    route = Route(receiver, "pagerduty", timeout_s=0.3)
    route.take(incident("started", "a"), incident("started", "b"))
    started_s = time.time()
    route.carry(until=lambda: route.count("failed"))
    route.state = AlertState({"ops": route.hook.settings}, route.state.take_changes())
    assert started_s <= route.state.cursor.paused_until_s["ops"] - rest_s <= time.time()
    restarted_s = time.time()
    route.carry(until=lambda: time.time() > restarted_s + 0.6)
    assert (len(receiver.requests), len(route.state.outbox["ops"])) == (1, 2)


def carry_together(*routes):
    async def run():
        senders = [HookSender(r.hook, r.state, lambda: asyncio.sleep(0), r.metrics) for r in routes]
        async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
            for sender in senders:
                tasks.create_task(sender.run())
            while any(route.state.outbox["ops"] for route in routes):  # noqa: ASYNC110
                await asyncio.sleep(0.005)
            for sender in senders:
                sender.stop()

    asyncio.run(run())


def test_a_burst_through_two_hooks_with_one_routing_key_is_spaced_and_whole(receiver, monkeypatch):
    monkeypatch.setattr(PagerDuty, "spacing_s", 0.01)
    monkeypatch.setattr(PagerDuty, "retry_spacing_s", 0.1)
    receiver.answers["/ops"] = lambda _: 429 if len(receiver.requests) % 15 == 3 else 200
    routes = [Route(receiver, "pagerduty") for _ in "ab"]
    for route, prefix in zip(routes, "ab", strict=True):
        route.take(*(incident(e, f"{prefix}{n}") for n in range(15) for e in ("started", "ended")))
    carry_together(*routes)
    for request, gap_s in zip(receiver.requests, gaps_s(receiver.requests), strict=False):
        assert gap_s >= (0.1 if request.status == 429 else 0.01)
    actions = {}
    for request in receiver.taken("/ops"):
        actions.setdefault(request.json["dedup_key"], []).append(request.json["event_action"])
    assert list(actions.values()) == [["trigger", "resolve"]] * 30
    assert {key[5] for key in list(actions)[:4]} == {"a", "b"}


def test_a_routing_key_that_rests_delays_no_other(receiver):
    receiver.answers["/ops"] = lambda body: 429 if body["routing_key"] == "busy" else 200
    busy, calm = (Route(receiver, "pagerduty", secret=key) for key in ("busy", "calm"))
    resting = HookSender(busy.hook, busy.state, None, busy.metrics)  # Keeps the rest in force.
    busy.take(incident("started")).carry(until=lambda: busy.count("failed"))
    calm.take(incident("started")).carry()
    assert time.time() < busy.state.cursor.paused_until_s["ops"]
    resting.stop()


def test_slack_is_spaced_across_its_hooks_and_after_a_failure(receiver, monkeypatch):
    monkeypatch.setattr(Slack, "spacing_s", 0.2)
    receiver.answers["/ops"] = lambda _: 200 if receiver.requests else 500
    carry_together(*(Route(receiver, "slack").take(incident("started")) for _ in range(2)))
    assert len(receiver.requests) == 3
    assert min(gaps_s(receiver.requests)) >= 0.2


def test_a_pager_is_spared_an_old_start_only_if_the_incident_is_over(receiver):
    messages = incident("started", "over"), incident("ended", "over"), incident("started", "open")
    route = Route(receiver, "pagerduty").take(*messages, age_s=7200).carry()
    sent = {(r.json["dedup_key"], r.json["event_action"]) for r in receiver.requests}
    assert sent == {("city/over", "resolve"), ("city/open", "trigger")}
    assert route.count("expired") == 1


def test_slack_gets_a_burst_as_one_message_and_zone_names_as_text(receiver):
    data = {"zone": "<!channel> & co", "start": None}
    burst = (incident("started", f"i{n}", size=n, **data) for n in range(100))
    Route(receiver, "slack").take(*burst).carry()
    (request,) = receiver.requests
    lines = request.json["text"].splitlines()
    assert lines[0].startswith(
        "[FIRING] Unusual gathering of 99 objects in &lt;!channel&gt; &amp; co at 48.0000°N "
        "11.0000°E. The usual size there is 5. (city, i99)"
    )
    assert lines[-1] == "And 85 more firing, and 0 more resolved."


def test_alertmanager_hears_again_of_open_and_resolved_alerts(receiver, monkeypatch):
    def carry_until(count):
        route.carry(until=lambda: len(receiver.tried(AM_PATH)) >= count)

    monkeypatch.setattr(Alertmanager, "REPEAT_S", 0.01)
    route = Route(receiver, "alertmanager").take(incident("started", assessment="learning"))
    carry_until(2)
    route.take(incident("updated", size=99, zone="Port"))
    carry_until(len(receiver.requests) + 1)
    route.take(incident("ended", size=12))
    carry_until(len(receiver.requests) + 2)
    alerts = [alert for request in receiver.tried(AM_PATH) for alert in request.json]
    assert all(alert["labels"] == alerts[0]["labels"] for alert in alerts)
    ends_by_size = {}
    for alert in alerts:
        ends_by_size.setdefault(alert["annotations"]["size"], []).append(alert["endsAt"])
    assert list(ends_by_size) == ["40", "99", "12"]
    assert ends_by_size["40"][0] < ends_by_size["40"][1] < ends_by_size["99"][0]
    assert ends_by_size["12"][0] == ends_by_size["12"][1] < ends_by_size["40"][0]


def test_the_test_alert_tells_of_each_hook_and_shows_no_url(receiver):
    values = receiver.webhook("ops") | receiver.webhook("down")
    values["alerts.hooks.down.url"] = f"http://127.0.0.1:{free_port()}/hush"
    done = run_command("alerts", "--test", *(f"--set={k}={v}" for k, v in values.items()))
    assert (done.returncode, done.stdout) == (1, "ops: delivered\ndown: failed: cannot connect\n")
    assert done.stderr == "Error: The test alert did not reach down.\n"
    assert [state for _, state in receiver.alerts("/ops")] == ["firing", "resolved"]
    assert "TEST ALERT" in receiver.requests[0].json["summary"]


def test_without_faust_the_command_names_the_extra():
    program = "import sys; sys.modules['faust'] = None; import stream_engine.__main__"
    hook = "--set=alerts.hooks.ops.type=slack", "--set=alerts.hooks.ops.url=http://127.0.0.1/"
    done = subprocess.run([sys.executable, "-c", program, "alerts", *hook], capture_output=True)
    assert done.returncode == 1
    assert done.stderr.endswith(b'pip install -e ".[alerts]"\n')


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"type": "slack"}, "needs url"),
        ({"type": "slack", "url": "chat.example/hush"}, "http://"),
        ({"type": "slack", "url": "https://chat.example:hush/"}, "http://"),
        ({"type": "webhook", "url": "https://a.example/hush", "secret": "hush"}, "whsec_"),
        ({"type": "pagerduty"}, "routing key"),
        ({"type": "pagerduty", "secret": "hush", "assessments": "odd"}, "unusual, learning"),
        ({"type": "slack", "ulr": "https://a.example/hush"}, "Unknown setting"),
    ],
)
def test_a_wrong_hook_is_named_and_its_secrets_are_not(values, complaint):
    overrides = [f"alerts.hooks.ops.{key}={value}" for key, value in values.items()]
    with pytest.raises(InputError, match=complaint) as caught:
        load_settings(None, overrides, sends_alerts=True)
    assert "alerts.hooks.ops" in str(caught.value)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(("key", "value"), [("TYPE", "slack"), ("URL", "http://127.0.0.1/")])
def test_only_alerts_needs_both_parts_of_a_hook(monkeypatch, key, value):
    monkeypatch.setenv(f"STREAM_ENGINE_ALERTS__HOOKS__CHAT__{key}", value)
    assert load_settings(None, ["name=buses"]).name == "buses"
    with pytest.raises(InputError, match=r"alerts\.hooks\.chat"):
        alerts.command(test=True)
