"""Converts the Python API's tables to polars. Those of pandas need no pyarrow."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from stream_engine.core.settings.input import InputSettings
from stream_engine.feeds.fields.mapping import Mapper
from stream_engine.feeds.fields.paths import ROLES, path_of
from stream_engine.feeds.formats.geometry_columns import as_geoarrow
from stream_engine.feeds.formats.points import is_point
from stream_engine.feeds.formats.tables import distinct_names
from stream_engine.feeds.object_ids import MAX_SAMPLE_PINGS
from stream_engine.feeds.values.conversion import text_column, to_text
from stream_engine.feeds.values.marks import are_missing

Table = Callable[[Mapper], pl.LazyFrame]
"""Gives at least the columns that the mapper reads."""

_TIME = "trajectory time"


def as_table(pings: Any, settings: InputSettings) -> tuple[Table, InputSettings] | None:
    """None unless it is a table. A MovingPandas object adds its id and time to the settings."""
    if hasattr(pings, "to_point_gdf"):
        trajectories = getattr(pings, "trajectories", [pings])
        if not trajectories:
            return as_table(pl.LazyFrame(schema=ROLES), settings)
        id_name, pings = pings.get_traj_id_col(), _points_of(trajectories)
        own = {"id": settings.id or id_name, "time": settings.time or _TIME}
        settings = settings.model_copy(update=own)
    if hasattr(pings, "iloc") and hasattr(pings, "columns"):
        return partial(_from_pandas, pings), settings
    if not isinstance(pings, pl.DataFrame | pl.LazyFrame):
        if not (hasattr(pings, "__arrow_c_stream__") or hasattr(pings, "__arrow_c_array__")):
            return None
        pings = pl.DataFrame(pings)
    return lambda _mapper: pings.lazy(), settings


def _points_of(trajectories: Any) -> Any:
    import pandas  # type: ignore[import-untyped]

    # MovingPandas keeps the clock's reading and puts the zone aside.
    frames = [each.to_point_gdf(return_orig_tz=True) for each in trajectories]
    frames = [each.tz_convert("UTC") if each.index.tz else each for each in frames]
    points = pandas.concat(frames)
    return points.assign(**{_TIME: points.index})


def _from_pandas(frame: Any, mapper: Mapper) -> pl.LazyFrame:
    """An index of times, or a named one, is a column. Only what will be read is converted."""
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    names = distinct_names([str(name) for name in frame.columns])
    if frame.index.dtype.kind == "M" and "time" not in mapper.choose(names).fields:
        frame, names = frame.reset_index(names="timestamp"), ("timestamp", *names)
    mapping = mapper.choose(names)
    wanted = set(mapping.names)
    if mapping.is_id_guessed and (name := path_of(mapping.fields.get("id", ()))) in names:
        ids = to_text(_column(frame.iloc[:MAX_SAMPLE_PINGS, names.index(name)]))
        if not 1 < ids.n_unique() < len(ids) / 2 or are_missing(ids).mean() > 0.5:
            wanted.update(mapping.other_names)  # One of them may be the true id.
    geometry = getattr(frame, "active_geometry_name", None)
    unread = pl.repeat(None, len(frame), eager=True)
    columns = {}
    for index, name in enumerate(names):
        column = frame.iloc[:, index]
        if geometry is not None and name == str(geometry):
            crs = frame.crs and frame.crs.to_json_dict()
            columns[name] = as_geoarrow(_wkb(column), crs)
        elif name in wanted or (mapping.problem and geometry is None):
            columns[name] = _column(column)  # With no position so far, any may hold points.
        else:
            columns[name] = unread
    return pl.LazyFrame(columns)


def _wkb(column: Any) -> pl.Series:
    import shapely

    shapes = column.to_numpy(object, copy=True)
    shapes[~shapely.is_geometry(shapes)] = None
    return pl.Series(shapely.to_wkb(shapes).tolist(), dtype=pl.Binary)


def _column(column: Any) -> pl.Series:
    if column.dtype.kind == "M":
        zone = None if column.dt.tz is None else "UTC"
        naive = column.dt.tz_convert(None) if zone else column
        return pl.Series(naive.to_numpy("datetime64[us]")).dt.replace_time_zone(zone)
    if column.dtype.kind in "iuf" and not column.hasnans:
        return pl.Series(column.to_numpy())
    values = column.astype(object).where(column.notna(), None).tolist()
    first = next((value for value in values if value is not None), None)
    if hasattr(first, "geom_type"):
        return _wkb(column)
    if is_point(first) and isinstance(first, bytes):
        return pl.Series(values, dtype=pl.Binary, strict=False)
    is_polyline = any(isinstance(value, list) for value in values[:100])
    return pl.Series(values, dtype=pl.Object) if is_polyline else text_column(values)
