"""Subtrajectory search from Python. `stream-engine search` is built on it."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from stream_engine.api import SettingsLike, settings_of
from stream_engine.configuration import read_file
from stream_engine.core.arrays import Floats
from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra
from stream_engine.core.geo.sphere import unit_vectors
from stream_engine.core.identity import strings
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.settings.trajectory import TrajectorySettings
from stream_engine.core.times import US_PER_S
from stream_engine.core.trajectories import Trajectories
from stream_engine.feeds.fields.mapping import quoted
from stream_engine.feeds.routes import read_route
from stream_engine.feeds.trajectories import load_trajectories
from stream_engine.feeds.values.conversion import as_text
from stream_engine.search.history import History, Match, Method
from stream_engine.search.lines import evenly_spaced
from stream_engine.search.methods import AlgorithmName, MeasureName
from stream_engine.search.model import SearchModel

__all__ = ["Archive", "Match"]

PathText = str | os.PathLike[str]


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
        since_us = -np.inf if since is None else _time_us(since, self._reading)
        until_us = np.inf if until is None else _time_us(until, self._reading)
        if since_us >= until_us:
            raise InputError("since should be earlier than until.")
        found, self.notes, _ = load_trajectories(pings, self._reading, validated.trajectory)
        if objects is not None:
            named = [objects] if isinstance(objects, str | int) else objects
            wanted = {as_text(each) or str(each) for each in named}
            ids = strings(found.id)
            if missing := sorted(wanted - set(ids)):
                raise InputError(f"No ping has the id {', '.join(map(quoted, missing[:5]))}.")
            found = found.take(np.array([each in wanted for each in ids]))
        if since is not None or until is not None:
            times = found.pings.time_us
            found = found.keep_pings((times >= since_us) & (times < until_us))
        if (since, until, objects) != (None, None, None):
            self.notes.append(f"The filters keep {len(found.pings):,} pings.")
        self.history = History(found)

    def search(
        self,
        query: PathText | ArrayLike,
        *,
        top: int = 10,
        measure: MeasureName | None = None,
        algorithm: AlgorithmName = "exact",
        model: PathText | None = None,
        spacing_m: float | None = None,
    ) -> list[Match]:
        """The nearest trajectories, each with its best stretch, nearest first.

        Args:
            query: A file of pings, GPX or a GeoJSON line, or rows of `[lon, lat]`.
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


def read_query(
    query: PathText | ArrayLike, reading: InputSettings, spacing_m: float | None
) -> Floats:
    """As unit vectors."""
    if isinstance(query, str | os.PathLike):
        line = _line_in(Path(query), reading)
    else:
        try:
            rows = np.array(query, np.float64)
        except (TypeError, ValueError):
            rows = np.empty(0)
        if rows.ndim != 2 or rows.shape[1] != 2 or not (np.abs(rows) <= (180, 90)).all():
            raise InputError("A query should be a path, or rows of [longitude, latitude].")
        line = unit_vectors(rows[:, 0].copy(), rows[:, 1].copy())
    if spacing_m is None:
        return line
    if not 0 < spacing_m < np.inf:
        raise InputError("The spacing should be more than 0 metres.")
    return evenly_spaced(line, spacing_m)


def _line_in(path: Path, reading: InputSettings) -> Floats:
    pings = read_route(path, reading.model_copy(update={"attributes": ()}))
    if len(ids := strings(np.unique(pings.id))) > 1:
        raise InputError(
            f"A query is one line, but {path} has {len(ids):,}, "
            f"such as {quoted(ids[0])} and {quoted(ids[1])}."
        )
    if pings.time_us[-1] > pings.time_us[0]:
        pings = Trajectories.of(pings, TrajectorySettings()).pings
    return unit_vectors(pings.lon, pings.lat)


def _time_us(given: datetime | str, reading: InputSettings) -> int:
    try:
        time = datetime.fromisoformat(str(given))
    except ValueError:
        raise InputError(f"{quoted(str(given))} should be a time like 2024-05-20T18:00Z.") from None
    if time.tzinfo is None:
        time = time.replace(tzinfo=ZoneInfo(reading.timezone) if reading.timezone else UTC)
    return round(time.timestamp() * US_PER_S)
