"""A Beijing day on one core: gatherings beside scikit-learn, and each other pattern."""

import time

from benchmarks.beijing import DAY, beijing_ticks, flat_m
from benchmarks.measure import ProcessCost, data_file, report, run_engine, use_one_core

ROUNDS = 5
OTHER_KINDS = ("convoy", "flock", "swarm")


def replay(kind: str) -> ProcessCost:
    enable = () if kind == "gathering" else ("--set", f"{kind}.enabled=true")
    return run_engine("replay", data_file(DAY), "--only", kind, "--out", "-", *enable)


def in_turns() -> tuple[float, float]:
    """Our mean time, and scikit-learn's. They take turns, as the machine's speed drifts."""
    from sklearn.cluster import DBSCAN  # Only now, as a child's peak memory starts from ours.

    snapshots_m = [flat_m(tick.snapshot.xyz) for tick in beijing_ticks()]
    ours_s = peer_s = 0.0
    for turn in range(ROUNDS):
        ours_s += replay("gathering").wall_s / ROUNDS
        started_s = time.perf_counter()
        for points_m in snapshots_m[turn::ROUNDS]:
            DBSCAN(200, min_samples=5, algorithm="kd_tree").fit(points_m)
        peer_s += time.perf_counter() - started_s
    return ours_s, peer_s


def main() -> None:
    use_one_core()
    every_pattern = [f"--set={kind}.enabled=true" for kind in OTHER_KINDS]
    run_engine("demo", "--minutes", 40, "--report", "/dev/null", *every_pattern)  # Compiles.
    peak_gb = min(replay("gathering").peak_bytes for _ in range(2)) / 1e9
    ours_s, peer_s = in_turns()
    report(
        "`replay --only gathering` of a Beijing day, from process start",
        f"{ours_s:.1f} s, {peak_gb:.2f} GB",
        f"scikit-learn only clustering its snapshots, {peer_s:.1f} s",
        f"{peer_s / ours_s:.1f} times as fast",
    )
    for kind in OTHER_KINDS:
        wall_s = replay(kind).wall_s
        result = f"{wall_s / ours_s:.1f} times the time"
        report(f"`replay --only {kind}`", f"{wall_s:.1f} s", "The gathering replay", result)


if __name__ == "__main__":
    main()
