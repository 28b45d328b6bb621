"""The field that is called `id` may number the rows."""

import json
from hashlib import sha256

import pandas as pd
import polars as pl
import pytest

from stream_engine.core.errors import InputError
from stream_engine.core.rejects import Reason
from stream_engine.feeds.files import open_pings
from stream_engine.feeds.messages import MessageDecoder
from tests.support.feeds import EPOCH_S, input_settings, read, records, write, write_table
from tests.support.kafka import create_topic, produce, wait_until
from tests.support.pipeline import Pipeline


def fleet(name, objects=4, rounds=30, row_id=lambda number: number):
    """Objects a kilometre apart, that move 70 m a minute."""
    pings = [
        {name: f"v{each}", "time": EPOCH_S + 60 * step + each}
        | {"lon": 11 + step / 1000, "lat": 48 + each / 100, "sequence": step}
        for step in range(rounds)
        for each in range(objects)
    ]
    return [{"id": row_id(number), **ping} for number, ping in enumerate(pings)]


def digest(number):
    return sha256(bytes(number)).hexdigest()[:12]


def objects(result):
    return sorted({row[0] for row in result.rows})


@pytest.mark.parametrize("name", ["trajectory_id", "user_id", "tracker", "name"])
@pytest.mark.parametrize("row_id", [int, digest, lambda _: "N/A", lambda _: 0])
def test_a_file_is_read_by_the_field_that_names_objects(tmp_path, name, row_id):
    result = read(write_table(tmp_path / "pings.csv", fleet(name, row_id=row_id)))
    assert (objects(result), len(result.rows)) == (["v0", "v1", "v2", "v3"], 120)
    assert result.notes[0].endswith(f"so the id is '{name}'.")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_so_is_a_frame(frame):
    with open_pings(frame(fleet("user_id")), input_settings()) as feed:
        assert set(next(feed.batches()).id.tolist()) == {b"v0", b"v1", b"v2", b"v3"}


def test_nested_records_and_further_files_follow(tmp_path):
    lines = [json.dumps({"op": "c", "after": ping}) for ping in fleet("driver_id")]
    write(tmp_path / "1.jsonl", "\n".join(lines[:-2]))
    write(tmp_path / "2.jsonl", "\n".join(lines[-2:]))
    assert objects(read(tmp_path)) == ["v0", "v1", "v2", "v3"]


@pytest.mark.parametrize(
    ("pings", "advice", "setting", "count"),
    [
        (fleet("wagen"), "names the objects: 'wagen'", "wagen", 4),
        (fleet("wagen", 2, rounds=3), "names the objects: 'wagen'", "wagen", 2),
        (fleet("note", objects=1), "input.id=@file", "@file", 1),
        ([ping | {"x": 1} for ping in fleet("x", rounds=60)], "as a row number is", "id", 240),
    ],
)
def test_without_a_fitting_name_the_user_chooses(tmp_path, pings, advice, setting, count):
    path = write_table(tmp_path / "pings.csv", pings)
    with pytest.raises(InputError, match=advice):
        read(path)
    assert len(objects(read(path, id=setting))) == count


def test_true_ids_are_kept_whatever_is_beside_them(tmp_path):
    recurring = fleet("driver_id", row_id=lambda number: number % 4)
    assert objects(read(write_table(tmp_path / "a.csv", recurring))) == ["0", "1", "2", "3"]
    one_look = [ping | {"user_id": "owner"} for ping in fleet("x", objects=200, rounds=1)]
    assert len(objects(read(write_table(tmp_path / "b.csv", one_look)))) == 200


@pytest.mark.parametrize("row_id", [lambda number: number // 4, lambda number: number % 50])
def test_a_number_that_starts_again_is_no_id_though_it_recurs(tmp_path, row_id):
    pings = fleet("trajectory_id", row_id=row_id)
    assert objects(read(write_table(tmp_path / "a.csv", pings))) == ["v0", "v1", "v2", "v3"]


@pytest.mark.parametrize("mark", ["0", "x", "Not Assigned", "n.a.", "-9999"])
def test_any_one_mark_for_all_animals_gives_way_to_their_collars(tmp_path, mark):
    pings = [
        {"AnimalID": mark, "CollarID": each, "time": EPOCH_S + 7200 * step + 900 * each}
        | {"lon": 11 + step / 1000, "lat": 48 + each / 10}
        for step in range(10)
        for each in range(4)
    ]
    assert objects(read(write_table(tmp_path / "a.csv", pings))) == ["0", "1", "2", "3"]


def last_positions(row_id, **more):
    """Of 200 vans, each seen at some time of the day."""
    return [
        {"id": row_id(each), "time": EPOCH_S + each * 7919 % 86400}
        | {"lon": 11 + digest(each)[0].isdigit() / 9 + each * 61 % 97 / 1e3}
        | {"lat": 48 + each * 37 % 89 / 1e3}
        | {name: value_of(each) for name, value_of in more.items()}
        for each in range(200)
    ]


def test_an_owner_is_not_quietly_taken_for_its_vans(tmp_path):
    path = write_table(tmp_path / "a.csv", last_positions(digest, user_id=lambda each: each % 9))
    with pytest.raises(InputError, match=r"'user_id'\. If each row is an object, set it to 'id'"):
        read(path)


def test_ids_that_never_recur_are_told_or_refused(tmp_path):
    result = read(write_table(tmp_path / "a.csv", last_positions(digest)))
    assert len(objects(result)) == 200
    assert "each ping is an object of its own" in result.notes[0]
    with pytest.raises(InputError, match="as a row number is"):
        read(write_table(tmp_path / "b.csv", last_positions(lambda each: 999 - each)))


def stream(pings):
    decoder, batch = MessageDecoder(input_settings()), records(*pings)
    return decoder, [decoder.decode(batch[at : at + 4], 0) for at in range(0, len(batch), 4)]


@pytest.mark.parametrize("row_id", [int, digest])
def test_a_topic_of_row_numbers_is_refused_with_the_candidates(row_id):
    decoder, parts = stream(fleet("driver_id", row_id=row_id))
    assert not any(len(part.pings) for part in parts[10:])
    rejected = parts[-1].rejects.counts()
    assert rejected == {Reason.AMBIGUOUS_FIELD: 4}
    assert "names the objects: 'driver_id'" in decoder.diagnose(0, rejected)


def test_a_topic_loses_nothing_in_a_slow_first_round_and_recovers_if_ids_recur():
    parked = [
        {"id": each * 37 % 100, "user_id": 1, "time": EPOCH_S + 9 * each, "lat": 48}
        | {"lon": 11 + each * 61 % 100 / 1e5}
        for each in range(200)
    ]
    assert sum(len(part.pings) for part in stream(parked)[1]) == 200
    parts = stream(fleet("driver_id", row_id=lambda number: number % 60))[1]
    assert (len(parts[12].pings), len(parts[-1].pings)) == (0, 4)


def test_a_worker_that_restarts_still_refuses_row_numbers(bootstrap):
    pings = [json.dumps(ping) for ping in fleet("driver_id", rounds=12)]
    with Pipeline(bootstrap, {"prediction.enabled": "false"}) as pipeline:
        create_topic(bootstrap, pipeline.input_topic)
        for part in (pings[:40], pings[40:]):
            produce(bootstrap, pipeline.input_topic, part)
            worker = pipeline.start_thread()
            wait_until(lambda part=part: pipeline.metrics()["pings_received_total"] == len(part))
            assert pipeline.metrics()["pings_total:rejected"] == len(part)
            worker.stop()
