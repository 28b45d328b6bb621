"""The land, the coordinates and the streets. Every tile comes from a server on this machine."""

import base64
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import shapely
from playwright.sync_api import expect

from stream_engine.results.cell import Map
from stream_engine.web import shorelines
from stream_engine.web.land import MAX_POINTS, land_around
from stream_engine.web.page import features_page
from tests.support import pages
from tests.support.maps import TOKEN, live_map_of, rally, report_of, unpack
from tests.support.scenes import HOME

OSM_TILES = "https://tile.openstreetmap.org"
PIXEL = base64.b64decode("R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs=")
_COLOUR_AT = """([x, y]) => {
    const canvas = document.querySelector(".leaflet-land-pane canvas");
    const { left, top } = canvas.getBoundingClientRect();
    const [red, green, blue] = canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data;
    const hex = `#${((1 << 24) + (red << 16) + (green << 8) + blue).toString(16).slice(1)}`;
    const style = getComputedStyle(document.body);
    return ["water", "ground"].find((name) => style.getPropertyValue(`--${name}`) === hex);
}"""


def local(**http):
    return pages.local(http, prediction={"enabled": False})


@pytest.fixture(params=["f", "i"], ids=["with the extra", "without it"])
def finest(request, monkeypatch, tmp_path):
    if request.param == "i":
        for file in shorelines.files(shorelines._FOLDER).iterdir():
            if not file.name.endswith("_f.dat"):
                (tmp_path / file.name).symlink_to(file)
        monkeypatch.setattr(shorelines, "files", lambda _: tmp_path)
    return request.param


def sheet_at(lon, lat, traffic):
    sheets = map(unpack, land_around(np.array([traffic])))
    corner = (1, lon // 1, lat // 1)
    return next(each for each in sheets if (each["degrees"], each["west"], each["south"]) == corner)


def lines_of(sheet, name):
    corner = sheet["west"], sheet["south"]
    return [np.reshape(moves, (-1, 2)).cumsum(0) * sheet["cell"] + corner for moves in sheet[name]]


@pytest.mark.parametrize(
    ("on_land", "on_water"),
    [
        pytest.param((-122.44, 37.76), (-122.35, 37.78), id="San Francisco"),
        pytest.param((-73.99, 40.74), (-74.05, 40.66), id="New York"),
        pytest.param((32.50, 30.00), (32.39, 30.34), id="Suez"),
        pytest.param((-179.97, -16.85), (179.98, -16.75), id="Taveuni"),
    ],
)
@pytest.mark.usefixtures("finest")
def test_land_and_water_are_where_they_are(on_land, on_water):
    for point, is_land in ((on_land, True), (on_water, False)):
        rings = [ring for ring in lines_of(sheet_at(*point, on_land), "shores") if len(ring) > 3]
        assert (
            sum(shapely.contains_xy(shapely.Polygon(ring), *point) for ring in rings) % 2 == is_land
        )


@pytest.mark.usefixtures("finest")
def test_an_inland_city_has_its_river_and_its_names():
    warsaw = 21.01, 52.23
    sheet = sheet_at(*warsaw, warsaw)
    vistula = shapely.MultiLineString(lines_of(sheet, "rivers"))
    assert vistula.distance(shapely.Point(warsaw)) < 0.05
    assert sheet["places"][0][0] == "Warsaw"


def test_strays_get_no_sheets_and_a_sea_of_islands_is_thinned():
    city = np.tile(HOME, (1000, 1))
    assert land_around(np.vstack([city, (0, 0)])) == land_around(city)
    assert sum(map(len, land_around(city))) < 100_000
    assert land_around(np.empty((0, 2))) == []
    points = sum(map(len, lines_of(sheet_at(21.5, 60.5, (21.5, 60.5)), "shores")))
    assert MAX_POINTS / 2 < points <= MAX_POINTS


def open_file(page, tmp_path, html):
    (tmp_path / "page.html").write_text(html, "utf-8")
    page.goto((tmp_path / "page.html").as_uri())


def centre_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def coordinates_in(page):
    return [float(part) for part in page.locator("#coordinates span").inner_text().split(", ")]


def test_the_coast_and_the_coordinates_cross_the_antimeridian(page, tmp_path):
    points = {"ground": (-179.97, -16.85), "water": (179.98, -16.75)}
    features = [
        {"geometry": {"type": "Point", "coordinates": at}, "properties": {"stroke": f"#ff{index}"}}
        for index, at in enumerate(points.values())
    ]
    open_file(page, tmp_path, features_page("Fiji", {"features": features}, local().http))
    expect(page.locator(".leaflet-control-attribution")).to_contain_text("GSHHG")
    for index, (name, (lon, lat)) in enumerate(points.items()):
        spot = centre_of(page.locator(f'path[stroke="#ff{index}"]'))
        assert page.evaluate(_COLOUR_AT, spot) == name
        page.mouse.move(*spot)
        assert coordinates_in(page) == pytest.approx([lat, lon], abs=5e-4)
    page.mouse.click(*spot)
    page.get_by_label("Copy the coordinates").click()
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("textarea").press("Control+V")
    pasted = page.locator("textarea").input_value().split(", ")
    assert list(map(float, pasted)) == pytest.approx([lat, lon], abs=5e-4)


def test_a_coast_says_how_good_it_is_and_is_left_out_up_close(page, tmp_path, finest):
    ship = {"geometry": {"type": "Point", "coordinates": (-122.35, 37.78)}}
    open_file(page, tmp_path, features_page("Bay", {"features": [ship]}, local().http))
    error, steps_out = ("300 m", 2) if finest == "f" else ("1 km", 4)
    expect(page.locator(".leaflet-control-attribution")).to_contain_text(f"Coasts, to {error}")
    for _ in range(steps_out):
        assert page.evaluate(_COLOUR_AT, centre_of(page.locator("#map"))) is None
        page.get_by_label("Zoom out").click()
    assert page.evaluate(_COLOUR_AT, centre_of(page.locator("#map"))) == "water"


def test_a_tap_gives_coordinates_on_a_phone(browser, tmp_path):
    size = {"width": 390, "height": 800}
    with browser.new_page(viewport=size, has_touch=True, is_mobile=True) as page:
        open_file(page, tmp_path, report_of([rally()], local()))
        expect(page.locator("#status")).to_contain_text("Replay")
        centre, (x, y) = coordinates_in(page), centre_of(page.locator("#map"))
        expect(page.locator("#coordinates")).to_be_hidden()
        page.touchscreen.tap(x - 90, y)
        expect(page.locator(".cross")).to_be_visible()
        expect(page.locator("#coordinates")).to_be_visible()
        assert coordinates_in(page)[1] < centre[1]
        assert centre_of(page.locator(".cross")) == pytest.approx((x - 90, y), abs=2)


@pytest.fixture
def tile_server():
    """Its `asked` has each request's path and headers."""

    class Tiles(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, self.headers))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(PIXEL)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def tab(shared_page, tile_server):
    """What it asks of another host is noted in `outside`, and goes to the local tile server."""

    def divert(route):
        tab.outside.append(route.request)
        path = route.request.url.split("/", 3)[3]
        route.fulfill(response=route.fetch(url=f"{tile_server.url}/{path}"))

    tab, context = shared_page, shared_page.context
    tab.outside = []
    context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), divert)
    yield tab
    for popup in context.pages[1:]:
        popup.close()
    tab.goto("about:blank")
    context.unroute_all(behavior="ignoreErrors")


def test_streets_come_after_a_word_and_a_click_and_within_the_policy(tab, tile_server):
    with live_map_of([rally()], local(token=TOKEN)) as server:
        tab.goto(f"{server.url}?wall=1#token={TOKEN}")
        tab.locator(".card").click()
        expect(tab.locator("#streets")).to_contain_text("OpenStreetMap then learns this area")
        expect(tab.locator(".leaflet-control-attribution")).to_contain_text("GSHHG")
        assert tab.outside == []
        tab.get_by_role("button", name="Streets").click()
        expect(tab.locator(".leaflet-tile-loaded").first).to_be_visible()
        expect(tab.locator(".leaflet-tile:not(.leaflet-tile-loaded)")).to_have_count(0)
        credit = tab.locator(".leaflet-control-attribution")
        expect(credit).to_contain_text("© OpenStreetMap contributors")
        for tile in tab.locator(".leaflet-tile").all():
            expect(tile).to_be_in_viewport()
        assert len(tile_server.asked) == tab.locator(".leaflet-tile").count()
        assert all(request.url.startswith(OSM_TILES) for request in tab.outside)
        for _, headers in tile_server.asked:
            assert headers["Referer"] == server.url
            assert not re.search("horse|incident", str(headers))
        tab.get_by_role("button", name="Streets").click()
        expect(tab.locator(".leaflet-tile")).to_have_count(0)
        expect(tab.locator("#streets")).to_contain_text("learns")


@pytest.mark.parametrize("is_cell", [False, True], ids=["file", "cell"])
def test_a_page_with_no_referer_links_to_the_streets(tab, tmp_path, is_cell):
    html = report_of([rally()], local())
    open_file(tab, tmp_path, Map(html)._repr_html_() if is_cell else html)
    report = tab.frame_locator("iframe") if is_cell else tab
    expect(report.locator(".leaflet-control-attribution")).to_contain_text("GSHHG")
    expect(report.locator("#streets")).to_contain_text("OpenStreetMap then learns this area")
    assert tab.outside == []
    with tab.context.expect_page() as opened:
        report.get_by_role("link", name="Streets").click()
    expect(opened.value).to_have_url(re.compile(r"openstreetmap.org/#map=\d+/48.0\d+/1[01]\.\d+$"))
    assert "referer" not in tab.outside[0].headers


def test_the_users_own_tiles_show_at_once(tab, tile_server):
    settings = local(tile_url=tile_server.url + "/{z}/{x}/{y}.png", tile_attribution="Ours")
    with live_map_of([rally()], settings) as server:
        tab.goto(server.url + "?wall=1")
        expect(tab.locator(".leaflet-tile-loaded").first).to_be_visible()
        expect(tab.locator("#map")).not_to_contain_text("OpenStreetMap")
    assert {headers["Referer"] for _, headers in tile_server.asked} == {server.url}
    assert tab.outside == []
