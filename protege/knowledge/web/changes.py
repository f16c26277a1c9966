"""Decides what a crawl may change, so that a site's bad day does not spoil its articles."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from protege.knowledge.web.crawl import Crawl
from protege.knowledge.web.download import Failed
from protege.knowledge.web.pages import reads_like_an_error
from protege.models import ArticleContent


@dataclass(frozen=True)
class Changes:
    pages: list[ArticleContent]
    gone: list[str]  # the keys of the articles to remove
    old_keys: dict[str, str]  # the key that a page had before it moved, by its new key


def decide(crawl: Crawl, known: Mapping[str, str]) -> Changes:
    """Return the changes to make, or raise `Failed` if the crawl is not to be believed.

    `known` has the title of each article from earlier imports, by its key.
    """
    _fail_stand_ins(crawl, known)
    failed = {url for url, note in crawl.notes.items() if note.is_failure}
    failed |= {old for old, new in crawl.moved.items() if new in failed}
    is_complete = not (crawl.has_gaps or crawl.stopped)
    dropped = crawl.unlinked if is_complete else set()
    pages, same_as = _without_duplicates(crawl, known, dropped)
    if not pages:
        raise Failed(_why_empty(crawl))
    gone = [] if crawl.stopped else sorted(known.keys() - pages.keys() - failed)
    added = len(pages.keys() - known.keys())
    if len(gone) > len(known) / 2 and added <= len(gone) / 2:
        raise Failed(
            f"{len(gone):,} of the site's {len(known):,} pages have disappeared at once, which "
            "looks like a fault. If they are really gone, remove this source with its articles, "
            "and add it again."
        )
    new_keys = {key: crawl.moved.get(key, key) for key in known.keys() - pages.keys()}
    old_keys = {same_as.get(new, new): old for old, new in new_keys.items()}
    return Changes(list(pages.values()), gone, old_keys)


def _fail_stand_ins(crawl: Crawl, known: Mapping[str, str]) -> None:
    """Count it as a failure when a notice stands in for pages, or several have become the same."""
    shown = {key: page for key in known if (page := crawl.pages.get(key))}
    texts = Counter((page.title, page.text) for page in shown.values())
    new_titles = Counter(page.title for key, page in shown.items() if page.title != known[key])
    for url, page in list(crawl.pages.items()):
        if texts[page.title, page.text] > 1 or new_titles[page.title] > max(len(shown) / 2, 1):
            crawl.fail(url, f"The site showed one page, “{page.title}”, at several addresses.")
        elif url not in known and (
            page.title in crawl.error_titles
            or (len(crawl.pages) == 1 and reads_like_an_error(page.title, page.text))
        ):
            crawl.fail(url, f"The site showed the page “{page.title}” in its place.")


def _without_duplicates(
    crawl: Crawl, known: Mapping[str, str], dropped: set[str]
) -> tuple[dict[str, ArticleContent], dict[str, str]]:
    """Return the pages to keep, and the URL that is kept for each copy."""
    pages = {url: page for url, page in crawl.pages.items() if url not in dropped}
    copies: dict[tuple[str, str], list[str]] = defaultdict(list)
    for url, page in pages.items():
        # Some sites name their home page as every page's canonical URL, so compare the titles.
        original = pages.get(crawl.canonicals.get(url, url), page)
        original = original if original.title == page.title else page
        copies[original.title, original.text].append(url)

    def rank(url: str) -> tuple[bool, bool, int, str]:
        return crawl.canonicals.get(url, url) != url, url not in known, len(url), url

    best = [(min(urls, key=rank), urls) for urls in copies.values()]
    same_as = {url: kept for kept, urls in best for url in urls}
    return {kept: pages[kept] for kept, _ in best}, same_as


def _why_empty(crawl: Crawl) -> str:
    causes = Counter(note.text for note in crawl.notes.values())
    if crawl.stopped or not causes:
        return crawl.stopped or crawl.why_empty or f"No page under {crawl.address} has an article."
    return f"No page could be imported. {causes.most_common(1)[0][0]}"
