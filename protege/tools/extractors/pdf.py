"""Extracts a PDF's text. A multimodal model is shown the file too, but its server may ignore it."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any
from unicodedata import normalize

from pypdf import PdfReader

from protege.base.text import counted
from protege.core.extraction.messages import Contents
from protege.tools.extractors.refusals import LOCKED, Unreadable, check_unpacked

MAX_PAGES = 1000
MAX_PAGES_SHOWN = 100  # providers refuse a longer PDF, so only its text is given
_SECONDS_IF_SHOWN = 5  # of CPU time. A slow text must not get a PDF refused that can be shown.
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# Programs fill in a PDF's title with the name of the file that it was made from.
_NO_REAL_TITLE = re.compile(r"^(microsoft \w+ - |untitled|powerpoint pres)|\.[a-z]{2,5}$", re.I)
_SCAN = "it has no text, so it is probably a scan. Run it through text recognition (OCR) first."


def read(content: bytes, *, sees: bool) -> Contents:
    pdf = _opened(content)
    length = counted(len(pdf.pages), "page")
    if not sees or len(pdf.pages) > MAX_PAGES_SHOWN or pdf.is_encrypted:
        return Contents("\n\n".join([f"A PDF of {length}.", *_texts(pdf)]))
    texts = []
    with suppress(Exception):  # a model can often read what pypdf cannot
        for text in _texts(pdf):
            texts.append(text)
            if time.process_time() > _SECONDS_IF_SHOWN:
                break
    if len(texts) < len(pdf.pages):
        texts.append(f"[The text could not be read from page {len(texts) + 1} on.]")
    opening = (
        f"A PDF of {length}. This is its text. If you are not shown the file too, do not guess "
        "at what the text lacks."
    )
    return Contents("\n\n".join([opening, *texts]), pdf_pages=len(pdf.pages))


def document(content: bytes) -> Contents:
    """Return the PDF's text, in which a line that has a bookmark is a Markdown heading."""
    pdf = _opened(content)
    pages = [_LIGATURE.sub(lambda one: normalize("NFKC", one[0]), page) for page in _pages(pdf)]
    if not any(pages):
        raise Unreadable(_SCAN)
    title, levels = "", {}
    with suppress(Exception):  # the text is still good if these are damaged
        title = str(pdf.metadata.title or "").strip() if pdf.metadata else ""
        levels = dict(_bookmarks(pdf, pdf.outline, level=2))
    lines = []
    for index, page in enumerate(pages):
        for line in page.splitlines():
            level = levels.pop((index, _letters(line)), None)
            lines.append(f"\n{'#' * level} {line.strip()}\n" if level else line.strip())
        lines.append("")
    left_out = []
    if blank := [str(number) for number, page in enumerate(pages, start=1) if not page]:
        which = ", ".join(blank[:10]) + (" and more" if blank[10:] else "")
        left_out.append(f"These pages have no text, and may be scans: {which}.")
    title = "" if _NO_REAL_TITLE.search(title) else title
    return Contents("\n".join(lines), title=title, left_out=left_out)


def _bookmarks(
    pdf: PdfReader, outline: list[Any], *, level: int
) -> Iterator[tuple[tuple[int | None, str], int]]:
    """Yield each bookmark's page and letters, with the level of its heading."""
    for one in outline:
        if isinstance(one, list):
            yield from _bookmarks(pdf, one, level=min(level + 1, 6))
        elif letters := _letters(one.title):
            yield (pdf.get_destination_page_number(one), letters), level


def _letters(line: str) -> str:
    return "".join(filter(str.isalpha, line.casefold()))


def _opened(content: bytes) -> PdfReader:
    pdf = PdfReader(BytesIO(content))
    if pdf.is_encrypted and not pdf.decrypt(""):
        raise Unreadable(LOCKED)
    if len(pdf.pages) > MAX_PAGES:
        length = counted(len(pdf.pages), "page")
        raise Unreadable(f"it has {length}; the limit is {MAX_PAGES:,}. Ask for those that matter.")
    return pdf


def _texts(pdf: PdfReader) -> Iterator[str]:
    for number, text in enumerate(_pages(pdf), start=1):
        yield f"[PDF page {number}]\n{text or '[No text. It may be a scan.]'}"


def _pages(pdf: PdfReader) -> Iterator[str]:
    size = 0
    for page in pdf.pages:  # check the size before the slow work of extracting the text
        drawing = page.get_contents()
        size += 0 if drawing is None else len(drawing.get_data())
        check_unpacked(size)
    for page in pdf.pages:
        yield page.extract_text().strip()
