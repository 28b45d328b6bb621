from datetime import UTC, datetime
from typing import Any, NotRequired

import polars as pl
import pytest
import shapely
from polars.testing import assert_frame_equal
from typing_extensions import TypedDict

from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.events import Event, EventType, Position, Time, json_of
from stream_engine.kafka.messages import event_parts
from stream_engine.tables import VIEWS, Table, events_from_json, geometry, table
from stream_engine.tables.columns import Columns
from tests.support.scenes import settings_with


def named(events, name):
    return [event for event in events if event.name == name]


@pytest.mark.parametrize("view", [None, *VIEWS])
def test_published_events_give_the_same_rows_in_any_batches(view, settings, events, monkeypatch):
    whole = Table(settings, view=view).frame(events)
    monkeypatch.setattr(table, "BATCH_EVENTS", 400)
    read_back = events_from_json(json_of(events, "port"))
    assert_frame_equal(Table(settings, view=view).frame(read_back), whole, check_exact=True)


def test_rows_keep_the_order_of_the_events(settings, events):
    rows = Table(settings).frame(events)
    assert rows.select("type", "subject").rows() == [event[:2] for event in events]
    assert rows.schema["probability"] == pl.Float64
    assert rows.schema["prediction_probability"] == pl.List(pl.Float64)


def test_a_row_holds_its_event(settings, events):
    [event] = named(events, "gathering.closed")
    [row] = Table(settings, ["gathering.closed"]).frame(events).to_dicts()
    assert shapely.from_wkb(row.pop("geometry")) == shapely.geometry.shape(event.data["outline"])
    assert row == {
        "type": "gathering.closed",
        "subject": event.subject,
        "time": datetime.fromtimestamp(event.time_s, UTC),
        "start": datetime.fromisoformat(event.data["start"]),
        "end": datetime.fromisoformat(event.data["end"]),
        "peak_size": 20,
        "lon": event.data["center"][0],
        "lat": event.data["center"][1],
        "exact": True,
        "participators": event.data["participators"],
    }


def test_an_incident_is_one_row_whether_ended_or_open(settings, events):
    incidents = Table(settings, view="incidents")
    started, ended = named(events, "incident.started"), named(events, "incident.ended")
    withdrawn = ended[0]._replace(subject="x", data={**ended[0].data, "reason": "withdrawn"})
    for given, ends in (([*events, withdrawn], len(started)), (started, 0)):
        rows = incidents.frame(given)
        assert sorted(rows["subject"]) == sorted(event.subject for event in started)
        assert rows["end"].count() == ends


def test_a_membership_is_one_row(settings, events):
    rows = Table(settings, view="members").frame(events)
    assert sorted(rows.select("type", "member").rows()) == sorted(
        [("convoy.closed", f"@ferry-{n}") for n in range(6)]
        + [("gathering.closed", f"moored-{n}") for n in range(20)]
    )


def test_a_step_is_one_row(settings, events):
    rows = Table(settings, view="steps").frame(events)
    columns = "subject", "step", pl.col("step_time").dt.epoch("s"), "lon", "lat", "radius_m"
    assert rows.select(columns).rows() == [
        (event.subject, step, event.time_s + 60 * step, *point, event.data["radius_m"][step])
        for event in named(events, "prediction")
        for step, point in enumerate(event.data["path"]["coordinates"])
    ]


def test_a_route_is_one_row(settings, events):
    rows = Table(settings, view="routes").frame(events)
    routes = [
        (event.subject, number, route)
        for event in named(events, "prediction")
        for number, route in enumerate(event.data["routes"])
    ]
    assert routes
    assert rows.select("subject", "route", "probability").rows() == [
        (subject, number, route["probability"]) for subject, number, route in routes
    ]
    lines = pl.Series([route["path"]["coordinates"] for *_, route in routes])
    assert rows["geometry"].to_list() == geometry.of_lines(lines).to_list()


def test_an_event_that_kafka_carried_in_parts_is_one(events):
    [event] = named(events, "gathering.closed")
    large = event._replace(data={**event.data, "participators": [f"{n:060}" for n in range(9_000)]})
    first, *rest = event_parts(large, "port")
    other = event._replace(subject="other")
    assert rest
    assert list(events_from_json([first, other.to_json("port"), *rest])) == [other, large]


def test_lines_are_valid():
    lines = {
        "LINESTRING (1 2, 3 4)": [[1, 2], [3, 4]],
        "POINT (1 2)": [[1, 2], [1, 2]],
        None: None,
        "MULTILINESTRING ((179 0, 180 1), (-180 1, -177 4))": [[179, 0], [-177, 4]],
        "MULTILINESTRING ((180 0, 179 1))": [[-180, 0], [179, 1]],
        "POINT (180 5)": [[180, 5], [-180, 5]],
    }
    made = geometry.of_lines(pl.Series(lines.values(), dtype=pl.List(pl.List(pl.Float64))))
    assert shapely.to_wkt(shapely.from_wkb(made.to_numpy())).tolist() == list(lines)


class Toll(TypedDict):
    time: Time
    entry: Position
    exit: Position | None
    axles: NotRequired[int]
    extra: dict[str, Any]


def test_columns_follow_from_any_declaration():
    columns = Columns(EventType("toll.paid", Toll))
    data = {"time": "1970-01-01T01:00:00.5+01:00", "entry": [1, 2], "exit": None, "extra": {"a": 1}}
    [row] = columns.flat(columns.nested([Event("toll.paid", "van", 0, data)])).to_dicts()
    assert row == {
        "type": "toll.paid",
        "subject": "van",
        "time": datetime(1970, 1, 1, tzinfo=UTC),
        "data_time": datetime(1970, 1, 1, 0, 0, 0, 500_000, UTC),
        "lon": 1,
        "lat": 2,
        "exit_lon": None,
        "exit_lat": None,
        "axles": None,
        "extra": '{"a":1}',
        "geometry": shapely.Point(1, 2).wkb,
    }
    for wrong in ({"axles": "two"}, {"time": "noon"}):
        with pytest.raises(EngineError, match="not of the type that is declared"):
            columns.nested([Event("toll.paid", "van", 0, data | wrong)])


@pytest.mark.parametrize(
    ("view", "wrong"),
    [
        (None, {"radius_m": "wide"}),
        (None, {"path": {"type": "LineString", "coordinates": [[1, 2], [3]]}}),
        ("steps", {"radius_m": [1.5]}),
    ],
)
def test_a_bad_event_is_an_error_or_is_skipped_alone(view, wrong, settings, events):
    good, skipped = named(events, "prediction")[:5], []
    mixed = [*good[:3], good[0]._replace(data={**good[0].data, **wrong}), *good[3:]]
    strict = Table(settings, ["prediction"], view)
    with pytest.raises(EngineError, match="In a prediction event"):
        strict.frame(mixed)
    rows = Table(settings, ["prediction"], view, skipped.append).frame(mixed)
    assert_frame_equal(rows, strict.frame(good))
    assert skipped == ["prediction"]


class Faults(TypedDict):
    codes: list[str]


def test_a_list_of_other_text_does_not_make_an_object_a_pattern():
    """The database would give a pattern's events a common subject, by which to follow it."""
    assert Columns(EventType("engine.failed", Faults)).members is None


def test_an_own_analyzer_has_a_table():
    own = Table(settings_with(analyzers=["speeding"]), ["speeding"])
    rows = own.frame([Event("speeding.started", "van", 0, {"speed_m_s": 37})])
    assert rows.select("speed_m_s", "geometry").rows() == [(37.0, None)]


def test_a_view_of_other_events_is_refused(settings):
    with pytest.raises(InputError, match="no rows for the events stop"):
        Table(settings, ["stop"], "steps")
