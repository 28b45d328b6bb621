"""The error on taxis by length of history, for the default predictor beside Neighbours.

Both look up the same rows, which end on 27 May. The default learns its weights on 28 May. Then both
answer the same cases of 29 and 30 May, each from the moment of a ping. Nothing is added to the
history meanwhile, which lets a fortnight be scored in minutes.
"""

from datetime import datetime

import numpy as np
from scipy.spatial import KDTree

from benchmarks.measure import data_file
from stream_engine.analyzers.prediction import neighbours
from stream_engine.analyzers.prediction.history import UNKNOWN, History, unpack
from stream_engine.analyzers.prediction.plane import lengths
from stream_engine.analyzers.prediction.scores import MOVING_M_S
from stream_engine.analyzers.prediction.semi_lazy import references, signals
from stream_engine.analyzers.prediction.semi_lazy.correction import Correction
from stream_engine.analyzers.prediction.semi_lazy.index import Index
from stream_engine.analyzers.prediction.semi_lazy.parameters import STATE_SIZE, Parameters, prior
from stream_engine.analyzers.prediction.semi_lazy.route import (
    geometric_medians,
    most_probable_route,
)
from stream_engine.analyzers.prediction.semi_lazy.trip_origins import TripOrigins
from stream_engine.analyzers.prediction.tracks import Tracks
from stream_engine.configuration import validate_settings
from stream_engine.core.arrays import Floats32, Ints
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.feeds.files import open_files

SETTINGS = validate_settings({"prediction": {"history_rows": 7_000_000}})
DAY_S = 86_400
HISTORY_END_S = int(datetime.fromisoformat("2008-05-28T00:00-07:00").timestamp())
HISTORY_DAYS = (0.25, 1, 2.5, 5, 11)
MINUTES = np.array([0, 1, 5, 10])
_CASES, _LEARNING_STEPS, _LESSONS = 30_000, 300, 192


def whole_history() -> History:
    folders = map(data_file, ("cabspotting_sf", "cabspotting_sf_later"))
    files = [path for folder in folders for path in sorted(folder.glob("*.csv.gz"))]
    history = History(SETTINGS, signals.COLUMNS, plain=np.zeros(9, np.float32))
    tracks, origins, epoch_s = Tracks(SETTINGS), TripOrigins(), 0
    with open_files(files, SETTINGS.input) as feed:
        for tick in TickBuilder(SETTINGS).ticks_of(feed.batches()):
            epoch_s = epoch_s or tick.time_s
            legs, motions = tracks.advance(tick)
            origins.advance(motions, signals.attribute_labels(motions, ["occupied"]), 0)
            history.follow(tick.time_s, legs)
            new = motions[motions.fresh]
            situations = signals.situations(new, origins, epoch_s)
            history.add(tick.time_s, new, situations, plain=neighbours.situations(new))
    return history


def rows_between(history: History, start_s: float, stop_s: float) -> Ints:
    rows = history.rows(*(history.search("tick_s", round(at_s)) for at_s in (start_s, stop_s)))
    return rows[history["future"][rows, 1, 0] != UNKNOWN]


def cases_among(history: History, rows: Ints, count: int) -> Ints:
    velocity_m = history["situation"][rows, signals.WAY : signals.WAY + 2]
    is_moving = lengths(velocity_m) > MOVING_M_S * SETTINGS.snapshot.interval_s
    is_known = (history["future"][rows[:, None], MINUTES, 0] != UNKNOWN).all(axis=1)
    return np.random.default_rng(0).choice(rows[is_moving & is_known], count, replace=False)


def learned(history: History, index: Index, rows: Ints) -> Parameters:
    correction, random = Correction(SETTINGS, history), np.random.default_rng(0)
    for lessons in random.choice(rows, (_LEARNING_STEPS, _LESSONS)):
        weights = np.exp(correction.optimiser.parameters.log_weights)
        correction.expect(0, lessons, index.nearest(history["situation"][lessons], weights)[0])
        correction.correct(DAY_S)
    return correction.optimiser.parameters


def by_default(history: History, index: Index, parameters: Parameters, cases: Ints) -> Floats32:
    queries, ahead = history["situation"][cases], _ahead(cases)
    rows, dissimilarity = index.nearest(queries, np.exp(parameters.log_weights))
    weight = references.weigh(queries, rows, dissimilarity, parameters).weight
    terms = references.terms_of(history, queries, rows)
    futures = references.futures_of(history, rows, weight, terms, ahead, parameters)
    radius_m = np.exp(parameters.log_scalars[STATE_SIZE]) * ahead * signals.pace_m(queries)[:, None]
    return most_probable_route(futures, radius_m).offset_m


def by_neighbours(history: History, known: Ints, cases: Ints) -> Floats32:
    tree = KDTree(history["plain"][known], 32, balanced_tree=False)
    distances_m, found = tree.query(history["plain"][cases], neighbours.NEIGHBOURS)
    rows = np.full((len(cases), references.MEMBERS - 1), -1, np.int32)
    weight = np.zeros((len(cases), references.MEMBERS), np.float32)
    rows[:, : found.shape[1]], weight[:, : found.shape[1]] = known[found], 1 / (distances_m**2 + 1)
    weight[:, -1] = 1e-15
    terms = references.terms_of(history, history["situation"][cases], rows)
    futures = references.futures_of(
        history, rows, weight, terms, _ahead(cases), prior(history.slots)
    )
    return geometric_medians(futures)[0]


def _ahead(cases: Ints) -> Floats32:
    return np.tile(MINUTES.astype(np.float32), (len(cases), 1))


def curve(history: History, end_s: int, scored_days: int) -> None:
    lessons = rows_between(history, end_s, end_s + DAY_S)
    held_out = rows_between(history, end_s + DAY_S, end_s + (1 + scored_days) * DAY_S)
    cases = cases_among(history, held_out, _CASES)
    truth_m = unpack(history["future"][cases[:, None], MINUTES])
    print("| Days of history | Rows | `semi_lazy` | `neighbours` | Lower at 5 minutes by |")
    for days in HISTORY_DAYS:
        known = rows_between(history, end_s - days * DAY_S, end_s)
        index = Index(history["situation"])
        index.expect(len(cases))
        index.build(known)
        ours_m, peers_m = (
            lengths(offset_m - truth_m).mean(axis=0)[1:]
            for offset_m in (
                by_default(history, index, learned(history, index, lessons), cases),
                by_neighbours(history, known, cases),
            )
        )
        cells = [" / ".join(f"{error:,.0f}" for error in each) for each in (ours_m, peers_m)]
        gain = 1 - ours_m[1] / peers_m[1]
        print(f"| {days} | {len(known):,} |", " | ".join(cells), f"| {gain:.1%} |", flush=True)


if __name__ == "__main__":
    curve(whole_history(), HISTORY_END_S, scored_days=2)
