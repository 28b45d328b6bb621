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
    expect(cell.locator("#side")).to_contain_text("gathering")
    assert page.frames[1].evaluate("origin") == "null"
