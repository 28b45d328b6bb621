"""Incidents, the routine that they are judged by, and their forecasts."""

from pydantic import Field

from stream_engine.analyzers.zones import ZoneSettings
from stream_engine.core.settings.snapshots import MAX_DURATION_S


class IncidentSettings(ZoneSettings):
    gap_s: int = Field(default=900, ge=0, le=MAX_DURATION_S)
    unusual_ratio: float = Field(default=1.5, ge=1, le=1000)
    forecast_probability: float = Field(default=0.65, gt=0, le=1)
