"""Turns the bytes of one file into articles. It does not use the database.

Text is read in this process. PDF, Word and Excel files go to the child process that reads
attachments, with its limits on time and memory.
"""

import re
import time
from dataclasses import replace
from pathlib import PurePosixPath
from unicodedata import normalize

from protege.base.text import file_size, one_line, storable
from protege.core.extraction import process
from protege.core.extraction.messages import Label
from protege.errors import InvalidInput
from protege.knowledge import articles
from protege.knowledge.files import markdown, marks, tables
from protege.knowledge.files.document import Document, listed
from protege.mail.parsing import charsets
from protege.models import ArticleContent

MAX_BYTES = 25 * 2**20

_MARKDOWN = (".md", ".markdown", ".mdx")
_TEXT = (".txt", ".text", ".rst", ".adoc")
_HTML = (".html", ".htm", ".xhtml")
_CSV = (".csv", ".tsv")
_BINARY = (".pdf", ".docx", ".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*_MARKDOWN, *_TEXT, *_HTML, *_CSV, *_BINARY)
KINDS = "Markdown, text, HTML, PDF, Word (.docx), CSV or Excel"

_BINARY_SIGNATURES = (b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")


def as_key(path: str) -> str:
    """Return a path in one Unicode form, since macOS writes accents in another than Linux."""
    return normalize("NFC", storable(path)).strip()


def suffix_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def read(key: str, content: bytes) -> Document:
    """Return the articles in a file, or raise `InvalidInput` with the cause.

    `key` ends with the file's name. Read at most one byte over `MAX_BYTES` into `content`.
    """
    if (suffix := suffix_of(key)) not in SUFFIXES:
        raise InvalidInput(f"Protege cannot read this kind of file. Save it as {KINDS}.")
    if len(content) > MAX_BYTES:
        raise InvalidInput(f"It is larger than {file_size(MAX_BYTES)}. Split it into parts.")
    if not content:
        raise InvalidInput("It is empty.")
    if suffix in _BINARY or content.startswith(_BINARY_SIGNATURES):
        return _checked(_read_in_child(key, content))
    text = charsets.decoded(content, None, is_html=suffix in _HTML).lstrip("\ufeff")
    if len(_CONTROL.findall(text, 0, 4096)) > 1 + min(len(text), 4096) // 50:
        raise InvalidInput("It does not hold text. Save it again as text, in UTF-8.")
    text = re.sub(r"\r\r?\n|\r", "\n", text).replace("\0", "").rstrip("\x1a")
    if suffix in _HTML:
        return _checked(_read_html(key, content))
    if suffix in _CSV:
        return _checked(tables.read(key, _name_as_title(key), {"": tables.csv_rows(text)}))
    return _checked(_read_text(key, text, is_markdown=suffix in _MARKDOWN))


def _read_text(key: str, text: str, *, is_markdown: bool) -> Document:
    if is_markdown:
        text = markdown.without_comments(text)
    settings, text = markdown.split_front_matter(text)
    if marks.is_draft(settings, where="Its front matter"):
        return Document([], ["It is marked as a draft, and was left out."], has_drafts=True)
    title, url = (
        one if isinstance(one := settings.get(name), str) else "" for name in ("title", "url")
    )
    if not title.strip() and (is_markdown or text.lstrip().startswith("# ")):
        title, text = markdown.split_title(text)
    internal = marks.is_internal(settings, where="Its front matter")
    # A site generator's `url` is often only a path, which is no fault of the file.
    return Document([_article(key, title, text, "" if url[:1] == "/" else url, internal=internal)])


def _read_html(key: str, content: bytes) -> Document:
    from protege.knowledge import html

    page = html.read(content)
    if page.canonical and page.canonical.startswith(("https://", "http://")):
        page = html.read(content, url=page.canonical)  # so that relative links are kept
        return Document([_article(key, page.title, page.text, page.canonical)])
    return Document([_article(key, page.title, page.text)])


def _read_in_child(key: str, content: bytes) -> Document:
    label = Label(filename=key, content_type="application/octet-stream", charset=None)
    try:
        found = process.read(label, content, sees=False, began=time.monotonic(), as_document=True)
    except process.ReaderUnavailable:
        raise InvalidInput(
            "The process that reads files is busy or cannot start. Try again."
        ) from None
    if found.refusal:  # its remedy is worded for a model, which would ask the sender
        raise InvalidInput(found.refusal[0].upper() + found.refusal[1:].replace("Ask for", "Add"))
    if found.sheets:
        document = tables.read(key, _name_as_title(key), found.sheets)
    elif suffix_of(key) == ".pdf":  # its first bookmark is a chapter, and no title for the whole
        document = Document([_article(key, found.title, found.text)])
    else:
        document = Document([_article(key, *markdown.split_title(found.text))])
    return replace(document, notes=[*found.left_out, *document.notes])


def _article(
    key: str, title: str, text: str, url: str | None = None, *, internal: bool = False
) -> ArticleContent:
    title = one_line(title)
    if len(title) > articles.MAX_TITLE_LENGTH:
        title, text = one_line(title, articles.MAX_TITLE_LENGTH), f"{title}\n\n{text}"
    return ArticleContent(
        key=key, title=title or _name_as_title(key), text=text, url=url, internal=internal
    )


def _name_as_title(key: str) -> str:
    stem = PurePosixPath(key).stem
    words = one_line(stem if " " in stem else re.sub(r"[-_]+", " ", stem)) or stem
    return one_line(words[0].upper() + words[1:], articles.MAX_TITLE_LENGTH)


def _checked(document: Document) -> Document:
    """Return the articles as they would be stored. A bad URL is left out, with a note."""
    if not (document.has_drafts or any(one.text.strip() for one in document.articles)):
        raise InvalidInput(" ".join(["It has no text to make an article from.", *document.notes]))
    contents, bad_urls = [], []
    for content in document.articles:
        if len(content.text) > articles.MAX_TEXT_LENGTH:
            cause = f"It has over {articles.MAX_TEXT_LENGTH:,} characters of text."
            raise InvalidInput(f"{cause} Split it into parts.")
        try:
            contents.append(articles.checked(content))
        except InvalidInput as error:
            if error.field != "url":
                raise
            bad_urls.append(content.url)
            contents.append(articles.checked(replace(content, url=None)))
    notes = [f"These are not full web addresses, and were left out: {listed(bad_urls)}."]
    return replace(document, articles=contents, notes=document.notes + (notes if bad_urls else []))
