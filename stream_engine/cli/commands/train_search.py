from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from stream_engine.cli.options import Config, Files, Fleet, Overrides
from stream_engine.search.methods import MeasureName


def command(
    files: Files,
    model: Annotated[Path, Option(metavar="FILE", help="Where to write the model.")],
    measure: Annotated[MeasureName, Option(help="What the model is for.")] = "t2vec",
    seed: Annotated[int, Option(min=0, help="The same seed gives the same model.")] = 0,
    steps: Annotated[int, Option(min=1, help="Batches that train the t2vec encoder.")] = 800,
    episodes: Annotated[int, Option(min=1, help="Searches that train each policy.")] = 12_000,
    fleet: Fleet = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Train the t2vec measure, and the policies of rls and rls-skip."""
    from stream_engine.cli.output import check_output, write_file
    from stream_engine.cli.terminal import console, progress_bars
    from stream_engine.configuration import load_settings
    from stream_engine.core.extras import require_extra
    from stream_engine.feeds.trajectories import load_trajectories

    settings = load_settings(config, overrides, fleet)
    check_output(model, files)
    require_extra("learn", "Training", "jax", "optax", "scipy")
    from stream_engine.search.training import train_model

    with progress_bars() as progress:
        trajectories, notes, _ = load_trajectories(files, settings.input, settings.trajectory)
        for note in notes:
            console.print(note)
        trained = train_model(
            trajectories,
            measure,
            episodes=episodes,
            steps=steps,
            seed=seed,
            start_stage=lambda name, total: partial(
                progress.advance, progress.add_task(f"Training {name}", total=total)
            ),
        )
    write_file(model, trained.to_bytes())
    console.print(f"Wrote the {measure} model to {model}.")
