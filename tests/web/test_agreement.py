"""The figures that a report shows in a browser are those of the events."""

import re
from dataclasses import replace
from datetime import datetime

from playwright.sync_api import expect

from stream_engine.analyzers.map_history import incident_history, incident_log
from stream_engine.core.analyzer import Selection
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Rejects
from stream_engine.engine.pipeline import Engine
from stream_engine.feeds.files import open_files
from stream_engine.simulation.city import DEFAULT_START_S, City
from stream_engine.web.report import ReplayPage
from tests.support.data import real_file
from tests.support.incidents import Script
from tests.support.maps import live_map_of, rally
from tests.support.scenes import HOME, as_pings, settings_with

QUICK = {"prediction": {"enabled": False}, "http": {"port": 0}, "incidents": {"timezone": "UTC"}}
SUEZ = {
    "snapshot": {"interval_s": 900, "max_gap_s": 3600, "lookahead_s": 450},
    "cluster": {"radius_m": 2000, "min_points": 4},
    "crowd": {"min_size": 6, "max_shift_m": 3000},
    "gathering": {"min_participators": 4},
}
TITLES = {"flock": "Bunching", "occupancy": "Over capacity"}
ENDINGS = {
    "dispersed": "dispersed|parted|no more sign",
    "merged": "part of another",
    "data_lost": "positions stopped",
}
_READ_CARDS = """(cards) => Object.fromEntries(cards.map((card) => [card.dataset.id, {
    kind: card.querySelector(".title").textContent,
    classes: [...card.classList],
    times: [...card.querySelectorAll("time")].map((each) => [each.dateTime, each.textContent]),
    brief: card.querySelector(".brief").textContent,
}]))"""


def open_report(page, tmp_path, batches, settings):
    """Gives the incidents' events."""
    report, events = ReplayPage(settings, Rejects.concat([])), []
    for step in Engine(settings, Selection(("incident",))).run(batches):
        report.observe(step)
        events += step.events
    (tmp_path / "report.html").write_text(report.html(), "utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#status")).to_contain_text("Replay")
    return events


def between(batches, since, until):
    since_us, until_us = (datetime.fromisoformat(each).timestamp() * 1e6 for each in (since, until))
    return [each[(since_us <= each.time_us) & (each.time_us < until_us)] for each in batches]


def real_batches(name, settings):
    with open_files([real_file(f"data/{name}")], settings.input) as feed:
        return list(feed.batches())


def assert_agrees(page, events):
    """Gives the data of each incident's last event."""
    started = {event.subject for event in events if event.name == "incident.started"}
    ended = {
        e.subject: e.data for e in events if e.name == "incident.ended" and e.subject in started
    }
    page.get_by_label("Time", exact=True).press("Home")
    expect(page.get_by_role("button", name="Open 0")).to_be_visible()
    page.get_by_role("button", name=f"All {len(started)}", exact=True).click()
    while page.get_by_role("button", name="Show more").count():
        page.get_by_role("button", name="Show more").click()
    cards = page.locator(".card").evaluate_all(_READ_CARDS)
    assert cards.keys() == started
    for name, data in ended.items():
        card, kind = cards[name], data["kind"]
        assert card["kind"].startswith(TITLES.get(kind, kind.title()))
        assert ("unusual" if data["was_unusual"] else data["assessment"]) in card["classes"]
        for (stamp, text), time in zip(card["times"], (data["start"], data["end"]), strict=True):
            assert (stamp, text[-5:]) == (time, time[11:16])
        assert card["brief"].endswith((data["summary"], f"Up to {data['peak_size']} objects"))
    for name, data in ended.items():
        page.locator(f'.card[data-id="{name}"]').dispatch_event("click")
        assert_detail_agrees(page.locator("#detail"), name, data)
    return list(ended.values())


def assert_detail_agrees(detail, name, data):
    expect(detail).to_contain_text(name)
    told = detail.evaluate("""(detail) => ({
        text: detail.textContent,
        peak: detail.querySelector(".peak")?.textContent,
        end: [...detail.querySelectorAll("time")].at(-1).dateTime,
        chart: detail.querySelector("svg.chart")?.ariaLabel,
        links: [...detail.querySelectorAll("dd a")].map((each) => each.hash).join(),
    })""")
    assert told["end"] == data["end"]
    assert re.search(ENDINGS[data["reason"]], told["text"])
    assert data["kind"] == "closure" or told["peak"] == str(data["peak_size"])
    assert not told["chart"] or told["chart"].endswith(
        f"{data['end'][11:16]}, at most {data['peak_size']}"
    )
    linked = {*data["merged_from"], data["merged_into"], data["split_from"]} - {None}
    assert set(re.findall(r"incident-\w+", told["links"])) == linked


def test_a_simulated_city_with_strays_and_an_outage(page, tmp_path, monkeypatch):
    monkeypatch.setattr(incident_history, "MAX_SIZES", 8)
    pings = Pings.concat(list(City().batches()))
    minute = (pings.time_us / 1e6 - DEFAULT_START_S) // 60
    strays = as_pings([("parked", DEFAULT_START_S - day * 86_400, *HOME) for day in (13, 2)])
    batches = [strays, pings[(minute < 100) | (minute >= 109)]]
    events = open_report(page, tmp_path, batches, settings_with(**QUICK))
    expect(page.locator("#status")).to_have_text("Replay of 2 h, with an outage of 9 min")
    expect(page.locator("#timeline")).to_contain_text("Stray pings, far from this period: 2")
    assert any(event.data.get("reason") == "withdrawn" for event in events)
    assert len(assert_agrees(page, events)) >= 4
    page.get_by_role("button", name="none came for 9 min").click()
    expect(page.locator("#notice")).to_contain_text("09:39 to 09:49")


def test_groups_that_merge(page, tmp_path):
    script = Script().watch(range(90)).visit("a", 15, range(65))
    script.visit("b", 15, range(5, 65), lambda minute: min(max(1800 - 30 * minute, 100), 900))
    events = open_report(page, tmp_path, [script.pings()], settings_with(**QUICK))
    assert [each["reason"] for each in assert_agrees(page, events)] == ["merged", "dispersed"]
    page.get_by_label("Close the incident").press("End")
    expect(page.locator("#clock")).to_contain_text("01:29")


def test_an_outage_shows_in_the_charts_of_the_feed_and_of_an_incident(page):
    pings = rally(minutes=50)
    minute = pings.time_us // 60_000_000
    with live_map_of([pings[(minute <= 20) | (minute >= 28)]], settings_with(**QUICK)) as server:
        page.goto(server.url)
        page.locator(".card").click()
        expect(page.locator("#detail .outage")).to_be_visible()
        expect(page.locator("#feed .outage")).to_have_count(1)


def test_an_outage_is_marked_though_one_object_goes_on(page, tmp_path):
    pings = rally(minutes=40, size=24)
    minute = pings.time_us // 60_000_000
    heard = pings[(minute <= 15) | (minute >= 30) | (pings.id == b"driver")]
    open_report(page, tmp_path, [heard], settings_with(**QUICK))
    page.get_by_role("button", name="none came for 15 min").click()
    expect(page.locator("#notice")).to_contain_text("00:15 to 00:30")


def test_the_incidents_that_find_no_room_are_counted(page, tmp_path, monkeypatch):
    monkeypatch.setattr(incident_log, "MAX_HISTORIES", 1)
    crowds = [replace(rally(), time_us=rally().time_us + hour * 3_600_000_000) for hour in range(3)]
    open_report(page, tmp_path, crowds, settings_with(**QUICK))
    page.get_by_role("button", name="All 3").click()
    expect(page.locator("#incidents")).to_contain_text("The 2 least urgent are left out")


def test_san_francisco(page, tmp_path):
    settings = settings_with(**QUICK)
    day = real_batches("cabspotting_sf/2008-05-20.csv.gz", settings)
    batches = between(day, "2008-05-20T12:30Z", "2008-05-20T16:30Z")
    incidents = assert_agrees(page, open_report(page, tmp_path, batches, settings))
    expect(page.locator("#status")).to_have_text("Replay of 4 h, with an outage of 94 min")
    expect(page.locator("#timeline .outage")).to_have_count(1)
    assert "2008-05-20T14:10:00Z" in {each["end"] for each in incidents}


def test_suez(page, tmp_path):
    settings = settings_with(**QUICK, **SUEZ)
    batches = real_batches("raw/suez_ever_given_boat-positions.csv", settings)
    incidents = assert_agrees(page, open_report(page, tmp_path, batches, settings))
    assert {"stall", "gathering"} == {each["kind"] for each in incidents}
    expect(page.locator("#status")).to_have_text("Replay of 4.5 days")
    assert sorted(each["peak_size"] for each in incidents)[-4:] == [15, 16, 18, 24]


def test_warsaw(page, tmp_path):
    settings = settings_with(**QUICK)
    city = real_batches("warsaw_buses/2024-02-19.csv.gz", settings)
    batches = [each[each.lat < 52.2] for each in city]
    assert assert_agrees(page, open_report(page, tmp_path, batches, settings))
    expect(page.locator("#status")).to_have_text("Replay of 1.8 h")
