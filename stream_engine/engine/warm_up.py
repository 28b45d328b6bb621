"""A made-up group on which to run the engine, so that its kernels are compiled before their use."""

from collections.abc import Iterator

import numpy as np

from stream_engine.core.analyzer import Selection
from stream_engine.core.geo.sphere import unit_vectors
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Snapshot, Tick
from stream_engine.core.times import US_PER_S
from stream_engine.engine.declarations import load_declarations, running
from stream_engine.engine.pipeline import Analysis

_OBJECTS = 40
_TICKS = 30


def made_up_pings(settings: Settings) -> Pings:
    """In time order. Half of the group stands, and half drives east in single file."""
    tick, number = np.divmod(np.arange(_TICKS * _OBJECTS), _OBJECTS)
    time_us = tick * settings.snapshot.interval_s * US_PER_S
    lon = 1 + np.where(number % 2, 0.002 * (tick + number // 10), 1e-6 * number)
    return Pings.of(number.astype("S"), time_us, lon, 1)


def warm_up_analyzers(settings: Settings, selection: Selection) -> None:
    """One built-in analyzer after another, and without the tick builder. A run begins with that and
    goes tick by tick, so the two seldom need the same kernel at the same time."""
    for declared in running(settings, selection):
        if declared.events and declared in load_declarations():
            analysis = Analysis(settings, Selection(tuple(each.name for each in declared.events)))
            for tick in _ticks(made_up_pings(settings)):
                analysis.advance(tick, Rejects.concat([]))


def _ticks(pings: Pings) -> Iterator[Tick]:
    for rows in np.arange(len(pings)).reshape(_TICKS, _OBJECTS):
        now = pings[rows[np.argsort(pings.key[rows])]]
        snapshot = Snapshot(now.key, now.id, unit_vectors(now.lon, now.lat), np.zeros(_OBJECTS))
        yield Tick(int(now.time_us[0]) // US_PER_S, snapshot, now)
