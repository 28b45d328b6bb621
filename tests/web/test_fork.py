"""The routes of a followed object."""

from importlib.resources import files

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.maps import document_in, live_map_of, report_of
from tests.support.pages import local, pixels
from tests.support.prediction import fork_pings
from tests.support.scenes import events_of

ROUTE_RGB = [242, 232, 109]
SETTINGS = local(prediction={"routes": True})
PINGS = fork_pings(cars=40)
_READ_ROUTES = """async (packed) => {
    const traffic = new Traffic((await unpack(packed)).traffic, 100000);
    return Object.fromEntries(traffic.ids.map((id, row) => [id, traffic.routes(row)]));
}"""


@pytest.fixture(scope="module")
def last_routes():
    events = events_of([PINGS], SETTINGS, "prediction")
    return {e.subject: e.data["routes"] for e in events if e.time_s == events[-1].time_s}


def test_a_page_reads_the_routes_that_the_events_have(page, last_routes):
    _, packed = document_in(report_of([PINGS], SETTINGS, ids=True))["frames"][-1]
    page.add_script_tag(content=(files("stream_engine.web") / "static/unpack.js").read_text())
    read = page.evaluate(_READ_ROUTES, packed)
    assert {len(routes) for routes in last_routes.values()} >= {1, 2}
    for car, routes in last_routes.items():
        for route, shown in zip(routes, read[car], strict=True):
            assert shown["percent"] == pytest.approx(100 * route["probability"], abs=0.6)
            points = [(point["lon"], point["lat"]) for point in shown["points"]]
            np.testing.assert_allclose(points[1:], route["path"]["coordinates"][1:], atol=2e-5)


def test_the_live_map_draws_them_with_their_probabilities(page, last_routes):
    car, routes = next(each for each in last_routes.items() if len(each[1]) == 2)
    percents = ", ".join(f"{route['probability']:.0%}" for route in routes)
    with live_map_of([PINGS], SETTINGS) as server:
        page.goto(f"{server.url}#object={car}")
        expect(page.locator("#object .key.route")).to_contain_text(f"{percents} likely")
        assert pixels(page, ROUTE_RGB, "marks") > 1500
