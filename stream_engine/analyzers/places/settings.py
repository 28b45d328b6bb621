"""Stops and visits."""

from pydantic import Field

from stream_engine.core.settings.base import Section
from stream_engine.core.settings.snapshots import MAX_DISTANCE_M, MAX_DURATION_S


class StopSettings(Section):
    section = "stop"
    enabled: bool = True
    radius_m: float = Field(default=100, ge=0, le=MAX_DISTANCE_M)
    min_s: float = Field(default=600, ge=0, le=MAX_DURATION_S)
    max_gap_s: float = Field(default=86_400, ge=0, le=MAX_DURATION_S)


class VisitSettings(Section):
    section = "visit"
    margin_m: float = Field(default=25, ge=0, le=MAX_DISTANCE_M)
    max_gap_s: float = Field(default=3600, ge=0, le=MAX_DURATION_S)
