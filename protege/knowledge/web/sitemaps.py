"""Reads the URLs in a sitemap or a sitemap index."""

import re
from dataclasses import dataclass, field
from xml.parsers import expat

from protege.knowledge.web.download import Failed

MAX_BYTES = 50 * 2**20  # this limit and the next are the sitemap protocol's own
MAX_URLS = 50_000

_MAX_NESTING = 20
_MAX_URL_LENGTH = 2048
_MAX_TAG_BYTES = 2**20
_ROOT = re.compile(rb"<(\w{1,20}:)?(urlset|sitemapindex)[\s>/]")


@dataclass
class Sitemap:
    is_an_index: bool = False  # its URLs are those of other sitemaps
    urls: list[str] = field(default_factory=list)


def is_one(body: bytes) -> bool:
    return bool(_ROOT.search(body, 0, 4096)) and b"<html" not in body[:4096].lower()


def read(body: bytes) -> Sitemap:
    """Return what the sitemap lists, or raise `Failed`."""
    sitemap = Sitemap()
    path: list[str] = []

    def is_in_a_url() -> bool:
        return len(path) == 3 and path[2] == "loc"  # an image's `loc` is one level deeper

    def start(name: str, _: object) -> None:
        path.append(name.rpartition(":")[2])
        sitemap.is_an_index = path[0] == "sitemapindex"
        if is_in_a_url():
            sitemap.urls.append("")
        if len(path) > _MAX_NESTING:
            raise Failed("The sitemap's tags are nested too deeply.")
        if len(sitemap.urls) > MAX_URLS:
            raise Failed(f"The sitemap lists more than {MAX_URLS:,} pages. Split it.")

    def text(piece: str) -> None:
        if is_in_a_url():
            sitemap.urls[-1] = (sitemap.urls[-1] + piece.strip())[:_MAX_URL_LENGTH]

    def refuse_entities(*_: object) -> None:
        raise Failed("The sitemap has a DOCTYPE, which sitemaps may not have. Remove it.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.CharacterDataHandler = start, text
    parser.EndElementHandler = lambda _: path.pop()
    parser.StartDoctypeDeclHandler = refuse_entities
    body = body.lstrip()
    try:
        for offset in range(0, len(body), _MAX_TAG_BYTES):
            if offset - parser.CurrentByteIndex > 2 * _MAX_TAG_BYTES:
                raise Failed("One of the sitemap's tags is too long.")
            parser.Parse(body[offset : offset + _MAX_TAG_BYTES], False)
        parser.Parse(b"", True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise Failed(f"The sitemap is not valid XML ({error}).") from None
    return sitemap
