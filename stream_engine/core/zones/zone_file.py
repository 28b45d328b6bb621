"""Reads zones from GeoJSON."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from stream_engine.core.arrays import Floats
from stream_engine.core.errors import InputError
from stream_engine.core.geo.geojson import read_features
from stream_engine.core.geo.sphere import EARTH_RADIUS_M
from stream_engine.core.settings.base import FileContent
from stream_engine.core.zones.lookup import Circle, Zone
from stream_engine.core.zones.schedule import parse_schedule

MAX_NAME_LENGTH = 200
_CIRCLE_SIDES = 64


class _Properties(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    """Any others are the user's own."""

    name: Annotated[str, Field(max_length=MAX_NAME_LENGTH)] | None = None
    mute: bool = False
    capacity: Annotated[int, Field(ge=0, le=10**9)] | None = None
    arrivals: bool = False
    max_stay_s: Annotated[float, Field(gt=0, le=10**9)] | None = None
    schedule: Annotated[str, Field(max_length=10_000)] = ""
    radius_m: Annotated[float, Field(gt=0, le=100_000)] | None = None


def read_zones(file: FileContent, *, has_timezone: bool) -> list[Zone]:
    zones = []
    for number, feature in enumerate(read_features(file), 1):
        try:
            zones.append(parse_zone(feature))
            if zones[-1].schedule and not has_timezone:
                raise ValueError("its schedule is in local time, so set incidents.timezone")
        except ValueError as error:
            raise InputError(f"Zone {number} of {file.path}: {error}.") from None
    return zones


def parse_zone(feature: Any) -> Zone:
    """Its `ValueError` says what is wrong with the feature."""
    if not isinstance(feature, dict) or not isinstance(feature.get("properties") or {}, dict):
        raise ValueError("it is not a GeoJSON Feature")
    try:
        properties = _Properties.model_validate(feature.get("properties") or {})
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{problem['loc'][0]} {problem['msg'].split(' ', 1)[1]}") from None
    try:
        schedule = parse_schedule(properties.schedule)
    except ValueError as error:
        raise ValueError(f"schedule: {error}") from None
    if properties.arrivals and not properties.name:
        raise ValueError("it asks for arrivals, so it needs a name")
    if not (properties.name or properties.mute or properties.capacity is not None):
        raise ValueError("it has none of the properties name, mute and capacity")
    circle = _circle(feature.get("geometry"), properties.radius_m)
    return Zone(
        properties.name or None,
        properties.mute,
        properties.capacity,
        schedule,
        _polygons_around(circle) if circle else _polygons(feature.get("geometry")),
        properties.arrivals,
        properties.max_stay_s,
        circle,
    )


def _circle(geometry: Any, radius_m: float | None) -> Circle | None:
    match geometry:
        case {"type": "Point", "coordinates": position} if radius_m:
            lon, lat = _positions([position])[0].tolist()
            return Circle(lon, lat, radius_m)
    return None


def _polygons(geometry: Any) -> list[list[Floats]]:
    match geometry:
        case {"type": "Polygon", "coordinates": [_, *_] as rings}:
            return [[_ring(ring) for ring in rings]]
        case {"type": "MultiPolygon", "coordinates": [_, *_] as parts}:
            singles = ({"type": "Polygon", "coordinates": rings} for rings in parts)
            return [_polygons(single)[0] for single in singles]
    raise ValueError("it should be a Polygon, a MultiPolygon, or a Point with a radius_m property")


def _positions(positions: Any) -> Floats:
    try:
        points = np.array([position[:2] for position in positions], np.float64)
        points = points.reshape(len(positions), 2)
    except (TypeError, ValueError, KeyError):
        raise ValueError("its coordinates are not lists of [lon, lat]") from None
    if not (np.abs(points) <= (180, 90)).all():
        raise ValueError("its coordinates are not [lon, lat] in degrees; export it as EPSG:4326")
    return points


def _ring(positions: Any) -> Floats:
    points = _positions(positions)
    if len(points) < 3:
        raise ValueError("a ring has fewer than three points")
    ring = np.vstack((points, points[0]))
    steps = np.abs(np.diff(ring[:, 0]))
    if ((steps > 180) & (steps < 360)).any():
        raise ValueError("an edge spans over 180 degrees; cut the shape at the antimeridian")
    return ring


def _polygons_around(circle: Circle) -> list[list[Floats]]:
    center, radius_m = np.array(circle[:2]), circle.radius_m
    angles = 2 * np.pi * (np.arange(_CIRCLE_SIDES + 1) % _CIRCLE_SIDES) / _CIRCLE_SIDES
    around = np.column_stack((np.cos(angles) / np.cos(np.radians(center[1])), np.sin(angles)))
    ring = center + np.degrees(radius_m / EARTH_RADIUS_M) * around
    if np.abs(ring[:, 0]).max() <= 180:
        return [[ring]]
    return [[ring], [ring - (np.copysign(360, center[0]), 0)]]
