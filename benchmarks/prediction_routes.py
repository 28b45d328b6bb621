"""Three routes beside the one path, and beside that path at three speeds.

Each feed is replayed from an empty history, and a sample of its second half is scored. The method
was tuned on other days of San Francisco and Beijing, on the first half of Porto, and on Warsaw.
`python -m benchmarks.prediction_routes Porto` runs one feed.
"""

import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from benchmarks.prediction_niches import read, within_one_day
from stream_engine.analyzers.prediction.plane import positions_at
from stream_engine.analyzers.prediction.predictor import Paths
from stream_engine.analyzers.prediction.routes import Routes
from stream_engine.analyzers.prediction.scores import is_moving
from stream_engine.analyzers.prediction.semi_lazy.predictor import SemiLazy
from stream_engine.analyzers.prediction.tracks import Tracks
from stream_engine.configuration import validate_settings
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, unit_vectors
from stream_engine.core.pings import Pings
from stream_engine.core.times import US_PER_S
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.evaluation.routes import RouteScorer

SETTINGS = validate_settings({"prediction": {"routes": True}})
MINUTES = (1, 5, 10)
SPEEDS = np.array([1, 0.2, 1.8], np.float32)
"""Of the peer, as shares of the path's: the best of those tried on San Francisco."""
_CASES = 40_000
_OFF_GROUND_M = 50


def _hours(pings: Pings, start: float, stop: float) -> Pings:
    hours = (pings.time_us - pings.time_us[0]) / (3600 * US_PER_S)
    return pings[(hours >= start) & (hours < stop)]


FEEDS: dict[str, Callable[[], Pings]] = {
    "San Francisco": lambda: Pings.concat(
        [read(f"cabspotting_sf_later/2008-05-{day}.csv.gz") for day in (29, 30)]
    ).in_time_order(),
    "Beijing": lambda: _hours(read("tdrive_beijing/2008-02-04.csv.gz"), 8, 14),
    "Porto": lambda: within_one_day(read("porto_taxi/trips.csv.gz")),
    "Warsaw": lambda: read("warsaw_buses/2024-02-19.csv.gz"),
}


def at_three_speeds(paths: Paths) -> Paths:
    start_m = paths.offset_m[:, None, :1]
    offset_m = start_m + (paths.offset_m[:, None] - start_m) * SPEEDS[:, None, None]
    routes = Routes(offset_m, np.full(offset_m.shape[:2], 1 / len(SPEEDS), np.float32))
    return replace(paths, details=routes.details())


def score(name: str, pings: Pings) -> None:
    tracks, predictor = Tracks(SETTINGS), SemiLazy(SETTINGS)
    ours, peer = RouteScorer(SETTINGS), RouteScorer(SETTINGS)
    asked_s, half_s, end_s = np.quantile(pings.time_us, (0.4, 0.5, 0.99)) / US_PER_S
    per_tick = round(_CASES * SETTINGS.snapshot.interval_s / (end_s - half_s))
    random, of_paths, of_routes = np.random.default_rng(0), [], []
    for tick in TickBuilder(SETTINGS).ticks_of([pings]):
        legs, motions = tracks.advance(tick)
        predictor.learn(tick, legs, motions)
        for scorer in (ours, peer):
            scorer.settle(tick.time_s, legs)
        moving = np.flatnonzero(is_moving(motions, SETTINGS.snapshot.interval_s))
        if tick.time_s < asked_s or not len(moving):
            continue
        cases = motions[np.sort(random.permutation(moving)[:per_tick])]
        paths, scored = predictor.predict(cases), tick.time_s >= half_s
        ours.enter(tick.time_s, cases, paths, scored)
        peer.enter(tick.time_s, cases, at_three_speeds(paths), scored)
        if scored:
            routes = Routes.of(paths.details)
            of_paths.append(positions_at(cases.xyz, paths.offset_m)[:, 5])
            places = positions_at(cases.xyz, routes.offset_m[:, :, 5].copy())
            of_routes.append(places[routes.probability > 0])

    found, of_peer = ours.finish(), peer.finish()["horizons"]
    at_five = found["horizons"][4]
    print(f"{name}: {at_five['cases']:,} cases, with {at_five['routes']:.1f} routes each")
    print(f"  The path's error at 5 minutes: {at_five['path_error_m']:,.0f} m")
    for title, horizons, field in (
        ("Best route", found["horizons"], "best_error_m"),
        ("Route that is nearest over all steps", found["horizons"], "nearest_error_m"),
        ("Likeliest route", found["horizons"], "likeliest_error_m"),
        ("Best of three speeds", of_peer, "best_error_m"),
    ):
        chosen = (horizons[minutes - 1] for minutes in MINUTES)
        shares = (each[field] / each["path_error_m"] for each in chosen)  # type: ignore[literal-required]
        print(f"  {title}:", " / ".join(f"{share:.3f}" for share in shares))
    bands = (f"{band['stated']:.0%} / {band['observed']:.0%}" for band in found["probabilities"])
    print("  Stated / observed:", ", ".join(bands))
    ground = KDTree(unit_vectors(pings.lon, pings.lat), balanced_tree=False)
    for title, points in (("path", of_paths), ("routes", of_routes)):
        off_m = EARTH_RADIUS_M * ground.query(np.concatenate(points))[0]
        print(
            f"  From the {title} at 5 minutes to the nearest ping: {off_m.mean():.0f} m,",
            f"and over {_OFF_GROUND_M} m for {(off_m > _OFF_GROUND_M).mean():.1%}",
            flush=True,
        )


if __name__ == "__main__":
    for city in sys.argv[1:] or FEEDS:
        score(city, FEEDS[city]())
