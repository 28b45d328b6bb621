"""What the page is told of single objects and of zones, and what it is not told without ids."""

import json
import random

from stream_engine.analyzers.map_history import last_seen, members
from stream_engine.analyzers.map_history.last_seen import LastSeen
from stream_engine.core.identity import strings
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.testing import through_storage
from tests.support.maps import document_in, frames_of, rally, report_of, unpack
from tests.support.places import circle, settings_for
from tests.support.scenes import as_pings, exact_frames, pings_of, place, settings_with


def test_the_objects_that_left_last_are_remembered_across_restarts(monkeypatch):
    monkeypatch.setattr(last_seen, "MAX_ABSENT", 5)
    rng, table, seen_s = random.Random(0), LastSeen(), {}
    frames = [{f"van-{n}": place(n, 0) for n in rng.sample(range(30), 4)} for _ in range(40)]
    for tick in TickBuilder(exact_frames()).ticks_of([pings_of(frames)]):
        saved, table = through_storage(table.save()), LastSeen()
        table.restore(saved)
        table.observe(tick)
        present = frames[tick.time_s // 60]
        seen_s |= dict.fromkeys(present, tick.time_s)
        rows = table.is_absent(tick.snapshot.key)
        kept = dict(zip(strings(table["id"][rows]), table["seen_s"][rows].tolist(), strict=True))
        absent_s = sorted(time_s for name, time_s in seen_s.items() if name not in present)
        assert kept.items() <= seen_s.items()
        assert sorted(kept.values()) == absent_s[-5:]


def test_a_report_without_ids_holds_lines_but_no_id_and_no_plate():
    buses = [(minute, n) for minute in range(15) for n in range(13)]
    pings = as_pings(
        [(f"bus-{n}", 60 * minute, *place(10 * n, 0)) for minute, n in buses],
        line=["523" if n else "SOLO" for _, n in buses],
        plate=[f"WX-{n}" for _, n in buses],
    )
    settings = settings_with(input={"attributes": ["line", "plate"]})

    def content(ids):
        document = document_in(report_of([pings], settings, ids=ids))
        names = {"histories", "members", "last_seen"} & document.keys()
        parts = [unpack(document[name]) for name in names]
        return json.dumps([frames_of(document), parts])

    told, untold = content(ids=True), content(ids=False)
    secrets = ("bus-", "WX-", "SOLO")
    assert all(each in told for each in secrets)
    assert not any(each in untold for each in secrets)
    assert '"values": ["", "523"]' in untold


def test_members_past_the_limit_are_counted(monkeypatch):
    monkeypatch.setattr(members, "MAX_MEMBERS", 5)
    document = document_in(report_of([rally()], settings_with(), ids=True))
    (listed,) = unpack(document["members"]).values()
    assert (len(listed["ids"]), listed["total"]) == (5, 12)


def test_namesakes_add_up_and_a_capacity_keeps_its_hours():
    zones = (
        circle("Quay", 100, place(0, 5000)),
        circle("Rank", 100, place(0, 0), capacity=2),
        circle("Rank", 100, place(1000, 0), capacity=3, schedule="00:05-01:00"),
    )
    frames = [{"a": place(0, 0), "b": place(1000, 0), "c": place(1010, 0)}] * 8
    settings = settings_for(*zones, incidents={"timezone": "UTC"})
    shown = frames_of(document_in(report_of([pings_of(frames)], settings)))
    quay = {"name": "Quay", "occupancy": 0, "capacity": None}
    assert shown[2]["zones"] == [{"name": "Rank", "occupancy": 3, "capacity": 2}, quay]
    assert shown[-1]["zones"] == [{"name": "Rank", "occupancy": 3, "capacity": 5}, quay]
