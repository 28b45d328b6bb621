"""A Beijing replay with the client, the scheduler, two workers and MinIO each in its own network
namespace. It needs root, and `minio`. Any arguments go to `replay`, in place of an hour's span."""

import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from benchmarks.measure import data_file, report
from tests.support.command import COMMAND
from tests.support.dask_cluster import Processes, namespaces

MIDNIGHT = ("--since", "2008-02-03T23:30+08:00", "--until", "2008-02-04T00:30+08:00")
"""It takes pings from both files."""


def events_of(command: list[object], environment: Mapping[str, str]) -> tuple[str, int]:
    """Their hash and number."""
    words = [*map(str, command), *(sys.argv[1:] or MIDNIGHT), "--out", "-"]
    digest, count = hashlib.sha256(), 0
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=environment) as child:
        for line in child.stdout or ():
            digest.update(line)
            count += 1
    if child.returncode:
        sys.exit("The replay has failed.")
    return digest.hexdigest(), count


def main() -> None:
    days = data_file("tdrive_beijing")
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
        s3, scheduler, client, *workers = namespaces(processes, 5)
        processes.s3_server(days, **s3)
        address = processes.scheduler(**scheduler)
        for worker in workers:
            processes.worker(address, **worker)
        remote = ["replay", f"s3://pings/{days.name}", "--scheduler", address]
        apart = events_of([*client["inside"], *COMMAND, *remote], processes.environment)
        alone = events_of([*COMMAND, "replay", days], processes.environment)
    result = "The same bytes" if apart == alone else "DIFFERENT"
    work = "Beijing from S3, with each part of Dask in its own network namespace"
    report(work, f"{apart[1]:,} events", f"One process on the files, {alone[1]:,}", result)
    sys.exit(apart != alone)


if __name__ == "__main__":
    main()
