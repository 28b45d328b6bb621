"""Where each moving object goes next. `analyzer.py` runs one of the predictors of `methods.py`."""

import numpy as np
import orjson

from stream_engine.analyzers.prediction.analyzer import PathPrediction
from stream_engine.analyzers.prediction.events import Prediction, PredictionEvents
from stream_engine.analyzers.prediction.methods import SETTINGS, SHAPING
from stream_engine.analyzers.prediction.scores import scores_lost_with
from stream_engine.analyzers.prediction.values import PredictedPaths, References
from stream_engine.core.analyzer import Declaration
from stream_engine.core.events import EventType
from stream_engine.core.state import State
from stream_engine.core.versions import with_settings


def _name_the_settings(state: State) -> State:
    """Version 1 has one text, `model`: the interval, the slots and the settings as JSON."""
    state = dict(state)
    interval_s, _, text = state.pop("model").item().split(b" ", 2)
    values = {f"prediction.{name}": value for name, value in orjson.loads(text).items()}
    if values["prediction.method"] == "semi_lazy":
        state["predictor/capacity"] = np.array(values["prediction.history_rows"])
    return with_settings(state, values | {"snapshot.interval_s": int(interval_s)})


DECLARATIONS = [
    Declaration(
        name="prediction",
        analyzer=PathPrediction,
        per_object=True,
        settings=SETTINGS,
        switch="prediction.enabled",
        events=(EventType(PredictionEvents.name, Prediction, topic="predictions"),),
        provides=PredictedPaths,
        lends=References,
        migrations=(_name_the_settings,),
        shaping=(
            *SHAPING,
            scores_lost_with(
                "prediction.method", "prediction.horizon_ticks", "snapshot.interval_s"
            ),
        ),
    )
]
