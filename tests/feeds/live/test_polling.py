"""`publish URL`, against a server that answers as real ones do on their bad days."""

import gzip
import io
import itertools
import json
import threading
import time
import zipfile
from base64 import b64encode
from datetime import datetime

import pytest
from google.transit import gtfs_realtime_pb2 as gtfs

from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.times import iso_time
from stream_engine.feeds.live import answers, polling, repeats
from stream_engine.kafka import relay
from tests.support.live import START_S, Answer, Publishing, feed_server, make_certificate, soon

KEY = "key-0123456789"
HEADERS = f"source.headers=api_key: {KEY}\nAccept: */*"


def buses(at_s=0, **seconds):
    """GTFS-Realtime, with each bus at its second. None leaves its time out."""
    feed = gtfs.FeedMessage(header={"gtfs_realtime_version": "2.0", "timestamp": START_S + at_s})
    for name, second in seconds.items():
        vehicle = feed.entity.add(id=f"entity-{name}").vehicle
        vehicle.vehicle.id, vehicle.trip.route_id = name, "E-1"
        vehicle.position.longitude, vehicle.position.latitude = 21, 52.25
        if second is not None:
            vehicle.timestamp = START_S + second
    return feed.SerializeToString()


def polled(server, *overrides):
    return Publishing(f"{server.url}/feed?key={KEY}", *overrides, every_s=0.01)


def test_each_fix_is_sent_once_and_in_time_order(kafka, caplog):
    snapshots = buses(a=5, b=1), buses(9, a=5, b=8), buses(10, a=5, b=1), buses(20, a=5, c=None)
    with feed_server(*snapshots) as server, polled(server):
        kafka.ids(4)
    assert kafka.pings == [
        {"id": name, "time": iso_time(START_S + second), "lon": 21, "lat": 52.25, "route": "E-1"}
        for name, second in [("b", 1), ("a", 5), ("b", 8), ("c", 20)]
    ]
    assert "4 pings sent, 4 repeats left out" in caplog.text


def test_a_fix_that_stays_in_the_feed_is_never_forgotten(kafka, monkeypatch):
    monkeypatch.setattr(repeats, "REMEMBERED_PINGS", 2)
    with feed_server(*(buses(a=0, b=n) for n in range(1, 7))) as server, polled(server):
        assert kafka.ids(7) == list("abbbbbb")


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("siri.xml", content)
    return buffer.getvalue()


SIRI = f"""<Siri xmlns="http://www.siri.org.uk/siri"><ServiceDelivery><VehicleMonitoringDelivery>
<VehicleActivity><RecordedAtTime>{iso_time(START_S)}</RecordedAtTime><MonitoredVehicleJourney>
<LineRef>7</LineRef><VehicleLocation><Longitude>21</Longitude><Latitude>52</Latitude>
</VehicleLocation><VehicleRef>a</VehicleRef></MonitoredVehicleJourney></VehicleActivity>
</VehicleMonitoringDelivery></ServiceDelivery></Siri>""".encode()
PING = {"id": "a", "time": iso_time(START_S), "lon": 21, "lat": 52, "line": "7"}
FORMS = {
    "SIRI": SIRI,
    "SIRI in a ZIP archive": zipped(SIRI),
    "SIRI in a gzip file": gzip.compress(SIRI),
    "JSON sent as HTML": Answer(json.dumps([PING]).encode(), headers={"Content-Type": "text/html"}),
    "GBFS": json.dumps(
        {
            "last_updated": START_S,
            "ttl": 60,
            "data": {"bikes": [{"bike_id": "a", "lon": 21, "lat": 52, "line": "7"}]},
        }
    ).encode(),
    "CSV": f"vehicle;time;lon;lat;line\na;{START_S};21;52;7".encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_answer_is_read_as_a_file_is(form, kafka):
    with feed_server(FORMS[form]) as server, polled(server):
        kafka.ids(1)
    assert kafka.pings == [PING]


def test_requests_are_conditional_on_the_last_good_answer(kafka):
    date = "Sun, 15 Jun 2025 15:06:40 GMT"
    good = Answer(buses(a=0), headers={"ETag": '"1"', "Last-Modified": date})
    bad = Answer(b"<html>", headers={"ETag": '"2"'})
    with feed_server(good, Answer(status=304), bad, buses(b=0)) as server, polled(server):
        assert kafka.ids(2) == ["a", "b"]
    asked = [(r.headers["If-None-Match"], r.headers["If-Modified-Since"]) for r in server.requests]
    assert asked[:4] == [(None, None), *[('"1"', date)] * 3]


def test_it_backs_off_and_obeys_retry_after(kafka, caplog):
    busy = Answer(status=429, headers={"Retry-After": "0.4"})
    with feed_server(busy, *[Answer(status=503)] * 4, buses(a=0)) as server, polled(server):
        kafka.ids(1)
    waits_s = [b.at_s - a.at_s for a, b in itertools.pairwise(server.requests)]
    assert all(a >= b for a, b in zip(waits_s[:5], [0.4, 0.02, 0.04, 0.08, 0.16], strict=True))
    assert caplog.text.count("HTTP 503") == caplog.text.count("works again") == 1


def trickle():
    while True:
        yield b" "
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(f"\n<!DOCTYPE html><p>Wrong {KEY}".encode()), "a web page"),
        (Answer(f"Wrong key,{KEY}\n".encode()), "no positions"),
        (Answer(json.dumps({"error": f"Wrong {KEY}"}).encode()), "rejected"),
        (Answer(b""), "empty"),
        (Answer(buses(x=0, y=0)[:-7]), "no positions"),
        (Answer(gzip.compress(buses(x=0))[:-9]), "no positions"),
        (Answer(buses(x=0), headers={"Content-Length": "999"}), "connection broke"),
        (Answer(status=401), "HTTP 401"),
        (Answer(status=302, headers={"Location": "file:///feed"}), "request failed"),
        (Answer(itertools.repeat(b" " * 9999)), "is over"),
        (Answer(gzip.compress(b" " * 10**6)), "is over"),
        (Answer(gzip.compress(b" " * 10**6), headers={"Content-Encoding": "gzip"}), "is over"),
        (Answer(zipped(b" " * 10**6)), "is over"),
        (Answer(zipped(SIRI)[:-30]), "no positions"),
    ],
)
def test_a_bad_answer_is_logged_and_costs_nothing_else(answer, cause, kafka, caplog, monkeypatch):
    for module in (answers, polling):
        monkeypatch.setattr(module, "MAX_ANSWER_BYTES", 10**5)
    with feed_server(buses(a=0), answer, buses(b=0)) as server, polled(server, HEADERS):
        assert kafka.ids(2) == ["a", "b"]
    assert cause in caplog.text
    assert KEY not in caplog.text


def test_an_endless_answer_is_given_up(kafka, caplog, monkeypatch):
    monkeypatch.setattr(polling, "ANSWER_TIMEOUT_S", 0.2)
    with feed_server(trickle(), buses(a=0)) as server, polled(server):
        assert kafka.ids(1) == ["a"]
    assert "no answer in time" in caplog.text


def test_a_stop_does_not_wait_for_an_answer(kafka, caplog):
    with feed_server(trickle()) as server, polled(server):
        soon(lambda: server.requests)
    assert "Published 0 pings" in caplog.text
    assert "no answer in time" not in caplog.text


@pytest.mark.parametrize(("status", "advice"), [(401, "source.headers"), (404, "the address")])
def test_a_refusal_at_the_start_ends_it(status, advice, kafka):
    with feed_server(Answer(status=status)) as server:
        message = polled(server).failure()
    assert f"HTTP {status}" in message
    assert advice in message
    assert KEY not in message


def test_secrets_follow_a_redirect_only_on_their_own_server(kafka):
    with feed_server(buses(a=0)) as other:
        moves = [Answer(status=302, headers={"Location": to}) for to in ("/moved", other.url)]
        login = "source.username=me", "source.password=zażółć"
        with feed_server(*moves) as server, polled(server, HEADERS, *login):
            kafka.ids(1)
    basic = f"Basic {b64encode('me:zażółć'.encode()).decode()}"
    seen = [
        (each.path, each.headers["api_key"], each.headers["Authorization"])
        for each in (*server.requests[:2], other.requests[0])
    ]
    assert seen == [(f"/feed?key={KEY}", KEY, basic), ("/moved", KEY, basic), ("/", None, None)]


def test_https_is_verified_and_never_left(kafka, tmp_path):
    certificate = make_certificate(tmp_path)
    trust = f"source.ca_file={certificate[0]}"
    with feed_server(buses(a=0), certificate=certificate) as server:
        assert "not trusted" in polled(server).failure()
        with polled(server, trust):
            assert kafka.ids(1) == ["a"]
    with feed_server(buses(b=0)) as plain:
        moved = Answer(status=301, headers={"Location": plain.url})
        with feed_server(moved, certificate=certificate) as server:
            assert "from https to http" in polled(server, trust).failure()
    assert not plain.requests


def test_a_feed_with_no_times_can_take_that_of_its_arrival(kafka):
    body, before_s = b'[{"id": "a", "lon": 21, "lat": 52}]', time.time()
    with feed_server(body) as server, polled(server, "input.time=@received"):
        soon(lambda: len(server.requests) > 3)
    (ping,) = kafka.pings  # The same answer again is no news.
    assert before_s <= datetime.fromisoformat(ping["time"]).timestamp() <= time.time()


def test_a_row_number_is_not_taken_for_the_id_for_long(kafka, caplog):
    def rows(step):
        fix = {"time": START_S + 30 * step, "lon": 21 + step / 1000}
        return [{"id": 9 * step + n, "name": f"van{n}", "lat": 52 + n / 9, **fix} for n in range(9)]

    bodies = (json.dumps(rows(step)).encode() for step in range(20))
    with feed_server(*bodies) as server, polled(server):
        soon(lambda: "new in every record" in caplog.text)
    assert "input.id" in caplog.text
    assert "name" in caplog.text


def test_pings_wait_while_kafka_is_down(kafka, caplog):
    kafka.is_up = False
    with feed_server(*(buses(a=n) for n in range(5))) as server, polled(server):
        soon(lambda: len(server.requests) > 5 and "wait in memory" in caplog.text)
        kafka.is_up = True
    assert [ping["time"] for ping in kafka.pings] == [iso_time(START_S + n) for n in range(5)]


def test_past_the_limit_the_oldest_pings_are_dropped_and_counted(kafka, caplog, monkeypatch):
    monkeypatch.setattr(relay, "MAX_BACKLOG_BYTES", 10_000)
    kafka.is_up, is_refused = False, threading.Event()

    def held_back():
        is_refused.wait()
        yield buses(a=1)

    def publish(server):
        with polled(server):
            soon(lambda: "wait in memory" in caplog.text)
            is_refused.set()
            soon(lambda: len(server.requests) > 10)
            kafka.is_up = True

    snapshots = buses(a=0), held_back(), *(buses(a=n) for n in range(2, 10))
    with feed_server(*snapshots) as server, pytest.raises(EngineError, match="not take 5 pings"):
        publish(server)
    assert [p["time"] for p in kafka.pings] == [iso_time(START_S + n) for n in (0, 6, 7, 8, 9)]
    assert "oldest are being dropped" in caplog.text


def test_a_stop_while_kafka_is_down_says_what_is_lost(kafka, caplog, monkeypatch):
    monkeypatch.setattr(relay, "LAST_SEND_S", 0.05)
    kafka.is_up = False
    lost = pytest.raises(EngineError, match="not take 2 pings")
    with feed_server(buses(a=0, b=0)) as server, lost, polled(server):
        soon(lambda: "wait in memory" in caplog.text)


@pytest.mark.parametrize(
    ("address", "override", "every_s", "advice"),
    [
        (f"ftp://127.0.0.1/{KEY}", "name=a", None, "must begin with"),
        (f"http://me:{KEY}/x@127.0.0.1/", "name=a", None, "host and port"),
        ("http://127.0.0.1/", "name=a", 0, "above 0"),
        ("http://127.0.0.1/", f"source.headers={KEY}", None, "Name: value"),
        ("mqtt://127.0.0.1/a", "name=a", 5, "is for an HTTP"),
        ("mqtt://127.0.0.1", "name=a", None, "needs a topic"),
        ("mqtt://127.0.0.1/a/#/b", "name=a", None, "needs a topic"),
        ("mqtt://127.0.0.1/a", "source.ca_file=ca.pem", None, "mqtts://"),
    ],
)
def test_wrong_usage_is_named_and_not_quoted(address, override, every_s, advice):
    with pytest.raises(InputError, match=advice) as caught:
        Publishing(address, override, every_s=every_s)
    assert KEY not in str(caught.value)
