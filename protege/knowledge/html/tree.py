"""Parses a page into a small tree of elements, within limits on its size."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urljoin

from lxml import etree  # type: ignore[import-untyped, unused-ignore]

from protege.base.text import storable
from protege.mail.parsing import limits

MAX_TAGS = 100_000
MAX_NESTING = 500
MAX_NAMES = 1000  # classes of one element
HEADINGS = {f"h{level}" for level in range(1, 7)}
# The classes of what opens with a click.
PANEL = re.compile(r"accordion|collaps|faq|answer|tab-?(pane|item|content)|tabbed|toggle")

_CHUNK = 2**14
_MAX_URL_LENGTH = 2000
_MAX_PIECES = 500_000
_MAX_ATTRIBUTES = 500_000
_END_OF_HTML = re.compile(r"</html(?![\w:.-])", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Node:
    tag: str
    attributes: Mapping[str, str]
    children: "list[Node | str]" = field(default_factory=list)
    size: int = 0  # characters of text, once the furniture is gone
    own_size: int = 0  # of those, the ones outside links and headings

    @property
    def names(self) -> list[str]:
        return f"{self.get('id')} {self.get('class')}".lower().split(maxsplit=MAX_NAMES)

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute) or ""

    @property
    def is_hidden(self) -> bool:
        return "hidden" in self.attributes or "display:none" in self.get("style").replace(" ", "")

    def walk(self, *, only_shown: bool = False) -> "Iterator[Node]":
        """Yield this element and all within it, in the order of the page."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            inner = (child for child in reversed(node.children) if isinstance(child, Node))
            stack += [child for child in inner if not (only_shown and child.is_hidden)]

    def own_text(self) -> str:
        return "".join(child for child in self.children if isinstance(child, str))


class _Builder:
    def __init__(self) -> None:
        self.root = Node("html", {})
        self._open = [self.root]
        self._tags = self._pieces = self._attributes = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._tags += 1
        limits.check(self._tags, MAX_TAGS, "HTML tags")
        self._attributes += len(attributes)
        limits.check(self._attributes, _MAX_ATTRIBUTES, "HTML attributes")
        limits.check(len(self._open), MAX_NESTING, "levels of HTML tags within tags")
        node = Node(tag, attributes)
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


def parse(markup: str) -> Node:
    """Return the root element. Raise `Unreadable` with the cause."""
    builder = _Builder()
    parser = etree.HTMLParser(target=builder, huge_tree=True)
    markup = _END_OF_HTML.sub("</body", storable(markup)) or " "
    try:
        for start in range(0, len(markup), _CHUNK):  # so that a limit stops the parser early
            parser.feed(markup[start : start + _CHUNK])
        parser.close()
    except etree.LxmlError:
        raise limits.Unreadable("Its HTML could not be read.") from None
    return builder.root


def absolute(base: str, link: str) -> str:
    """Return the link's full URL, or "" if it is empty, broken or too long."""
    with suppress(ValueError):
        if link.strip() and len(url := urljoin(base, link.strip())) <= _MAX_URL_LENGTH:
            return url
    return ""
