"""The customer's name: as their mail gives it, and as a reply may greet them."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import load_only

from protege.base.text import one_line
from protege.db.indexes import Unindexed
from protege.db.transactions import session
from protege.models import Message, Origin, Thread

_MAX_LENGTH = 80
_MAX_WORDS, _MAX_WORD_LENGTH = 6, 30

_NAMES_ONLY = load_only(
    *(Message.thread_id, Message.origin, Message.from_address, Message.from_name),
    *(Message.reply_to, Message.reply_to_name),
)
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
    name = _on_latest_mail([thread.id]).get(thread.id, "") if thread.correspondent else ""
    return "" if _ADDRESS.fullmatch(name.strip()) else one_line(name, _MAX_LENGTH)


def of_each(threads: Iterable[Thread]) -> dict[int, str]:
    """Return the names of the threads' contacts, by thread id, with one query."""
    names = _on_latest_mail([one.id for one in threads if one.contact == one.correspondent])
    return {key: for_greeting(one_line(name, _MAX_LENGTH)).full for key, name in names.items()}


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


def _on_latest_mail(thread_ids: Collection[int]) -> dict[int, str]:
    """Return the name on the customer's latest mail, by the id of its thread."""
    latest = select(func.max(Message.id)).where(
        Message.thread_id == Thread.id,
        Message.origin == Origin.OUTSIDE,
        Message.verification == Thread.verification,
        Unindexed(Message.correspondent) == Thread.correspondent,
    )
    on_each = select(latest.correlate(Thread).scalar_subquery()).where(Thread.id.in_(thread_ids))
    mails = select(Message).where(Message.id.in_(on_each)).options(_NAMES_ONLY)
    return {mail.thread_id: mail.sender_name for mail in session().scalars(mails)}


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
