"""Subtrajectory search from Python. `stream-engine search` is built on it."""

import json
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from stream_engine.api import SettingsLike, settings_of
from stream_engine.configuration import read_file
from stream_engine.core.arrays import Floats
from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra
from stream_engine.core.geo.projection import WGS84
from stream_engine.core.geo.sphere import unit_vectors
from stream_engine.core.identity import strings
from stream_engine.core.pings import Pings
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.settings.trajectory import TrajectorySettings
from stream_engine.core.trajectories import Trajectories
from stream_engine.feeds.fields.mapping import quoted
from stream_engine.feeds.routes import read_positions, read_route
from stream_engine.feeds.span import span_us
from stream_engine.feeds.trajectories import load_trajectories
from stream_engine.feeds.values.conversion import as_text
from stream_engine.search.history import History, Match, Method
from stream_engine.search.lines import evenly_spaced
from stream_engine.search.methods import AlgorithmName, MeasureName
from stream_engine.search.model import SearchModel

__all__ = ["Archive", "Match"]

PathText = str | os.PathLike[str]

_QUERY_KINDS = (
    "A query should be a path, a line, a Match, a frame with columns such as lon and lat, or rows "
    "of [longitude, latitude] in degrees."
)


class Archive:
    """Trajectories, read once and searched any number of times.

    Args:
        pings: A table or paths, as `replay` takes them.
        settings: Sections as nested dicts, or the path of a settings file.
        since: Leave out earlier pings. A time with no zone is in `input.timezone`, or else UTC.
        until: Leave out the pings from this time on.
        objects: Keep only these ids.
    """

    def __init__(
        self,
        pings: object,
        settings: SettingsLike = None,
        *,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        objects: str | int | Iterable[object] | None = None,
    ) -> None:
        validated = settings_of(settings)
        self._reading = validated.input
        since_us, until_us = span_us(since, until, self._reading)
        found, self.notes, _ = load_trajectories(pings, self._reading, validated.trajectory)
        if objects is not None:
            named = [objects] if isinstance(objects, str | int | np.integer) else objects
            wanted = {as_text(each) or str(each) for each in named}
            ids = strings(found.id)
            if missing := sorted(wanted - set(ids)):
                raise InputError(f"No ping has the id {', '.join(map(quoted, missing[:5]))}.")
            found = found.take(np.array([each in wanted for each in ids]))
        if since is not None or until is not None:
            times = found.pings.time_us
            found = found.keep_pings((times >= since_us) & (times < until_us))
        if any(each is not None for each in (since, until, objects)):
            self.notes.append(f"The filters keep {len(found.pings):,} pings.")
        self.history = History(found)

    def search(
        self,
        query: object,
        *,
        top: int = 10,
        measure: MeasureName | None = None,
        algorithm: AlgorithmName = "exact",
        model: PathText | None = None,
        spacing_m: float | None = None,
    ) -> list[Match]:
        """The nearest trajectories, each with its best stretch, nearest first.

        Args:
            query: A file or a frame of one line's points, a shapely, GeoJSON or GeoPandas line,
                a `Match`, or rows of `[lon, lat]`.
            measure: By default the model's, or else `dtw`.
            algorithm: All but `exact` and `exacts` are approximate.
            model: A file from `stream-engine train-search`.
            spacing_m: Replace the query's points by points this far apart along it.
        """
        method = Method.choose(measure, algorithm, None if model is None else read_model(model))
        return self.history.nearest(read_query(query, self._reading, spacing_m), method, top)


def read_model(path: PathText) -> SearchModel:
    model = SearchModel.read(read_file(path))
    if model.encoder:
        require_extra("learn", "t2vec", "scipy")
    return model


def read_query(query: object, reading: InputSettings, spacing_m: float | None) -> Floats:
    """As unit vectors."""
    reading = reading.model_copy(update={"attributes": ()})
    if isinstance(query, str | os.PathLike):
        line = _line_of(read_route(Path(query), reading), str(query))
    elif isinstance(query, Match):
        line = _line_of_rows(query.points)
    elif (shape := _shape_of(query)) is not None:
        line = _line_of_rows(shapely.get_coordinates(shape))
    elif (pings := read_positions(query, reading)) is not None:
        line = _line_of(pings, "the frame")
    else:
        line = _line_of_rows(query)
    if spacing_m is None:
        return line
    if not 0 < spacing_m < np.inf:
        raise InputError("The spacing should be more than 0 metres.")
    return evenly_spaced(line, spacing_m)


def _shape_of(query: Any) -> Any:
    """The one line in a shapely, GeoJSON or GeoPandas object. None for any other query, and for a
    GeoDataFrame of points, which are pings."""
    if hasattr(query, "to_crs") and hasattr(query, "geom_type"):
        if hasattr(query, "columns") and (query.geom_type == "Point").any():
            return None
        shapes = list((query.to_crs(WGS84) if query.crs else query).geometry)
    elif isinstance(query, shapely.Geometry):
        shapes = [query]
    elif isinstance(document := getattr(query, "__geo_interface__", query), Mapping):
        shape = shapely.from_geojson(json.dumps(document, default=list), on_invalid="ignore")
        shapes = list(shape.geoms) if isinstance(shape, shapely.GeometryCollection) else [shape]
    else:
        return None
    dimensions = set(shapely.get_dimensions(shapes).tolist())
    if dimensions == {1} and len(shapes) > 1:
        raise InputError(f"A query is one line, but this has {len(shapes):,}.")
    if dimensions not in ({0}, {1}):
        raise InputError(_QUERY_KINDS)
    return shapely.GeometryCollection(shapes)


def _line_of_rows(query: object) -> Floats:
    try:
        rows = np.array(query, np.float64)
    except (TypeError, ValueError):
        rows = np.empty(0)
    if rows.ndim != 2 or rows.shape[1] != 2 or not (np.abs(rows) <= (180, 90)).all():
        raise InputError(_QUERY_KINDS)
    return unit_vectors(rows[:, 0].copy(), rows[:, 1].copy())


def _line_of(pings: Pings, name: str) -> Floats:
    if len(ids := strings(np.unique(pings.id))) > 1:
        raise InputError(
            f"A query is one line, but {name} has {len(ids):,}, "
            f"such as {quoted(ids[0])} and {quoted(ids[1])}."
        )
    if pings.time_us[-1] > pings.time_us[0]:
        pings = Trajectories.of(pings, TrajectorySettings()).pings
    return unit_vectors(pings.lon, pings.lat)
