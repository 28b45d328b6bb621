"""Detection at the size of the study of Zheng et al. 2013: one simulated day, measured and scaled.

It covers cleaning, snapshots, clusters, crowds and gatherings, with the events as JSON.
"""

import gc
import sys
import time
from collections import deque

from benchmarks.measure import report
from stream_engine.cli.main import GC_THRESHOLD
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.events import json_of
from stream_engine.engine.pipeline import Engine
from stream_engine.simulation.city import City

OBJECTS, TICKS = 33_000, 132_480


def seconds_per_tick(objects: int, minutes: int) -> float:
    # All at once, 2.8 GB, so that no thread of the engine can work in the simulator's time.
    batches = list(City(objects, duration_s=minutes * 60, ping_interval_s=60).batches())
    started_s = time.perf_counter()
    engine = Engine(validate_settings({}), Selection(("gathering.closed", "crowd")))
    for step in engine.run(batches):
        deque(json_of(step.events, "benchmark"), maxlen=0)
    return (time.perf_counter() - started_s) / minutes


def main(minutes: int = 1440) -> None:
    gc.set_threshold(GC_THRESHOLD)  # As the command does.
    seconds_per_tick(600, 40)  # Compiles.
    tick_s = seconds_per_tick(OBJECTS, minutes)
    report(
        f"Closed crowds and gatherings of {OBJECTS:,} simulated objects, for {minutes:,} ticks",
        f"{tick_s * 1e3:.1f} ms a tick",
        f"Scaled to {TICKS:,} ticks",
        f"{tick_s * TICKS / 60:.0f} minutes",
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
