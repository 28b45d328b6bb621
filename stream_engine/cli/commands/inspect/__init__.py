"""`stream-engine inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_engine.cli.options import Config, Fleet, Overrides
from stream_engine.core.errors import InputError

if TYPE_CHECKING:
    from stream_engine.cli.commands.inspect.sample import Sample
    from stream_engine.core.settings import Settings

_PROBE_RECORDS = 10
_SAMPLE_RECORDS = 400_000
_SAMPLE_BYTES = 64 << 20


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Files or folders, or - for standard input."),
    ] = None,
    topic: Annotated[
        bool, typer.Option("--topic", help="Read the newest records of kafka.input_topic.")
    ] = False,
    fleet: Fleet = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Show how the input is understood, what is rejected and why, and settings that suit it.

    The output is a settings file: save it with > and pass it to --config.
    """
    from stream_engine.cli.commands.inspect.report import inspect_sample
    from stream_engine.cli.commands.inspect.sample import sample_files
    from stream_engine.configuration import load_settings
    from stream_engine.feeds.files import open_files

    if bool(files) == topic:
        raise InputError("Give either files or --topic. kafka.input_topic names the topic.")
    settings = load_settings(config, overrides, fleet)
    if files:
        with open_files(files, settings.input, require_usable=False) as feed:
            sample = sample_files(feed, settings)
    else:
        sample = _sample_topic(settings)
    inspection = inspect_sample(sample, settings)
    typer.echo(inspection.text.encode(), nl=False)  # TOML is UTF-8 in any locale.
    if inspection.failure:
        raise InputError(inspection.failure)


def _sample_topic(settings: "Settings") -> "Sample":
    import asyncio

    from stream_engine.cli.commands.inspect.sample import sample_topic
    from stream_engine.kafka.client.reader import newest_records
    from stream_engine.kafka.settings import KafkaSettings

    kafka = settings[KafkaSettings]
    # A record may be one ping, or a whole fleet's.
    probe = asyncio.run(newest_records(kafka, _PROBE_RECORDS))
    sizes = [len(record.value or b"") for records in probe.values() for record in records]
    count = min(_SAMPLE_RECORDS, _SAMPLE_BYTES // max([1, *sizes]))
    per_partition = max(_PROBE_RECORDS, count // max(1, len(probe)))
    return sample_topic(asyncio.run(newest_records(kafka, per_partition)), settings)
