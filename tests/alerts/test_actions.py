"""What acknowledgements and mutes make of the pages, and what each kind of hook is told."""

import json
from datetime import UTC, datetime

import pytest

from stream_engine.actions.record import Action, Key
from stream_engine.alerts.attempt import Answer
from stream_engine.alerts.hooks import make_hook
from stream_engine.alerts.metrics import AlertMetrics
from stream_engine.alerts.sender import HookSender
from stream_engine.alerts.settings import HookSettings
from tests.alerts.stage import SECRET, incident
from tests.alerts.test_paging import Script


class Acting(Script):
    def __init__(self):
        self.records = []
        super().__init__(max_delay_s=0)

    def start(self):
        super().start()
        for offset, record in enumerate(self.records):
            self.policy.take_action(offset, *record)

    def act(self, kind, for_s=None, fleet="", undo=False, **fields):
        time, until = (datetime.fromtimestamp(self.now_s + s, UTC) for s in (0, for_s or 0))
        action = Action(time, until=until if for_s else None, **fields)
        self.records.append(
            (Key(kind, fleet, "incident-1").encode(), None if undo else action.encode())
        )
        self.policy.take_action(len(self.records), *self.records[-1])
        self.take()

    def wait(self, seconds):
        self.now_s += seconds
        self.take()

    @property
    def told(self):
        return [notice.change or notice.state for notice in self.state.outbox["ops"].values()]

    def hook(self, kind):
        secret = {"webhook": SECRET, "pagerduty": "key"}.get(kind)
        settings = HookSettings(type=kind, url="http://127.0.0.1/", secret=secret)
        return make_hook("ops", settings, "test")

    def payloads(self, kind):
        return [self.hook(kind).payload([n], self.now_s) for n in self.state.outbox["ops"].values()]


@pytest.fixture
def paged():
    script = Acting()
    script.take(incident("started"))
    return script


def test_an_acknowledgement_is_told_once_even_across_a_restart(paged):
    paged.act("acknowledgement", by="Desk 2")
    paged.restart()
    paged.take(incident("updated"))
    paged.act("acknowledgement", undo=True)
    paged.act("acknowledgement", undo=True)
    paged.take(incident("ended"))
    paged.act("acknowledgement")
    assert paged.told == ["firing", "acknowledged", "unacknowledged", "resolved"]
    paged.restart()
    assert not [key for key in paged.stored if key.startswith("handled/")]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("meanwhile", "then"),
    [
        (incident("updated", size=90), ["firing"]),
        (incident("updated", assessment="routine"), []),
        (incident("ended"), []),
    ],
    ids=["unusual", "routine", "over"],
)
def test_a_mute_resolves_the_page_until_it_runs_out(paged, restarts, meanwhile, then):
    paged.act("mute", 600)
    if restarts:
        paged.restart()
    paged.take(meanwhile)
    paged.wait(599)
    assert (paged.told, paged.state.held) == (["firing", "muted"], set())
    paged.wait(2)
    assert paged.told == ["firing", "muted", *then]


@pytest.mark.parametrize("has_caught_up", [False, True])
def test_actions_that_come_before_the_page_count(has_caught_up):
    script = Acting()
    script.act("mute", 600)
    script.act("acknowledgement")
    if not has_caught_up:
        script.restart()
    script.take(incident("started"))
    assert script.told == []
    script.act("mute", undo=True)
    assert script.told == ["firing", "acknowledged"]


def test_a_start_that_is_still_waiting_is_not_sent_during_a_mute(paged):
    paged.act("mute", 600)
    sender = HookSender(paged.hook("webhook"), paged.state, None, AlertMetrics(["ops"]))
    assert sender._due(paged.now_s) == {}
    assert [notice.state for notice in sender._due(paged.now_s).values()] == ["resolved"]


def test_an_acknowledgement_that_a_webhook_refuses_does_not_hold_back_the_end(paged):
    sender = HookSender(paged.hook("webhook"), paged.state, None, AlertMetrics(["ops"]))
    paged.act("acknowledgement")
    for answer in (Answer(None, 200), Answer("HTTP 422", 422)):
        sender._settle(sender._due(paged.now_s), answer)
    assert (sender._due(paged.now_s), paged.told) == ({}, ["acknowledged"])
    paged.take(incident("ended"))
    assert (sender._due(paged.now_s), paged.told) == ({}, ["resolved"])


def test_an_action_reaches_only_its_own_fleet():
    script = Acting()
    script.take(incident("started", fleet="a/b"), incident("started", fleet="b"))
    script.restart()
    script.act("mute", 600)
    script.act("mute", 600, fleet="b")
    assert script.told == ["firing", "firing", "muted"]
    assert [page.event.data.fleet for page in script.state.pages["ops"].values()] == ["a/b"]


def test_each_hook_is_told_in_its_own_terms(paged):
    paged.act("acknowledgement", by="Desk 2", note="<!channel> sent\na van")
    paged.act("mute", 600, by="Desk 3")
    paged.act("acknowledgement", undo=True)
    paged.wait(601)

    pager = paged.payloads("pagerduty")
    assert [p["event_action"] for p in pager] == ["trigger", "acknowledge", "resolve", "trigger"]
    assert len({each["dedup_key"] for each in pager}) == 1

    _, acknowledged, muted, _ = (each["text"] for each in paged.payloads("slack"))
    assert acknowledged.startswith(
        "[ACKNOWLEDGED] Acknowledged by Desk 2 (&lt;!channel&gt; sent a van). Unusual gathering"
    )
    assert muted.startswith("[MUTED] Muted by Desk 3 until ")
    assert "Unusual gathering" in muted

    (first,), (second,), *_ = paged.payloads("alertmanager")
    assert (first["labels"], first["endsAt"]) == (second["labels"], second["endsAt"])
    assert second["annotations"]["acknowledgedby"] == "Desk 2"

    bodies = paged.payloads("webhook")
    assert [(each["alert"], each.get("action")) for each in bodies] == [
        *(("firing", None), ("acknowledged", "acknowledged")),
        *(("resolved", "muted"), ("firing", None)),
    ]
    assert bodies[1]["acknowledgednote"] == "<!channel> sent\na van"
    assert bodies[2]["muteduntil"] > bodies[2]["muted"]
    notices, hook = paged.state.outbox["ops"].values(), paged.hook("webhook")
    ids = [hook.headers([notice], b"", 0)["webhook-id"] for notice in notices]
    assert len(set(ids)) == 4
    assert ids[0] == json.loads(next(iter(notices)).event.message)["id"] + "-firing"
