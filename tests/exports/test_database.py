"""What is written to a real PostGIS, and how its schema is kept."""

import hashlib
import json
import re
from collections import Counter

import psycopg
import pytest

from stream_engine.configuration import validate_settings
from stream_engine.core.errors import IncompatibleStateError, InputError, NewerFormatError
from stream_engine.core.versions import StoredFormat
from stream_engine.exports import schema
from stream_engine.exports.database import connection_options
from stream_engine.exports.settings import ExportSettings
from tests.support.exports import differences, query, replayed_rows, stored_rows, write_directly

DEFAULT = validate_settings({})
WITH_IDS = validate_settings({"export": {"object_ids": True}})


@pytest.fixture
def url(postgis):
    return postgis.url(postgis.new_database(), "writer")


def first(events, name, **changes):
    event = next(each for each in events if each.name == name)
    return event._replace(data={**event.data, **changes})


def test_a_repeat_changes_nothing_even_from_the_middle(url, events):
    ends = [n for n, event in enumerate(events) if event.name == "incident.ended"]
    events = events[: ends[-1]]  # One incident is still open.
    incidents = [event for event in events if event.name.startswith("incident")]
    write_directly(url, WITH_IDS, events, events[-500:], *([event] for event in incidents[:-1]))
    expected = replayed_rows(WITH_IDS, events)
    assert {row["type"] for row in expected["incidents"]} > {"incident.ended"}
    assert differences(url, expected) == (0, 0)


def test_by_default_no_id_is_stored_nor_a_hash_that_a_guess_could_match(postgis, events):
    name = postgis.new_database()
    references = [{"id": "secret-cab", "time": "2026-03-02T08:00:00Z", "weight": 1.0}]
    stop = first(events, "stop.started")
    twins = [stop._replace(subject=subject) for subject in ("twin-1", "twin-2")]
    events = [*events, *twins, first(events, "prediction", references=references)]
    write_directly(postgis.url(name, "writer"), DEFAULT, events)

    reader, counts = postgis.url(name, "reader"), Counter(event.name for event in events)
    text = ""
    for event, count in counts.items():
        rows = query(reader, f"SELECT * FROM stream_engine.{event.replace('.', '_')}")
        assert len(rows) == count
        text += json.dumps(rows, default=lambda value: str(value).replace("-", ""))
    private = [event for event in events if not event.name.startswith(("incident", "crowd"))]
    secrets = {event.subject for event in private} | {"secret-cab"}
    secrets |= {each for event in private for each in event.data.get("participators", ())}
    secrets |= {hashlib.sha256(each.encode()).hexdigest()[:32] for each in secrets}
    secrets |= {json.loads(event.to_json(DEFAULT.name))["id"] for event in private}
    assert secrets.isdisjoint(text.split('"'))
    assert {row["subject"] for row in stored_rows(reader, "stop_started")} == {None}
    active, closed = (stored_rows(reader, f"gathering_{each}") for each in ("active", "closed"))
    assert {row["subject"] for row in active} & {row["subject"] for row in closed}
    for forbidden in ("TABLE stream_engine_internal.format", "DELETE FROM stream_engine.incidents"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            query(reader, forbidden)


def test_routes_are_kept_without_ids(url, events):
    path = first(events, "prediction").data["path"]
    routes = [{"path": path, "probability": 1.0}]
    write_directly(url, DEFAULT, [first(events, "prediction", routes=routes)])
    (row,) = stored_rows(url, "prediction")
    assert (row["subject"], row["routes"]) == (None, routes)


def test_text_stays_text_and_a_bad_event_loses_nothing_else(url, events):
    zones = [
        "'); DROP TABLE stream_engine.incidents; --",
        '%s $1 {x} "Zürich" 港',
        "\\u0000",
        "\\\0",
    ]
    good = [first(events, "visit.started", zone=zone) for zone in zones]
    faults = [{"occupancy": "many"}, {"start": "soon"}, {"position": "here"}, {"zone": "refused"}]
    bad = [first(events, "visit.started", **fault) for fault in faults]
    write_directly(url, DEFAULT)
    query(url, "ALTER TABLE stream_engine.visit_started ADD CHECK (zone <> 'refused')")
    mixed = [event for pair in zip(bad, good, strict=True) for event in pair]
    assert write_directly(url, DEFAULT, mixed) == (4, 4)
    stored = {row["zone"] for row in stored_rows(url, "visit_started")}
    assert stored == {*zones[:3], "\\\N{REPLACEMENT CHARACTER}"}


def test_migrations_run_once_and_whole_and_a_newer_schema_is_refused(url, events, monkeypatch):
    def migrating(*statements):
        steps = tuple(lambda done, sql=sql: [*done, sql] for sql in statements)
        monkeypatch.setattr(schema, "FORMAT", StoredFormat("the schema", steps))
        return write_directly(url, DEFAULT, [visit])

    visit = first(events, "visit.started", occupancy=1)
    double = "UPDATE stream_engine.visit_started SET occupancy = 2 * occupancy"
    assert migrating() == (1, 0)
    with pytest.raises(psycopg.errors.DivisionByZero):
        migrating(double, "SELECT 1 / 0")
    assert migrating(double) == migrating(double) == (0, 0)
    assert [row["occupancy"] for row in stored_rows(url, "visit_started")] == [2]
    with pytest.raises(NewerFormatError, match="version 2"):
        migrating()


def test_a_table_gains_new_columns_and_refuses_a_changed_one(url, events):
    write_directly(url, DEFAULT)
    write_directly(url, WITH_IDS, [gathering := first(events, "gathering.closed")])
    (row,) = stored_rows(url, "gathering_closed")
    assert row["participators"] == gathering.data["participators"]
    query(url, "ALTER TABLE stream_engine.stop_ended ALTER dwell_s TYPE text")
    with pytest.raises(IncompatibleStateError, match=re.escape("dwell_s of stream_engine.stop_e")):
        write_directly(url, DEFAULT)


@pytest.mark.parametrize("password", ["a@hunter2", "a/hunter2", "a?hunter2", "%hunter2"])
def test_a_password_that_is_not_escaped_is_explained_and_not_shown(password):
    given = {"export": {"database_url": f"postgresql://me:{password}@127.0.0.1/base"}}
    with pytest.raises(InputError, match="%25") as raised:
        connection_options(validate_settings(given)[ExportSettings].url)
    assert "hunter2" not in str(raised.value)
