"""`simulate`: the simulated city as a live feed."""

import math
import time
from collections.abc import Iterator
from typing import Annotated

import typer

from stream_engine.cli.options import Config, Fleet, Overrides
from stream_engine.core.errors import InputError

_MAX_SPAN_S = 60
_PAUSE_S = 0.5


def command(
    objects: Annotated[
        int, typer.Option(min=1, max=10**6, help="Vehicles in routine traffic.")
    ] = 600,
    past: Annotated[
        int, typer.Option(min=0, max=10**6, metavar="MINUTES", help="Start this long ago.")
    ] = 60,
    speed: Annotated[
        float | None,
        typer.Option(metavar="X", help="Send the past at X times real time, not at full speed."),
    ] = None,
    minutes: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many simulated minutes.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same city.")] = 0,
    fleet: Fleet = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Send a simulated city to the input topic: first its recent past, then in real time."""
    import asyncio

    from stream_engine.cli.terminal import console
    from stream_engine.configuration import load_settings
    from stream_engine.core.fleets import of_fleet
    from stream_engine.core.times import iso_time
    from stream_engine.kafka.publisher import publish
    from stream_engine.kafka.settings import KafkaSettings
    from stream_engine.simulation.city import City

    if speed is not None and not 0 < speed < math.inf:
        raise InputError("--speed must be above 0. Leave it out for full speed.")
    settings = load_settings(config, overrides, fleet)
    if settings.input.fleet and not settings.input.only_fleet:
        raise InputError("input.fleet is set, so name the city's fleet with --fleet NAME.")
    # The city's pings depend only on the time, so a restart goes on with the same city.
    city = City(objects, seed=seed, start_s=0, duration_s=math.inf, disruptions=True)
    start_s = int(time.time()) - 60 * past
    stop_s = start_s + 60 * minutes if minutes else math.inf
    topic = settings[KafkaSettings].input_topic
    console.print(f"Sending the city to {topic}, from {iso_time(start_s)}.")
    spans = _due_spans(start_s, stop_s, speed)
    batches = (of_fleet(city.between(*span), settings.input.only_fleet or "") for span in spans)
    asyncio.run(publish(batches, settings))


def _due_spans(start_s: float, stop_s: float, speed: float | None) -> Iterator[tuple[float, float]]:
    """Never ahead of the wall clock: a worker rejects pings from the future."""
    began_s, sent_s = time.time(), start_s
    while sent_s < stop_s:
        due_s = now_s = time.time()
        if speed:
            due_s = min(now_s, start_s + speed * (now_s - began_s))
        until_s = min(due_s, sent_s + _MAX_SPAN_S, stop_s)
        if until_s > sent_s:
            yield sent_s, until_s
            sent_s = until_s
        if until_s == due_s:
            time.sleep(_PAUSE_S)
