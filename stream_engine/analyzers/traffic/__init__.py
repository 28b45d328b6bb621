"""What traffic is normal by place and time, and the closures, surges, slowdowns and stalls.

`analyzer` takes each tick through these. It has no events: incidents tell what it finds.

    what moves        movement, deviations from predicted paths -> counting, over a grid of cells
    what is usual     history -> usual; surroundings and silences, which explain a lull
    what departs      picture -> evidence -> signals; stalls
    what is one       joining -> disruption
"""

from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.analyzers.routine import RoutineSettings
from stream_engine.analyzers.traffic.analyzer import TrafficAnalyzer
from stream_engine.analyzers.traffic.disruption import Disruptions
from stream_engine.core.analyzer import LOWERED, Declaration, Shaping
from stream_engine.core.tick import Tick

DECLARATIONS = [
    Declaration(
        name="traffic",
        analyzer=TrafficAnalyzer,
        settings=(RoutineSettings,),
        switch="incidents.enabled",
        needs=(Tick, PredictedPaths),
        provides=Disruptions,
        shaping=(
            Shaping(("cluster.radius_m",), "its usual traffic, which it kept by cell"),
            Shaping(
                ("snapshot.interval_s", "snapshot.max_gap_s"),
                "the present hour's counts and the disruptions under way",
            ),
            Shaping(("incidents.routine_days",), "any hours beyond the new limit", when=LOWERED),
        ),
    )
]
