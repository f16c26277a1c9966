"""Tells apart the formats that share Microsoft's compound file (OLE), such as .msg and .xls."""

from io import BytesIO

from olefile import OleFileIO

from protege.tools.extractors.refusals import LOCKED, Unreadable
from protege.tools.extractors.sheets import Sheet

_OLD_OFFICE = "it is in an older Office format. Ask for it as .docx, .xlsx or PDF."
_ENCRYPTED_STREAMS = ("EncryptedPackage", "EncryptedSummary")


def as_mail(content: bytes) -> bytes | None:
    """Return a .msg file as MIME, or None if the file is something else."""
    ole = OleFileIO(BytesIO(content))
    if not any(name.startswith("__substg1.0_") for name in ole.root.kids_dict):
        return None
    from protege.tools.extractors import msg

    return msg.as_mime(ole)


def read(content: bytes) -> list[Sheet]:
    ole = OleFileIO(BytesIO(content))
    if any(map(ole.exists, _ENCRYPTED_STREAMS)):
        raise Unreadable(LOCKED)
    if ole.exists("WordDocument") and ole.openstream("WordDocument").read(12)[-1] & 1:
        raise Unreadable(LOCKED)
    if not (name := next(filter(ole.exists, ("Workbook", "Book")), None)):
        raise Unreadable(_OLD_OFFICE)
    from protege.tools.extractors import xls

    return xls.read(ole.openstream(name).read())
