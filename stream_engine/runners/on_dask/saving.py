"""A stage's state, with what a replay's summary tells of and a checkpoint leaves out."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from stream_engine.core.analyzer import Analyzer
from stream_engine.core.health.faults import Fault, Sighting
from stream_engine.core.state import State
from stream_engine.engine.stages import Stage, analyzers_in
from stream_engine.engine.tick_builder import TickBuilder


class SavedBuilder(NamedTuple):
    state: State
    limits_hit: Counter[str]
    worst: dict[Fault, Sighting]

    @staticmethod
    def of(builder: TickBuilder) -> "SavedBuilder":
        return SavedBuilder(builder.save(), builder.limits_hit, builder.monitor.worst)

    def restore(self, builder: TickBuilder) -> None:
        builder.restore(self.state)
        builder.limits_hit.update(self.limits_hit)
        builder.monitor.worst = self.worst


class SavedStage(NamedTuple):
    state: State
    seen: list[tuple[Counter[str], Any]]

    @staticmethod
    def of(stage: Stage) -> "SavedStage":
        state = stage.save()
        analyzers = _analyzers(stage, state)
        return SavedStage(state, [(a.limits_hit, getattr(a, "best_seen", None)) for a in analyzers])

    def restore(self, stage: Stage) -> None:
        stage.restore(self.state)
        analyzers = _analyzers(stage, self.state)
        for analyzer, (limits_hit, best_seen) in zip(analyzers, self.seen, strict=True):
            analyzer.limits_hit.update(limits_hit)
            if hasattr(analyzer, "best_seen"):
                analyzer.best_seen = best_seen


def _analyzers(stage: Stage, state: State) -> Iterator[Analyzer]:
    return filter(None, map(stage.named, sorted(analyzers_in(state))))
