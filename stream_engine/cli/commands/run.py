"""`run`: a Kafka worker."""

from pathlib import Path
from typing import Annotated

import typer

from stream_engine.cli.options import Config, Overrides


def command(
    history: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="A file or folder of earlier pings, for a new pipeline to learn from. Repeatable.",
        ),
    ] = None,
    recover: Annotated[
        bool,
        typer.Option("--recover", help="Go on past lost records or state, instead of stopping."),
    ] = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Run a Kafka worker. Start more for failover and throughput."""
    from contextlib import nullcontext

    from stream_engine.cli.serving import serve
    from stream_engine.configuration import load_settings
    from stream_engine.core.analyzer import Selection
    from stream_engine.feeds.files import open_files
    from stream_engine.kafka.worker import Worker
    from stream_engine.runners.second_compiler import second_compiler

    settings = load_settings(config, overrides)
    with (
        second_compiler(settings, Selection()),
        open_files(history, settings.input) if history else nullcontext() as feed,
    ):
        worker = Worker(settings, recover=recover, history=feed)
        serve(worker.run, worker.stop)
