"""The two stages: a shard runs the per-object analyzers, and the detector those of the whole fleet.

What each runs, in which order, and what passes from one to the other follow from the declarations.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import ClassVar, TypeVar

import numpy as np

from stream_engine.analyzers.drawn_zones import reads_zones, with_drawn_zones
from stream_engine.core.analyzer import Analyzer, Declaration, Selection, Values
from stream_engine.core.clusters import ClusteredTick, cluster
from stream_engine.core.errors import EngineError, IncompatibleStateError
from stream_engine.core.events import Events, JoinedEvents
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Tick
from stream_engine.engine.checkpoint import CheckpointPart
from stream_engine.engine.declarations import is_on, load_declarations, running

AnalyzerType = TypeVar("AnalyzerType", bound=Analyzer)
_Maker = Callable[[Declaration, Settings, Selection], Analyzer]
"""A sweep has its own, so that its runs can share analyzers."""
_DRAWN_ZONES = "drawn zones"
"""In a stage's state. No analyzer can have this name."""


def _make(declared: Declaration, settings: Settings, selection: Selection) -> Analyzer:
    return declared.analyzer(settings, selection)


class Stage:
    per_object: ClassVar[bool]

    def __init__(self, settings: Settings, selection: Selection, make: _Maker = _make) -> None:
        declared = self._own(load_declarations(settings.analyzers))
        self._parts = {each.name: CheckpointPart(each, settings) for each in declared}
        self._given, self._make = (settings, selection), make
        self._drawn_zones: bytes | None = None
        """None until a zone is drawn. From then on there is a zones file, even an empty one."""
        self._analyzers: dict[str, Analyzer] = {}
        self._start(settings)
        self.values = Values()
        """All that is known of the last tick."""

    def _start(self, settings: Settings) -> None:
        """Makes the analyzers that are missing or read the zones. One that was running goes on
        from its own state, just as after a restart with another zones file."""
        selection = self._given[1]
        self._running = self._own(running(settings, selection))
        needs = (kind for each in self._running for kind in each.needs)
        self._selection = replace(selection, values=(*selection.values, *needs))
        self.settings = settings
        """Its `incidents.zones` includes the drawn zones."""
        for declared in self._running:
            old = self._analyzers.get(declared.name)
            if old is None or reads_zones(declared):
                new = self._make(declared, settings, self._selection)
                self._analyzers[declared.name] = new
                if old is not None:
                    new.restore(old.save())
                    new.limits_hit.update(old.limits_hit)

    def _adopt_zones(self, drawn: bytes) -> None:
        self._drawn_zones = drawn
        self._start(with_drawn_zones(self._given[0], drawn))

    @property
    def limits_hit(self) -> Counter[str]:
        return sum((each.limits_hit for each in self._analyzers.values()), Counter[str]())

    def find(self, kind: type[AnalyzerType]) -> AnalyzerType | None:
        """None if no such analyzer is running."""
        return next((each for each in self._analyzers.values() if isinstance(each, kind)), None)

    def named(self, name: str) -> Analyzer | None:
        """None if it is not running."""
        return self._analyzers.get(name)

    def finish(self, last_pings: Pings | None = None) -> Events:
        closings = []
        for declared in self._running:
            analyzer = self._analyzers[declared.name]
            if last_pings:
                closings.append(self._selected(declared, analyzer.take_last_pings(last_pings)))
            closings.append(self._selected(declared, analyzer.finish()))
        return JoinedEvents(closings)

    def save(self) -> State:
        state: State = {}
        for name, analyzer in self._analyzers.items():
            state |= self._parts[name].save(analyzer)
        if self._drawn_zones is not None:
            state[_DRAWN_ZONES] = np.frombuffer(self._drawn_zones, np.uint8)
        return state

    def restore(self, state: State) -> list[str]:
        """Returns a warning for each loss. An analyzer that is newly switched on starts empty."""
        if unknown := analyzers_in(state) - self._parts.keys():
            raise IncompatibleStateError(
                f"The saved state has an analyzer `{min(unknown)}`, which this program lacks. "
                "It is in a newer stream-engine, or it was in the setting `analyzers`."
            )
        if _DRAWN_ZONES in state and (drawn := state[_DRAWN_ZONES].tobytes()) != self._drawn_zones:
            self._adopt_zones(drawn)
        return [
            warning
            for name, part in self._parts.items()
            for warning in part.restore(self._analyzers.get(name), state)
        ]

    def _advance(self, values: Values) -> Events:
        if (drawn := values[Tick].drawn_zones) != (self._drawn_zones or b""):
            self._adopt_zones(drawn)
        self.values, events = values, []
        for declared in self._running:
            analyzer = self._analyzers[declared.name]
            events.append(
                self._selected(declared, analyzer.advance(*map(values.get, declared.needs)))
            )
            if declared.provides and is_on(declared.provides_if, self.settings):
                values[declared.provides] = analyzer.provide()
            if declared.lends and declared.lends in self._selection.values:
                values[declared.lends] = analyzer.lend()
        return JoinedEvents(events)

    def _selected(self, declared: Declaration, events: Events) -> Events:
        if not isinstance(events, list):  # Columns of events are made only if they are asked for.
            return events
        if unknown := {event.name for event in events} - {each.name for each in declared.events}:
            raise EngineError(f"The analyzer {declared.name} does not declare {min(unknown)}.")
        return [event for event in events if self._selection.keeps(event.name)]

    def _own(self, declared: Iterable[Declaration]) -> list[Declaration]:
        return [each for each in declared if each.per_object == self.per_object]


class Shard(Stage):
    per_object = True

    def advance(self, tick: Tick) -> Events:
        return self._advance(Values({Tick: tick}))

    def summary(self) -> State:
        """Its values as named arrays, for a detector in another process. A field may be None."""
        state: State = {}
        for declared in self._running:
            if declared.provides and declared.provides in self.values:
                columns = self.values[declared.provides]._asdict().items()
                state |= nest(declared.name, {k: v for k, v in columns if v is not None})
        return state


class Detector(Stage):
    per_object = False

    def cluster(self, tick: Tick) -> ClusteredTick | None:
        """The first step, which has no state: any thread may take it, ahead of `advance`."""
        if not any(ClusteredTick in each.needs for each in self._running):
            return None
        rules = self.settings.cluster
        return ClusteredTick(tick, cluster(tick.snapshot, rules.radius_m, rules.min_points))

    def advance(self, tick: Tick, given: Values, clustered: ClusteredTick | None = None) -> Events:
        """`given` has the values of all shards, for the same tick."""
        values = Values(given | {Tick: tick, ClusteredTick: clustered or self.cluster(tick)})
        return self._advance(values)


def join_summaries(summaries: Sequence[State], settings: Settings) -> Values:
    """The values of all shards, in shard order, as one shard would have provided them.

    While settings change, shards may differ in an analyzer. Its value is left out for those ticks.
    """
    values = Values()
    for declared in load_declarations(settings.analyzers):
        parts = [section(summary, declared.name) for summary in summaries]
        layouts = {tuple((name, each.shape[1:]) for name, each in part.items()) for part in parts}
        if declared.provides and parts[0] and len(layouts) == 1:
            columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            values[declared.provides] = declared.provides(**columns)
    return values


def analyzers_in(state: Iterable[str]) -> set[str]:
    return {name.partition("/")[0] for name in state} - {_DRAWN_ZONES}


def part_of(state: State, analyzer: str) -> State:
    """What a stage needs in order to restore that one analyzer."""
    kept = (analyzer, _DRAWN_ZONES)
    return {name: array for name, array in state.items() if name.partition("/")[0] in kept}
