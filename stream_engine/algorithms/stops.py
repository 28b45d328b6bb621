"""Stops, with no other analyzer."""

from typing import Any

from stream_engine.analyzers.places.events import STOP_ENDED
from stream_engine.api import SettingsLike, replay
from stream_engine.results.frames import of_same_kind


def find_stops(pings: object, settings: SettingsLike = None) -> Any:
    """A row for each stop: the table of `replay --only stop.ended`, in the library of `pings`.

    Both arguments are as in `replay`, such as `{"stop": {"radius_m": 50, "min_s": 300}}`.
    """
    with replay(pings, settings, only=STOP_ENDED) as run:
        return of_same_kind(run.to_polars(), pings)
