from pathlib import Path
from typing import Annotated

import typer

from stream_engine.cli.options import (
    Config,
    Fleet,
    Only,
    Out,
    Overrides,
    ReportIds,
    Since,
    Until,
    View,
)


def command(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Files or folders of pings; - is standard input."),
    ],
    only: Only = None,
    out: Out = None,
    view: View = None,
    since: Since = None,
    until: Until = None,
    fleet: Fleet = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a map with a time slider, as one file."),
    ] = None,
    report_ids: ReportIds = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Run the engine over files, in time order whatever the row order."""
    from stream_engine.cli.output import check_outputs, event_writer, table_for, write_file
    from stream_engine.cli.summary import Summary
    from stream_engine.cli.terminal import console, progress_bars
    from stream_engine.configuration import load_settings
    from stream_engine.core.analyzer import Selection
    from stream_engine.core.errors import InputError
    from stream_engine.core.fleets import require_one_fleet
    from stream_engine.core.rejects import Rejects
    from stream_engine.engine.fleet_ticks import survey_fleets
    from stream_engine.engine.fleets import FleetEngine
    from stream_engine.feeds.files import open_files
    from stream_engine.feeds.span import FeedSpan, span_us
    from stream_engine.web.report import ReplayPage

    settings, selection = load_settings(config, overrides, fleet), Selection(tuple(only or ()))
    if report_ids and not report:
        raise InputError("--report-ids needs --report FILE.html.")
    span = span_us(since, until, settings.input)
    check_outputs(out, report, files)
    if table := table_for(out, settings, selection.prefixes, view):
        selection = table.selection
    engine = FleetEngine(settings, selection)
    with progress_bars() as progress:
        task = progress.add_task("Reading", total=None)
        with open_files(files, settings.input) as feed:
            pings = FeedSpan(feed, span)
            summary = Summary(settings, selection, feed.paths)
            survey = survey_fleets(pings.batches(), settings)
            if report:
                require_one_fleet(settings.input, "A report", survey.last_us)
            summary.add_rejects(Rejects.concat([feed.rejects, survey.rejects]))
            recording = ReplayPage(settings, feed.rejects, ids=report_ids) if report else None
            progress.update(task, description="Replaying", total=pings.total)
            with event_writer(out, settings.name, table) as write:
                for step in engine.run(pings.batches(), survey.last_us):
                    write(step.events)
                    summary.observe(step)
                    if recording:
                        recording.observe(step)
                    done = engine.ticker.accepted + engine.ticker.duplicates
                    progress.update(task, completed=done)
                taken = engine.ticker.accepted + engine.ticker.duplicates
                if (diagnosis := pings.diagnose(taken, summary.tally.all_rejects)) and table:
                    raise InputError(diagnosis)  # Before the table replaces an earlier one.
    if report and recording:
        write_file(report, recording.html().encode())
    summary.print(pings.notes)
    if report:
        console.print(f"\nReport: {report}")
    if diagnosis:
        raise InputError(diagnosis)
