"""The self-correcting semi-lazy predictor, after Zhou et al., "A 'semi-lazy' approach to
probabilistic path prediction in dynamic environments" (KDD 2013).

No model of the area is trained. For each object and tick:

1. `index.py` looks up references: the situations in `history.py` most like the object's own.
2. `references.py` weighs them, and moves their futures to where the object is.
3. `route.py` builds a hidden Markov model from them, and finds the most probable route.
4. `correction.py` later corrects the weights and the states' size from what happened.

On request, `forks.py` also gives up to three routes along the references' own ways.
"""

from typing import Self

import numpy as np
from pydantic import model_validator

from stream_engine.analyzers.prediction.history import HISTORY_SHAPING, UNKNOWN, History, admitted
from stream_engine.analyzers.prediction.legs import Legs
from stream_engine.analyzers.prediction.predictor import Method, Paths, Predictor
from stream_engine.analyzers.prediction.processor import on_threads
from stream_engine.analyzers.prediction.routes import Routes
from stream_engine.analyzers.prediction.semi_lazy.correction import Correction
from stream_engine.analyzers.prediction.semi_lazy.forks import routes_of
from stream_engine.analyzers.prediction.semi_lazy.heaviest import heaviest
from stream_engine.analyzers.prediction.semi_lazy.index import REFERENCES, Index
from stream_engine.analyzers.prediction.semi_lazy.parameters import STATE_SIZE, Optimiser
from stream_engine.analyzers.prediction.semi_lazy.references import (
    BLOCK_OBJECTS,
    doubt_of,
    futures_of,
    terms_of,
    weigh,
)
from stream_engine.analyzers.prediction.semi_lazy.route import most_probable_route
from stream_engine.analyzers.prediction.semi_lazy.signals import (
    COLUMNS,
    FIRST_ATTRIBUTE,
    LABELS,
    PRIOR_WEIGHTS,
    attribute_labels,
    attribute_names,
    pace_m,
    situations,
)
from stream_engine.analyzers.prediction.semi_lazy.trip_origins import TripOrigins
from stream_engine.analyzers.prediction.settings import MAX_ATTRIBUTES, PredictionSettings
from stream_engine.analyzers.prediction.tracks import Motions
from stream_engine.core.analyzer import LOWERED, Shaping
from stream_engine.core.arrays import Array, Floats32, Ints, Ints32, Keys
from stream_engine.core.identity import strings
from stream_engine.core.object_table import find_keys
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Tick

_SPREAD_OF_DOUBT = 0.5
"""The spread that full doubt adds, as a share of the distance travelled."""
_NAMED_REFERENCES = 5
_ORIGINS = "outings"  # The stored name of the trip origins.
_JOB_OBJECTS = 6 * BLOCK_OBJECTS
"""For one thread at a time. A smaller fleet gains less than a thread costs."""


class SemiLazySettings(PredictionSettings):
    self_correction: bool = True
    explain: bool = False
    routes: bool = False

    @model_validator(mode="after")
    def _check_routes(self) -> Self:
        if self.routes and self.method != METHOD.name:
            raise ValueError(f'routes = true needs prediction.method = "{METHOD.name}"')
        return self


class SemiLazy(Predictor):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._own = settings[SemiLazySettings]
        ids = {"id": np.array(b"")} if self._own.explain else {}
        self._history = History(settings, COLUMNS, **ids)
        self._index = Index(self._history["situation"])
        self._correction = Correction(settings, self._history)
        self._origins = TripOrigins()
        self._attributes = list(self._own.attributes or ())
        self._epoch_s = self._indexed = 0
        self._lesson_keys: Keys = np.empty(0, np.uint64)
        self._lesson_matches = (
            np.empty((0, REFERENCES), np.int32),
            np.empty((0, REFERENCES), np.float32),
        )

    @property
    def optimiser(self) -> Optimiser:
        return self._correction.optimiser

    @property
    def oldest_reference_s(self) -> int | None:
        history = self._history
        return int(history["tick_s"][history.first % history.capacity]) if len(history) else None

    def learn(self, tick: Tick, legs: Legs, motions: Motions) -> None:
        history, time_s = self._history, tick.time_s
        if not history.end:
            self._epoch_s = time_s
        self._follow_trips(motions)
        history.follow(time_s, legs)
        new = admitted(motions, self.settings, self.limits_hit)
        added = situations(new, self._origins, self._epoch_s)
        ids = {"id": new.id} if self._own.explain else {}
        dropped = history.add(time_s, new, added, **ids)
        self._index.follow(history["situation"])
        self._index.expect(len(motions))
        self._index.remove(dropped)
        start, self._indexed = self._indexed, history.ripe_end(time_s)
        self._index.add(self._with_future(start))
        if self._index.is_worn:
            self._index.build(self._with_future(0))
        if self._own.self_correction:
            self._correction.correct(time_s)
            lessons = self._correction.choose(len(new))
            self._lesson_keys = new.key[lessons]
            self._lesson_matches = self._look_up(added[lessons])
            numbers = history.end - len(new) + lessons
            self._correction.expect(time_s, numbers, self._lesson_matches[0])

    def _follow_trips(self, motions: Motions) -> None:
        if self._own.attributes is None:
            self._attributes = attribute_names(motions, self._attributes)
        weights = self.optimiser.parameters.log_weights[FIRST_ATTRIBUTE:]
        weightiest = int(weights[: max(1, len(self._attributes))].argmax())
        self._origins.advance(motions, attribute_labels(motions, self._attributes), weightiest)

    def _with_future(self, start: int) -> Ints:
        rows = self._history.rows(start, self._indexed)
        return np.asarray(rows[self._history["future"][rows, 1, 0] != UNKNOWN])

    def _look_up(self, queries: Floats32) -> tuple[Ints32, Floats32]:
        weights = np.exp(self.optimiser.parameters.log_weights)
        return self._index.nearest(queries, weights[: FIRST_ATTRIBUTE + len(self._attributes)])

    def predict(self, motions: Motions) -> Paths:
        queries = situations(motions, self._origins, self._epoch_s)
        ahead = motions.ticks_ahead(self.steps)
        order = self._index.visiting_order(queries)
        parts = on_threads(
            lambda rows: self._predict(motions.key[rows], queries[rows], ahead[rows]),
            np.split(order, range(_JOB_OBJECTS, len(order), _JOB_OBJECTS)),
        )
        return Paths.concat(parts)[np.argsort(order)]

    def _references(self, keys: Keys, queries: Floats32) -> tuple[Ints32, Floats32]:
        """Those of this tick's lessons have been looked up already."""
        lessons, is_lesson = find_keys(self._lesson_keys, keys)
        rows = np.empty((len(keys), REFERENCES), np.int32)
        dissimilarity = np.empty(rows.shape, np.float32)
        rows[~is_lesson], dissimilarity[~is_lesson] = self._look_up(queries[~is_lesson])
        rows[is_lesson] = self._lesson_matches[0][lessons[is_lesson]]
        dissimilarity[is_lesson] = self._lesson_matches[1][lessons[is_lesson]]
        return rows, dissimilarity

    def _predict(self, keys: Keys, queries: Floats32, ahead: Floats32) -> Paths:
        history, parameters = self._history, self.optimiser.parameters
        rows, dissimilarity = self._references(keys, queries)
        weight = weigh(queries, rows, dissimilarity, parameters).weight
        travel_m = np.abs(ahead) * pace_m(queries)[:, None]
        state_radius_m = np.exp(parameters.log_scalars[STATE_SIZE]) * travel_m
        blocks, routes = [], []
        for start in range(0, max(1, len(keys)), BLOCK_OBJECTS):
            block = slice(start, start + BLOCK_OBJECTS)
            terms = terms_of(history, queries[block], rows[block])
            futures = futures_of(
                history, rows[block], weight[block], terms, ahead[block], parameters
            )
            if self._own.routes:
                stored = history["future"].take(rows[block], axis=0)
                routes.append(routes_of(stored, terms, futures, ahead[block]))
            route = most_probable_route(futures, state_radius_m[block])
            blocks.append((route.offset_m, route.spread_m, route.probability, doubt_of(futures)))

        offset_m, spread_m, probability, doubt = map(np.concatenate, zip(*blocks, strict=True))
        probability[:, 1:] /= 1 + np.maximum.accumulate(doubt[:, 1:], axis=1)
        interval_s = self.settings.snapshot.interval_s
        details = self._name(rows, weight) if self._own.explain else {}
        if routes:
            details |= Routes._make(map(np.concatenate, zip(*routes, strict=True))).details()
        return Paths(
            offset_m,
            spread_m + _SPREAD_OF_DOUBT * doubt * travel_m,
            probability,
            weight[:, REFERENCES] < 0.5,
            details,
            heaviest(history, queries, rows, weight, interval_s) if self.lends_references else None,
        )

    def _name(self, rows: Ints32, weight: Floats32) -> State:
        named = np.argsort(-weight[:, :REFERENCES], kind="stable")[:, :_NAMED_REFERENCES]
        rows = np.take_along_axis(rows, named, 1)
        return {
            "reference_id": self._history["id"][rows],
            "reference_time_us": self._history["time_us"][rows],
            "reference_weight": np.take_along_axis(weight, named, 1),
        }

    def save(self) -> State:
        return {
            "attributes": np.array([name.encode() for name in self._attributes], np.bytes_),
            "capacity": np.array(self._history.capacity),
            "marks": np.array([self._epoch_s, self._indexed]),
            **nest(_ORIGINS, self._origins.save()),
            **nest("index", self._index.save()),
            **nest("history", self._history.save()),
            **nest("correction", self._correction.save()),
        }

    def restore(self, state: State) -> None:
        state = self._with_own_attributes(state)
        self._epoch_s, self._indexed = state["marks"].tolist()
        self._origins.restore(section(state, _ORIGINS))
        self._history.restore(history := section(state, "history"))
        if (capacity := int(state["capacity"])) != self._history.capacity:
            pointers = ("index/row", "correction/lessons/references")
            state = state | {n: self._history.moved(state[n], history, capacity) for n in pointers}
        self._index.follow(self._history["situation"])
        self._index.restore(section(state, "index"))
        self._correction.restore(section(state, "correction"))

    def _with_own_attributes(self, state: State) -> State:
        """Each attribute's labels and weight move to its present column. A new one has none."""
        saved = strings(state["attributes"])
        if self._own.attributes is None:
            self._attributes = saved
        if self._attributes == saved:
            return state

        def rearranged(array: Array, start: int, blank: float) -> Array:
            changed = array.copy()
            changed[..., start : start + MAX_ATTRIBUTES] = blank
            for column, name in enumerate(self._attributes):
                if name in saved:
                    changed[..., start + column] = array[..., start + saved.index(name)]
            return changed

        places = {
            f"{_ORIGINS}/labels": (0, 0.0),
            "history/situation": (LABELS + 1, 0.0),
            "correction/optimiser/values": (FIRST_ATTRIBUTE, np.log(PRIOR_WEIGHTS[-1])),
            "correction/optimiser/moments": (FIRST_ATTRIBUTE, 0.0),
        }
        return state | {name: rearranged(state[name], *place) for name, place in places.items()}


METHOD = Method(
    "semi_lazy",
    SemiLazy,
    (SemiLazySettings,),
    (
        *HISTORY_SHAPING,
        Shaping(("prediction.attributes",), "what it knew of any attribute that is left out"),
        Shaping(("prediction.explain",), "the ids in its history", when=LOWERED),
    ),
    has_references=True,
)
