"""One worker with the default settings, on a million simulated objects that ping once a minute.

A minute lasts from the first of its pings being simulated until the worker is at rest, with its
events and checkpoints committed. So the simulator, the publisher and the broker count against it.
"""

import re
import sys
import time
from pathlib import Path

from benchmarks.live_city import live_city
from benchmarks.measure import report

OBJECTS = 1_000_000


def main(minutes: int = 14) -> None:
    """By then the history is full, and gatherings and incidents are open."""
    with live_city(OBJECTS) as city:
        minutes_s = []
        for _ in range(minutes):
            started_s = time.monotonic()
            city.prepare()
            city.close()
            city.wait_for_events()
            city.wait_for_rest()
            minutes_s.append(time.monotonic() - started_s)
        (worker,) = city.pipeline.workers
        assert worker.metrics()["events_total:prediction"]
        status = Path(f"/proc/{worker.process.pid}/status").read_text()
    peak_gb, slowest_s = int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e9, max(minutes_s)
    report(
        f"Everything on, a million objects on Kafka: the slowest of {minutes} minutes",
        f"{slowest_s:.0f} s, {peak_gb:.1f} GB",
        "Real time",
        f"{60 / slowest_s:.1f} times as fast",
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
