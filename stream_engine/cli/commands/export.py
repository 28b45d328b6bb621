"""`export`: a pipeline's published events, into a file or a database."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stream_engine.cli.options import Config, Fleet, Out, Overrides, View
from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra

if TYPE_CHECKING:
    from collections.abc import Sequence

    from stream_engine.core.events import EventType
    from stream_engine.core.settings import Settings


def command(
    out: Out = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Leave out earlier events.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Leave out events from then.")] = None,
    only: Annotated[
        list[str] | None, Option(metavar="PREFIX", help="Keep the events whose name begins so.")
    ] = None,
    view: View = None,
    follow: Annotated[
        bool, Option("--follow", help="Keep the database at export.database_url up to date.")
    ] = False,
    fleet: Fleet = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Write a pipeline's published events to a file, or keep PostGIS up to date."""
    from stream_engine.configuration import load_settings

    settings = load_settings(config, overrides, fleet)
    if follow and (out or since or until or view):
        raise InputError("--follow takes no --out, --since, --until or --view.")
    if follow:
        _follow(settings, only or ())
    elif out:
        _write(settings, out, only or (), view, since, until)
    else:
        raise InputError("Give --out FILE, or --follow for a database. See docs/guides/export.md.")


def _types(settings: "Settings", only: "Sequence[str]") -> "list[EventType]":
    from stream_engine.core.analyzer import Selection
    from stream_engine.engine.declarations import selected_types

    return selected_types(settings, Selection(tuple(only)))


def _write(
    settings: "Settings",
    out: Path,
    only: "Sequence[str]",
    view: str | None,
    since: str | None,
    until: str | None,
) -> None:
    import asyncio
    from collections import Counter

    from stream_engine.cli.output import check_outputs, event_writer, table_for
    from stream_engine.cli.terminal import console
    from stream_engine.core.times import US_PER_S
    from stream_engine.exports.span import SpanReader
    from stream_engine.feeds.span import span_us

    check_outputs(out, None)
    bad = Counter[str]()
    table = table_for(out, settings, only, view, lambda name: bad.update([name]))
    types = _types(settings, table.selection.prefixes if table else only)
    since_us, until_us = span_us(since, until, settings.input)
    reader = SpanReader(
        settings, types, since_us / US_PER_S, until_us / US_PER_S, is_table=table is not None
    )
    asyncio.run(reader.find())
    with event_writer(out, settings.name, table, only_whole=True) as write:
        asyncio.run(reader.read(write))
    console.print(f"Read {reader.counts.total():,} events.")
    for name, count in sorted(reader.counts.items()):
        console.print(f"{count:>12,}  {name}")
    for topic, count in reader.unreadable.items():
        console.print(f"Skipped {count:,} records of {topic} that are no events.")
    for name, count in bad.items():
        console.print(f"Skipped {count:,} {name} events whose fields are not as declared.")
    for topic in sorted(reader.shortened):
        console.print(f"Kafka has deleted the oldest records of {topic}, so events may be missing.")


def _follow(settings: "Settings", only: "Sequence[str]") -> None:
    from stream_engine.exports.settings import ExportSettings

    export = settings[ExportSettings]
    if not export.url:
        raise InputError(
            "No database is set. Put postgresql://USER:PASSWORD@HOST:PORT/DATABASE in the variable "
            "STREAM_ENGINE_EXPORT__DATABASE_URL. See docs/guides/export.md."
        )
    require_extra("postgis", "--follow", "faust", "psycopg")
    from stream_engine.cli.serving import serve
    from stream_engine.exports.worker import ExportWorker

    types = _types(settings, only)
    if not (only or export.predictions):
        types = [each for each in types if each.name != "prediction"]
    worker = ExportWorker(settings, types)
    serve(worker.run, worker.stop)
