"""`known_destination` and `hybrid` on feeds that suit them, beside other methods on the same cases.

No feed states destinations, so each taxi's ping is given the place where its fare really ended, as
a dispatcher would know it. `hybrid` gets harbour traffic, whose ferries keep a timetable, and is
scored only where one of its rules gives the point at 5 minutes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.measure import data_file
from stream_engine.analyzers.prediction.methods import METHODS
from stream_engine.analyzers.prediction.motion_models import recursive_motion
from stream_engine.analyzers.prediction.predictor import Paths
from stream_engine.analyzers.prediction.scores import is_moving
from stream_engine.analyzers.prediction.tracks import Motions, Tracks
from stream_engine.configuration import validate_settings
from stream_engine.core.arrays import Bools
from stream_engine.core.pings import Pings
from stream_engine.core.times import US_PER_S
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.evaluation.pending import PendingPredictions
from stream_engine.feeds.files import open_files

MINUTES = (1, 5, 10)
_CASES_PER_TICK = 40
_DAY_US = 86_400 * US_PER_S


def read(file: str) -> Pings:
    with open_files([data_file(file)], validate_settings({}).input) as feed:
        return Pings.concat(list(feed.batches())).in_time_order()


def within_one_day(pings: Pings) -> Pings:
    """Porto's trips are spread over a year. Each keeps its time of day, as its own object."""
    trip = pings.attribute("trip")
    _, firsts, number = np.unique(trip, return_index=True, return_inverse=True)
    days = pings.time_us[firsts][number] // _DAY_US - pings.time_us[0] // _DAY_US
    time_us = pings.time_us - days * _DAY_US
    return Pings.of(trip, time_us, pings.lon, pings.lat, attributes={"trip": trip}).in_time_order()


def with_destinations(pings: Pings, attribute: str) -> Pings:
    """A fare is a run of one taxi's pings with the same value of the attribute, other than 0."""
    value = pl.col("value")
    frame = pl.DataFrame(
        {"key": pings.key, "value": pings.attribute(attribute), "lon": pings.lon, "lat": pings.lat}
    ).with_columns(fare=value.rle_id().over("key"))
    end = pl.format("{},{}", *(pl.col(axis).last().over("key", "fare") for axis in ("lon", "lat")))
    texts = frame.select(pl.when(value != b"0").then(end).otherwise(pl.lit(""))).to_series()
    destinations = np.array(texts.to_list(), np.bytes_)
    return replace(pings, attributes={**pings.attributes, "destination": destinations})


def has_destination(motions: Motions, _: Paths) -> Bools:
    return np.asarray(motions.attributes["destination"] != b"")


def has_rule(motions: Motions, paths: Paths) -> Bools:
    fallback_m = recursive_motion(motions, paths.offset_m.shape[1])
    return np.asarray((paths.offset_m[:, 5] != fallback_m[:, 5]).any(axis=1))


def score(
    title: str,
    pings: Pings,
    methods: Sequence[str],
    suits: Callable[[Motions, Paths], Bools],
    **prediction: object,
) -> None:
    """On the second half of the pings. `suits` picks cases, given the first method's paths."""
    settings = validate_settings({"prediction": prediction})
    tracks, pending = Tracks(settings), PendingPredictions(settings, len(methods), 0)
    rivals = [METHODS[name].predictor(settings) for name in methods]
    half_s, asked, suited = pings.time_us[len(pings) // 2] / US_PER_S, 0, 0
    for tick in TickBuilder(settings).ticks_of([pings]):
        legs, motions = tracks.advance(tick)
        pending.settle(tick.time_s, legs)
        for rival in rivals:
            rival.learn(tick, legs, motions)
        cases = motions[is_moving(motions, settings.snapshot.interval_s)][:_CASES_PER_TICK]
        if tick.time_s >= half_s and len(cases):
            first = rivals[0].predict(cases)
            chosen = np.flatnonzero(suits(cases, first))
            asked, suited = asked + len(cases), suited + len(chosen)
            if len(chosen):
                paths = [first[chosen], *(rival.predict(cases[chosen]) for rival in rivals[1:])]
                pending.enter(tick.time_s, cases[chosen], paths, scored=True)
    print(f"{title}: {suited:,} cases, {suited / asked:.0%} of the moving objects")
    for name, scores in zip(methods, pending.finish(), strict=True):
        errors = [f"{scores[minutes - 1]['distance_error_m']:,.0f}" for minutes in MINUTES]
        print(f"| `{name}` |", " / ".join(errors), "|", flush=True)


if __name__ == "__main__":
    routed = ("known_destination", "semi_lazy", "markov", "constant_velocity")
    for city, pings, attribute in (
        ("Porto", within_one_day(read("porto_taxi/trips.csv.gz")), "trip"),
        ("San Francisco", read("cabspotting_sf_later/2008-05-29.csv.gz"), "occupied"),
    ):
        fares = with_destinations(pings, attribute)
        score(city, fares, routed, has_destination, attributes=[attribute])
    ships = read("ais_ny_harbor/NYHarbor_2020_12_first_week.csv.gz")
    for period_s in (86_400, 3600):
        periodic = ("hybrid", "semi_lazy", "rmf", "constant_velocity")
        title = f"New York Harbor, period of {period_s} s"
        score(title, ships, periodic, has_rule, period_s=period_s)
