"""The zones' gauges, for a lane of many fleets."""

from stream_engine.analyzers import zones
from stream_engine.core.analyzer import Selection
from stream_engine.core.fleets import settings_for
from stream_engine.engine.pipeline import Engine
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.metrics import Metrics
from stream_engine.kafka.units.context import UnitContext
from stream_engine.kafka.units.zone_metrics import ZoneGauges
from tests.support.places import circle, zone_file
from tests.support.scenes import HOME, as_pings, settings_with


def test_each_fleet_shows_its_own_zones_and_they_are_read_once(monkeypatch):
    names = [f"f{number}" for number in range(12)]
    file = zone_file(*(circle(f"Yard of {name}", 100, fleet=name) for name in names))
    settings = settings_with(input={"fleet": "fleet"}, incidents={"zones": file})
    detectors = {}
    for vans, name in enumerate(names, 1):
        engine = Engine(settings_for(settings, name), Selection())
        pings = as_pings([(van, minute * 60, *HOME) for minute in range(6) for van in range(vans)])
        for tick in engine.builder.ticks_of([pings]):
            engine.advance(tick, engine.builder.take_rejects())
        detectors[name] = engine.detector
    layout, metrics = Layout(settings), Metrics()
    context = UnitContext(layout.unit(1), layout, None, metrics, False, None)
    gauges = ZoneGauges(context)
    gauges.show(detectors)
    monkeypatch.delattr(zones, "read_zones")
    gauges.show(detectors)
    (shown,) = metrics.occupancy.collect()
    context.close()
    assert {sample.labels["zone"]: sample.value for sample in shown.samples} == {
        f"{name}/Yard of {name}": vans for vans, name in enumerate(names, 1)
    }
