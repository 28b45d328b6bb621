"""The predictors' error on dense real feeds, thinned to several rates.

All rates answer the same cases, and are scored against the unthinned pings. GeoLife's tracks,
which span years, are moved in time so that they all begin within two hours.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from benchmarks.measure import data_file
from stream_engine.analyzers.prediction.methods import METHODS
from stream_engine.analyzers.prediction.plane import lengths
from stream_engine.analyzers.prediction.scores import MOVING_M_S
from stream_engine.analyzers.prediction.tracks import Tracks
from stream_engine.configuration import validate_settings
from stream_engine.core.pings import Pings
from stream_engine.core.tick import Tick
from stream_engine.core.times import US_PER_S
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.evaluation.pending import PendingPredictions
from stream_engine.feeds.files import open_files

SETTINGS = validate_settings({"prediction": {"horizon_ticks": 5}})
FEEDS = {
    "GeoLife": ("geolife_modes/segments.csv.gz", (0, 10, 30, 60)),
    "Warsaw": ("warsaw_buses/2024-02-19.csv.gz", (0, 30, 60)),
    "Flights": ("flights_switzerland/2018-08-01.csv.gz", (0, 30, 60)),
}
"""With the seconds between pings to thin to. 0 keeps all."""
_CASES_PER_TICK = 200
_OVERLAID_US, _FOLLOWED_US = 7200 * US_PER_S, 1800 * US_PER_S


def read(name: str) -> Pings:
    with open_files([data_file(FEEDS[name][0])], SETTINGS.input) as feed:
        pings = Pings.concat(list(feed.batches())).in_time_order()
    if name != "GeoLife":
        return pings
    keys, firsts, track = np.unique(pings.key, return_index=True, return_inverse=True)
    since_us = pings.time_us - pings.time_us[firsts][track]
    start_us = pings.time_us[0] + (keys % _OVERLAID_US).astype(np.int64)
    moved = replace(pings, time_us=start_us[track] + since_us, attributes={})
    return moved[since_us < _FOLLOWED_US].in_time_order()


def thinned_ticks(pings: Pings, gap_s: int) -> list[Tick]:
    """Each object keeps its first ping in every `gap_s`, counted from a moment of its own."""
    if gap_us := gap_s * US_PER_S:
        slot = (pings.time_us + (pings.key % gap_us).astype(np.int64)) // gap_us
        _, kept = np.unique(pings.key + slot.astype(np.uint64), return_index=True)
        pings = pings[np.sort(kept)]
    return list(TickBuilder(SETTINGS).ticks_of([pings]))


def errors_m(feeds: Sequence[tuple[list[Tick], Tracks]], methods: Sequence[str]) -> list[list[str]]:
    """By feed and method, at 1 and 5 minutes. The first feed gives the cases and the truth."""
    predictors = [[METHODS[name].predictor(SETTINGS) for name in methods] for _ in feeds]
    pending = [PendingPredictions(SETTINGS, len(methods), 0) for _ in feeds]
    by_time = [{tick.time_s: tick for tick in ticks} for ticks, _ in feeds]
    for time_s in sorted(set.intersection(*map(set, by_time))):
        seen = []
        for (_, tracks), ticks, rivals in zip(feeds, by_time, predictors, strict=True):
            seen.append(tracks.advance(ticks[time_s]))
            for rival in rivals:
                rival.learn(ticks[time_s], *seen[-1])
        legs, dense = seen[0]
        moving = dense.key[lengths(dense.past_m[:, 0]) > MOVING_M_S * SETTINGS.snapshot.interval_s]
        keys = reduce(np.intersect1d, [motions.key for _, motions in seen], moving)
        for (_, motions), rivals, waiting in zip(seen, predictors, pending, strict=True):
            waiting.settle(time_s, legs)
            cases = motions[np.isin(motions.key, keys[:_CASES_PER_TICK])]
            waiting.enter(time_s, cases, [rival.predict(cases) for rival in rivals], scored=True)
    return [
        [
            f"{scores[0]['distance_error_m']:,.0f} / {scores[4]['distance_error_m']:,.0f}"
            for scores in waiting.finish()
        ]
        for waiting in pending
    ]


if __name__ == "__main__":
    methods = sys.argv[1:] or ["semi_lazy", "constant_velocity"]
    print("| Feed | Seconds between pings |", " | ".join(methods), "|")
    for name, (_, gaps_s) in FEEDS.items():
        pings = read(name)
        feeds = [(thinned_ticks(pings, gap_s), Tracks(SETTINGS)) for gap_s in gaps_s]
        for gap_s, cells in zip(gaps_s, errors_m(feeds, methods), strict=True):
            print(f"| {name} | {gap_s or 'As recorded'} |", " | ".join(cells), "|", flush=True)
