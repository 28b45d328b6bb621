import asyncio
import threading
from collections import Counter

import numpy as np
import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaConnectionError

from benchmarks.soak import Soak
from scripts.kafka_broker import Broker
from stream_engine.kafka import worker as working
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.client.connection import BrokerTroubleError
from stream_engine.kafka.units import decode, stage, ticks
from tests.support.kafka import PATIENCE_S, create_topic, read_topic, require_own_broker, wait_until
from tests.support.pipeline import Pipeline

UNITS = ("decode-0", "ticks", "shard-0", "detector")
STEPS = ("begun", "output", "chunk", "cursor", "all_sent", "committed")


class CrashScript:
    """Each unit fails once after each step of a commit, with a whole commit between failures.

    The failed producer neither commits nor aborts, and the unit keeps nothing, so the broker and
    the next owner see just what a crash would leave.
    """

    def __init__(self, monkeypatch, steps):
        self.to_come = {unit: list(steps) for unit in UNITS}
        self._commits = Counter()
        begin, send = AIOKafkaProducer.begin_transaction, AIOKafkaProducer.send_batch
        commit = AIOKafkaProducer.commit_transaction

        async def begin_transaction(producer):
            await begin(producer)
            self._reach(producer, "begun")

        async def send_batch(producer, batch, topic, partition):
            delivery = await send(producer, batch, topic, partition=partition)
            await asyncio.shield(delivery)
            if topic.endswith("checkpoints"):
                self._reach(producer, "chunk" if b"chunk/0" in batch._build() else "cursor")
            else:
                self._reach(producer, "output")
            return delivery

        async def commit_transaction(producer):
            self._reach(producer, "all_sent")
            await commit(producer)
            self._reach(producer, "committed")
            self._commits[producer] += 1

        for wrapper in (begin_transaction, send_batch, commit_transaction):
            monkeypatch.setattr(AIOKafkaProducer, wrapper.__name__, wrapper)

    def _reach(self, producer, step):
        unit = (producer._txn_manager.transactional_id or "").rpartition(".")[2]
        if self._commits[producer] and self.to_come.get(unit, [])[:1] == [step]:
            self.to_come[unit].pop(0)
            raise KafkaConnectionError(f"scripted crash after {step}")


@pytest.mark.parametrize("checkpoints", [True, False])
def test_a_crash_at_each_step_of_a_commit(bootstrap, city, monkeypatch, checkpoints):
    """Without checkpoints, the stages replay every tick after each crash."""
    monkeypatch.setattr(working, "RETRY_S", 0.05)
    monkeypatch.setattr(stage, "COMMIT_WORK_S", 0)
    monkeypatch.setattr(stage, "WORK_PER_CHECKPOINT", 0)
    script = CrashScript(monkeypatch, STEPS if checkpoints else ("output", "committed"))
    settings = {"kafka.input_partitions": 1, "kafka.max_replay_s": 0 if checkpoints else 1000}
    with Pipeline(bootstrap, settings) as pipeline:
        worker = pipeline.start_thread({"input.idle_s": 3600})
        for rows in np.array_split(np.arange(len(city)), 30):
            pipeline.publish([city[rows]])
            due_s = city.time_us[rows[-1]] / 1e6 - 180
            has_steps_left = script.to_come["decode-0"] or script.to_come["ticks"]
            if has_steps_left and due_s > city.time_us[0] / 1e6:
                wait_until(lambda s=due_s: pipeline.metrics()["tick_timestamp_seconds:ticks"] >= s)
        wait_until(lambda: not any(script.to_come.values()), "the script's end")
        assert pipeline.metrics()["restores_total"] >= len(UNITS)
        worker.stop()
        pipeline.start_thread()
        assert pipeline.differences(pipeline.replayed([city], pipeline.wait_until_done())) == (0, 0)


def test_ticks_held_in_a_backfill_survive_a_crash(bootstrap, city, monkeypatch):
    """Blocks are small, and the ticks unit looks at its backlog after every step."""
    monkeypatch.setattr(working, "RETRY_S", 0.05)
    monkeypatch.setattr("stream_engine.kafka.client.reader.MAX_FETCH_BYTES", 1)
    monkeypatch.setattr(decode, "MAX_BLOCK_PINGS", 1)
    for name in ("BACKLOG_RECORDS", "COMMIT_WORK_S", "TURN_S"):
        monkeypatch.setattr(ticks, name, 0)
    monkeypatch.setattr(ticks, "HOUSEKEEPING_S", PATIENCE_S)
    commit, committed = ticks.TicksUnit._commit, []

    async def crash_once(unit, *fleets):
        if held := len(unit._fleets[""].output.ticks):
            committed.append(held)
            if len(committed) == 1:
                raise BrokerTroubleError("scripted crash")
        await commit(unit, *fleets)

    monkeypatch.setattr(ticks.TicksUnit, "_commit", crash_once)
    with Pipeline(bootstrap, {"kafka.input_partitions": 1}) as pipeline:
        pipeline.publish(city[rows] for rows in np.array_split(np.arange(len(city)), 4))
        pipeline.start_thread()
        assert pipeline.differences(pipeline.replayed([city], pipeline.wait_until_done())) == (0, 0)
    assert min(committed[:2]) > 20


def test_state_survives_compaction(pipeline, city):
    topic = f"{pipeline.name}.internal.checkpoints"
    eager = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    create_topic(pipeline.bootstrap, topic, 5, eager)
    *portions, rest = np.array_split(np.arange(len(city)), 3)
    for rows in portions:
        pipeline.publish([city[rows]])
        worker = pipeline.start_thread({"input.idle_s": 3600})
        due_s = city.time_us[rows[-1]] / 1e6 - 180
        wait_until(lambda s=due_s: pipeline.metrics()["tick_timestamp_seconds:detector"] > s)
        worker.stop()

    def is_compacted():
        records = read_topic(pipeline.bootstrap, topic)
        return all(record.offset() > 2 for record in records)  # The first commit was at 2.

    wait_until(is_compacted, "compaction", pause_s=1)
    pipeline.publish([city[rest]])
    pipeline.start_thread()
    assert pipeline.differences(pipeline.replayed([city], pipeline.wait_until_done())) == (0, 0)


def test_old_end_offsets_from_a_replaced_leader_cost_nothing(pipeline, city, monkeypatch, caplog):
    """A leader that wakes from a pause answers with the end that it knew. Here, the end of each
    checkpoint partition stays old, and that of each log is old at every other request."""
    half, end_offsets, requests = len(city) // 2, Cluster.end_offsets, Counter()
    pipeline.publish([city[:half]])
    worker = pipeline.start_thread({"input.idle_s": 3600})
    due_s = city.time_us[half] / 1e6 - 240
    wait_until(lambda: pipeline.metrics()["tick_timestamp_seconds:detector"] > due_s)
    worker.stop()

    async def old_end_offsets(cluster, topic, partitions, **options):
        ends = await end_offsets(cluster, topic, partitions, **options)
        requests[asyncio.current_task()] += ".internal." in topic
        is_old = ".internal." in topic and requests[asyncio.current_task()] % 2
        return dict.fromkeys(ends, 0) if is_old or topic.endswith("checkpoints") else ends

    monkeypatch.setattr(Cluster, "end_offsets", old_end_offsets)
    pipeline.publish([city[half:]])
    pipeline.start_thread()
    assert pipeline.differences(pipeline.replayed([city], pipeline.wait_until_done())) == (0, 0)
    assert "lost records" not in caplog.text


def test_a_short_soak_on_one_broker(tmp_path, city):
    """Its kill takes the whole cluster away."""
    require_own_broker()
    with Broker(tmp_path) as broker:
        outcome = Soak([broker], 2, partitions=2, seed=1, log_folder=tmp_path).run(city, faults=3)
    assert outcome.events > 20
    assert (outcome.lost, outcome.repeated_or_changed) == (0, 0)


def test_a_fenced_worker_publishes_nothing(pipeline, city, monkeypatch):
    """The first worker freezes with a transaction open, and wakes when another has its units."""
    commit, frozen, thaw = AIOKafkaProducer.commit_transaction, [], threading.Event()

    async def commit_transaction(producer):
        if not frozen and producer._txn_manager.transactional_id.endswith("shard-0"):
            frozen.append(producer)
            thaw.wait(PATIENCE_S)  # It blocks the worker's whole event loop, as SIGSTOP would.
            await commit(producer)
            frozen.append("committed")
        else:
            await commit(producer)

    monkeypatch.setattr(AIOKafkaProducer, "commit_transaction", commit_transaction)
    pipeline.publish([city])
    sleeper = pipeline.start_thread()
    wait_until(lambda: frozen, "the open transaction")
    pipeline.workers.remove(sleeper)
    try:
        pipeline.start_thread()
        last_tick_s = pipeline.wait_until_done()
    finally:
        thaw.set()
        pipeline.workers.append(sleeper)
    pipeline.wait_until_shared()
    assert "committed" not in frozen
    assert pipeline.differences(pipeline.replayed([city], last_tick_s)) == (0, 0)
