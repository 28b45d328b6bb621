"""The map's status, second by second, as the polls of the Warsaw bus feed arrive.

The clocks and the merger are the workers' own. Time is simulated, and the map shows each tick as
soon as it closes.
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import polars as pl

from benchmarks.warsaw_feed import PARTITIONS, load_polls
from stream_engine.configuration import validate_settings
from stream_engine.core.pings import Pings
from stream_engine.kafka.watermarks.clock import PartitionClock
from stream_engine.kafka.watermarks.merger import Block, Merger, Progress
from stream_engine.kafka.watermarks.pulse import FeedPulse
from stream_engine.web.live import View
from stream_engine.web.status import Status, status_of

AFTER_S = 200


def block_of(clock: PartitionClock, rows: pl.DataFrame, arrival_s: int) -> Block:
    lon, lat = (rows[name].cast(pl.Float64).to_numpy() for name in ("lon", "lat"))
    pings = Pings.of(rows["id"].to_list(), rows["time_ms"].to_numpy() * 1000, lon, lat)
    arrival_us = np.full(len(pings), arrival_s * 10**6)
    reason, early = clock.judge(pings, arrival_us)
    times_us = clock.first_time_us, clock.time_us, clock.lateness.watermark_us
    progress, good = Progress(0, *times_us, at_end=True, votes=clock.votes()), reason == 0
    return Block(pings[good], early[good], arrival_us[good], progress)


def statuses(rows: pl.DataFrame, delay_s: int) -> Iterator[tuple[Status, int, int]]:
    """Each with the seconds since the first poll, and the age of the map."""
    settings = validate_settings({})
    polls = rows.with_columns(at_s=pl.col("arrival_ms").cum_max() // 1000 + delay_s)
    arriving = polls.partition_by("at_s", "partition", as_dict=True)
    first_s, last_s = polls["at_s"][0], polls["at_s"][-1]
    clocks = [PartitionClock(settings) for _ in range(PARTITIONS)]
    merger, feed, view = Merger(settings, [Progress()] * PARTITIONS), FeedPulse(settings, 0), None
    for now_s in range(first_s, last_s + AFTER_S):
        for number, clock in enumerate(clocks):
            if (own := arriving.get((now_s, number))) is not None:
                merger.add(number, block_of(clock, own, now_s))
        feed.note(merger.partitions, now_s)
        for tick in merger.close() if merger.can_close else ():
            view = View(tick.time_s, b"", b"", now_s)
        age_s = now_s - view.time_s if view else 0
        yield status_of(view, feed.take(now_s), now_s), now_s - first_s, age_s


def main() -> None:
    rows = load_polls()
    pauses_s = rows["arrival_ms"].cum_max().unique().sort().diff() // 1000
    print(f"The longest pauses between polls, in seconds: {pauses_s.top_k(5).to_list()}")
    for delay_s in (0, 120, 600):
        print(f"With a further delay of {delay_s} s:")
        for status, run in groupby(statuses(rows, delay_s), lambda each: each[0]):
            _, seconds, ages_s = zip(*run, strict=True)
            print(f"  {seconds[0]:5} s  {status}, the map {min(ages_s)} to {max(ages_s)} s old")


if __name__ == "__main__":
    main()
