"""The columns that GeoParquet, Parquet and GeoArrow declare to be geometry, and their systems."""

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from stream_engine.core.errors import InputError
from stream_engine.core.geo.projection import WGS84

Geometries = Mapping[str, str | None]
"""The reference system of each column, if it is stated. The main column comes first."""


def geoparquet_geometries(metadata: str | bytes | None) -> Geometries:
    """From the value of the file's key `geo`."""
    try:
        geo = json.loads(metadata or '{"columns": {}}')
        names = sorted(geo["columns"], key=lambda name: name != geo.get("primary_column"))
        return {name: crs_text(geo["columns"][name].get("crs", WGS84)) for name in names}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError("Its GeoParquet metadata is broken.") from None


def geoarrow_geometries(schema: pl.Schema) -> Geometries:
    found = {}
    for name, kind in sorted(schema.items(), key=lambda item: item[0] != "geometry"):
        if isinstance(kind, pl.Extension) and kind.ext_name().startswith("geoarrow."):
            try:
                found[name] = crs_text(json.loads(kind.ext_metadata() or "{}").get("crs"))
            except (ValueError, AttributeError, RecursionError):
                raise InputError("Its GeoArrow metadata is broken.") from None
    return found


def as_geoarrow(wkb: pl.Series, crs: object) -> pl.Series:
    return wkb.ext.to(pl.Extension("geoarrow.wkb", pl.Binary, json.dumps({"crs": crs})))


def crs_text(crs: Any) -> str | None:
    """From PROJJSON, Parquet's `srid:4326`, or anything that PROJ reads."""
    match crs:
        case None | "" | "srid:0":
            return None
        case {"id": {"authority": authority, "code": code}}:
            return f"{authority}:{code}"
        case str() if crs.startswith("srid:"):
            return crs.replace("srid", "EPSG")
    return crs if isinstance(crs, str) else json.dumps(crs)


def plain_columns(table: pl.LazyFrame, geometries: Geometries) -> pl.LazyFrame:
    """Without extension types or structs. A GeoArrow point becomes `NAME.x` and `NAME.y`."""
    for index, (name, kind) in enumerate(table.collect_schema().items()):
        column = pl.nth(index)
        if isinstance(kind, pl.Extension):
            table = table.with_columns(column.ext.storage())
        if name in geometries and table.collect_schema()[name] == pl.Array:
            table = table.with_columns(
                pl.struct(x=column.arr.get(0), y=column.arr.get(1)).alias(name)
            )
    while structs := [n for n, kind in table.collect_schema().items() if kind == pl.Struct]:
        table = table.unnest(structs, separator=".")
    return table
