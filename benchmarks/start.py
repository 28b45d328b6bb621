"""How long the command takes to start, with and without compiled kernels."""

import os
import tempfile
from pathlib import Path

from benchmarks.measure import median_seconds, report, run_engine, use_one_core

_PLAIN_NUMBA = """
import numba
from stream_engine.core import kernel
kernel.kernel = numba.njit(nogil=True, error_model="numpy", cache=True)
"""
"""A `sitecustomize` that takes the place of `@kernel`."""


def starts_s() -> tuple[float, float, float]:
    """The first `demo`, the second, and a `replay` of next to nothing."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        cold, warm = (run_engine("demo", "--report", f"{folder}/map.html").wall_s for _ in range(2))
        pings = Path(folder, "pings.csv")
        rows = (f"{number},{60 * minute},11,48\n" for minute in range(15) for number in range(12))
        pings.write_text("id,time,lon,lat\n" + "".join(rows))
        return cold, warm, median_seconds(lambda: run_engine("replay", pings))[0]


def main() -> None:
    (help_s,) = median_seconds(lambda: run_engine("--help"))
    report("`--help`", f"{help_s:.2f} s", "", "")
    cold_s, warm_s, _ = starts_s()
    report("The first `demo`, which compiles", f"{cold_s:.0f} s", f"the next, {warm_s:.1f} s", "")
    use_one_core()
    ours = starts_s()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(_PLAIN_NUMBA)
        paths = (folder, str(Path.cwd()), os.environ.get("PYTHONPATH"))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        plain = starts_s()
    for work, which in (("The first `demo`", 0), ("A later `replay` of 180 pings", 2)):
        beside = f"plain `numba.njit(cache=True)`, {plain[which]:.1f} s"
        share = f"{ours[which] / plain[which]:.2f} of the time"
        report(f"{work}, on one core", f"{ours[which]:.1f} s", beside, share)


if __name__ == "__main__":
    main()
