"""Route watches: searches that stand in the stream."""

from stream_engine.analyzers.watches.analyzer import RouteWatcher
from stream_engine.analyzers.watches.events import MATCH_FOUND, MatchData
from stream_engine.analyzers.watches.settings import WatchSettings
from stream_engine.core.analyzer import Declaration, Shaping
from stream_engine.core.events import EventType

DECLARATIONS = [
    Declaration(
        name="watches",
        analyzer=RouteWatcher,
        per_object=True,
        settings=(WatchSettings,),
        switch="watch.routes",
        events=(EventType(MATCH_FOUND, MatchData),),
        shaping=(
            Shaping(
                (
                    "watch.routes",
                    "watch.measure",
                    "watch.radius_m",
                    "watch.max_distance_m",
                    "watch.fill",
                ),
                "the passages under way along any route that this changes",
            ),
        ),
    )
]
