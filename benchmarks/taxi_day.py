"""A day of San Francisco's 500 taxis with the default settings, beside the last release.

Both are timed from process start with compiled kernels, in turns and on the same cores, and write
all their events as JSON. The release comes from git. `python -m benchmarks.taxi_day 1` makes one
round.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import ProcessCost, data_file, report, run_engine

RELEASE = "d29603e"
DAY = "cabspotting_sf/2008-05-20.csv.gz"
REPOSITORY = Path(__file__).parents[1]


def replay(code: Path) -> ProcessCost:
    day = data_file(DAY).resolve()
    with contextlib.chdir(code):  # `python -m` takes the package there before the installed one.
        return run_engine("replay", day, "--out", "-")


def main(rounds: int = 3) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("NUMBA_CACHE_DIR", f"{folder}/cache")
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=REPOSITORY)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        sides = REPOSITORY, Path(folder)
        for code in sides:
            replay(code)  # Compiles.
        costs = zip(*([replay(code) for code in sides] for _ in range(rounds)), strict=True)
    ours, release = (
        ProcessCost._make(map(statistics.median, zip(*side, strict=True))) for side in costs
    )
    report(
        "`replay` of a day of 500 taxis, everything on, from process start",
        f"{ours.wall_s:.1f} s, with {ours.cpu_s:.1f} s of CPU",
        f"The release, {release.wall_s:.1f} s, with {release.cpu_s:.1f} s of CPU",
        f"{release.wall_s / ours.wall_s:.1f} times as fast",
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
