"""San Francisco, Warsaw and New York Harbor, shifted to one day and mixed on one topic with the
same ids, while workers are killed. Each fleet's events are compared with those of its own replay.

    python -m benchmarks.fleet_soak    # on 1 and on 3 workers
"""

import argparse
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.measure import report
from benchmarks.soak import FEED_S, PATIENCE_S, Outcome, Soak
from scripts.kafka_broker import Broker
from stream_engine.core.fleets import split_by_fleet
from stream_engine.core.pings import Pings
from stream_engine.core.settings.input import InputSettings
from stream_engine.feeds.files import open_pings
from tests.support.fleets import three_real_fleets
from tests.support.lanes import BY_FLEET, mixed, replayed_alone, wait_until_through

LANES = 2
"""So that some fleets share a lane, and some do not."""


class FleetSoak(Soak):
    def run_fleets(self, fleets: Mapping[str, Pings], kills: int) -> Outcome:
        pings = mixed(fleets)
        *portions, last = np.array_split(np.arange(len(pings)), kills + 1)
        self._pipeline.values |= BY_FLEET | {"kafka.lanes": LANES}
        with self._pipeline as pipeline, ThreadPoolExecutor(1) as feeder, self._keeping_logs():
            self._start_workers()
            for rows in portions:
                self._wait_until_settled()
                feeding = feeder.submit(self._feed, pings[rows])
                time.sleep(self._random.uniform(FEED_S / 2, FEED_S))
                self._worker_killed()
                feeding.result()
            self._feed(pings[last])
            assert self._producer.flush(PATIENCE_S) == 0
            self._wait_until_settled()
            self._end_the_feed()
            # The clock of ships that report every few minutes stays that far behind their last.
            ticks_s = wait_until_through(pipeline, fleets, PATIENCE_S, slack_s=400)
            expected = replayed_alone(pipeline, fleets, ticks_s)
            faults = Counter(worker_killed=kills)
            return Outcome(len(expected), *pipeline.differences(expected), faults)


def real_fleets(minutes: int, objects: int | None = None) -> dict[str, Pings]:
    with open_pings(three_real_fleets(minutes, objects), InputSettings(fleet="fleet")) as feed:
        return dict(split_by_fleet(Pings.concat(list(feed.batches()))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 3], help="and shards")
    parser.add_argument("--kills", type=int, default=3)
    parser.add_argument("--minutes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it ends its processes.
    fleets, has_failed = real_fleets(arguments.minutes), False
    pings = sum(map(len, fleets.values()))
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        for workers in arguments.workers:
            soak = FleetSoak([broker], workers, 4, arguments.seed, Path(folder))
            events, lost, changed, _ = soak.run_fleets(fleets, arguments.kills)
            report(
                f"Three real fleets, {pings:,} pings: {workers} workers, {arguments.kills} kills",
                f"{lost} events lost, {changed} repeated or changed",
                f"Each fleet's own replay, {events:,} events",
                "different" if lost or changed else "the same",
            )
            has_failed |= bool(lost or changed)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
