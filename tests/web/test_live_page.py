"""The live page's status, lock, history and fleets, in a browser."""

import re
import time
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from stream_engine.core.errors import EngineError
from stream_engine.core.pings import Pings
from stream_engine.kafka.storage.map_log import read_view
from stream_engine.web import routes
from stream_engine.web.status import Pulse, Status
from stream_engine.web.tokens import Access, make_token
from tests.actions.desk import desk_with_a_rally
from tests.support.maps import TOKEN, fleet_map, live_map_of, rally
from tests.support.pages import local
from tests.support.proxy import tls_proxy
from tests.support.scenes import pings_of, place
from tests.upgrades.releases import FOLDERS
from tests.upgrades.topics import read_topics


def pretend(server, feed):
    latest = type(server).latest

    async def pretended(fleet):
        if feed is Status.UNREACHABLE:
            raise EngineError("Kafka does not answer.")
        view, _ = await latest(server, fleet)
        return view, Pulse(feed, 0, time.time())

    server.latest = pretended


def test_the_age_is_by_the_servers_clock_and_live_needs_a_recent_answer(own_page, monkeypatch):
    monkeypatch.setattr(routes, "time", SimpleNamespace(time=lambda: 29 * 60))
    page, status = own_page, own_page.locator("#status")
    page.clock.install(time=time.time() + 5 * 86_400)
    with live_map_of([rally()], local()) as server:
        page.goto(server.url)
        expect(status).to_contain_text("Replaying")
        for feed, words in [
            (Status.SILENT, "Silent · as of 10 min ago"),
            (Status.CATCHING_UP, "Catching up · as of 10 min ago"),
            (Status.UNREACHABLE, "Unreachable · as of 10 min ago"),
            (Status.LIVE, "Live · as of 10 min ago"),
        ]:
            pretend(server, feed)
            page.clock.run_for(1000)
            expect(status).to_contain_text(words)
        page.route("**/status.json", lambda _: None)
        page.clock.fast_forward(3_600_000)  # As a laptop that wakes.
        expect(status).to_contain_text(re.compile("(Reconnecting|Unreachable) · as of 70 min ago"))
        expect(page.locator(".card")).to_have_count(1)


def test_a_page_that_is_locked_keeps_nothing(page):
    with live_map_of([rally()], local({"token": TOKEN}, name="taxis")) as s:
        page.goto(f"{s.url}#object=cab-3&token={TOKEN}&view=15/1/2")
        page.locator(".card").click()
        page.get_by_label("Object id").fill("cab-")
        expect(page).to_have_url(re.compile("incident="))
        port = int(s.url.split(":")[2].strip("/"))
    with live_map_of([rally()], local({"port": port, "token": TOKEN + "2"})) as server:
        expect(page.locator("#notice")).to_contain_text("The token has been changed")
        assert (page.url, page.title()) == (server.url, "stream-engine")
        kept = page.evaluate(
            """() => JSON.stringify([sessionStorage, localStorage,
              ...[...document.querySelectorAll("body > :not(script)")].map((e) => e.outerHTML),
              ...[...document.querySelectorAll("input")].map((e) => e.value)])"""
        )
        assert not re.search("cab-|taxis|horse|gathering-", kept)
        expect(page.locator(".card, path.outline")).to_have_count(0)


def long_ago():
    """A rally, and then five hours in which one car drives."""
    alone = ({"driver": place(minute % 2 * 300, 9000)} for minute in range(330))
    return [Pings.concat([rally(), (later := pings_of(alone))[later.time_us >= 1200 * 10**6]])]


def test_a_forgotten_incident_is_found_by_time_and_by_its_link_behind_a_tls_proxy(page, tmp_path):
    with (
        live_map_of(long_ago(), local({"token": TOKEN}, prediction={"enabled": False})) as server,
        tls_proxy(server.url, "/city/map/", tmp_path) as url,
    ):
        page.goto(f"{url}#token={make_token(TOKEN, Access(may_act=False))}")
        page.get_by_role("button", name="Past 0").click()
        history = page.locator("#history")
        expect(history).to_contain_text("keeps the last 3 h")
        expect(history).to_contain_text("Search finds all since the first, on Thu, 1 Jan 1970")
        page.get_by_label("From", exact=True).fill("1970-01-01T01:00")
        history.get_by_role("button", name="Find").click()
        expect(history).to_contain_text("0 incidents in that time")
        expect(page.locator(".card")).to_have_count(0)
        page.get_by_label("From", exact=True).fill("1970-01-01T00:15")
        history.get_by_role("button", name="Find").click()
        page.locator(".card").click()
        expect(page).to_have_url(re.compile("incident=.*time="))
        link = page.url
        page.goto("about:blank")
        page.goto(link)
        expect(page.locator("#detail .peak").first).to_contain_text("12")
        expect(page.locator("#detail svg").first).to_be_visible()


@pytest.mark.parametrize("field", ["kind=gathering", "only.line=523"])
def test_a_filter_can_follow_the_token_in_a_link(page, field):
    with live_map_of([rally()], local({"token": TOKEN})) as server:
        page.goto(f"{server.url}#token={TOKEN}&{field}")
        expect(page.locator("#filter select.chosen")).to_have_value(field.partition("=")[2])


def test_the_map_shows_one_fleet_at_a_time(page):
    with fleet_map({"a & b": rally(size=12), "Zürich/2": rally(size=14)}) as server:
        page.goto(f"{server.url}#token={TOKEN}")
        chooser = page.get_by_label("Fleet")
        expect(chooser.locator("option")).to_have_count(2)
        for fleet, size in (("a & b", "12"), ("Zürich/2", "14")):
            chooser.select_option(fleet)
            expect(page.locator(".card")).to_contain_text(size)
        page.goto("about:blank")
        page.goto(f"{server.url}#token={make_token(TOKEN, Access(only_fleet='a & b'))}")
        expect(page.locator(".card")).to_contain_text("12")
        expect(chooser.locator("option")).to_have_text(["a & b"])


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_releases_last_view_opens_and_is_not_live(page, folder):
    topics = read_topics(folder / "pipeline.msgpack.xz")
    (records,) = topics["upgraded.internal.map"].partitions

    async def latest(_):
        return read_view([records[-1].value]), None

    with live_map_of([], local()) as server:
        server.latest = latest
        page.goto(server.url)
        expect(page.locator("#status")).to_contain_text("Stopped")
        page.locator(".card").first.click()
        expect(page.locator("#detail svg").first).to_be_visible()
        page.get_by_role("button", name="Past").click()
        page.get_by_label("Object id").fill("1")


def test_behind_a_tls_proxy_a_desk_can_act_and_a_wall_display_cannot(page, tmp_path):
    with (
        desk_with_a_rally(local({"token": TOKEN})) as desk,
        tls_proxy(desk.url, "/map/", tmp_path) as url,
    ):
        page.goto(f"{url}#token={TOKEN}")
        page.locator(".card").click()
        page.get_by_role("button", name="Acknowledge", exact=True).click()
        expect(page.locator(".card")).to_contain_text("Acknowledged")
        page.goto("about:blank")
        page.goto(f"{url}#token={make_token(TOKEN, Access(may_act=False))}")
        page.locator(".card", has_text="Acknowledged").click()
        expect(page.locator("#actions button")).to_have_count(0)
