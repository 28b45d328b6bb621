from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_engine.cli.options import Config, Files, Fleet, Overrides

if TYPE_CHECKING:
    from stream_engine.core.settings import Settings
    from stream_engine.feeds.files import FileFeed


_COMPARISON_OPTIONS = ("method", "warm_up", "sample", "tolerance_m", "plot")


def command(
    context: typer.Context,
    files: Files,
    events: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.geojson", help="Score the incidents against these known events instead."
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Compare only these, and score no forecasts."),
    ] = None,
    warm_up: Annotated[
        float, typer.Option(min=0, max=0.99, help="The share of the pings to only learn from.")
    ] = 0.2,
    sample: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="The share of cases to score. By default, less in large files."
        ),
    ] = None,
    tolerance_m: Annotated[
        float, typer.Option(min=0, help="A prediction this near to the truth is correct.")
    ] = 200,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with every horizon.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Also draw the comparison.")
    ] = None,
    fleet: Fleet = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Score the predictors, forecasts and arrivals, or the incidents, on your own data."""
    from stream_engine.cli.output import check_output, write_file
    from stream_engine.configuration import load_settings
    from stream_engine.core.errors import InputError
    from stream_engine.evaluation.plot import check_plot, draw
    from stream_engine.evaluation.run import Evaluation
    from stream_engine.evaluation.tables import tables_of

    settings = load_settings(config, overrides, fleet)
    if events:
        for option in context.command.params:
            if option.name in _COMPARISON_OPTIONS and context.params[option.name] not in (
                option.default,
                (),
            ):
                raise InputError(f"{option.opts[0]} is for predictors, which --events leaves out.")
        _evaluate_incidents(files, events, settings, as_json)
        return
    if plot:
        check_plot(plot)
        check_output(plot, files)
    evaluation = Evaluation(
        settings, method or (), warm_up=warm_up, sample=sample, tolerance_m=tolerance_m
    )
    with _opened(files, settings) as (feed, show_done):
        scores = evaluation.run(feed, show_done)
    _print(scores, tables_of(scores), [*feed.notes, *evaluation.notes], as_json)
    if plot:
        write_file(plot, draw(scores["methods"], scores["interval_s"], plot.suffix))


def _evaluate_incidents(
    files: list[Path], events: Path, settings: "Settings", as_json: bool
) -> None:
    from stream_engine.analyzers.incidents.settings import IncidentSettings
    from stream_engine.analyzers.routine import timezone_name
    from stream_engine.cli.timezone import shown_timezone
    from stream_engine.configuration import read_file
    from stream_engine.core.errors import InputError
    from stream_engine.evaluation.known_events import read_known_events
    from stream_engine.evaluation.pages import score_pages
    from stream_engine.evaluation.tables import page_tables

    incidents = settings[IncidentSettings]
    if not incidents.enabled:
        raise InputError("--events scores incidents, but incidents.enabled is false.")
    known = read_known_events(read_file(events), timezone_name(settings))
    with _opened(files, settings) as (feed, show_done):
        scores, notes = score_pages(settings, known, feed, show_done)
    zone = shown_timezone(settings, [page["center"] for page in scores["other_pages"]])
    _print(scores, page_tables(scores, zone), [*feed.notes, *notes], as_json)


@contextmanager
def _opened(
    files: list[Path], settings: "Settings"
) -> "Iterator[tuple[FileFeed, Callable[[int], None]]]":
    """The pings, and what shows how many of them are done."""
    from stream_engine.cli.terminal import progress_bars
    from stream_engine.feeds.files import open_files

    with progress_bars() as progress:
        task = progress.add_task("Reading", total=None)
        with open_files(files, settings.input) as feed:
            feed.require_one_fleet("An evaluation")
            progress.update(task, description="Evaluating", total=feed.total)
            yield feed, lambda done: progress.update(task, completed=done)


def _print(scores: object, tables: Iterable[object], notes: list[str], as_json: bool) -> None:
    from rich.console import Console

    from stream_engine.cli.output import write_json_lines
    from stream_engine.cli.terminal import console

    for note in notes:
        console.print(note)
    if as_json:
        write_json_lines([scores])
        return
    output = Console(markup=False, highlight=False, emoji=False)  # Unlike `results`, it wraps.
    for table in tables:
        output.print(table)
