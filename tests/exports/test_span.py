"""`export --out`, on a real broker."""

import json
from collections import Counter

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stream_engine.cli.commands.export import command
from stream_engine.core.errors import InputError
from stream_engine.core.times import iso_time
from stream_engine.exports.span import SpanReader
from stream_engine.kafka.client.connection import BrokerTroubleError
from stream_engine.tables import Table
from tests.support.exports import Publisher, city_events, huge_gathering
from tests.support.pipeline import Pipeline


@pytest.fixture(scope="module")
def events(events):
    return [*events, huge_gathering()]


@pytest.fixture(scope="module")
def pipeline(bootstrap, events):
    pipeline = Pipeline(bootstrap, {"kafka.shards": 2})
    publisher = Publisher(pipeline)
    publisher.publish([event._replace(subject="aborted") for event in city_events()], commit=False)
    publisher.publish([b"{", b"[]", *events])
    return pipeline


def test_json_lines_are_those_of_replay_in_time_order(pipeline, events, tmp_path, capsys):
    command(tmp_path / "all.jsonl", overrides=pipeline.overrides())
    lines = (tmp_path / "all.jsonl").read_bytes().splitlines()
    assert Counter(lines) == Counter(event.to_json(pipeline.name) for event in events)
    times = [json.loads(line)["time"] for line in lines]
    assert times == sorted(times)
    assert f"Skipped 2 records of {pipeline.name}.incidents" in capsys.readouterr().err


def test_a_span_has_its_start_and_not_its_end(pipeline, events, tmp_path):
    stops = [event for event in events if event.name == "stop.started"]
    since_s, until_s = stops[len(stops) // 3].time_s, stops[-1].time_s
    tokyo = iso_time(since_s + 9 * 3600).removesuffix("Z")
    overrides = pipeline.overrides({"input.timezone": "Asia/Tokyo"})
    out = tmp_path / "stops.parquet"
    command(out, tokyo, iso_time(until_s), ["stop.started"], overrides=overrides)
    within = [event for event in stops if since_s <= event.time_s < until_s]
    assert 0 < len(within) < len(stops)
    expected = Table(pipeline.settings, ["stop.started"]).frame(within)
    assert_frame_equal(pl.read_parquet(out), expected, check_row_order=False)


def test_a_wrong_name_leaves_the_file_alone(pipeline, tmp_path):
    (out := tmp_path / "kept.jsonl").write_text("earlier")
    with pytest.raises(InputError, match=r"no topic nobody\.incidents"):
        command(out, only=["incident"], overrides=pipeline.overrides({"name": "nobody"}))
    assert out.read_text() == "earlier"


def test_a_broker_that_fails_midway_leaves_the_file_alone(pipeline, events, tmp_path, monkeypatch):
    async def read(_, write):
        write(events[:1])
        raise BrokerTroubleError("Kafka did not answer.")

    monkeypatch.setattr(SpanReader, "read", read)
    (out := tmp_path / "kept.jsonl").write_text("earlier")
    with pytest.raises(BrokerTroubleError):
        command(out, only=["incident"], overrides=pipeline.overrides())
    assert (out.read_text(), list(tmp_path.iterdir())) == ("earlier", [out])


def test_an_event_with_a_wrong_field_loses_nothing_else(bootstrap, events, tmp_path, capsys):
    good = [event for event in events if event.name == "stop.ended"][:6]
    bad = good[2]._replace(data={**good[2].data, "dwell_s": "long"})
    pipeline = Pipeline(bootstrap)
    Publisher(pipeline).publish([*good[:2], bad, *good[2:]])
    command(tmp_path / "stops.parquet", only=["stop.ended"], overrides=pipeline.overrides())
    expected = Table(pipeline.settings, ["stop.ended"]).frame(good)
    assert_frame_equal(pl.read_parquet(tmp_path / "stops.parquet"), expected, check_row_order=False)
    assert "Skipped 1 stop.ended events" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give --out FILE"),
        ({"follow": True}, "No database is set"),
        ({"follow": True, "since": "2026-01-01"}, "--follow takes no"),
        ({"out": "x.jsonl", "only": ["incidents"]}, "No event's name begins"),
        ({"out": "x.jsonl", "since": "yesterday"}, "should be a time"),
    ],
)
def test_wrong_usage_is_explained(options, message, tmp_path):
    options = options | ({"out": tmp_path / options["out"]} if "out" in options else {})
    with pytest.raises(InputError, match=message):
        command(**options)
