"""One worker with everything on, and a million simulated objects that ping once a minute.

A minute lasts from the first of its pings being simulated until the worker is at rest, with its
events and checkpoints committed. So the simulator, the publisher and the broker count against it.
"""

import argparse
import re
import time
from pathlib import Path

from benchmarks.live_city import live_city
from benchmarks.measure import report

_EXPECTED_EVENTS = ("prediction", "visit.started", "arrival.expected")


def main(objects: int, minutes: int) -> None:
    with live_city(objects) as city:
        minutes_s = []
        for _ in range(minutes):
            started_s = time.monotonic()
            city.prepare()
            city.close()
            city.wait_for_events()
            city.wait_for_rest()
            minutes_s.append(time.monotonic() - started_s)
        (worker,) = city.pipeline.workers
        metrics = worker.metrics()
        assert all(metrics[f"events_total:{name}"] for name in _EXPECTED_EVENTS)
        status = Path(f"/proc/{worker.process.pid}/status").read_text()
    peak_gb, slowest_s = int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e9, max(minutes_s)
    report(
        f"Everything on, {objects:,} objects on Kafka: the slowest of {minutes} minutes",
        f"{slowest_s:.0f} s, {peak_gb:.1f} GB",
        "Real time",
        f"{60 / slowest_s:.1f} times as fast",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=1_000_000)
    # By then the history is full, and stops, gatherings and incidents are open.
    parser.add_argument("--minutes", type=int, default=14)
    main(**vars(parser.parse_args()))
