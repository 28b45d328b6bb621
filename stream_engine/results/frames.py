"""Turns polars tables into those of pandas and GeoPandas, with no need of pyarrow."""

from typing import Any

import polars as pl
import shapely

from stream_engine.core.geo.projection import WGS84


def to_pandas(table: pl.DataFrame) -> Any:
    """Its geometries are shapely's."""
    import pandas  # type: ignore[import-untyped]

    def converted(column: pl.Series) -> Any:
        if column.name == "geometry":
            return shapely.from_wkb(column.to_numpy())
        if column.dtype == pl.Datetime:
            return pandas.to_datetime(column.to_numpy(), utc=True)
        if column.dtype.is_nested():
            return pandas.Series(column.to_list(), dtype=object)
        return column.to_numpy()

    return pandas.DataFrame({column.name: converted(column) for column in table})


def to_geopandas(table: pl.DataFrame) -> Any:
    import geopandas  # type: ignore[import-untyped]

    return geopandas.GeoDataFrame(to_pandas(table), geometry="geometry", crs=WGS84)


def of_same_kind(table: pl.DataFrame, pings: object) -> Any:
    """In the library that the pings came from, or else in polars."""
    is_geographic = hasattr(pings, "to_crs") or hasattr(pings, "to_point_gdf")
    if is_geographic and "geometry" in table:
        return to_geopandas(table)
    return to_pandas(table) if is_geographic or hasattr(pings, "iloc") else table
