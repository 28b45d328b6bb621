"""How long events take on Kafka after their tick can close, and after a worker is killed.

The clock starts when the broker has the pings that close the tick, and stops when a consumer of
committed records sees the last event. The workers, the broker and this process share the cores.
"""

import sys
import time

import numpy as np

from benchmarks.live_city import live_city
from benchmarks.measure import report

OBJECTS = 33_000


def main(ticks: int = 100) -> None:
    with live_city(OBJECTS) as city:
        pipeline, delays_s = city.pipeline, []
        ticks_to_fill_history = 2 * pipeline.settings.prediction.history_rows // OBJECTS
        for step in (ticks_to_fill_history, *[1] * ticks):
            city.prepare(step)
            city.wait_for_rest()
            city.close()
            closed_s = time.monotonic()
            city.wait_for_events()
            delays_s.append(time.monotonic() - closed_s)
        median_s, slow_s = np.percentile(delays_s[1:], (50, 99))
        report(
            f"From a tick's last ping to all its events, {OBJECTS:,} objects, {ticks} ticks",
            f"{slow_s:.2f} s at the 99th percentile, median {median_s:.2f} s",
            "The tick, 60 s",
            f"{slow_s / 60:.1%} of it",
        )

        size_mb = pipeline.metrics()["checkpoint_bytes:shard-0"] / 1e6
        victim = next(worker for worker in pipeline.workers if worker.metrics()["units:shard"])
        killed_s = time.monotonic()
        victim.kill()
        city.prepare()
        city.close()
        city.wait_for_events()
        gap_s = time.monotonic() - killed_s
        work = f"From `kill -9` to new events, with a {size_mb:.0f} MB checkpoint"
        report(work, f"{gap_s:.1f} s", "The tick, 60 s", f"{gap_s / 60:.0%} of it")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
