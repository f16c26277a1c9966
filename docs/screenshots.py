"""Take the manual's screenshots of the example app. Run: python -m docs.screenshots

It needs Chromium and `make assets`, and the pages look best with the Inter font installed. The app
runs in a temporary folder with the offline stand-in model, and its mail stays on this machine.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import Locator, Page, sync_playwright

from tests.support.browser import FLAGS, find_chromium
from tests.support.network import LOOPBACK
from tests.support.processes import Deployment
from tests.support.relay import Relay

DOCS = Path(__file__).parent
MAYA, OMAR, LEE = "Maya Chen <maya@example.com>", "omar@example.com", "Lee Wong <lee@example.org>"


@contextmanager
def example_console() -> Iterator[Page]:
    """Start the example app, and yield a browser page that is signed in to its console."""
    chromium = find_chromium()
    if chromium is None:
        sys.exit("Chromium is missing. Install it first.")
    for name in list(os.environ):  # they could point the app at a real model, database or relay
        if name.startswith(("MAIL_", "OPENAI_", "PROTEGE_", "DATABASE_URL", "REDIS_URL")):
            del os.environ[name]
    with TemporaryDirectory() as folder, closing(Relay()) as relay, sync_playwright() as playwright:
        settings = {"FLASK_SKIP_DOTENV": 1, "MAIL_SERVER": LOOPBACK, "MAIL_PORT": relay.port}
        with closing(Deployment(Path(folder), SAMPLE_HISTORY=1, **settings)) as app:
            server = app.dev()
            email, password = server.prints(r"Sign in as (\S+)\. .* is (\S+)\s").groups()
            browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
            page = browser.new_page(base_url=f"{server.url}/protege/")
            page.goto(".")
            page.get_by_label("Email").fill(email)
            page.get_by_label("Password").fill(password)
            press(page, "Sign in")
            yield page


def press(page: Page, button: str) -> None:
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def receive(page: Page, sender: str, subject: str, text: str, *, verified: bool = True) -> None:
    """Send Sundae a test mail, which leaves the page on the mail's thread."""
    page.goto("messages/test?to=support@thescoop.example")
    for label, value in {"From": sender, "Subject": subject, "Text": text}.items():
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_label("Treat as verified").set_checked(verified)
    press(page, "Send the test mail")


def write(page: Page, mode: str, text: str) -> None:
    page.locator(f"#composer label:has([value={mode}])").click()
    page.get_by_label("Message", exact=True).fill(text)


def show(page: Page, url: str, *, width: int, height: int) -> None:
    page.set_viewport_size({"width": width, "height": height})
    page.goto(url)
    page.locator("#live-status", has_text="Live").wait_for()
    page.wait_for_timeout(1500)  # the first live update can disable a button again


def save(subject: Page | Locator, name: str) -> None:
    """Store a screenshot with a palette, which keeps the file small."""
    # Buttons are disabled for a moment after a page loads.
    subject.locator("button:disabled").first.wait_for(state="detached")
    image = Image.open(BytesIO(subject.screenshot())).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(DOCS / name, optimize=True)


def take_screenshots(page: Page) -> None:
    show(page, "threads", width=1200, height=770)
    save(page.locator(".pane.index"), "images/views.png")
    page.set_viewport_size({"width": 1200, "height": 1060})
    page.goto("reports")
    save(page, "images/reports.png")

    receive(
        page,
        "Ana Silva <ana@example.net>",
        "Is mango back yet?",
        "Hello! Is the mango sorbet back yet?",
    )
    page.locator(".run[data-state=replied]").wait_for()
    receive(page, LEE, "Catering for 80", "Can I talk to a real person about catering in June?")
    page.locator(".run[data-state=handed_off]").wait_for()
    handed_off = page.url
    receive(page, MAYA, "Order SCP-1042 arrived melted", "All three tubs are soup. Can you help?")
    page.locator(".approval").wait_for()
    show(page, page.url, width=1400, height=900)
    save(page, "thread.png")
    show(page, ".", width=1100, height=900)
    save(page, "images/needs-you.png")

    receive(page, OMAR, "SCP-1038 melted", "It melted on the way. Refund please?", verified=False)
    page.locator(".approval").wait_for()
    show(page, page.url, width=1200, height=760)
    save(page.locator(".approval"), "images/unverified-refund.png")

    show(page, handed_off, width=1200, height=880)
    press(page, "Take over")
    write(page, "note", "I rang the kitchen. We can do 80 people on any Saturday in June.")
    press(page, "Send")
    write(page, "reply", "Hi Lee, we would love to. Which Saturday do you have in mind?")
    save(page.locator("#main"), "images/take-over.png")
    press(page, "Send")

    page.goto("personas/1")
    page.get_by_label("Its mail to outside addresses").select_option("drafts")
    press(page, "Save")
    receive(page, "kim@example.net", "Pistachio", "Do you have pistachio in stock?")
    page.locator(".approval").wait_for()
    show(page, page.url, width=1200, height=820)
    page.get_by_role("link", name="Edit", exact=True).click()
    page.locator("[data-editor]").wait_for()
    save(page.locator("#main"), "images/edit-draft.png")


if __name__ == "__main__":
    with example_console() as console:
        take_screenshots(console)
