"""Pages in a real browser: the Chromium on PATH, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

LAPTOP, PHONE = 1280, 360
_WITHOUT_NETWORKING = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
]
# What reaches past the window or its own box, or would need scrolling sideways.
_CUT_OFF = """() => [...document.querySelectorAll("html, main *")]
  .filter(one => one.checkVisibility({visibilityProperty: true}))
  .filter(one => {
    const box = one.getBoundingClientRect();
    return box.left < -1 || box.right > innerWidth + 1 || (one.clientWidth && one.scrollWidth > one.clientWidth + 1);
  })
  .map(one => one.outerHTML.slice(0, 120))"""


@contextmanager
def opened(path, width, scripts=True):
    """The page in that file. It fails the test if it asks for anything else, or if a script of it fails."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)("needs Chromium on PATH")
    address, problems = Path(path).resolve().as_uri(), []

    def note_request(request):
        if not request.is_navigation_request() and not request.url.startswith("data:"):
            problems.append(request.url)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_WITHOUT_NETWORKING)
        page = browser.new_page(viewport={"width": width, "height": 800}, java_script_enabled=scripts, offline=True)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", note_request)
        page.goto(address)
        yield page
        browser.close()
    assert not problems


def cut_off(page):
    """The start of each element that cannot be seen whole."""
    return page.evaluate(_CUT_OFF)
