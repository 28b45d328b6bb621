"""Reads Parquet and GeoParquet."""

import json
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra
from stream_engine.core.geo.projection import WGS84
from stream_engine.feeds.fields.mapping import Mapper
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.documents import Outside
from stream_engine.feeds.formats.frames import BATCH_ROWS, read_table
from stream_engine.feeds.formats.geometry_columns import crs_text, geoparquet_geometries
from stream_engine.feeds.values.raw import RawPings


def read_parquet(
    path: Path, mapper: Mapper, findings: Findings, outside: Outside
) -> Iterator[RawPings]:
    try:
        geo = pl.read_parquet_metadata(path).get("geo")
    except pl.exceptions.ComputeError as error:
        if "LogicalType" not in str(error):
            raise
        return _read_with_arrow(path, mapper, findings, outside)
    table = pl.scan_parquet(path, glob=False)
    return read_table(table, mapper, findings, outside, geoparquet_geometries(geo))


def _read_with_arrow(
    path: Path, mapper: Mapper, findings: Findings, outside: Outside
) -> Iterator[RawPings]:
    """polars opens no file with a column of Parquet's own types Geometry and Geography."""
    require_extra("geo", "Parquet's type Geometry", "pyarrow")
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            keys = {k.decode(): v.decode() for k, v in (file.metadata.metadata or {}).items()}
            geometries = dict(geoparquet_geometries(keys.get("geo")))
            for column in file.schema:
                if column.logical_type.type in ("GEOMETRY", "GEOGRAPHY"):
                    crs = json.loads(column.logical_type.to_json()).get("crs") or WGS84
                    if isinstance(crs, str) and crs.startswith("projjson:"):
                        crs = keys.get(crs.partition(":")[2], crs)
                    geometries.setdefault(column.path, crs_text(crs))
            first = 1
            for batch in file.iter_batches(BATCH_ROWS):
                table = pl.DataFrame(batch).lazy()
                yield from read_table(table, mapper, findings, outside, geometries, first)
                first += len(batch)
    except (pyarrow.ArrowException, ValueError) as error:
        raise InputError(f"The Parquet is broken: {str(error).splitlines()[0]}") from None
