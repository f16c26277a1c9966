"""Walks a help centre and collects the text of its pages. It touches no table."""

import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import unquote, urlsplit

from protege.base.text import one_line
from protege.knowledge import articles, html
from protege.knowledge.web import pages, sitemaps, urls
from protege.knowledge.web.download import Failed, Response
from protege.knowledge.web.pages import Closed, Gone
from protege.knowledge.web.urls import Site
from protege.knowledge.web.visitor import Forbidden, LeftTheSite, Stopped, Visitor
from protege.models import ArticleContent, PageNote

MAX_PAGES = 10_000
MAX_SITEMAPS = 200
MAX_TEXT_LENGTH = 50_000_000  # of all pages together, which are in memory until the crawl ends
MAX_FAILURES_IN_A_ROW = 25

_NOT_A_PAGE = re.compile(
    r"(?i)\.(png|jpe?g|gif|webp|avif|svg|ico|css|mp[34]|mov|webm|woff2?|ttf|zip|t?gz|exe|dmg"
    r"|pdf|docx?|xlsx?|pptx?|csv|rss|atom)$"
)
# Anyone can write in a Zendesk community, and outsiders must not write the knowledge base.
_WRITTEN_BY_VISITORS = re.compile(r"/hc/[\w-]+/(community|profiles)/")
_LINK_TARGET = re.compile(r"\]\((https?://[^\s()]+)\)")
_NEEDS_A_LOGIN = "It needs a login, and Protege reads only pages that anyone can open."
_NEEDS_SCRIPTS = (
    "It has no text without JavaScript, which Protege does not run. "
    "Export the articles as files, and upload those."
)


@dataclass
class Crawl:
    """What a crawl found. Each key is a page's URL."""

    pages: dict[str, ArticleContent] = field(default_factory=dict)
    canonicals: dict[str, str] = field(default_factory=dict)
    moved: dict[str, str] = field(default_factory=dict)
    notes: dict[str, PageNote] = field(default_factory=dict)
    unlinked: set[str] = field(default_factory=set)  # old articles that nothing leads to now
    error_titles: set[str] = field(default_factory=set)  # of pages shown in place of articles
    has_gaps: bool = False  # a page that could not be read may have had links
    stopped: str = ""  # why the crawl ended early
    why_empty: str = ""
    address: str = ""  # the folder or the sitemap that was read

    def fail(self, url: str, cause: str) -> None:
        self.pages.pop(url, None)
        self.notes[url] = PageNote(url, cause, is_failure=True)
        self.has_gaps = True


class Crawler:
    """`known` has the title of each article from earlier imports, by its key.

    `progress` is called often, with the numbers of pages read and found.
    """

    def __init__(
        self,
        start: str,
        known: Mapping[str, str],
        *,
        allowed: Sequence[str],
        progress: Callable[[int, int], object],
    ) -> None:
        self._start, self._known, self._site = start, known, Site.of(start)
        self._queue: deque[str] = deque()
        self._seen: set[str] = set()
        self._read: set[str] = set()
        self._visitor = Visitor(allowed, lambda: progress(*self.counts))
        self._crawl = Crawl()
        self._follows_links = True
        self._text_length = self._failures_in_a_row = 0

    @property
    def counts(self) -> tuple[int, int]:
        return len(self._seen) - len(self._queue), len(self._seen)

    def run(self) -> Crawl:
        """Return what the site has now, or raise `Failed` if its first page cannot be read."""
        try:
            self._begin()
            self._visit_all()
            if not self._crawl.stopped:
                self._crawl.unlinked = self._known.keys() - self._seen
                self._follows_links = False
                for url in sorted(self._crawl.unlinked):
                    self._add(url)
                self._visit_all()
        except Stopped as error:
            self._crawl.stopped = str(error)
        return self._crawl

    def _begin(self) -> None:
        response, page = self._first_page()
        self._site = Site.of(response.url)
        if page is None:
            self._follows_links, self._crawl.address = False, response.url
            self._read_sitemaps(self._add_listed(sitemaps.read(response.whole_body())))
            self._crawl.why_empty = "The sitemap lists no page of this site that has text."
            return
        self._site = replace(self._site, folder=self._folder(response.url, page))
        self._crawl.address = self._site.origin + self._site.folder
        self._seen.add(response.url)
        try:
            self._take(response.url, response, page)
        except Failed as error:
            self._note(response.url, error)
            self._crawl.why_empty = str(error)
        named = list(self._visitor.rules(response.url).sitemaps)
        self._read_sitemaps(named or [f"{self._site.origin}/sitemap.xml"], are_optional=True)

    def _first_page(self) -> tuple[Response, html.Page | None]:
        """Return the response at the start URL, and its page unless it is a sitemap."""
        url = self._start
        for _ in range(3):
            try:
                response = self._visitor.get(
                    url, within=self._is_ours, max_bytes=sitemaps.MAX_BYTES
                )
            except LeftTheSite as error:
                if pages.SIGN_IN.search(error.target):
                    raise Failed(_NEEDS_A_LOGIN) from None
                raise Failed(
                    f"It redirects to another site, {error.target}. "
                    "If that is your help centre, add that address instead."
                ) from None
            if sitemaps.is_one(response.body):
                return response, None
            if (page := pages.page_of(response)) is None:
                raise Failed("It is neither a web page nor a sitemap. To add a file, upload it.")
            if pages.asks_to_sign_in(response.url, page):
                raise Failed(_NEEDS_A_LOGIN)
            target = urls.normalised(page.moved_to or "")
            if not target or target == response.url or not self._is_ours(target):
                return response, page
            url = target
        raise Failed("It redirects too many times.")

    def _is_ours(self, url: str) -> bool:
        return urls.have_one_owner(self._start, url)

    def _folder(self, url: str, page: html.Page) -> str:
        """Return the folder that the person who typed the start URL most likely meant."""
        typed, folder = urls.folder_of(self._start), urls.folder_of(url)
        if typed != "/" and folder.startswith(typed):
            folder = typed  # /docs may redirect to /docs/intro

        def count_within(folder: str, links: Sequence[str]) -> int:
            return sum(Site.of(url, folder).page(link) not in (None, url) for link in links)

        was_enough = self._known and all(map(Site.of(url, folder).page, self._known))
        if was_enough or count_within(folder, page.links):
            return folder
        # Nothing is below the page. A category's articles are often in a folder beside it.
        if page.is_a_list_of_links:
            listed = _LINK_TARGET.findall(page.text)
            while 2 * count_within(folder, listed) < count_within("/", listed):
                folder = urls.parent_of(folder)
            return folder
        return folder if folder == typed else urls.parent_of(folder)

    def _read_sitemaps(self, links: list[str], *, are_optional: bool = False) -> None:
        whole_site, queue = Site(self._site.origin), deque(links)
        read: set[str] = set()
        while queue:
            if (url := whole_site.page(queue.popleft())) is None or url in read:
                continue
            if len(read) == MAX_SITEMAPS:
                self._crawl.stopped = f"The import reached its limit of {MAX_SITEMAPS} sitemaps."
                return
            read.add(url)
            try:
                found = self._visitor.get(url, within=whole_site.page, max_bytes=sitemaps.MAX_BYTES)
                pages.check_status(found)
                if not sitemaps.is_one(found.body):
                    raise Gone("It is not a sitemap.")
                queue += self._add_listed(sitemaps.read(found.whole_body()))[: MAX_SITEMAPS + 1]
            except Failed as error:
                is_absent = isinstance(error, Gone | Closed | Forbidden | LeftTheSite)
                if not (are_optional and is_absent):
                    self._crawl.fail(url, str(error))

    def _add_listed(self, sitemap: sitemaps.Sitemap) -> list[str]:
        """Queue the sitemap's pages, or return the sitemaps that it lists."""
        if sitemap.is_an_index:
            return sitemap.urls
        for url in sitemap.urls:
            self._add(url)
        return []

    def _add(self, link: str) -> None:
        url = self._site.page(link)
        if url is None or url in self._seen or _NOT_A_PAGE.search(urlsplit(url).path):
            return
        if _WRITTEN_BY_VISITORS.search(url) and not _WRITTEN_BY_VISITORS.search(self._start):
            return
        if len(self._seen) >= MAX_PAGES:
            self._crawl.stopped = f"The import reached its limit of {MAX_PAGES:,} pages."
        else:
            self._seen.add(url)
            self._queue.append(url)

    def _visit_all(self) -> None:
        while self._queue:
            if (url := self._queue.popleft()) in self._read:
                continue
            try:
                response = self._visitor.get(url, within=self._site.page)
                if page := pages.page_of(response):
                    self._take(url, response, page)
                elif url in self._known:
                    raise Failed("It is no longer a web page.")
                self._failures_in_a_row = 0
            except Failed as error:
                self._note(url, error)

    def _note(self, url: str, error: Failed) -> None:
        is_known = url in self._known
        if isinstance(error, Gone | Forbidden) or (isinstance(error, Closed) and not is_known):
            self._crawl.notes[url] = PageNote(url, str(error))
            self._crawl.has_gaps |= isinstance(error, Closed)
        elif isinstance(error, LeftTheSite) and not is_known:
            self._crawl.notes[url] = PageNote(url, str(error))
        else:
            self._crawl.fail(url, str(error))
            self._failures_in_a_row += not isinstance(error, LeftTheSite | Closed)
            if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
                raise Stopped(f"{MAX_FAILURES_IN_A_ROW} pages in a row failed.")

    def _take(self, asked: str, response: Response, page: html.Page) -> None:
        """Queue the page's links, and keep its text if it is an article."""
        url = self._site.page(response.url) or asked
        if pages.asks_to_sign_in(url, page):
            raise (Closed if asked in self._known else Gone)(_NEEDS_A_LOGIN)
        title = one_line(page.title or unquote(url), articles.MAX_TITLE_LENGTH)
        is_retitled = self._known.get(asked, title) != title
        if is_retitled and pages.reads_like_an_error(title, page.text):
            self._crawl.error_titles.add(title)
            raise Failed(f"The site showed the page “{title}” in its place.")
        if url != asked:
            self._crawl.moved[asked] = url
        if url in self._read:
            return
        self._read.add(url)
        self._seen.add(url)
        robots = page.robots | pages.robots_header(response)
        if self._follows_links and robots.isdisjoint({"nofollow", "none"}):
            for link in filter(None, [page.canonical, page.moved_to, *page.links]):
                self._add(link)
        if not robots.isdisjoint({"noindex", "none"}):
            raise Gone("It is marked noindex, which asks crawlers to leave it out.")
        if page.is_a_list_of_links or (page.moved_to and self._site.page(page.moved_to) != url):
            return
        if pages.waits_for_scripts(page):
            raise Closed(_NEEDS_SCRIPTS)
        if not page.text:
            raise Closed("It has no text.")
        self._keep(ArticleContent(key=url, title=title, text=page.text, url=url))
        if canonical := self._site.page(page.canonical or ""):
            self._crawl.canonicals[url] = canonical

    def _keep(self, content: ArticleContent) -> None:
        if len(content.key) > articles.MAX_KEY_LENGTH:
            raise Gone(f"Its address is longer than {articles.MAX_KEY_LENGTH} characters.")
        if len(content.text) > articles.MAX_TEXT_LENGTH:
            raise Failed(f"Its text is longer than {articles.MAX_TEXT_LENGTH:,} characters.")
        self._text_length += len(content.text)
        if self._text_length > MAX_TEXT_LENGTH:
            raise Stopped(f"The import reached its limit of {MAX_TEXT_LENGTH:,} characters.")
        self._crawl.pages[content.key] = articles.checked(content)
