from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from stream_engine.cli.options import Config, Files, Fleet, Overrides

command = typer.Typer(
    help="Tell what kind of object each trajectory is, and why.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Model = Annotated[
    Path | None, Option(metavar="FILE", help="From `train`. Default: classification.model.")
]


@command.command()
def train(
    files: Files,
    label: Annotated[str, Option(metavar="COLUMN", help="The column that holds the class.")],
    model: Annotated[Path, Option(metavar="FILE", help="Where to write the model.")],
    folds: Annotated[
        int, Option(metavar="K", min=0, max=20, help="Of cross-validation. 0 skips it.")
    ] = 5,
    fleet: Fleet = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Train a classifier on labelled trajectories, and report its accuracy."""
    from stream_engine.cli.output import check_output
    from stream_engine.configuration import load_settings
    from stream_engine.core.errors import InputError
    from stream_engine.core.extras import require_extra

    if folds == 1:
        raise InputError("--folds needs 2 or more, or 0 to skip cross-validation.")
    # The settings may already name the model that is about to be made.
    settings = load_settings(config, [*(overrides or ()), "classification.model="], fleet)
    check_output(model, files)
    require_extra("classify", "Training", "sklearn")
    from stream_engine.cli.commands.classify.training import train_model

    train_model(files, label, model, folds, settings)


@command.command()
def predict(
    files: Files,
    model: Model = None,
    as_json: Annotated[bool, Option("--json", help="Write JSON Lines.")] = False,
    fleet: Fleet = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Give each trajectory a class and a probability."""
    from stream_engine.cli.commands.classify.reading import load_classifier, read_trajectories
    from stream_engine.cli.commands.classify.verdicts import write_verdicts
    from stream_engine.configuration import load_settings

    settings = load_settings(config, overrides, fleet)
    classifier = load_classifier(model, settings)
    write_verdicts(classifier, read_trajectories(files, settings).trajectories, as_json=as_json)


@command.command()
def explain(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE...]", help="Pings to explain.")
    ] = None,
    model: Model = None,
    object_id: Annotated[
        str | None, Option("--id", metavar="ID", help="Which object. Default: the first.")
    ] = None,
    number: Annotated[int, Option("--nth", metavar="N", min=1, help="Which of its trips.")] = 1,
    picture: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw where geolets fit: PNG, SVG or PDF.")
    ] = None,
    top: Annotated[int, Option(metavar="K", min=1, max=60, help="How many geolets to show.")] = 6,
    fleet: Fleet = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Put a model's rules in words, and show where its geolets fit a trajectory."""
    from stream_engine.cli.commands.classify import explaining
    from stream_engine.cli.commands.classify.reading import load_classifier, read_trajectories
    from stream_engine.configuration import load_settings
    from stream_engine.core.errors import InputError

    settings = load_settings(config, overrides, fleet)
    classifier = load_classifier(model, settings)
    if not files:
        if picture or object_id:
            raise InputError("--picture and --id need a file of pings to explain.")
        explaining.print_rules(classifier)
        return
    if picture:
        explaining.check_picture(picture, classifier, [*files, *([model] if model else [])])
    trajectory = explaining.choose(
        read_trajectories(files, settings).trajectories, object_id, number
    )
    explaining.explain(classifier, trajectory, top, picture)
