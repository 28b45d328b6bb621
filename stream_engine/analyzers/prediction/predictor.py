"""What a predictor is, and what it declares about itself."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stream_engine.analyzers.prediction.legs import Legs
from stream_engine.analyzers.prediction.settings import PredictionSettings
from stream_engine.analyzers.prediction.tracks import Motions
from stream_engine.analyzers.prediction.values import Moments
from stream_engine.core.analyzer import Shaping
from stream_engine.core.arrays import Array, Bools, Floats32, rows_of
from stream_engine.core.settings import Settings
from stream_engine.core.state import State
from stream_engine.core.tick import Tick

LEARNED = ("predictor/",)
"""For a `Shaping`: all that a predictor saves."""


@dataclass(frozen=True)
class Paths:
    """One row per object, and one column per step from the present to the horizon."""

    offset_m: Floats32
    """East and north of the object's last ping."""
    spread_m: Floats32
    """In proportion to the expected error. Calibration turns it into a radius."""
    probability: Floats32
    answered: Bools
    """False where the method had nothing to go on, and a motion model stood in."""
    details: State = field(default_factory=dict)
    """Further columns for the events."""
    moments: Moments | None = None
    """While the predictor `lends_references`."""

    def __getitem__(self, rows: slice | Array) -> "Paths":
        return Paths(
            rows_of(self.offset_m, rows),
            rows_of(self.spread_m, rows),
            rows_of(self.probability, rows),
            self.answered[rows],
            {name: column[rows] for name, column in self.details.items()},
            self.moments and Moments._make(rows_of(column, rows) for column in self.moments),
        )

    @staticmethod
    def concat(parts: list["Paths"]) -> "Paths":
        if len(parts) == 1:
            return parts[0]
        moments = [part.moments for part in parts if part.moments]
        return Paths(
            np.concatenate([part.offset_m for part in parts]),
            np.concatenate([part.spread_m for part in parts]),
            np.concatenate([part.probability for part in parts]),
            np.concatenate([part.answered for part in parts]),
            {name: np.concatenate([p.details[name] for p in parts]) for name in parts[0].details},
            Moments._make(map(np.concatenate, zip(*moments, strict=True))) if moments else None,
        )


class Predictor(ABC):
    """Every shard's predictor learns the same, so results do not depend on the number of shards."""

    lends_references = False
    """Set by whoever wants `Paths.moments`, if the method `has_references`."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.limits_hit = settings, Counter[str]()
        self.steps = settings[PredictionSettings].horizon_ticks + 1

    def learn(self, tick: Tick, legs: Legs, motions: Motions) -> None:  # noqa: B027
        """Take one tick of all objects."""

    @abstractmethod
    def predict(self, motions: Motions) -> Paths:
        """Answer for some of that tick's objects, or none. No row depends on another, and nothing
        that `save` returns may change."""

    @property
    def oldest_reference_s(self) -> int | None:
        return None

    def save(self) -> State:
        return {}

    def restore(self, state: State) -> None:  # noqa: B027
        """Into a new predictor."""


@dataclass(frozen=True)
class Method:
    """A predictor's declaration. `methods.py` lists them."""

    name: str
    """In `prediction.method` and `evaluate --method`."""
    predictor: Callable[[Settings], Predictor]
    settings: tuple[type[PredictionSettings], ...] = ()
    shaping: tuple[Shaping, ...] = ()
    """It applies while this is the method."""
    handover: Shaping | None = None
    """A change of method loses all that was learned, or only this if both declare the same."""
    cannot_run_without: Callable[[Settings], str | None] = lambda _: None
    """For `evaluate`: what is missing, if anything. It completes "It needs ..."."""
    pointless_without: Callable[[Settings], str | None] = lambda _: None
    """Likewise, but `evaluate` still runs the method when it is named."""
    has_references: bool = False
    trained_until_s: Callable[[Settings], int] | None = None
    """The last tick that its model file has seen. Scoring it before then would flatter it."""
