"""A San Francisco day of predictions, written as GeoParquet beside JSON Lines, on one core."""

import tempfile
import time
from pathlib import Path

import numpy as np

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


def cpu_to_write_s(path: Path, steps: list[Events], settings: Settings) -> tuple[float, float]:
    """That of all threads, and that of the one which the engine runs on."""
    all_s, own_s = time.process_time(), time.thread_time()
    with event_writer(path, settings.name, table_for(path, settings, ONLY)) as write:
        for events in steps:
            write(events)
    return time.process_time() - all_s, time.thread_time() - own_s


def main() -> None:
    use_one_core()
    settings = load_settings()
    with open_files([data_file(DAY)], settings.input) as feed:
        steps = [step.events for step in Engine(settings, Selection(ONLY)).run(feed.batches())]
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "day.parquet"), Path(folder, "day.jsonl")
        rounds = [[cpu_to_write_s(path, steps, settings) for path in paths] for _ in range(ROUNDS)]
        ours_mb, lines_mb = (path.stat().st_size / 1e6 for path in paths)
    (ours_s, own_s), (lines_s, _) = np.median(rounds, axis=0)
    report(
        f"Writing a San Francisco day's {sum(map(len, steps)):,} predictions as GeoParquet",
        f"{ours_s:.1f} s of CPU, {own_s:.1f} s of it on the engine's thread; {ours_mb:.0f} MB",
        f"JSON Lines, {lines_s:.1f} s, {lines_mb:.0f} MB",
        f"{ours_mb / lines_mb:.2f} of the size; {own_s / lines_s:.1f} of the time on that thread, "
        f"and {ours_s / lines_s:.1f} in all",
    )


if __name__ == "__main__":
    main()
