"""The commands of docs/guides/live-feeds.md, on a real broker."""

import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

import gtfs_server
import numpy as np

from stream_engine.core.pings import Pings
from stream_engine.core.times import US_PER_S
from tests.support.command import COMMAND
from tests.support.kafka import PATIENCE_S, read_topic, wait_until
from tests.support.live import START_S, Publishing, feed_server, serving, soon
from tests.support.maps import unpack
from tests.support.pipeline import Pipeline

GUIDE = Path(__file__).parents[3] / "docs/guides/live-feeds.md"
BUSES = 40


def objects_on_the_map(worker):
    worker.check()
    status, text = worker.get("/map/document.json")
    document = json.loads(text) if status == 200 else None
    return document and unpack(document["frames"][-1][1])["objects"]


def test_three_commands_put_the_buses_on_the_map(bootstrap):
    block = re.search(r"```sh\n(.*?)\n```", GUIDE.read_text(), re.DOTALL)[1]
    kafka, (_, *publish), run = map(shlex.split, block.splitlines())
    assert (kafka, run) == (
        ["make", "kafka"],
        ["stream-engine", "run"],
    )  # Started below as in every test.
    step, bus = np.divmod(np.arange(BUSES * 3000), BUSES)
    ids, lines = bus.astype("S2"), {"line": (bus % 3).astype("S1")}
    time_us, lon = (START_S + 10 * step) * US_PER_S, 21 + step * 1e-4
    pings = Pings.of(ids, time_us, lon, 52 + bus / 100, attributes=lines)
    with Pipeline(bootstrap) as pipeline:
        # The worker is set to read another feed's fields, which must not matter to these pings.
        worker = pipeline.start_thread({"input.id": "plate", "input.time_format": "ms"})
        worker.wait_until_ready()
        with serving(gtfs_server.play(pings, 0, speed=150)) as feed:
            publish[1] = re.sub("https://[^/]+", f"http://127.0.0.1:{feed.server_port}", publish[1])
            publish[publish.index("--every") + 1] = "0.1"
            command = [*COMMAND, *publish, *pipeline.options()]
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as publisher:
                try:
                    wait_until(lambda: objects_on_the_map(worker) == BUSES, "the buses")
                finally:
                    publisher.send_signal(signal.SIGINT)
                log = publisher.communicate(timeout=PATIENCE_S)[1]
    assert publisher.returncode == 0, log
    sent = [json.loads(each.value()) for each in read_topic(bootstrap, pipeline.input_topic)]
    assert f"Published {len(sent):,} pings" in log
    assert len({(ping["id"], ping["time"]) for ping in sent}) == len(sent)
    assert all(ping["route"] == str(int(ping["id"]) % 3) for ping in sent)


def test_an_answer_may_be_larger_than_a_kafka_message(bootstrap):
    ping = {"time": START_S, "lon": 21, "lat": 52, "vessel_type": "x" * 250}
    body, pipeline = json.dumps([{"id": n, **ping} for n in range(8000)]), Pipeline(bootstrap)
    assert len(body) > 2 << 20
    with (
        feed_server(body.encode()) as server,
        Publishing(server.url, *pipeline.overrides({"kafka.compression": "none"}), every_s=0.05),
    ):
        soon(lambda: len(server.requests) > 1)
    assert len(read_topic(bootstrap, pipeline.input_topic)) == 8000
