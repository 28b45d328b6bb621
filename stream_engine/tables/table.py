"""A table of one or more types of event, and the batches in which its rows are made."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import InputError
from stream_engine.core.events import Event, parts_of
from stream_engine.core.settings import Settings
from stream_engine.engine.declarations import selected_types
from stream_engine.tables.columns import BadEventError, Part, columns_of, count_of
from stream_engine.tables.views import VIEWS, View

BATCH_EVENTS = 8192
_ORDER = "\0order"


class Table:
    """Several types of event share the columns that have the same name and type.

    Args:
        only: The events whose names begin so. With none, all.
        view: A key of `VIEWS`. Without one, a row is an event.
        on_bad_event: Is told the name of each event that is not as its type declares, and that is
            then skipped. Without it, such an event raises `BadEventError`.
    """

    def __init__(
        self,
        settings: Settings,
        only: Sequence[str] = (),
        view: str | None = None,
        on_bad_event: Callable[[str], object] | None = None,
    ) -> None:
        if view is not None and view not in VIEWS:
            raise InputError(f"There is no view {view!r}. Choose from {', '.join(VIEWS)}.")
        self.view, self._settings, self._on_bad_event = view, settings, on_bad_event
        types = selected_types(settings, Selection(tuple(only)))
        asked = (columns_of(each, bool(settings.input.fleet)) for each in types)
        shaping = self.new_view()
        self._columns = {each.name: each for each in asked if shaping.reads(each)}
        if not self._columns:
            raise InputError(f"The view {view} has no rows for the events {', '.join(only)}.")
        self.names = tuple(self._columns)
        """Of the events that it holds."""
        self.selection = Selection(self.names if view else tuple(only))
        self.schemas = {
            name: each.flat(shaping.reshape(each.empty, each)).schema
            for name, each in self._columns.items()
        }
        """The columns that each type of event would have alone."""
        self.schema, self.renamed = _united(self.schemas)

    def new_view(self) -> View:
        return (VIEWS[self.view] if self.view else View)(self._settings)

    def frame(self, events: Iterable[Event]) -> pl.DataFrame:
        return pl.concat([self.schema.to_frame(), *self.batches([events])])

    def batches(self, stream: Iterable[Iterable[Event]]) -> Iterator[pl.DataFrame]:
        batcher = Batcher(self)
        for events in stream:
            yield from batcher.add(events)
        yield from batcher.finish()

    def rows(self, parts: Sequence[Part], view: View) -> pl.DataFrame:
        """After a failure the halves are tried apart, until the bad event is alone."""
        try:
            return self._all_rows(parts, view)
        except BadEventError:
            if self._on_bad_event is None:
                raise
            if len(parts) == 1:
                self._on_bad_event(parts[0].name)
                return self.schema.to_frame()
        half = len(parts) // 2
        return pl.concat([self.rows(parts[:half], view), self.rows(parts[half:], view)])

    def _all_rows(self, parts: Sequence[Part], view: View) -> pl.DataFrame:
        places: dict[str, list[int]] = defaultdict(list)
        for place, part in enumerate(parts):
            places[part.name].append(place)
        frames = [self.schema.to_frame().with_columns(pl.Series(_ORDER, dtype=pl.Int64))]
        for name, own in places.items():
            columns = self._columns[name]
            nested = columns.nested([parts[place] for place in own])
            order = np.repeat(own, [count_of(parts[place]) for place in own])
            nested = nested.with_columns(pl.Series(_ORDER, order))
            try:
                flat = columns.flat(view.reshape(nested, columns))
            except (pl.exceptions.ShapeError, ValueError) as error:
                raise BadEventError(f"In a {name} event, a list has the wrong length.") from error
            frames.append(flat.rename(self.renamed[name]))
        rows = pl.concat(frames, how="diagonal")
        return (rows.sort(_ORDER, maintain_order=True) if len(places) > 1 else rows).drop(_ORDER)


class Batcher:
    """`Table.batches`, for a caller that is handed its events."""

    def __init__(self, table: Table) -> None:
        self._table, self._view = table, table.new_view()
        self._waiting: list[Part] = []
        self._count = 0

    def add(self, events: Iterable[Event]) -> Iterator[pl.DataFrame]:
        held = (part for part in parts_of(events) if part.name in self._table.schemas)
        for part in self._view.choose(held):
            self._waiting.append(part)
            self._count += count_of(part)
            if self._count >= BATCH_EVENTS:
                yield from self._take()

    def finish(self) -> Iterator[pl.DataFrame]:
        self._waiting += self._view.held_back()
        yield from self._take()

    def _take(self) -> Iterator[pl.DataFrame]:
        waiting, self._waiting, self._count = self._waiting, [], 0
        if len(rows := self._table.rows(waiting, self._view)):
            yield rows


def _united(schemas: Mapping[str, pl.Schema]) -> tuple[pl.Schema, dict[str, dict[str, str]]]:
    """All columns, and each event's new names for those that another has with a different type.
    Single values keep their name before lists do: `probability`, and `prediction_probability`."""
    dtypes: dict[str, pl.DataType] = {}
    columns = [(event, *each) for event, schema in schemas.items() for each in schema.items()]
    for _, name, dtype in sorted(columns, key=lambda column: column[2].is_nested()):
        dtypes.setdefault(name, dtype)
    united = pl.Schema()
    renamed: dict[str, dict[str, str]] = {event: {} for event in schemas}
    for event, name, dtype in sorted(columns, key=lambda column: column[1] == "geometry"):
        if dtype != dtypes[name]:
            renamed[event][name] = f"{event.replace('.', '_')}_{name}"
        united[renamed[event].get(name, name)] = dtype
    return united, renamed
