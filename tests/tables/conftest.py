import pytest

from stream_engine.core.analyzer import Selection
from stream_engine.core.events import JoinedEvents
from stream_engine.engine.pipeline import Engine
from tests.support.places import circle, settings_for
from tests.support.scenes import pings_of, place

DATE_LINE = (180.0, -17.0)


@pytest.fixture(scope="session")
def settings():
    zone = circle('=Suva, "Ø"', 500, DATE_LINE)
    return settings_for(zone, convoy={"enabled": True}, prediction={"routes": True})


@pytest.fixture(scope="session")
def events(settings):
    """A crowd stands on the antimeridian, and a convoy crosses it."""
    frames = [
        {f"moored-{n}": place(10 * n - 100, 7 * (n % 3), DATE_LINE) for n in range(20)}
        | {f"@ferry-{n}": place(300 * minute - 6000, 3000 + 20 * n, DATE_LINE) for n in range(6)}
        | {"follower": place(300 * minute - 9900, 3000, DATE_LINE)}
        for minute in range(40)
    ]
    steps = Engine(settings, Selection()).run([pings_of(frames)])
    return JoinedEvents([step.events for step in steps])
