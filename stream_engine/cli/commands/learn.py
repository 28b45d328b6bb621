from pathlib import Path
from typing import Annotated

import typer

from stream_engine.cli.options import Config, Files, Fleet, Overrides, Scheduler, Workers

_DAYS_FOR_A_ROUTINE = 3


def command(
    files: Files,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the routine.")],
    fleet: Fleet = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Learn the routine from past pings, so that incidents are judged from the first minute."""
    from stream_engine.analyzers.routine import join_routines
    from stream_engine.cli.output import check_output, write_file
    from stream_engine.cli.terminal import console, progress_bars, share_shown
    from stream_engine.configuration import load_settings
    from stream_engine.engine.learning import RoutineLearner
    from stream_engine.feeds.span import ALWAYS
    from stream_engine.runners import Where, open_runner

    settings = load_settings(config, overrides, fleet)
    check_output(out, files)
    learner, where = RoutineLearner(settings), Where(workers, scheduler)
    with progress_bars() as progress:
        task = progress.add_task("Reading", total=None)
        with open_runner(files, settings, ALWAYS, where, share_shown(progress, task)) as runner:
            progress.reset(task, description="Learning", total=runner.pings.total)
            rejected = sum(map(len, runner.reading_rejects()))
            for count in runner.learn(learner):
                rejected += count
                progress.update(task, completed=runner.taken)
    write_file(out, join_routines(learner.files))
    for note in runner.pings.notes:
        console.print(note)
    console.print(f"Pings: {runner.accepted:,} taken, {rejected:,} rejected")
    days = sorted(watched_s / 86_400 for watched_s in learner.watched_s.values())
    learned = f"routine of {days[0]:.1f} days"
    if len(days) > 1:
        learned = f"routines of {len(days):,} fleets, of {days[0]:.1f} to {days[-1]:.1f} days"
    console.print(f"Wrote the {learned}. Use it with --set incidents.routine={out}")
    if days[0] < _DAYS_FOR_A_ROUTINE:
        console.print(
            "It takes three days to know a time of day well. With fewer, incidents may be "
            "assessed as `learning`."
        )
