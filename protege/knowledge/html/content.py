"""Chooses the part of a page that is its content, without the menus and banners around it."""

import re

from protege.knowledge.html.tree import HEADINGS, MAX_NAMES, PANEL, Node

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


def remove_furniture(root: Node) -> None:
    """Remove scripts, menus and banners, and measure the text that is left in each element."""
    holds_content: set[Node] = set()
    for node in reversed(list(root.walk())):
        if is_main(node) or _is_body(node) or not holds_content.isdisjoint(node.children):
            holds_content.add(node)
    stack = [(root, False)]
    while stack:
        node, is_inside = stack.pop()
        is_inside = is_inside or is_main(node) or node.tag in ("article", "section", "details")
        node.children = [
            child
            for child in node.children
            if isinstance(child, str) or child in holds_content or _is_text(child, is_inside)
        ]
        stack += [(child, is_inside) for child in node.children if isinstance(child, Node)]
    for node in reversed(list(root.walk())):
        inner = [child for child in node.children if isinstance(child, Node)]
        direct = len("".join(node.own_text().split()))
        node.size = direct + sum(child.size for child in inner)
        if not (node.tag in HEADINGS or (node.tag == "a" and node.get("href")[:1] not in "#")):
            node.own_size = direct + sum(child.own_size for child in inner)


def _is_text(node: Node, is_inside: bool) -> bool:
    if node.tag in _NEVER_TEXT or node.get("role") in _NEVER_TEXT_ROLES:
        return False
    if node.tag in _AROUND_THE_PAGE and not is_inside:
        return False
    if node.tag == "a" and node.own_text().strip() in ("#", "¶"):  # a link to its own heading
        return False
    if node.tag == "button":  # an accordion's question or a tab's name, or else a mere control
        return _is_question(node) or node.get("role") == "tab" or "?" in node.own_text()
    if node.tag in ("html", "body", "section") or node.tag in HEADINGS:
        # Their ids are often made from a heading's words, such as "cookie-consent".
        return node.tag != "section" or not _is_furniture(
            node.get("class").lower().split(maxsplit=MAX_NAMES)
        )
    return not _is_furniture(node.names)


def _is_furniture(names: list[str]) -> bool:
    return any(len(name) < 60 and _FURNITURE.fullmatch(name) for name in names)


def _is_question(node: Node) -> bool:
    is_toggle = "aria-expanded" in node.attributes or "aria-controls" in node.attributes
    return is_toggle or bool(PANEL.search(node.get("class").lower()))


def is_main(node: Node) -> bool:
    return node.tag == "main" or node.get("role") == "main"


def _is_body(node: Node) -> bool:
    return node.get("itemprop") == "articleBody" or not _ARTICLE_BODY.isdisjoint(node.names)


def main_part(root: Node) -> Node:
    """Return the smallest element that the page marks as its content, or else the whole page."""
    shown = list(root.walk(only_shown=True))
    if len(bodies := [node for node in shown if _is_body(node)]) == 1 and bodies[0].size:
        return bodies[0]
    named = [one for one in shown if one.get("id").lower() in _MAIN_NAMES]
    named = [one for one in named if one.own_size > root.own_size / 2]
    mains = [node for node in shown if is_main(node) and node.size] or named
    main = max(mains, key=lambda node: node.size, default=root)
    articles = [node for node in main.walk(only_shown=True) if node.tag == "article"]
    largest = max(articles, key=lambda node: node.size, default=main)
    # Several articles side by side are the entries of an FAQ, or cards that link to pages.
    is_alone = sum(node.size for node in articles) == largest.size
    share = 0.6 if is_alone else 0.9
    return largest if largest.size > share * main.size else main
