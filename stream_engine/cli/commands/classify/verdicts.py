"""`classify predict`."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from stream_engine.classification.classifier import Classifier
from stream_engine.classification.tracks import TOO_SHORT
from stream_engine.classification.verdicts import verdict_records
from stream_engine.cli.output import write_json_lines
from stream_engine.cli.terminal import console, printable, progress_bars
from stream_engine.core.trajectories import Trajectories


def write_verdicts(classifier: Classifier, trajectories: Trajectories, *, as_json: bool) -> None:
    with progress_bars() as progress:
        progress.add_task("Classifying", total=None)
        records = list(verdict_records(classifier, trajectories))
    if as_json:
        write_json_lines(records)
    else:
        sys.stdout.writelines(_table_lines(records))
        sys.stdout.flush()
    counts = Counter(printable(record["label"] or TOO_SHORT) for record in records)
    console.print(f"Classes: {', '.join(f'{n:,} {name}' for name, n in counts.most_common())}.")


def _table_lines(records: list[dict[str, Any]]) -> Iterator[str]:
    """By hand, since rich takes a millisecond a row."""
    trip = ["trip"] if any("trip" in record for record in records) else []
    names = ["id", *trip, "start", "pings", "probability", "label"]
    rows = [[name.title() for name in names]]
    for record in records:
        shown = record | (
            {"probability": "", "label": f"({TOO_SHORT})"} if "error" in record else {}
        )
        rows.append([printable(str(shown.get(name, ""))) for name in names])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip() + "\n"
