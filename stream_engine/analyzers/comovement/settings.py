"""Convoys, flocks and swarms."""

from typing import Self

from pydantic import Field, model_validator

from stream_engine.core.settings.base import Section, ZoneFile
from stream_engine.core.settings.snapshots import MAX_DISTANCE_M, ClusterSettings


class ComovementSettings(Section):
    enabled: bool = False
    min_objects: int = Field(default=5, ge=1, le=10**9)
    min_ticks: int = Field(default=10, ge=1, le=10**6)
    min_travel_m: float = Field(default=1000, ge=0, le=10 * MAX_DISTANCE_M)
    group_by: str | None = Field(default=None, min_length=1)

    def ping_attributes(self) -> tuple[str, ...]:
        return (self.group_by,) if self.group_by else ()

    def min_points(self, cluster: ClusterSettings) -> int:
        """Of its clusters. The default would hide smaller groups, so it gives way."""
        if "min_points" in cluster.model_fields_set:
            return cluster.min_points
        return min(cluster.min_points, self.min_objects)


class ConvoySettings(ComovementSettings):
    section = "convoy"
    open_incidents: bool = False
    max_sets: int = Field(default=1024, ge=1, le=10**6)


class FlockSettings(ConvoySettings):
    section = "flock"
    diameter_m: float = Field(default=200, ge=0.1, le=MAX_DISTANCE_M)
    max_sets: int = Field(default=64, ge=1, le=10**6)
    max_neighbours: int = Field(default=128, ge=1, le=10**4)
    max_speed_m_s: float | None = Field(default=None, ge=0)
    away_from: ZoneFile = None


class SwarmSettings(ComovementSettings):
    section = "swarm"
    window_ticks: int = Field(default=60, ge=1, le=1440)
    max_steps: int = Field(default=2000, ge=1, le=10**9)

    @model_validator(mode="after")
    def _fits_the_window(self) -> Self:
        if self.min_ticks > self.window_ticks:
            raise ValueError("swarm.min_ticks should be at most swarm.window_ticks")
        return self
