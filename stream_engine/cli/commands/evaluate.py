from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_engine.cli.options import Config, Fleet, Overrides

if TYPE_CHECKING:
    from stream_engine.core.settings import Settings


_COMPARISON_OPTIONS = ("method", "warm_up", "sample", "tolerance_m", "plot")


def command(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files of pings.")],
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
    import orjson
    from rich.console import Console

    from stream_engine.cli.output import check_output, write_file
    from stream_engine.cli.terminal import console, progress_bars
    from stream_engine.configuration import load_settings
    from stream_engine.core.errors import InputError
    from stream_engine.evaluation.plot import check_plot, draw
    from stream_engine.evaluation.run import Evaluation
    from stream_engine.evaluation.tables import tables_of
    from stream_engine.feeds.files import open_files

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
    with progress_bars() as progress:
        task = progress.add_task("Reading", total=None)
        with open_files(files, settings.input) as feed:
            feed.require_one_fleet("An evaluation")
            progress.update(task, description="Evaluating", total=feed.total)
            scores = evaluation.run(feed, lambda done: progress.update(task, completed=done))
    for note in (*feed.notes, *evaluation.notes):
        console.print(note)
    if as_json:
        print(orjson.dumps(scores).decode())
    else:
        Console(markup=False, highlight=False).print(*tables_of(scores))
    if plot:
        write_file(plot, draw(scores["methods"], scores["interval_s"], plot.suffix))


def _evaluate_incidents(
    files: list[Path], events: Path, settings: "Settings", as_json: bool
) -> None:
    import orjson
    from rich.console import Console

    from stream_engine.analyzers.incidents.settings import IncidentSettings
    from stream_engine.analyzers.routine import local_timezone, timezone_name
    from stream_engine.cli.terminal import console, progress_bars
    from stream_engine.configuration import read_file
    from stream_engine.core.errors import InputError
    from stream_engine.evaluation.known_events import read_known_events
    from stream_engine.evaluation.pages import score_pages
    from stream_engine.evaluation.tables import page_tables
    from stream_engine.feeds.files import open_files

    incidents = settings[IncidentSettings]
    if not incidents.enabled:
        raise InputError("--events scores incidents, but incidents.enabled is false.")
    known = read_known_events(read_file(events), timezone_name(settings))
    with progress_bars() as progress:
        task = progress.add_task("Reading", total=None)
        with open_files(files, settings.input) as feed:
            feed.require_one_fleet("An evaluation")
            progress.update(task, description="Evaluating", total=feed.total)
            scores, notes = score_pages(
                settings, known, feed, lambda done: progress.update(task, completed=done)
            )
    for note in (*feed.notes, *notes):
        console.print(note)
    if as_json:
        print(orjson.dumps(scores).decode())
    else:
        output = Console(markup=False, highlight=False, emoji=False)
        for part in page_tables(scores, local_timezone(settings)):
            output.print(part)
