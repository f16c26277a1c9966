"""Chooses the reader for a file."""

from collections.abc import Callable
from dataclasses import replace

from protege.base.text import clipped, describe, one_line
from protege.core.extraction.messages import Contents, Label
from protege.tools.extractors import office, sheets, text, unsupported, xml_spreadsheet
from protege.tools.extractors.containers import Container, Walk
from protege.tools.extractors.refusals import Unreadable

MAX_TEXT = 5_000_000  # stored characters, which the model reads as a hundred pages

MAX_INNER_PDF_BYTES = 20 * 2**20  # a larger PDF in a container is given only as text

_PDF_SIGNATURE = b"%PDF-"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_TNEF_SIGNATURE = b"\x78\x9f\x3e\x22"
_BARE_XLS_SIGNATURES = (b"\t\0\4\0", b"\t\2\6\0", b"\t\4\6\0", b"\t\b\b\0", b"\t\b\x10\0")
_CMS_IDENTIFIER = bytes.fromhex("2a864886f70d01")
_SIGNATURES = (*office.ZIP_SIGNATURES, _PDF_SIGNATURE, _OLE_SIGNATURE, _TNEF_SIGNATURE)


def read(label: Label, content: bytes, *, sees: bool, path: str = "") -> Contents:
    """Return what is in a file, or in the one at `path` inside it. Call this only in the child."""
    contents = _or_refusal(lambda: _contents_at(path, label, content, sees=sees))
    return replace(contents, text=clipped(contents.text, MAX_TEXT))


def read_document(content: bytes) -> Contents:
    """Return a PDF or a Word file as Markdown, or a workbook's rows. Call this only in the child.

    The result is never cut short, and holds no notes for a model.
    """
    return _or_refusal(lambda: _document(content))


def _or_refusal(reader: Callable[[], Contents]) -> Contents:
    try:
        return reader()
    except Unreadable as error:
        return Contents(refusal=str(error), is_final=error.is_final)
    except MemoryError:
        raise
    except ImportError as error:
        broken = f"its reader is not installed properly ({one_line(describe(error), 200)})."
        return Contents(refusal=broken, is_final=False)
    except Exception as error:  # a damaged file makes its reader raise errors of every type
        return Contents(refusal=f"it seems damaged ({one_line(describe(error), 200)}).")


def read_if_plain(label: Label, content: bytes) -> Contents | None:
    """Read an empty or plain text file, which needs no parser and so no child process."""
    if not content:
        return Contents("[The file is empty.]")
    needs_a_parser = (
        content.startswith(_SIGNATURES)
        or xml_spreadsheet.is_one(content)
        or unsupported.by_bytes(content)
        or _is_mail(label)
        or text.is_html(label)
    )
    return text.read(label, content) if text.is_labelled(label) and not needs_a_parser else None


def skip_unless_container(label: Label, content: bytes) -> Contents | None:
    """Return empty contents for a file that plainly holds no others, so that no child starts."""
    is_packed = content.startswith((*office.ZIP_SIGNATURES, _OLE_SIGNATURE, _TNEF_SIGNATURE))
    is_office = label.filename.lower().endswith((".docx", ".xlsx", ".xls", ".ods"))
    may_be_one = (is_packed and not is_office) or _is_mail(label) or _CMS_IDENTIFIER in content[:20]
    return None if may_be_one else Contents()


def _contents_at(path: str, label: Label, content: bytes, *, sees: bool) -> Contents:
    walk = Walk(_container)
    label, content = walk.file_at(path, label, content)
    if plain := read_if_plain(label, content):
        return plain
    if container := _container(label, content):
        return walk.contents(container, path)
    if path and content.startswith(_PDF_SIGNATURE) and len(content) > MAX_INNER_PDF_BYTES:
        sees = False
    contents = _contents(label, content, sees=sees)
    return replace(contents, pdf=content) if path and contents.pdf_pages else contents


def _container(label: Label, content: bytes) -> Container | None:
    # Labels are often wrong (Windows calls CSV an Excel file), so look at the bytes first.
    if content.startswith(office.ZIP_SIGNATURES):
        if office.is_document(content):
            return None
        from protege.tools.extractors import archive

        return archive.read(content)
    is_mail = _is_mail(label) and not content.startswith(_SIGNATURES)
    if content.startswith(_OLE_SIGNATURE):
        from protege.tools.extractors import compound

        content = compound.as_mail(content) or b""
        is_mail = bool(content)
    if not (is_mail or content.startswith(_TNEF_SIGNATURE) or _CMS_IDENTIFIER in content[:20]):
        return None
    from protege.tools.extractors import eml

    if content.startswith(_TNEF_SIGNATURE):
        return eml.read_winmail(content)
    return eml.read(content) if is_mail else eml.read_cms(label, content)


def _contents(label: Label, content: bytes, *, sees: bool) -> Contents:
    if content.startswith(office.ZIP_SIGNATURES):
        return office.read(content)
    if (workbook := _older_workbook(content)) is not None:
        return sheets.contents(workbook)
    if reason := unsupported.by_bytes(content):
        raise Unreadable(reason)
    is_text = text.is_labelled(label)
    if content.startswith(_PDF_SIGNATURE) or (_PDF_SIGNATURE in content[:1024] and not is_text):
        from protege.tools.extractors import pdf

        return pdf.read(content, sees=sees)
    if is_text and (words := text.read(label, content)):
        return words
    from protege.tools.extractors import image

    if picture := image.read(content, sees=sees):
        return picture
    if reason := unsupported.by_label(label):
        raise Unreadable(reason)
    if words := text.read(label, content):
        return words
    raise Unreadable(unsupported.UNKNOWN)


def _document(content: bytes) -> Contents:
    if content.startswith(office.ZIP_SIGNATURES) and office.is_document(content):
        return office.read(content, as_document=True)
    if (workbook := _older_workbook(content)) is not None:
        return sheets.contents(workbook, as_document=True)
    if _PDF_SIGNATURE in content[:1024] and not content.startswith(office.ZIP_SIGNATURES):
        from protege.tools.extractors import pdf

        return pdf.document(content)
    raise Unreadable(unsupported.by_bytes(content) or unsupported.MISNAMED)


def _older_workbook(content: bytes) -> list[sheets.Sheet] | None:
    if content.startswith(_OLE_SIGNATURE):
        from protege.tools.extractors import compound

        return compound.read(content)
    if content.startswith(_BARE_XLS_SIGNATURES):
        from protege.tools.extractors import xls

        return xls.read(content)
    return xml_spreadsheet.read(content) if xml_spreadsheet.is_one(content) else None


def _is_mail(label: Label) -> bool:
    is_labelled = label.content_type in ("message/rfc822", "message/global")
    return is_labelled or label.filename.lower().endswith(".eml")
