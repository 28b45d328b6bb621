"""Co-movement, or who travels together: convoys, flocks and swarms."""

from functools import partial
from typing import Any

from stream_engine.analyzers.comovement.convoys_flocks import ConvoyFlockDetector, Convoys, Flocks
from stream_engine.analyzers.comovement.events import ComovementData
from stream_engine.analyzers.comovement.settings import ConvoySettings, FlockSettings, SwarmSettings
from stream_engine.analyzers.comovement.swarms import SwarmDetector
from stream_engine.core.analyzer import EVERYTHING, LOWERED, Declaration, Shaping
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.events import EventType

_CLUSTERS = ("cluster.radius_m", "cluster.min_points")


def _declare(kind: str, grouping: tuple[str, ...], limit: Shaping, **own: Any) -> Declaration:
    """Open patterns go on under other thresholds, so that each still gets its closing event."""
    shaping = (
        Shaping(("snapshot.interval_s",), "its open patterns", EVERYTHING),
        Shaping(
            (*grouping, f"{kind}.group_by", f"{kind}.min_objects"),
            "the exactness of the open patterns, whose earlier ticks keep their former groups",
        ),
        limit,
    )
    events = tuple(EventType(f"{kind}.{state}", ComovementData) for state in ("active", "closed"))
    return Declaration(
        name=kind,
        switch=f"{kind}.enabled",
        events=events,
        needs=(ClusteredTick,),
        shaping=shaping,
        **own,
    )


DECLARATIONS = [
    _declare(
        "convoy",
        _CLUSTERS,
        Shaping(("convoy.max_sets",), "any sets beyond the new limit", when=LOWERED),
        analyzer=partial(ConvoyFlockDetector, "convoy"),
        settings=(ConvoySettings,),
        provides=Convoys,
        provides_if="convoy.open_incidents",
    ),
    _declare(
        "flock",
        ("flock.diameter_m", "flock.max_speed_m_s", "flock.away_from"),
        Shaping(("flock.max_sets",), "any sets beyond the new limit", when=LOWERED),
        analyzer=partial(ConvoyFlockDetector, "flock"),
        settings=(FlockSettings,),
        provides=Flocks,
        provides_if="flock.open_incidents",
    ),
    _declare(
        "swarm",
        _CLUSTERS,
        Shaping(("swarm.window_ticks",), "part of the present window, whose bounds have moved"),
        analyzer=SwarmDetector,
        settings=(SwarmSettings,),
    ),
]
