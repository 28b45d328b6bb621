import pytest

from stream_engine.feeds.messages import OWN_PING_HEADER
from tests.support.feeds import EPOCH_S, ISO, PING, ROW, Message, decode, diagnose

PLACE = {"lon": -122.5, "lat": 37.75}
NO_ID = {"time": ISO, **PLACE}


@pytest.mark.parametrize(
    "message",
    [
        PING,
        [PING],
        {"Vehicle ID": "a", "TIMESTAMP": EPOCH_S, "Lng": "-122.5", "Latitude (deg)": "37,75"},
        {"deviceId": "a", "gps": {"fixTime": ISO, "gpsLongitude": -122.5, "lat_deg": 37.75}},
        {"vehicle": {"id": "a"}, "trip": {"id": "t"}, "@timestamp": ISO, "at": PLACE},
        {"MMSI": "a", "ts": ISO, "at": {"type": "Point", "coordinates": [-122.5, 37.75]}},
        {"id": "a", "date": "2008-05-20", "time": "18:00:07", **PLACE},
        {**PING, "date": "1999-01-01", "destination": {"id": 1, "lon": 2, "lat": 3}},
        {"result": [PING], "errors": []},
        {"device_id": "a", "time": 5, "points": [NO_ID]},
    ],
)
def test_common_names_need_no_settings(message):
    assert decode(message, message).rows == [ROW, ROW]


def test_two_candidates_are_both_named_and_a_setting_decides():
    message = {**PING, "vehicle_id": "b"}
    assert decode(message).rejects == [("ambiguous_field", 0)]
    assert "Both 'id' and 'vehicle_id' could be the id. Set input.id" in diagnose(message)
    assert decode(message, id="Vehicle ID").rows[0][0] == "b"


def test_a_bare_pair_of_numbers_is_not_guessed():
    message = {"id": "a", "time": ISO, "coordinates": [37.75, -122.5]}
    assert "set input.lon" in diagnose(message)
    assert decode(message, lon="coordinates[1]", lat="coordinates.0").rows == [ROW]


@pytest.mark.parametrize(
    ("message", "settings"),
    [
        (Message(NO_ID, key=b"a"), {"id": "@key"}),
        (Message(NO_ID, key=b'{"cab": "a"}'), {"id": "@key.cab"}),
        (Message(NO_ID, headers=(("cab", b"old"), ("cab", b"a"))), {"id": "@header.cab"}),
        (Message(NO_ID, key=b"ships/a/location"), {"id": "@key", "id_pattern": "/(.+)/"}),
        ({**NO_ID, "plate": None, "name": "a"}, {"id": "plate|name"}),
        ({"good": [PING], "bad": [{"lon": 1}]}, {"records": "good"}),
        (["a", ISO, -122.5, 37.75], {"columns": "id,time,lon,lat"}),
        (f"a;{ISO};-122,5;37,75\n".encode(), {"columns": "id,time,lon,lat"}),
    ],
)
def test_settings_point_at_any_field(message, settings):
    assert decode(message, message, **settings).rows == [ROW, ROW]


def test_fields_join_into_one_id():
    assert decode({**NO_ID, "oper": 22, "veh": 7}, id="oper+veh").rows[0][0] == "22/7"


def test_the_key_is_not_taken_for_a_missing_id():
    assert decode(Message(NO_ID, key=b"a")).rejects == [("bad_id", 0)]
    assert decode(NO_ID, id="@key").rejects == [("bad_id", 0)]


def test_only_known_and_named_attributes_are_carried():
    message = {**PING, "Lines": 219, "occupied": True, "phone": "555", "engine": {"state": "on"}}
    assert decode(PING, message).attributes == {"line": ["", "219"], "occupied": ["", "true"]}
    assert decode(message, attributes="motor=engine.state").attributes["motor"] == ["on"]


@pytest.mark.parametrize("attribute", ["vehicle_id", "timestamp", "valid"])
def test_a_published_attribute_costs_no_ping_at_a_worker_that_does_not_name_it(attribute):
    own = Message({**PING, attribute: "0", "line": "7"}, headers=(OWN_PING_HEADER,))
    result = decode(own, PING, own)
    assert result.rows == [ROW] * 3
    assert result.attributes == {"line": ["7", "", "7"]}


def test_published_pings_are_read_under_the_settings_of_their_files():
    own = Message({**PING, "mode": "bus", "line": "7"}, headers=(OWN_PING_HEADER,))
    foreign = {"cab": "b", "at": "20.05.2008 20:00:07", "kind": "taxi", **PLACE}
    settings = {"id": "cab", "time": "at", "timezone": "Europe/Warsaw", "attributes": "mode=kind"}
    result = decode(own, foreign, own, **settings)
    assert result.rows == [ROW, ("b", *ROW[1:]), ROW]
    assert result.attributes == {"line": ["7", "", "7"], "mode": ["bus", "taxi", "bus"]}
