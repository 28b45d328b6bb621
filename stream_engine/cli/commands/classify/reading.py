"""What the `classify` commands read."""

from collections.abc import Sequence
from pathlib import Path

from stream_engine.classification.classifier import Classifier
from stream_engine.classification.jumps import fit_to_judge
from stream_engine.classification.model_file import read_model
from stream_engine.classification.settings import ClassificationSettings
from stream_engine.cli.terminal import console, progress_bars
from stream_engine.configuration import read_file
from stream_engine.core.errors import InputError
from stream_engine.core.settings import Settings
from stream_engine.feeds.trajectories import Loaded, load_trajectories


def load_classifier(path: Path | None, settings: Settings) -> Classifier:
    file = read_file(path) if path else settings[ClassificationSettings].model
    if file is None:
        raise InputError("Name a model with --model. `classify train` makes one.")
    return read_model(file)


def read_trajectories(
    files: Sequence[Path], settings: Settings, attributes: Sequence[str] = ()
) -> Loaded:
    """Cleaned as in the stream. At least one is long enough to judge."""
    with progress_bars() as progress:
        progress.add_task("Reading", total=None)
        loaded = load_trajectories(files, settings.input, settings.trajectory, attributes)
        trajectories, notes = fit_to_judge(loaded.trajectories, settings)
    for note in (*loaded.notes, *notes):
        console.print(note)
    return loaded._replace(trajectories=trajectories)
