"""The CPU time of the busiest lane, for the same pings on 1, 2, 4 and 8 lanes.

A lane's time is that of its units' threads. The rest of the worker's time is given beside it: the
decoders, which divide by input partition, and the network's work for all units.
"""

import argparse
import signal
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.many_fleets import OBJECTS, small_fleets
from benchmarks.measure import report
from scripts.kafka_broker import Broker
from stream_engine.core.pings import Pings
from stream_engine.simulation.city import DEFAULT_START_S
from tests.support.kafka import wait_until
from tests.support.lanes import BY_FLEET
from tests.support.pipeline import Pipeline


class Cost(NamedTuple):
    lanes_s: list[float]
    rest_s: float
    ticks: int


def measure(
    bootstrap: str, pings: Pings, fleets: int, lanes: int, start: Callable[[Pipeline], Any]
) -> Cost:
    with Pipeline(bootstrap, BY_FLEET | {"kafka.lanes": lanes}) as pipeline:
        pipeline.publish([pings])
        worker = start(pipeline)
        wait_until(lambda: worker.metrics()["units"], "the units", 900)
        before_s = worker.metrics()["process_cpu_seconds_total"]

        def finished() -> Counter[str] | None:
            metrics = worker.metrics()
            silent = sum(n for key, n in metrics.items() if key.startswith("fleets:silent"))
            ticks, detected = (metrics[f"tick_seconds_count:{k}"] for k in ("ticks", "detector"))
            return metrics if silent == fleets and ticks == detected > 0 else None

        metrics = wait_until(finished, "the last tick", 900, pause_s=1)
    by_lane = Counter[str]()
    for key, seconds in metrics.items():
        name, _, unit = key.partition(":")
        if name == "unit_cpu_seconds_total" and unit and not unit.startswith("decode"):
            by_lane[unit.rpartition(".")[0]] += seconds
    rest_s = metrics["process_cpu_seconds_total"] - before_s - by_lane.total()
    return Cost(list(by_lane.values()), rest_s, int(metrics["tick_seconds_count:detector"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=500)
    parser.add_argument("--minutes", type=int, default=6)
    parser.add_argument("--lanes", type=int, nargs="+", default=[1, 2, 4, 8])
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it ends its processes.
    pings = small_fleets(arguments.fleets, DEFAULT_START_S, 60 * arguments.minutes)
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        before_s = 0.0
        for lanes in arguments.lanes:
            cost = measure(broker.bootstrap, pings, arguments.fleets, lanes, Pipeline.start_process)
            busiest_s = max(cost.lanes_s)
            report(
                f"{cost.ticks:,} ticks of {arguments.fleets:,} fleets of {OBJECTS}, {lanes} lanes",
                f"{busiest_s:.1f} s in the busiest lane, {cost.rest_s:.1f} s outside the lanes",
                f"The run before, {before_s:.1f} s" if before_s else "",
                f"{busiest_s / before_s:.2f} of it" if before_s else "",
            )
            before_s = busiest_s


if __name__ == "__main__":
    main()
