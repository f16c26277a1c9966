"""Recognises and unpacks the documents that are zip archives, such as .docx, .xlsx and .ods."""

from io import BytesIO
from shutil import copyfileobj
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from protege.core.extraction.messages import Contents
from protege.tools.extractors import sheets, unsupported
from protege.tools.extractors.refusals import LOCKED, Unreadable, check_unpacked, needs_extra

MAX_PARTS = 10_000
ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")  # usual, empty and split

_WORD, _EXCEL, _OPEN_DOCUMENT, _OTHER = "word/document", "xl/workbook", "OpenDocument", "other"
_MANIFEST = "META-INF/manifest.xml"


def is_document(content: bytes) -> bool:
    return _kind(content) is not None


def read(content: bytes, *, as_document: bool = False) -> Contents:
    """Return the text of a zip archive that `is_document`."""
    if (kind := _kind(content)) == _OTHER:
        raise Unreadable(unsupported.DOCUMENT)
    is_word, unpacked = kind == _WORD, _unpacked(content)
    if kind == _OPEN_DOCUMENT:
        return sheets.contents(_open_document(ZipFile(BytesIO(unpacked))), as_document=as_document)
    try:
        if is_word:
            from protege.tools.extractors import docx
        else:
            from protege.tools.extractors import xlsx
    except ImportError:
        raise needs_extra("a Word file" if is_word else "an Excel file", "office") from None
    if is_word:
        return docx.document(unpacked) if as_document else Contents(docx.text(unpacked))
    return sheets.contents(xlsx.read(unpacked), as_document=as_document)


def _open_document(archive: ZipFile) -> list[sheets.Sheet]:
    if b"encryption-data" in archive.read(_MANIFEST):
        raise Unreadable(LOCKED)
    from protege.tools.extractors import ods

    if not (found := ods.read(archive.read("content.xml"))):
        raise Unreadable(unsupported.DOCUMENT)
    return found


def _kind(content: bytes) -> str | None:
    names = ZipFile(BytesIO(content)).namelist()
    if _MANIFEST in names and ("content.xml" in names or "encrypted-package" in names):
        return _OPEN_DOCUMENT
    if "[Content_Types].xml" not in names:
        return _OTHER if "Index/Document.iwa" in names else None  # from Apple's Pages or Numbers
    parts = [name for name in names if name.endswith(".xml")]
    return next((k for k in (_WORD, _EXCEL) if any(part.startswith(k) for part in parts)), _OTHER)


def _unpacked(content: bytes) -> bytes:
    """Return the archive uncompressed. Copying in chunks holds each part to its declared size."""
    packed, plain = ZipFile(BytesIO(content)), BytesIO()
    parts = {part.filename: part for part in packed.infolist()}
    if any(part.flag_bits & 1 for part in parts.values()):
        raise Unreadable(LOCKED)
    if len(parts) > MAX_PARTS:
        raise Unreadable(f"it has more than {MAX_PARTS:,} parts. Ask for it as a PDF.")
    check_unpacked(sum(part.file_size for part in parts.values()))
    with ZipFile(plain, "w") as copy:
        for name, part in parts.items():
            if part.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise Unreadable("it is packed in a way that Office never uses. Ask for a PDF.")
            with packed.open(part) as source, copy.open(name, "w") as target:
                copyfileobj(source, target)
    return plain.getvalue()
