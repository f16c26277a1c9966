"""Reads the marks by which front matter or a table's row says that it is internal or a draft.

A guess could publish the text, so a value that is neither yes nor no is refused.
"""

from collections.abc import Mapping

from protege.base.text import one_line
from protege.errors import InvalidInput

_INTERNAL = ("internal", "isinternal", "internalonly", "private", "visibility")
_DRAFT = ("draft", "isdraft")
NAMES = (*_INTERNAL, *_DRAFT, "published", "status", "state")

_YES = ("true", "yes", "y", "on", "1", "x", "wahr", "vrai", "ja", "oui", "sí")
_NO = ("false", "no", "n", "off", "0", "falsch", "faux", "nein", "non")
_STAFF_ONLY = ("internal", "private")
_UNPUBLISHED = ("draft", "unpublished", "notpublished", "archived")


def is_internal(values: Mapping[str, object], *, where: str) -> bool:
    return _any_is_yes(values, _INTERNAL, where)


def is_draft(values: Mapping[str, object], *, where: str) -> bool:
    # These three may hold other things, such as the date of publication.
    return (
        _any_is_yes(values, _DRAFT, where)
        or _word(values.get("published", "")) in _NO
        or any(_word(values.get(name, "")) in _UNPUBLISHED for name in ("status", "state"))
    )


def says_internal(name: str, value: str) -> bool:
    """Return whether a cell plainly says so, in a table whose columns may mean anything."""
    if name == "visibility":
        return _word(value) in _STAFF_ONLY
    return name in _INTERNAL and name != "private" and _word(value) in (*_YES, *_STAFF_ONLY)


def _any_is_yes(values: Mapping[str, object], names: tuple[str, ...], where: str) -> bool:
    words = {name: _word(values.get(name, "")) for name in names}
    for name, word in words.items():
        if word not in (*_YES, *_STAFF_ONLY, *_NO, "public", ""):
            choices = "internal or public" if name == "visibility" else "true or false"
            raise InvalidInput(f"{where} has “{one_line(word, 40)}” for {name}. Write {choices}.")
    return any(word in (*_YES, *_STAFF_ONLY) for word in words.values())


def _word(value: object) -> str:
    return str(value).strip().casefold()
