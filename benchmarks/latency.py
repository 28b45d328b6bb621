"""How long events take on Kafka after their tick can close, and after a worker is killed.

A tick has closed when its first record in the tick log is stamped. Its events are out when a
consumer of committed records sees the last. Two workers and the broker share the cores.
"""

import argparse
import time

import numpy as np

from benchmarks.live_city import live_city
from benchmarks.measure import report
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.storage.frames import read_label
from tests.support.kafka import read_topic


def main(objects: int, ticks: int, history_ticks: int | None) -> None:
    with live_city(objects, workers=2) as city:
        pipeline, sent_s, out_s = city.pipeline, [], []
        ticks_to_fill_history = 2 * pipeline.settings.prediction.history_rows // objects
        for step in (history_ticks or ticks_to_fill_history, *[1] * ticks):
            city.prepare(step)
            city.wait_for_rest()
            city.close()
            sent_s.append(time.time())
            city.wait_for_events()
            out_s.append(time.time())
        chunks = read_topic(pipeline.bootstrap, Layout(pipeline.settings).ticks)
        closed_s = [c.timestamp()[1] / 1000 for c in chunks if read_label(c.value()).number == 0]
        for work, since_s in (
            (
                f"Everything on, {objects:,} objects: from a tick's closing to all its events",
                closed_s,
            ),
            ("The same, from the broker having the pings that close it", sent_s),
        ):
            delays_s = np.subtract(out_s[-ticks:], since_s[-ticks:])
            median_s, slow_s = np.percentile(delays_s, (50, 99))
            ours = f"{slow_s:.2f} s at the 99th percentile of {ticks}, median {median_s:.2f} s"
            report(work, ours, "The tick, 60 s", f"{slow_s / 60:.1%} of it")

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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=33_000)
    parser.add_argument("--ticks", type=int, default=100)
    parser.add_argument("--history-ticks", type=int, help="By default, enough to fill it twice.")
    main(**vars(parser.parse_args()))
