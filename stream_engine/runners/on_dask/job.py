"""Settings on their way to the workers."""

from functools import cached_property
from typing import Any

from stream_engine.configuration import engine_values, validate_settings
from stream_engine.core.settings import Settings


class Job:
    """Their class is made at run time, so they travel as values. No secret is among those."""

    def __init__(self, settings: Settings) -> None:
        self._values = engine_values(settings)

    @cached_property
    def settings(self) -> Settings:
        return validate_settings(self._values)

    def __getstate__(self) -> dict[str, Any]:
        return {"_values": self._values}
