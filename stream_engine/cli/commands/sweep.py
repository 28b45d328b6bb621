from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_engine.cli.options import (
    Config,
    Files,
    Fleet,
    Only,
    Overrides,
    Scheduler,
    Since,
    Until,
    Workers,
)

if TYPE_CHECKING:
    import polars as pl


def command(
    files: Files,
    vary: Annotated[
        list[str],
        typer.Option(
            metavar="SECTION.KEY=A,B,...",
            help="A setting and the values to try. Repeat it for every combination.",
        ),
    ],
    only: Only = None,
    since: Since = None,
    until: Until = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write the whole table: .csv, .parquet, or else JSON Lines; - is standard output.",
        ),
    ] = None,
    fleet: Fleet = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Replay files under several settings, and compare what each finds."""
    from stream_engine.cli.output import check_output, write_file
    from stream_engine.cli.terminal import console, progress_bars, share_shown
    from stream_engine.configuration import load_settings
    from stream_engine.core.analyzer import Selection
    from stream_engine.core.errors import InputError
    from stream_engine.runners import Where
    from stream_engine.sweeps.runs import Sweep

    choices: dict[str, list[str]] = {}
    for name, _, listed in (each.partition("=") for each in vary):
        values = (value.strip() for value in listed.split(","))
        choices.setdefault(name.strip(), []).extend(filter(None, values))
    sweep = Sweep(load_settings(config, overrides, fleet), choices, Selection(tuple(only or ())))
    check_output(out, files)
    if out and out.suffix.lower() in (".gpkg", ".geojson"):
        raise InputError("A sweep's table has no geometry. Write it as .csv or .parquet.")
    with progress_bars() as progress:
        task = progress.add_task("Sweeping", total=1)
        table = sweep.run(
            files, since, until, share_shown(progress, task), Where(workers, scheduler)
        )
    for note in sweep.notes:
        console.print(note)
    if out:
        write_file(out, _encoded(table, out.suffix.lower()))
    if str(out) != "-":
        _print(table, list(choices))


def _encoded(table: "pl.DataFrame", ending: str) -> bytes:
    import io

    from stream_engine.tables.files import spreadsheet_text

    content = io.BytesIO()
    if ending == ".csv":
        spreadsheet_text(table).write_csv(content)
    elif ending == ".parquet":
        table.write_parquet(content)
    else:
        table.write_ndjson(content)
    return content.getvalue()


def _print(table: "pl.DataFrame", varied: list[str]) -> None:
    """The outcomes that no setting changes go under the table, to keep it narrow."""
    from stream_engine.cli.terminal import plain_table, results

    same = [each for each in table.drop(varied) if each.n_unique() == 1]
    differing = table.drop(each.name for each in same)
    shown = plain_table(*differing.columns)
    for column in shown.columns:
        column.justify = "right"
    for row in differing.iter_rows():
        shown.add_row(*map(_cell, row))
    results.print(shown)
    if constants := ", ".join(f"{_cell(each[0])} {each.name}" for each in same if each[0]):
        results.print(f"\nThe same in every row: {constants}")
    if differing.width == len(varied) and len(table) > 1:
        results.print("These values change none of the outcomes.")


def _cell(value: object) -> str:
    from stream_engine.cli.terminal import printable

    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,.10g}"
    return "-" if value is None else printable(str(value))
