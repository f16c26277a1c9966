"""The customer's name: as their mail gives it, and as a reply may greet them."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from email.parser import BytesHeaderParser

from sqlalchemy import LargeBinary, Select, func, select

from protege.base.text import one_line
from protege.db.indexes import Unindexed
from protege.db.transactions import session
from protege.mail.parsing import headers
from protege.models import Arrival, Message, Origin, Thread

_MAX_LENGTH = 80
_MAX_WORDS, _MAX_WORD_LENGTH = 6, 30
_HEADER_BYTES = 64 * 2**10

_ADDRESS = re.compile(r"\S+@\S+")
# As in "Maya Chen (she/her)", "[EXT] Maya Chen" and "Maya Chen | Acme".
_ASIDE = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\s(?:[-\u2013\u2014/@]|via|from|at)\s.*|\|.*")
_INITIALS = re.compile(r"(?:\w\.-?)+|[A-Z]")
_JOINERS = "-'\u2019\u00b7\u30fb\u200c"
_TITLES = {
    *("mr", "mrs", "ms", "miss", "mx", "dr", "doctor", "prof", "professor", "rev", "sir", "dame"),
    *("herr", "frau", "mme", "mlle", "sra", "dra", "dott", "ing", "dr.-ing", "capt"),
}
_SUFFIXES = {"jr", "sr", "ii", "iii", "iv", "phd", "ph.d", "md", "m.d", "mba", "esq", "cpa", "rn"}
_PARTICLES = {"van", "von", "de", "del", "della", "der", "di", "da", "dos", "du", "la", "le", "al"}
_NOT_A_PERSON = {
    *("the", "team", "support", "service", "sales", "billing", "accounts", "info", "admin"),
    *("office", "customer", "noreply", "no-reply", "inc", "ltd", "llc", "gmbh"),
}


@dataclass(frozen=True)
class Name:
    """A name that is safe to put in a mail. Both parts are empty if there is none."""

    first: str = ""
    full: str = ""


def as_written(thread: Thread) -> str:
    """Return the name on the customer's latest mail on this thread, or "" if it has none.

    The sender chose it, so it may be any text. Forged mail cannot rename a verified customer.
    """
    if (address := thread.correspondent) is None:
        return ""
    if (latest := session().execute(_latest_mail([thread.id])).first()) is None:
        return ""
    is_a_form = latest.from_address != address
    name = _of_visitor(latest.arrival_id, address) if is_a_form else latest.from_name
    return "" if _ADDRESS.fullmatch(name.strip()) else one_line(name, _MAX_LENGTH)


def of_each(threads: Iterable[Thread]) -> dict[int, str]:
    """Return the names of the threads' contacts, by thread id, with one query.

    A contact form's visitor gets none, because their name is only in the raw mail.
    """
    contacts = {one.id: one.contact for one in threads if one.contact == one.correspondent}
    return {
        mail.thread_id: for_greeting(one_line(mail.from_name, _MAX_LENGTH)).full
        for mail in session().execute(_latest_mail(contacts))
        if mail.from_address == contacts[mail.thread_id]
    }


def for_greeting(written: str) -> Name:
    """Read a person's name from a display name, such as "Chen, Maya" or "Dr. Maya Chen".

    Anything doubtful gives no name, because a greeting with none is better than a wrong one. Only
    letters and a name's punctuation get through, so the result cannot hold Markdown or a link.
    """
    plain = _ADDRESS.sub(" ", _ASIDE.sub(" ", written))
    plain = "".join(one for one in plain if not _is_decoration(one)).strip("' ")
    words = _in_spoken_order(plain)
    titles = []
    while words and _key(words[0]) in _TITLES:
        titles.append(words.pop(0))
    if not 0 < len(words) <= _MAX_WORDS or not all(map(_is_part_of_a_name, words)):
        return Name()
    if (whole := " ".join(words)).islower() or (whole.isupper() and len(whole) > 3):
        words = whole.title().split()
    elif len(words) > 1 and words[0].isupper() and len(words[0].replace(".", "")) > 3:
        words = [*words[1:], words[0].title()]  # "CHEN Maya" has the family name in capitals
    given = [word for word in words[:-1] if not _INITIALS.fullmatch(word)]
    if given and not (_key(given[0]) in _PARTICLES and given[0].islower()):
        return Name(given[0], " ".join(words))
    # "Dr. Chen" and "M. Chen" have no first name, so the whole name stands in for it.
    whole = " ".join([*titles, *words])
    return Name(whole, whole)


def _latest_mail(thread_ids: Collection[int]) -> Select[int, str, str, int | None]:
    """Select the heading of the customer's latest mail on each of the threads."""
    latest = select(func.max(Message.id)).where(
        Message.thread_id == Thread.id,
        Message.origin == Origin.OUTSIDE,
        Message.verification == Thread.verification,
        Unindexed(Message.correspondent) == Thread.correspondent,
    )
    on_each = select(latest.correlate(Thread).scalar_subquery()).where(Thread.id.in_(thread_ids))
    heading = select(Message.thread_id, Message.from_address, Message.from_name, Message.arrival_id)
    return heading.where(Message.id.in_(on_each))


def _of_visitor(arrival_id: int | None, address: str) -> str:
    """Return the name in Reply-To, where a contact form puts its visitor. From names the form."""
    start = func.substr(Arrival.raw, 1, _HEADER_BYTES, type_=LargeBinary)
    raw = session().scalar(select(start).where(Arrival.id == arrival_id))
    return headers.name_of(BytesHeaderParser().parsebytes(raw), "Reply-To", address) if raw else ""


def _in_spoken_order(name: str) -> list[str]:
    """Return a name's words without its suffixes, and with "Chen, Maya" turned round."""
    parts = [part.split() for part in name.split(",")]
    for words in parts:
        while words and _key(words[-1]) in _SUFFIXES and (len(words) > 1 or words is not parts[0]):
            words.pop()
    match [words for words in parts if words]:
        case [words]:
            return words
        # With more words before it, a comma may also start a firm's name or a job title.
        case [family, given] if len(family) == 1 or _key(family[0]) in _PARTICLES:
            return [*given, *family]
    return []


def _key(word: str) -> str:
    return word.lower().removesuffix(".")


def _is_decoration(character: str) -> bool:
    """Return whether a character is a quotation mark or part of an emoji."""
    return character in '"\u201c\u201d\u200d\ufe0f' or unicodedata.category(character) == "So"


def _is_part_of_a_name(word: str) -> bool:
    # A dot may only end a word or follow an initial. Mail programs would link "shop.example".
    letters = word.replace(".", "") if _INITIALS.fullmatch(word) else word.removesuffix(".")
    return (
        letters[:1].isalpha()
        and len(word) <= _MAX_WORD_LENGTH
        and _key(word) not in _NOT_A_PERSON
        and all(unicodedata.category(one)[0] in "LM" or one in _JOINERS for one in letters)
    )
