"""Both Beijing days on one Dask worker and on two, each pinned to a core.

The client and the scheduler share those two cores. Any arguments go to `replay`.
"""

import operator
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from distributed import Client, get_task_stream

from benchmarks.measure import data_file, report, run_engine
from tests.support.dask_cluster import Processes

CHAINS = ("ticks", "shard", "detect")
"""The stages that run one task at a time, however many workers there are."""


class Timing(NamedTuple):
    wall_s: float
    workers_cpu_s: list[float]
    others_cpu_s: float
    """Of the client and the scheduler."""
    tasks_s: Counter[str]


def timed(cores: list[int], arguments: list[object]) -> Timing:
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        address = processes.scheduler()
        for core in cores:
            processes.worker(address, "--no-nanny", inside=("taskset", "--cpu-list", core))
        with Client(address) as client:
            client.wait_for_workers(len(cores))
            before_s = cpu_s(client)
            with get_task_stream(client) as stream:
                cost = run_engine("replay", *arguments, "--scheduler", address)
            scheduler_s, *workers_s = map(operator.sub, cpu_s(client), before_s)
    tasks_s = Counter[str]()
    for task in stream.data:
        for span in task["startstops"]:
            if span["action"] == "compute":
                tasks_s[task["key"].partition("-")[0]] += span["stop"] - span["start"]
    return Timing(cost.wall_s, workers_s, scheduler_s + cost.cpu_s, tasks_s)


def cpu_s(client: Client) -> list[float]:
    workers = sorted(client.run(time.process_time).items())
    return [client.run_on_scheduler(time.process_time), *(each for _, each in workers)]


def main() -> None:
    arguments = [data_file("tdrive_beijing"), *sys.argv[1:]]
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)
    two, one = timed(cores, arguments), timed(cores[:1], arguments)
    two_s, one_s, tasks_s = two.wall_s, one.wall_s, two.tasks_s
    slowest = max(CHAINS, key=tasks_s.__getitem__)
    work = " ".join(["`replay`", *sys.argv[1:], "of both Beijing days on two Dask workers"])
    report(work, f"{two_s:.0f} s", f"On one, {one_s:.0f} s", f"{one_s / two_s:.2f} times as fast")
    report(
        f"Its longest chain of tasks, `{slowest}`",
        f"{tasks_s[slowest]:.0f} s",
        f"All its tasks, {tasks_s.total():.0f} s",
        f"A serial share of {tasks_s[slowest] / tasks_s.total():.0%}",
    )
    report(
        "The CPU time of its workers",
        " and ".join(f"{each:.0f} s" for each in two.workers_cpu_s),
        f"One alone, {one.workers_cpu_s[0]:.0f} s",
        f"The client and the scheduler add {two.others_cpu_s:.0f} s",
    )
    print(*(f"{name} {s:.1f} s" for name, s in tasks_s.most_common()), sep=", ", file=sys.stderr)


if __name__ == "__main__":
    main()
