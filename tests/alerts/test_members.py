"""Members' ids reach the hooks that ask for them, and no other."""

import asyncio
import json
import signal

import msgspec
import numpy as np
import pytest

from stream_engine.alerts import members
from stream_engine.analyzers.incidents.analyzer import IncidentNews
from stream_engine.core.events import Event
from stream_engine.core.pings import Pings
from stream_engine.kafka.storage.members_log import MAX_IDS, member_records
from tests.alerts.stage import AlertsProcess
from tests.alerts.test_objects import HOOKS
from tests.alerts.test_paging import Script
from tests.alerts.test_wording import BUNCH, bodies, paged, then
from tests.support.pipeline import Pipeline

NOW_S = 1_708_348_200


def tell_members(script, name="started", ids=("bus-2", "bus-1"), fleet="", later_s=0):
    event = Event(f"incident.{name}", "incident-1", NOW_S + later_s, {})
    news = IncidentNews([event], list, 0, lambda: {event.subject: np.array(ids, "S")}, list)
    for key, record in member_records(news, fleet):
        script.policy.take_members(key, record)


@pytest.mark.parametrize("kind", HOOKS)
def test_only_a_hook_that_asks_gets_the_ids_also_of_an_end_after_a_restart(kind):
    script = paged(object_ids=True)
    tell_members(script)
    script.take(then("started", **BUNCH))
    script.restart()
    script.take(then("ended", **BUNCH))
    start, end = map(repr, bodies(script, kind))
    assert "Ids: bus-1, bus-2." in start
    assert "bus-1" in end or kind == "pagerduty"  # Its end is only a key.
    assert "bus-" not in repr(bodies(script, kind, object_ids=False))


def test_an_event_gets_its_own_list_though_later_ones_and_another_fleets_are_in():
    script = paged(object_ids=True)
    tell_members(script, ids=["ship"], fleet="port")
    tell_members(script)
    tell_members(script, "updated", ["bus-3"], later_s=60)
    tell_members(script, "ended", later_s=120)
    script.take(then("started"))
    assert bodies(script)[0]["data"]["members"] == ["bus-1", "bus-2"]


def test_a_long_list_is_cut_and_counted():
    script = paged(object_ids=True)
    tell_members(script, ids=[f"{number:04}" for number in range(5000)])
    script.take(then("started"))
    (body,) = bodies(script)
    assert (len(body["data"]["members"]), body["data"]["member_count"]) == (MAX_IDS, 5000)
    assert body["summary"].endswith("0009 and 4,990 more.")


def test_a_new_hook_gets_the_ids_of_what_is_open():
    script = paged(then("started"), min_size=999)
    script.settings = Script(max_delay_s=0, object_ids=True).settings
    script.restart()
    tell_members(script)
    script.take()
    assert bodies(script)[0]["data"]["member_count"] == 2


def test_an_event_waits_for_its_list_but_not_for_ever(monkeypatch):
    async def wait():
        lists = script.policy.members
        waiting = asyncio.create_task(lists.wait_for([then("started")], lambda: False))
        await lists.wait_for([then("started", "listless"), b"damaged"], lambda: True)
        assert not waiting.done()
        tell_members(script)
        await waiting

    monkeypatch.setattr(members, "PATIENCE_S", 0.03)
    script = paged(object_ids=True)
    script.policy.take_members(b"key", msgspec.json.encode([]))
    asyncio.run(asyncio.wait_for(wait(), 30))


def test_bunched_buses_page_with_their_ids_across_a_kill(bootstrap, receiver, tmp_path):
    def drive(minutes, apart):
        minute, bus = np.repeat(minutes, 2), np.tile([0, 1], len(minutes))
        ids, line = np.array([b"bus-1", b"bus-2"])[bus], np.full(len(bus), b"523")
        time_us, lon = (NOW_S + 60 * minute) * 10**6, 20.94 + 0.003 * minute
        pipeline.publish(
            [Pings.of(ids, time_us, lon, 52.23 + apart * bus, attributes={"line": line})]
        )

    flock = {"enabled": True, "open_incidents": True, "min_objects": 2, "min_ticks": 6}
    settings = {f"flock.{name}": value for name, value in flock.items()}
    settings |= receiver.webhook("all") | receiver.webhook("ids") | {"alerts.max_delay_s": 0}
    settings |= {"alerts.hooks.ids.object_ids": True, "alerts.hooks.ids.shared.line": 523}
    settings |= {"prediction.enabled": False, "kafka.session_timeout_s": 4}
    with Pipeline(bootstrap, settings) as pipeline:
        alerts = AlertsProcess(pipeline, tmp_path)
        drive(range(14), apart=0.0002)
        pipeline.start_thread()
        alerts.wait_for(lambda: receiver.taken("/all") and receiver.taken("/ids"), "the pages")
        alerts.wait_until_idle()
        alerts.stop(signal.SIGKILL)
        drive(range(14, 26), apart=0.02)
        alerts = AlertsProcess(pipeline, tmp_path)
        alerts.wait_for(lambda: len(receiver.requests) >= 4, "the ends")
        assert b"bus-" not in b"".join(pipeline.messages("incidents"))
    named, unnamed = ([each.json for each in receiver.taken(path)] for path in ("/ids", "/all"))
    assert {(each["alert"], *each["data"]["members"]) for each in named} == {
        (state, "bus-1", "bus-2") for state in ("firing", "resolved")
    }
    assert unnamed[0]["summary"].startswith("2 vehicles of line 523 are running together near Wola")
    assert "bus-" not in json.dumps(unnamed)
