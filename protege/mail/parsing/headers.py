"""Reads a mail's headers, including malformed ones."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email import utils
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message as Part
from itertools import islice
from weakref import WeakKeyDictionary

from imap_tools.utils import parse_email_date

from protege.base import addresses
from protege.mail.parsing import charsets, limits, mime

HOPS_HEADER = "X-Protege-Hops"
MAX_REFERENCES = 1000

_MAX_VALUE_LENGTH = 8000  # a longer subject, sender or filename is truncated
_MAX_GUESSED = 20  # values of one header. Guessing a charset is slow, so the rest are UTF-8.
_FILENAMES: WeakKeyDictionary[Part, str] = WeakKeyDictionary()  # each is asked for several times
_BRACKETED = re.compile(r"<([^<>]*)>")
_MAIL_ID = re.compile(r"[!-;=?-~]{1,900}")
_WORD = r"=\?[^?\s]+\?[BbQq]\?[ ->@-~]*\?="
_ENCODED_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*")
_FOLD = re.compile(r"[\r\n]+")
# By default, newer Pythons reject a whole address list for one stray comma.
_LENIENT = {"strict": False} if hasattr(utils, "supports_strict_parsing") else {}


def subject(root: Part) -> str:
    return _decode_words(_first(root, "Subject"))


def sender(root: Part) -> tuple[str, str]:
    """Return From's address and name, even if the quotes or angle brackets are missing."""
    header = _first(root, "From")
    listed = sorted(_split_addresses(header), key=lambda one: f"<{one[1]}>" not in header)
    listed += [("", inside) for inside in reversed(_BRACKETED.findall(header))]
    if header.count("@") == 1:
        name, _, last_word = header.rpartition(" ")
        listed.append((name.strip('" '), last_word))
    for name, text in listed:
        if address := addresses.parse(text):
            return address, _decode_words(name)
    return "", _decode_words(header.partition("<")[0])


def people(root: Part, header: str) -> list[str]:
    values = _all(root, header)
    # Check a rough count first, because a long list is slow to parse.
    marks = sum(value.count(mark) for value in values for mark in ",;<@")
    limits.check(marks // 10, limits.MAX_RECIPIENTS, "recipients")
    listed = (text for value in values for _, text in _split_addresses(value.replace(";", ",")))
    return list(dict.fromkeys(filter(None, map(addresses.parse, listed))))


def name_of(root: Part, header: str, address: str) -> str:
    """Return the display name that a header gives to an address, or "" if it gives none."""
    listed = _split_addresses(_first(root, header))
    return next(
        (_decode_words(name) for name, one in listed if addresses.parse(one) == address), ""
    )


def ids(root: Part, header: str) -> list[str]:
    value = " ".join(_all(root, header))
    # Some mailers fold a line inside an id, and some leave the brackets off.
    found = ["".join(inside.split()) for inside in _BRACKETED.findall(value)]
    words = value.split()
    found = found or [word for word in words if "@" in word or len(words) == 1]
    return [f"<{word}>" for word in found if _MAIL_ID.fullmatch(word)]


def references(root: Part) -> list[str]:
    parents = dict.fromkeys(ids(root, "In-Reply-To"))
    older = (old for old in dict.fromkeys(ids(root, "References")) if old not in parents)
    found = [*older, *parents]
    return found[:1] + found[1:][1 - MAX_REFERENCES :]


def hops(root: Part) -> int:
    counts = (value.lstrip("0")[:9] for value in _all(root, HOPS_HEADER) if value.isdecimal())
    return max((int(count or 0) for count in counts), default=0)


def date(root: Part) -> datetime:
    with suppress(OverflowError, ValueError):
        written = parse_email_date(_first(root, "Date")[:200])
        written = written.replace(tzinfo=written.tzinfo or UTC).astimezone(UTC)
        if written.year >= 1970:  # imap-tools gives 1900 for a date that it cannot read
            return written
    return datetime.now(UTC)


def filename(part: Part) -> str:
    if part not in _FILENAMES:
        _FILENAMES[part] = _filename(part)
    return _FILENAMES[part]


def _filename(part: Part) -> str:
    values = {header: _first(part, header) for header in ("Content-Disposition", "Content-Type")}
    if not any("name" in value.lower() for value in values.values()):
        return ""
    # Read from the part itself, a name in raw UTF-8 would be garbled by the standard library.
    readable = Part()
    for header in values:
        readable[header] = values[header]
    for name, header in (("filename", "Content-Disposition"), ("name", "Content-Type")):
        value = None
        with suppress(TypeError, ValueError):  # raised if name* and name*0 are mixed
            value = readable.get_param(name, header=header)
        if isinstance(value, tuple):  # RFC 2231, with a character for each byte
            label, _, text = value
            is_bytes = max(text, default="") <= "\xff"
            value = charsets.decoded(text.encode("latin-1"), label) if is_bytes else text
        if value and value.strip():
            return _decode_words(value.strip())
    return ""


def content_id(part: Part) -> str:
    return _first(part, "Content-ID").strip("<>")


def _split_addresses(value: str) -> list[tuple[str, str]]:
    return utils.getaddresses([value], **_LENIENT)


def _all(part: Part, header: str) -> list[str]:
    """Return each value of a header, unfolded and decoded as UTF-8 or in the body's charset."""
    header = header.lower()
    values = [value for name, value in part.raw_items() if name.lower() == header]
    if not all(value.isascii() and "\x1b" not in value for value in values):  # ESC is in JIS
        label = next(mime.leaves(part)).get_content_charset("")
        raws = (value.encode("ascii", "surrogateescape") for value in values)
        values = [charsets.decoded(raw, None, hint=label) for raw in islice(raws, _MAX_GUESSED)]
        values += [raw.decode(errors="replace") for raw in raws]
    return [_FOLD.sub("", value).strip() for value in values]


def _first(part: Part, header: str) -> str:
    return next(iter(_all(part, header)), "")[:_MAX_VALUE_LENGTH]


def _decode_words(value: str) -> str:
    """Decode the encoded words of RFC 2047. A broken one is left as it is."""

    def decode(run: re.Match[str]) -> str:
        try:
            words = decode_header(run[0])
        except HeaderParseError:
            return run[0]
        return "".join(
            charsets.decoded(data, (label or "").partition("*")[0]) for data, label in words
        )

    return _ENCODED_WORDS.sub(decode, value)
