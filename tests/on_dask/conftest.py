import gc
import itertools

import pytest

from stream_engine.cli.main import GC_THRESHOLD
from stream_engine.runners.on_dask import chain, feed, runner, sorting
from stream_engine.sweeps import on_dask
from tests.support.dask_cluster import cluster_here
from tests.support.fleets import city_fleet


@pytest.fixture(scope="package", autouse=True)
def _rare_collections():
    """As in the command."""
    before = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD)
    yield
    gc.set_threshold(*before)


@pytest.fixture(scope="module")
def scheduler():
    with cluster_here(workers=3) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def in_small_parts(monkeypatch):
    """A small input then has many bundles, pieces, cuts, windows and checkpoints."""
    monkeypatch.setattr(feed, "BUNDLE_BYTES", 1)
    monkeypatch.setattr(sorting, "BLOCK_BYTES", 150_000)
    monkeypatch.setattr(sorting, "CHUNK_PINGS", 200)
    monkeypatch.setattr(sorting, "_MAX_RANGES", 3)
    monkeypatch.setattr(runner, "WINDOW_ROWS", 8000)
    monkeypatch.setattr(on_dask, "WINDOW_ROWS", 2000)
    turns = itertools.cycle([False, False, True])
    monkeypatch.setattr(chain.Checkpoints, "_is_due", lambda _: next(turns))


@pytest.fixture(scope="package")
def city():
    return city_fleet("city", objects=200, minutes=40, ping_interval_s=30).drop("fleet")


@pytest.fixture(scope="package")
def folder(city, tmp_path_factory):
    """The city's rows in no order, as Parquet and CSV, with repeats and several kinds of reject."""
    folder = tmp_path_factory.mktemp("input") / "city"
    (folder / "more").mkdir(parents=True)
    rows = city.sample(fraction=1, shuffle=True, seed=1)
    first, second, third = rows.iter_slices(len(rows) // 3 + 1)
    first.vstack(second[:50]).write_parquet(folder / "a.parquet")
    second.write_parquet(folder / "more" / "b.parquet")
    some, time = third["id"][0], third["time"][0].isoformat()
    faults = f"{some},{time},0,0\n{some},soon,11,48\n{some},1980-01-06T00:00:09Z,11,48\n"
    (folder / "c.csv").write_text(third.write_csv() + faults)
    (folder / "README.txt").write_text("Pings of one evening.\n")
    return folder
