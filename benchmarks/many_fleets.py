"""Whether two cores keep up with 1,000 simulated fleets of 50 objects. Each worker has a lane.

It starts with a few minutes of backlog, and then gets the pings in real time. The last minutes are
measured. The workers, the broker and the publisher share the cores.
"""

import argparse
import json
import signal
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import report
from scripts.kafka_broker import Broker
from stream_engine.core.pings import Pings
from stream_engine.core.times import iso_time
from stream_engine.simulation.city import City
from tests.support.kafka import read_topic, wait_until
from tests.support.lanes import BY_FLEET, named
from tests.support.pipeline import Pipeline

OBJECTS = 50
DEFAULTS = BY_FLEET | {"input.idle_s": 150, "kafka.session_timeout_s": 10}
_TOWNS = 20
_BACKLOG_S = 180
_CLOSING_S = 60
"""How long after a tick the watermark lets it close: the lookahead and the lateness."""


class Outcome(NamedTuple):
    cores: float
    peak_bytes: float
    delays_s: dict[int, list[float]]
    """By tick, for each fleet: from the moment at which its last pings were due, to its events."""
    fleets: int
    """Those that had a tick while it was measured."""


def small_fleets(count: int, start_s: int, duration_s: float) -> Pings:
    """In time order. Each fleet drives in one of a few towns, and pings every 25 s."""
    cities = (
        City(OBJECTS, seed=seed, start_s=start_s, duration_s=duration_s, events=False)
        for seed in range(min(count, _TOWNS))
    )
    towns = [Pings.concat(list(city.batches())) for city in cities]
    fleets = [named(f"fleet-{number}", towns[number % _TOWNS]) for number in range(count)]
    return Pings.concat(fleets).in_time_order()


def keep_up(pipeline: Pipeline, fleets: int, settling_s: float, measured_s: float) -> Outcome:
    """The pipeline's workers are ready."""
    start_s = int(time.time()) - _BACKLOG_S
    pings = small_fleets(fleets, start_s, _BACKLOG_S + settling_s + measured_s)
    backlog = int(np.searchsorted(pings.time_us, (start_s + _BACKLOG_S) * 10**6))
    pipeline.publish([pings[:backlog]])
    live_s = time.time()
    samples = [(live_s, pipeline.metrics())]
    with ThreadPoolExecutor(1) as feeder:
        feeding = feeder.submit(pipeline.publish, [pings[backlog:]], 1)
        while not feeding.done():
            time.sleep(1)
            samples.append((time.time(), pipeline.metrics()))
        feeding.result()
    first_s, first = [each for each in samples if each[0] <= live_s + settling_s][-1]
    last_s, last = samples[-1]
    shift_s, delays_s, seen = live_s - start_s - _BACKLOG_S, defaultdict(list), set()
    for record in read_topic(pipeline.bootstrap, f"{pipeline.name}.internal.progress"):
        if first_s < (published_s := record.timestamp()[1] / 1000) <= last_s:
            tick_s = json.loads(record.value())["time_s"]
            delays_s[tick_s].append(published_s - (tick_s + _CLOSING_S + shift_s))
            seen.add(record.key())
    cpu_s = last["process_cpu_seconds_total"] - first["process_cpu_seconds_total"]
    peak_bytes = max(metrics["process_resident_memory_bytes"] for _, metrics in samples)
    return Outcome(cpu_s / (last_s - first_s), peak_bytes, delays_s, len(seen))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--minutes", type=int, default=3, help="that are measured")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it ends its processes.
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        Pipeline(broker.bootstrap, DEFAULTS | {"kafka.lanes": arguments.workers}) as pipeline,
    ):
        for worker in [pipeline.start_process() for _ in range(arguments.workers)]:
            worker.wait_until_ready(900)
        wait_until(lambda: all(each.metrics()["units"] for each in pipeline.workers), "the units")
        outcome = keep_up(pipeline, arguments.fleets, 60, 60 * arguments.minutes)
        rejected = pipeline.metrics()["pings_rejected_total"]
    for tick_s, own in sorted(outcome.delays_s.items()):
        spread = f"{np.median(own):.0f} s, {max(own):.0f} s at most"
        print(f"{iso_time(tick_s)}: {len(own):,} fleets after {spread}", file=sys.stderr)
    median_s, longest_s = np.percentile(np.concatenate([*outcome.delays_s.values()]), (50, 100))
    keeps_up = outcome.fleets == arguments.fleets and longest_s < 60 and not rejected
    report(
        f"{arguments.fleets:,} fleets of {OBJECTS} objects, live, on {arguments.workers} workers",
        f"{outcome.cores:.2f} cores, {outcome.peak_bytes / 1e9:.2f} GB. Events {median_s:.0f} s "
        f"after their tick's last pings are due, {longest_s:.0f} s at most",
        "The tick, 60 s",
        "keeps up" if keeps_up else "falls behind",
    )


if __name__ == "__main__":
    main()
