"""`classify train` and `classify predict` for Python."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from stream_engine.api import SettingsLike, settings_of
from stream_engine.classification.classifier import Classifier
from stream_engine.classification.jumps import fit_to_judge
from stream_engine.classification.labels import labels_of, training_set
from stream_engine.classification.model_file import read_model, write_model
from stream_engine.classification.settings import ClassificationSettings
from stream_engine.classification.verdicts import verdict_records
from stream_engine.configuration import read_file
from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra
from stream_engine.core.temporary import replacing
from stream_engine.feeds.formats.arrays import tracks_in
from stream_engine.feeds.trajectories import Loaded, load_trajectories
from stream_engine.results.frames import of_same_kind

_TEXTS = dict.fromkeys(("id", "trip", "label", "start", "end"), pl.String)
_VERDICT = pl.Schema({**_TEXTS, "probability": pl.Float64, "pings": pl.Int64})


class TrajectoryClassifier:
    """Tells what kind of object each trajectory is.

    `settings` and each method's `pings` are as in `replay`. The settings' `trajectory` section says
    what a trajectory is, and `classification` how to train. `notes` tell what the last call read
    and left out.
    """

    def __init__(self, settings: SettingsLike = None) -> None:
        self._settings = settings_of(settings)
        file = self._settings[ClassificationSettings].model
        self._model = read_model(file) if file else None
        self.notes: list[str] = []

    @classmethod
    def load(cls, path: str | os.PathLike[str], settings: SettingsLike = None) -> Self:
        """A file from `save` or from `classify train`."""
        loaded = cls(settings)
        loaded._model = read_model(read_file(path))
        return loaded

    def fit(self, pings: object, labels: str | ArrayLike) -> Self:
        """`labels` names the column that holds the class or, for arrays, has one for each."""
        require_extra("classify", "Training", "sklearn")
        from stream_engine.classification.training import train

        if isinstance(labels, str):
            loaded = self._read(pings, [labels])
            texts = labels_of(loaded.trajectories, labels, loaded.paths)
        else:
            given, arrays = np.asarray(labels, object), tracks_in(pings)
            if arrays is None or given.shape != (len(arrays),):
                raise InputError("labels should name a column, or have one label for each array.")
            if any(label is None or label != label or label == "" for label in given):
                raise InputError("A label is missing. Label or remove that array.")
            loaded = self._read(pings)
            texts = np.strings.encode(given.astype(str))[loaded.trajectories.id.astype(np.int64)]
        tracks, texts, notes = training_set(loaded.trajectories, texts)
        self.notes += notes
        self._model = train(tracks, texts, self._settings[ClassificationSettings])
        return self

    def predict(self, pings: object) -> Any:
        """A row for each trajectory, in the library of `pings`. One that is too short to judge has
        no `label`. The `id` of an array is its place in the list, and the rows keep that order."""
        records = verdict_records(self._fitted(), self._read(pings).trajectories)
        table = pl.DataFrame(list(records), _VERDICT).with_columns(
            pl.col("start", "end").str.to_datetime("%+", time_unit="us", time_zone="UTC")
        )
        if not self._settings.trajectory.trip:
            table = table.drop("trip")
        if tracks_in(pings) is not None:
            table = table.cast({"id": pl.Int64}).sort("id", maintain_order=True)
        return of_same_kind(table, pings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """For `load`, `classify predict` and the setting `classification.model`."""
        with replacing(Path(path)) as partial:
            partial.write_bytes(write_model(self._fitted()))

    def _fitted(self) -> Classifier:
        if self._model is None:
            raise InputError("The classifier has no model. Call `fit`, or make it with `load`.")
        return self._model

    def _read(self, pings: object, attributes: Sequence[str] = ()) -> Loaded:
        settings = self._settings
        loaded = load_trajectories(pings, settings.input, settings.trajectory, attributes)
        trajectories, notes = fit_to_judge(loaded.trajectories, settings)
        self.notes = [*loaded.notes, *notes]
        return loaded._replace(trajectories=trajectories)
