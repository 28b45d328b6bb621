"""A Beijing day on one core: gatherings beside scikit-learn, and each other pattern."""

import time

from benchmarks.beijing import DAY, beijing_ticks, flat_m
from benchmarks.measure import ProcessCost, data_file, report, run_engine, use_one_core


def replay(kind: str, repeats: int) -> ProcessCost:
    enable = () if kind == "gathering" else ("--set", f"{kind}.enabled=true")
    arguments = ("--only", kind, "--out", "-", *enable)
    run_engine("demo", "--minutes", 40, "--report", "/dev/null", *arguments)  # Compiles.
    runs = sorted(run_engine("replay", data_file(DAY), *arguments) for _ in range(repeats))
    return runs[repeats // 2]


def scikit_learn_s() -> float:
    from sklearn.cluster import DBSCAN  # Only now, as a child's peak memory starts from ours.

    total_s = 0.0
    for tick in beijing_ticks():
        points_m = flat_m(tick.snapshot.xyz)
        started = time.perf_counter()
        DBSCAN(200, min_samples=5, algorithm="kd_tree").fit(points_m)
        total_s += time.perf_counter() - started
    return total_s


def main() -> None:
    use_one_core()
    ours = replay("gathering", 5)
    others = {
        kind: replay(kind, 3 if kind == "convoy" else 1) for kind in ("convoy", "flock", "swarm")
    }
    peer_s = scikit_learn_s()
    report(
        "`replay --only gathering` of a Beijing day, from process start",
        f"{ours.wall_s:.1f} s, {ours.peak_bytes / 1e9:.2f} GB",
        f"scikit-learn clustering its snapshots, {peer_s:.1f} s",
        f"{peer_s / ours.wall_s:.1f} times as fast",
    )
    for kind, cost in others.items():
        report(
            f"`replay --only {kind}` of that day",
            f"{cost.wall_s:.1f} s",
            "the gathering replay",
            f"{cost.wall_s / ours.wall_s:.1f} times the time",
        )


if __name__ == "__main__":
    main()
