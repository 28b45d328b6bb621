"""Where each object stays: its stops, and its visits to the user's zones."""

from stream_engine.analyzers.places import events
from stream_engine.analyzers.places.settings import StopSettings, VisitSettings
from stream_engine.analyzers.places.stops import StopDetector
from stream_engine.analyzers.places.values import FleetVisits, Visits
from stream_engine.analyzers.places.visits import VisitTracker
from stream_engine.analyzers.zones import ZoneSettings
from stream_engine.core.analyzer import Declaration
from stream_engine.core.events import EventType

DECLARATIONS = [
    Declaration(
        name="stops",
        analyzer=StopDetector,
        per_object=True,
        settings=(StopSettings, ZoneSettings),
        switch="stop.enabled",
        events=(
            EventType(events.STOP_STARTED, events.StopStartedData, events.TOPIC),
            EventType(events.STOP_ENDED, events.StopEndedData, events.TOPIC),
        ),
    ),
    Declaration(
        name="visits",
        analyzer=VisitTracker,
        per_object=True,
        settings=(VisitSettings, ZoneSettings),
        switch="incidents.zones",
        events=(
            EventType(events.VISIT_STARTED, events.VisitStartedData, events.TOPIC),
            EventType(events.VISIT_OVERSTAYED, events.VisitOverstayedData, events.TOPIC),
            EventType(events.VISIT_ENDED, events.VisitEndedData, events.TOPIC),
        ),
        provides=Visits,
        lends=FleetVisits,
    ),
]
