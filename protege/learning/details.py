"""Removes a customer's details from text, and points out what may still be one."""

import re
from collections.abc import Iterator

from protege.base import addresses
from protege.learning.wording import MAX_READ, SIGN_OFF
from protege.models import Message

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+")
_LINK = re.compile(
    r"(?:https?://|www\.)[^\s<>()\[\]\"]*[^\s<>()\[\]\".,;:!?']"
    r"|(?<![\w@.-])(?:[a-z0-9-]{2,63}\.){1,4}[a-z]{2,12}\b(?![\w.+-]*@)(?:/[\w/%-]*)?",
)
_PHONE = re.compile(r"(?<![\w$€£.,-])(?!\d{4}-\d\d-\d\d)\+?\(?\d(?:[ .()-]{0,2}\d){6,18}(?!\w)")
_STREET = re.compile(
    r"\b\d{1,5}[A-Za-z]?,? (?:[A-Z][\w'-]+ ){1,3}(?i:street|st|road|rd|avenue|ave|lane|ln|drive|dr"
    r"|boulevard|blvd|way|close|court|place|square|terrace)\b"
    r"|\b[A-ZÄÖÜ][\w-]+(?:straße|strasse|str\.|weg|platz|gasse|straat) \d{1,4}[a-z]?\b"
    r"|\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b"
)
_REFERENCE = re.compile(
    r"(?<![\w/=-])(?:[A-Z]{2,6}-?\d{4,}[A-Z\d-]*|#\d{3,})\b"
    r"|(?i:(?P<noun>\b(?:order|invoice|account|booking|ticket|tracking|reference)"
    r"(?: (?:number|no\.?|id))?(?: is|:)? #?)(?=[\w-]*\d{3})[\w-]{4,})"
)
_LONG_NUMBER = re.compile(r"(?<![\w$€£.,/-])[A-Za-z-]{0,8}\d{5,}[\w-]*")
_INTRODUCED = re.compile(r"\b(?:[Mm]y name is|[Tt]his is) ([A-Z]\w+(?: [A-Z]\w+)?)")
_GREETED = re.compile(r"\A\s*(?:Hi|Hello|Hey|Dear) ((?:[A-Z][\w.'-]* ?){1,3})[,!\n]")
_PLACEHOLDER = re.compile(r"\[(?:name|email address|phone number|address|number)\](?!\()")
_NO_NAME = {
    *("the", "and", "team", "support", "service", "sales", "billing", "info", "admin", "office"),
    *("customer", "contact", "hello", "mail", "orders", "shop", "there", "all", "sent", "from"),
}


class Details:
    """What identifies the writer of one mail.

    An address or a phone number that only the answer has may be the company's own, so it stays,
    and `doubts` names it.
    """

    def __init__(self, mail: Message, answer: str = "") -> None:
        self._asked = f"{mail.subject}\n{mail.text[: 4 * MAX_READ]}"
        self._answer = answer
        self._names = _names(mail, answer)
        ours = set(mail.persona.addresses)
        written = map(addresses.mailbox, _EMAIL.findall(self._asked.lower()))
        self._emails = {*mail.people, *written} - ours
        self._phones = set(map(_last_digits, _PHONE.findall(self._asked)))
        self._streets = set(_STREET.findall(self._asked))
        references = (
            one[0].removeprefix(one["noun"] or "") for one in _REFERENCE.finditer(self._asked)
        )
        self._numbers = {*references, *_LONG_NUMBER.findall(self._asked)}

    def removed_from(self, text: str) -> str:
        """Return the text with a placeholder, such as "[name]", for each of the details."""

        def email(found: re.Match[str]) -> str:
            is_theirs = addresses.mailbox(found[0].lower()) in self._emails
            return "[email address]" if is_theirs else found[0]

        def phone(found: re.Match[str]) -> str:
            return "[phone number]" if _last_digits(found[0]) in self._phones else found[0]

        text = _EMAIL.sub(email, text)
        text = _REFERENCE.sub(lambda found: f"{found['noun'] or ''}[number]", text)
        text = _PHONE.sub(phone, text)
        text = _replaced(text, self._streets, "[address]", re.IGNORECASE)
        text = _replaced(text, self._numbers, "[number]", re.IGNORECASE)
        # Case matters for a single name, because "Will" and "Rose" are also words.
        text = _replaced(text, {one for one in self._names if " " in one}, "[name]", re.IGNORECASE)
        return _replaced(text, self._names, "[name]", re.NOFLAG)

    def doubts(self, text: str) -> list[str]:
        """Return a sentence for each part of a proposed text that an admin should check."""
        return list(dict.fromkeys(self._doubts(text)))[:20]

    def _doubts(self, text: str) -> Iterator[str]:
        for placeholder in _PLACEHOLDER.findall(text):
            yield f"{placeholder} stands for a detail that was removed. Reword that sentence."
        for link in _LINK.findall(text):
            if link not in _LINK.findall(self._answer):
                is_theirs = link.split("//")[-1].casefold() in self._asked.casefold()
                where = "is only in the customer's mail" if is_theirs else "is not in the answer"
                yield f"The link {link} {where}. Remove it unless you trust it."
        for pattern in (_EMAIL, _PHONE, _STREET, _LONG_NUMBER):
            for found in pattern.findall(text):
                yield f"Check that {found} belongs to your company, and not to a customer."
        words = set(re.findall(r"\w+", text.casefold()))
        for name in sorted(self._names):
            if name.casefold() in words:
                yield f"“{name}” may be the customer's name."


def _names(mail: Message, answer: str) -> set[str]:
    text = mail.text[: 4 * MAX_READ].replace("\r", "")
    written = [*_INTRODUCED.findall(text), *_GREETED.findall(answer), mail.sender_name[:80]]
    if ending := next(filter(re.Match.start, SIGN_OFF.finditer(text)), None):
        signed = ending["name"] or text[ending.end() :].strip().partition("\n")[0]
        written += [signed] if len(signed.split()) <= 3 else []
    if "." in (local := mail.sender.partition("@")[0]):
        written.append(local.replace(".", " "))
    words = (word for one in written for word in re.findall(r"[^\W\d_]{2,}", one))
    parts = {word for word in words if word.casefold() not in _NO_NAME}
    whole = {one.strip() for one in written if " " in one.strip() and parts & set(one.split())}
    return whole | {form for one in parts for form in (one[0].upper() + one[1:], one.title())}


def _last_digits(phone: str) -> str:
    """Return the part of a phone number that is the same with and without a country code."""
    return re.sub(r"\D", "", phone)[-7:]


def _replaced(text: str, details: set[str], placeholder: str, flags: re.RegexFlag) -> str:
    if not details:
        return text
    longest_first = "|".join(map(re.escape, sorted(details, key=len, reverse=True)))
    # Chinese and Japanese put no space around a name, so only a Latin letter continues a word.
    alone = rf"(?<![A-Za-zÀ-ž\d])(?:{longest_first})(?![A-Za-zÀ-ž\d])"
    return re.sub(alone, placeholder, text, flags=flags)
