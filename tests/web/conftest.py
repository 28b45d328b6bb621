"""Chromium, driven by Playwright. Outside CI, screenshots are left in pytest's temporary folder."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUMS = "chromium-headless-shell", "chromium", "chromium-browser"
"""The first draws no window around the page, and so takes much less CPU."""
IS_CI = os.environ.get("CI") == "true"
TIMEOUT_MS = 90_000
DESK = {"width": 1280, "height": 780}


@pytest.fixture(scope="module")
def browser():
    """For one module only, because Playwright's event loop bars `asyncio.run` while it lives."""
    path = next(filter(None, map(shutil.which, CHROMIUMS)), None)
    if not path:
        refuse = pytest.fail if IS_CI else pytest.skip
        refuse(f"THE MAP IS NOT TESTED: no Chromium. On Debian: apt-get install {CHROMIUMS[0]}.")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        # No page can reach a tile provider, or any other host.
        flags += [
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        ]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture(scope="module")
def shared_page(browser):
    """A new window costs Chromium more than most tests do."""
    with browser.new_context(viewport=DESK, ignore_https_errors=True) as context:
        yield context.new_page()


@pytest.fixture
def page(shared_page, tmp_path):
    """Blank, with nothing stored. A test that changes its clock or routes takes `own_page`."""
    shared_page.set_viewport_size(DESK)
    try:
        with watched(shared_page, tmp_path):
            yield shared_page
    finally:
        shared_page.evaluate("try { sessionStorage.clear(); localStorage.clear() } catch {}")
        shared_page.goto("about:blank")
        shared_page.mouse.move(0, 0)


@pytest.fixture
def own_page(browser, tmp_path):
    with browser.new_page(viewport=DESK) as page, watched(page, tmp_path):
        yield page


@contextmanager
def watched(page, folder):
    """Fails the test if a script throws, breaks the page's policy or asks another host."""
    faults, own = [], ("file:", "data:", "http://127.0.0.1:", "https://127.0.0.1:")
    listeners = {
        "pageerror": lambda error: faults.append(error.stack),
        "console": lambda line: "Content Security" in line.text and faults.append(line.text),
        "request": lambda request: request.url.startswith(own) or faults.append(request.url),
    }
    page.set_default_timeout(TIMEOUT_MS)
    for event, listener in listeners.items():
        page.on(event, listener)
    yield
    if not IS_CI:
        page.screenshot(path=folder / "page.png")
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert not faults
