"""What the watch on a feed's health finds in real feeds, and what it costs in a simulated city."""

import time
from collections.abc import Iterable

from benchmarks.measure import data_file
from benchmarks.traffic.recordings import BEIJING, NEW_YORK, SAN_FRANCISCO, SUEZ, WARSAW, Feed
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.cleaning import Cleaned
from stream_engine.core.doubts import Doubts
from stream_engine.core.health.monitor import FeedMonitor
from stream_engine.core.pings import Pings
from stream_engine.core.tick import Snapshot
from stream_engine.engine.diagnosis import diagnose
from stream_engine.engine.pipeline import Engine
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.feeds.files import open_files
from stream_engine.simulation.city import City


class TimedMonitor(FeedMonitor):
    spent_s = 0.0

    def advance(self, tick_s: int, cleaned: Cleaned, snapshot: Snapshot) -> Doubts:
        started_s = time.thread_time()
        doubts = super().advance(tick_s, cleaned, snapshot)
        self.spent_s += time.thread_time() - started_s
        return doubts


def findings(feed: Feed) -> str:
    builder, positions, doubted = TickBuilder(feed.settings), 0, 0
    with open_files(list(map(data_file, feed.files)), feed.settings.input) as pings:
        for tick in builder.ticks_of(pings.batches()):
            positions, doubted = positions + len(tick.snapshot), doubted + len(tick.doubts.key)
    faults = [f"{p.fault} ({p.objects})" for p in diagnose(builder.monitor.worst, feed.settings)]
    return f"| {feed.name} | {doubted / positions:.2%} | {', '.join(faults) or 'None'} |"


def cost(batches: Iterable[Pings]) -> str:
    settings = validate_settings({})
    engine, monitor = Engine(settings, Selection()), TimedMonitor(settings)
    engine.builder.monitor, started_s = monitor, time.process_time()
    ticks = sum(1 for _ in engine.run(batches)) - 1
    share = monitor.spent_s / (time.process_time() - started_s)
    return f"{monitor.spent_s / ticks * 1000:.1f} ms a tick, {share:.1%} of the engine's CPU time"


def main() -> None:
    for feed in (SAN_FRANCISCO, BEIJING, WARSAW, NEW_YORK, SUEZ):
        print(findings(feed), flush=True)
    cost(City(300, duration_s=1800).batches())  # To compile the kernels.
    print(
        "33,000 objects:", cost(list(City(33_000, duration_s=1200, ping_interval_s=60).batches()))
    )


if __name__ == "__main__":
    main()
