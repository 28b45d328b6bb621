"""One tick's positions and predicted paths, as columns of small integers.

Past a limit, the first objects in key order are shown. Keys are hashes, so that is a fair sample,
and the same one from tick to tick.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.analyzers.incidents.census import Attributes, Census
from stream_engine.analyzers.incidents.value_names import value_name
from stream_engine.analyzers.map_history.last_seen import MAX_OBJECTS as MAX_OBJECTS
from stream_engine.analyzers.map_history.last_seen import LastSeen
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.core.arrays import Floats, Floats32, Ints32, Keys
from stream_engine.core.geo.sphere import lon_lat
from stream_engine.core.identity import keys_of, strings
from stream_engine.core.object_table import find_keys
from stream_engine.core.tick import Snapshot, Tick

UNITS_PER_DEGREE = 100_000
MAX_PATH_POINTS = 200_000
"""Over all paths. With many paths, each has fewer points."""
MAX_POINTS_PER_PATH = 10
MAX_VALUES = 2000
"""An attribute with more values at one time is left out."""


class Detail(NamedTuple):
    ids: bool
    paths: int


def traffic_of(snapshot: Snapshot, paths: PredictedPaths | None, detail: Detail) -> dict[str, Any]:
    shown = slice(MAX_OBJECTS)
    places = _units(lon_lat(snapshot.xyz[shown]))
    origin = places[0] if len(places) else np.zeros(2, np.int32)
    return {
        "origin": origin,
        "offsets": (places - origin).ravel(),
        "age_s": snapshot.age_s[shown].astype(np.int32),
        "ids": strings(snapshot.id[shown]) if detail.ids else None,
        "paths": _paths(snapshot.key[shown][: detail.paths], places, paths),
    }


def attributes_of(tick: Tick, rules: Attributes, detail: Detail) -> dict[str, Any]:
    """Each as its values, and every object's place among them.

    Without ids, a value that could name one object is blank, as it is in incidents.
    """
    attributes, census = {}, Census(tick, None, rules)
    for name, column in sorted(tick.snapshot[:MAX_OBJECTS].attributes.items()):
        if not detail.ids and name not in rules.candidates:
            continue
        keys, firsts, codes = np.unique(keys_of(column), return_index=True, return_inverse=True)
        is_told = np.isin(keys, keys if detail.ids else census.common_values(name))
        if is_told.any() and len(keys) <= MAX_VALUES:
            told = [value_name(name, value) for value in strings(column[firsts[is_told]])]
            number_of = {value: n for n, value in enumerate(dict.fromkeys(["", *told]))}
            numbers = np.zeros(len(keys), np.int64)
            numbers[is_told] = [number_of[value] for value in told]
            attributes[name] = {"values": list(number_of), "codes": numbers[codes]}
    return attributes


def last_seen_of(table: LastSeen, present: Keys) -> dict[str, Any]:
    rows = table.is_absent(present)
    places = np.ascontiguousarray(lon_lat(table["xyz"][rows]).round(5))
    return {"ids": strings(table["id"][rows]), "seen_s": table["seen_s"][rows], "places": places}


def _paths(keys: Keys, places: Ints32, predicted: PredictedPaths | None) -> dict[str, Any] | None:
    """Each path is a run of moves, the first of them from its object's position."""
    if not predicted:
        return None
    rows, is_predicted = find_keys(predicted.key, keys)
    objects, rows = np.flatnonzero(is_predicted), rows[is_predicted]
    horizon = predicted.path.shape[1] - 1
    count = min(horizon, MAX_POINTS_PER_PATH, MAX_PATH_POINTS // max(len(rows), 1))
    steps = np.arange(1, count + 1) * horizon // count
    points = _units(predicted.path[rows[:, None], steps])
    paths: dict[str, Any] = {
        "steps": steps,
        "object_gaps": np.diff(objects, prepend=0),
        "moves": np.diff(points, axis=1, prepend=places[objects, None]).ravel(),
        "radius_m": np.rint(predicted.radius_m[rows[:, None], steps]).astype(np.int32).ravel(),
        "percent": np.rint(100 * predicted.probability[rows, horizon]).astype(np.int32),
    }
    if predicted.routes is not None and predicted.route_probability is not None:
        # Three percentages for each path, and a run of moves for each that is not 0.
        percent = np.rint(100 * predicted.route_probability[rows]).astype(np.int32)
        path, route = np.nonzero(percent)
        points = _units(predicted.routes[rows[path, None], route[:, None], steps])
        moves = np.diff(points, axis=1, prepend=places[objects[path], None])
        paths["routes"] = {"percent": percent.ravel(), "moves": moves.ravel()}
    return paths


def _units(degrees: Floats | Floats32) -> Ints32:
    return np.rint(degrees * np.float64(UNITS_PER_DEGREE)).astype(np.int32)
