"""Chromium, driven by Playwright. Screenshots are left in pytest's temporary folder."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 90_000


@pytest.fixture(scope="module")
def browser():
    """For one module only, because Playwright's event loop bars `asyncio.run` while it lives."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        refuse = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        refuse("THE MAP IS NOT TESTED: no chromium on PATH. On Debian: apt-get install chromium.")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        # No page can reach a tile provider, or any other host.
        flags += [
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        ]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser, tmp_path):
    """Fails the test if a script throws, breaks the page's policy or asks another host."""
    page = browser.new_page(viewport={"width": 1280, "height": 780}, ignore_https_errors=True)
    faults = []
    page.set_default_timeout(TIMEOUT_MS)
    own = ("file:", "data:", "http://127.0.0.1:", "https://127.0.0.1:")
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    page.screenshot(path=tmp_path / "page.png")
    page.close()
    assert not faults
