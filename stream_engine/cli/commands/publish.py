"""`publish`: sends files or a live feed to the input topic."""

import re
from pathlib import Path
from typing import Annotated

import typer

from stream_engine.cli.options import Config, Fleet, Overrides
from stream_engine.core.errors import EngineError, InputError

_ADDRESS = re.compile(r"\s*(?!s3://)[A-Za-z][\w+.-]*://")


def command(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE... | URL",
            help="Files or folders, or one address: http(s)://... or mqtt(s)://HOST/TOPIC.",
        ),
    ],
    speed: Annotated[
        float | None,
        typer.Option(metavar="X", help="Pace files at X times real time, not at full speed."),
    ] = None,
    every: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How often to poll an HTTP address. [default: 30]"),
    ] = None,
    fleet: Fleet = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Send files, or a live HTTP or MQTT feed, to the input topic."""
    if not any(map(_ADDRESS.match, sources)):
        if every is not None:
            raise InputError("--every needs an address that begins with http:// or https://.")
        _publish_files([Path(each) for each in sources], speed, config, overrides, fleet)
    elif len(sources) > 1:
        raise InputError("Give one address and nothing else. Start a `publish` for each feed.")
    elif speed is not None:
        raise InputError("--speed is for files. A live feed is sent as it comes.")
    else:
        _publish_feed(sources[0].strip(), every, config, overrides, fleet)


def _publish_feed(
    address: str, every_s: float | None, config: Config, overrides: Overrides, fleet: Fleet
) -> None:
    from stream_engine.cli.serving import serve
    from stream_engine.configuration import load_settings
    from stream_engine.feeds.live.addresses import open_source
    from stream_engine.kafka.relay import Relay

    settings = load_settings(config, overrides, fleet)
    relay = Relay(open_source(address, every_s, settings), settings)
    serve(relay.run, relay.stop)


def _publish_files(
    files: list[Path], speed: float | None, config: Config, overrides: Overrides, fleet: Fleet
) -> None:
    import asyncio

    from stream_engine.cli.terminal import console, progress_bars
    from stream_engine.configuration import load_settings
    from stream_engine.feeds.files import open_files
    from stream_engine.kafka.client.connection import BrokerTroubleError, check_connection
    from stream_engine.kafka.publisher import publish
    from stream_engine.kafka.settings import KafkaSettings

    if speed is not None and not speed > 0:
        raise InputError("--speed must be above 0. Leave it out for full speed.")
    settings = load_settings(config, overrides, fleet)
    asyncio.run(check_connection(settings[KafkaSettings]))  # Reading the files may take a while.
    with progress_bars() as progress, open_files(files, settings.input) as feed:
        bar = progress.add_task("Publishing", total=feed.total)
        try:
            asyncio.run(
                publish(feed.batches(), settings, speed, lambda sent: progress.advance(bar, sent))
            )
        except BrokerTroubleError as error:
            raise EngineError(
                f"{error} Only some of the pings were sent. It is safe to publish them again: a "
                "worker drops repeats as duplicates, or as late."
            ) from None
    console.print(f"Published {feed.total:,} pings to {settings[KafkaSettings].input_topic}.")
    for reason, count in feed.rejects.counts().most_common():
        console.print(f"Not sent: {count:,} rejected as {reason.label}.")
    for note in feed.notes:
        console.print(note)
