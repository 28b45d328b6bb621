"""When each object will reach the zones that ask. `docs/methods/arrivals.md` explains how."""

from stream_engine.analyzers.arrivals import events
from stream_engine.analyzers.arrivals.analyzer import ArrivalPrediction
from stream_engine.analyzers.arrivals.values import ExpectedArrivals
from stream_engine.analyzers.arrivals.zones import asks_for_arrivals
from stream_engine.analyzers.places.events import TOPIC
from stream_engine.analyzers.places.values import FleetVisits
from stream_engine.analyzers.prediction.values import References
from stream_engine.analyzers.zones import ZoneSettings
from stream_engine.core.analyzer import Declaration
from stream_engine.core.events import EventType
from stream_engine.core.tick import Tick

DECLARATIONS = [
    Declaration(
        name="arrivals",
        analyzer=ArrivalPrediction,
        per_object=True,
        settings=(ZoneSettings,),
        switch="incidents.zones",
        only_if=asks_for_arrivals,
        events=(
            EventType(events.EXPECTED, events.ArrivalExpectedData, TOPIC),
            EventType(events.CANCELLED, events.ArrivalCancelledData, TOPIC),
        ),
        needs=(Tick, References, FleetVisits),
        provides=ExpectedArrivals,
    )
]
