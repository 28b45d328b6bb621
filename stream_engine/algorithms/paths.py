"""Path prediction, with no other analyzer."""

from typing import Any, Literal

from stream_engine.api import SettingsLike, settings_of
from stream_engine.core.errors import InputError
from stream_engine.core.events import Events
from stream_engine.core.times import US_PER_S
from stream_engine.engine.hints import switched_off
from stream_engine.engine.pipeline import Engine
from stream_engine.feeds.files import open_pings
from stream_engine.feeds.span import TimeLike, span_us
from stream_engine.results.frames import of_same_kind
from stream_engine.results.warning import warn
from stream_engine.tables import Table


def predict_paths(
    pings: object,
    settings: SettingsLike = None,
    *,
    at: TimeLike = None,
    view: Literal["steps", "routes"] = "steps",
) -> Any:
    """Learn from the pings in time order, and tell where each moving object goes next.

    It gives one tick's rows of `replay --view`, in the library of `pings`.

    Args:
        pings: As in `replay`.
        settings: As in `replay`, such as `{"prediction": {"horizon_ticks": 20}}`.
        at: Predict from the last tick up to this time, and not from the last of all.
        view: A row is a step of a path, or with `prediction.routes` it can be a route.
    """
    validated = settings_of(settings)
    table = Table(validated, view=view)
    warn(switched_off(validated, table.selection))
    _, at_us = span_us(None, at, validated.input)
    latest: Events | None = None
    with open_pings(pings, validated.input) as feed:
        feed.require_one_fleet("The last tick")
        for step in Engine(validated, table.selection).run(feed.batches()):
            if step.tick is None or step.tick.time_s * US_PER_S > at_us:
                break
            latest = step.events
    if latest is None:
        raise InputError(f"The pings span no tick{'' if at is None else f' up to {at}'}.")
    return of_same_kind(table.frame(latest), pings)
