"""Writes part of a page as Markdown. It simplifies the HTML for the writer that mail uses."""

from collections.abc import Container, Sequence
from html import escape
from itertools import islice

from protege.knowledge.html.tree import HEADINGS, PANEL, Node, absolute
from protege.mail.parsing import limits
from protege.mail.parsing.html import to_text

_MAX_KEPT_LENGTH = 4_000_000  # escaping can make it six times as long
_MAX_CSS_LENGTH = 100_000
_VOID = {"br", "hr", "img", "wbr", "col"}
_KEPT_ATTRIBUTES = ("alt", "start", "colspan", "role")
_HIDING_ATTRIBUTES = ("class", "id", "style", "hidden")


def check_length(root: Node) -> None:
    """Raise `Unreadable` if the page has too much text to write."""
    limits.check(sum(map(_kept_length, root.walk())), _MAX_KEPT_LENGTH, "characters of text")


def as_markdown(
    part: Node,
    *,
    without: Node | None = None,
    base: str = "",
    sheets: Sequence[str] = (),
    panels: Container[str] = (),
) -> str:
    """Return the text that a reader can see.

    The style `sheets` may hide some of it. `panels` has the ids of elements that a click opens.
    """
    body = _markup(part, without, base, panels)
    return to_text(f"<html><head>{_within_limit(sheets)}</head><body>{body}")


def _kept_length(node: Node) -> int:
    attributes = (*_KEPT_ATTRIBUTES, *_HIDING_ATTRIBUTES) if node.attributes else ()
    return len(node.own_text().strip()) + sum(len(node.get(name)) for name in attributes)


def _within_limit(sheets: Sequence[str]) -> str:
    """Return the style elements that fit the limit, smallest first. Some sites inline megabytes."""
    room, kept = _MAX_CSS_LENGTH, set()
    for sheet in sorted(dict.fromkeys(sheets), key=len):
        if (room := room - len(sheet)) >= 0:
            kept.add(sheet)
    return "".join(f"<style>{sheet}</style>" for sheet in dict.fromkeys(sheets) if sheet in kept)


def _markup(main: Node, title: Node | None, base: str, panels: Container[str]) -> str:
    """Write the element as plain HTML, with its accordions and tabs open."""
    pieces: list[str] = []
    stack: list[Node | str] = [main]
    while stack:
        if isinstance(node := stack.pop(), str):
            pieces.append(node)
        elif node is not title:
            tag = _plain_tag(node)
            kept = {name: node.get(name) for name in _KEPT_ATTRIBUTES if name in node.attributes}
            if not (node is main or _is_panel(node, panels)):
                kept |= {one: node.get(one) for one in _HIDING_ATTRIBUTES if one in node.attributes}
            if tag == "a" and not node.get("href").startswith("#"):
                link = absolute(base, node.get("href")).replace(" ", "%20")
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


def _unwrap_first_paragraph(item: Node) -> None:
    """Keep a list tight where an editor has put each item's text in a paragraph."""
    first = next((child for child in item.children if isinstance(child, Node)), None)
    if first and first.tag == "p":
        first.tag = "div"


def _plain_tag(node: Node) -> str:
    if node.tag == "summary":
        return "div" if any(one.tag in HEADINGS for one in islice(node.walk(), 10)) else "h3"
    if node.tag in ("html", "head", "body", "details", "button", "label", "figcaption"):
        return "div"
    return node.tag if node.tag.isascii() and node.tag.isalnum() else "span"


def _is_panel(node: Node, panels: Container[str]) -> bool:
    """Return whether a reader can open the element with a click, even if it starts hidden."""
    return (
        node.get("id").lower() in panels
        or node.get("role") in ("tabpanel", "region")
        or node.get("hidden") == "until-found"
        or bool(PANEL.search(node.get("class").lower()))
    )
