"""The incidents' histories, and the period and outages of a replay."""

import json

import msgspec
import numpy as np
import pytest

from stream_engine.analyzers.incidents.analyzer import OpenIncident
from stream_engine.analyzers.map_history import DECLARATIONS, incident_log
from stream_engine.analyzers.map_history.analyzer import MapHistory
from stream_engine.analyzers.map_history.incident_log import IncidentLog
from stream_engine.analyzers.map_history.outages import Outages
from stream_engine.core.events import Event
from stream_engine.core.times import iso_time
from stream_engine.engine.checkpoint import CheckpointPart
from stream_engine.kafka.storage.frames import unpack_frame, upgrade_frame
from stream_engine.kafka.storage.map_log import VIEW_FORMAT
from stream_engine.web import report
from stream_engine.web.period import period_of
from tests.support.maps import document_in, rally, report_of, unpack
from tests.support.scenes import HOME, as_pings, settings_with
from tests.upgrades.releases import RELEASES
from tests.upgrades.topics import read_topics

NO_PREDICTION = settings_with(prediction={"enabled": False})


def data(size, assessment="unusual", **more):
    return {"assessment": assessment, "size": size, "peak_size": size, "expected_size": 3} | more


def incident(name, *values, **more):
    return OpenIncident(name, "active", data(*values, **more), np.empty(0, "S1"))


def event(step, name, time_s, *values, **more):
    ending = {"reason": "dispersed", "end": iso_time(time_s - 60)} if step == "ended" else {}
    return Event(f"incident.{step}", name, time_s, data(*values, **ending | more))


def test_the_log_keeps_the_most_urgent_and_counts_the_rest(monkeypatch):
    monkeypatch.setattr(incident_log, "MAX_OPEN", 2)
    monkeypatch.setattr(incident_log, "MAX_HISTORIES", 3)
    log = IncidentLog(60)
    scene = {"yard": (99, "muted"), "depot": (90, "routine"), "rally": (10, "unusual")}
    for tick in range(5):
        events = [
            event("ended", name, tick * 60, *scene.pop(name))
            for name in list(scene)[::2]
            if tick == 1
        ]
        if tick > 1:
            events.append(
                event("ended", f"rank-{tick - 1}", tick * 60, *scene.pop(f"rank-{tick - 1}"))
            )
        new = {f"rank-{tick}": (10 + tick, "routine")} if tick else scene
        events += [event("started", name, tick * 60, *each) for name, each in new.items()]
        scene |= new
        log.observe(tick * 60, [incident(name, *each) for name, each in scene.items()], events)
        assert [each["id"] for each in log.shown] == (
            ["depot", *new] if tick else ["rally", "depot"]
        )
    assert (set(log.histories), log.total, log.left_out) == ({"rally", "depot", "rank-4"}, 7, 4)
    rally_history = log.histories["rally"]
    assert (rally_history.ended_s, rally_history.told["reason"]) == (60, "dispersed")
    log.forget_before(200)
    assert log.left_out == 1


def test_the_log_ranks_by_score_and_a_disruption_peaks_under_its_last_kind():
    log, crowd = IncidentLog(60), incident("rally", 90, kind="gathering", score=2)
    log.observe(0, [crowd, incident("street", 70, kind="surge", score=3)], [])
    released = incident("released", 200, kind="gathering")
    log.observe(60, [released, crowd, incident("street", 0, kind="closure", score=3)], [])
    assert [each["id"] for each in log.shown] == ["street", "rally", "released"]
    assert log.histories["street"].highlight["kind"] == "closure"


def test_events_alone_give_a_chart_with_the_peak():
    log = IncidentLog(60)
    log.hear([event("forecast", "a", 0, 30), event("started", "a", 120, 10)])
    log.hear([event("forecast", "b", 0, 9), event("ended", "b", 180, 9, reason="withdrawn")])
    log.hear(
        [event("ended", "a", 1260, 6, peak_size=14), event("ended", "c", 1260, 5, peak_size=8)]
    )
    assert log.histories["a"].sizes.rows == [[120, 10, 3], [660, 14, 3], [1200, 6, 3]]
    assert log.histories["c"].sizes.rows == [[1200, 8, 3]]
    statuses = [each.told["status"] for each in log.histories.values()]
    assert (statuses, log.total, log.withdrawn) == (["ended", "withdrawn", "ended"], 1, 1)


def test_an_incident_whose_state_is_lost_ends_where_it_was_last_seen():
    log = IncidentLog(60)
    log.observe(60, [incident("a", 10)], [])
    log.observe(120, [], [])
    told = log.histories["a"].told
    assert (told["status"], told["reason"], told["end"]) == ("ended", "data_lost", iso_time(60))


def test_a_report_ends_its_incidents_whichever_events_are_selected():
    document = document_in(report_of([rally()], NO_PREDICTION, "incident.started"))
    (history,) = unpack(document["histories"])
    assert (history["told"]["end"], history["told"]["reason"]) == (iso_time(19 * 60), "data_lost")


def test_the_released_state_opens_with_all_its_histories():
    topics = read_topics(RELEASES / "d29603e" / "pipeline.msgpack.xz")
    partitions = topics["upgraded.internal.checkpoints"].partitions
    chunks = [record.value for each in partitions for record in each if record.key == b"chunk/0"]
    states = [unpack_frame([chunk]).arrays for chunk in chunks]
    state = [each for each in states if "map/memory" in each][-1]
    released = msgspec.msgpack.decode(state["map/memory"].tobytes())["incidents"]["histories"]
    history = MapHistory(NO_PREDICTION)
    assert CheckpointPart(DECLARATIONS[0], NO_PREDICTION).restore(history, state) == []
    histories = history.memory.incidents.histories
    assert released
    assert histories.keys() == released.keys()
    for name, old in released.items():
        assert histories[name].sizes.rows == old["sizes"]["rows"]
        peaks = [old["highlight"]["peak_size"], *(row[1] for row in old["sizes"]["rows"])]
        assert histories[name].told["peak_size"] == max(peaks)
        assert histories[name].told.get("reason") == old["reason"]


def test_the_released_view_opens_with_all_its_histories():
    (records,) = read_topics(RELEASES / "d29603e" / "pipeline.msgpack.xz")[
        "upgraded.internal.map"
    ].partitions
    frame = unpack_frame([records[-1].value])
    old, new = (
        unpack(json.loads(each.arrays["document"].tobytes())["histories"])
        for each in (frame, upgrade_frame(VIEW_FORMAT, frame))
    )
    assert old
    assert [each["told"]["id"] for each in new] == [each["highlight"]["id"] for each in old]


@pytest.mark.parametrize(
    ("pings", "outages", "period"),
    [
        ([1, 1, 900, 800, 1], [(0, 1), (3, 4)], (2, 3, 3)),
        ([1, 1, 900, 800, 1], [], (0, 4, 0)),
        ([1, 1, 900, 800, 1], [(2, 3)], (0, 4, 0)),
        ([40, 40, 900, 800, 1], [(0, 1), (3, 4)], (0, 3, 1)),
        ([0, 0], [], (0, 1, 0)),
    ],
)
def test_strays_are_few_and_cut_off(pings, outages, period):
    assert period_of(range(len(pings)), pings, outages) == period


def test_a_report_marks_its_longest_outages_and_counts_all(monkeypatch):
    monkeypatch.setattr(report, "MAX_OUTAGES", 2)
    pings = as_pings([("ferry", minute * 60, *HOME) for minute in (0, 30, 40, 45, 95)])
    document = document_in(report_of([pings], NO_PREDICTION))
    assert document["outages"] == [[0, 1800], [2700, 5700]]
    assert document["timeline"]["total_outages"] == 3


@pytest.mark.parametrize(
    ("counts", "minutes"),
    [
        ([100] * 3 + [30] + [2] * 20 + [100], [(3, 24)]),
        ([100] * 3 + [2] * 5 + [0] * 10 + [2] * 5 + [100], [(2, 23)]),
        ([100] * 3 + [2] * 20 + [0] * 10 + [2], [(22, 33)]),
        ([*range(100, 1, -4), *[2] * 20, 100], []),
        (([2] * 20 + [100]) * 3, []),
    ],
    ids=["a trickle", "a trickle with a gap", "a fleet that shrank", "a night", "bursts"],
)
def test_a_few_pings_do_not_hide_an_outage(counts, minutes):
    outages = Outages()
    for minute, count in enumerate(counts):
        pings = as_pings([(f"cab-{n}", 60 * minute, 11, 48) for n in range(100)])
        outages.add(pings[:count], 360)
    assert outages.spans == [(60 * first, 60 * last) for first, last in minutes]
