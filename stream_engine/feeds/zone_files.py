"""Turns any file of zones into GeoJSON in degrees, which is all that the core reads."""

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, AnyStr

import numpy as np
import orjson
import polars as pl
import shapely

from stream_engine.core.errors import InputError
from stream_engine.core.geo.geojson import MAX_GEOJSON_BYTES, read_features
from stream_engine.core.geo.projection import is_wgs84, project
from stream_engine.core.settings.base import FileContent
from stream_engine.core.temporary import scratch_folder
from stream_engine.feeds.formats.gdal import Layer, save_layers
from stream_engine.feeds.formats.geometry_columns import geoparquet_geometries, plain_columns
from stream_engine.feeds.formats.listing import find_sources
from stream_engine.feeds.formats.recognition import naming_the_file
from stream_engine.feeds.formats.sources import Source
from stream_engine.feeds.formats.table_text import separator_for
from stream_engine.feeds.values.conversion import NOT_TEXT

STOP_RADIUS_M = 100
"""Of a GTFS stop, unless its row has a `radius_m`."""
MAX_ZONES = 500_000

_PROPERTIES = ("mute", "capacity", "arrivals", "max_stay_s", "schedule", "radius_m", "fleet")
_STOPS_FILE = "stops.txt"
_STOP_LAT = re.compile(r"(?i)stop.lat")

_Feature = dict[str, Any]


def as_geojson(
    path: str | os.PathLike[str], read_file: Callable[[Any], FileContent]
) -> FileContent:
    """GeoJSON in degrees keeps its bytes, since saved state knows the zones by their hash."""
    full = Path(os.path.expanduser(path))  # noqa: PTH111, as pathlib's can raise
    content = None
    if not (full.is_dir() or (full.is_file() and _is_converted(full))):
        content = _geojson_in_degrees(read_file(path))
    return FileContent(os.fspath(path), _converted(full) if content is None else content)


def _is_converted(path: Path) -> bool:
    if path.suffix.lower() in (".json", ".geojson") or not os.access(path, os.R_OK):
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return not stream.read(4096).lstrip().startswith("{")


def _converted(path: Path) -> bytes:
    """From a GIS file, GTFS's `stops.txt`, or a folder or ZIP archive that holds either."""
    with scratch_folder() as scratch:
        sources, _ = find_sources([path], None, scratch)
        stops = [source for source in sources if source.path.name.lower() == _STOPS_FILE]
        if not stops and len(sources) > 1:  # Beside the data, there is often a README.
            sources = [each for each in sources if each.suffix not in ("", ".txt", ".xml")]
        features: list[_Feature] = []
        for source in stops or sources:
            with naming_the_file(source):
                features += _features(source)
                _check_count(len(features))
    if not features:
        raise InputError(f"{path} holds no zones.")
    return _collection(features)


def _geojson_in_degrees(file: FileContent) -> bytes | None:
    """None for the other kinds of JSON that GDAL reads. What is broken is left to the core."""
    try:
        document = orjson.loads(file.content[: MAX_GEOJSON_BYTES + 1].decode("utf-8-sig"))
    except ValueError:
        return file.content
    match document:
        case {"type": "Topology"} | {"geometryType": _} | {"coordRefSys": _}:
            return None
        case {"crs": {"properties": {"name": str(crs)}}} if not is_wgs84(crs):
            features = document.get("features", [document])
            try:
                texts = [orjson.dumps(feature["geometry"]) for feature in features]
            except (TypeError, KeyError):
                raise InputError(f"{file.path} is not a GeoJSON FeatureCollection.") from None
            shapes = _in_degrees(shapely.from_geojson(texts, "ignore"), crs)
            return _collection([f | {"geometry": s} for f, s in zip(features, shapes, strict=True)])
    return file.content


def _features(source: Source) -> Iterator[_Feature]:
    if source.suffix in (".txt", ".csv"):
        with source.open_text() as stream:
            start = stream.read(4096)
        if _STOP_LAT.search(start) or source.path.name.lower() == _STOPS_FILE:
            yield from _stops(source)
            return
    if source.suffix in (".json", ".geojson"):
        file = FileContent(str(source.path), _whole(source.open()))
        if content := _geojson_in_degrees(file):
            yield from read_features(FileContent(file.path, content))
            return
    with source.as_file() as (path, folder):
        if source.start.startswith(b"PAR1"):
            declared = geoparquet_geometries(pl.read_parquet_metadata(path).get("geo"))
            layers = [Layer(path, *column) for column in declared.items()][:1]
        else:
            layers = [each for each in save_layers(path, folder).values() if each and each.geometry]
        if not layers:
            raise InputError("It has no geometry. A table needs a column wkt, or lon and lat.")
        for layer in layers:
            table = plain_columns(pl.scan_parquet(layer.path, glob=False), {})
            if len(layers) == 1 or _holds_zones(table, layer):
                yield from _layer_features(table, layer)


def _holds_zones(table: pl.LazyFrame, layer: Layer) -> bool:
    """Other layers of the file may be roads or pings."""
    has_radius = "radius_m" in map(str.lower, table.collect_schema())
    return has_radius or bool((shapely.get_dimensions(_shapes(table.head(1000), layer)) == 2).any())


def _layer_features(table: pl.LazyFrame, layer: Layer) -> Iterator[_Feature]:
    _check_count(table.select(pl.len()).collect().item())
    names = [n for n in table.collect_schema() if n.strip().lower() in ("name", *_PROPERTIES)]
    columns = table.select(names).collect().to_dict(as_series=False)
    for row, shape in enumerate(_in_degrees(_shapes(table, layer), layer.crs)):
        yield _feature(shape, {name: values[row] for name, values in columns.items()})


def _shapes(table: pl.LazyFrame, layer: Layer) -> Any:
    if table.collect_schema().get(layer.geometry or "") != pl.Binary:
        raise InputError("Its geometry is not stored as WKB. Save it as a GeoPackage.")
    wkb = table.select(pl.nth(table.collect_schema().names().index(layer.geometry or "")))
    if (wkb.select(pl.first().bin.size().sum()).collect().item() or 0) > MAX_GEOJSON_BYTES:
        raise InputError(f"Its shapes take over {MAX_GEOJSON_BYTES >> 20} MiB.")
    try:
        return shapely.from_wkb(np.array(wkb.collect().to_series().to_list(), object), "ignore")
    except NotImplementedError:
        raise InputError("It has curved shapes. Save them as plain polygons.") from None


def _in_degrees(shapes: Any, crs: str | None) -> list[Any]:
    """Also undoes the wrapping of one shape in a collection, which KML and ogr2ogr often add."""
    is_single = shapely.get_num_geometries(shapes) == 1
    shapes = np.where(is_single, shapely.get_geometry(shapes, 0), shapes)
    shapes = shapely.transform(shapes, lambda x, y: project(x, y, crs, None), interleaved=False)
    return [getattr(shape, "__geo_interface__", None) for shape in shapes]


def _stops(source: Source) -> Iterator[_Feature]:
    """Stops and platforms, but not stations or their entrances. A name that repeats, as on two
    sides of a street, gets the stop's id."""
    text = _whole(source.open_text())
    if NOT_TEXT in text or "\0" in text:
        raise InputError("It is not in UTF-8, as GTFS must be. Save it as UTF-8.")
    lines = text.split("\n")
    first = next((number for number, line in enumerate(lines) if _STOP_LAT.search(line)), 0)
    separator = (separator_for(lines[first : first + 1], 3) or ",")[0]
    reader = csv.reader(
        (f"{x}\n" for x in lines[first:]), delimiter=separator, skipinitialspace=True
    )
    names = [re.sub(r"\W", "_", name.strip().lower()) for name in next(reader)]
    rows: dict[int, dict[str, str]] = {}
    for cells in reader:
        row = dict(zip(names, map(str.strip, cells), strict=False))
        if any(row.values()) and row.get("location_type", "") in ("", "0"):
            rows[first + reader.line_num] = row
    uses = Counter(row.get("stop_name") for row in rows.values())
    for line, row in rows.items():
        name, stop_id = row.get("stop_name"), row.get("stop_id", "")
        try:
            position = [float(row[key].replace(",", ".")) for key in ("stop_lon", "stop_lat")]
        except (KeyError, ValueError):
            raise InputError(f"Line {line} has no stop_lon and stop_lat in degrees.") from None
        properties = {
            "name": f"{name} ({stop_id})" if name and uses[name] > 1 else name or stop_id,
            "arrivals": True,
            "radius_m": STOP_RADIUS_M,
            **{key: row[key] for key in _PROPERTIES if row.get(key)},
        }
        yield _feature({"type": "Point", "coordinates": position}, properties)


def _whole(stream: IO[AnyStr]) -> AnyStr:
    with stream:
        content = stream.read(MAX_GEOJSON_BYTES + 1)
    if len(content) > MAX_GEOJSON_BYTES:
        raise InputError(f"It is over {MAX_GEOJSON_BYTES >> 20} MiB.")
    return content


def _check_count(zones: int) -> None:
    if zones > MAX_ZONES:
        raise InputError(f"There are over {MAX_ZONES:,} zones.")


def _feature(geometry: Any, properties: dict[str, Any]) -> _Feature:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _collection(features: list[_Feature]) -> bytes:
    return orjson.dumps({"type": "FeatureCollection", "features": features}, default=str)
