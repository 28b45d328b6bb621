"""The pages, in a real browser."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from stream_engine.analyzers.incidents.routine import Routine
from stream_engine.core.analyzer import Selection
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings.base import FileContent
from stream_engine.engine.pipeline import Engine
from stream_engine.simulation.city import City
from stream_engine.web.background import serve_in_background
from stream_engine.web.page import features_page
from stream_engine.web.report import ReplayPage
from tests.support.maps import TOKEN, live_map_of, rally, report_of, show_all
from tests.support.pages import OBJECT_RGB, PATH_RGB, local, pixels
from tests.support.places import circle, zone_file
from tests.support.scenes import HOME, pings_of, place
from tests.support.traffic import DAY_S, MONDAY_S, Town, detour, learned

HOSTILE = "<script>alert(1)</script><img src=x><!--"


@pytest.fixture
def open_html(page, tmp_path):
    def open_html(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        page.goto((tmp_path / "page.html").as_uri())

    return open_html


@pytest.fixture(params=["report", "live"])
def open_view(request, page, open_html):
    """Opens either kind of page, at the last tick."""

    def open_view(batches, settings):
        if request.param == "live":
            server = live_map_of(batches, settings)
            page.goto(server.__enter__().url)
            request.addfinalizer(lambda: server.__exit__(None, None, None))
        else:
            open_html(report_of(batches, settings, ids=True))
            expect(page.locator("#status")).to_contain_text("Replay")
            page.get_by_label("Time").press("End")

    return open_view


def test_an_empty_report_says_so(page, open_html):
    open_html(report_of([], local()))
    expect(page.locator("#notice")).to_contain_text("nothing to show")


def test_the_live_map_waits_follows_and_tells_when_it_is_stale(page, tmp_path):
    status, settings = page.locator("#status"), local()
    with live_map_of([], settings) as server:
        page.goto(server.url)
        expect(page.locator("#notice")).to_contain_text("No positions yet")
        page.screenshot(path=tmp_path / "empty.png")
        show_all(server, [rally()], settings)
        expect(status).to_contain_text("Replaying")
        expect(page.locator("#notice")).to_be_hidden()
        expect(page.locator("#clock")).to_contain_text("00:19")
    expect(status).to_contain_text("does not answer")
    expect(page.locator(".card")).to_have_count(1)


def test_33000_objects_live_and_in_a_report(page, open_html):
    settings = local(prediction={"method": "constant_velocity"})  # Cheaper, with as many paths.
    report = ReplayPage(settings, Rejects.concat([]), ids=True)
    with serve_in_background(settings, None) as server:
        for step in Engine(settings, Selection()).run(City(33_000, duration_s=13 * 60).batches()):
            server.show(step)
            report.observe(step)
        page.goto(server.url)
        assert_shows_33000(page)
    open_html(report.html())
    expect(page.locator("#status")).to_contain_text("Replay")
    page.get_by_label("Time").press("End")
    assert_shows_33000(page)


def assert_shows_33000(page):
    expect(page.locator("#clock")).to_contain_text("08:12")
    objects = int(page.locator(".figures b").first.inner_text().replace(",", ""))
    assert objects >= 33_000
    expect(page.locator("#feed")).not_to_contain_text("shown")
    assert pixels(page, OBJECT_RGB) > 10_000
    assert page.locator("path.outline").count() >= 50
    assert page.locator("*").count() < 1500


def test_uncertain_paths_are_shown_too(page, open_view):
    steps_m = np.random.default_rng(0).normal(0, 400, (40, 30, 2))
    wandering = [{f"cab-{n}": place(*at) for n, at in enumerate(now)} for now in steps_m.cumsum(0)]
    open_view([pings_of(wandering)], local())
    expect(page.locator("#clock")).to_contain_text("00:39")
    assert pixels(page, PATH_RGB) > 50


def test_names_stay_text(page, open_view):
    circle = {"name": HOSTILE, "radius_m": 400, "capacity": 5}
    zone = {"type": "Feature", "properties": circle}
    zone["geometry"] = {"type": "Point", "coordinates": HOME}
    zones = FileContent("zones.json", json.dumps(zone).encode())
    open_view([rally(driver=HOSTILE)], local(incidents={"zones": zones}))
    expect(page.locator("#clock")).to_contain_text("00:19")
    page.locator(".card.unusual").click()
    expect(page.locator(".card.unusual")).to_contain_text(HOSTILE)
    expect(page.locator(".card.unusual")).to_contain_text("capacity 5")
    page.locator("path.muted").dispatch_event("mouseover")
    expect(page.locator(".leaflet-tooltip:not(.label)")).to_have_text(f"{HOSTILE}: 12 of 5, 7 over")
    page.get_by_label("Object id").fill(HOSTILE)
    page.keyboard.press("Enter")
    expect(page.locator("#object .heading b")).to_have_text(HOSTILE)
    expect(page.locator("#object")).to_contain_text("In 10 min")
    assert pixels(page, PATH_RGB, "marks") > 50
    assert (page.locator("script").count(), page.locator("img").count()) == (3, 0)


def test_the_slider_plays_and_a_card_leads_to_its_incident(page, open_html):
    open_html(report_of([rally()], local()))
    clock, slider = page.locator("#clock"), page.get_by_label("Time")
    expect(page.locator(".card.learning")).to_contain_text("12")
    expect(page.get_by_label("Object id")).to_be_hidden()
    slider.press("Home")
    slider.press("ArrowRight")
    expect(clock).to_contain_text("00:01")
    expect(page.locator(".card.learning")).to_have_count(0)
    page.get_by_role("button", name="All 1").click()
    page.locator(".card").click()
    expect(page.locator(".leaflet-tooltip.label")).to_have_text("12")
    expect(page.get_by_role("button", name="Open 1")).to_be_visible()
    page.get_by_role("button", name="Play").click()
    expect(clock).to_contain_text("00:19")
    expect(page.get_by_role("button", name="Play")).to_be_visible()


def test_a_fleet_on_the_antimeridian_is_in_one_place(page, open_view):
    open_view([rally(origin=(180.0, -17.0))], local(incidents={"timezone": "Pacific/Fiji"}))
    expect(page.locator("#clock")).to_contain_text("12:19")
    expect(page.locator(".leaflet-control-scale")).to_have_text(re.compile(r"^(\d+ m|1 km)$"))
    page.locator(".card").click()
    assert page.locator("path.outline.learning").bounding_box()["width"] < 200
    assert pixels(page, OBJECT_RGB) > 12 * 10


def test_the_token_is_asked_for_and_never_sent_in_an_address(page):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    with live_map_of([rally()], local({"token": TOKEN})) as server:
        page.goto(server.url)
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("That token is wrong")
        expect(page.locator(".card")).to_have_count(0)
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator(".card")).to_have_count(1)

        page.evaluate("sessionStorage.clear()")
        page.goto("about:blank")
        page.goto(f"{server.url}#token={TOKEN}")
        expect(page.locator(".card")).to_have_count(1)
        assert page.url == server.url
    assert not any("horse" in address for address in addresses)


def test_tiles_are_asked_for_with_their_credit_as_text(page, open_html):
    with live_map_of([], local()) as server, page.expect_request(re.compile(r"/\d+/\d+/\d+\.png")):
        tiles = {"tile_url": server.url + "{z}/{x}/{y}.png", "tile_attribution": HOSTILE}
        open_html(report_of([rally()], local(tiles)))
    expect(page.locator(".leaflet-control-attribution")).to_contain_text(HOSTILE)


def test_features_are_drawn_and_listed(page, open_html):
    def line(north, **properties):
        points = [[179.99, north], [-179.995, north + 0.004], [-179.99, north]]
        geometry = {"type": "LineString", "coordinates": points}
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    features = [line(0, title="Query", stroke="#fff"), line(0.001, title=HOSTILE, id=HOSTILE)]
    open_html(features_page(HOSTILE, {"features": [*features, line(0.002)]}, local().http))
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator(".card")).to_have_text(["Query", f"{HOSTILE}id: {HOSTILE}"])
    expect(page.locator(".leaflet-control-scale")).to_have_text(re.compile(r"^\d+ m$"))
    assert page.locator('path[stroke="#fff"][fill=none]').bounding_box()["width"] > 400


def test_a_forecast_shows_its_probability(page):
    with live_map_of(City(duration_s=6 * 60).batches(), local()) as server:
        page.goto(server.url)
        expect(page.locator(".card.forecast")).to_contain_text(re.compile(r"\d+% likely, by 08:"))
        expect(page.locator("path.outline.forecast")).to_have_count(1)


def test_a_closure_is_named_and_told_by_its_summary(page, open_view):
    routine = FileContent("routine.npz", Routine(100, 28, None).to_file(learned()))
    town = Town(MONDAY_S + 3 * DAY_S)
    batches = [tick.pings for tick in (*town.ticks(30), *town.ticks(40, report=detour))]
    open_view(batches, local(incidents={"routine": routine}, prediction={"enabled": False}))
    card = page.locator(".card.unusual")
    expect(card).to_contain_text(re.compile(r"Closure near .*No object passed in .* usually"))
    expect(page.locator(".label.unusual")).to_have_text("Closure")
    card.click()
    expect(page.locator("#detail")).to_contain_text(re.compile("Objects that passed.*Score", re.S))
    expect(page.locator("#detail")).not_to_contain_text("Staying")


def test_a_zone_over_its_capacity_is_listed_and_drawn(page, open_html):
    frames = [{"ferry": place(-200, 0), "tug": place(200, 50)}] * 3
    zones = zone_file(circle("Berth", 300, capacity=1))
    open_html(report_of([pings_of(frames)], local(incidents={"zones": zones})))
    card = page.locator(".card.unusual")
    expect(card).to_contain_text("Over capacity at Berth")
    expect(page.locator("path.outline.unusual")).to_have_count(1)
    card.click()
    expect(page.locator("#detail")).to_contain_text("holds 2 objects, against a capacity of 1")
