"""Who gets positions from the server, and what they get."""

import asyncio
import json
import logging
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer, make_mocked_request
from prometheus_client import CollectorRegistry

from stream_engine.cli.commands.token import command as token_command
from stream_engine.configuration import load_settings
from stream_engine.core.errors import InputError
from stream_engine.web.access import check_access
from stream_engine.web.server import monitoring_routes
from stream_engine.web.tokens import Access, id_of, make_token, read_token
from tests.support.arrivals import buses, line_settings, stop
from tests.support.maps import TOKEN, fleet_map, live_map_of, rally
from tests.support.scenes import HOME, as_pings, events_of, settings_with

GUARDED = (
    "/map/status.json",
    "/map/document.json",
    "/incidents.json",
    "/status.json",
    "/history.json",
    "/map/history.json",
    "/fleets.json",
)


def get(server, path, **headers):
    connection = HTTPConnection(urlsplit(server.url).netloc, timeout=60)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    answer = response.status, response.read().decode()
    connection.close()
    return answer


def serving(batches=(), **http):
    return live_map_of(batches, settings_with(http={"port": 0, **http}))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "LOCALHOST:8000"}, 200),
        ({"Host": "[::1]:9464"}, 200),
        ({"Host": "rebound.example:9464"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
    ],
)
def test_without_a_token_only_this_machine_is_served(headers, status):
    with serving([rally()]) as server:
        assert {get(server, path, **headers)[0] for path in GUARDED} == {status}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "worker-1"])
def test_without_a_token_a_wider_address_serves_nobody(host):
    request = make_mocked_request("GET", GUARDED[0], headers={"Host": "localhost"})
    with pytest.raises(web.HTTPForbidden):
        check_access(request, settings_with(http={"host": host}).http)


def test_with_a_token_everyone_needs_it():
    with serving([rally()], token=TOKEN, tile_url="https://t.example/{z}/{x}/{y}?k=KEY") as server:
        for path in GUARDED:
            assert get(server, path)[0] == get(server, f"{path}?token={TOKEN}")[0] == 401
            for wrong in (TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", "Bearer é", "Bearer"):
                assert get(server, path, Authorization=wrong)[0] == 401
            assert get(server, path, Authorization=f"Bearer {TOKEN}", Host="worker-1")[0] == 200
        status, page = get(server, "/")
    assert status == 200
    assert TOKEN not in page
    assert "k=KEY" not in page


def test_the_token_is_never_logged(caplog):
    with caplog.at_level(logging.DEBUG), serving(token=TOKEN) as server:
        assert get(server, f"/incidents.json?token={TOKEN}")[0] == 401
        assert get(server, "/incidents.json", Authorization=f"Bearer {TOKEN}\x01")[0] == 400
    assert "horse" not in caplog.text


def test_incident_rows_are_flat_and_hold_no_object_id():
    with serving() as server:
        assert get(server, "/incidents.json")[0] == 503
    with serving([rally()]) as server:
        _, text = get(server, "/incidents.json")
    (row,) = json.loads(text)
    assert (row["status"], row["assessment"], row["size"]) == ("active", "learning", 12)
    assert (row["longitude"], row["latitude"]) == pytest.approx(HOME, abs=1e-3)
    assert not any(isinstance(value, list | dict) for value in row.values())
    assert "cab-" not in text


def test_a_zones_arrivals_are_listed_under_the_same_rules():
    settings = line_settings(stop("Gare & Co"), stop("Far", -9000), http={"port": 0})
    pings = as_pings([row for row in buses(9) if row[1] < 2650])
    path = "/arrivals.json?zone=Gare%20%26%20Co"
    with live_map_of([pings], settings) as server:
        rows = json.loads(get(server, path)[1])
        assert get(server, path, Host="rebound.example")[0] == 403
        assert get(server, "/arrivals.json?zone=Far") == (200, "[]")
        assert get(server, "/arrivals.json?zone=%ff%00")[0] == 404
        assert get(server, "/arrivals.json")[0] == 400
    told = {e.subject: e.data for e in events_of([pings], settings, "arrival.expected")}
    assert all(row.pop("age_s") > 86_400 for row in rows)
    assert rows == [
        {"id": name, **told[name], "time": "1970-01-01T00:44:00Z", "feed": "replaying"}
        for name in ("bus-6", "bus-7", "bus-8")
    ]
    with serving(token=TOKEN) as server:
        assert get(server, path)[0] == get(server, "/arrivals.json")[0] == 401


@pytest.mark.parametrize("content", [f"{TOKEN}\n", f"\ufeff{TOKEN}\r\n", f" {TOKEN} "])
def test_a_token_file_is_read_as_editors_save_it(tmp_path, content):
    (tmp_path / "token").write_bytes(content.encode())
    settings = load_settings(None, [f"http.token_file={tmp_path / 'token'}"])
    assert settings.http.secret == TOKEN
    assert "horse" not in repr(settings) + settings.model_dump_json()


@pytest.mark.parametrize(
    "override",
    [
        "http.token=",
        "http.token=horse",
        "http.revoked_tokens=horse",
        "http.token=correct horse battery staple",
        "http.tile_url=javascript:horse/{z}",
        "http.tile_url=https://t.example/{z}/{x}/{y}?key={horse}",
    ],
)
def test_an_unusable_setting_is_refused_without_quoting_it(override):
    with pytest.raises(InputError, match="http") as refusal:
        load_settings(None, [override])
    assert "horse" not in str(refusal.value)


def bearing(**access):
    return {"Authorization": f"Bearer {make_token(TOKEN, Access(**access))}"}


def test_a_token_allows_what_it_was_made_for_until_it_is_revoked_or_changed():
    token = make_token(TOKEN, access := Access(False, "Zürich/2.b"))
    assert read_token(token, TOKEN, ()) == access
    assert read_token(token, TOKEN + "2", ()) is None
    assert read_token(token.replace(".see.", ".act."), TOKEN, ()) is None
    for given in (token, id_of(token)):
        revoked = settings_with(http={"revoked_tokens": given}).http.revoked_tokens
        assert read_token(token, TOKEN, revoked) is None
        assert read_token(make_token(TOKEN, access), TOKEN, revoked) == access


def test_a_fleets_token_learns_nothing_of_another_fleet():
    own, everyone = bearing(only_fleet="own"), bearing(may_act=False)
    with fleet_map({"own": rally(size=14), "rival": rally()}) as server:
        assert get(server, "/fleets.json?fleet=rival", **own) == (200, '["own"]')
        assert get(server, "/fleets.json", **everyone) == (200, '["own","rival"]')
        assert get(server, "/incidents.json", **everyone)[0] == 400
        for path in {*GUARDED, "/arrivals.json"} - {"/fleets.json"}:
            refusal = get(server, f"{path}?fleet=rival", **own)
            assert refusal == get(server, f"{path}?fleet=nobody", **own)
            assert refusal[0] == 403
        for path, headers, size in (("", own, 14), ("?fleet=rival", everyone, 12)):
            assert (
                json.loads(get(server, f"/incidents.json{path}", **headers)[1])[0]["size"] == size
            )
            (past,) = json.loads(get(server, f"/history.json{path}", **headers)[1])["incidents"]
            assert past["peak_size"] == size
    with serving([rally()], token=TOKEN) as server:
        assert get(server, "/incidents.json", **own)[0] == 404


def test_with_fleets_monitoring_tells_its_details_only_to_a_token_for_all():
    settings, app = settings_with(input={"fleet": "f"}, http={"token": TOKEN}), web.Application()
    app.add_routes(monitoring_routes(settings, CollectorRegistry(), lambda: ["rival is stuck"]))

    async def answers():
        async with TestClient(TestServer(app)) as client:
            for headers in ({}, bearing(only_fleet="own"), bearing(may_act=False)):
                metrics, ready = [await client.get(p, headers=headers) for p in paths]
                yield metrics.status, ready.status, "rival" in await ready.text()

    async def collect():
        return [each async for each in answers()]

    paths = ("/metrics", "/readyz")
    assert asyncio.run(collect()) == [(401, 503, False), (403, 503, False), (200, 503, True)]


@pytest.mark.parametrize(
    ("query", "status", "total"),
    [
        ("time=1970-01-01T01:15+01:00", 200, 1),
        ("until=1970-01-01%2000:15", 200, 1),
        ("until=1969-12-31", 200, 0),
        ("incident=other", 200, 0),
        ("since=yesterday", 400, None),
        ("since=1971-01-01&until=1970-01-01", 400, None),
        ("skip=-1", 400, None),
    ],
)
def test_a_search_is_read_as_people_type_it(query, status, total):
    with serving([rally()]) as server:
        code, text = get(server, f"/history.json?{query}")
    assert (code, json.loads(text)["total"] if code == 200 else None) == (status, total)


def test_the_command_prints_a_token_and_refuses_an_empty_fleet(capsys):
    signed = {"overrides": [f"http.token={TOKEN}"]}
    token_command(read_only=True, fleet=" acme", **signed)
    assert read_token(capsys.readouterr().out.strip(), TOKEN, ()) == Access(False, "acme")
    with pytest.raises(InputError, match="--fleet is empty"):
        token_command(fleet="", **signed)
    with pytest.raises(InputError, match=r"Set http\.token"):
        token_command()
