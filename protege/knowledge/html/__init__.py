"""Finds the title and the main text of a web page, and writes the text as Markdown."""

import re
from dataclasses import dataclass

from protege.base.text import file_size, one_line
from protege.errors import InvalidInput
from protege.knowledge.html import content, tabs, tree, writing
from protege.knowledge.html.tree import Node, absolute
from protege.mail.parsing import charsets, limits

MAX_BYTES = 10 * 2**20

_MAX_TITLE_LENGTH = 1000
_MAX_LINKS_LENGTH = 10_000_000
_MIN_OWN_TEXT = 80  # characters outside links and headings, for a page that is mostly links
_TITLE_SEPARATOR = re.compile(r" [|\u2013\u2014·-] ")
_MARKDOWN_LINK = re.compile(r"\[([^\[\]\n]*)\]\([^\s()]*\)")


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str  # empty if the page has none
    text: str  # Markdown, without the title
    links: list[str]  # from the whole page, except those marked nofollow
    canonical: str | None
    robots: frozenset[str]  # the words of its robots meta tags, such as "noindex"
    moved_to: str | None  # the target of a meta refresh
    is_a_list_of_links: bool
    has_password_field: bool
    has_scripts: bool


def read(data: bytes, *, url: str = "", charset: str | None = None) -> Page:
    """Return the page's title and main text, or raise `InvalidInput` if it is past a limit.

    Relative links are resolved against `url`. Without one, only their words are kept.
    """
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"It is larger than {file_size(MAX_BYTES)}.")
    try:
        return _read(tree.parse(charsets.decoded(data, charset, is_html=True)), url)
    except limits.Unreadable as error:
        raise InvalidInput(str(error)) from None


def _read(root: Node, url: str) -> Page:
    nodes = list(root.walk())

    def tagged(tag: str) -> list[Node]:
        return [node for node in nodes if node.tag == tag]

    base = next((absolute(url, one.get("href")) for one in tagged("base")), "") or url
    limits.check(len(base) * len(tagged("a")), _MAX_LINKS_LENGTH, "characters of links")
    metas = [
        ((one.get("name") or one.get("property") or one.get("http-equiv")).lower(), one)
        for one in tagged("meta")
    ]

    def meta(*names: str) -> str:
        return ",".join(one.get("content") for name, one in metas if name in names)

    canonical = [one for one in tagged("link") if one.get("rel").lower() == "canonical"]
    followed = [one for one in tagged("a") if "nofollow" not in one.get("rel").lower()]
    links = [absolute(base, one.get("href")) for one in followed]
    refresh = re.match(r"(?i)\s*\d\s*[;,]\s*url\s*=['\"\s]*([^'\"]+)", meta("refresh"))
    sheets = [one.own_text() for one in tagged("style") if one.get("media") != "print"]
    own_title = next((one.own_text() for one in tagged("title")), "") or meta("og:title")
    panels = {name for one in nodes for name in one.get("aria-controls").lower().split()}

    tabs.label_panels(root)
    content.remove_furniture(root)
    main = content.main_part(root)
    writing.check_length(root)
    shown = (one for part in (main, root) for one in part.walk(only_shown=True))
    headings = [one for one in shown if one.tag == "h1" and 0 < one.size < _MAX_TITLE_LENGTH]
    title, heading = _title(one_line(own_title), headings[:3], main, root)
    text = writing.as_markdown(main, without=heading, base=base, sheets=sheets, panels=panels)
    own_lines = (line for line in _MARKDOWN_LINK.sub("", text).splitlines() if line[:1] != "#")
    own_size = min(main.own_size, sum(char.isalnum() for line in own_lines for char in line))
    link_count = sum(one.tag == "a" and one.size > 0 for one in main.walk())
    is_mostly_links = link_count >= 2 and own_size < max(_MIN_OWN_TEXT, main.size // 10)
    return Page(
        title=title,
        text=text,
        links=list(dict.fromkeys(filter(None, links))),
        canonical=absolute(base, canonical[0].get("href")) or None if canonical else None,
        robots=frozenset(re.split(r"[\s,]+", meta("robots", "protege").lower())) - {""},
        moved_to=absolute(base, refresh[1]) or None if refresh else None,
        is_a_list_of_links=bool(link_count and not own_size)
        or (is_mostly_links and main.own_size < main.size / 2),
        has_password_field=any(one.get("type").lower() == "password" for one in tagged("input")),
        has_scripts=bool(tagged("script")),
    )


def _title(own_title: str, headings: list[Node], main: Node, root: Node) -> tuple[str, Node | None]:
    """Return the title, and the heading that it came from."""
    worded = [(one_line(writing.as_markdown(one)), one) for one in headings]
    worded = [(_MARKDOWN_LINK.sub(r"\1", words).lstrip("# "), one) for words, one in worded]
    around = next(
        (one for one in root.walk() if content.is_main(one) or one.tag == "article"), main
    )
    inside = {*main.walk(), *around.walk()}
    for words, heading in worded:
        if words and (heading in inside or own_title.startswith(words) or not own_title):
            return words, heading
    parts = _TITLE_SEPARATOR.split(own_title)  # the last part is usually the site's name
    if len(parts) > 1:
        own_title = own_title[: -len(parts[-1]) - 3]
    return own_title, None
