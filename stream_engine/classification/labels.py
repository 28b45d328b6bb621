"""Each trajectory's label, from a column of its pings. Errors point at rows, never at ids."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from stream_engine.classification.tracks import MIN_PINGS, TOO_SHORT, Tracks
from stream_engine.core.arrays import Texts
from stream_engine.core.errors import InputError
from stream_engine.core.identity import strings
from stream_engine.core.trajectories import Trajectories

MAX_CLASSES = 100
MIN_CLASS_TRACKS = 2
"""One to learn from while the other is tested."""


def labels_of(trajectories: Trajectories, column: str, paths: Sequence[PurePath]) -> Texts:
    """A label on one ping is enough, but no two pings of a trajectory may disagree."""
    pings = trajectories.pings

    def place(row: int) -> str:
        return f"{paths[pings.source[row]]}:{pings.offset[row]}"

    texts = np.strings.strip(pings.attribute(column))
    rows = np.flatnonzero(texts != b"")
    if not len(rows):
        raise InputError(
            f"No ping has a value for {column!r}. Name the column that holds the class."
        )
    owners = np.searchsorted(trajectories.bounds, rows, side="right") - 1
    clashes = np.flatnonzero((owners[1:] == owners[:-1]) & (texts[rows[1:]] != texts[rows[:-1]]))
    if len(clashes):
        pair = rows[clashes[0] : clashes[0] + 2]
        raise InputError(
            f"Labels conflict in {len(np.unique(owners[clashes])):,} of {len(trajectories):,} "
            "trajectories, such as {!r} at {} and {!r} at {}. ".format(
                *(part for row in pair for part in (texts[row].decode(), place(row)))
            )
            + "Give each one label, or split them with trajectory.trip or trajectory.gap_s."
        )
    labels = np.zeros(len(trajectories), texts.dtype)
    labels[owners] = texts[rows]
    if len(bare := np.flatnonzero(labels == b"")):
        raise InputError(
            f"The label {column!r} is missing from {len(bare):,} of {len(labels):,} trajectories, "
            f"such as the one at {place(trajectories.bounds[bare[0]])}. Label or remove them."
        )
    return labels


def training_set(trajectories: Trajectories, labels: Texts) -> tuple[Tracks, Texts, list[str]]:
    """The tracks that are long enough, their labels, and a note on the others."""
    usable = trajectories.lengths >= MIN_PINGS
    check_classes(labels[usable])
    note = f"Left out {(~usable).sum():,} of the trajectories as {TOO_SHORT}."
    return Tracks.of(trajectories)[usable], labels[usable], [] if usable.all() else [note]


def check_classes(labels: Texts) -> None:
    """`labels` are those of the tracks that are long enough."""
    texts, counts = np.unique(labels, return_counts=True)
    names = strings(texts)
    if len(names) == 1:
        raise InputError(
            f"There is only one class, {names[0]!r}, among the trajectories of at least "
            f"{MIN_PINGS} pings. Training needs two or more."
        )
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"There are {len(names):,} different labels, over the limit of {MAX_CLASSES}. "
            "Do they come from the column that holds the class?"
        )
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"The labels {other!r} and {name!r} differ only in case. Spell one class one way."
            )
    if counts.min() < MIN_CLASS_TRACKS:
        raise InputError(
            f"The class {names[counts.argmin()]!r} has only one trajectory of at least {MIN_PINGS} "
            f"pings. Each class needs {MIN_CLASS_TRACKS} or more."
        )
