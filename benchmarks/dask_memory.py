"""Ten times both Beijing days, on two Dask workers of 1 GB each, one of which is killed half way.

The copies follow each other in time. Each file holds some of the taxis for all twenty days, in no
order, so every ping must be moved. Any arguments go to `replay`, in place of `--only gathering`.
"""

import hashlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import polars as pl
import psutil
from distributed import Client

from benchmarks.measure import data_file, report
from tests.support.command import COMMAND
from tests.support.dask_cluster import Processes, kill

COPIES = 10
FILES = 40
HALF_WAY = b'"time":"2008-02-13'


def write_input(folder: Path) -> int:
    """The number of rows."""
    days = [pl.read_csv(day) for day in sorted(data_file("tdrive_beijing").iterdir())]
    rows = pl.concat(days).with_columns(pl.col("time").str.to_datetime(time_zone="UTC"))
    folder.mkdir()
    for (file,), taxis in rows.group_by(pl.col("id") % FILES):
        later = (pl.col("time") + timedelta(days=2 * copy) for copy in range(COPIES))
        copies = pl.concat(taxis.with_columns(each) for each in later)
        copies.sample(fraction=1, shuffle=True, seed=0).write_parquet(folder / f"{file}.parquet")
    return COPIES * len(rows)


def replayed(arguments: list[object], half_way: Callable[[], None]) -> tuple[str, int, int]:
    """The events' hash and number, and the command's peak memory."""
    command, digest, count = [*COMMAND, "replay", *arguments, "--out", "-"], hashlib.sha256(), 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        peak = None
        for count, line in enumerate(child.stdout, 1):  # noqa: B007
            digest.update(line)
            if peak is None and HALF_WAY in line:
                peak = peak_bytes(child.pid)
                half_way()
    if child.returncode or peak is None:
        sys.exit("The replay has failed.")
    return digest.hexdigest(), count, peak


def peak_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
        rows = write_input(folder := Path(scratch, "pings"))
        arguments = [folder, *(sys.argv[1:] or ("--only", "gathering"))]
        address = processes.scheduler()
        nannies = [processes.worker(address, "--memory-limit", "1GB") for _ in range(2)]
        with Client(address) as client:
            client.wait_for_workers(2)
        workers = [[c.pid for c in psutil.Process(each.pid).children()] for each in nannies]
        peaks = []

        def kill_one() -> None:
            peaks.extend(map(peak_bytes, workers[0]))
            kill(nannies[0])

        started_s = time.perf_counter()
        digest, count, own_peak = replayed([*arguments, "--scheduler", address], kill_one)
        wall_s = time.perf_counter() - started_s
        peaks.extend(map(peak_bytes, workers[1]))  # It fails if the nanny had to restart it.
        report(
            f"{rows:,} pings in no order, on two Dask workers of 1 GB, one killed half way",
            f"{wall_s:.0f} s, {max(peaks) / 1e9:.2f} GB a worker, {own_peak / 1e9:.2f} GB here",
            "One process",
            f"The same {count:,} events"
            if replayed(arguments, lambda: None)[0] == digest
            else "DIFFERENT",
        )


if __name__ == "__main__":
    main()
