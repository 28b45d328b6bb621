"""Who is paged, and when, on a scripted clock."""

import json
import random
import time

import pytest

from stream_engine.alerts import state as state_module
from stream_engine.alerts.filters import check_filters
from stream_engine.alerts.incident_event import read_incident_event
from stream_engine.alerts.metrics import AlertMetrics
from stream_engine.alerts.policy import PagingPolicy
from stream_engine.alerts.state import AlertState
from stream_engine.configuration import validate_settings
from stream_engine.core.errors import EngineError, NewerFormatError
from tests.alerts.stage import incident
from tests.analyzers.watches.test_watches import STREET, feature, settings_for
from tests.support.incidents import zone_file

HOUR_S = 3600


class Script:
    def __init__(self, max_delay_s=600, **route):
        hook = {"type": "slack", "url": "http://127.0.0.1/", **route}
        self.settings = validate_settings(
            {"alerts": {"hooks": {"ops": hook}, "max_delay_s": max_delay_s}}, sends_alerts=True
        )
        self.now_s, self.stored = time.time(), {}
        self.start()

    def start(self):
        self.state = AlertState(self.settings.alerts.hooks, self.stored)
        self.policy = PagingPolicy(self.settings, self.state, AlertMetrics(["ops"]))

    def restart(self):
        changed = self.stored | self.state.take_changes()
        self.stored = {key: value for key, value in changed.items() if value is not None}
        self.start()

    def take(self, *messages):
        for message in messages:
            self.policy.take_incident(0, 0, message, self.now_s)
        self.policy.review(self.now_s, is_at_end=True)

    def run_engine(self, tick_s, speed, seconds):
        for second in range(seconds):
            progress = b'{"time_s": %d}' % ((tick_s + speed * second) // 60 * 60)
            self.policy.take_progress(progress, self.now_s)
            self.now_s += 1
            self.take()

    @property
    def notices(self):
        return [(notice.state, notice.event.name) for notice in self.state.outbox["ops"].values()]


def told(messages, **route):
    script = Script(**route)
    for message in messages:
        script.take(message)
    return [f"{state} {name.removeprefix('incident.')}" for state, name in script.notices]


@pytest.mark.parametrize(
    ("assessments", "expected"),
    [
        ("unusual unusual unusual", ["firing started", "resolved ended"]),
        ("learning unusual unusual", ["firing started", "resolved ended"]),
        ("routine routine routine", []),
        ("muted muted muted", []),
        ("routine unusual unusual", ["firing updated", "resolved ended"]),
        ("learning routine routine", ["firing started", "resolved updated"]),
        ("routine routine unusual", []),
    ],
)
def test_by_default_unusual_and_learning_incidents_page_once(assessments, expected):
    steps = zip(("started", "updated", "ended"), assessments.split(), strict=True)
    assert told(incident(name, assessment=assessment) for name, assessment in steps) == expected


def test_a_filter_warns_once_of_a_value_that_events_nearly_have(caplog):
    seen = [("Berth 1", "523"), ("Fuel store", "523"), ("Fuel store", "180"), ("Berth 3", "181")]
    messages = [incident("updated", zone=zone, shared={"line": line}) for zone, line in seen]
    told(messages, zones=["fuel stor", "Berth 1", 7], shared={"line": [532, 180]})
    assert caplog.messages == [
        "alerts.hooks.ops.shared.line has '532', which no event has had yet. Did you mean '523'?",
        "alerts.hooks.ops.zones has 'fuel stor', which no event has had yet. "
        "Did you mean 'Fuel store'?",
    ]


def test_a_zone_or_route_that_the_files_lack_is_told_at_the_start(caplog):
    hook = {"type": "slack", "url": "http://127.0.0.1/", "events": "match.found"}
    sections = {
        "alerts": {"hooks": {"ops": hook | {"zones": "Depot, depto", "routes": [5, "Bridge"]}}},
        "incidents": {"zones": zone_file(name="Depot")},
        "watch": {"routes": settings_for(feature(STREET, name=5)).watch.routes},
    }
    check_filters(validate_settings(sections))
    assert caplog.messages == [
        "alerts.hooks.ops.zones has 'depto', which is not in incidents.zones. "
        "Did you mean 'Depot'?",
        "alerts.hooks.ops.routes has 'Bridge', which is not in watch.routes.",
    ]


def test_size_and_zone_open_a_page_but_never_close_it():
    steps = [(10, "Port"), (50, None), (50, "Airport"), (50, "Port"), (10, None), (50, "Port")]
    messages = [incident("updated", size=size, zone=zone) for size, zone in steps]
    assert told(messages[:3], zones="Port", min_size=50) == []
    assert told(messages, zones="Port", min_size=50) == ["firing updated"]


def test_a_forecast_pages_only_where_asked_and_its_start_does_not_page_again():
    withdrawn = [incident("forecast"), incident("ended", reason="withdrawn")]
    assert told(withdrawn) == []
    assert told(withdrawn, forecasts=True) == ["firing forecast", "resolved ended"]
    assert told([incident("forecast"), incident("started")], forecasts=True) == ["firing forecast"]


def test_an_end_that_is_already_on_the_topic_prevents_the_page():
    script = Script()
    script.take(incident("started"), incident("ended"))
    assert script.notices == []


def test_a_backfill_pages_when_it_has_caught_up_and_not_in_its_last_minutes():
    script = Script()
    script.take(incident("started", age_s=HOUR_S))
    script.run_engine(script.now_s - HOUR_S, speed=60, seconds=55)
    script.take(incident("started", "brief", age_s=240))
    script.run_engine(script.now_s - 300, speed=60, seconds=3)
    script.take(incident("ended", "brief", age_s=60))
    assert script.notices == []
    script.run_engine(script.now_s - 90, speed=1, seconds=10)
    assert script.notices == [("firing", "incident.started")]


def test_a_live_engine_pages_without_delay():
    script = Script()
    script.run_engine(script.now_s - HOUR_S, speed=600, seconds=6)
    script.run_engine(script.now_s - 90, speed=1, seconds=10)
    script.take(incident("started", age_s=60))
    assert script.notices == [("firing", "incident.started")]


def test_an_old_file_that_ends_in_mid_incident_pages_nobody():
    script = Script()
    script.take(incident("started", age_s=24 * HOUR_S))
    script.run_engine(script.now_s - 23 * HOUR_S, speed=0, seconds=2 * HOUR_S)
    assert script.notices == []


def test_a_feed_that_is_always_late_pages():
    script = Script()
    script.take(incident("started", age_s=2 * HOUR_S))
    script.run_engine(script.now_s - 2 * HOUR_S, speed=1, seconds=610)
    assert script.notices == [("firing", "incident.started")]


def test_without_a_limit_on_delay_old_incidents_page():
    assert told([incident("started", age_s=10**8)], max_delay_s=0) == ["firing started"]


def test_a_page_resolves_when_the_detector_has_lost_its_incident():
    script = Script()
    script.take(incident("started", "lost", age_s=120), incident("started", "followed"))
    progress = {"time_s": int(script.now_s), "incidents_since_s": int(script.now_s) - 60}
    script.policy.take_progress(json.dumps(progress).encode(), script.now_s)
    script.take()
    *_, last = script.state.outbox["ops"].values()
    assert (last.state, last.event.subject) == ("resolved", "lost")
    assert last.event.data.reason == "data_lost"
    assert list(script.state.incidents) == list(script.state.pages["ops"]) == ["followed"]


def test_a_full_outbox_holds_pages_until_there_is_room(monkeypatch):
    monkeypatch.setattr(state_module, "MAX_WAITING", 2)
    script = Script()
    script.take(*(incident("started", subject) for subject in "abc"))
    assert (len(script.notices), len(script.state.held)) == (2, 1)
    script.state.settle("ops", 0)
    script.take()
    assert sorted(script.state.pages["ops"]) == ["a", "b", "c"]


@pytest.mark.parametrize("seed", range(5))
def test_restarts_change_nothing_and_leave_nothing_behind(seed):
    chance, steady, restarted = random.Random(seed), Script(), Script()
    restarted.now_s = steady.now_s
    subjects = ["a", "b/1", "c"]
    for step in range(60):
        name = chance.choice(["updated", "updated", "ended"])
        assessment = chance.choice(["unusual", "routine"])
        message = incident(name, chance.choice(subjects), assessment=assessment, size=step)
        steady.take(message)
        restarted.take(message)
        restarted.restart()
        assert restarted.state.outbox == steady.state.outbox
    restarted.take(*(incident("ended", subject) for subject in subjects))
    for subject in subjects:
        outbox = restarted.state.outbox["ops"].values()
        states = [notice.state for notice in outbox if notice.event.subject == subject]
        assert states == ["firing", "resolved"] * (len(states) // 2)
    for number in list(restarted.state.outbox["ops"]):
        restarted.state.settle("ops", number)
    restarted.restart()
    assert list(restarted.stored) == ["cursor"]


def test_a_new_hook_is_paged_for_what_is_open_and_a_removed_one_is_forgotten():
    script = Script()
    script.take(incident("started"))
    script.restart()
    state = AlertState({"new": script.settings.alerts.hooks["ops"]}, script.stored)
    assert state.held == {"incident-1"}
    removed = [key for key, value in state.take_changes().items() if value is None]
    assert [key.split("/")[:2] for key in removed] == [["notice", "ops"], ["page", "ops"]]
    assert state.dropped == {"ops": 2}


@pytest.mark.parametrize("key", ["cursor", "page/removed/incident-1", "unknown"])
def test_newer_state_is_neither_dropped_nor_called_damaged(key):
    with pytest.raises(NewerFormatError, match="Upgrade"):
        AlertState({}, {key: b"\xff\x80"})


@pytest.mark.parametrize("value", [b"", b"\x00\x80", b"\x01\xc1"])
def test_damaged_state_is_refused(value):
    with pytest.raises(EngineError, match="damaged"):
        AlertState({}, {"cursor": value})


@pytest.mark.parametrize(
    "message",
    [
        b"",
        b"\xff",
        b"null",
        b"[" * 100_000,
        incident("started", "a\r\nb"),
        incident("started", size="many"),
        incident("started", center=[1]),
        incident("vanished"),
    ],
    ids=range(8),
)
def test_other_records_are_not_incident_events(message):
    assert read_incident_event(message) is None
