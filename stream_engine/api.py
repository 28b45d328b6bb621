"""The engine from Python: a frame or files in, the results of `stream-engine replay` out."""

import os
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from inspect import GEN_CLOSED, getgeneratorstate
from pathlib import Path
from typing import Any, Self

import orjson
import polars as pl

from stream_engine.configuration import load_settings, validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.events import json_of
from stream_engine.core.fleets import require_one_fleet
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings import Settings
from stream_engine.engine.diagnosis import Problem
from stream_engine.engine.hints import switched_off
from stream_engine.feeds.span import TimeLike, span_us
from stream_engine.results import frames
from stream_engine.results.cell import HEIGHT_PX, Map
from stream_engine.results.recording import Recording
from stream_engine.results.warning import HintWarning, warn
from stream_engine.runners import Where
from stream_engine.tables import ENDINGS, Table, is_table, table_writer

__all__ = ["EngineError", "HintWarning", "InputError", "Replay", "replay"]

SettingsLike = Settings | Mapping[str, Any] | str | os.PathLike[str] | None
Prefixes = str | Sequence[str]


class Replay(Iterator[dict[str, Any]]):
    """Yields CloudEvents as dicts, tick by tick. The counts are complete when it has ended.

    A loop goes on where the last one stopped or, after the last event, starts again. Tables and
    the map always cover the whole replay.
    """

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._events = _cloud_events(self._recording)
        self._pages: dict[bool, str] = {}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if getgeneratorstate(self._events) == GEN_CLOSED:
            self._events = _cloud_events(self._recording)
        return self._events

    def __next__(self) -> dict[str, Any]:
        return next(self._events)

    def to_polars(self, only: Prefixes = (), *, view: str | None = None) -> pl.DataFrame:
        """The table that `replay --out FILE.parquet` writes.

        Args:
            only: Keep the events whose names begin so, such as `gathering.closed`.
            view: `incidents`, `members`, `steps` or `routes`. Without one, a row is an event.
        """
        table = self._table(only, view)
        return pl.concat([table.schema.to_frame(), *table.batches(self._recording.steps())])

    def to_pandas(self, only: Prefixes = (), *, view: str | None = None) -> Any:
        """As `to_polars`."""
        return frames.to_pandas(self.to_polars(only, view=view))

    def to_geopandas(self, only: Prefixes = (), *, view: str | None = None) -> Any:
        """As `to_polars`."""
        return frames.to_geopandas(self.to_polars(only, view=view))

    def batches(self, only: Prefixes = (), *, view: str | None = None) -> Iterator[pl.DataFrame]:
        """As `to_polars`, in pieces, for a table that is too large for memory."""
        return self._table(only, view).batches(self._recording.steps())

    def write(
        self, path: str | os.PathLike[str], only: Prefixes = (), *, view: str | None = None
    ) -> None:
        """As `to_polars`, to a file. Its ending picks the form."""
        if not is_table(Path(path)):
            raise InputError(f"A table's file has one of the endings {', '.join(ENDINGS)}.")
        with table_writer(Path(path), self._table(only, view)) as write:
            for events in self._recording.steps():
                write(events)

    def map(self, *, ids: bool = False, height_px: int = HEIGHT_PX) -> Map:
        """The report of `replay --report`, for a notebook's cell. `ids` puts object ids in it."""
        from stream_engine.web.report import ReplayPage

        if ids not in self._pages:
            recording = self._recording
            require_one_fleet(recording.settings.input, "A map", recording.fleets)
            rejects = Rejects.concat(list(recording.runner.reading_rejects()))
            page = ReplayPage(recording.settings, rejects, ids=ids)
            recording.restart(page.observe)
            self._pages[ids] = page.html()
        return Map(self._pages[ids], height_px)

    @property
    def accepted(self) -> int:
        return self._recording.runner.accepted

    @property
    def duplicates(self) -> int:
        return self._recording.runner.duplicates

    @property
    def rejected(self) -> Counter[str]:
        """Pings by reason, such as `null_island`."""
        rejects = self._recording.tally.all_rejects
        return Counter({why.label: count for why, count in rejects.items()})

    @property
    def counts(self) -> Counter[str]:
        """Events by name."""
        return self._recording.tally.all_events

    @property
    def fleets(self) -> list[str]:
        """The names of the fleets, with `input.fleet`."""
        return sorted(filter(None, self._recording.fleets))

    @property
    def notes(self) -> list[str]:
        """What was assumed in reading, such as the time zone."""
        return self._recording.pings.notes

    @property
    def health(self) -> list[Problem]:
        """What is wrong with the feed, how many objects it touches, and the step that mends it."""
        return self._recording.health

    @property
    def hints(self) -> list[str]:
        """Why less was found than asked for. Each is also given as a `HintWarning`."""
        return self._recording.hints.copy()

    def close(self) -> None:
        """Stop early, and free the temporary files and any Dask workers now."""
        self._events.close()
        self._recording.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        events = f"{self.counts.total():,} events{' so far' * (not self._recording.is_complete)}"
        return f"<Replay of {self._recording.pings.total:,} pings: {events}>"

    def _table(self, only: Prefixes, view: str | None) -> Table:
        settings, ran = self._recording.settings, self._recording.selection
        asked = selection_of(only)
        wanted = Table(settings, asked.prefixes, view).names
        for prefix in asked.prefixes or ("",):
            own = [name for name in wanted if name.startswith(prefix)]
            if own and not ran.keeps_any(*own):
                raise InputError(
                    f"This replay has no {own[0]} events: it has only={list(ran.prefixes)}."
                )
        warn(hint for hint in switched_off(settings, asked) if hint not in self.hints)
        return Table(settings, list(filter(ran.keeps, wanted)), view)


def replay(
    pings: object,
    settings: SettingsLike = None,
    *,
    only: Prefixes = (),
    since: TimeLike = None,
    until: TimeLike = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Replay:
    """Run the engine over pings, in time order whatever their row order.

    Args:
        pings: A table (pandas, GeoPandas, MovingPandas, polars or Arrow), one or more paths, or
            an array of (epoch seconds, lon, lat) rows for each object.
        settings: Sections as nested dicts, such as `{"cluster": {"radius_m": 500}}`, or the path
            of a settings file.
        only: Keep the events whose names begin so, and skip the work that only others need.
        since: Leave out earlier pings. A time with no zone is in `input.timezone`, or else UTC.
        until: Leave out the pings from this time on.
        workers: Share the work among so many Dask workers on this machine, until `close`.
        scheduler: Or run on the Dask cluster at this address.

    Raises:
        InputError: The settings are wrong, or the pings cannot be read or are mostly rejected.
    """
    validated = settings_of(settings)
    span = span_us(since, until, validated.input)
    return Replay(Recording(pings, validated, selection_of(only), span, Where(workers, scheduler)))


def settings_of(settings: SettingsLike) -> Settings:
    if isinstance(settings, Settings):
        return settings
    if isinstance(settings, str | os.PathLike):
        return load_settings(Path(settings))
    return validate_settings(settings or {})


def selection_of(only: Prefixes) -> Selection:
    return Selection((only,) if isinstance(only, str) else tuple(only))


def _cloud_events(recording: Recording) -> Generator[dict[str, Any], None, None]:
    for events in recording.steps():
        yield from map(orjson.loads, json_of(events, recording.settings.name))
