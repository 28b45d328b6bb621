"""What a worker says of its map as the feed, the worker and the broker come and go."""

import asyncio
import json
import time

from aiokafka import AIOKafkaProducer

from stream_engine.core.fleets import FLEET
from stream_engine.kafka.client.cluster import Topic, open_cluster
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage import map_reader
from stream_engine.kafka.storage.map_log import pulse_batches, view_batches
from stream_engine.kafka.storage.transactions import TransactionalStore
from stream_engine.web.live import View
from stream_engine.web.status import Pulse
from tests.support.kafka import wait_until
from tests.support.pipeline import Pipeline
from tests.support.scenes import as_pings, place

QUICK = {
    "kafka.input_partitions": 1,
    "kafka.shards": 1,
    "snapshot.interval_s": 1,
    "snapshot.lookahead_s": 0,
    "input.lateness_s": 0,
    "input.idle_s": 5,
}


def status_of(worker, fleet=""):
    code, text = worker.get(f"/status.json?fleet={fleet}")
    return json.loads(text) if code == 200 else {"feed": None}


def test_a_worker_that_is_killed_on_a_silent_feed_comes_back_silent(bootstrap):
    def is_live():
        now_s = time.time()
        pipeline.publish([as_pings([(f"cab-{n}", now_s, *place(900 * n, 0)) for n in range(20)])])
        return status_of(worker)["feed"] == "live"

    with Pipeline(bootstrap, QUICK) as pipeline:
        worker = pipeline.start_process().wait_until_ready()
        assert status_of(worker)["feed"] == "waiting"
        assert worker.get("/incidents.json")[0] == 503
        wait_until(is_live, "a live map")
        assert worker.get("/incidents.json") == (200, "[]")
        wait_until(lambda: status_of(worker)["feed"] == "silent", "the silence")
        last = status_of(worker)
        worker.kill()
        worker, seen = pipeline.start_thread(), set()

        def has_shown_the_map_again():
            is_done = worker.metrics()["ready"] and worker.metrics()["units:detector"]
            seen.add((status_of(worker)["feed"], worker.get("/incidents.json")[0]))
            return is_done and ("silent", 503) in seen

        wait_until(has_shown_the_map_again, "the new worker")
        assert not any(feed == "live" or code == 200 for feed, code in seen)
        assert status_of(worker)["time"] == last["time"]
        assert status_of(worker)["age_s"] >= last["age_s"] >= 6
        wait_until(is_live, "a live map again")


def test_each_fleet_has_its_own_status_map_and_history(bootstrap):
    def send(rows, fleet):
        pipeline.publish([as_pings(rows, **{FLEET: [fleet] * len(rows)})])

    def has_statuses():
        send([(f"cab-{n}", time.time(), *place(900 * n, 0)) for n in range(20)], "north")
        feeds = {fleet: status_of(worker, fleet)["feed"] for fleet in ("north", "south", "west")}
        return feeds == {"north": "live", "south": "silent", "west": "waiting"}

    def history_of(fleet):
        return json.loads(worker.get(f"/history.json?fleet={fleet}")[1])

    settings = {"input.fleet": "fleet", "kafka.lanes": 2}
    with Pipeline(bootstrap, QUICK | settings) as pipeline:
        times_s = range(1_700_000_000, 1_700_000_030)
        send([(f"cab-{n}", s, *place(9 * n, 0)) for s in times_s for n in range(20)], "south")
        worker = pipeline.start_thread()
        wait_until(has_statuses, "each fleet's status")
        assert worker.get("/fleets.json") == (200, '["north","south"]')
        (row,) = json.loads(worker.get("/incidents.json?fleet=south")[1])
        assert (row["feed"], row["size"]) == ("silent", 20)
        (found,) = history_of("south")["incidents"]
        assert (found["id"], found["status"], found["peak_size"]) == (row["id"], "active", 20)
        assert (history_of("north")["incidents"], history_of("north")["oldest"]) == ([], None)


def test_any_fleets_view_is_found_among_thousands_in_bounded_memory(bootstrap, monkeypatch):
    monkeypatch.setattr(map_reader, "MAX_KEPT_BYTES", 2_000_000)
    monkeypatch.setattr(map_reader, "FRESH_S", 0)
    settings, fleets = Pipeline(bootstrap).settings, [f"0/{n} ż" for n in range(2500)]
    layout, kafka = Layout(settings), settings[KafkaSettings]
    pulse, large = Pulse("live", 0, 0), bytes(range(256)) * 5000

    async def write(views, pulses):
        store = TransactionalStore(kafka, layout.map, layout.map, 1)
        await store.open()
        await store.begin()
        for batch in view_batches(layout, views, 1):
            await store.send(batch)
        await store.commit()
        await store.aclose()
        async with AIOKafkaProducer(bootstrap_servers=bootstrap) as producer:
            for topic, lane, records in pulse_batches(layout, dict.fromkeys(pulses, pulse), 1):
                await (await producer.send_batch(records, topic, partition=lane))

    async def check():
        reader = map_reader.MapReader(layout)
        async with open_cluster(kafka) as reader.cluster:
            await reader.cluster.create_missing([Topic(layout.map, 2)])
            await write({f: View(n, f.encode(), b"", 0) for n, f in enumerate(fleets)}, fleets)
            for fleet in (fleets[-1], fleets[0], fleets[1200]):
                view, found = await reader.latest(fleet)
                assert (view.document, found) == (fleet.encode(), pulse)
            assert await reader.fleets() == sorted(fleets)
            assert await reader.latest("other") == (None, None)
            await write(
                {fleets[0]: None} | dict.fromkeys(fleets[1:3], View(1, large, b"", 0)), fleets
            )
            assert (await reader.latest(fleets[0]))[0] is None
            for fleet in (*fleets[1:3], fleets[1]):
                assert (await reader.latest(fleet))[0].document == large
            assert sum(view.size for _, view in reader._views.values()) < 2_000_000

    asyncio.run(check())
