"""Maps whole columns at once: of CSV, Parquet, and the frames of the Python API."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from stream_engine.core.arrays import Ints
from stream_engine.core.errors import InputError
from stream_engine.core.rejects import Reason
from stream_engine.feeds.fields.mapping import FieldMapping, Mapper, quoted
from stream_engine.feeds.fields.paths import ROLES, Field
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.documents import Outside, RowCollector, listing
from stream_engine.feeds.formats.geometry_columns import (
    Geometries,
    geoarrow_geometries,
    plain_columns,
)
from stream_engine.feeds.formats.points import (
    AXES,
    choose_with_points,
    in_degrees,
    is_point,
    is_read,
    read_points,
    with_crs,
)
from stream_engine.feeds.limits import RecordError
from stream_engine.feeds.values.conversion import as_text, to_text
from stream_engine.feeds.values.raw import RawPings
from stream_engine.feeds.values.times import TIME_OF_DAY

BATCH_ROWS = 100_000
_SAMPLED_ROWS = 1000
_PROJECTED = re.compile(r"(?i)easting|northing")


class NoPositionsError(InputError):
    """The file is not one of positions at all, such as a README in a folder of tracks."""


def require_mapping(mapping: FieldMapping, names: Sequence[str]) -> None:
    if mapping.problem:
        has_position = mapping.fields.keys() & {"lon", "lat", "polyline"}
        if not has_position and len(axes := list(filter(_PROJECTED.search, names))) == 2:
            east, north = map(quoted, sorted(axes, key=lambda name: "northing" in name.lower()))
            raise InputError(
                f"{east} and {north} are projected coordinates. Name them and their system, as in "
                f"--set input.lon={east} --set input.lat={north} --set input.crs=EPSG:32632. That "
                "is UTM zone 32 north of the equator. South of it, zone 32 is EPSG:32732."
            )
        kind = InputError if has_position else NoPositionsError
        raise kind(f"{mapping.problem} The columns are {listing(names)}.")


def read_table(
    table: pl.LazyFrame,
    mapper: Mapper,
    findings: Findings,
    outside: Outside,
    geometries: Geometries | None = None,
    first: int = 1,
) -> Iterator[RawPings]:
    """Read typed columns, whose rows are numbered from `first`."""
    geometries = geometries or geoarrow_geometries(table.collect_schema())
    table = plain_columns(table, geometries)
    schema = table.collect_schema()
    mapping = _choose(table, mapper, geometries)
    if mapping.problem and any(kind.is_nested() for kind in schema.values()):
        rows = RowCollector(mapper, findings)  # The pings may be in lists.
        for frame in table.collect_batches(chunk_size=BATCH_ROWS // 10):
            for record in frame.iter_rows(named=True):
                rows.add(record, None, outside)
            yield rows.take()
        return
    if geometries and not mapping.fields.keys() & {"lon", "lat", "polyline"}:
        raise NoPositionsError(
            "Its geometries are not points. Save each position as a point with an id and a time, "
            "as to_point_gdf() does in MovingPandas. Areas belong in incidents.zones."
        )
    require_mapping(mapping, list(schema))
    for name, crs in geometries.items():
        if any(name + axis in mapping.names for axis in AXES):
            mapper = with_crs(mapper, crs)
    wanted = table.select(pl.nth(i) for i, name in enumerate(schema) if is_read(name, mapping))
    for frame in wanted.collect_batches(chunk_size=BATCH_ROWS):
        offsets = np.arange(first, first + len(frame))
        first += len(frame)
        yield map_frame(frame, offsets, mapping, mapper, findings, outside)


def _choose(table: pl.LazyFrame, mapper: Mapper, geometries: Geometries) -> FieldMapping:
    schema = table.collect_schema()
    names = tuple(schema)
    if not (geometries or mapper.choose(names).problem):
        return mapper.choose(names)
    points = [name for name in geometries if f"{name}.x" in schema]
    for index, (name, kind) in enumerate(schema.items()):
        if kind in (pl.Binary, pl.String) and (name in geometries or not geometries):
            column = table.select(pl.nth(index))
            column = column.drop_nulls() if name in geometries else column
            sample = column.head(_SAMPLED_ROWS).collect().to_series()
            if any(map(is_point, sample)) or (name in geometries and sample.is_empty()):
                points.append(name)
    points = [name for name in geometries if name in points] or points
    return choose_with_points(mapper, names, points, is_declared=bool(geometries))


def map_frame(
    frame: pl.DataFrame,
    offsets: Ints,
    mapping: FieldMapping,
    mapper: Mapper,
    findings: Findings,
    outside: Outside,
) -> RawPings:
    # polars would take a column named like ^a$ for a pattern.
    columns = {column.name: column.alias("") for column in frame.get_columns()}
    for point in {
        name[:-2] for name in mapping.names if name.endswith(AXES) and name not in columns
    }:
        if point in columns:
            axes = read_points(columns[point].to_list(), mapper.settings.crs)
            columns[f"{point}.x"], columns[f"{point}.y"] = map(pl.Series, axes)
    for name in set(mapping.names) - set(columns):
        columns[name] = pl.repeat(as_text(outside(name)), len(frame), dtype=pl.String, eager=True)
    if "polyline" in mapping.fields:
        rows = RowCollector(mapper, findings)
        records = pl.DataFrame(columns).iter_rows(named=True)
        for record, offset in zip(records, offsets.tolist(), strict=True):
            try:
                rows.add_flat(record, mapping, offset)
            except RecordError as error:
                rows.refuse(error, offset)
        return rows.take()
    refused: list[tuple[Reason, int]] = []
    for rule in mapping.rules:
        text = to_text(_column(columns, rule.field)).fill_null("").str.to_lowercase()
        text = text.str.replace("\xa0", " ", literal=True).str.strip_chars()
        passes = text.is_in(list(rule.values)) == rule.wanted
        if rule.reason:
            refused += [(rule.reason, offset) for offset in offsets[~passes.to_numpy()].tolist()]
        columns = {name: column.filter(passes) for name, column in columns.items()}
        offsets = offsets[passes.to_numpy()]
    findings.note_mapping(mapping, len(frame))
    ids, time, lon, lat = (_column(columns, mapping.fields.get(role, ()), role) for role in ROLES)
    attributes = {name: _column(columns, field) for name, field in mapping.attributes.items()}
    skipped = len(frame) - len(offsets) - len(refused)
    qualifiers = {kind: _column(columns, field) for kind, field in mapping.qualifiers.items()}
    notations = {mapping.notation: np.arange(len(offsets))} if any(mapping.notation) else {}
    raw = RawPings(
        ids,
        time,
        lon,
        lat,
        offsets,
        attributes,
        0,
        refused,
        skipped,
        qualifiers,
        notations,
        mapping,
    )
    return in_degrees(raw, mapper.settings.crs)


def _column(columns: dict[str, pl.Series], field: Field, role: str = "") -> pl.Series:
    options = [_joined([columns[name] for name in names], role) for names in field]
    if len(options) == 1:
        return options[0]
    chosen = pl.repeat(None, len(next(iter(columns.values()))), dtype=pl.String, eager=True)
    for option in options:
        chosen = chosen.fill_null(to_text(option).replace("", None))
    return chosen


def _joined(parts: list[pl.Series], role: str) -> pl.Series:
    if len(parts) == 1 or (role == "time" and parts[-1].dtype == pl.Datetime):
        return parts[-1]
    texts = [pl.lit(to_text(part)) for part in parts]
    if role != "time":
        return pl.select(pl.concat_str(texts, separator="/")).to_series()
    is_time_of_day = texts[-1].str.contains(TIME_OF_DAY)
    dated = pl.concat_str(texts, separator=" ")
    return pl.select(pl.when(is_time_of_day).then(dated).otherwise(texts[-1])).to_series()
