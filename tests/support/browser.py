"""A Playwright page on the system's Chromium, which can reach loopback and nothing else."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import need

VENDOR = Path(__file__).parents[2] / "examples/scoop/static/vendor"
PATIENCE_MS = 30_000
_FRONT_END = ("htmx.min.js", "socket.io.min.js", "axe.min.js")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-proxy-server",
]


def find_chromium():
    # The headless shell opens a page with less than half of the full browser's work.
    return shutil.which("chromium-headless-shell") or shutil.which("chromium")


# Playwright keeps an event loop running in the thread, which other tests must not inherit.
@pytest.fixture(scope="module")
def browser():
    chromium = find_chromium() or need("chromium", "apt-get install chromium-headless-shell")
    if not all((VENDOR / name).exists() for name in _FRONT_END):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("The front-end files are missing. To get them: make assets")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def new_page(browser):
    """Opens a page with cookies of its own. A script error or a CSP violation fails the test."""
    faults = []

    def note_violation(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    with ExitStack() as contexts:

        def open_page(**options):
            options.setdefault("viewport", {"width": 1440, "height": 960})
            page = contexts.enter_context(browser.new_context(**options)).new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on("console", note_violation)
            return page

        yield open_page
    assert faults == []


@pytest.fixture
def browser_page(new_page):
    return new_page()
