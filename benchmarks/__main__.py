"""Runs the speed benchmarks in turn, and prints the table of `docs/methods/benchmarks.md`."""

import subprocess
import sys

BENCHMARKS = (
    "clustering",
    "replay",
    "taxi_day",
    "long_text",
    "study",
    "paper",
    "growth",
    "decoding",
    "kafka_ingest",
    "latency",
    "million",
    "places",
    "arrivals",
    "prediction",
    "search",
    "map_page",
    "start",
    "tables",
    "sweep",
)

print("| Name | Work | Ours | Beside | Result |\n|---|---|---|---|---|", flush=True)
failed = []
for name in sys.argv[1:] or BENCHMARKS:
    command = [sys.executable, "-m", f"benchmarks.{name}"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    for number, row in enumerate(done.stdout.splitlines()):
        print("|" if number else f"| `{name}`", row, flush=True)
    failed += [name] * bool(done.returncode)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
