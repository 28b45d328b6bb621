"""The actions over HTTP: who may act, what is refused, and what is written."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from stream_engine.actions import limits
from stream_engine.actions.record import Action, Key
from stream_engine.actions.register import MAX_ZONES, ActionRegister
from stream_engine.analyzers.drawn_zones import with_drawn_zones
from stream_engine.analyzers.zones import zone_index
from stream_engine.core.settings.base import FileContent
from stream_engine.core.zones.zone_file import read_zones
from stream_engine.web import action_routes
from stream_engine.web.tokens import Access, make_token
from tests.actions.desk import desk_with_a_rally
from tests.support import places
from tests.support.incidents import quick_settings
from tests.support.maps import TOKEN

SQUARE = [[11, 48], [11.01, 48], [11.01, 48.01], [11, 48.01], [11, 48]]
DEPOT = places.zone("Depot", "Polygon", [SQUARE], mute=True)


@pytest.fixture(scope="module")
def served():
    file = places.zone_file(places.circle("Harbour", 100))
    with desk_with_a_rally(quick_settings(incidents={"zones": file})) as desk:
        yield desk


@pytest.fixture
def desk(served, monkeypatch):
    monkeypatch.setattr(action_routes, "MAP_DELAY_S", 0)
    monkeypatch.setattr(limits, "MAX_CHANGES_A_MINUTE", 10_000)
    served.records, served.register, served.takes_writes = [], ActionRegister(), True
    return served


def test_actions_are_listed_until_undone_and_a_repeat_writes_nothing(desk):
    until = (datetime.now(UTC) + timedelta(hours=1)).replace(microsecond=0)
    requests = [
        (f"incidents/{desk.incident}/acknowledgement", b'\xef\xbb\xbf{"by": " Desk 2 "}\r\n'),
        (f"incidents/{desk.incident}/mute", {"until": until.isoformat(), "note": "<b>"}),
        ("zones?name=Depot", DEPOT),
    ]
    answers = [desk.ask(path, "PUT", body).json for path, body in requests * 2]
    assert answers[:3] == answers[3:] == desk.actions()
    assert (answers[0]["by"], answers[1]["note"], answers[2]["feature"]) == ("Desk 2", "<b>", DEPOT)
    assert datetime.fromisoformat(answers[1]["until"]) == until
    assert desk.actions(f"?unless={desk.ask('actions.json').json['digest']}") is None
    assert [desk.ask(path, "DELETE").status for path, _ in requests * 2] == [204] * 6
    assert (desk.actions(), len(desk.records)) == ([], 6)


def test_the_zones_are_served_as_the_zones_file_reads_them(desk):
    for zone in (places.circle("Żuraw / 2?", 50, capacity=3, by="Desk 2"), DEPOT):
        assert desk.ask("zones", "PUT", zone).status == 200

    def fetched(query):
        file = FileContent("", desk.ask(f"zones.geojson{query}").text.encode())
        return [(z.name, z.mute, z.capacity) for z in read_zones(file, has_timezone=False)]

    assert fetched("") == [("Depot", True, None), ("Żuraw / 2?", False, 3)]
    assert fetched("?with_file") == [("Harbour", False, None), *fetched("")]


def polygon(*corners):
    return places.zone("A", "Polygon", [list(corners)])


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("incidents/ID/mute", None, 400, "duration_s"),
        ("incidents/ID/mute", {"duration_s": 1e9}, 400, "604800"),
        ("incidents/ID/mute", {"until": "2020-01-01T00:00:00Z"}, 400, "next 7 days"),
        ("incidents/ID/mute", {"until": "2999-01-01T00:00:00"}, 400, "timezone"),
        ("incidents/ID/mute", {"minutes": 5}, 400, "unknown field `minutes`"),
        ("incidents/ID/acknowledgement", {"note": "x" * 501}, 400, "<= 500"),
        ("incidents/ID/acknowledgement", b'{"by": "\\ud800"}', 400, "refused"),
        ("incidents/ID/acknowledgement", b"by=me", 400, "JSON"),
        ("incidents/ID/acknowledgement", b"\xff", 400, "utf-8"),
        ("incidents/ID/acknowledgement", b" " * 20_000, 413, "16384"),
        ("incidents/incident-0123/acknowledgement", None, 404, "not open"),
        ("incidents/van-7/acknowledgement", None, 404, "no incident's id"),
        ("zones", b'{"id":' + b"[" * 16_000, 400, "refused"),
        ("zones", places.circle("Harbour", 5), 409, "incidents.zones"),
        ("zones", places.circle(" ", 5), 400, "its name"),
        ("zones", places.circle("a\0b", 5), 400, "one line"),
        ("zones", places.circle("A", None), 400, "radius_m"),
        ("zones", places.circle("A", 5, capacity=-1), 400, "capacity"),
        ("zones", places.circle("A", 5, arrivals=True), 400, "unknown field `arrivals`"),
        ("zones", places.circle("A", 5, fleet="south"), 400, "fleet"),
        ("zones", polygon([0, 0], [1, 1], [1, 0], [0, 1]), 400, "crosses itself"),
        ("zones", polygon([0, 0], [1, 1], [2, 2]), 400, "encloses nothing"),
        ("zones", polygon([0, 0], [1, 1]), 400, "fewer than three"),
        ("zones", polygon([0, 0], [48, 111], [1, 0]), 400, "[lon, lat]"),
        ("zones", polygon(*([n / 9, n % 2] for n in range(300))), 400, "200 corners"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_with_its_cause(desk, path, body, status, words):
    answer = desk.ask(path.replace("ID", desk.incident), "PUT", body)
    assert (answer.status, desk.records) == (status, [])
    assert words in answer.text


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("POST", {"Content-Type": "text/plain"}, 405),
        ("GET", {}, 405),
        ("OPTIONS", {"Origin": "http://other.test", "Access-Control-Request-Method": "PUT"}, 405),
        ("PUT", {"Origin": "http://127.0.0.1:1"}, 403),
        ("PUT", {"Origin": "null"}, 403),
        ("PUT", {"Sec-Fetch-Site": "same-site"}, 403),
        ("PUT", {"Host": "other.test", "Origin": "http://other.test"}, 403),
    ],
)
def test_another_website_cannot_act(desk, method, headers, status):
    answer = desk.ask("zones", method, DEPOT, **headers)
    assert (answer.status, desk.records) == (status, [])
    assert not [name for name in answer.headers if name.startswith("Access-Control")]


def test_a_token_acts_only_if_and_where_it_may():
    incidents = {"zones": places.zone_file(places.circle("Depot", 99, fleet="south"))}
    settings = quick_settings(http={"token": TOKEN}, input={"fleet": "who"}, incidents=incidents)
    wall, north = (make_token(TOKEN, each) for each in (Access(False), Access(True, "north")))
    with desk_with_a_rally(settings) as desk:
        for path, body in (("zones", DEPOT), (f"incidents/{desk.incident}/acknowledgement", {})):
            for method in ("PUT", "DELETE"):
                url = f"{path}?name=Depot&fleet=south"
                refusals = [desk.ask(url, method, body, t).status for t in (None, wall, north)]
                assert refusals == [401, 403, 403]
            assert desk.ask(path, "PUT", body, north).status == 200
        assert desk.ask("zones?fleet=west", "PUT", DEPOT, TOKEN).status == 404
        assert len(desk.actions("?fleet=north", token=wall)) == len(desk.records) == 2
        assert desk.actions("?fleet=south", token=wall) == []
        (zone,) = desk.ask("zones.geojson?with_file", token=north).json["features"]
        assert zone["properties"]["fleet"] == "north"


def test_what_kafka_did_not_take_is_not_done(desk):
    desk.takes_writes = False
    answer = desk.ask("zones", "PUT", DEPOT)
    assert (answer.status, desk.actions()) == (503, [])
    assert "safe to send again" in answer.text


def test_zones_and_changes_are_limited(desk, monkeypatch):
    zones = [places.circle(f"Zone {number}", 5) for number in range(MAX_ZONES + 1)]
    assert [desk.ask("zones", "PUT", each).status for each in zones] == [200] * MAX_ZONES + [409]
    assert desk.ask("zones", "PUT", places.circle("Zone 1", 6)).status == 200
    monkeypatch.setattr(limits, "MAX_CHANGES_A_MINUTE", MAX_ZONES)
    answer = desk.ask("zones?name=Zone+1", "DELETE")
    assert answer.status == 429
    assert 0 < int(answer.headers["Retry-After"]) <= 60


def test_one_fleets_changes_leave_room_for_anothers_and_for_later_ones():
    rate = limits.ChangeRate()
    assert not any(rate.admit("north", 0) for _ in range(limits.MAX_CHANGES_A_MINUTE))
    assert [rate.admit("north", 50), rate.admit("south", 50), rate.admit("north", 60)] == [10, 0, 0]


def test_an_action_clears_up_the_outdated_ones_but_no_zone(desk, monkeypatch):
    def add(kind, subject, days_ago, **fields):
        action = Action(datetime.now(UTC) - timedelta(days_ago), **fields)
        desk.register.take(Key(kind, "", subject).encode(), action.encode(), 0)

    monkeypatch.setattr(limits, "MAX_ACKNOWLEDGEMENTS", 4)
    desk.ask("zones", "PUT", DEPOT)
    add("zone", "Old", 999, zone=desk.register.get(Key("zone", "", "Depot")).zone)
    for subject, days_ago in ((desk.incident, 9), ("surplus", 8), ("aged", 31), ("recent", 1)):
        add("acknowledgement", subject, days_ago)
    for subject, days_ago in (("long over", 2), ("just over", 0.1)):
        add("mute", subject, 3, until=datetime.now(UTC) - timedelta(days_ago))
    assert desk.ask(f"incidents/overstay-{'0' * 24}/acknowledgement", "PUT").status == 200
    removed = [json.loads(key)[2] for key, value in desk.records if value is None]
    assert removed == ["surplus", "aged", "long over"]
    assert [row["kind"] for row in desk.actions()] == ["acknowledgement"] * 3 + ["zone"] * 2


def test_a_damaged_record_harms_nothing_else(desk):
    desk.ask("zones", "PUT", DEPOT)
    (key, value), register = desk.records[0], desk.register
    before, other = register.drawn_zones(""), key.replace(b"Depot", b"Other")
    damaged = [
        *((each, None) for each in (None, b"", b"\xff", key.replace(b",", b", "), b"[" * 9999)),
        *((other, each) for each in (b"", b"[]", value[:-9], b'{"a":' + b"[" * 9999)),
        (other, value.replace(b'"version":1', b'"version":99')),
        (other, value.replace(b"48.0", b"148.0")),
        (other.replace(b"zone", b"mute"), value),
    ]
    for record in damaged:
        register.take(*record, 0)
    assert (register.drawn_zones(""), len(desk.actions())) == (before, 1)


def test_the_engine_takes_the_oddest_zones_that_are_accepted(desk):
    centres = ([180, 0], [-180, 89.99], [0, 90], [0, -90], [0, 0])
    for number, centre in enumerate(centres * 2):
        radius_m = 100_000 if number < len(centres) else 1e-300
        assert desk.ask("zones", "PUT", places.circle(f"{number}", radius_m, centre)).status < 500
    desk.ask("zones", "PUT", polygon([-180, -90], [180, -90], [180, 90], [-180, 90]))
    drawn = desk.register.drawn_zones("")
    assert len(zone_index(with_drawn_zones(quick_settings(), drawn)).zones) == len(desk.records) > 5
