"""The worker's CPU per ping, from Kafka through to gatherings on Kafka, beside Faust and Quix
Streams merely decoding the same topic, and beside itself with aiokafka's own parsing of records.
Each has one core. QUIX_PYTHON names a Python that has `quixstreams`."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.measure import report, use_one_core
from scripts.kafka_broker import Broker
from stream_engine.core.pings import Pings
from stream_engine.kafka.publisher import ping_messages
from stream_engine.kafka.warm_up import warm_up
from stream_engine.simulation.city import City
from tests.support.kafka import create_topic, produce
from tests.support.pipeline import Pipeline

OBJECTS = 33_000
ONLY_GATHERINGS = {"prediction.enabled": False, "incidents.enabled": False}
FAUST_PINGS = 100_000
"""Faust reads only so many, to save time."""
WITHOUT_WHOLE_BATCHES = """
import runpy
from stream_engine.kafka.client import reader
reader.whole_batches = None
reader.Reader._records_of = lambda self, records, start: iter(records)
runpy.run_module("stream_engine", run_name="__main__")
"""


def worker_seconds(pipeline: Pipeline, count: int) -> float:
    """A worker's CPU time on the full topic, less that of one that starts on an empty topic."""
    with Pipeline(pipeline.bootstrap, ONLY_GATHERINGS) as empty:
        start_s = empty.start_process().wait_until_ready().metrics()["process_cpu_seconds_total"]
    worker = pipeline.start_process()
    pipeline.wait_until_done()
    metrics = worker.metrics()
    worker.stop()
    assert metrics["pings_received_total"] == count
    assert metrics["events_total:gathering.active"]
    return metrics["process_cpu_seconds_total"] - start_s


def peer_seconds(python: str, peer: str, pipeline: Pipeline, count: int) -> float:
    script = Path(__file__).resolve().with_name("kafka_peers.py")
    command = [python, str(script), peer, pipeline.bootstrap, pipeline.input_topic, str(count)]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    if done.returncode:
        sys.exit(f"{peer} failed. {__doc__}\n{done.stderr[-1000:]}")
    return float(done.stdout.split()[-1])


def main(minutes: int) -> None:
    city = City(OBJECTS, duration_s=minutes * 60, ping_interval_s=60)
    pings = Pings.concat(list(city.batches()))
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        Pipeline(broker.bootstrap, ONLY_GATHERINGS) as pipeline,
        Pipeline(broker.bootstrap, ONLY_GATHERINGS) as stock,
    ):
        warm_up(pipeline.settings)
        for topic in (pipeline.input_topic, stock.input_topic):
            create_topic(broker.bootstrap, topic, 4)
            messages = ({"key": key, "value": value} for key, value in ping_messages(pings))
            produce(broker.bootstrap, topic, messages)
        use_one_core()
        ours_us = 1e6 * worker_seconds(pipeline, len(pings)) / len(pings)
        with patch("tests.support.pipeline.COMMAND", [sys.executable, "-c", WITHOUT_WHOLE_BATCHES]):
            stock_us = 1e6 * worker_seconds(stock, len(pings)) / len(pings)
        report(
            f"Worker CPU per ping, Kafka to gatherings, {len(pings):,} pings",
            f"{ours_us:.2f} µs",
            f"The same, with aiokafka parsing each record: {stock_us:.2f} µs",
            f"{1 - ours_us / stock_us:.0%} less",
        )
        for name, python, peer, count in (
            ("Faust", sys.executable, "faust", min(FAUST_PINGS, len(pings))),
            ("Quix Streams", os.environ.get("QUIX_PYTHON", sys.executable), "quix", len(pings)),
        ):
            peer_us = 1e6 * peer_seconds(python, peer, pipeline, count) / count
            report(
                f"Worker CPU per ping, Kafka to gatherings, {len(pings):,} pings",
                f"{ours_us:.2f} µs",
                f"{name}, decoding only: {peer_us:.1f} µs",
                f"{peer_us / ours_us:.1f} times less",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60, help="At least 20, for a gathering.")
    main(**vars(parser.parse_args()))
