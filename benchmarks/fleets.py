"""What a small fleet costs: a thousand of them in one replay, and one of them over four days.

A fleet is 50 of San Francisco's taxis. `python -m benchmarks.fleets many lean` picks parts: `many`,
or any of `CHOICES`.
"""

import ctypes
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.cities import SAN_FRANCISCO
from benchmarks.measure import report, run_engine, use_one_core
from stream_engine.analyzers.prediction.scores import read_scores
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.events import json_of
from stream_engine.core.pings import Pings
from stream_engine.core.state import State
from stream_engine.core.times import US_PER_S
from stream_engine.engine.pipeline import Engine

FLEETS, OBJECTS, MINUTES = 1000, 50, 12
SHORT_HISTORY = {"prediction": {"history_rows": 10_000}}
CHOICES: dict[str, tuple[dict[str, Any], tuple[int, ...]]] = {
    "defaults": ({}, (0, 1, 3, 6, 24, 72)),
    "bounded": (SHORT_HISTORY | {"incidents": {"routine_days": 3}}, (24, 72, 96)),
    "lean": (SHORT_HISTORY | {"incidents": {"enabled": False}}, (24, 72)),
}
"""Settings, and the hours after which the fleet is measured."""
_COPIES = 30


def taxis(days: int) -> Pings:
    return Pings.concat(list(SAN_FRANCISCO.batches(days)))


def many() -> None:
    """Each fleet is the first taxis to report in another stretch of two days."""
    use_one_core()  # With two, the peak memory would be that of only one of two processes.
    pings, length_us = taxis(2), MINUTES * 60 * US_PER_S
    first_us, parts = int(pings.time_us[0]), []
    for fleet in range(FLEETS):
        start_us = first_us + fleet * 150 * US_PER_S
        own = pings[slice(*np.searchsorted(pings.time_us, (start_us, start_us + length_us)))]
        own = own[np.isin(own.key, pl.Series(own.key).unique(maintain_order=True)[:OBJECTS])]
        columns = {"id": own.id, "time": own.time_us - start_us + first_us}
        rows = pl.DataFrame({**columns, "lon": own.lon, "lat": own.lat})
        parts.append(rows.with_columns(pl.col("id").cast(pl.String), fleet=fleet))
    rows = pl.concat(parts)
    del pings, parts
    with tempfile.TemporaryDirectory() as folder:
        rows.write_parquet(path := Path(folder) / "fleets.parquet")
        options = "--set", "input.fleet=fleet", "--out", "/dev/null"
        run_engine("replay", path, *options, "--fleet", 0)  # It compiles the kernels.
        cost = run_engine("replay", path, *options)
    report(
        f"{FLEETS:,} fleets of {OBJECTS} taxis, {MINUTES} minutes, {len(rows):,} pings",
        f"{cost.cpu_s:.0f} s of CPU, {cost.peak_bytes / 1e9:.2f} GB",
        f"{MINUTES * 60} s of real time",
        f"{cost.cpu_s / MINUTES / 60:.0%} of one core",
    )


def days(names: list[str]) -> None:
    pings = taxis(9)
    pings = pings[np.isin(pings.key, np.unique(pings.key)[:OBJECTS])]
    for _ in Engine(validate_settings({}), Selection()).run([pings[:5000]]):
        pass  # It loads the kernels.
    for name in names:
        for row in _growth(pings, *CHOICES[name]):
            report(f"One fleet, {name}, {row[0]}", *row[1:])


def _growth(
    pings: Pings, values: dict[str, Any], all_hours: tuple[int, ...]
) -> Iterator[tuple[str, str, str, str]]:
    engine, done = Engine(validate_settings(values), Selection()), 0
    for hours in all_hours:
        until_us = int(pings.time_us[0]) + hours * 3600 * US_PER_S
        stop, soon = np.searchsorted(pings.time_us, (until_us, until_us + 300 * US_PER_S))
        started = time.process_time()
        ticks = _feed(engine, pings[done:stop])
        tick_ms, done = (time.process_time() - started) * 1e3 / max(ticks, 1), stop
        started = time.process_time()
        states = [part.save() for part in (engine.builder, engine.shard, engine.detector)]
        save_ms = (time.process_time() - started) * 1e3
        saved = sum(array.nbytes for state in states for array in state.values())
        with multiprocessing.get_context("fork").Pool(1) as pool:
            following = pings[stop:soon] if hours else pings[:0]
            held = pool.apply(_resident_bytes, (values, states, following))
        scores = read_scores(engine.detector.values.of(PredictedPaths))
        yield (
            f"after {hours} h",
            f"{held / 1e6:.2f} MB, {tick_ms:.1f} ms a tick",
            f"Its state is {saved / 1e6:.2f} MB, saved in {save_ms:.1f} ms",
            f"Mean error at 10 minutes so far: {scores[-1].error_m:,.0f} m" if scores else "",
        )


def _feed(engine: Engine, pings: Pings) -> int:
    """Gives the number of ticks."""
    engine.builder.add(pings[np.arange(len(pings))])
    ticks = 0
    for tick in engine.builder.close(int(pings.time_us.max(initial=0))):
        for _ in json_of(engine.advance(tick, engine.builder.take_rejects()).events, "fleets"):
            pass
        ticks += 1
    return ticks


def _resident_bytes(values: dict[str, Any], states: list[State], following: Pings) -> float:
    """Of one fleet, from copies that are restored and then run for a few ticks."""
    settings, engines = validate_settings(values), []
    ctypes.CDLL(None).malloc_trim(0)  # Or the copies would fill memory that is counted already.
    before = _anonymous_bytes()
    for _ in range(_COPIES):
        engines.append(engine := Engine(settings, Selection()))
        for part, state in zip(
            (engine.builder, engine.shard, engine.detector), states, strict=True
        ):
            part.restore({name: array.copy() for name, array in state.items()})
        _feed(engine, following)
    return (_anonymous_bytes() - before) / _COPIES


def _anonymous_bytes() -> int:
    resident, of_files = map(int, Path("/proc/self/statm").read_text().split()[1:3])
    return (resident - of_files) * resource.getpagesize()


if __name__ == "__main__":
    asked = sys.argv[1:] or ["many", *CHOICES]
    if "many" in asked:
        many()
    if choices := [name for name in asked if name in CHOICES]:
        days(choices)
