"""How right the published arrivals are, and what they cost.

With no argument, it times the ticks of the Warsaw buses with 5,000 zones, beside the same zones
without arrivals. `warsaw`, `new_york` and `ferries` give the tables of `docs/methods/arrivals.md`.
Seeds may follow. The constants were tuned on Warsaw's seeds 100 to 104.
"""

import sys
import time
from collections.abc import Sequence

import numba
import numpy as np
import orjson

from benchmarks.measure import data_file, report
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.events import json_of
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import FileContent
from stream_engine.core.tick import Tick
from stream_engine.core.times import US_PER_S
from stream_engine.engine.stages import Detector, Shard
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.evaluation.arrivals import SCORED_EVENTS, ArrivalScorer, ArrivalScores
from stream_engine.feeds.files import open_files

NEW_YORK = "ais_ny_harbor/NYHarbor_2020_12_first_week.csv.gz"
FILES = {"warsaw": "warsaw_buses/2024-02-19.csv.gz", "new_york": NEW_YORK, "ferries": NEW_YORK}
FERRY_TERMINALS = [(-74.0125, 40.7005, 250), (-74.0720, 40.6440, 250)]
"""Whitehall and St. George, of the Staten Island Ferry."""


def read(name: str) -> tuple[list[Tick], Pings, float]:
    """The ticks, their pings, and the time at which the second half of those begins."""
    settings = validate_settings({})
    with open_files([data_file(FILES[name])], settings.input) as feed:
        ticks = list(TickBuilder(settings).ticks_of(feed.batches()))
    pings = Pings.concat([tick.pings for tick in ticks])
    return ticks, pings, float(np.median(pings.time_us)) / US_PER_S


def random_circles(pings: Pings, count: int, seed: int) -> list[tuple[float, float, int]]:
    rows = np.random.default_rng(seed).choice(len(pings), count, replace=False)
    return [(float(pings.lon[row]), float(pings.lat[row]), 100) for row in rows]


def zones_json(circles: Sequence[tuple[float, float, int]], arrivals: bool = True) -> bytes:
    features = [
        {
            "geometry": {"type": "Point", "coordinates": [lon, lat]},
            "properties": {"name": f"Stop {number}", "radius_m": radius_m, "arrivals": arrivals},
        }
        for number, (lon, lat, radius_m) in enumerate(circles)
    ]
    return orjson.dumps({"features": features})


def settings_with(circles: Sequence[tuple[float, float, int]], arrivals: bool = True) -> Settings:
    zones = FileContent("zones.geojson", zones_json(circles, arrivals))
    return validate_settings({"incidents": {"zones": zones}})


def score(ticks: Sequence[Tick], settings: Settings, from_s: float) -> ArrivalScores:
    shard, scorer = Shard(settings, SCORED_EVENTS), ArrivalScorer(settings)
    for tick in ticks:
        scorer.observe(tick, shard.advance(tick), scored=tick.time_s >= from_s)
    return scorer.scores()


def accuracy(name: str, seeds: Sequence[int]) -> None:
    ticks, pings, half_s = read(name)
    print("| Seed | Arrivals | Benchmark | By row | Median error s | Came | Interval |")
    for seed in seeds[: 1 if name == "ferries" else None]:
        circles = FERRY_TERMINALS if name == "ferries" else random_circles(pings, 40, seed)
        scores = score(ticks, settings_with(circles), half_s)
        rows = ", ".join(f"{lead['accuracy']:.2f}" for lead in scores["leads"])
        errors = ", ".join(f"{lead['median_error_s']:.0f}" for lead in scores["leads"])
        print(
            f"| {seed} | {scores['arrivals']:,} | {scores['benchmark']:.3f} | {rows} | {errors} "
            f"| {scores['came']:.1%} | {scores['coverage']:.1%} |",
            flush=True,
        )


def cost() -> None:
    """The two pipelines take turns, tick by tick, with every default analyzer."""
    ticks, pings, half_s = read("warsaw")
    circles = random_circles(pings, 5000, 0)
    rivals = [settings_with(circles, arrivals) for arrivals in (True, False)]
    stages = [(Shard(each, Selection()), Detector(each, Selection())) for each in rivals]
    timed = []
    for tick in ticks:
        row = []
        for shard, detector in stages:
            started = time.thread_time()
            events = shard.advance(tick), detector.advance(tick, shard.values)
            computed = time.thread_time()
            count = sum(1 for part in events for _ in json_of(part, "benchmark"))
            row.append((computed - started, time.thread_time() - started, count))
        if tick.time_s >= half_s and len(tick.pings) > 1000:
            timed.append(row)
    ours, plain = np.median(timed, axis=0)
    works = ("A tick of Warsaw's buses, with 5,000 zones that ask for arrivals", "With its JSON")
    for column, work in enumerate(works):
        counts = [f" for {each[2]:,.0f} events" * column for each in (ours, plain)]
        report(
            work,
            f"{1000 * ours[column]:.0f} ms{counts[0]}",
            f"the same zones without, {1000 * plain[column]:.0f} ms{counts[1]}",
            f"{np.median([a[column] / b[column] for a, b in timed]) - 1:.0%} longer",
        )


if __name__ == "__main__":
    numba.config.NUMBA_NUM_THREADS = 1
    if sys.argv[1:]:
        accuracy(sys.argv[1], [int(seed) for seed in sys.argv[2:]] or range(10))
    else:
        cost()
