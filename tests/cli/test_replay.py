import gzip
import json
import random

import pytest

from stream_engine.analyzers.gatherings.detector import GatheringDetector
from stream_engine.core.analyzer import Selection
from stream_engine.core.identity import strings
from stream_engine.engine.hints import unmet_threshold
from stream_engine.engine.pipeline import Engine
from stream_engine.simulation.city import City
from tests.support.command import run_command
from tests.support.scenes import events_of, pings_of, place, settings_with, spans


@pytest.fixture(scope="module")
def rows():
    (pings,) = City(150, duration_s=1800).batches(1800)
    columns = strings(pings.id), pings.time_us // 1000, pings.lon, pings.lat
    return [
        (name, int(time), float(lon), float(lat))
        for name, time, lon, lat in zip(*columns, strict=True)
    ]


def write_csv(path, rows):
    path.write_text("id,time,lon,lat\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def test_format_and_row_order_change_no_byte(tmp_path, rows):
    shuffled = random.Random(0).sample(rows, len(rows))
    lines = (
        json.dumps(dict(zip(("id", "time", "lon", "lat"), row, strict=True))) for row in shuffled
    )
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    first = run_command(
        "replay", write_csv(tmp_path / "a.csv", [*rows, ("x", 1, 0, 0)]), "--out", "-"
    )
    second = run_command("replay", tmp_path / "b.jsonl.gz", "--out", tmp_path / "events.jsonl")
    assert (first.returncode, second.returncode, second.stdout) == (0, 0, "")
    assert first.stdout == (tmp_path / "events.jsonl").read_text()
    events = [json.loads(line) for line in first.stdout.splitlines()]
    assert len({event["id"] for event in events}) == len(events)
    assert {"stream_engine.gathering.closed", "stream_engine.prediction"} <= {
        e["type"] for e in events
    }
    assert f"{len(rows):,} taken, 0 repeated, 1 rejected" in first.stderr
    assert f"1 null_island, such as {tmp_path / 'a.csv'}:{len(rows) + 2}" in first.stderr
    assert "Largest gatherings" in first.stderr
    assert "Constant velocity" in first.stderr


def test_batch_size_changes_nothing():
    city = City(150, duration_s=1500)
    runs = [events_of(city.batches(batch_s), settings_with()) for batch_s in (7, 60, 1500)]
    first, *others = ([event.to_json("x") for event in run] for run in runs)
    assert first
    assert all(other == first for other in others)


def test_place_on_earth_changes_no_gathering():
    found = [
        spans(events_of(city.batches(), settings_with(), "gathering"), "gathering.closed")
        for city in (City(300, duration_s=3600, center=(lon, 48)) for lon in (11, 180, -77))
    ]
    assert found[0]
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv"], "missing.csv"),
        (["a.csv", "--only", "gatherings"], "No event's name begins with 'gatherings'"),
        (["a.csv", "--set", "crowd.size=3"], "Unknown setting crowd.size"),
        (["a.csv", "--out", "a.csv"], "is an input"),
    ],
)
def test_wrong_usage_exits_with_2(tmp_path, rows, arguments, message):
    before = write_csv(tmp_path / "a.csv", rows[:9]).read_text()
    result = run_command("replay", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert (tmp_path / "a.csv").read_text() == before


@pytest.mark.parametrize(
    ("objects", "step_m", "renamed", "threshold"),
    [
        (4, 0, False, "cluster.min_points = 5"),
        (9, 0, False, "had 9 objects, under crowd.min_size = 10"),
        (12, 400, False, "at most 1 ticks, under crowd.min_ticks = 10"),
        (12, 0, True, "gathering.min_participators = 6"),
    ],
)
def test_an_empty_result_names_the_threshold(objects, step_m, renamed, threshold):
    frames = [
        {f"{n}-{tick * renamed}": place(tick * step_m, n) for n in range(objects)}
        for tick in range(15)
    ]
    settings = settings_with(snapshot={"max_gap_s": 0})
    engine = Engine(settings, Selection(("gathering",)))
    assert not any(len(step.events) for step in engine.run([pings_of(frames)]))
    assert threshold in unmet_threshold(engine.detector.find(GatheringDetector).best_seen, settings)
