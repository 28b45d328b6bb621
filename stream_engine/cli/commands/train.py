from pathlib import Path
from typing import Annotated

import typer

from stream_engine.cli.options import Config, Files, Fleet, Overrides


def command(
    files: Files,
    model: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the model.")],
    share: Annotated[
        float,
        typer.Option(
            min=0, max=1, help="Use only this first share of the pings, to test on the rest."
        ),
    ] = 1,
    epochs: Annotated[int, typer.Option(min=1, max=1000, help="Passes over the data.")] = 20,
    fleet: Fleet = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Train the neural path predictor."""
    from itertools import takewhile

    from stream_engine.analyzers.prediction.neural.training import train
    from stream_engine.cli.output import check_output, write_file
    from stream_engine.cli.terminal import console, progress_bars
    from stream_engine.configuration import load_settings
    from stream_engine.engine.tick_builder import TickBuilder
    from stream_engine.feeds.files import open_files

    settings = load_settings(config, overrides, fleet)
    check_output(model, files)
    builder = TickBuilder(settings)
    with progress_bars() as progress, open_files(files, settings.input) as feed:
        feed.require_one_fleet("A model")
        task = progress.add_task("Training", total=epochs)
        ticks = takewhile(
            lambda _: builder.accepted + builder.duplicates <= share * feed.total,
            builder.ticks_of(feed.batches()),
        )
        network, cases = train(ticks, settings, epochs, lambda: progress.advance(task))
    write_file(model, network.to_bytes())
    console.print(f"Trained on {cases:,} cases. To use the model:")
    console.print(f"  --set prediction.method=neural --set prediction.model_file={model}")
