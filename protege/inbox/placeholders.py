"""Checks and fills the placeholders in a saved reply, such as {first_name}."""

import re

from protege.base.text import one_line
from protege.errors import InvalidInput
from protege.inbox.customer_name import Name

# One pair of braces or two, with an optional fallback after a bar. Quotes, colons and semicolons
# are ruled out of the name, so that JSON and CSS stay as they are.
_BRACES = (
    r"(?<![\\{])\{\{?(?P<name>[^{}|\n\"':;]{1,80})(?:\|(?P<fallback>[^{}\n]{0,80}))?\}\}?(?!\})"
)
_PLACEHOLDER = re.compile(_BRACES)
_BROKEN = re.compile(
    r"(?<![\\{])\{+ *(?:first|my|full)?[ _-]?name\b|(?<![{\w])(?:first|my)[_-]?name *\}",
    re.IGNORECASE,
)
_CHOICES = "Use {first_name}, {name} or {my_name}."

# A name that is not known leaves a gap, which is then closed. Stored text never holds a NUL.
_GAP = "\0"
_DEAR = re.compile(r"^Dear *\0(?: *\0)*", re.MULTILINE)
_OPENING_GAP = re.compile(r"^\0[\0,:! ]*(.?)", re.MULTILINE)
_INNER_GAP = re.compile(r",? ?(\*{0,2})\0\1")


def check(text: str, *, field: str) -> None:
    """Raise `InvalidInput` if the text has a placeholder that could not be filled."""
    for found in _PLACEHOLDER.finditer(text):
        if found["name"].strip() and _key(found) not in _values(Name(), ""):
            raise InvalidInput(
                f"{one_line(found[0], 60)} is not a placeholder. {_CHOICES} "
                "To keep braces as text, put a backslash before the first one.",
                field=field,
            )
    if broken := _BROKEN.search(_PLACEHOLDER.sub(" ", text)):
        raise InvalidInput(
            f'The braces around "{broken[0].strip("{} ")}" do not match. {_CHOICES}', field=field
        )


def fill(text: str, *, customer: Name, my_name: str) -> str:
    """Fill in the names. Without one, "Hi {first_name}," becomes "Hi,"."""
    values = _values(customer, my_name)

    def value_of(found: re.Match[str]) -> str:
        return values.get(_key(found), found[0]) or (found["fallback"] or "").strip() or _GAP

    filled = _DEAR.sub("Hello", _PLACEHOLDER.sub(value_of, text))
    filled = _OPENING_GAP.sub(lambda found: found[1].upper(), filled)
    return _INNER_GAP.sub("", filled).replace("\\{", "{")


def _values(customer: Name, my_name: str) -> dict[str, str]:
    full = dict.fromkeys(["name", "fullname", "customername"], customer.full)
    return {"firstname": customer.first, "myname": my_name, **full}


def _key(found: re.Match[str]) -> str:
    """Return a placeholder's name without its case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", found["name"]).lower()
