"""All stages in one process, for input that comes in time order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stream_engine.core.analyzer import Selection, Values
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.events import Events, JoinedEvents
from stream_engine.core.fleets import in_fleet
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick
from stream_engine.engine.ahead import clustered_ahead
from stream_engine.engine.diagnosis import Problem
from stream_engine.engine.facts import Facts, facts_of
from stream_engine.engine.fleet_ticks import FleetTick
from stream_engine.engine.stages import Detector, Shard
from stream_engine.engine.tick_builder import TickBuilder


class Step(NamedTuple):
    tick: Tick | None
    """None in the last step, which closes what was still open."""
    per_object: Events
    detected: Events
    values: Values
    rejects: Rejects
    last_pings: Pings | None = None
    """In the last step, those accepted after the last tick."""
    facts: Facts | None = None
    """In the last step."""
    fleet: str = ""
    time_s: int = 0
    """The steps of several fleets come in the order of this, and then of their names."""

    @property
    def events(self) -> Events:
        return JoinedEvents([self.per_object, self.detected])


def tick_step(
    detector: Detector,
    tick: Tick,
    rejects: Rejects,
    shard_values: Values,
    clustered: ClusteredTick | None,
    per_object: Events = (),
) -> Step:
    """Takes the detector through a tick, after the shard."""
    detected = detector.advance(tick, shard_values, clustered)
    return _step(detector, tick, per_object, detected, rejects)._replace(time_s=tick.time_s)


def last_step(
    detector: Detector,
    builder: TickBuilder,
    rejects: Rejects,
    shard_limits: Counter[str],
    per_object: Events = (),
) -> Step:
    """Finishes the detector, after the shard."""
    last_pings = builder.last_pings
    step = _step(detector, None, per_object, detector.finish(last_pings), rejects)
    return step._replace(last_pings=last_pings, facts=facts_of(builder, shard_limits, detector))


def _step(
    detector: Detector, tick: Tick | None, per_object: Events, detected: Events, rejects: Rejects
) -> Step:
    fleet = detector.settings.input.only_fleet or ""
    per_object, detected = in_fleet(per_object, fleet), in_fleet(detected, fleet)
    return Step(tick, per_object, detected, detector.values, rejects, fleet=fleet)


class Analysis:
    """One fleet's shard and detector. With fleets, its settings are from `settings_for`."""

    def __init__(self, settings: Settings, selection: Selection) -> None:
        self.shard = Shard(settings, selection)
        self.detector = Detector(settings, selection)

    def advance(self, tick: Tick, rejects: Rejects, clustered: ClusteredTick | None = None) -> Step:
        per_object = self.shard.advance(tick)
        return tick_step(self.detector, tick, rejects, self.shard.values, clustered, per_object)

    def finish(self, builder: TickBuilder, rejects: Rejects) -> Step:
        per_object = self.shard.finish(builder.last_pings)
        return last_step(self.detector, builder, rejects, self.shard.limits_hit, per_object)


class Engine(Analysis):
    """Of one fleet, whose stages can be reached before it runs and afterwards."""

    def __init__(self, settings: Settings, selection: Selection) -> None:
        super().__init__(settings, selection)
        self.builder = TickBuilder(settings)

    @property
    def limits_hit(self) -> Counter[str]:
        return facts_of(self.builder, self.shard.limits_hit, self.detector).limits_hit

    def health(self) -> list[Problem]:
        """What has been wrong with the feed so far."""
        return facts_of(self.builder, self.shard.limits_hit, self.detector).health

    def run(self, batches: Iterable[Pings]) -> Iterator[Step]:
        """No batch may hold a ping earlier than one in a batch before it. The builder runs ahead
        of the steps, and another thread may read the batches."""
        ticks = (FleetTick.of(tick, self.builder) for tick in self.builder.ticks_of(batches))
        for built, clustered in clustered_ahead(ticks, lambda _: self.detector):
            assert built.tick
            yield self.advance(built.tick, built.rejects, clustered)
        yield self.finish(self.builder, self.builder.take_rejects())
