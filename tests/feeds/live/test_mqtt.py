"""`publish mqtt://HOST/TOPIC`, on a real Mosquitto."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest

from stream_engine.core.times import iso_time
from stream_engine.feeds.live import mqtt
from tests.support.live import START_S, Mosquitto, Publishing, serving, soon

HFP = "/hfp/v2/journey/{}/vp/bus/{}/00401/1077/1/Kamppi/07:20/1130106/2/60;24/19/73/44"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("mosquitto")) as started:
        yield started


@pytest.fixture
def subscribed(kafka, caplog, monkeypatch):
    monkeypatch.setattr(mqtt, "FIRST_BACKOFF_S", 0.02)
    monkeypatch.setattr(mqtt, "MAX_BATCH_AGE_S", 0)

    @contextlib.contextmanager
    def subscribe(port, topic, *overrides, scheme="mqtt"):
        caplog.clear()
        with Publishing(f"{scheme}://127.0.0.1:{port}/{topic}", *overrides):
            soon(lambda: "Subscribed" in caplog.text)
            yield

    return subscribe


def location(second=0):
    return {"_type": "location", "tid": "ab", "tst": START_S + second, "lat": 50.1, "lon": 8.1}


def test_owntracks_devices_are_named_by_their_topics(broker, subscribed, kafka, caplog):
    with subscribed(broker.port, "owntracks/#"):
        broker.send(
            ("owntracks/u1/phone", location()),
            ("owntracks/u1/phone", {"_type": "lwt", "tst": START_S}),
            ("owntracks/u1/phone", b"\xff not JSON"),
            ("owntracks/u1/phone", b""),
            ("owntracks/u2/phone", location(1)),
        )
        assert kafka.ids(2) == ["owntracks/u1/phone", "owntracks/u2/phone"]
    assert "2 skipped as not being positions, 1 rejected as malformed" in caplog.text
    assert "phone" not in caplog.text


@pytest.mark.parametrize("topic", ["hfp/v2/journey/#", "/hfp/v2/journey/%23"])
def test_an_hfp_vehicle_is_its_owners_whoever_runs_the_trip(topic, broker, subscribed, kafka):
    def position(second, operator, route="1077"):
        fix = {"tst": iso_time(START_S + second), "lat": 60.2, "long": 24.9}
        return {"VP": {"oper": operator, "veh": 401, "route": route, **fix}}

    with subscribed(broker.port, topic):
        broker.send(
            (HFP.format("ongoing", "0018"), position(0, 18)),
            (HFP.format("upcoming", "0018"), position(1, 6, route="2550")),
            (HFP.format("ongoing", "0018"), position(2, 6)),
            (HFP.format("ongoing", "0022"), position(3, 6)),
        )
        assert kafka.ids(3) == ["18/401", "18/401", "22/401"]
    assert {ping["route"] for ping in kafka.pings} == {"1077"}


def test_a_digitraffic_ship_is_named_by_its_topic(broker, subscribed, kafka, caplog):
    with subscribed(broker.port, "vessels-v2/+/location"):
        broker.send(
            (
                "vessels-v2/230000001/location",
                {"time": START_S, "lon": 25, "lat": 60, "navStat": 5},
            ),
        )
        assert kafka.ids(1) == ["230000001"]
    assert kafka.pings[0]["navigation_status"] == "5"
    assert "rejected" not in caplog.text


def test_any_topic_can_hold_the_id(broker, subscribed, kafka):
    fix, named = {"lon": 25, "lat": 60}, ("input.id=@topic", "input.id_pattern=vans/([^/]+)")
    broker.send(("vans/old/gps", fix), retain=True)  # Nothing says how old it is.
    with subscribed(broker.port, "vans/+/gps", *named, "input.time=@received"):
        broker.send(("vans/007/gps", fix))
        assert kafka.ids(1) == ["007"]


def test_tls_and_a_login(broker, subscribed, kafka, monkeypatch):
    address, trust = (
        f"mqtts://127.0.0.1:{broker.tls_port}/t",
        f"source.ca_file={broker.certificate}",
    )
    assert "not trusted" in Publishing(address).failure()
    monkeypatch.setenv("STREAM_ENGINE_SOURCE__USERNAME", "engine")
    assert "refuses the login" in Publishing(address, trust, "source.password=no").failure()
    monkeypatch.setenv("STREAM_ENGINE_SOURCE__PASSWORD", broker.PASSWORD)
    with subscribed(broker.tls_port, "t", trust, scheme="mqtts"):
        broker.send(("t", location()))
        assert kafka.ids(1) == ["t"]


def test_it_outlives_a_restart_and_sends_a_retained_fix_once(tmp_path, subscribed, kafka, caplog):
    broker = Mosquitto(tmp_path)
    with contextlib.ExitStack() as publishing:
        with broker:
            broker.send(("a", location()), retain=True)
            publishing.enter_context(subscribed(broker.port, "#"))
            kafka.ids(1)
        soon(lambda: "Nothing listens" in caplog.text)
        with broker:
            broker.send(("a", location()), ("b", location()), retain=True)
            kafka.ids(2)
            publishing.close()
    assert [(p["id"], p["time"]) for p in kafka.pings] == [(n, iso_time(START_S)) for n in "ab"]
    assert "messages sent meanwhile are lost" in caplog.text


def link_to(port, is_cut, *, knows_version_5=True):
    """A network between the client and the broker."""

    class Link(socketserver.BaseRequestHandler):
        def handle(self):
            if not knows_version_5 and b"MQTT\x05" in self.request.recv(99, socket.MSG_PEEK):
                self.request.recv(999)
                self.request.sendall(b"\x20\x02\x00\x01")  # Unacceptable protocol version.
                return
            with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
                other = {far: self.request, self.request: far}
                while not is_cut.is_set():
                    for end in select.select(list(other), [], [], 0.01)[0]:
                        if not (data := end.recv(1 << 16)):
                            return
                        other[end].sendall(data)

    return serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Link))


@pytest.mark.parametrize("is_new", [True, False], ids=["MQTT 5", "MQTT 3"])
def test_a_cut_connection_loses_no_message(is_new, broker, subscribed, kafka, caplog):
    is_cut, overrides = threading.Event(), [] if is_new else ["source.client_id=mine"]
    with (
        link_to(broker.port, is_cut, knows_version_5=is_new) as link,
        subscribed(link.server_address[1], "cut", *overrides),
    ):
        is_cut.set()
        soon(lambda: "connection was lost" in caplog.text)
        broker.send(("cut", location()))
        is_cut.clear()
        assert kafka.ids(1) == ["cut"]


def test_a_client_id_keeps_the_messages_of_its_topic_over_a_restart(broker, subscribed, kafka):
    with subscribed(broker.port, "kept/#", "source.client_id=kept"):
        pass
    broker.send(("kept/other", location()), ("kept/wanted", location()))
    with subscribed(broker.port, "kept/wanted", "source.client_id=kept"):
        assert kafka.ids(1) == ["kept/wanted"]
