"""`classify train`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.progress import Progress
from rich.table import Table

from stream_engine.classification import training
from stream_engine.classification.classifier import Classifier
from stream_engine.classification.labels import labels_of, training_set
from stream_engine.classification.model_file import write_model
from stream_engine.classification.settings import ClassificationSettings
from stream_engine.classification.tracks import Tracks
from stream_engine.cli.commands.classify.reading import read_trajectories
from stream_engine.cli.output import write_file
from stream_engine.cli.terminal import console, plain_table, printable, progress_bars, results
from stream_engine.core.arrays import Ints, Keys, Texts
from stream_engine.core.identity import strings
from stream_engine.core.settings import Settings


def train_model(
    files: Sequence[Path], column: str, path: Path, most_folds: int, settings: Settings
) -> None:
    loaded = read_trajectories(files, settings, [column])
    trajectories = loaded.trajectories
    labels = labels_of(trajectories, column, loaded.paths)
    tracks, labels, notes = training_set(trajectories, labels)
    for note in notes:
        console.print(note)
    owners = trajectories.pings.key[tracks.start]
    with progress_bars() as progress:
        task = progress.add_task("Training", total=None)
        classifier = training.train(tracks, labels, settings[ClassificationSettings])
        _save(classifier, path)
        progress.remove_task(task)
        if most_folds:
            headline, table = _cross_validate(
                tracks, labels, owners, most_folds, settings, progress
            )
    if most_folds:
        results.print(headline)
        results.print(
            "\nConfusion matrix, with a row per true class and a column per predicted one:"
        )
        results.print(table)


def _save(classifier: Classifier, path: Path) -> None:
    write_file(path, write_model(classifier))
    geolets = classifier.extractor.geolets
    parts = [f"{len(classifier.labels)} classes"]
    if len(geolets):
        parts.append(f"{len(geolets)} geolets from cells of {classifier.cell_size_m:,.0f} m")
    if classifier.extractor.with_motion:
        parts.append("motion features")
    console.print(f"Wrote {path}: {', '.join(parts)}.")


def _cross_validate(
    tracks: Tracks,
    labels: Texts,
    owners: Keys,
    most_folds: int,
    settings: Settings,
    progress: Progress,
) -> tuple[str, Table]:
    """Each fold chooses its own cell size and geolets, so no test track sways a choice."""
    folds = list(training.folds(labels, owners, most_folds))
    predicted = np.empty_like(labels)
    for known, unseen in progress.track(folds, description="Cross-validating"):
        classifier = training.train(tracks[known], labels[known], settings[ClassificationSettings])
        predicted[unseen] = classifier.labels[classifier.predict(tracks[unseen]).classes]
    names, classes = np.unique(labels, return_inverse=True)
    confusion = np.zeros((len(names), len(names)), np.int64)
    np.add.at(confusion, (classes, np.searchsorted(names, predicted)), 1)
    headline = (
        f"Cross-validated accuracy: {np.trace(confusion) / len(labels):.3f} "
        f"({len(folds)} folds, {len(labels):,} trajectories). "
        f"Always naming the commonest class gives {np.bincount(classes).max() / len(labels):.3f}."
    )
    if any(np.isin(owners[unseen], owners[known]).any() for known, unseen in folds):
        headline += " Objects are too few to keep each in one fold, so expect less on new ones."
    return headline, _confusion_table(names, confusion)


def _confusion_table(labels: Texts, confusion: Ints) -> Table:
    names = [printable(name) for name in strings(labels)]
    table = plain_table("")
    for header in (*names, "Recall"):
        table.add_column(header, justify="right")
    for index, (name, counts) in enumerate(zip(names, confusion, strict=True)):
        table.add_row(name, *(f"{n:,}" for n in counts), f"{counts[index] / counts.sum():.3f}")
    return table
