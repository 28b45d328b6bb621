"""A controller's work on the page: links, following, filters, attention and a phone."""

import re
from contextlib import ExitStack
from datetime import datetime
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from stream_engine.core.analyzer import Selection
from stream_engine.engine.pipeline import Engine
from stream_engine.web.background import serve_in_background
from tests.support.arrivals import buses, line_settings, stop
from tests.support.maps import TOKEN, report_of
from tests.support.pages import EARLIER_RGB, OBJECT_RGB, local, pixels, topmost_dot
from tests.support.places import circle, zone_file
from tests.support.scenes import as_pings, events_of, place

MINUTES = 40
BUNCHING = {"enabled": True, "group_by": "line", "min_objects": 2, "diameter_m": 150}
BUNCHING |= {"min_ticks": 4, "min_travel_m": 500, "open_incidents": True}


def town():
    """Cabs stand all along. Two buses bunch until minute 16, and from 22 a berth is too full."""
    rows, lines = [], []
    for minute in range(MINUTES):
        lag_m = 60 + 400 * max(minute - 16, 0)
        objects = {f"cab-{n}": ("N1", n % 4 * 40, n // 4 * 40) for n in range(12)}
        objects["Bus-A"] = ("523", 400 * minute, 3000)
        objects["Bus-B"] = ("523", 400 * minute - lag_m, 3000)
        objects["ferry"] = ("F", -2000, 0)
        objects["tug"] = ("F", -2100 if minute >= 22 else -4000, 0)
        if minute <= 3:
            objects["Van-Gone"] = ("V", 1000, -1500)
        for name, (line, east_m, north_m) in objects.items():
            rows.append((name, 60 * minute, *place(east_m, north_m)))
            lines.append(line)
    return as_pings(rows, line=lines)


def town_settings(**http):
    zones = zone_file(circle("Berth", 300, place(-2000, 0), capacity=1))
    return local(http, flock=BUNCHING, incidents={"zones": zones})


@pytest.fixture(scope="module")
def report_url(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "town.html"
    path.write_text(report_of([town()], town_settings(), ids=True), "utf-8")
    return path.as_uri()


@pytest.fixture
def live(page):
    """`live(minute)` serves the town up to then. Its `go_to` goes on, and waits for the page."""

    def start(minute, **http):
        settings = town_settings(**http)
        server = exits.enter_context(serve_in_background(settings, None))
        steps = Engine(settings, Selection()).run([town()])

        def advance(minute):
            for step in steps:
                server.show(step)
                if step.tick and step.tick.time_s == 60 * minute:
                    return

        def go_to(minute):
            advance(minute)
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # Polls at once.
            expect(page.locator("#clock")).to_contain_text(f"00:{minute:02}")

        advance(minute)
        return SimpleNamespace(url=server.url, go_to=go_to)

    with ExitStack() as exits:
        yield start


def card(page, title):
    return page.locator(".card", has_text=title)


def test_a_report_lists_what_is_over_as_over_and_last(page, report_url):
    page.goto(f"{report_url}#time=1970-01-01T00:30:00Z")
    expect(page.locator("#clock")).to_contain_text("00:30")
    page.get_by_role("button", name="All 3").click()
    titles = [re.compile(each) for each in ("Over capacity at Berth", "Gathering", "Bunching")]
    expect(page.locator(".card .title")).to_have_text(titles)
    over = re.compile(r"Up to 2 objectsUnusual Over line 52300:00 to 00:16 · 16 min$")
    expect(card(page, "Bunching")).to_have_text(over)


def test_reload_back_and_a_pasted_link_show_the_same(page, report_url):
    page.goto(f"{report_url}#time=1970-01-01T00:10:00Z&view=nonsense")
    heading, clock, scale = (
        page.locator(each) for each in ("h2", "#clock", ".leaflet-control-scale")
    )
    card(page, "Bunching").click()
    expect(page).to_have_title(re.compile("^Bunching near Utting"))
    page.keyboard.press("-")
    expect(page).to_have_url(re.compile(r"view=15/48\.02"))
    link, zoomed_out = page.url, scale.inner_text()

    page.get_by_role("button", name="All 3").click()
    card(page, "Over capacity").click()
    expect(clock).to_contain_text("00:22")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(heading).to_contain_text("Bunching")
        expect(clock).to_contain_text("00:10")
        expect(scale).to_have_text(zoomed_out)
        assert page.url == link

    page.goto(f"{report_url}#incident=incident-0")
    expect(page.locator("#detail")).to_contain_text("This report does not hold incident-0")
    page.goto(f"{report_url}#{re.search('incident=[^&]+', link)[0]}")
    expect(heading).to_contain_text("Bunching")


def test_a_link_outlasts_the_token_and_an_ended_incident_keeps_its_members(page, live, report_url):
    page.goto(f"{report_url}#time=1970-01-01T00:10:00Z")
    incident = card(page, "Bunching").get_attribute("data-id")
    page.goto(f"{live(35, token=TOKEN).url}#incident={incident}&time=1970-01-01T00:05:00Z")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#about")).to_contain_text("This is over. They parted.")
    expect(page.locator(".members button")).to_have_text(["Bus-A", "Bus-B"])
    expect(page.locator("#detail")).not_to_contain_text(re.compile("Since|Staying"))
    expect(page.locator("#detail figure span")).to_have_text(["2", "1", "0", "00:03", "00:16"])


def test_a_member_is_followed_with_its_trail_and_kept_in_view(page, live):
    served = live(12)
    page.goto(served.url)
    card(page, "Bunching").click()
    page.get_by_role("button", name="Bus-A").click()
    box = page.locator("#object")
    expect(box).to_contain_text(re.compile(r"Bus-A.*line 523Last seen 00:12"))
    for minute in (13, 20):  # It drives 3 km, and the map is 1.4 km wide.
        served.go_to(minute)
    expect(box).to_contain_text(re.compile(r"Predicted 8 min earlier: off by .* last 8 min"))
    assert pixels(page, EARLIER_RGB, "marks") > 10
    expect(page).to_have_url(re.compile(r"view=16/48\.02\d+/11\.107\d+&.*object=Bus-A"))


@pytest.mark.parametrize("kind", ["report", "live"])
def test_search_finds_an_object_that_left_before_the_page_was_opened(page, live, report_url, kind):
    page.goto(live(30).url if kind == "live" else f"{report_url}#time=1970-01-01T00:30:00Z")
    expect(page.locator("#clock")).to_contain_text("00:30")
    page.keyboard.press("/")
    page.keyboard.type("US-")
    expect(page.locator("#matches button")).to_have_text(["Bus-A line 523", "Bus-B line 523"])
    page.get_by_label("Object id").fill(" gone")
    page.keyboard.press("Enter")
    told = re.compile(r"Van-Gone.*Not reporting\.Last seen 00:03 \(27 min earlier\)")
    expect(page.locator("#object")).to_contain_text(told)


def test_filters_narrow_the_incidents_and_the_objects(page, report_url):
    page.goto(f"{report_url}#time=1970-01-01T00:12:00Z&view=12/48.01/11.02")
    expect(page.locator("#clock")).to_contain_text("00:12")
    everyone = pixels(page, OBJECT_RGB)
    page.get_by_label("Filter by line").select_option("523")
    page.reload()
    expect(page.locator(".card .title")).to_have_text([re.compile("Bunching")])
    expect(page.locator("#incidents")).to_contain_text("The filter hides 1 of 2")
    expect(page.locator("path.outline.learning")).to_have_count(0)
    assert pixels(page, OBJECT_RGB) < everyone / 2
    page.goto(f"{report_url}#time=1970-01-01T00:12:00Z&only.constructor=none")
    expect(page.locator("#incidents")).to_contain_text("The filter hides 2 of 2")
    page.get_by_label("Filter by constructor").select_option("")
    page.get_by_label("Filter by kind").select_option("Gathering")
    expect(page.locator(".card .title")).to_have_text([re.compile("Gathering")])


def test_a_dot_inside_an_outline_can_be_clicked_and_so_can_the_outline(page, report_url):
    page.goto(f"{report_url}#time=1970-01-01T00:12:00Z&view=18/48.00036/11.0008")
    expect(page.locator(".leaflet-control-scale")).to_have_text("50 m")
    x, y = topmost_dot(page)
    page.mouse.click(x, y + 4)
    expect(page.locator("#object .heading b")).to_contain_text("cab-")
    expect(page.locator("#detail")).to_be_hidden()
    box = page.locator("path.outline.learning").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 4)
    expect(page.locator("h2")).to_contain_text("Gathering")


def test_news_is_told_and_takes_no_click_focus_or_selection(page, live):
    served = live(15)
    page.goto(served.url)
    expect(page).to_have_title(re.compile(r"^\(1\) Bunching near Utting"))
    page.keyboard.press("ArrowDown")
    expect(page).to_have_title(re.compile("^Bunching near Utting"))
    expect(card(page, "Bunching")).to_be_focused()
    page.locator("#detail dd").last.select_text()
    incident = page.evaluate("String(getSelection())")

    served.go_to(21)
    served.go_to(30)
    expect(page).to_have_title(re.compile(r"^\(1\) Over capacity at Berth"))
    news = [re.compile(r"Over: Bunching .* They parted"), re.compile("New: Over capacity")]
    expect(page.locator("#news > div")).to_have_text(news)
    assert page.evaluate("String(getSelection())") == incident != ""

    card(page, "Gathering").hover()
    page.mouse.down()
    served.go_to(31)
    page.mouse.up()
    expect(page.locator("h2")).to_contain_text("Gathering")
    served.go_to(32)
    expect(card(page, "Gathering")).to_be_focused()


def test_cards_keep_their_places_under_the_pointer(page, live):
    served = live(15)
    page.goto(served.url)
    card(page, "Gathering").hover()
    page.mouse.down()
    served.go_to(30)
    titles = [re.compile(each) for each in ("Bunching", "Gathering", "Over capacity")]
    expect(page.locator(".card .title")).to_have_text(titles)
    page.mouse.up()
    page.locator("h1").hover()
    expect(page.locator(".card .title")).to_have_text(titles[:0:-1])


def test_on_a_phone_an_incident_can_be_read(page, report_url):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{report_url}#time=1970-01-01T00:12:00Z")
    card(page, "Bunching").click()
    expect(page.locator("#about .summary")).to_be_in_viewport(ratio=1)
    sizes = "(each) => [each.scrollWidth - each.clientWidth, each.scrollHeight - each.clientHeight]"
    assert page.locator("#detail").evaluate(sizes) == [0, 0]
    assert page.locator("html").evaluate(sizes)[0] == 0
    page.get_by_label("Close the incident").click()
    expect(card(page, "Bunching")).to_be_focused()


def test_zones_show_their_occupancy_and_arrivals(page, tmp_path):
    settings = line_settings(stop(), circle("Terminus", 2000, capacity=3))
    (tmp_path / "line.html").write_text(report_of([as_pings(buses(14))], settings, ids=True))
    page.goto(f"{(tmp_path / 'line.html').as_uri()}#time=1970-01-01T01:02:00Z")
    page.get_by_role("button", name="Zones 2").click()
    expect(page.locator(".zone > button")).to_have_text(["Terminus 1 of 3", "Central 0 inside"])
    expect(page.locator("#clock")).to_contain_text("02:02 CET")  # The place's, as in an alert.
    events = events_of([as_pings(buses(14))], settings, "arrival.expected")
    *_, told = (each.data for each in events if each.subject == "bus-10" and each.time_s <= 3720)
    times = (datetime.fromisoformat(told[key]) for key in ("expected_time", "earliest", "latest"))
    expected, earliest, latest = (f"02:{time:%M}" for time in times)
    soonest = f"{expected} bus-10 {earliest} to {latest}, {told['probability']:.0%} likely"
    expect(page.locator(".arrivals li").first).to_have_text(soonest)
