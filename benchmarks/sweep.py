"""A sweep of ten thresholds beside one replay, in CPU time from process start."""

from benchmarks.measure import data_file, report, run_engine, use_one_core

DAY = "cabspotting_sf/2008-05-20.csv.gz"
THRESHOLDS = {"crowd.min_size": range(10, 30, 2), "cluster.radius_m": range(100, 350, 25)}
WORK = {
    "`--only gathering` on a San Francisco day": ["--only=gathering"],
    "every analyzer on its last six hours": ["--since=2008-05-21T01:00Z"],
}


def main() -> None:
    use_one_core()
    run_engine("replay", data_file(DAY), "--until=2008-05-20T08:00Z")  # Compiles.
    for work, options in WORK.items():
        replay_s = run_engine("replay", data_file(DAY), *options).cpu_s
        for name, values in THRESHOLDS.items():
            vary = f"--vary={name}={','.join(map(str, values))}"
            sweep_s = run_engine("sweep", data_file(DAY), vary, *options).cpu_s
            report(
                f"A sweep of ten `{name}`, {work}",
                f"{sweep_s:.1f} s of CPU",
                f"One replay, {replay_s:.1f} s",
                f"{sweep_s / replay_s:.1f} replays",
            )


if __name__ == "__main__":
    main()
