import numpy as np
from playwright.sync_api import expect

from stream_engine import replay
from tests.support.maps import rally


def test_the_map_works_in_a_cell_and_cannot_reach_the_notebook(page):
    pings = rally()
    rows = np.column_stack((pings.time_us / 1e6, pings.lon, pings.lat))
    run = replay([rows[pings.id == name] for name in np.unique(pings.id)])
    page.set_content(run.map()._repr_html_())
    cell = page.frame_locator("iframe")
    expect(cell.locator("#status")).to_have_text("Replay of 19 min")
    expect(cell.locator("#side")).to_contain_text("Gathering")
    assert page.frames[1].evaluate("origin") == "null"


def test_the_first_view_shows_everything_at_any_size_of_the_cell(page):
    ends = ((11, 48), (11.01, 48.2))
    run = replay([np.array([(1e9 + 60 * n, *end) for n in range(5)]) for end in ends], only="stop")
    page.set_content(run.map()._repr_html_())
    cell = page.frame_locator("iframe")
    expect(cell.locator("#side")).to_contain_text("objects")
    scale = cell.locator(".leaflet-control-scale-line")
    tall = scale.get_attribute("style")
    page.locator("iframe").evaluate("frame => frame.height = 380")
    expect(scale).not_to_have_attribute("style", tall)
    short = scale.get_attribute("style"), scale.inner_text()
    cell.get_by_title("Show everything").click()
    assert (scale.get_attribute("style"), scale.inner_text()) == short
