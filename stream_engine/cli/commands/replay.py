from pathlib import Path
from typing import Annotated

import typer

from stream_engine.cli.options import (
    Config,
    Files,
    Fleet,
    Only,
    Out,
    Overrides,
    ReportIds,
    Scheduler,
    Since,
    Until,
    View,
    Workers,
)


def command(
    files: Files,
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
    workers: Workers = None,
    scheduler: Scheduler = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Run the engine over files, in time order whatever the row order."""
    from stream_engine.cli.output import check_outputs, event_writer, table_for, write_file
    from stream_engine.cli.summary import Summary
    from stream_engine.cli.terminal import console, progress_bars, share_shown
    from stream_engine.configuration import load_settings
    from stream_engine.core.analyzer import Selection
    from stream_engine.core.errors import InputError
    from stream_engine.core.fleets import require_one_fleet
    from stream_engine.core.rejects import Rejects
    from stream_engine.engine.pipeline import Analysis
    from stream_engine.feeds.span import span_us
    from stream_engine.runners import Where, open_runner
    from stream_engine.runners.runner import Use
    from stream_engine.runners.second_compiler import second_compiler
    from stream_engine.web.report import ReplayPage

    settings, selection = load_settings(config, overrides, fleet), Selection(tuple(only or ()))
    if report_ids and not report:
        raise InputError("--report-ids needs --report FILE.html.")
    span, where = span_us(since, until, settings.input), Where(workers, scheduler)
    check_outputs(out, report, files)
    if table := table_for(out, settings, selection.prefixes, view):
        selection = table.selection
    use = Use.READ if table else Use.WRITE_JSON if out else Use.COUNT
    with progress_bars() as progress, second_compiler(settings, selection):
        Analysis(settings, selection)  # Wrong settings are told before the input is read.
        task = progress.add_task("Reading", total=None)
        with open_runner(files, settings, span, where, share_shown(progress, task)) as runner:
            pings, recording = runner.pings, None
            summary = Summary(settings, selection, pings.feed.paths)
            for rejects in runner.reading_rejects():
                summary.add_rejects(rejects)
            if report:
                require_one_fleet(settings.input, "A report", runner.fleets)
                rejects = Rejects.concat(list(runner.reading_rejects()))
                recording = ReplayPage(settings, rejects, ids=report_ids)
            progress.reset(task, description="Replaying", total=pings.total)
            with event_writer(out, settings.name, table) as write:
                for step in runner.steps(selection, use, for_map=bool(report)):
                    write(step.events)
                    summary.observe(step)
                    if recording:
                        recording.observe(step)
                    progress.update(task, completed=runner.taken)
                if diagnosis := pings.diagnose(runner.taken, summary.tally.all_rejects):
                    summary.print(pings.notes)
                    raise InputError(diagnosis)  # Before anything replaces an earlier file.
    if report and recording:
        write_file(report, recording.html().encode())
    summary.print(pings.notes)
    written = {"Table" if table else "Event file": out, "Report": report}
    if lines := [f"{what}: {path}" for what, path in written.items() if path and str(path) != "-"]:
        console.print("", *lines, sep="\n")
