"""The actions' controls in Chromium."""

import pytest
from playwright.sync_api import expect
from shapely.geometry import shape

from stream_engine.web.tokens import Access, make_token
from tests.actions.desk import desk_with_a_rally
from tests.support import places
from tests.support.incidents import quick_settings
from tests.support.maps import TOKEN, live_map_of, rally

MARKUP = "<img src=x onerror=alert(1)>"
CONTROLS = "#actions :is(button, input), button:text('Draw a zone'), button:text('Delete')"


@pytest.fixture
def desk():
    with desk_with_a_rally(quick_settings()) as desk:
        yield desk


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_controller_acknowledges_mutes_and_undoes_and_a_failure_is_not_shown_as_done(page, desk):
    page.goto(desk.url)
    page.locator(".card").first.click()
    panel = page.locator("#actions")
    desk.takes_writes = False
    page.get_by_label("Your name").fill("Desk 2")
    page.get_by_label("Note").fill(MARKUP)
    button(page, "Acknowledge").click()
    expect(panel).to_contain_text("Not confirmed. Kafka failed to write")
    expect(page.locator("body")).not_to_contain_text("Acknowledged")

    desk.takes_writes = True
    button(page, "Acknowledge").press("Enter")
    expect(panel).to_contain_text("Acknowledged by Desk 2 at ")
    expect(panel.locator("q")).to_have_text(MARKUP)
    expect(button(page, "Withdraw acknowledgement")).to_be_focused()
    page.get_by_label("How long").select_option("for 15 min")
    button(page, "Mute").click()
    expect(panel).to_contain_text("Muted by Desk 2")
    expect(page.locator(".card").first).to_contain_text("Muted until ")
    mute = desk.actions()[1]
    assert places.seconds(mute["until"]) - places.seconds(mute["time"]) in (900, 901)
    assert (mute["by"], mute["note"]) == ("Desk 2", "")

    for name in ("Unmute", "Withdraw acknowledgement"):
        button(page, name).click()
        expect(button(page, name)).to_have_count(0)
    assert desk.actions() == []


def save_zone(page, name):
    page.get_by_label("Name of the zone").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator("dialog.zones")).to_be_hidden()


@pytest.mark.parametrize(("lon", "kind"), [(11, "Polygon"), (180, "MultiPolygon")])
def test_a_zone_is_drawn_with_the_mouse_seen_and_deleted(page, lon, kind):
    with desk_with_a_rally(quick_settings(), origin=(lon, 48)) as desk:
        page.goto(desk.url)
        page.locator(".card").first.click()
        button(page, "Draw a zone").click()
        box = page.locator("#map").bounding_box()
        for right, down in ((-90, -90), (90, -90), (90, 90), (-90, 90), (-90, -90)):
            at = {"x": box["width"] / 2 + right, "y": box["height"] / 2 + down}
            page.locator("#map").click(position=at)
        page.get_by_label("Capacity (optional)").fill("5")
        page.get_by_label("Mute incidents here").check()
        save_zone(page, MARKUP)
        (zone,) = desk.ask("zones.geojson").json["features"]
        assert zone["properties"] == {"name": MARKUP, "mute": True, "capacity": 5}
        border = shape(zone["geometry"])
        assert (border.geom_type, getattr(border, "geoms", [border])[0].exterior.is_ccw) == (
            kind,
            1,
        )
        assert border.intersects(shape({"type": "Point", "coordinates": [lon, 48]}))
        expect(page.locator("path.drawn")).to_have_count(1)

        button(page, "Drawn zones (1)").click()
        expect(page.locator("dialog li h3")).to_have_text(f"{MARKUP} muted, capacity 5")
        button(page, "Delete").dblclick()
        button(page, "Really delete").click()
        expect(page.locator("path.drawn, dialog li")).to_have_count(0)
        assert desk.actions() == []


def test_a_zone_is_drawn_with_the_keyboard_alone(page, desk):
    page.goto(desk.url)
    button(page, "Draw a zone").press("Enter")
    page.keyboard.press("Escape")
    expect(button(page, "Draw a zone")).to_be_focused()
    page.keyboard.press("Enter")
    for corners, arrow in enumerate(("ArrowRight", "ArrowUp", "ArrowLeft"), 1):
        page.keyboard.press("Enter")
        expect(page.locator("path.drawn")).to_have_count(corners + 1)
        page.keyboard.press(arrow)
        page.wait_for_function("() => !document.querySelector('.leaflet-pan-anim')")
    button(page, "Next").press("Enter")
    save_zone(page, "Three")
    assert len(desk.actions()[0]["feature"]["geometry"]["coordinates"][0]) == 4


def test_a_circle_is_drawn_by_touch_on_a_phone(browser, desk):
    phone = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
    with browser.new_context(**phone) as context:
        page = context.new_page()
        page.goto(desk.url)
        button(page, "Draw a zone").tap()
        page.locator("#map").tap(position={"x": 200, "y": 60})
        button(page, "Next").tap()
        page.get_by_label("Radius").fill("150")
        save_zone(page, "Rank")
    (row,) = desk.actions()
    assert row["feature"]["properties"] == {"name": "Rank", "radius_m": 150}


def test_a_wall_display_shows_the_actions_and_no_controls(page):
    with desk_with_a_rally(quick_settings(http={"token": TOKEN})) as desk:
        page.goto(f"{desk.url}#token={make_token(TOKEN, Access(may_act=False))}")
        page.locator(".card").first.click()
        desk.ask(
            f"incidents/{desk.incident}/mute", "PUT", {"duration_s": 99, "by": "Desk 2"}, TOKEN
        )
        desk.ask("zones", "PUT", places.circle("Rank", 99), TOKEN)
        expect(page.locator("#actions")).to_contain_text("Muted by Desk 2")
        button(page, "Drawn zones (1)").click()
        expect(page.locator(CONTROLS)).to_have_count(0)

        page.evaluate("() => sessionStorage.removeItem('token')")
        expect(page.get_by_label("Token")).to_be_visible()
        expect(page.locator("path.drawn, dialog li, p.credit")).to_have_count(0)


def test_another_site_can_neither_send_an_action_nor_frame_the_controls(page, desk):
    desk.ask("zones", "PUT", places.circle("Rank", 99))
    with desk_with_a_rally(quick_settings(), minutes=12) as other:
        page.goto(f"{other.url}actions.json")
    sent = page.evaluate(
        """async (url) => {
          document.body.append(Object.assign(document.createElement("iframe"), { src: url }));
          const ways = [{ method: "DELETE" }, { method: "DELETE", mode: "no-cors" }];
          const sent = ways.map((way) => fetch(`${url}zones?name=Rank`, way));
          const answers = await Promise.allSettled(sent);
          return answers.map(({ status }) => status);
        }""",
        desk.url,
    )
    frame = page.frame_locator("iframe")
    expect(frame.get_by_text("Drawn zones (1)")).to_be_attached()
    expect(frame.locator(CONTROLS)).to_have_count(0)
    assert (sent, len(desk.records)) == (["rejected"] * 2, 1)


def test_the_demo_has_no_controls(page):
    with live_map_of([rally()], quick_settings()) as server:
        with page.expect_response("**/actions.json*"):
            page.goto(server.url)
        page.locator(".card").first.click()
        expect(page.locator(CONTROLS)).to_have_count(0)
