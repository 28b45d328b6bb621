"""What the tests of the page in a browser share."""

from tests.support.scenes import settings_with

OBJECT_RGB, PATH_RGB = [156, 199, 245], [69, 224, 208]
EARLIER_RGB = [255, 159, 90]

_COUNT_PIXELS = """([[red, green, blue], pane]) => {
    const canvas = document.querySelector(`.leaflet-${pane}-pane canvas`);
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const found = { count: 0, first: null };
    for (let at = 0; at < data.length; at += 4) {
        const gap = Math.hypot(data[at] - red, data[at + 1] - green, data[at + 2] - blue);
        if (data[at + 3] <= 100 || gap >= 25) continue;
        const { left, top } = found.count++ ? {} : canvas.getBoundingClientRect();
        found.first ??= [left + ((at / 4) % canvas.width), top + at / 4 / canvas.width];
    }
    return found;
}"""


def local(http=None, **sections):
    """On a free port, and in UTC unless `incidents` has a time zone."""
    sections = {"input": {"timezone": "UTC"}} | sections
    return settings_with(http={"port": 0, **(http or {})}, **sections)


def pixels(page, rgb, pane="traffic"):
    """How many of a canvas's pixels have that colour."""
    return _look(page, rgb, pane)["count"]


def topmost_dot(page):
    """Where to click on an object."""
    return _look(page, OBJECT_RGB, "traffic")["first"]


def _look(page, rgb, pane):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate(_COUNT_PIXELS, [rgb, pane])
