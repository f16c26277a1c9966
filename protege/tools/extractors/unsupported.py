"""Recognises formats that Protege cannot read, and says what to ask the sender for instead."""

from pathlib import PurePosixPath

from protege.core.extraction.messages import Label

UNKNOWN = (
    "it is not text, a mail, a zip, a PDF, a Word file, a spreadsheet or a common kind of image. "
    "Ask for it as one of those."
)
DOCUMENT = "it is a kind of document that Protege has no reader for. Ask for it as a PDF."
MISNAMED = (
    "it is damaged, or is not the kind of file that its name says. Open it and save it again."
)
ENCRYPTED = "it is encrypted, and Protege has no key for it. Ask for it without encryption."
_ARCHIVE = "it is an archive, but not a zip. Ask for a zip, or for its files one by one."
_SLIDES = "it is a presentation. Ask for it as a PDF."
_RECORDING = "it is sound or video. Ask what it says or shows."

# Not .doc: many of those are really text.
_BY_EXTENSION = {
    **dict.fromkeys((".7z", ".rar", ".tar", ".gz", ".tgz"), _ARCHIVE),
    **dict.fromkeys((".ppt", ".pptx", ".odp"), _SLIDES),
    **dict.fromkeys((".odt", ".rtf", ".pages", ".numbers", ".xlsb"), DOCUMENT),
    **dict.fromkeys((".gpg", ".pgp", ".rpmsg"), ENCRYPTED),
}


def by_label(label: Label) -> str | None:
    if label.content_type.startswith(("audio/", "video/")):
        return _RECORDING
    return _BY_EXTENSION.get(PurePosixPath(label.filename.lower()).suffix)


def by_bytes(content: bytes) -> str | None:
    if content[:100].lstrip().startswith(b"-----BEGIN PGP MESSAGE-----"):
        return ENCRYPTED
    return DOCUMENT if content.startswith(b"{\\rtf") else None
