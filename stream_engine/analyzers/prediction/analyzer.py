"""Runs a predictor in the stream: tracks in, calibrated paths out."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.prediction.events import PredictionEvents
from stream_engine.analyzers.prediction.legs import Legs
from stream_engine.analyzers.prediction.methods import METHODS
from stream_engine.analyzers.prediction.plane import positions_at
from stream_engine.analyzers.prediction.predictor import Paths
from stream_engine.analyzers.prediction.processor import on_threads
from stream_engine.analyzers.prediction.routes import MAX_ROUTES, RouteCalibration, Routes
from stream_engine.analyzers.prediction.scores import PANEL_OBJECTS, Scorekeeper
from stream_engine.analyzers.prediction.semi_lazy.predictor import SemiLazySettings
from stream_engine.analyzers.prediction.tracks import Motions, Tracks
from stream_engine.analyzers.prediction.values import Moments, PredictedPaths, References
from stream_engine.core.analyzer import Analyzer, Selection
from stream_engine.core.arrays import Floats
from stream_engine.core.events import Events
from stream_engine.core.geo.sphere import lon_lat
from stream_engine.core.object_table import find_keys
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Snapshot, Tick
from stream_engine.core.times import US_PER_S

_BLOCK_OBJECTS = 1 << 16
"""Objects predicted at once, which bounds the scratch memory."""
_JOB_OBJECTS = 4096
_ROUTES = "scores/routes"
"""Under `scores`, as the same changes of settings lose both."""


class Answer(NamedTuple):
    """What the predictor makes of one tick, before it is scored and calibrated."""

    legs: Legs
    motions: Motions
    parts: list[Paths]
    """Of the panel, and then of the shard's other objects."""
    oldest_reference_s: int | None
    limits_hit: Counter[str]
    """At this tick."""


class PathPrediction(Analyzer):
    def __init__(self, settings: Settings, selection: Selection) -> None:
        own = settings[SemiLazySettings]
        self._method, self._share = own.method, selection.share
        self._publish = selection.keeps(PredictionEvents.name)
        self._tracks = Tracks(settings)
        method = METHODS[own.method]
        self._predictor = method.predictor(settings)
        self._predictor.lends_references = method.has_references and References in selection.values
        self.selection = Selection(
            values=(References,) * self._predictor.lends_references, share=self._share
        )
        """All of its own that a copy needs in order to give the same answers."""
        self._references: References | None = None
        self._scorekeeper = Scorekeeper(settings)
        self._routes = RouteCalibration(settings) if own.routes else None
        self.limits_hit = self._predictor.limits_hit
        self.given: Answer | None = None
        """The next tick's, if a copy of this analyzer does the learning and answers."""
        steps = self._predictor.steps
        self._latest: State = {
            "key": np.empty(0, np.uint64),
            "path": np.empty((0, steps, 2), np.float32),
            "radius_m": np.empty((0, steps), np.float32),
            "probability": np.empty((0, steps), np.float32),
        }
        if own.routes:
            self._latest["routes"] = np.empty((0, MAX_ROUTES, steps, 2), np.float32)
            self._latest["route_probability"] = np.empty((0, MAX_ROUTES), np.float32)

    def learn(self, tick: Tick) -> tuple[Legs, Motions]:
        """All that the predictor needs of a tick that a copy of it answers for."""
        legs, motions = self._tracks.advance(tick)
        if len(legs.key) or len(motions):
            self._predictor.learn(tick, legs, motions)
        return legs, motions

    def answer(self, tick: Tick) -> Answer:
        """Learn, and predict. This is most of the work, and depends on no earlier answer."""
        before = self.limits_hit.copy()
        legs, motions = self.learn(tick)
        parts = []
        if len(motions):
            parts.append(self._predictor.predict(motions[:PANEL_OBJECTS]))
            rows = self._share.rows(motions.key)
            others = motions[max(rows.start, PANEL_OBJECTS) : rows.stop]
            for start in range(0, len(others), _BLOCK_OBJECTS):
                parts.append(self._predictor.predict(others[start : start + _BLOCK_OBJECTS]))
        return Answer(
            legs, motions, parts, self._predictor.oldest_reference_s, self.limits_hit - before
        )

    def advance(self, tick: Tick) -> Events:
        if self.given:
            self.limits_hit.update(self.given.limits_hit)
        answer, self.given = self.given or self.answer(tick), None
        legs, motions = answer.legs, answer.motions
        if len(legs.key) or len(motions):
            self._scorekeeper.settle(legs)
            if self._routes:
                self._routes.settle(tick.time_s, legs)
        if not len(motions):
            self._latest = {name: column[:0] for name, column in self._latest.items()}
            self._keep_lent(tick, answer, slice(0, 0))
            return []
        panel_paths = answer.parts[0]
        self._scorekeeper.expect(tick.time_s, motions[:PANEL_OBJECTS], panel_paths)

        rows = self._share.rows(motions.key)
        own = motions[rows]
        parts = [panel_paths[rows], *answer.parts[1:]]
        self._keep_lent(tick, answer, rows)
        paths = Paths.concat(parts)
        points = _points(own, paths, tick.snapshot)
        radius_m = self._scorekeeper.radius_m(own, paths)
        self._latest = {
            "key": own.key,
            "path": points.astype(np.float32),
            "radius_m": radius_m,
            "probability": paths.probability,
        }
        details = paths.details
        if self._routes:
            self._routes.expect(tick.time_s, motions, Routes.of(panel_paths.details))
            placed = _placed(own, self._routes.calibrated(Routes.of(details)), points)
            self._latest |= {name: column.astype(np.float32) for name, column in placed.items()}
            details = details | placed
        if not self._publish:
            return []
        return PredictionEvents(
            tick.time_s, self._method, own.id, points, radius_m, paths.probability, details
        )

    def _keep_lent(self, tick: Tick, answer: Answer, own: slice) -> None:
        if not self._predictor.lends_references:
            return
        motions, parts, oldest_s = answer.motions, answer.parts, answer.oldest_reference_s
        panel = min(len(motions), PANEL_OBJECTS)
        rows = np.r_[:panel, max(panel, own.start) : own.stop]
        moments = (Moments.blank(0), *(part.moments for part in parts if part.moments))
        self._references = References(
            motions.key[rows],
            motions.id[rows],
            motions.time_us[rows] // US_PER_S,
            rows < panel,
            Moments._make(map(np.concatenate, zip(*moments, strict=True))),
            motions.key,
            tick.time_s if oldest_s is None else oldest_s,
        )

    def lend(self) -> References | None:
        return self._references

    def provide(self) -> PredictedPaths:
        # All shards have the same totals, so only the first reports them.
        totals = self._scorekeeper.totals[None][self._share.index :]
        return PredictedPaths(**self._latest, totals=totals)

    def save(self) -> State:
        return {
            **nest("tracks", self._tracks.save()),
            **nest("predictor", self._predictor.save()),
            **nest("scores", self._scorekeeper.save()),
            **nest(_ROUTES, self._routes.save() if self._routes else {}),
        }

    def restore(self, state: State) -> list[str]:
        self._tracks.restore(section(state, "tracks"))
        self._predictor.restore(section(state, "predictor"))
        self._scorekeeper.restore(section(state, "scores"))
        if of_routes := section(state, _ROUTES):
            if not self._routes:
                return ["prediction.routes is off, so `prediction` loses their calibration."]
            self._routes.restore(of_routes)
        return []


def _points(motions: Motions, paths: Paths, snapshot: Snapshot) -> Floats:
    """The paths in degrees. Where a ping has told the present position, that is point 0."""
    xyz = positions_at(motions.xyz, paths.offset_m)
    told = motions.age_ticks <= 0
    xyz[told, 0] = snapshot.xyz[find_keys(snapshot.key, motions.key[told])[0]]
    jobs = np.split(xyz, range(_JOB_OBJECTS, len(xyz), _JOB_OBJECTS))
    return np.concatenate(on_threads(lon_lat, jobs))


def _placed(motions: Motions, routes: Routes, path: Floats) -> State:
    """The routes in degrees. Each begins where the path does."""
    count, _, steps, _ = shape = routes.offset_m.shape
    xyz = positions_at(motions.xyz, routes.offset_m.reshape(count, MAX_ROUTES * steps, 2))
    points = lon_lat(xyz).reshape(shape)
    points[:, :, 0] = path[:, None, 0]
    return {"routes": points, "route_probability": routes.probability}
