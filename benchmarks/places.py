"""Stops beside MovingPandas, visits beside shapely's STRtree, and what stops add to a tick.

All times are CPU time, on one core, from pings in memory.
"""

import json
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import shapely

from benchmarks.beijing import beijing_ticks
from benchmarks.measure import data_file, report, use_one_core
from stream_engine.analyzers.places.stops import StopDetector
from stream_engine.analyzers.places.visits import VisitTracker
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Analyzer, Selection
from stream_engine.core.events import Events, json_of
from stream_engine.core.pings import Pings
from stream_engine.core.settings.base import FileContent
from stream_engine.core.tick import Tick
from stream_engine.core.zones.index import ZoneIndex
from stream_engine.core.zones.zone_file import read_zones
from stream_engine.engine.stages import Detector, Shard
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.feeds.files import open_files
from stream_engine.simulation.city import City

SHIPS = "ais_ny_harbor/NYHarbor_2020_12_first_week.csv.gz"
PINGS, POLYGONS, CORNERS = 1_000_000, 10_000, 12


def cpu_seconds(*rivals: Callable[[], object], repeats: int = 3) -> list[float]:
    """Each rival's least time. They take turns."""
    times = [[_timed(rival) for rival in rivals] for _ in range(repeats)]
    return [min(column) for column in zip(*times, strict=True)]


def _timed(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def _run(analyzer: Analyzer, ticks: list[Tick]) -> Iterator[Events]:
    yield from map(analyzer.advance, ticks)
    yield analyzer.finish()


def _written(parts: Iterable[Events]) -> int:
    return sum(1 for events in parts for _ in json_of(events, "bench"))


def stops() -> None:
    """MovingPandas bounds a stop's diameter, so it is given twice our radius."""
    with warnings.catch_warnings(action="ignore"):
        import movingpandas as mpd

    settings = validate_settings({})
    with open_files([data_file(SHIPS)], settings.input) as feed:
        ticks = list(TickBuilder(settings).ticks_of(feed.batches()))
    pings = Pings.concat([tick.pings for tick in ticks])
    times = pd.to_datetime(pings.time_us, unit="us")
    frame = pd.DataFrame({"id": pings.id.astype(str), "t": times, "x": pings.lon, "y": pings.lat})
    detector = mpd.TrajectoryStopDetector(
        mpd.TrajectoryCollection(frame, "id", t="t", x="x", y="y")
    )
    peer_s = _timed(lambda: detector.get_stop_time_ranges(200, timedelta(seconds=600)))
    (ours_s,) = cpu_seconds(lambda: _written(_run(StopDetector(settings, Selection()), ticks)))
    report(
        f"Stops in {len(pings):,} pings of ships, as {len(ticks):,} ticks, with events as JSON",
        f"{ours_s:.2f} s",
        f"MovingPandas' detector, {peer_s:.0f} s",
        f"{peer_s / ours_s:.0f} times as fast",
    )


def visits() -> None:
    """Each polygon is 100 to 400 m across, and lies within 500 m or so of a random ping."""
    ticks, count = [], 0
    for tick in islice(beijing_ticks(), 8 * 60, None):
        ticks.append(tick)
        if (count := count + len(tick.pings)) >= PINGS:
            break
    pings, rng = Pings.concat([tick.pings for tick in ticks]), np.random.default_rng(0)
    points = np.column_stack((pings.lon, pings.lat))
    centres = rng.choice(points, POLYGONS) + rng.normal(0, 0.005, (POLYGONS, 2))
    angles = np.linspace(0, 2 * np.pi, CORNERS, endpoint=False)
    radii = rng.uniform(5e-4, 2e-3, (POLYGONS, 1, 1)) * rng.uniform(0.7, 1, (POLYGONS, CORNERS, 1))
    polygons = shapely.polygons(centres[:, None] + radii * np.c_[np.cos(angles), np.sin(angles)])
    features = [{"geometry": p.__geo_interface__, "properties": {"name": "Z"}} for p in polygons]
    file = FileContent("zones", json.dumps({"features": features}).encode())
    settings = validate_settings({"incidents": {"zones": file}})
    index, tree = ZoneIndex(read_zones(file, has_timezone=False)), shapely.STRtree(polygons)

    def peer() -> Any:
        return tree.query(shapely.points(points), "intersects")

    def ours() -> Iterator[Events]:
        return _run(VisitTracker(settings, Selection()), ticks)

    assert peer().shape[1] == len(index.holding(pings.lon, pings.lat).zone)
    events = sum(map(len, ours()))
    peer_s, *ours_s = cpu_seconds(
        peer,
        lambda: index.holding(pings.lon, pings.lat),
        lambda: sum(map(len, ours())),
        lambda: _written(ours()),
    )
    works = (
        f"Which of {POLYGONS:,} polygons hold each of {len(pings):,} taxi pings",
        f"Their visits and occupancy, as {len(ticks)} ticks",
        f"The same, with all {events:,} events as JSON",
    )
    for work, taken_s in zip(works, ours_s, strict=True):
        beside = f"shapely's STRtree, finding the pairs, {peer_s:.2f} s"
        report(work, f"{taken_s:.2f} s", beside, f"{peer_s / taken_s:.1f} times as fast")


def tick_cost() -> None:
    settings = validate_settings({"stop": {"enabled": False}})
    builder = TickBuilder(settings)
    ticks = list(builder.ticks_of(City(33_000, duration_s=1800).batches()))
    shard, detector = Shard(settings, Selection()), Detector(settings, Selection())

    def others(tick: Tick) -> None:
        _written([shard.advance(tick), detector.advance(tick, shard.values)])

    analyzer = StopDetector(settings, Selection())
    times = [
        (_timed(lambda t=tick: _written([analyzer.advance(t)])), _timed(lambda t=tick: others(t)))
        for tick in ticks
    ]
    stops_s, others_s = np.median(times[15:], axis=0)
    report(
        "What stops add to a tick of 33,000 simulated objects",
        f"{stops_s * 1e3:.1f} ms",
        f"The other default analyzers, {others_s * 1e3:.0f} ms",
        f"{stops_s / others_s:.1%} more",
    )


if __name__ == "__main__":
    use_one_core()
    stops()
    visits()
    tick_cost()
