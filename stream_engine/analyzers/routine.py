"""What the analyzers that learn the routine share: its settings, and the file of `learn`."""

import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import Field

from stream_engine.core.errors import InputError
from stream_engine.core.fleets import PerFleet
from stream_engine.core.identity import strings
from stream_engine.core.model_file import ModelFormat
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import FileContent, OptionalFile, TimeZone
from stream_engine.core.settings.input import FleetName
from stream_engine.core.state import State, pack, unpack
from stream_engine.core.versions import StoredFormat


class RoutineSettings(PerFleet):
    section = "incidents"
    enabled: bool = True
    timezone: TimeZone | None = None
    fleet_timezones: dict[FleetName, TimeZone] = Field(default={})
    routine: OptionalFile = None
    routine_days: int = Field(default=28, ge=2, le=366)

    def for_fleet(self, fleet: str) -> Self:
        routines = _routines_in(self.routine)
        own = {
            "timezone": self.fleet_timezones.get(fleet, self.timezone),
            "routine": self.routine if routines is None else routines.get(fleet),
        }
        return super().for_fleet(fleet).model_copy(update=own)

    @property
    def own_routine(self) -> FileContent | None:
        """A file of many fleets' routines has none for stages that are of no fleet."""
        return self.routine if _routines_in(self.routine) is None else None

    @property
    def routine_digest(self) -> int:
        """Saved with the state, to tell a routine file that it has not read."""
        return zlib.crc32(file.content) if (file := self.own_routine) else 0


def check_routine(settings: Settings) -> None:
    """One fleet's routine must never judge another."""
    if not (file := settings[RoutineSettings].routine):
        return
    if _routines_in(file) is not None and not settings.input.fleet:
        raise InputError(
            f"{file.path} holds a routine for each fleet. Set input.fleet or, if all pings are of "
            "one fleet, input.only_fleet."
        )
    if _routines_in(file) is None and settings.input.fleet and not settings.input.only_fleet:
        raise InputError(
            f"{file.path} is not a file of fleets' routines. Run `learn` with input.fleet set."
        )


def timezone_name(settings: Settings) -> str | None:
    return settings[RoutineSettings].timezone or settings.input.timezone


def local_timezone(settings: Settings) -> ZoneInfo | None:
    name = timezone_name(settings)
    return ZoneInfo(name) if name else None


def _without_traffic(arrays: State) -> State:
    """Version 2 may also have arrays under `traffic/`."""
    return arrays


ROUTINE_FILE = ModelFormat(
    "routine", StoredFormat("this routine", (_without_traffic,)), 512 << 20, "learn"
)
"""Counts by place and time, and no ids."""
_FLEET_ROUTINES = ModelFormat(
    "fleet_routines", StoredFormat("this file of routines"), 2 << 30, "learn"
)
"""The fleets' names, and a whole `ROUTINE_FILE` for each."""


def join_routines(files: Mapping[str, bytes]) -> bytes:
    """The file of `learn`, from each fleet's routine file."""
    if "" in files:
        return files[""]
    names = sorted(files)
    contents = [np.frombuffer(files[name], np.uint8) for name in names]
    fleets = np.array([name.encode() for name in names], np.bytes_)
    return _FLEET_ROUTINES.write({"fleet": fleets, **pack("file", contents, np.uint8)})


def _routines_in(file: FileContent | None) -> dict[str, FileContent] | None:
    """None unless it is a file of fleets' routines."""
    return _split_once(file) if file and _FLEET_ROUTINES.is_kind_of(file) else None


@lru_cache(maxsize=1)
def _split_once(file: FileContent) -> dict[str, FileContent]:
    def assemble(arrays: State) -> dict[str, FileContent]:
        each = zip(strings(arrays["fleet"]), unpack(arrays, "file"), strict=True)
        return {fleet: FileContent(file.path, content.tobytes()) for fleet, content in each}

    return _FLEET_ROUTINES.read(file, assemble)
