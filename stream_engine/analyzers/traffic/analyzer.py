"""The analyzer that turns ticks and predicted paths into disruptions."""

import logging

import numpy as np

from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.analyzers.routine import ROUTINE_FILE, RoutineSettings, local_timezone
from stream_engine.analyzers.traffic.deviations import DeviationTracker
from stream_engine.analyzers.traffic.disruption import Disruption, Disruptions
from stream_engine.analyzers.traffic.joining import Joiner
from stream_engine.analyzers.traffic.movement import MovementTracker
from stream_engine.analyzers.traffic.picture import Picture
from stream_engine.analyzers.traffic.scale import Scale
from stream_engine.analyzers.traffic.signals import find_signals
from stream_engine.analyzers.traffic.stalls import StallTracker
from stream_engine.core.analyzer import Analyzer, Selection
from stream_engine.core.doubts import Doubt
from stream_engine.core.events import Events
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Tick

log = logging.getLogger(__name__)


class TrafficAnalyzer(Analyzer):
    def __init__(self, settings: Settings, selection: Selection) -> None:
        super().__init__(settings, selection)
        own, limits_hit = settings[RoutineSettings], self.limits_hit
        self._scale = scale = Scale.of(settings)
        self._movement, self._deviations = MovementTracker(scale), DeviationTracker(scale)
        self._picture = Picture(scale, own.routine_days, local_timezone(settings), limits_hit)
        self._stalls, self._joiner = StallTracker(scale, limits_hit), Joiner(scale, limits_hit)
        self._open = Disruptions()
        self._routine_file = own.own_routine
        self._routine_digest = own.routine_digest
        self._read_routine_file()

    def advance(self, tick: Tick, paths: PredictedPaths | None) -> Events:
        self._open = Disruptions(self.observe(tick, paths))
        return []

    def provide(self) -> Disruptions:
        return self._open

    def observe(self, tick: Tick, paths: PredictedPaths | None = None) -> list[Disruption]:
        """All disruptions that are open after this tick."""
        frozen = int(np.count_nonzero(tick.doubts.doubt == Doubt.STALE))
        picture, time_s, tick = self._picture, tick.time_s, tick.trusted()
        movement = self._movement.advance(tick)
        surprises = self._deviations.advance(tick, movement, paths)
        scores = picture.advance(time_s, movement, surprises, frozen)
        signals = find_signals(picture.grid, scores, self.limits_hit)
        signals += self._stalls.advance(time_s, movement.stands, picture.grid, picture.known_days)
        return self._joiner.advance(time_s, signals)

    def finish(self) -> Events:
        """End all disruptions. What was learned stays."""
        self._picture.forget_runs()
        self._stalls.clear()
        self._joiner.clear()
        return []

    def learned(self) -> State:
        """The normal traffic alone, for a routine file."""
        return self._picture.learned()

    def add_learned(self, learned: State) -> None:
        """Take the hours of `learned` that are new. Those of another cell size are of no use."""
        if learned:
            self._picture.add_learned(learned)

    def _read_routine_file(self) -> None:
        if self._routine_file:
            ROUTINE_FILE.read(self._routine_file, self._take_routine)

    def _take_routine(self, state: State) -> None:
        learned = section(state, "traffic")
        if learned and learned["cell_m"] != self._scale.cell_m:
            log.warning(
                "incidents.routine was learned with cluster.radius_m = %g, so its usual traffic is "
                "left out. Run `learn` again with these settings.",
                2 * learned["cell_m"],
            )
        self.add_learned(learned)

    def save(self) -> State:
        return {
            "scale": np.array(self._scale),
            "routine_digest": np.array(self._routine_digest),
            **nest("movement", self._movement.save()),
            **nest("deviations", self._deviations.save()),
            **nest("picture", self._picture.save()),
            **nest("stalls", self._stalls.save()),
            **nest("joiner", self._joiner.save()),
        }

    def restore(self, state: State) -> None:
        """Under another cell size or tick, it keeps at most what `add_learned` would."""
        if tuple(state["scale"]) != self._scale:
            self.add_learned(section(state, "picture/history"))
            return
        self._movement.restore(section(state, "movement"))
        self._deviations.restore(section(state, "deviations"))
        self._picture.restore(section(state, "picture"))
        self._stalls.restore(section(state, "stalls"))
        self._joiner.restore(section(state, "joiner"))
        if state["routine_digest"] != self._routine_digest:
            self._read_routine_file()
