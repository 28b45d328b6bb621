"""The database's tables, and the rows that events give in them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

import polars as pl

from stream_engine.analyzers.incidents.events import ENDED
from stream_engine.core.errors import InputError
from stream_engine.core.events import Event, EventType
from stream_engine.core.settings import Settings
from stream_engine.exports.privacy import keyed_hash, without_ids
from stream_engine.exports.settings import ExportSettings
from stream_engine.tables import Table
from stream_engine.tables.columns import columns_of

MAX_NAME_BYTES = 63
"""PostgreSQL would cut a longer name short."""
_OWN_COLUMNS = ("key", "pipeline")


class Target(ABC):
    """A table. Its `key` is a hash of what makes a row the same row."""

    on_repeat = "DO NOTHING"

    def __init__(self, settings: Settings, name: str, topic: str, events: Sequence[str]) -> None:
        self.name, self.topic, self.events = name, topic, frozenset(events)
        self._pipeline = settings.name
        self.schema = self.rows([], b"").schema

    @abstractmethod
    def _keyed_rows(
        self, events: Sequence[Event], secret: bytes
    ) -> tuple[list[bytes], pl.DataFrame]:
        """What identifies each row, and the rows as a file has them."""

    def rows(self, events: Sequence[Event], secret: bytes) -> pl.DataFrame:
        identities, rows = self._keyed_rows([e for e in events if e.name in self.events], secret)
        keys = pl.Series([keyed_hash(secret, each) for each in identities], dtype=pl.String)
        rows = rows.rename({name: f"data_{name}" for name in _OWN_COLUMNS}, strict=False)
        own = pl.DataFrame({"key": keys}).with_columns(pipeline=pl.lit(self._pipeline))
        return own.hstack(rows)


class EventTarget(Target):
    """One row for each event of one type."""

    def __init__(self, settings: Settings, event: EventType) -> None:
        self._columns = columns_of(event, bool(settings.input.fleet))
        self._hides_ids = event.holds_ids and not settings[ExportSettings].object_ids
        super().__init__(settings, re.sub(r"\W", "_", event.name), event.topic, [event.name])

    def _keyed_rows(
        self, events: Sequence[Event], secret: bytes
    ) -> tuple[list[bytes], pl.DataFrame]:
        rows = self._columns.flat(self._columns.nested(events))
        if self._hides_ids:
            rows = without_ids(rows, secret, of_patterns=self._columns.members is not None)
        return [event.to_json(self._pipeline) for event in events], rows


class IncidentTarget(Target):
    """One row for each incident, which its later events replace."""

    on_repeat = (
        "DO UPDATE SET ({columns}) = ({new_values}) "
        f"WHERE stored.type <> '{ENDED}' "
        f"AND (excluded.type = '{ENDED}' OR excluded.time >= stored.time)"
    )

    def __init__(self, settings: Settings) -> None:
        self._table = Table(settings, view="incidents")
        super().__init__(settings, "incidents", "incidents", self._table.names)

    def _keyed_rows(
        self, events: Sequence[Event], secret: bytes
    ) -> tuple[list[bytes], pl.DataFrame]:
        # Ended ones come first. One has two rows if the pipeline has published everything again.
        rows = self._table.frame(events)
        names = [name for name in ("fleet", "subject") if name in rows.columns]
        rows = rows.unique(names, keep="first", maintain_order=True)
        # No fleet's name holds a line break. An incident from before there were fleets has none.
        own = ("\n".join(filter(None, each)) for each in rows.select(names).iter_rows())
        return [f"{self._pipeline}/{incident}".encode() for incident in own], rows


def targets_of(settings: Settings, types: Sequence[EventType]) -> list[Target]:
    targets: list[Target] = [EventTarget(settings, each) for each in types]
    if (incidents := IncidentTarget(settings)).events <= {each.name for each in types}:
        targets.append(incidents)
    tables = [target.name for target in targets]
    for target in targets:
        names = (target.name, *target.schema)
        if tables.count(target.name) > 1 or any(len(n.encode()) > MAX_NAME_BYTES for n in names):
            raise InputError(
                f"The table {target.name} needs a name of its own, and names of at most "
                f"{MAX_NAME_BYTES} bytes. Rename the event or its field, or use --only."
            )
    return targets
