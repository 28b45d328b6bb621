"""Closures and slowdowns planted in real traffic: how many are paged within the hour, and when.

Each trial branches off a replay of the unchanged feed. A plant is paged when a new disruption has
its centre within 500 m of the plant's edge. Plants are left out where the unchanged feed has one.
Only the traffic analyzer runs, so gatherings play no part.
"""

import argparse
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from benchmarks.traffic import baseline
from benchmarks.traffic.planting import (
    DURATION_S,
    RADIUS_M,
    TRAFFIC_BANDS,
    Plant,
    by_object,
    choose,
    planted,
)
from benchmarks.traffic.recordings import (
    BEIJING,
    INCIDENTS,
    SAN_FRANCISCO,
    WARSAW,
    Feed,
    Frame,
    cached,
    paths_of,
    predicted,
    predictor_of,
)
from stream_engine.analyzers.traffic.analyzer import TrafficAnalyzer
from stream_engine.analyzers.traffic.disruption import Disruption
from stream_engine.analyzers.traffic.scale import DAY_S, HOUR_S
from stream_engine.core.arrays import Array
from stream_engine.core.geo.sphere import EARTH_RADIUS_M
from stream_engine.core.pings import Pings
from stream_engine.core.tick import Tick
from stream_engine.engine.tick_builder import TickBuilder

_MARGIN_M = 500
_PREDICTOR_WARM_UP_S = 3 * HOUR_S


class City(NamedTuple):
    feed: Feed
    starts_h: list[float]
    """Of the trials, after the first busy tick. Each start has a trial of each kind."""
    plants: int
    """The most in one trial."""


CITIES = {
    "sf": City(SAN_FRANCISCO, [24 * day + hour for day in (11, 12) for hour in range(5, 22, 2)], 8),
    "beijing": City(BEIJING, [34, 36, 38], 40),
    "warsaw": City(WARSAW, [0.7, 0.75], 40),
}


class Trial(NamedTuple):
    plants: list[Plant]
    frames: list[Frame]
    baseline_s: list[float]
    baseline_pages: int
    """In the whole city in this hour, with nothing planted."""


def _pings(ticks: list[Tick], start_s: float, stop_s: float) -> Pings:
    return Pings.concat([tick.pings for tick in ticks if start_s <= tick.time_s <= stop_s])


def _first_busy_s(ticks: list[Tick]) -> int:
    return next(tick.time_s for tick in ticks if len(tick.pings) > 100)


def starts_s(city: City, ticks: list[Tick]) -> list[int]:
    return [_first_busy_s(ticks) + round(hours * 60) * 60 for hours in city.starts_h]


def _trials(city: City, ticks: list[Tick], seed: int) -> Iterator[Trial]:
    settings, random = city.feed.settings, np.random.default_rng(seed)
    predictor, done_s = predictor_of(settings), 0
    for start_s in starts_s(city, ticks):
        done_s = max(done_s, start_s - _PREDICTOR_WARM_UP_S)
        for tick in ticks:
            if done_s <= tick.time_s < start_s:
                predictor.advance(tick)
        done_s, stop_s = start_s, start_s + DURATION_S
        pings = by_object(_pings(ticks, start_s - HOUR_S, stop_s))
        earlier_s = range(start_s - DAY_S, _first_busy_s(ticks), -DAY_S)
        days = [_pings(ticks, each - HOUR_S, each + 2 * HOUR_S) for each in earlier_s]
        weights = np.array([1 + 2 * (_works(each) == _works(start_s)) for each in earlier_s])
        false_pages = baseline.pages_in_city(start_s, pings, days, weights)
        for kind, radius_m in RADIUS_M.items():
            plants = choose(pings, kind, start_s, city.plants, random)
            changed = planted(pings, plants, random)
            branch = predictor_of(settings)
            branch.restore(predictor.save())
            own = [t for t in TickBuilder(settings).ticks_of([changed]) if t.time_s >= start_s]
            yield Trial(
                plants,
                list(predicted(branch, [tick for tick in own if tick.time_s <= stop_s])),
                [baseline.delay_s(p, changed, days, weights, radius_m + _MARGIN_M) for p in plants],
                false_pages,
            )


def _works(time_s: int) -> bool:
    return datetime.fromtimestamp(time_s - 8 * HOUR_S, UTC).weekday() < 5


def openings(
    analyzer: TrafficAnalyzer, frames: Iterable[Frame]
) -> Iterator[tuple[int, Disruption]]:
    """Each disruption when it is first reported, with that time."""
    known = set()
    for tick, paths in frames:
        for disruption in analyzer.observe(tick, paths_of(paths)):
            if disruption.id not in known:
                known.add(disruption.id)
                yield tick.time_s, disruption


def _delay_s(plant: Plant, pages: list[tuple[int, Disruption]]) -> float:
    reach_m = RADIUS_M[plant.kind] + _MARGIN_M
    times_s = (
        time_s
        for time_s, page in pages
        if np.linalg.norm(page.center_xyz * EARTH_RADIUS_M - plant.center_m) <= reach_m
    )
    return min(times_s, default=np.inf) - plant.start_s


class Trunk:
    """A replay of the unchanged feed, off which trials branch."""

    def __init__(self, feed: Feed, frames: list[Frame]) -> None:
        self._settings, self._frames, self._done = feed.settings, frames, 0
        self._analyzer = TrafficAnalyzer(feed.settings, INCIDENTS)

    def run_until(self, time_s: int) -> list[Frame]:
        """Gives the frames that are still to come."""
        while (frame := self._frames[self._done])[0].time_s < time_s:
            self._analyzer.observe(frame[0], paths_of(frame[1]))
            self._done += 1
        return self._frames[self._done :]

    def branch(self) -> TrafficAnalyzer:
        branch = TrafficAnalyzer(self._settings, INCIDENTS)
        branch.restore(self._analyzer.save())
        return branch


def measure(city: City, seed: int) -> tuple[list[tuple[Plant, float, float, float]], Array]:
    """Each plant's delay with paths, without them and by the baseline. And the pages of the engine
    and of the baseline in the same hours with nothing planted, open ones included."""
    feed, frames = city.feed, city.feed.frames(with_paths=True)
    ticks = [tick for tick, _ in frames]
    trials = cached(f"{feed.name}.trials.{seed}", lambda: list(_trials(city, ticks, seed)))
    trunk, results, unplanted = Trunk(feed, frames), [], {}
    for plants, changed, baseline_s, baseline_pages in trials:
        ahead = trunk.run_until(plants[0].start_s)
        runs = ahead[: len(changed)], changed, [(tick, None) for tick, _ in changed]
        unchanged, *pages = (list(openings(trunk.branch(), run)) for run in runs)
        unplanted[plants[0].start_s] = len(unchanged), baseline_pages
        results += [
            (plant, _delay_s(plant, pages[0]), _delay_s(plant, pages[1]), delay_s)
            for plant, delay_s in zip(plants, baseline_s, strict=True)
            if _delay_s(plant, unchanged) == np.inf
        ]
    return results, np.sum(list(unplanted.values()), axis=0)


def _cell(delays_s: Iterable[float]) -> str:
    """The median counts a miss as endless."""
    minutes = np.array(list(delays_s)) / 60
    median = np.quantile(minutes, 0.5, method="higher")
    return f"{np.isfinite(minutes).mean():.0%}, {f'{median:.0f}' if median < np.inf else '>60'} min"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cities", nargs="+", choices=CITIES)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    print("| City | Kind | Objects an hour | Plants | With paths | Without paths | Baseline |")
    for name in arguments.cities:
        results, (own_pages, baseline_pages) = measure(CITIES[name], arguments.seed)
        for kind in RADIUS_M:
            for low, high in (*pairwise(TRAFFIC_BANDS), (30, 10**6)):
                rows = [r[1:] for r in results if r[0].kind == kind and low <= r[0].objects < high]
                band = f"{low} to {high - 1}" if high < 10**6 else f"{low} or more"
                if rows:
                    cells = " | ".join(map(_cell, zip(*rows, strict=True)))
                    print(f"| {name} | {kind} | {band} | {len(rows)} | {cells} |", flush=True)
        print(f"With nothing planted: {own_pages} pages, and the baseline {baseline_pages}.")


if __name__ == "__main__":
    main()
