"""How pings are read. `docs/reference/feeds.md` explains each setting."""

import io
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    SecretStr,
    field_validator,
    model_validator,
)

from stream_engine.core.errors import InputError
from stream_engine.core.geo.projection import is_wgs84, transformer
from stream_engine.core.settings.base import AttachedFile, Section, TextList, TimeZone
from stream_engine.core.settings.snapshots import ClusterSettings

TIME_FORMATS = ("s", "ms", "us", "ns", "excel", "day_first", "month_first")
MAX_FLEET_BYTES = 128
NOT_IN_A_FLEET_NAME = "[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffd]"
"""Control characters, line breaks, and the mark of text that was not Unicode."""
ONE_FLEET = "@only_fleet"
"""In place of a path: all pings are of `input.only_fleet`."""


def _check_fleet_name(name: str) -> str:
    name = name.strip()
    if not 0 < len(name.encode()) <= MAX_FLEET_BYTES or re.search(NOT_IN_A_FLEET_NAME, name):
        raise ValueError(f"should be a fleet's name: one line of up to {MAX_FLEET_BYTES} bytes")
    return name


FleetName = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_check_fleet_name)]

_Box = Annotated[
    tuple[float, float, float, float],
    BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value),
]


class InputSettings(Section):
    section = "input"
    format: str | None = None
    encoding: str | None = None
    columns: TextList = ()
    layer: str | None = None
    records: str | None = None
    id: str | None = None
    id_pattern: str | None = None
    fleet: str | None = None
    only_fleet: FleetName | None = None
    time: str | None = None
    lon: str | None = None
    lat: str | None = None
    crs: str | None = Field(default=None, coerce_numbers_to_str=True)
    position_format: Literal["degrees_minutes", "e5", "e6", "e7", "semicircles", "0_360"] | None = (
        None
    )
    valid: str | None = None
    accuracy: str | None = None
    polyline: str | None = None
    step_s: float | None = Field(default=None, gt=0, le=86_400)
    attributes: TextList = ()
    time_format: str | None = None
    timezone: TimeZone | None = None
    area: _Box | None = None
    registry_url: str | None = Field(default=None, pattern=r"^https?://[^@\s]+$")
    registry_user: str | None = None
    registry_password: SecretStr | None = None
    registry_password_file: AttachedFile | None = None
    lateness_s: float | None = Field(default=None, ge=0)
    idle_s: float = Field(default=150, gt=0)
    max_speed_m_s: float = Field(default=350, ge=0)
    max_objects: int = Field(default=10_000_000, ge=1)
    _cluster_radius_m: float = PrivateAttr(ClusterSettings().radius_m)

    @property
    def cluster_radius_m(self) -> float:
        """A fix that states a coarser accuracy is rejected."""
        return self._cluster_radius_m

    def with_cluster_radius(self, radius_m: float) -> Self:
        copy = self.model_copy()
        copy._cluster_radius_m = radius_m
        return copy

    @property
    def fleet_path(self) -> str:
        """Empty if no field names the fleet."""
        return "" if self.fleet == ONE_FLEET else self.fleet or ""

    @model_validator(mode="before")
    @classmethod
    def _name_the_fleet(cls, values: Any) -> Any:
        """So that `fleet` is set whenever pings and events have one."""
        if not isinstance(values, dict):
            return values
        only = None if values.get("only_fleet") == "" else values.get("only_fleet")
        path = None if values.get("fleet") == ONE_FLEET else values.get("fleet")
        if only is None and not values.keys() & {"fleet", "only_fleet"}:
            return values
        return values | {"fleet": path or (None if only is None else ONE_FLEET), "only_fleet": only}

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), name or "utf-8")
        except LookupError:
            raise ValueError("should name an encoding, such as cp1252") from None
        return name

    @field_validator("crs")
    @classmethod
    def _check_crs(cls, crs: str | None) -> str | None:
        crs = f"EPSG:{crs}" if crs and crs.isdigit() else crs or None
        try:
            if crs and not is_wgs84(crs):
                transformer(crs)
        except InputError as error:
            raise ValueError(str(error)) from None
        return crs

    @field_validator("id_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            if pattern is not None and not re.compile(pattern).groups:
                raise ValueError("should have a (group) around the id")
        except re.error as error:
            raise ValueError(f"should be a regular expression: {error}") from None
        return pattern

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, name: str | None) -> str | None:
        if name is not None and name not in TIME_FORMATS and "%" not in name:
            raise ValueError(f"should be {', '.join(TIME_FORMATS)} or like %d/%m/%Y %H:%M")
        return name

    @field_validator("area")
    @classmethod
    def _check_area(cls, box: _Box | None) -> _Box | None:
        if box and not (max(abs(box[0]), abs(box[2])) <= 180 and -90 <= box[1] < box[3] <= 90):
            raise ValueError("should be west,south,east,north in degrees")
        return box
