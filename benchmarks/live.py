"""The live panel: how soon a tool call shows in a browser, and what watching costs a run.

Run it as `python -m benchmarks.live`.
"""

import itertools
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median, quantiles

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.model import REPLY, Body, Script
from benchmarks.rig import World, example_app, example_app_on_rq, print_table, raise_budgets
from examples.scoop.seed import OPERATOR
from protege.models import Run, RunState
from tests.support.browser import FLAGS, VENDOR, find_chromium
from tests.support.processes import Deployment
from tests.support.waiting import wait_until

RUNS = 6  # of each kind, after one that warms up
CALLS = 8  # lookups in a run whose cards are timed
# The seconds that the model takes for a turn.
PACES = {"A call every second": 1.0, "A call every 0.1 s": 0.1, "Calls as fast as they come": 0.0}

_WORDS = "Let me look that up for you, so that I can say just where your order is. " * 4
# The clock is `Date.now()`, which the model's `time.time()` shares.
_NOTE_CARDS = """() => {
  const seen = (window.cardsSeenAt = new Map());
  new MutationObserver(() => {
    for (const { id } of document.querySelectorAll(".step[data-tool]")) {
      if (!seen.has(id)) seen.set(id, Date.now() / 1000);
    }
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ["id"] });
}"""


def looks_up(times: int, words: str = "") -> Script:
    def script(request: Body) -> tuple[str, Body] | tuple[str, Body, str] | str:
        made = sum(message["role"] == "tool" for message in request["messages"])
        if made < times:
            return "lookup_order", {"order_number": f"SCP-{made}"}, words
        return ("send_email", {"body": REPLY}, words) if made == times else words or "Done."

    return script


class Shop:
    """A running app, and perhaps an operator who has each new thread open."""

    def __init__(self, world: World, scoop: Deployment, smtp_port: int) -> None:
        self._world, self._scoop, self._smtp_port = world, scoop, smtp_port
        self._threads = itertools.count(1)
        self._page: Page | None = None
        self._console = ""

    def watch(self, browser: Browser, url: str) -> None:
        page = self._page = browser.new_page(viewport={"width": 1440, "height": 960})
        self._console = f"{url}/protege"
        page.goto(f"{self._console}/sign-in")
        page.get_by_label("Email").fill(OPERATOR)
        page.get_by_label("Password").fill(
            (self._scoop.instance / "first_password").read_text().strip()
        )
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(f"{self._console}/")
        page.goto("about:blank")

    def run(self) -> tuple[float, list[float]]:
        """Return the seconds that a run takes, and those from each call's end to its card."""
        model, page, thread_id = self._world.model, self._page, next(self._threads)
        # The first request waits for the panel, as the thread has no page until its mail is in.
        model.gather, turns = sys.maxsize, len(model.turns_ended_at)
        reply = self._world.send(self._smtp_port)
        wait_until(lambda: model.in_flight, timeout=60)
        if page:
            page.goto(f"{self._console}/threads/{thread_id}")
            page.wait_for_selector("#live-status:text-is('Live')")
            page.evaluate(_NOTE_CARDS)
        time.sleep(1)
        model.gather = 0
        reply.result(60)
        [run] = wait_until(
            lambda: self._scoop.all(Run, thread_id=thread_id, state=RunState.REPLIED), timeout=60
        )
        began = model.turns_ended_at[turns] - model.seconds
        seconds = run.finished_at.timestamp() - began
        if page is None:
            return seconds, []
        page.wait_for_selector(".run[data-state=replied]")
        seen = page.evaluate("[...cardsSeenAt.values()]")
        page.goto("about:blank")
        calls_ended_at = model.turns_ended_at[turns:-1]
        return seconds, [shown - ended for shown, ended in zip(seen, calls_ended_at, strict=True)]


@contextmanager
def through_redis(world: World, browser: Browser | None) -> Iterator[Shop]:
    with example_app_on_rq(world, **_tracing(browser)) as scoop:
        shop = Shop(world, scoop, scoop.smtp().smtp_port)
        scoop.worker()
        if browser:
            shop.watch(browser, scoop.web().url)
        yield shop


@contextmanager
def in_one_process(world: World, browser: Browser | None) -> Iterator[Shop]:
    with example_app(world, **_tracing(browser)) as scoop:
        dev = scoop.dev()
        raise_budgets(scoop)
        shop = Shop(world, scoop, dev.smtp_port)
        if browser:
            shop.watch(browser, dev.url)
        yield shop


def _tracing(browser: Browser | None) -> dict[str, object]:
    return {"PROTEGE_TRACING": browser is not None}


def time_cards(world: World, shop: Shop) -> Iterator[list[str]]:
    world.model.script, world.model.seconds = looks_up(CALLS), 0
    shop.run()
    for pace, seconds in PACES.items():
        world.model.seconds = seconds
        waits = [wait * 1000 for _ in range(RUNS) for wait in shop.run()[1]]
        slowest = quantiles(waits, n=20, method="inclusive")[-1]
        yield [pace, f"{median(waits):.0f} ms", f"{slowest:.0f} ms"]


def time_watching(world: World, plain: Shop, watched: Shop) -> list[str]:
    """Time the two shops in turns, so that a machine that slows down does so for both."""
    world.model.script, world.model.seconds = looks_up(1, _WORDS), 1
    _, *pairs = [(plain.run()[0], watched.run()[0]) for _ in range(RUNS + 1)]
    without, with_both = map(median, zip(*pairs, strict=True))
    return [f"{without:.3f} s", f"{with_both:.3f} s", f"{with_both / without - 1:+.1%}"]


def main() -> None:
    chromium = find_chromium()
    if not (chromium and (VENDOR / "htmx.min.js").exists()):
        sys.exit(
            "This needs Chromium and the front-end files. Install chromium, and run: make assets"
        )
    world, cards, costs = World(), [], []
    arrangements = {"Through Redis": through_redis, "In one process": in_one_process}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        for name, arrangement in arrangements.items():
            with arrangement(world, browser) as watched:
                if arrangement is through_redis:
                    cards += time_cards(world, watched)
                with arrangement(world, None) as plain:
                    costs.append([name, *time_watching(world, plain, watched)])
    print_table(["From a call to its card, through Redis", "Median", "95th percentile"], cards)
    print_table(["Three turns of 1 s", "Unwatched", "With a panel and tracing", "Slower by"], costs)


if __name__ == "__main__":
    main()
