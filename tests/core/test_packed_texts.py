"""Packed texts against plain lists, and files with one long text against files without."""

import io
import tracemalloc

import numpy as np
import polars as pl
import pytest

from stream_engine.core.identity import keys_of
from stream_engine.core.packed_texts import PackedTexts, joined_compactly, joined_unpacked
from stream_engine.core.pings import Pings
from stream_engine.core.settings.trajectory import TrajectorySettings
from stream_engine.feeds.files import open_files
from stream_engine.feeds.messages import MessageDecoder
from stream_engine.feeds.sorting import TimeSorter
from stream_engine.feeds.trajectories import load_trajectories
from stream_engine.feeds.values.conversion import to_utf8
from tests.support.feeds import EPOCH_S, PING, input_settings, records

LONG = "é" * 125


def some_texts(rng, count):
    sizes = np.where(rng.random(count) < 0.03, 120, rng.integers(0, rng.integers(1, 9), count))
    return ["".join(rng.choice(list("abé"), size)) for size in sizes]


@pytest.mark.parametrize("seed", range(30))
def test_picking_and_joining_equal_those_of_lists(seed):
    rng, parts, expected = np.random.default_rng(seed), [], []
    for _ in range(rng.integers(1, 5)):
        texts = some_texts(rng, rng.integers(1, 60))
        rows = rng.integers(0, len(texts), rng.integers(0, 60))
        parts.append(to_utf8(pl.Series(texts), 256).take(rows, axis=0))
        expected += [texts[row].encode() for row in rows]
    compact = joined_compactly(parts)
    assert list(compact[1::2]) == expected[1::2]
    assert np.asarray(compact).tolist() == joined_unpacked(parts).tolist() == expected
    assert (compact == b"a").tolist() == [text == b"a" for text in expected]
    assert (compact != b"").tolist() == list(map(bool, expected))
    assert keys_of(compact).tolist() == keys_of(np.array(expected, "S256")).tolist()
    assert compact.nbytes <= sum(map(len, expected)) + 12 * len(expected)


def test_a_table_narrows_again_when_its_long_id_has_left():
    known, new = Pings.of([LONG.encode(), b"ab"], 0, 1, 2), Pings.of([b"c"], 0, 1, 2)
    assert Pings.concat([known, new]).id.tolist() == [LONG.encode(), b"ab", b"c"]
    assert Pings.concat([known[1:], new]).id.dtype == "S2"


@pytest.mark.parametrize("run_bytes", [1 << 20, 1 << 30])
def test_sorting_keeps_each_text_with_its_row(run_bytes):
    rng, sorter = np.random.default_rng(0), TimeSorter(io.BytesIO(), run_bytes)
    texts = [LONG if row % 50_000 == 7 else str(row) for row in range(150_000)]
    for rows in np.split(np.arange(len(texts)), 15):
        ids = to_utf8(pl.Series(texts[rows[0] : rows[-1] + 1]), 256)
        time_us = rng.integers(0, 10**6, len(rows))
        sorter.add(Pings.of(ids, time_us, 1, 2, offset=rows, attributes={"line": ids}))
    batches = list(sorter.batches())
    assert {type(pings.id) for pings in batches} == {np.ndarray}
    assert sum(pings.id.nbytes for pings in batches) < 50 * len(texts)
    pings = Pings.concat(batches)
    assert (np.diff(pings.time_us) >= 0).all()
    assert sorted(pings.offset) == list(range(len(texts)))
    expected = [texts[row].encode() for row in pings.offset]
    assert pings.id.tolist() == pings.attributes["line"].tolist() == expected


def read_batches(path):
    with open_files([path], input_settings()) as feed:
        return sum(map(len, feed.batches()))


def read_trips(path):
    loaded = load_trajectories(path, input_settings(), TrajectorySettings(trip="trip"))
    return len(loaded.trajectories.pings)


@pytest.mark.parametrize("read", [read_batches, read_trips])
@pytest.mark.parametrize("column", ["id", "trip"])
def test_one_long_text_does_not_widen_a_file(tmp_path, column, read):
    rows = np.random.default_rng(0).permutation(200_000)
    plain = pl.DataFrame({"id": rows % 500, "time": EPOCH_S + rows, "trip": rows % 3})
    plain = plain.cast(pl.String).with_columns(lon=1.5, lat=2.5)
    peaks = []
    # Any text beyond ASCII costs a copy of its block, so the files differ in its length alone.
    for text in (LONG, LONG[0]) * 3:
        plain.with_columns(plain[column].clone().scatter(9, text)).write_csv(tmp_path / "pings.csv")
        tracemalloc.start()
        assert read(tmp_path / "pings.csv") == len(rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The least, since compiling adds to a peak, and so does the timing of the reading thread.
    long, usual = min(peaks[::2]), min(peaks[1::2])
    assert long - usual < 25 * len(rows)  # A tenth of one widened column.


def test_what_is_packed_leaves_as_plain_arrays():
    pings = [PING | {"id": name, "trip": name} for name in (LONG, *map(str, range(9000)))]
    loaded = load_trajectories(
        pl.DataFrame(pings), input_settings(), TrajectorySettings(trip="trip")
    )
    found = loaded.trajectories
    assert isinstance(found.pings.id, PackedTexts)
    assert found.id.tolist() == found.trip.tolist() == sorted(ping["id"].encode() for ping in pings)
    assert found.pings.id[-1].decode() == LONG
    decoded = MessageDecoder(input_settings()).decode(records(*pings), 0).pings
    columns = (*found.pings.save().values(), decoded.id, decoded.attributes["trip"])
    assert {type(column) for column in columns} == {np.ndarray}
