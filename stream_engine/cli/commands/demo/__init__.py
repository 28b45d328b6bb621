from pathlib import Path
from typing import Annotated

import typer

from stream_engine.cli.options import Config, Only, Out, Overrides, ReportIds


def command(
    objects: Annotated[
        int, typer.Option(min=1, max=10**7, help="Vehicles in routine traffic.")
    ] = 600,
    minutes: Annotated[int, typer.Option(min=1, help="Simulated minutes.")] = 120,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same city.")] = 0,
    speed: Annotated[
        float | None,
        typer.Option(
            metavar="X", min=0.01, help="Run at X times real time. 60 is good for watching the map."
        ),
    ] = None,
    learn: Annotated[
        bool, typer.Option(help="First learn what is usual, from two uneventful earlier weeks.")
    ] = True,
    only: Only = None,
    out: Out = None,
    report: Annotated[
        Path, typer.Option(metavar="FILE.html", help="Where to write the map with a time slider.")
    ] = Path("demo-report.html"),
    report_ids: ReportIds = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Run a simulated city through the whole engine, with no broker."""
    from stream_engine.cli.commands.demo.city import learn_routine, staged_table
    from stream_engine.cli.output import check_outputs, event_writer, table_for, write_file
    from stream_engine.cli.summary import Summary
    from stream_engine.cli.terminal import console, progress_bars
    from stream_engine.configuration import load_settings
    from stream_engine.core.analyzer import Selection
    from stream_engine.core.rejects import Rejects
    from stream_engine.engine.pipeline import Engine
    from stream_engine.runners.second_compiler import second_compiler
    from stream_engine.simulation.city import City
    from stream_engine.web.background import serve_in_background
    from stream_engine.web.report import ReplayPage
    from stream_engine.web.settings import HttpSettings

    settings = load_settings(config, [*(overrides or ()), "input.fleet=", "input.only_fleet="])
    selection = Selection(tuple(only or ()))
    check_outputs(out, report)
    summary = Summary(settings, selection)
    recording = ReplayPage(settings, Rejects.concat([]), ids=report_ids)
    with (
        serve_in_background(settings, speed) as live_map,
        progress_bars() as progress,
        second_compiler(settings, selection),
        event_writer(out, settings.name, table_for(out, settings, selection.prefixes)) as write,
    ):
        if live_map.url:
            hint = "" if speed else " (--speed 60 leaves time to watch it)"
            console.print(f"Live map: {live_map.url}{hint}")
        else:
            host = settings[HttpSettings].host
            console.print(f"No live map: cannot listen on http.host = {host}.")
        engine = Engine(settings, selection)
        if learn:
            learn_routine(engine.detector, settings, objects, seed, minutes, progress)
        city = City(objects, seed=seed, duration_s=minutes * 60, disruptions=True)
        batches = progress.track(city.batches(), total=minutes, description="Simulating")
        for step in engine.run(batches):
            live_map.show(step)
            write(step.events)
            summary.observe(step)
            recording.observe(step)
    write_file(report, recording.html().encode())
    summary.print()
    console.print(staged_table(city, summary))
    console.print(f"\nReport: {report.absolute()} (open it in a browser)")
