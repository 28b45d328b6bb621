"""A San Francisco day of predictions, written as GeoParquet beside JSON Lines, on one core."""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.measure import data_file, report, use_one_core
from stream_engine.cli.output import event_writer, table_for
from stream_engine.configuration import load_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.events import Events
from stream_engine.core.settings import Settings
from stream_engine.engine.pipeline import Engine
from stream_engine.feeds.files import open_files

DAY = "cabspotting_sf/2008-05-20.csv.gz"
ONLY = ("prediction",)
ROUNDS = 3


def cpu_to_write_s(path: Path, steps: list[Events], settings: Settings) -> float:
    started_s = time.process_time()
    with event_writer(path, settings.name, table_for(path, settings, ONLY)) as write:
        for events in steps:
            write(events)
    return time.process_time() - started_s


def main() -> None:
    use_one_core()
    settings = load_settings()
    with open_files([data_file(DAY)], settings.input) as feed:
        steps = [step.events for step in Engine(settings, Selection(ONLY)).run(feed.batches())]
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "day.parquet"), Path(folder, "day.jsonl")
        rounds = [[cpu_to_write_s(path, steps, settings) for path in paths] for _ in range(ROUNDS)]
        ours_mb, lines_mb = (path.stat().st_size / 1e6 for path in paths)
    ours_s, lines_s = map(statistics.median, zip(*rounds, strict=True))
    report(
        f"Writing a San Francisco day's {sum(map(len, steps)):,} predictions as GeoParquet",
        f"{ours_s:.1f} s of CPU, {ours_mb:.0f} MB",
        f"JSON Lines, {lines_s:.1f} s, {lines_mb:.0f} MB",
        f"{lines_s / ours_s:.1f} times as fast, {ours_mb / lines_mb:.2f} of the size",
    )


if __name__ == "__main__":
    main()
