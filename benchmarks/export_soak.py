"""Kills the exporter and the database at seeded moments, while real events are published among
aborted ones. Then it compares every table with that of `replay`.

    python -m benchmarks.export_soak --hours 24 --faults 40
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from benchmarks.cities import SAN_FRANCISCO
from scripts.kafka_broker import Broker
from scripts.postgis_server import PostgisServer
from stream_engine.core.analyzer import Selection
from stream_engine.core.events import Event
from stream_engine.engine.pipeline import Engine
from tests.support.exports import ExportProcess, Publisher, differences, query, replayed_rows
from tests.support.kafka import wait_until
from tests.support.pipeline import Pipeline

FAULTS = ("database_killed", "exporter_killed")
SETTINGS = {"kafka.shards": 2, "kafka.session_timeout_s": 3}
SETTINGS |= {"export.object_ids": "true", "export.predictions": "true"}


class Outcome(NamedTuple):
    rows: int
    lost: int
    repeated_or_changed: int
    faults: Counter[str]
    with_work_left: int
    """The faults after which some published events had no row yet."""


def soak(
    pipeline: Pipeline,
    server: PostgisServer,
    events: Sequence[Event],
    faults: int,
    seed: int,
    max_delay_s: float,
    folder: Path,
) -> Outcome:
    """Each fault comes up to `max_delay_s` after a share of the events is committed."""
    rng, url = random.Random(seed), server.url(server.new_database(), "writer")
    publisher, expected = Publisher(pipeline), replayed_rows(pipeline.settings, events)
    counts = " + ".join(f"(SELECT count(*) FROM stream_engine.{name})" for name in expected)
    counts += " - (SELECT count(*) FROM stream_engine.incidents)"

    def stored() -> int:
        return query(url, f"SELECT {counts} AS rows")[0]["rows"]

    def start() -> ExportProcess:
        return ExportProcess(pipeline, folder, {"export.database_url": url})

    def wait_for_rows(count: int) -> None:
        wait_until(lambda: exporter.check() or stored() >= count, "the rows", pause_s=0.1)

    exporter = start().wait_until_ready()
    kinds, with_work_left, published = list(islice(cycle(FAULTS), faults)), 0, 0
    rng.shuffle(kinds)
    for number, kind in enumerate(kinds, 1):
        share = events[published : len(events) * number // faults]
        published += len(share)
        publisher.publish([each._replace(subject="aborted") for each in share[:50]], commit=False)
        publisher.publish(share)
        time.sleep(rng.uniform(0, max_delay_s))
        if kind == "database_killed":
            server.kill()
            server.start()
            with_work_left += stored() < published
        else:
            exporter.kill()
            with_work_left += stored() < published
            exporter = start()
        wait_for_rows(published)
    assert exporter.stop() == 0, exporter.log
    rows = sum(map(len, expected.values()))
    return Outcome(rows, *differences(url, expected), Counter(kinds), with_work_left)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--faults", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        PostgisServer() as server,
        Pipeline(broker.bootstrap, SETTINGS) as pipeline,
    ):
        steps = Engine(pipeline.settings, Selection()).run(SAN_FRANCISCO.batches(days=1))
        found = (event for step in steps for event in step.events)
        events = [next(found)]
        end_s = events[0].time_s + 3600 * options.hours
        events += takewhile(lambda event: event.time_s < end_s, found)
        outcome = soak(pipeline, server, events, options.faults, options.seed, 1, Path(folder))
    print(outcome)
    sys.exit(1 if outcome.lost or outcome.repeated_or_changed else 0)


if __name__ == "__main__":
    main()
