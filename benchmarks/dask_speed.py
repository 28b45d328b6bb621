"""Both Beijing days on one Dask worker and on two, each pinned to a core.

The client and the scheduler share those two cores. Any arguments go to `replay`.
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from distributed import Client, get_task_stream

from benchmarks.measure import data_file, report, run_engine
from tests.support.dask_cluster import Processes

CHAINS = ("ticks", "shard", "detect")
"""The stages that run one task at a time, however many workers there are."""


def timed(cores: list[int], arguments: list[object]) -> tuple[float, Counter[str]]:
    """The replay's time, and that of its tasks by their name."""
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        address = processes.scheduler()
        for core in cores:
            processes.worker(address, "--no-nanny", inside=("taskset", "--cpu-list", core))
        with Client(address) as client:
            client.wait_for_workers(len(cores))
            with get_task_stream(client) as stream:
                wall_s = run_engine("replay", *arguments, "--scheduler", address).wall_s
    tasks_s = Counter[str]()
    for task in stream.data:
        for span in task["startstops"]:
            if span["action"] == "compute":
                tasks_s[task["key"].partition("-")[0]] += span["stop"] - span["start"]
    return wall_s, tasks_s


def main() -> None:
    arguments = [data_file("tdrive_beijing"), *sys.argv[1:]]
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)
    two_s, tasks_s = timed(cores, arguments)
    one_s, _ = timed(cores[:1], arguments)
    slowest = max(CHAINS, key=tasks_s.__getitem__)
    work = " ".join(["`replay`", *sys.argv[1:], "of both Beijing days on two Dask workers"])
    report(work, f"{two_s:.0f} s", f"On one, {one_s:.0f} s", f"{one_s / two_s:.2f} times as fast")
    report(
        f"Its longest chain of tasks, `{slowest}`",
        f"{tasks_s[slowest]:.0f} s",
        f"All its tasks, {tasks_s.total():.0f} s",
        f"A serial share of {tasks_s[slowest] / tasks_s.total():.0%}",
    )
    print(*(f"{name} {s:.1f} s" for name, s in tasks_s.most_common()), sep=", ", file=sys.stderr)


if __name__ == "__main__":
    main()
