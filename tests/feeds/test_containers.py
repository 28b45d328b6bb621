"""ZIP archives, workbooks, XML and NMEA sentences."""

import gzip
import zipfile
from datetime import datetime
from functools import reduce
from operator import xor

import openpyxl
import pytest
from pyais.encode import encode_dict

from stream_engine.core.errors import InputError
from tests.support.feeds import EPOCH_S, ISO, ROW, Message, decode, diagnose, read, write

CSV = f"id,time,lon,lat\na,{ISO},-122.5,37.75\n"


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_an_archive_is_read_as_a_folder(tmp_path):
    no_id = CSV.replace("id,", "").replace("a,", "")
    members = {"x/a.csv": no_id, "/b.csv.gz": gzip.compress(no_id.encode()), "README": "Hello."}
    members |= {"__MACOSX/x/._a.csv": b"\0\5\26\7", "../c.csv": no_id, "x/map.png": b"\x89PNG"}
    result = read(zipped(tmp_path / "all.zip", members), id="@file")
    assert sorted(result.rows) == [ROW, ("b", *ROW[1:]), ("c", *ROW[1:])]
    assert [path.name for path in tmp_path.iterdir()] == ["all.zip"]


def test_a_folder_may_hold_archives_and_workbooks_of_other_things(tmp_path):
    write(tmp_path / "a.csv", CSV)
    write(tmp_path / "broken.xlsx", b"PK\3\4")
    zipped(tmp_path / "gtfs.zip", {"stops.txt": "stop_id,stop_lat,stop_lon\n1,2,3", "a.txt": "b"})
    result = read(tmp_path)
    assert result.rows == [ROW]
    assert "Files left out: 3" in result.notes[0]


def test_archives_past_the_limits_are_refused(tmp_path):
    inner = zipped(tmp_path / "inner.zip", {"a.csv": CSV}).read_bytes()
    for members, method, message in [
        ({"a.csv": b"\n" * (65 << 20)}, zipfile.ZIP_DEFLATED, "200 times its size"),
        ({"[Content_Types].xml": b" " * (65 << 20)}, zipfile.ZIP_DEFLATED, "200 times its size"),
        ({"a.csv": CSV}, zipfile.ZIP_BZIP2, "unusual compression"),
        ({"inner.zip": inner}, zipfile.ZIP_STORED, "inside another"),
    ]:
        with pytest.raises(InputError, match=message):
            read(zipped(tmp_path / "a.zip", members, method))


def test_a_workbook_is_read_as_its_sheet_of_pings(tmp_path):
    book, when = openpyxl.Workbook(), datetime(2008, 5, 20, 18, 0, 7)
    book.active.append(["About this export"])
    sheet = book.create_sheet("May")
    for row in (["Fleet report"], [], ["IMEI", "Date", "Time", "Lon", "Lat"]):
        sheet.append(row)
    sheet.append([356938035643809, when.date(), when.time(), -122.5, 37.75, "a note\tbeside it"])
    sheet.append([356938035643809, when.date(), when.time(), "#N/A", 37.75])
    book.save(tmp_path / "a.xlsx")
    result = read(tmp_path / "a.xlsx")
    assert result.rows == [("356938035643809", *ROW[1:])]
    assert [line for _, line in result.rejects] == [5]
    book.copy_worksheet(sheet).title = "June"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"'May', 'June' holds pings"):
        read(tmp_path / "a.xlsx")
    assert len(read(tmp_path / "a.xlsx", layer="*").rows) == 2


def kml(*placemarks):
    inner = "".join(f"<Placemark>{each}</Placemark>" for each in placemarks)
    return f'<kml xmlns:gx="gx"><Document><Folder>{inner}</Folder></Document></kml>'


TRACK = f"<gx:Track><when>{ISO}</when><gx:coord>-122.5 37.75 9</gx:coord></gx:Track>"
PIN = "<Point><coordinates> -122.5,37.75 </coordinates></Point>"
TIMED_PIN = f"<TimeStamp><when>{ISO}</when></TimeStamp>{PIN}"


def test_kml_gives_tracks_and_timed_points(tmp_path):
    data = '<ExtendedData><Data name="vehicle_id"><value>b</value></Data></ExtendedData>'
    text = kml(f"<name>a</name>{TRACK}", f"<name>Start</name>{PIN}", data + TIMED_PIN, TRACK)
    result = read(zipped(tmp_path / "ride.kmz", {"doc.kml": text, "files/a.png": b""}))
    assert sorted(result.rows) == [(name, *ROW[1:]) for name in ("a", "b", "ride")]


def test_kml_points_that_each_have_a_name_are_not_taken_for_objects(tmp_path):
    path = write(tmp_path / "a.kml", kml(*(f"<name>Fix {n}</name>{TIMED_PIN}" for n in range(5))))
    with pytest.raises(InputError, match=r"input\.id=@file"):
        read(path)
    assert read(path, id="@file").rows == [ROW] * 5


def siri(*operators, place="<s:Longitude>-122.5</s:Longitude><s:Latitude>37.75</s:Latitude>"):
    activities = "".join(
        f"<s:VehicleActivity><s:RecordedAtTime>{ISO}</s:RecordedAtTime>"
        "<s:ValidUntilTime>2009-01-01T00:00:00Z</s:ValidUntilTime><s:MonitoredVehicleJourney>"
        f"<s:LineRef>N1</s:LineRef><s:OperatorRef>{operator}</s:OperatorRef>"
        f"<s:VehicleLocation>{place}</s:VehicleLocation><s:VehicleRef>7</s:VehicleRef>"
        "<s:MonitoredCall><s:VehicleLocationAtStop><s:Longitude>1</s:Longitude>"
        "<s:Latitude>1</s:Latitude></s:VehicleLocationAtStop></s:MonitoredCall>"
        "</s:MonitoredVehicleJourney></s:VehicleActivity>\n"
        for operator in operators
    )
    delivery = f"<s:VehicleMonitoringDelivery>{activities}</s:VehicleMonitoringDelivery>"
    return f'<?xml version="1.0"?><s:Siri xmlns:s="siri">{delivery}</s:Siri>'.encode()


def test_siri_is_read_from_files_and_messages(tmp_path):
    for result in (read(write(tmp_path / "a.xml", siri("A", "B"))), decode(siri("A", "B"))):
        assert result.rows == [("A/7", *ROW[1:]), ("B/7", *ROW[1:])]
        assert result.attributes["line"] == ["N1", "N1"]
    result = decode(siri(), siri("A", place=""), siri("A")[:-9], siri(""))
    assert result.rows == [("7", *ROW[1:])]
    assert (result.skipped, result.rejects) == (1, [("no_fix", 1), ("malformed", 2)])
    assert "sends an error" in diagnose(b"<Siri><ErrorCondition/></Siri>")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE Siri [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><Siri>&b;</Siri>', "entities"),
        ('<!DOCTYPE kml [<!ENTITY a SYSTEM "other.csv">]><kml>&a;</kml>', "entities"),
        ("<Siri>" + "<a>" * 100_000, "nested over 32"),
        ("<kml><Placemark>" + "<a/>" * 2000, "over 1,000 elements"),
        ("<Siri><a b='" + "c" * (3 << 20), "over 1 MiB"),
    ],
    ids=range(5),
)
def test_xml_past_the_limits_is_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr("stream_engine.feeds.formats.xml_elements.MAX_INNER_ELEMENTS", 1000)
    monkeypatch.setattr("stream_engine.feeds.formats.xml_elements.MAX_ELEMENT_BYTES", 1 << 20)
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / "a.xml", text))
    assert len(decode(text.encode()).rejects) == 1


def checked(text):
    return f"{text}*{reduce(xor, text.lstrip('!$').encode()):02X}"


def ais(kind=1, **fields):
    report = {"type": kind, "mmsi": 211000001, "lon": -122.5, "lat": 37.75, **fields}
    return "\n".join(encode_dict(report, talker_id="AI", sentence_type="VDM"))


SHIP = ("211000001", *ROW[1:])
LOGGED = {
    "tag block": f"\\{checked(f's:north,c:{EPOCH_S}')}\\{ais()}",
    "time before": f"{ISO} {ais(18)}",
    "time in brackets": f"[{ISO}] {ais(2)}",
    "table": f'time,sentence\n{ISO},"{ais(27)}"',
    "time after": f"{ais(3)},station-4,{EPOCH_S}",
    "gatehouse": f"{checked('$PGHP,1,2008,5,20,18,0,7,0,219,,2190047,1,0')}\n{ais(19)}",
}


@pytest.mark.parametrize("text", LOGGED.values(), ids=LOGGED)
def test_ais_takes_its_time_from_the_log(tmp_path, text):
    assert read(write(tmp_path / "a.log", text)).rows == [SHIP]
    assert decode(text.encode()).rows == [SHIP]


def test_bare_ais_takes_the_time_of_its_message_and_only_ships_count(tmp_path):
    cut = checked(",".join([*ais().split(",")[:5], ais().split(",")[5][:18], "0"]))
    lines = [ais(), ais(4), ais(21), ais(5), cut, ais()[:-2] + "00"]
    result = decode(*(Message(line.encode(), timestamp=EPOCH_S * 1000) for line in lines))
    assert (result.rows, result.skipped) == ([SHIP], 3)
    assert result.rejects == [("malformed", 4), ("malformed", 5)]
    with pytest.raises(InputError, match="hold no date"):
        read(write(tmp_path / "a.nmea", ais()))


def test_a_gps_log_gives_its_fixes(tmp_path):
    fix = checked("$GNRMC,180007.00,A,3745.000,N,12230.000,W,0.5,90.0,200508,,,A")
    lines = [fix, checked("$GPGSV,1,1,00"), checked("$GPRMC,180008.00,V,,,,,,,200508,,,N")]
    result = read(write(tmp_path / "a.nmea", "\r\n".join(lines)), crs="EPSG:32632")
    assert (result.rows, result.skipped, result.rejects) == ([ROW], 1, [("no_fix", 3)])
    assert decode(Message(fix.encode(), key=b"a")).rows == [ROW]


def test_a_table_that_also_holds_the_sentences_is_a_table(tmp_path):
    text = CSV.replace("lat\n", "lat,nmea\n").replace("75\n", f'75,"{ais()}"\n')
    assert read(write(tmp_path / "a.csv", text)).rows == [ROW]
