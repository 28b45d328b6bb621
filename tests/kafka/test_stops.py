"""What no retry can mend stops the worker, with a message that names the way forward."""

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from stream_engine.analyzers.gatherings.detector import GatheringDetector
from stream_engine.core.errors import IncompatibleStateError
from stream_engine.core.times import iso_time
from stream_engine.kafka.storage import frames
from stream_engine.kafka.storage.frames import Frame, pack_frame, unpack_frame
from tests.support.kafka import client_options, produce, read_topic, wait_until

DETECTOR = 1


@pytest.fixture
def stopped(pipeline, city):
    """A pipeline that has read half of the city."""
    pipeline.values["kafka.input_partitions"] = 1
    pipeline.publish([city[: len(city) // 2]])
    worker = pipeline.start_thread({"input.idle_s": 3600})
    due_s = city.time_us[len(city) // 2] / 1e6 - 150
    wait_until(lambda: pipeline.metrics()["tick_timestamp_seconds:detector"] > due_s, "half")
    worker.stop()
    return pipeline


def finish(pipeline, city, changes=None, **options):
    pipeline.publish([city[len(city) // 2 :]])
    pipeline.start_thread(changes, **options)
    return pipeline.wait_until_done(after_s=city.time_us[-1] / 1e6 - 120)


def delete_records(pipeline, topic, before):
    admin = AdminClient(client_options(pipeline.bootstrap))
    for deletion in admin.delete_records([TopicPartition(topic, 0, before)]).values():
        deletion.result()


def append_checkpoint_records(pipeline, *records):
    topic = f"{pipeline.name}.internal.checkpoints"
    messages = [{"key": key, "value": value, "partition": DETECTOR} for key, value in records]
    produce(pipeline.bootstrap, topic, messages)
    return [m for m in read_topic(pipeline.bootstrap, topic) if m.partition() == DETECTOR]


def test_an_offset_that_retention_removed(stopped, city):
    half = len(city) // 2
    stopped.publish([city[half : half + 10]])
    delete_records(stopped, stopped.input_topic, half + 10)
    message = stopped.start_thread().failure()
    assert f"saved offset {half}" in message
    assert "--recover" in message
    last_tick_s = finish(stopped, city, recover=True)  # It sends those ten again.
    assert stopped.differences(stopped.replayed([city], last_tick_s)) == (0, 0)


def test_internal_records_that_were_read_may_expire(stopped, city):
    for log in ("blocks", "ticks", "summaries"):
        delete_records(stopped, f"{stopped.name}.internal.{log}", -1)
    assert stopped.differences(stopped.replayed([city], finish(stopped, city))) == (0, 0)


@pytest.mark.parametrize(("sequence", "fault"), [(1000, "has lost"), (0, "repeats")])
def test_internal_records_that_were_lost_unread_or_repeated(stopped, sequence, fault):
    block = pack_frame(Frame({}, {}), sequence)
    produce(stopped.bootstrap, f"{stopped.name}.internal.blocks", block)
    message = stopped.start_thread().failure()
    assert f"internal.blocks {fault} records" in message
    assert "--recover" in message


def test_a_damaged_checkpoint(stopped, city):
    *records, damaged = append_checkpoint_records(stopped, (b"chunk/0", b"SENG\1\0" + bytes(99)))
    header = unpack_frame([records[-1].value()]).header
    header["checkpoint"][:2] = damaged.offset(), 1
    append_checkpoint_records(stopped, (b"cursor", *pack_frame(Frame(header, {}))))
    message = stopped.start_thread().failure()
    assert "detector: Its checkpoint is damaged" in message
    assert "--recover" in message
    finish(stopped, city, recover=True)
    ids = [event["id"] for event in stopped.events()]
    assert len(ids) == len(set(ids))
    stopped.workers[-1].stop()
    stopped.start_thread().wait_until_ready().stop()

    append_checkpoint_records(stopped, (b"cursor", b"noise"))
    assert "another `name`" in stopped.start_thread(recover=True).failure()


def test_a_checkpoint_from_a_newer_version(stopped, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(frames, "VERSION", frames.VERSION + 1)
        append_checkpoint_records(stopped, (b"cursor", *pack_frame(Frame({}, {}))))
    assert "Upgrade this worker" in stopped.start_thread(recover=True).failure()


def test_an_analyzers_state_from_a_newer_version(stopped):
    records = append_checkpoint_records(stopped)
    cursor = unpack_frame([records[-1].value()]).header
    offset, count = cursor["checkpoint"][:2]
    header, arrays = unpack_frame([r.value() for r in records if 0 <= r.offset() - offset < count])
    newer = Frame(header, arrays | {"incidents/version": arrays["incidents/version"] + 1})
    chunks = [(b"chunk/%d" % number, chunk) for number, chunk in enumerate(pack_frame(newer))]
    written = append_checkpoint_records(stopped, *chunks)
    cursor["checkpoint"][:2] = written[-len(chunks)].offset(), len(chunks)
    append_checkpoint_records(stopped, (b"cursor", *pack_frame(Frame(cursor, {}))))
    message = stopped.start_thread(recover=True).failure()
    assert "A newer stream-engine wrote the state of `incidents`" in message


def test_a_tick_from_a_newer_version(stopped):
    topic = f"{stopped.name}.internal.ticks"
    sequence = frames.read_label(read_topic(stopped.bootstrap, topic)[-1].value()).sequence
    produce(stopped.bootstrap, topic, pack_frame(Frame({"version": 99}, {}), sequence + 1))
    assert "A newer stream-engine wrote a tick" in stopped.start_thread(recover=True).failure()


def test_state_that_a_setting_costs_is_logged(stopped, caplog):
    changes = {"prediction.horizon_ticks": 12, "incidents.enabled": False}
    stopped.start_thread(changes)
    for warning in (
        "shard-0: prediction.horizon_ticks changed from 10 to 12, so `prediction` loses its hist",
        "detector: incidents.enabled changed from true to false, so `incidents` loses all",
    ):
        wait_until(lambda warning=warning: warning in caplog.text, warning)


def test_settings_that_the_state_cannot_follow(stopped, city, monkeypatch):
    for name, value in (("snapshot.interval_s", 30), ("kafka.shards", 2)):
        message = stopped.start_thread({name: value}).failure()
        assert name in message
        assert "Set it back" in message

    def refuse(self, state):
        raise IncompatibleStateError("The saved state has another crowd.horizon_s.")

    monkeypatch.setattr(GatheringDetector, "restore", refuse)
    message = stopped.start_thread().failure()
    assert "crowd.horizon_s" in message
    assert "--recover to start `gatherings` with empty state" in message
    expected = stopped.replayed([city], finish(stopped, city, recover=True))
    predictions = [message for message in expected if b"stream_engine.prediction" in message]
    assert sorted(stopped.messages("predictions")) == sorted(predictions)


def test_a_changed_threshold_keeps_the_history_and_the_open_crowds(stopped, city):
    before = stopped.events("patterns")[-1]["time"]
    last_tick_s = finish(stopped, city, {"gathering.min_participators": 5})
    expected = stopped.replayed([city], last_tick_s)
    predictions = [message for message in expected if b"stream_engine.prediction" in message]
    assert sorted(stopped.messages("predictions")) == sorted(predictions)
    active = [e for e in stopped.events("patterns") if e["type"].endswith("gathering.active")]
    restart = iso_time(city.time_us[len(city) // 2] / 1e6)
    assert any(e["data"]["start"] < before < restart < e["time"] for e in active)
