"""What there is to tell of one fleet's run, besides its events. It is small, and plain data."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from stream_engine.analyzers.comovement.convoys_flocks import ConvoyFlockDetector
from stream_engine.analyzers.comovement.swarms import SwarmDetector
from stream_engine.analyzers.gatherings.detector import BestSeen, GatheringDetector
from stream_engine.engine.diagnosis import Problem, diagnose
from stream_engine.engine.stages import Detector
from stream_engine.engine.tick_builder import TickBuilder


class Facts(NamedTuple):
    accepted: int
    duplicates: int
    limits_hit: Counter[str]
    health: list[Problem]
    """What has been wrong with the feed."""
    gatherings: BestSeen | None
    unmet: dict[str, str]
    """For each kind of co-movement that was sought, why none would have been found."""


def facts_of(builder: TickBuilder, shard_limits: Counter[str], detector: Detector) -> Facts:
    settings, gatherings = detector.settings, detector.find(GatheringDetector)
    found_none = gatherings is not None and not gatherings.best_seen.has_gathering
    problems = diagnose(builder.monitor.worst, settings, found_no_gathering=found_none)
    unmet = {
        kind: ran.best_seen.unmet(settings.cluster)
        for kind in ("convoy", "flock", "swarm")
        if isinstance(ran := detector.named(kind), ConvoyFlockDetector | SwarmDetector)
    }
    return Facts(
        builder.accepted,
        builder.duplicates,
        builder.limits_hit + shard_limits + detector.limits_hit,
        [replace(each, fleet=settings.input.only_fleet or "") for each in problems],
        gatherings.best_seen if gatherings else None,
        unmet,
    )
