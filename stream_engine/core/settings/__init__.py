"""Validated, immutable settings. `configuration.py` adds the other packages' sections."""

from typing import Any, TypeVar, cast

from pydantic import Field

from stream_engine.core.settings.base import Section, TextList
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.settings.snapshots import ClusterSettings, SnapshotSettings
from stream_engine.core.settings.trajectory import TrajectorySettings

SectionType = TypeVar("SectionType", bound=Section)


class Settings(Section):
    """The sections that everything shares are attributes. Any other is `settings[ItsClass]`."""

    name: str = Field(
        default="stream-engine", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=200
    )
    analyzers: TextList = ()
    """The modules of the user's own analyzers."""
    input: InputSettings = InputSettings()
    snapshot: SnapshotSettings = SnapshotSettings()
    cluster: ClusterSettings = ClusterSettings()
    trajectory: TrajectorySettings = TrajectorySettings()

    def model_post_init(self, _context: Any, /) -> None:
        # Readers are given only their own section.
        object.__setattr__(self, "input", self.input.with_cluster_radius(self.cluster.radius_m))

    def __getitem__(self, kind: type[SectionType]) -> SectionType:
        return cast(SectionType, getattr(self, kind.section))

    def value_of(self, dotted_name: str) -> Any:
        """As JSON has it. A file is its SHA-256, so moving it changes nothing."""
        section, name = dotted_name.split(".")
        return getattr(self, section).model_dump(mode="json", include={name})[name]
