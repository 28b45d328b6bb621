"""Fleets that share a topic, and mostly a lane: none notices the others, or their troubles."""

import time
from collections import Counter

import numpy as np
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from stream_engine.core.pings import Pings
from stream_engine.core.times import iso_time
from stream_engine.feeds.files import open_files
from stream_engine.kafka.publisher import ping_messages
from stream_engine.kafka.storage import logs
from stream_engine.kafka.units import stall_watch, ticks
from stream_engine.kafka.units.fleet_ticks import FleetTicks
from stream_engine.kafka.units.shard import ShardUnit
from stream_engine.simulation.city import City
from tests.support.kafka import client_options, create_topic, produce, read_topic, wait_until
from tests.support.lanes import (
    BY_FLEET,
    by_fleet,
    last_ticks_s,
    mixed,
    named,
    replayed_alone,
    shifted,
    wait_until_through,
)
from tests.support.pipeline import Pipeline

YEAR_S = 365 * 86_400


def town(seed, minutes=20, **options):
    """All towns have the same ids and the same place."""
    city = City(40, seed=seed, duration_s=minutes * 60, ping_interval_s=50, **options)
    return Pings.concat(list(city.batches()))


@pytest.fixture
def pipeline(bootstrap, monkeypatch):
    monkeypatch.setattr("stream_engine.kafka.units.lane_watch.NEWS_S", 0)
    with Pipeline(bootstrap, BY_FLEET | {"kafka.input_partitions": 2}) as pipeline:
        create_topic(bootstrap, pipeline.input_topic, 2)
        yield pipeline


def send(pipeline, fleet, pings, partition):
    values = (value for _, value in ping_messages(named(fleet, pings)))
    messages = ({"value": value, "partition": partition} for value in values)
    produce(pipeline.bootstrap, pipeline.input_topic, messages)


def assert_each_is_as_alone(pipeline, fleets):
    expected = replayed_alone(pipeline, fleets, wait_until_through(pipeline, fleets))
    assert all(any(f'"fleet":"{fleet}"'.encode() in each for each in expected) for fleet in fleets)
    assert pipeline.differences(expected) == (0, 0)


def test_fleets_years_apart_in_several_lanes_and_shards(pipeline):
    pipeline.values |= {"kafka.lanes": 2, "kafka.shards": 2}
    fleets = {"now": town(1), "a/b": shifted(town(2), -3 * YEAR_S), "x": shifted(town(3), -7200)}
    small = town(4)
    pipeline.publish([mixed(fleets)])
    send(pipeline, "small", small, 1)
    for _ in range(2):
        pipeline.start_thread()
    assert_each_is_as_alone(pipeline, fleets | {"small": small})
    assert pipeline.events("rejects") == []
    metrics = pipeline.metrics()
    assert metrics["fleets:silent:lane-0.ticks"] == metrics["fleets:silent:lane-1.ticks"] == 2


def test_an_outage_a_stall_and_junk_hold_up_no_other_fleet(pipeline, monkeypatch, caplog):
    monkeypatch.setattr(stall_watch, "CHECK_S", 0.5)
    monkeypatch.setattr(stall_watch.StallWatch, "_patience_s", lambda *_: 0)
    pipeline.values |= {"snapshot.interval_s": 5, "prediction.enabled": False}
    steady, broken = town(1, 60), town(2, 10)
    start_us = broken.time_us[0]
    pipeline.publish([named("out", broken)])
    worker = pipeline.start_thread()
    pieces = iter(np.array_split(np.arange(len(steady)), 600))

    def is_told():
        rows = next(pieces)
        pipeline.publish([named("steady", steady[rows])])
        stuck = Pings.of([f"s{n}" for n in range(40)], start_us + rows[0] % 7, 11, 48)
        pipeline.publish([named("stuck", stuck)])
        junk = b'{"fleet": "junk", "id": "j%d", "time": 1772438400, "lon": 500, "lat": 1}'
        produce(pipeline.bootstrap, pipeline.input_topic, [junk % n for n in range(300)])
        time.sleep(0.2)
        return (
            by_fleet(pipeline, "fleet_stalled_since_seconds") and last_ticks_s(pipeline)["steady"]
        )

    wait_until(is_told, "the stall", pause_s=0)
    assert list(by_fleet(pipeline, "fleet_stalled_since_seconds")) == ["stuck"]
    assert "out" in by_fleet(pipeline, "fleet_silent_since_seconds")
    assert worker.get("/readyz")[0] == 200
    assert "No tick of the fleet stuck has closed" in caplog.text
    assert "Their fleets: junk" in caplog.text
    assert {event["data"]["fleet"] for event in pipeline.events("rejects")} == {"junk"}


def test_a_delayed_supplier_lengthens_only_its_own_fleets_wait(pipeline):
    pipeline.values["input.idle_s"] = 3600
    fleets = {"prompt": town(1), "delayed": town(2)}
    both = mixed(fleets)
    is_slow = (both.attributes["=fleet"] == b"delayed") & (both.key % 3 == 0)
    sent_us = both.time_us + is_slow * 200 * 10**6
    order = np.argsort(sent_us, kind="stable")
    is_sent = (both.time_us[0] + 200 * 10**6 <= sent_us) & (sent_us <= both.time_us[-1])
    pipeline.publish([both[order[is_sent[order]]]])
    pipeline.start_thread()
    end_s = both.time_us[-1] / 1e6
    wait_until(lambda: last_ticks_s(pipeline)["prompt"] > end_s - 150, "the prompt fleet")
    wait_until(lambda: last_ticks_s(pipeline)["delayed"] > end_s - 360, "the delayed fleet")
    assert last_ticks_s(pipeline)["delayed"] < end_s - 200
    assert pipeline.events("rejects") == []


def test_a_backlog_waits_on_the_broker_and_behind_the_other_fleets(pipeline, monkeypatch):
    """One partition of the flood comes long before the other, and its shard is slow."""
    monkeypatch.setattr(logs, "QUEUED_BYTES", 20_000)
    monkeypatch.setattr("stream_engine.kafka.client.reader.MAX_FETCH_BYTES", 50_000)
    monkeypatch.setattr("stream_engine.kafka.units.decode.MAX_BLOCK_PINGS", 300)
    advance, reread, pause_s, queued = ShardUnit._advance, logs.Log.reread, [0.5], Counter()

    def slowly(unit, stage, *others):
        time.sleep(pause_s[0] * (stage.settings.input.only_fleet == "flood"))
        return advance(unit, stage, *others)

    async def measured(log):
        if is_rereading := await reread(log):
            topic = log._place[0].rpartition(".")[2]
            queued[topic] = max(queued[topic], log._size_bytes)
        return is_rereading

    monkeypatch.setattr(ShardUnit, "_advance", slowly)
    monkeypatch.setattr(logs.Log, "reread", measured)
    fleets = {"flood": town(1, 200, events=False), "calm": town(2)}
    flood = fleets["flood"]
    for partition in (0, 1):
        send(pipeline, "flood", flood[flood.key % 2 == partition], partition)
    worker = pipeline.start_thread()
    wait_until(lambda: by_fleet(pipeline, "fleet_silent_since_seconds"), "the flood's ticks")
    pipeline.publish([named("calm", fleets["calm"])])
    ticks_s = wait_until_through(pipeline, {"calm": fleets["calm"]})
    assert ticks_s["flood"] < flood.time_us[-1] / 1e6 - 3600
    assert list(by_fleet(pipeline, "fleet_lag_records")) == ["flood"]
    worker.stop()
    pause_s[0] = 0
    pipeline.start_thread()
    assert_each_is_as_alone(pipeline, fleets)
    assert 0 < queued["ticks"] < 80_000
    assert queued["blocks"] < 200_000


def test_a_fleet_that_is_held_back_beyond_retention_stops_no_other(pipeline, monkeypatch, caplog):
    """Partition 1 holds both fleets back, so their later blocks of partition 0 wait."""
    monkeypatch.setattr(ticks, "MAX_UNSAVED_S", 0.1)
    monkeypatch.setattr(ticks, "HOUSEKEEPING_S", 0.1)
    topic, save, overdue = f"{pipeline.name}.internal.blocks", FleetTicks.save, {}

    def noted(fleet):
        cursor, _ = saved = save(fleet)
        overdue[fleet.name] = dict(cursor["overdue"])
        return saved

    def send_rows(fleet, partition, rows):
        send(pipeline, fleet, pings[pings.key % 2 == partition][rows], partition)

    monkeypatch.setattr(FleetTicks, "save", noted)
    pings = town(1)
    for fleet in ("lost", "kept"):
        send_rows(fleet, 0, slice(250))
        send_rows(fleet, 1, slice(120))
    worker = pipeline.start_thread({"input.idle_s": 3600})
    wait_until(lambda: len(last_ticks_s(pipeline)) == 2, "the first ticks")
    for fleet in ("lost", "kept"):
        send_rows(fleet, 0, slice(250, None))
        wait_until(lambda fleet=fleet: overdue[fleet], "the blocks to be overdue")
    worker.stop()
    admin = AdminClient(client_options(pipeline.bootstrap))
    for deletion in admin.delete_records([TopicPartition(topic, 0, overdue["kept"][0])]).values():
        deletion.result()
    send_rows("kept", 1, slice(120, None))
    pipeline.start_thread()
    fleets = {"kept": pings}
    expected = replayed_alone(pipeline, fleets, wait_until_through(pipeline, fleets))
    assert Counter(m for m in pipeline.messages() if b'"fleet":"kept"' in m) == Counter(expected)
    assert "The fleet lost has lost pings of input partition 0" in caplog.text
    assert "The fleet kept has lost" not in caplog.text


def test_fleets_come_up_to_a_limit_and_one_that_has_gone_gives_its_place_back(
    pipeline, monkeypatch
):
    monkeypatch.setattr(ticks, "MAX_FLEETS", 1)
    monkeypatch.setattr(ticks, "HOUSEKEEPING_S", 0.2)
    first, second = town(1), town(2)
    pipeline.publish([named("first", first)])
    worker = pipeline.start_thread()
    end_s = wait_until_through(pipeline, {"first": first})["first"]
    pipeline.publish([named("second", second[:100])])
    wait_until(lambda: len(pipeline.events("rejects")) == 100, "the rejects")
    worker.stop()
    worker = pipeline.start_thread({"kafka.forget_fleet_days": 1e-6})
    wait_until(lambda: last_ticks_s(pipeline)["first"] is None, "the end of the first")
    assert "stream_engine.stop.ended" in {
        event["type"] for event in pipeline.events() if event["time"] > iso_time(end_s)
    }
    junk = [{"value": b"junk", "partition": number} for number in (0, 1)]
    produce(pipeline.bootstrap, pipeline.input_topic, junk)  # The decoders forget as they commit.
    wait_until(lambda: len(pipeline.events("rejects")) == 102, "the decoders")
    worker.stop()
    before = pipeline.messages()
    fleets = {"second": shifted(second, 3600)}
    pipeline.publish([mixed(fleets)])
    pipeline.start_thread()
    wait_until_through(pipeline, fleets)
    monkeypatch.setattr(ticks, "MAX_FLEETS", 2)
    fleets["first"] = shifted(first, -YEAR_S)  # Its old clock is forgotten too.
    pipeline.publish([named("first", fleets["first"])])
    expected = replayed_alone(pipeline, fleets, wait_until_through(pipeline, fleets))
    assert pipeline.differences(before + expected) == (0, 0)
    rejects = Counter(
        (e["data"].get("fleet"), e["data"]["reason"]) for e in pipeline.events("rejects")
    )
    assert rejects == {("second", "too_many_fleets"): 100, (None, "malformed"): 2}


def test_a_commit_holds_only_the_fleets_that_changed(pipeline):
    fleets = {f"f{number}": town(number, 4) for number in range(8)}
    pipeline.publish([mixed(fleets)])
    pipeline.values["kafka.max_replay_s"] = 0
    worker = pipeline.start_thread()
    wait_until_through(pipeline, fleets)
    worker.stop()
    topics = [f"{pipeline.name}.internal.{name}" for name in ("checkpoints", "blocks", "progress")]

    def keys():
        return Counter(m.key() for topic in topics for m in read_topic(pipeline.bootstrap, topic))

    before, later = keys(), {"f3": shifted(fleets["f3"], 300)}
    pipeline.publish([mixed(later)])
    pipeline.start_thread()
    wait_until_through(pipeline, later)
    assert {key[-2:].decode() for key in keys() - before if key} & set(fleets) == {"f3"}


def test_each_fleet_learns_from_its_own_history(pipeline, tmp_path):
    live = Pings.concat(list(City(200, duration_s=300, ping_interval_s=50).batches()))
    start_s = int(live.time_us[0] // 10**6 // 60 * 60)
    past = City(200, start_s=start_s - 5400, duration_s=3600, ping_interval_s=50)
    lines = ping_messages(named("old", Pings.concat(list(past.batches()))))
    (path := tmp_path / "history.jsonl").write_bytes(b"\n".join(value for _, value in lines))
    fleets = {"old": live, "new": live}
    pipeline.publish([mixed(fleets)])
    with open_files([path], pipeline.settings.input) as feed:
        pipeline.start_thread(history=feed)
        ticks_s = wait_until_through(pipeline, fleets)
    assert min(event["time"] for event in pipeline.events()) >= iso_time(start_s)
    published = set(pipeline.messages("predictions"))
    for fleet, has_learned in (("old", True), ("new", False)):
        alone = replayed_alone(pipeline, {fleet: live}, ticks_s)
        unlearned = {message for message in alone if b"stream_engine.prediction" in message}
        assert len(unlearned) > 100
        assert (unlearned <= published) != has_learned


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kafka.lanes": 2}, "kafka.lanes = 1, not 2"),
        ({"input.fleet": ""}, "input.fleet = a field, not unset"),
    ],
)
def test_the_shape_of_a_pipeline_that_has_begun_is_fixed(pipeline, change, message):
    worker = pipeline.start_thread()
    wait_until(lambda: read_topic(pipeline.bootstrap, f"{pipeline.name}.internal.blocks"), "blocks")
    worker.stop()
    assert message in pipeline.start_thread(change).failure()


def test_lanes_need_fleets(pipeline):
    worker = pipeline.start_thread({"kafka.lanes": 2, "input.fleet": ""})
    assert "needs input.fleet" in worker.failure()
