"""What a table's row is: an event, or else what a view makes of the events."""

from collections.abc import Iterable, Iterator

import polars as pl

from stream_engine.analyzers.incidents import events as incidents
from stream_engine.analyzers.prediction.events import PredictionEvents
from stream_engine.core.errors import InputError
from stream_engine.core.events import Event
from stream_engine.core.settings import Settings
from stream_engine.tables.columns import Columns, Part


class View:
    """One row for each event."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def reads(self, columns: Columns) -> bool:
        return True

    def choose(self, events: Iterable[Part]) -> Iterable[Part]:
        """Those that give rows now."""
        return events

    def held_back(self) -> Iterable[Event]:
        """Those that give rows because no more events follow."""
        return ()

    def reshape(self, rows: pl.DataFrame, columns: Columns) -> pl.DataFrame:
        return rows


class Incidents(View):
    """One row for each incident that started: its last event, which holds its whole state."""

    def __init__(self, settings: Settings) -> None:
        self._open: dict[tuple[str, str], Event] = {}

    def reads(self, columns: Columns) -> bool:
        return columns.name in (incidents.STARTED, incidents.UPDATED, incidents.ENDED)

    def choose(self, events: Iterable[Part]) -> Iterator[Part]:
        for event in events:
            assert isinstance(event, Event)
            incident = str(event.data.get("fleet")), event.subject
            self._open[incident] = event
            if event.name == incidents.ENDED:
                del self._open[incident]
                if event.data.get("reason") != "withdrawn":
                    yield event

    def held_back(self) -> Iterable[Event]:
        return self._open.values()

    def reshape(self, rows: pl.DataFrame, columns: Columns) -> pl.DataFrame:
        return rows.drop("changes", strict=False)


class Members(View):
    """One row for each object of each pattern, at the pattern's centre."""

    def reads(self, columns: Columns) -> bool:
        return columns.members is not None and not columns.name.endswith(".active")

    def reshape(self, rows: pl.DataFrame, columns: Columns) -> pl.DataFrame:
        assert columns.members
        rows = rows.drop(columns.shape or []).filter(pl.col(columns.members).list.len() > 0)
        return rows.explode(columns.members).rename({columns.members: "member"})


class Steps(View):
    """One row for each point of each predicted path."""

    def reads(self, columns: Columns) -> bool:
        return columns.name == PredictionEvents.name

    def reshape(self, rows: pl.DataFrame, columns: Columns) -> pl.DataFrame:
        rows = rows.drop("references", "destinations", "routes")
        rows = rows.with_columns(step=pl.int_ranges(pl.col("path").list.len()))
        ahead = pl.duration(seconds=pl.col("step") * self._settings.snapshot.interval_s)
        return (
            rows.explode("step", "path", "radius_m", "probability")
            .with_columns(
                step_time=pl.col("time") + ahead,
                lon=pl.col("path").list.get(0),
                lat=pl.col("path").list.get(1),
            )
            .drop("path")
        )


class Routes(View):
    """One row for each route of each prediction, the likeliest first."""

    def __init__(self, settings: Settings) -> None:
        if not settings.value_of("prediction.routes"):
            raise InputError("The view routes needs prediction.routes = true.")

    def reads(self, columns: Columns) -> bool:
        return columns.name == PredictionEvents.name

    def reshape(self, rows: pl.DataFrame, columns: Columns) -> pl.DataFrame:
        rows = rows.drop("radius_m", "references", "destinations")
        routes = pl.col("routes")
        return (
            rows.filter(routes.list.len() > 0)
            .with_columns(route=pl.int_ranges(routes.list.len()))
            .explode("route", "routes")
            .with_columns(
                path=routes.struct["path"].struct["coordinates"],
                probability=routes.struct["probability"],
            )
            .drop("routes")
        )


VIEWS: dict[str, type[View]] = {
    "incidents": Incidents,
    "members": Members,
    "steps": Steps,
    "routes": Routes,
}
