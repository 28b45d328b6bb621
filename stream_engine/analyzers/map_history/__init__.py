"""What the map remembers from tick to tick. It has no events: `web/` draws it."""

from stream_engine.analyzers.incidents.analyzer import IncidentNews
from stream_engine.analyzers.map_history.analyzer import MapHistory
from stream_engine.analyzers.map_history.migrations import MIGRATIONS
from stream_engine.core.analyzer import Declaration, Shaping
from stream_engine.core.tick import Tick

DECLARATIONS = [
    Declaration(
        name="map",
        analyzer=lambda settings, _: MapHistory(settings),
        needs=(Tick, IncidentNews),
        provides=MapHistory,
        migrations=MIGRATIONS,
        shaping=(Shaping(("snapshot.interval_s",), "its histories", ("memory",)),),
    )
]
