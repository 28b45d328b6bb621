"""Incidents: one per real event, judged against the routine, and forecast before they start.

`analyzer` takes each tick through these, from top to bottom:

    who stays         presence, confirmation -> groups, with members: who has stayed in which
    what is usual     warm_up -> routine, over cells; and the zones of core/zones/
    what may come     forecaster: features, surroundings, track_record -> forecast_model
    is it unusual     assessment
    who is in it      census
    what is told      matching -> lifecycle -> occupancy -> disruptions, which may be hosting;
                      travelling for convoys and flocks; each of them -> incident
"""

from stream_engine.analyzers.classes.values import Classes
from stream_engine.analyzers.comovement.convoys_flocks import Convoys, Flocks
from stream_engine.analyzers.gatherings.crowds import Crowds
from stream_engine.analyzers.incidents import events
from stream_engine.analyzers.incidents.analyzer import IncidentAnalyzer, IncidentNews
from stream_engine.analyzers.incidents.migrations import MIGRATIONS
from stream_engine.analyzers.incidents.settings import IncidentSettings
from stream_engine.analyzers.places.values import Visits
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.analyzers.traffic.disruption import Disruptions
from stream_engine.core.analyzer import LOWERED, Declaration, Shaping
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.events import EventType

DECLARATIONS = [
    Declaration(
        name="incidents",
        analyzer=IncidentAnalyzer,
        settings=(IncidentSettings,),
        switch="incidents.enabled",
        events=(
            EventType(events.FORECAST, events.ForecastData, "incidents", holds_ids=False),
            EventType(events.STARTED, events.IncidentData, "incidents", holds_ids=False),
            EventType(events.UPDATED, events.UpdatedData, "incidents", holds_ids=False),
            EventType(events.ENDED, events.EndedData, "incidents", holds_ids=False),
        ),
        needs=(
            ClusteredTick,
            Crowds,
            PredictedPaths,
            Classes,
            Convoys,
            Flocks,
            Disruptions,
            Visits,
        ),
        provides=IncidentNews,
        migrations=MIGRATIONS,
        shaping=(
            Shaping(
                ("cluster.radius_m", "crowd.min_ticks", "snapshot.interval_s"),
                "its record of how crowds have lately fared at each place, which forecasts use",
                ("record/", "warm_up/"),
            ),
            Shaping(
                ("crowd.min_ticks", "gathering.min_presence"),
                "up to that many ticks of its count of how long objects have stayed",
            ),
            Shaping(("incidents.routine_days",), "any routine beyond the new limit", when=LOWERED),
        ),
    )
]
