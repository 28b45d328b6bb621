"""The live map in Chromium with 50,000 objects, beside as many of Leaflet's own canvas markers.

Costs are the CPU time of the page's main thread, which a busy machine hardly changes. The pauses
between frames, and the longest tasks, are by the clock. An update includes its download, unpacking
and incidents, where the markers are only moved. Chromium draws without a GPU, at 1,280 by 780.
"""

import shutil
import statistics
import sys
from collections.abc import Callable, Iterator
from itertools import islice

from playwright.sync_api import Page, sync_playwright

from benchmarks.measure import report
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.engine.pipeline import Engine, Step
from stream_engine.simulation.city import City
from stream_engine.web.background import MapServer, serve_in_background

OBJECTS = 50_000
WARM_TICKS = 12
REPEATS = 5

_NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
_WATCH_FRAMES = """() => {
    let last = performance.now();
    const gaps = (window.gaps = []), note = (now) => {
        gaps.push(now - last);
        last = now;
        if (gaps === window.gaps) requestAnimationFrame(note);
    };
    requestAnimationFrame(note);
}"""
_TAKE_GAPS = "() => { const { gaps } = window; window.gaps = null; return gaps.slice(1); }"
_WATCH_TASKS = """() => {
    window.tasks = [];
    const note = (list) => tasks.push(...list.getEntries().map((each) => each.duration));
    new PerformanceObserver(note).observe({ type: "longtask" });
}"""
_ADD_MARKERS = """(count) => {
    const element = document.createElement("div");
    Object.assign(element.style, { width: "896px", height: "740px" });
    document.body.replaceChildren(element);
    const options = { center: [48, 11], zoom: 10, preferCanvas: true, zoomAnimation: false };
    window.peer = L.map(element, options);
    window.somewhere = () => [47.8 + 0.4 * Math.random(), 10.7 + 0.6 * Math.random()];
    const marker = () => L.circleMarker(somewhere(), { radius: 1, stroke: false }).addTo(peer);
    window.markers = Array.from({ length: count }, marker);
}"""


class Meter:
    def __init__(self, page: Page) -> None:
        self._page, self._session = page, page.context.new_cdp_session(page)
        self._session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def cpu_ms(self, act: Callable[[int], object]) -> float:
        """The median, until what `act` changed is drawn. It is given the number of the repeat."""
        costs = []
        for repeat in range(REPEATS):
            before_ms = self._spent_ms()
            act(repeat)
            self._page.evaluate(_NEXT_FRAME)
            costs.append(self._spent_ms() - before_ms)
        return statistics.median(costs)

    def pauses_ms(self, act: Callable[[int], object]) -> list[float]:
        self._page.evaluate(_WATCH_FRAMES)
        self.cpu_ms(act)
        return sorted(self._page.evaluate(_TAKE_GAPS))

    def _spent_ms(self) -> float:
        metrics = self._session.send("Performance.getMetrics")["metrics"]
        return float(
            next(1000 * each["value"] for each in metrics if each["name"] == "TaskDuration")
        )


def measure(page: Page, server: MapServer, steps: Iterator[Step]) -> None:
    def update(_: int) -> None:
        shown = page.locator("#clock").inner_text()
        server.show(next(steps))
        page.wait_for_function("(old) => clock.textContent !== old", arg=shown, polling=250)

    def drag(repeat: int) -> None:
        page.mouse.move(400, 400)
        page.mouse.down()
        page.mouse.move(400 + 100 * (-1) ** repeat, 400, steps=30)
        page.mouse.up()

    meter = Meter(page)
    page.evaluate(_WATCH_TASKS)
    update_ms = meter.cpu_ms(update)
    longest_ms = page.evaluate("Math.max(50, ...tasks)")  # Shorter ones are not reported.
    zoom_ms = meter.cpu_ms(lambda repeat: page.keyboard.press("+-"[repeat % 2]))
    point_ms = meter.cpu_ms(lambda repeat: page.mouse.move(300 + 20 * repeat, 400))
    pauses_ms = meter.pauses_ms(drag)
    search_ms = meter.cpu_ms(lambda repeat: page.get_by_label("Object id").fill(f"r-{repeat + 1}"))
    page.evaluate("void (window.fetch = () => new Promise(() => {}))")  # Its polls end.
    page.evaluate(_ADD_MARKERS, OBJECTS)
    moving = "markers.forEach((each) => each.setLatLng(somewhere()))"
    peer_update_ms = meter.cpu_ms(lambda _: page.evaluate(moving))
    peer_zoom_ms = meter.cpu_ms(
        lambda repeat: page.evaluate(f"void peer.setZoom({11 - repeat % 2})")
    )

    for work, ours_ms, peer_ms in (
        (f"An update of the live map, with {OBJECTS:,} objects", update_ms, peer_update_ms),
        ("A step of its zoom", zoom_ms, peer_zoom_ms),
    ):
        beside = f"Leaflet's canvas markers {peer_ms:.0f} ms"
        report(work, f"{ours_ms:.0f} ms", beside, f"{ours_ms / peer_ms:.2f} of their time")
    report(f"The longest pause in {REPEATS} updates", f"{longest_ms:.0f} ms or less", "", "")
    middle_ms, slow_ms = (pauses_ms[int(share * len(pauses_ms))] for share in (0.5, 0.95))
    report(
        "A frame while it is dragged", f"{middle_ms:.0f} ms; 19 in 20 within {slow_ms:.0f}", "", ""
    )
    report("Pointing at an object", f"{point_ms:.0f} ms", "", "")
    report("A search for part of an id", f"{search_ms:.0f} ms", "", "")


def main() -> None:
    if not (chromium := shutil.which("chromium")):
        sys.exit("This benchmark needs chromium on the PATH.")
    settings = validate_settings({"http": {"port": 0}})
    city = City(OBJECTS, duration_s=60 * (WARM_TICKS + REPEATS + 2))
    steps = (step for step in Engine(settings, Selection()).run(city.batches()) if step.tick)
    with serve_in_background(settings, None) as server, sync_playwright() as playwright:
        for step in islice(steps, WARM_TICKS):
            server.show(step)
        flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 780}, bypass_csp=True)
        page.goto(str(server.url))
        page.locator(".card").first.wait_for()
        measure(page, server, steps)


if __name__ == "__main__":
    main()
