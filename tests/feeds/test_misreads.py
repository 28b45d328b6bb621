"""Records that would be read, but wrongly, if only their four fields were looked at."""

import json

import numpy as np
import pytest
from google.protobuf.json_format import ParseDict
from google.transit.gtfs_realtime_pb2 import FeedMessage

from stream_engine.configuration import validate_settings
from stream_engine.core.errors import InputError
from stream_engine.core.identity import keys_of
from stream_engine.feeds.messages import MessageDecoder
from stream_engine.feeds.values.marks import PLACEHOLDERS, are_placeholders
from tests.support.feeds import (
    EPOCH_S,
    ISO,
    PING,
    ROW,
    Message,
    decode,
    diagnose,
    read,
    records,
    write,
    write_table,
)

NO_ID = {"time": ISO, "lon": -122.5, "lat": 37.75}
NO_PLACE = {"id": "a", "time": ISO}


@pytest.fixture(params=["topic", "table"])
def either(request, tmp_path):
    """Reads the same records as messages, or as a CSV file."""
    if request.param == "topic":
        return decode
    return lambda *rows, **settings: read(write_table(tmp_path / "pings.csv", rows), **settings)


def reasons(result):
    return [reason for reason, _ in result.rejects]


@pytest.mark.parametrize(
    ("place", "settings"),
    [
        ({"lat": 33.45, "N/S": "S", "lon": 70.65, "E/W": "W"}, {}),
        ({"latitude": 33.45, "latitude_ns": "south", "longitude": -70.65, "lon_dir": "w"}, {}),
        ({"GPSLatitude": 33.45, "GPSLatitudeRef": "S", "GPSLongitude": "W70.65"}, {}),
        ({"lat": 33.45, "hemi1": "S", "lon": 70.65, "hemi2": "W"}, {}),
        ({"lat": 33.45, "lat_card": "S", "lon": 70.65, "lon_sign": "W"}, {}),
        ({"lat": "33.45S", "lon": "70,65° W"}, {}),
        ({"lat": "33°27'00.0\"S", "lon": "W 70° 39'"}, {}),
        ({"lat": "-33:27:00", "lon": "70 39 00 W"}, {}),
        ({"lat": "-3327.0000", "lon": "-07039.0000"}, {}),
        ({"lat": 3327.0001, "ns": "S", "lon": 7039.0001, "ew": "W"}, {}),
        ({"lat": -3327.0, "lon": -7039.0}, {"position_format": "degrees_minutes"}),
        ({"lat_e6": -33_450_000, "lng_e6": -70_650_000}, {}),
        ({"lat": -334_500_000, "lon": -706_500_000}, {"position_format": "e7"}),
        ({"lat": -399_074_045, "lon": -842_887_332}, {"position_format": "semicircles"}),
        ({"lat": -33.45, "lon": 289.35}, {}),
        ({"gps": "(-33.45, -70.65)"}, {"lat": "gps.0", "lon": "gps[1]"}),
    ],
)
def test_one_place_in_any_notation(either, place, settings):
    rows = either(NO_PLACE | place, NO_PLACE | place, **settings).rows
    assert [row[2:] for row in rows] == [pytest.approx((-70.65, -33.45), abs=1e-5)] * 2


@pytest.mark.parametrize("lat", ["33.45E", "-33.45N", "33°75'", "33.5°10'", "N33.45S"])
def test_an_angle_that_contradicts_itself_is_rejected(lat):
    assert reasons(decode(PING | {"lat": lat})) == ["bad_position"]


@pytest.mark.parametrize(
    ("place", "advice"),
    [
        ({"lat": 4818.6, "lon": 1112.6}, "position_format=degrees_minutes"),
        ({"lat": 483_100_000, "lon": 112_100_000}, "position_format to e5"),
        ({"location": "48.31, 11.21"}, "input.lat='location.0' --set input.lon='location.1'"),
        ({"lat": {"scale": 4, "value": "B1bo"}}, "decimal.handling.mode=double"),
        ({"lat": 91, "lon": 0}, "not available"),
    ],
)
def test_a_notation_that_cannot_be_known_is_named_with_its_step(place, advice):
    assert advice in diagnose(NO_PLACE | place)


def test_the_advice_to_swap_names_the_parts_of_one_field():
    advice = diagnose(NO_PLACE | {"gps": "-122.5 37.75"}, lat="gps.0", lon="gps.1")
    assert "--set input.lon='gps.0' --set input.lat='gps.1'" in advice


def test_a_few_longitudes_past_180_are_damage_unless_the_track_crosses_there(tmp_path):
    def longitudes(usual, odd):
        rows = [PING | {"lon": usual}] * 300 + [PING | {"lon": odd}]
        return {row[2] for row in read(write_table(tmp_path / "pings.csv", rows)).rows}

    assert longitudes(116.5, 219.25) == {116.5}
    assert longitudes(0.25, 359.75) == {0.25, -0.25}
    assert longitudes(179.75, 180.25) == {179.75, -179.75}
    assert reasons(decode(PING | {"lon": 181}, PING | {"lon": 255})) == ["out_of_range"] * 2


@pytest.mark.parametrize("lat", [91, 95.5])
def test_one_odd_row_does_not_bring_the_advice_to_swap(tmp_path, lat):
    rows = [PING | {"lon": 11.2}] * 5 + [PING | {"lon": 0, "lat": lat}]
    result = read(write_table(tmp_path / "pings.csv", rows))
    assert reasons(result) == ["out_of_range"]
    assert "--set" not in " ".join(result.notes)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("valid", True, False),
        ("VALID", "SPS", "No fix"),
        ("is_valid", "t", "f"),
        ("fix_quality", "2.0", "0.0"),
        ("is_outlier", 0, 1),
        ("gps_status", 0, "V"),
        ("accuracy", 200, 201),
        ("Horizontal Accuracy (m)", None, "1500,5"),
        ("acc", 8, 2000),
        ("gpsValidFlag", 1, 0),
        ("h_acc_m", 8, 2000),
        ("accuracy_radius", 8, 2000),
        ("pos_error_m", 8, 2000),
    ],
)
def test_a_record_that_disowns_its_fix_is_rejected(either, name, good, bad):
    result = either(PING | {name: good}, PING | {name: bad}, PING | {name: good})
    assert (result.rows, reasons(result)) == ([ROW, ROW], ["no_fix"])


@pytest.mark.parametrize(
    "more", [{"ticket": {"valid": False}}, {"status": "V"}, {"accuracy (mm)": 900}]
)
def test_a_field_about_something_else_rejects_nothing(more):
    assert decode(PING | more).rows == [ROW]


def test_settings_name_or_ignore_those_fields(either, tmp_path):
    assert either(PING | {"valid": 0, "acc": 900}, valid="", accuracy="").rows == [ROW]
    rows = [PING | {"ok": ok, "err": err} for ok, err in ((1, 5), (0, 5), (1, 900))]
    assert either(*rows, valid="ok", accuracy="err").rows == [ROW]
    with pytest.raises(InputError, match=r"input\.valid: no field matches 'okay'"):
        read(write_table(tmp_path / "typo.csv", rows), valid="okay")


def test_the_accuracy_that_is_needed_follows_the_cluster_radius():
    settings = validate_settings({"cluster": {"radius_m": 3000}}).input
    batch = records(PING | {"accuracy": 2000}, PING | {"accuracy": 4000})
    assert MessageDecoder(settings).decode(batch, 0).pings.offset.tolist() == [0]


def test_failed_fixes_may_be_most_of_a_file(either):
    failed = [PING | {"lon": mark, "lat": mark} for mark in ("NA", None, "NULL")]
    result = either(PING, *failed)
    assert (result.rows, reasons(result)) == ([ROW], ["no_fix"] * 3)


def test_a_point_next_to_zero_is_no_fix_either(either):
    places = [(1e-6, -0.0002), (0.001, 5.6), (0.001, 0.001), (0.002, 0)]
    result = either(*(PING | {"lon": lon, "lat": lat} for lon, lat in places))
    assert (len(result.rows), reasons(result)) == (3, ["null_island"])


def test_aids_to_navigation_and_base_stations_are_no_ships(either):
    result = either(*(NO_ID | {"MMSI": each} for each in (211000001, 992110001, "002190047")))
    assert ([row[0] for row in result.rows], result.skipped) == (["211000001"], 2)
    assert len(either(PING | {"id": 992110001}).rows) == 1


def test_the_second_of_an_ais_report_is_no_time():
    report = {"mmsi": 211000001, "x": 11.2, "y": 48.3, "timestamp": 17}
    assert "only the second of the minute" in diagnose(report)
    assert decode(report, time_format="s").rows[0][1] == 17


def test_times_of_day_alone_are_no_seconds(tmp_path):
    path = write_table(tmp_path / "a.csv", [PING | {"time": each} for each in ("095959", "100000")])
    with pytest.raises(InputError, match="times of day"):
        read(path)


def test_each_placeholder_is_known_by_its_key():
    texts = np.array([*PLACEHOLDERS, "Nan", "0", "a"], np.bytes_)
    assert are_placeholders(keys_of(texts)).tolist() == [True] * len(PLACEHOLDERS) + [False] * 3


def test_a_placeholder_is_no_object_and_a_collar_stands_in(either):
    assert reasons(either(PING, PING | {"id": "N/A"})) == ["bad_id"]
    collars = [NO_ID | {"CollarID": 7, "AnimalID": each} for each in ("N/A", "Rex", None)]
    assert [row[0] for row in either(*collars).rows] == ["7", "Rex", "7"]


@pytest.mark.parametrize(
    "fields",
    [
        {"user_id": "a", "tracked_at": ISO, "created_at": 5},
        {"uid": "a", "tid": 3, "datetime": ISO},
        {"track_id": "a", "time_received": ISO},
        {"vehicle": "a", "driver_id": 3, "isRealTime": True, "idle_time": 9, "lastUpdated": ISO},
        {"id": "a", "driver_id": 3, "trip_start_time": 5, "last_seen": ISO},
        {"id": "a", "UTC_Date": "2008-05-20", "UTC_Time": "18:00:07", "LMT_Time": "11:00:07"},
    ],
)
def test_the_best_name_is_taken(either, fields):
    assert either({**fields, "lon": -122.5, "lat": 37.75}).rows == [ROW]


def test_debezium_marks_and_documents():
    result = decode(*(PING | {"__deleted": each} for each in ("false", "true")))
    assert (result.rows, result.skipped) == ([ROW], 1)
    document = {"_id": {"$oid": "0" * 24}, "cab_id": "a", "ts": {"$date": EPOCH_S * 1000}}
    change = {"op": "c", "after": json.dumps(document | {"lon": -122.5, "lat": 37.75})}
    assert decode(change).rows == [ROW]


def gtfs_feed(*vehicles, **header):
    position = {"latitude": 37.75, "longitude": -122.5}
    entities = [
        {"id": f"e{number}", "vehicle": {"position": position, **vehicle}}
        for number, vehicle in enumerate(vehicles)
    ]
    header |= {"gtfs_realtime_version": "2.0", "timestamp": EPOCH_S}
    return {"header": header, "entity": entities}


def test_a_gtfs_label_is_an_id_only_if_it_is_unique():
    labels = [{"label": "Airport"}] * 2 + [{"label": "17"}, {"label": "9", "license_plate": "X"}]
    rows = decode(gtfs_feed(*({"vehicle": each} for each in labels))).rows
    assert [row[0] for row in rows] == ["e0", "e1", "17", "X"]


def test_a_gtfs_time_of_zero_is_unset_and_a_header_may_be_long():
    feed = gtfs_feed({"timestamp": "0"}, feed_version="v" * 200)
    protobuf = ParseDict(feed, FeedMessage()).SerializeToString()
    assert decode(feed, protobuf).rows == [("e0", *ROW[1:])] * 2


def test_hfp_takes_the_owner_from_the_topic_wherever_a_bridge_puts_it():
    body = {"VP": {"oper": 6, "veh": 401, "tst": ISO, "lat": 60.2, "long": 24.9, "acc": 0.1}}
    topic = b"/hfp/v2/journey/ongoing/vp/bus/0022/00401/1077/1/Malmi"
    result = decode(
        body,
        Message(body, key=b"1077"),
        Message(body, key=topic),
        Message(body, headers=(("mqtt.topic", topic),)),
        Message(body, key=topic.replace(b"ongoing", b"upcoming")),
    )
    assert [row[0] for row in result.rows] == ["18/401", "18/401", "22/401", "22/401"]
    assert result.skipped == 1


def test_other_ids_in_a_topic():
    phone = {"_type": "location", "tst": EPOCH_S, "lon": 1, "lat": 2}
    ship = {"time": EPOCH_S, "navStat": 5, "posAcc": True, "raim": False, "lon": 1, "lat": 2}
    rows = decode(
        Message(phone, headers=(("topic", b"owntracks/u/p"),)),
        Message(ship, key=b"vessels-v2/230000001/location"),
    ).rows
    assert [row[0] for row in rows] == ["owntracks/u/p", "230000001"]


def test_owntracks_messages_without_a_time_are_skipped_too():
    waypoints = {"_type": "waypoints", "waypoints": [{"lat": 1, "lon": 2, "tst": 5, "id": "w"}]}
    result = decode({"_type": "card", "name": "U"}, waypoints, PING | {"_type": "status"})
    assert (result.rows, result.rejects, result.skipped) == ([ROW], [], 2)


@pytest.mark.parametrize(("kind", "name"), [("bikes", "bike_id"), ("vehicles", "vehicle_id")])
def test_gbfs(kind, name):
    free = {name: "a", "lon": -122.5, "lat": 37.75}
    vehicles = [free, free | {"last_reported": EPOCH_S - 9}, {name: "b", "station_id": "s"}]
    result = decode({"last_updated": ISO, "ttl": 0, "data": {kind: vehicles}})
    assert ([row[1] for row in result.rows], result.skipped) == ([EPOCH_S, EPOCH_S - 9], 1)


def test_a_publisher_settles_how_dates_are_written(either):
    danish = {"# Timestamp": "05/03/2024 00:00:00", "Type of mobile": "Class A", "MMSI": 1}
    danish |= {"Latitude": 55.5, "Longitude": 11.0}
    assert either(danish).rows[0][1] == 1709596800
    assert either(danish, time_format="month_first").rows[0][1] == 1714694400


def test_a_loggers_own_file(tmp_path):
    header = "INDEX,TAG,DATE,TIME,LATITUDE N/S,LONGITUDE E/W\n"
    path = write(tmp_path / "a.csv", header + "1\0\0,T,080520,180007,37.75N,122.5W\n")
    assert read(path).rows == [ROW]


def test_a_gpx_points_name_is_not_its_tracks(tmp_path):
    point = f'<trkpt lat="37.75" lon="-122.5"><time>{ISO}</time><name>P</name>%s</trkpt>'
    track = f"<trk><name>a</name><trkseg>{point % ''}{point % '<fix>none</fix>'}</trkseg></trk>"
    result = read(write(tmp_path / "a.gpx", f"<gpx>{track}</gpx>"), id="name")
    assert (result.rows, reasons(result)) == ([ROW], ["no_fix"])


def test_marks_survive_a_spreadsheet(either):
    ships = [NO_ID | {"MMSI": each} for each in ("211000001", "992110001.0", "992,110,001")]
    assert either(*ships).skipped == 2
    logged = {"id": "a", "date": "080520", "time": 10010, "lon": 1, "lat": 2}
    rows = either(logged, time_format="%y%m%d %H%M%S").rows
    assert rows[0][1] % 86_400 == 3610


def test_a_siri_delivery_with_no_list_of_vehicles_is_no_fault():
    def answer(**delivery):
        deliveries = [{"ResponseTimestamp": ISO, **delivery}]
        return decode({"Siri": {"ServiceDelivery": {"VehicleMonitoringDelivery": deliveries}}})

    assert (answer().rejects, answer().skipped) == ([], 1)
    assert answer(ErrorCondition={"Description": "No such key"}).rejects
