"""Sanitises mail so that its HTML is safe to show to an operator."""

import re
from base64 import b64encode
from urllib.parse import unquote

import nh3

from protege.mail.parsing import Html
from protege.mail.parsing.markdown import html_of, parse, to_html

RASTER_TYPES = {"image/avif", "image/gif", "image/jpeg", "image/png", "image/webp"}

# A small mail could name one large image thousands of times.
_MAX_IMAGE_BYTES = 30 * 2**20
_LINK_SCHEMES = {"http", "https", "mailto", "tel"}
_IN_A_NEW_TAB = {"a": {"target": "_blank"}}
_LAYOUT = {
    *("align", "bgcolor", "border", "cellpadding", "cellspacing", "class", "color", "dir", "face"),
    *("height", "id", "lang", "size", "style", "title", "valign", "width"),
}
_HEADING = re.compile(r"<h\d([^<>]*)>(.*?)</h\d>", re.DOTALL)

_for_the_page = nh3.Cleaner(
    attributes=nh3.ALLOWED_ATTRIBUTES | {"*": {"dir"}, "li": {"value"}},
    url_schemes=_LINK_SCHEMES,
    url_relative="deny",
    set_tag_attribute_values=_IN_A_NEW_TAB,
)


def markdown(text: str) -> str:
    """Render a persona's Markdown for use inside a page, without styles or headings."""
    return _for_the_page.clean(_HEADING.sub(r"<p\1><b>\2</b></p>", to_html(text)))


def document(text: str) -> str:
    """Render Markdown with its headings, which start below the page's own and skip no level."""
    tokens, tag = parse(text), ""
    above: list[str] = []
    for token in tokens:
        if token.type == "heading_open":
            above = [*(one for one in above if one < token.tag), token.tag]
            tag = f"h{min(len(above) + 1, 6)}"
        if token.type.startswith("heading_"):
            token.tag = tag
    return _for_the_page.clean(html_of(tokens))


def mail(html: Html, *, remote_images: bool) -> str:
    """Sanitise a mail's HTML for a frame. Styles stay, so the frame must limit what they load."""
    room = _MAX_IMAGE_BYTES

    def embedded(content_id: str) -> str | None:
        # A sandboxed frame sends no cookies, so it could not fetch the image from the console.
        nonlocal room
        file = html.files.get(unquote(content_id))
        if file is None or file.content_type not in RASTER_TYPES or file.size > room:
            return None
        room -= file.size
        return f"data:{file.content_type};base64,{b64encode(file.content).decode()}"

    def checked(tag: str, attribute: str, value: str) -> str | None:
        if attribute not in ("href", "src"):
            return value
        scheme, _, rest = value.strip().partition(":")
        match attribute, scheme.lower():
            case "href", scheme if scheme in _LINK_SCHEMES:
                return value
            case "src", "http" | "https" if remote_images:
                return value
            case "src", "data" if rest.partition(";")[0].lower() in RASTER_TYPES:
                return value
            case "src", "cid":
                return embedded(rest)
        return None

    return nh3.clean(
        html.markup,
        tags=nh3.ALLOWED_TAGS - {"area", "map"} | {"big", "font", "style", "tfoot"},
        clean_content_tags={"script", "title"},
        attributes=nh3.ALLOWED_ATTRIBUTES | {"*": _LAYOUT},
        attribute_filter=checked,
        url_schemes=_LINK_SCHEMES | {"cid", "data"},
        set_tag_attribute_values=_IN_A_NEW_TAB,
    )
