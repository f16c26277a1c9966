"""Requests pages politely: it obeys robots.txt, keeps a pace, and stops at an import's limits."""

import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import monotonic, sleep, time
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from protege.base.text import file_size, one_line
from protege.knowledge import html
from protege.knowledge.web import download, urls
from protege.knowledge.web.download import AGENT, Failed, Response

if TYPE_CHECKING:
    from protego import Protego

MAX_TOTAL_BYTES = 2 * 2**30
MAX_SECONDS = 2 * 3600
MAX_REDIRECTS = 10
PAUSE_SECONDS = 0.2  # between the starts of two requests

_MAX_ROBOTS_BYTES = 512 * 2**10  # RFC 9309 lets a crawler ignore the rest
_MAX_WAIT_SECONDS = 300
_MAX_TRIES = 4
_REDIRECTS = (301, 302, 303, 307, 308)


class Stopped(Exception):
    """The import cannot go on. The message says why."""


class Forbidden(Failed):
    """The site's robots.txt forbids the page."""


class LeftTheSite(Failed):
    def __init__(self, target: str) -> None:
        self.target = one_line(target.partition("?")[0], 200)
        super().__init__(f"It redirects to {self.target}, which is outside this help centre.")


class Visitor:
    """`tick` is called before each request and during each wait. It may raise to end the import."""

    def __init__(self, allowed: Sequence[str], tick: Callable[[], object]) -> None:
        self._allowed, self._tick = allowed, tick
        self._tls = ssl.create_default_context()
        self._rules: dict[str, Protego] = {}
        self._deadline = monotonic() + MAX_SECONDS
        self._pause, self._last_request, self._bytes = PAUSE_SECONDS, float("-inf"), 0

    def get(
        self, url: str, *, within: Callable[[str], object], max_bytes: int = html.MAX_BYTES
    ) -> Response:
        """Return the response at the end of any redirects, each of which `within` must accept."""
        for _ in range(MAX_REDIRECTS + 1):
            if not self.rules(url).can_fetch(url, AGENT):
                raise Forbidden(
                    f"The site's robots.txt forbids it. Allow the user agent {AGENT} there."
                )
            response = self._request(url, max_bytes)
            if (target := _redirect(response)) is None:
                return response
            if not within(url := target):
                raise LeftTheSite(target)
        raise Failed(f"It redirects more than {MAX_REDIRECTS} times.")

    def rules(self, url: str) -> "Protego":
        """Return the rules of the URL's robots.txt, which is read once."""
        from protego import Protego

        if (origin := urls.Site.of(url).origin) not in self._rules:
            rules = self._rules[origin] = Protego.parse(self._robots_txt(origin))
            self._pause = max(self._pause, rules.crawl_delay(AGENT) or 0)
        return self._rules[origin]

    def _robots_txt(self, origin: str) -> str:
        url = f"{origin}/robots.txt"
        for _ in range(MAX_REDIRECTS + 1):
            response = self._request(url, _MAX_ROBOTS_BYTES)
            if response.status >= 500:
                raise Failed(
                    f"The site's robots.txt answered with error {response.status}, "
                    "so Protege cannot tell which pages it may read."
                )
            if (target := _redirect(response)) is None:
                return response.body.decode("utf-8-sig", "replace")
            url = target
        return ""

    def _request(self, url: str, max_bytes: int) -> Response:
        for _ in range(_MAX_TRIES):
            if self._bytes >= MAX_TOTAL_BYTES:
                raise Stopped(f"The import reached its limit of {file_size(MAX_TOTAL_BYTES)}.")
            self._wait_until(self._last_request + self._pause)
            self._last_request = monotonic()
            response = download.get(url, max_bytes=max_bytes, allowed=self._allowed, tls=self._tls)
            self._bytes += len(response.body)
            if response.status != 429:
                return response
            self._pause *= 2
            if (seconds := _retry_after(response, self._pause * 10)) > _MAX_WAIT_SECONDS:
                break
            self._wait_until(monotonic() + seconds)
        raise Stopped("The site says that it is getting too many requests (error 429).")

    def _wait_until(self, moment: float) -> None:
        if max(moment, monotonic()) > self._deadline:
            raise Stopped(f"The import reached its limit of {MAX_SECONDS // 3600} hours.")
        self._tick()
        while (left := moment - monotonic()) > 0:
            sleep(min(left, 0.5))
            self._tick()


def _redirect(response: Response) -> str | None:
    if response.status not in _REDIRECTS:
        return None
    with suppress(ValueError):
        # `http.client` decodes headers as Latin-1, and servers send UTF-8.
        location = response.headers.get("Location", "").encode("latin-1").decode(errors="replace")
        if location and (target := urls.normalised(urljoin(response.url, location))):
            return target
    raise Failed("It redirects to something that is not a web address.")


def _retry_after(response: Response, default: float) -> float:
    text = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        return float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time()
    return default
