"""The engine from Python: a frame or files in, the events of `stream-engine replay` out."""

import os
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import orjson

from stream_engine.configuration import load_settings, validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.events import TYPE_PREFIX, json_of
from stream_engine.core.settings import Settings
from stream_engine.engine.diagnosis import Problem
from stream_engine.engine.pipeline import Engine
from stream_engine.feeds.files import open_pings

__all__ = ["EngineError", "InputError", "Replay", "replay", "settings_of"]

SettingsLike = Settings | Mapping[str, Any] | str | os.PathLike[str] | None


class Replay(Iterator[dict[str, Any]]):
    """Yields CloudEvents as dicts, tick by tick. The counts are complete when it has ended."""

    def __init__(self, pings: object, settings: Settings, selection: Selection) -> None:
        self._engine = Engine(settings, selection)
        self._resources = ExitStack()
        self._feed = self._resources.enter_context(open_pings(pings, settings.input))
        self._rejected = self._feed.rejects.counts()
        self._events = self._run(settings.name, selection)

    def __next__(self) -> dict[str, Any]:
        return next(self._events)

    @property
    def accepted(self) -> int:
        return self._engine.builder.accepted

    @property
    def duplicates(self) -> int:
        return self._engine.builder.duplicates

    @property
    def rejected(self) -> Counter[str]:
        """Pings by reason, such as `null_island`."""
        return Counter({reason.label: count for reason, count in self._rejected.items()})

    @property
    def notes(self) -> list[str]:
        """What was assumed in reading, such as the time zone."""
        return self._feed.notes

    @property
    def health(self) -> list[Problem]:
        """What is wrong with the feed, how many objects it touches, and the step that mends it."""
        return self._engine.health()

    def close(self) -> None:
        """Stop early, and free the temporary files now."""
        self._events.close()
        self._resources.close()

    def _run(self, name: str, selection: Selection) -> Generator[dict[str, Any], None, None]:
        with self._resources:
            for step in self._engine.run(self._feed.batches()):
                self._rejected += step.rejects.counts()
                for event in map(orjson.loads, json_of(step.events, name)):
                    if selection.keeps(event["type"].removeprefix(TYPE_PREFIX)):
                        yield event
        if diagnosis := self._feed.diagnose(self.accepted + self.duplicates, self._rejected):
            raise InputError(diagnosis)


def replay(
    pings: object,
    settings: SettingsLike = None,
    *,
    only: str | Sequence[str] = (),
) -> Replay:
    """Run the engine over pings, in time order whatever their row order.

    Args:
        pings: A table (pandas, GeoPandas, MovingPandas, polars or Arrow), or one or more paths.
        settings: Sections as nested dicts, such as `{"cluster": {"radius_m": 500}}`, or the path
            of a settings file.
        only: Keep the events whose names begin so, and skip the work that only others need.

    Raises:
        InputError: The settings are wrong, or the pings cannot be read or are mostly rejected.
    """
    selection = Selection((only,) if isinstance(only, str) else tuple(only))
    return Replay(pings, settings_of(settings), selection)


def settings_of(settings: SettingsLike) -> Settings:
    if isinstance(settings, Settings):
        return settings
    if isinstance(settings, str | os.PathLike):
        return load_settings(Path(settings))
    return validate_settings(settings or {})
