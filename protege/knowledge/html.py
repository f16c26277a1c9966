"""Finds the title and the main text of a web page, and writes the text as Markdown.

This module chooses the part of the page to keep. The writer that mail uses then converts it.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from html import escape
from itertools import islice
from urllib.parse import urljoin

from lxml import etree  # type: ignore[import-untyped, unused-ignore]

from protege.base.text import file_size, one_line, storable
from protege.errors import InvalidInput
from protege.mail.parsing import charsets, limits
from protege.mail.parsing.html import to_text

MAX_BYTES = 10 * 2**20
MAX_TAGS = 100_000
MAX_NESTING = 500

_CHUNK = 2**14
_MAX_URL_LENGTH = 2000
_MAX_PIECES = 500_000
_MAX_ATTRIBUTES = 500_000
_MAX_KEPT_LENGTH = 4_000_000  # escaping can make it six times as long
_MAX_NAMES = 1000  # classes of one element
_MAX_TITLE_LENGTH = 1000
_MAX_LINKS_LENGTH = 10_000_000
_MAX_CSS_LENGTH = 100_000
_MIN_OWN_TEXT = 80  # characters outside links and headings, for a page that is mostly links
_END_OF_HTML = re.compile(r"</html(?![\w:.-])", re.IGNORECASE)
_HEADINGS = {f"h{level}" for level in range(1, 7)}
_VOID = {"br", "hr", "img", "wbr", "col"}
_NEVER_TEXT = {
    *("title", "script", "style", "template", "noscript", "svg", "canvas", "iframe", "object"),
    *("video", "audio", "select", "textarea", "input", "dialog", "nav", "meta", "link", "base"),
    *("source", "track", "area", "param", "xmp", "plaintext", "noembed", "noframes"),
}
_NEVER_TEXT_ROLES = {"navigation", "search", "banner", "contentinfo", "dialog", "alertdialog"}
_AROUND_THE_PAGE = {"header", "footer", "aside"}
# These match a whole class or id, since "cookie-recipes" and "with-sidebar" can hold the text.
_FURNITURE = re.compile(
    r"(.*[-_])?(cookies?|consent|gdpr)[-_]?(banner|bar|consent|notice|popup|modal|dialog|law).*"
    r"|onetrust-.*|cybotcookiebot.*|cc-(window|banner)|md-consent|(.*[-_])?breadcrumbs?"
    r"|sidebar|toc|table-of-contents|theme-doc-(toc-.*|footer)|md-(sidebar|source-file|feedback)"
    r"|article-?(votes|relatives|comments|share|subscribe|author|meta|more-questions|sidebar"
    r"|return-to-top|ratings|foot)|related(-articles)?|recent-articles|intercom-reaction-picker"
    r"|headerlink|hash-link|md-content__button|skip-(link|navigation|to-content)|printarticle"
    r"|comments|comment-list|navheader|navfooter|linenos|sr-only|visually-hidden|visibility-hidden"
)
_ARTICLE_BODY = {"article-body", "article_body", "fullarticle", "theme-doc-markdown"}
_MAIN_NAMES = {"content", "main", "main-content", "maincontent"}
_PANEL = re.compile(r"accordion|collaps|faq|answer|tab-?(pane|item|content)|tabbed|toggle")
_TITLE_SEPARATOR = re.compile(r" [|\u2013\u2014·-] ")
_KEPT_ATTRIBUTES = ("alt", "start", "colspan", "role")
_HIDING_ATTRIBUTES = ("class", "id", "style", "hidden")
_MARKDOWN_LINK = re.compile(r"\[[^\[\]\n]*\]\([^\s()]*\)")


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


@dataclass(slots=True, eq=False)
class _Node:
    tag: str
    attributes: Mapping[str, str]
    children: "list[_Node | str]" = field(default_factory=list)
    size: int = 0  # characters of text, once the furniture is gone
    own_size: int = 0  # of those, the ones outside links and headings

    @property
    def names(self) -> list[str]:
        return f"{self.get('id')} {self.get('class')}".lower().split(maxsplit=_MAX_NAMES)

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute) or ""

    @property
    def is_hidden(self) -> bool:
        return "hidden" in self.attributes or "display:none" in self.get("style").replace(" ", "")

    def walk(self, *, only_shown: bool = False) -> "Iterator[_Node]":
        """Yield this element and all within it, in the order of the page."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            inner = (child for child in reversed(node.children) if isinstance(child, _Node))
            stack += [child for child in inner if not (only_shown and child.is_hidden)]

    def own_text(self) -> str:
        return "".join(child for child in self.children if isinstance(child, str))


def read(data: bytes, *, url: str = "", charset: str | None = None) -> Page:
    """Return the page's title and main text, or raise `InvalidInput` if it is past a limit.

    Relative links are resolved against `url`. Without one, only their words are kept.
    """
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"It is larger than {file_size(MAX_BYTES)}.")
    try:
        return _read(_parse(charsets.decoded(data, charset, is_html=True)), url)
    except limits.Unreadable as error:
        raise InvalidInput(str(error)) from None
    except etree.LxmlError:
        raise InvalidInput("Its HTML could not be read.") from None


def _read(root: _Node, url: str) -> Page:
    nodes = list(root.walk())

    def tagged(tag: str) -> list[_Node]:
        return [node for node in nodes if node.tag == tag]

    base = next((_absolute(url, one.get("href")) for one in tagged("base")), "") or url
    limits.check(len(base) * len(tagged("a")), _MAX_LINKS_LENGTH, "characters of links")
    metas = [
        ((one.get("name") or one.get("property") or one.get("http-equiv")).lower(), one)
        for one in tagged("meta")
    ]

    def meta(*names: str) -> str:
        return ",".join(one.get("content") for name, one in metas if name in names)

    canonical = [one for one in tagged("link") if one.get("rel").lower() == "canonical"]
    followed = [one for one in tagged("a") if "nofollow" not in one.get("rel").lower()]
    links = [_absolute(base, one.get("href")) for one in followed]
    refresh = re.match(r"(?i)\s*\d\s*[;,]\s*url\s*=['\"\s]*([^'\"]+)", meta("refresh"))
    sheets = [one.own_text() for one in tagged("style") if one.get("media") != "print"]
    own_title = next((one.own_text() for one in tagged("title")), "") or meta("og:title")
    panels = {name for one in nodes for name in one.get("aria-controls").lower().split()}

    _remove_furniture(root)
    main = _main_part(root)
    limits.check(sum(map(_kept_length, root.walk())), _MAX_KEPT_LENGTH, "characters of text")
    shown = (one for part in (main, root) for one in part.walk(only_shown=True))
    headings = [one for one in shown if one.tag == "h1" and 0 < one.size < _MAX_TITLE_LENGTH]
    title, heading = _title(one_line(own_title), headings[:3], main, root)
    css = _within_limit(sheets)
    text = to_text(f"<html><head>{css}</head><body>{_markup(main, heading, base, panels)}")
    own_lines = (line for line in _MARKDOWN_LINK.sub("", text).splitlines() if line[:1] != "#")
    own_size = min(main.own_size, sum(char.isalnum() for line in own_lines for char in line))
    link_count = sum(one.tag == "a" and one.size > 0 for one in main.walk())
    is_mostly_links = link_count >= 2 and own_size < max(_MIN_OWN_TEXT, main.size // 10)
    return Page(
        title=title,
        text=text,
        links=list(dict.fromkeys(filter(None, links))),
        canonical=_absolute(base, canonical[0].get("href")) or None if canonical else None,
        robots=frozenset(re.split(r"[\s,]+", meta("robots", "protege").lower())) - {""},
        moved_to=_absolute(base, refresh[1]) or None if refresh else None,
        is_a_list_of_links=bool(link_count and not own_size)
        or (is_mostly_links and main.own_size < main.size / 2),
        has_password_field=any(one.get("type").lower() == "password" for one in tagged("input")),
        has_scripts=bool(tagged("script")),
    )


class _Builder:
    def __init__(self) -> None:
        self.root = _Node("html", {})
        self._open = [self.root]
        self._tags = self._pieces = self._attributes = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._tags += 1
        limits.check(self._tags, MAX_TAGS, "HTML tags")
        self._attributes += len(attributes)
        limits.check(self._attributes, _MAX_ATTRIBUTES, "HTML attributes")
        limits.check(len(self._open), MAX_NESTING, "levels of HTML tags within tags")
        node = _Node(tag, attributes)
        self._open[-1].children.append(node)
        # libxml2 does not know that these have no end tag, and puts what follows inside them.
        self._open.append(self._open[-1] if tag in ("wbr", "source", "track") else node)

    def end(self, tag: str) -> None:
        if len(self._open) > 1:
            self._open.pop()

    def data(self, text: str) -> None:
        self._pieces += 1 + text.count("\n")  # each entity arrives as a piece of its own
        limits.check(self._pieces, _MAX_PIECES, "lines and pieces of text")
        self._open[-1].children.append(text)

    def close(self) -> None:
        pass


def _parse(markup: str) -> _Node:
    builder = _Builder()
    parser = etree.HTMLParser(target=builder, huge_tree=True)
    markup = _END_OF_HTML.sub("</body", storable(markup)) or " "
    for start in range(0, len(markup), _CHUNK):  # so that a limit stops the parser early
        parser.feed(markup[start : start + _CHUNK])
    parser.close()
    return builder.root


def _absolute(base: str, link: str) -> str:
    with suppress(ValueError):
        if link.strip() and len(url := urljoin(base, link.strip())) <= _MAX_URL_LENGTH:
            return url
    return ""


def _remove_furniture(root: _Node) -> None:
    """Remove scripts, menus and banners, and measure the text that is left in each element."""
    holds_content: set[_Node] = set()
    for node in reversed(list(root.walk())):
        if _is_main(node) or _is_body(node) or not holds_content.isdisjoint(node.children):
            holds_content.add(node)
    stack = [(root, False)]
    while stack:
        node, is_inside = stack.pop()
        is_inside = is_inside or _is_main(node) or node.tag in ("article", "section", "details")
        node.children = [
            child
            for child in node.children
            if isinstance(child, str) or child in holds_content or _is_text(child, is_inside)
        ]
        stack += [(child, is_inside) for child in node.children if isinstance(child, _Node)]
    for node in reversed(list(root.walk())):
        inner = [child for child in node.children if isinstance(child, _Node)]
        direct = len("".join(node.own_text().split()))
        node.size = direct + sum(child.size for child in inner)
        if not (node.tag in _HEADINGS or (node.tag == "a" and node.get("href")[:1] not in "#")):
            node.own_size = direct + sum(child.own_size for child in inner)


def _is_text(node: _Node, is_inside: bool) -> bool:
    if node.tag in _NEVER_TEXT or node.get("role") in _NEVER_TEXT_ROLES:
        return False
    if node.tag in _AROUND_THE_PAGE and not is_inside:
        return False
    if node.tag == "a" and node.own_text().strip() in ("#", "¶"):  # a link to its own heading
        return False
    if node.tag == "button":  # an accordion's question or a tab's name, or else a mere control
        return _is_question(node) or node.get("role") == "tab" or "?" in node.own_text()
    if node.tag in ("html", "body", "section") or node.tag in _HEADINGS:
        # Their ids are often made from a heading's words, such as "cookie-consent".
        return node.tag != "section" or not _is_furniture(
            node.get("class").lower().split(maxsplit=_MAX_NAMES)
        )
    return not _is_furniture(node.names)


def _is_furniture(names: list[str]) -> bool:
    return any(len(name) < 60 and _FURNITURE.fullmatch(name) for name in names)


def _is_question(node: _Node) -> bool:
    is_toggle = "aria-expanded" in node.attributes or "aria-controls" in node.attributes
    return is_toggle or bool(_PANEL.search(node.get("class").lower()))


def _is_main(node: _Node) -> bool:
    return node.tag == "main" or node.get("role") == "main"


def _is_body(node: _Node) -> bool:
    return node.get("itemprop") == "articleBody" or not _ARTICLE_BODY.isdisjoint(node.names)


def _main_part(root: _Node) -> _Node:
    """Return the smallest element that the page marks as its content, or else the whole page."""
    shown = list(root.walk(only_shown=True))
    if len(bodies := [node for node in shown if _is_body(node)]) == 1 and bodies[0].size:
        return bodies[0]
    named = [one for one in shown if one.get("id").lower() in _MAIN_NAMES]
    named = [one for one in named if one.own_size > root.own_size / 2]
    mains = [node for node in shown if _is_main(node) and node.size] or named
    main = max(mains, key=lambda node: node.size, default=root)
    articles = [node for node in main.walk(only_shown=True) if node.tag == "article"]
    largest = max(articles, key=lambda node: node.size, default=main)
    # Several articles side by side are the entries of an FAQ, or cards that link to pages.
    is_alone = sum(node.size for node in articles) == largest.size
    share = 0.6 if is_alone else 0.9
    return largest if largest.size > share * main.size else main


def _title(
    own_title: str, headings: list[_Node], main: _Node, root: _Node
) -> tuple[str, _Node | None]:
    """Return the title, and the heading that it came from."""
    worded = [(one_line(to_text(_markup(one, None, "", set()))), one) for one in headings]
    worded = [(_MARKDOWN_LINK.sub(_label, words).lstrip("# "), one) for words, one in worded]
    around = next((one for one in root.walk() if _is_main(one) or one.tag == "article"), main)
    inside = {*main.walk(), *around.walk()}
    for words, heading in worded:
        if words and (heading in inside or own_title.startswith(words) or not own_title):
            return words, heading
    parts = _TITLE_SEPARATOR.split(own_title)  # the last part is usually the site's name
    if len(parts) > 1:
        own_title = own_title[: -len(parts[-1]) - 3]
    return own_title, None


def _kept_length(node: _Node) -> int:
    attributes = (*_KEPT_ATTRIBUTES, *_HIDING_ATTRIBUTES) if node.attributes else ()
    return len(node.own_text().strip()) + sum(len(node.get(name)) for name in attributes)


def _label(link: re.Match[str]) -> str:
    return link[0][1:].partition("](")[0]


def _within_limit(sheets: list[str]) -> str:
    """Return the style elements that fit the limit, smallest first. Some sites inline megabytes."""
    room, kept = _MAX_CSS_LENGTH, set()
    for sheet in sorted(dict.fromkeys(sheets), key=len):
        if (room := room - len(sheet)) >= 0:
            kept.add(sheet)
    return "".join(f"<style>{sheet}</style>" for sheet in dict.fromkeys(sheets) if sheet in kept)


def _markup(main: _Node, title: _Node | None, base: str, panels: set[str]) -> str:
    """Write the element as plain HTML, with its accordions and tabs open."""
    pieces: list[str] = []
    stack: list[_Node | str] = [main]
    while stack:
        if isinstance(node := stack.pop(), str):
            pieces.append(node)
        elif node is not title:
            tag = _plain_tag(node)
            kept = {name: node.get(name) for name in _KEPT_ATTRIBUTES if name in node.attributes}
            if not (node is main or _is_panel(node, panels)):
                kept |= {one: node.get(one) for one in _HIDING_ATTRIBUTES if one in node.attributes}
            if tag == "a" and not node.get("href").startswith("#"):
                link = _absolute(base, node.get("href")).replace(" ", "%20")
                kept["href"] = link.replace("(", "%28").replace(")", "%29")
            written = "".join(f' {name}="{escape(value)}"' for name, value in kept.items())
            fence = "<div>```</div>" if tag == "pre" and node.size else ""
            pieces.append(f"<{tag}{written}>{fence}")
            stack.append("" if tag in _VOID else f"{fence}</{tag}>")
            stack += [
                escape(one, quote=False) if isinstance(one, str) else one
                for one in node.children[::-1]
            ]
            if tag == "li":
                _unwrap_first_paragraph(node)
    return "".join(pieces)


def _unwrap_first_paragraph(item: _Node) -> None:
    """Keep a list tight where an editor has put each item's text in a paragraph."""
    first = next((child for child in item.children if isinstance(child, _Node)), None)
    if first and first.tag == "p":
        first.tag = "div"


def _plain_tag(node: _Node) -> str:
    if node.tag == "summary":
        return "div" if any(one.tag in _HEADINGS for one in islice(node.walk(), 10)) else "h3"
    if node.tag in ("html", "head", "body", "details", "button", "label", "figcaption"):
        return "div"
    return node.tag if node.tag.isascii() and node.tag.isalnum() else "span"


def _is_panel(node: _Node, panels: set[str]) -> bool:
    """Return whether a reader can open the element with a click, even if it starts hidden."""
    return (
        node.get("id").lower() in panels
        or node.get("role") in ("tabpanel", "region")
        or node.get("hidden") == "until-found"
        or bool(_PANEL.search(node.get("class").lower()))
    )
