"""Faults of the feed put into real traffic: how many pages they cause.

Each fault lasts for an hour, and the feed is watched for half an hour more. Pages that the
unchanged feed also has are left out. The predicted paths are those of the unchanged feed.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.traffic.planted import CITIES, City, Trunk, openings, starts_s
from benchmarks.traffic.planting import DURATION_S, by_object, choose, positions_m
from benchmarks.traffic.recordings import Frame
from stream_engine.core.geo.sphere import distances_m
from stream_engine.core.pings import Pings

Fault = Callable[[Pings, float], Pings]
"""Changes a tick's pings, given the part of the hour that has passed."""

_AFTER_S = 1800
_SAME_M = 1000
_SHADOW_RADII_M = (200, 450)
_SHADOWS = 8


def _draw(pings: Pings) -> np.ndarray:
    """A number from 0 to 1 for each object, the same at every tick."""
    return pings.key % np.uint64(1000) / 1000


def _shift_change(pings: Pings, part: float) -> Pings:
    """Each object is off for a quarter of an hour, and comes back under another key."""
    since = part - 0.5 * _draw(pings)
    renamed = replace(pings, key=np.where(since > 0, ~pings.key, pings.key))
    return by_object(renamed[(since <= 0) | (since > 0.25)])


def _faults(pings: Pings, start_s: int, seed: int) -> Iterator[tuple[str, int, Fault]]:
    """Each kind's name, and how many of them the fault holds."""
    yield "Outage", 1, lambda pings, _: pings[:0]
    yield "A third of the fleet silent", 1, lambda pings, _: pings[_draw(pings) > 1 / 3]
    yield "Shift change", 1, _shift_change
    random = np.random.default_rng((seed, start_s))
    for radius_m in _SHADOW_RADII_M:
        plants = choose(pings, "closure", start_s, _SHADOWS, random)
        centers_m = np.array([plant.center_m for plant in plants if plant.objects >= 30])

        def shadow(pings: Pings, _: float, at_m=centers_m, radius_m=radius_m) -> Pings:
            away_m = np.linalg.norm(positions_m(pings)[:, None] - at_m.reshape(-1, 3), axis=2)
            return pings[(away_m > radius_m).all(axis=1)]

        yield f"GPS shadow of radius {radius_m} m", len(centers_m), shadow


def _faulty(frames: list[Frame], start_s: int, fault: Fault) -> Iterator[Frame]:
    for tick, paths in frames:
        part = (tick.time_s - start_s) / DURATION_S
        yield (replace(tick, pings=fault(tick.pings, part)) if part < 1 else tick), paths


def measure(city: City, seed: int) -> None:
    feed, frames = city.feed, city.feed.frames(with_paths=True)
    trunk = Trunk(feed, frames)
    tried, paged = Counter[str](), Counter[str]()
    for start_s in starts_s(city, [tick for tick, _ in frames]):
        ahead = trunk.run_until(start_s)
        own = [each for each in ahead if each[0].time_s < start_s + DURATION_S + _AFTER_S]
        known = [each.center_xyz for _, each in openings(trunk.branch(), own)]
        pings = Pings.concat([t.pings for t, _ in own if t.time_s <= start_s + DURATION_S])
        for name, count, fault in _faults(by_object(pings), start_s, seed):
            pages = openings(trunk.branch(), _faulty(own, start_s, fault))
            tried[name] += count
            paged[name] += sum(
                all(distances_m(page.center_xyz, other) > _SAME_M for other in known)
                for _, page in pages
            )
    for name, count in tried.items():
        print(f"| {feed.name} | {name} | {count} | {paged[name]} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cities", nargs="+", choices=CITIES)
    parser.add_argument("--seed", type=int, default=3)
    arguments = parser.parse_args()
    print("| City | Fault | Tried | Pages |")
    for name in arguments.cities:
        measure(CITIES[name], arguments.seed)


if __name__ == "__main__":
    main()
