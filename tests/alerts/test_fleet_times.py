"""Each fleet has its own time in the alerts worker."""

import json

from tests.alerts.stage import incident
from tests.alerts.test_objects import ALL, a_match, take
from tests.alerts.test_paging import HOUR_S, Script


def report(script, fleet, time_s, since_s=0):
    progress = {"time_s": int(time_s), "incidents_since_s": int(since_s)}
    script.policy.take_progress(json.dumps(progress).encode(), script.now_s, fleet)


def paged(script):
    return [page.event.data.fleet for page in script.state.pages["ops"].values()]


def test_one_fleets_backfill_neither_pages_nor_holds_another_fleets_page():
    script = Script()
    script.take(incident("started", age_s=9 * HOUR_S, fleet="backfill"))
    script.take(incident("started", fleet="live"))
    assert paged(script) == ["live"]
    for second in range(30):
        report(script, "backfill", script.now_s - 9 * HOUR_S + 600 * second)
        report(script, "live", script.now_s)
        script.now_s += 1
        script.take()
    assert paged(script) == ["live"]


def test_an_objects_page_ends_when_its_fleet_has_gone():
    fleets, match = ("gone", "back", "silent"), json.loads(a_match())
    matches = (match | {"data": match["data"] | {"fleet": fleet}} for fleet in fleets)
    script = take(Script(events=ALL), *(json.dumps(each).encode() for each in matches))
    assert paged(script) == list(fleets)
    for fleet in ("gone", "back"):
        script.policy.take_progress(None, script.now_s, fleet)
    report(script, "back", script.now_s)
    script.take()
    assert paged(script) == ["back", "silent"]


def test_lost_state_ends_only_its_own_fleets_incidents():
    script = Script()
    script.take(*(incident("started", age_s=120, fleet=fleet) for fleet in ("lost", "kept")))
    report(script, "lost", script.now_s, since_s=script.now_s - 60)
    script.take()
    assert paged(script) == ["kept"]
