"""Works out a draft's recipients, the route to each, its subject and its thread."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from email.utils import getaddresses

from sqlalchemy import select
from sqlalchemy.orm import defer

from protege.base import addresses, state
from protege.base.text import one_line
from protege.core import visibility
from protege.core.trust import Principal
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.mail import routing
from protege.mail.attachments import AnyFile
from protege.mail.parsing import subjects
from protege.mail.threads import store
from protege.models import Message, Origin, Route, Thread

MAX_RECIPIENTS = 100
_MAX_REFERENCES = 50


@dataclass(frozen=True, kw_only=True)
class Draft:
    body: str
    to: Sequence[str] = ()
    cc: Sequence[str] = ()
    reply_all: bool = False
    pass_back: bool = False  # to whoever asked, on the thread that this one was opened from
    subject: str | None = None
    own_note: str = ""
    signed_as: str = ""  # an operator's name, in place of the persona's name and signature
    attachments: Sequence[AnyFile] = ()
    contents: Mapping[str, bytes] | None = None  # by digest, of files that were read beforehand


@dataclass(frozen=True, kw_only=True)
class ResolvedHeaders:
    to: list[str]
    cc: list[str]
    routes: dict[str, Route]
    audience: list[str]  # the recipients who decide which thread it is on
    parent: Message | None  # the mail that it replies to
    thread: Thread | None  # None if the mail opens a new thread
    subject: str
    references: list[str]
    thread_index: str | None
    hops: int
    asker: str | None  # the recipient of `pass_back`, whose address the run may not see

    @property
    def outsiders(self) -> list[str]:
        """The recipients who are neither personas nor the console."""
        return [one for one, route in self.routes.items() if route is Route.RELAY]

    def passes_between_outsiders(self, writer: Principal) -> bool:
        """Return whether this passes one outside sender's answer back to a different one."""
        is_outside = self.asker is not None and self.routes[self.asker] is Route.RELAY
        return is_outside and not writer.is_on_behalf_of(self.asker)


def resolve_headers(draft: Draft, answering: Message) -> ResolvedHeaders:
    asker = _asker(answering.thread) if draft.pass_back else None
    to, cc = _recipients(draft, answering, asker)
    routes = _routes([*to, *cc])
    # The console is on every thread, so it never decides which thread a mail belongs to.
    audience = [one for one in to if routes[one] is not Route.CONSOLE]
    audience = audience or [one for one in cc if routes[one] is not Route.CONSOLE]
    if asker and not audience:  # the app or an operator asked
        parent = store.first_message(list(answering.thread.lineage())[-1])
    else:
        parent = _replied_to(set(audience), answering)
    has_a_colleague = Route.PERSONA in routes.values()
    outsiders = [one for one in routes if routes[one] is Route.RELAY]
    if parent is None:
        subject = _new_subject(draft, answering)
    elif visibility.may_reuse_subject(
        answering, parent, outsiders, has_a_colleague=has_a_colleague
    ):
        subject = subjects.of_reply(parent.subject)
    else:
        subject = subjects.of_reply(answering.subject)
    # New mail between personas counts as a hop too, or else a ring of three would never stop.
    adds_a_hop = parent or has_a_colleague
    return ResolvedHeaders(
        to=to,
        cc=cc,
        routes=routes,
        audience=audience,
        parent=parent,
        thread=parent.thread if parent else None,
        subject=subject,
        references=_references(parent) if parent else [],
        thread_index=parent.thread_index if parent else None,
        hops=answering.hops + 1 if adds_a_hop else 1,
        asker=asker,
    )


def _asker(thread: Thread) -> str:
    """Return the address that the persona was working for when it opened this linked thread."""
    if thread.parent_id is None:
        raise InvalidInput(
            "This thread was not opened from another, so there is nobody to pass it back to. "
            "Leave out `pass_back`.",
            field="pass_back",
        )
    first, opening = list(thread.lineage())[-1], store.first_message(thread)
    if routing.owned([first.contact]):
        return first.contact
    if opening and opening.correspondent and opening.correspondent not in opening.to:
        return opening.correspondent
    return state.current().settings.console_address


def _recipients(draft: Draft, answering: Message, asker: str | None) -> tuple[list[str], list[str]]:
    to, cc = parse_addresses(draft.to, "to"), parse_addresses(draft.cc, "cc")
    if asker and (to or cc or draft.reply_all):
        remedy = "Leave out `to`, `cc` and `reply_all`, or `pass_back`."
        raise InvalidInput(f"Mail that is passed back goes to one reader. {remedy}", field="to")
    if asker:
        return [asker], []
    if draft.reply_all or not to:
        to = [*answering.answer_to, *to]
    if draft.reply_all:
        cc += [*answering.to, *answering.cc]

    own = answering.persona.addresses
    to = [one for one in dict.fromkeys(to) if addresses.mailbox(one) not in own]
    cc = [one for one in dict.fromkeys(cc) if addresses.mailbox(one) not in own and one not in to]
    if not to:
        raise InvalidInput(f"{own[0]} cannot write to itself.", field="to")
    if len(to) + len(cc) > MAX_RECIPIENTS:
        raise InvalidInput(f"A mail can have at most {MAX_RECIPIENTS} recipients.", field="to")
    return to, cc


def parse_addresses(entries: Iterable[str], field: str) -> list[str]:
    """Return the addresses in the entries. An entry may list several, with commas or semicolons."""
    found: list[str] = []
    for entry in filter(str.strip, [entries] if isinstance(entries, str) else entries):
        listed = [entry] if addresses.parse(entry) else _split(entry)
        valid = list(filter(None, map(addresses.parse, listed)))
        if len(valid) < len(listed):
            raise InvalidInput(f"“{one_line(entry, 300)}” is not an email address.", field=field)
        found += valid
    return found


def _split(entry: str) -> list[str]:
    pieces = [address for _, address in getaddresses([entry.replace(";", ",").strip(", ")])]
    # The standard library would join the words of “maya at shop@example.com” into an address.
    # It would also take “Bcc: leo@example.com”, on a line of its own, for one more recipient.
    is_a_list = len(pieces) > 1 and entry.isprintable() and all(one in entry for one in pieces)
    return pieces if is_a_list else [entry]


def _routes(recipients: list[str]) -> dict[str, Route]:
    console, personas = state.current().settings.console_address, routing.owned(recipients)
    routes = {one: Route.PERSONA if one in personas else Route.RELAY for one in recipients}
    return routes | {one: Route.CONSOLE for one in recipients if addresses.mailbox(one) == console}


def _replied_to(audience: set[str], answering: Message) -> Message | None:
    """Return the message that this mail replies to, or None if its recipients are new."""
    if not audience or audience & {*answering.answer_to}:
        return answering
    boxes = set(map(addresses.mailbox, audience))
    # A persona that has asked a colleague goes back to its customer on the customer's thread.
    thread = next((t for t in answering.thread.lineage() if boxes & store.participants(t)), None)
    if thread is None:
        return None
    newest_first = (
        select(Message)
        .where(Message.thread_id == thread.id, Message.is_conversation())
        .order_by(Message.id.desc())
        .options(defer(Message.text))
    )
    seen = [one for one in session().scalars(newest_first) if boxes & one.people]
    # Prefer a mail that they wrote, since ours may never have reached them.
    theirs = [one for one in seen if addresses.mailbox(one.sender) in boxes]
    return next(iter(theirs or seen), None)


def _new_subject(draft: Draft, answering: Message) -> str:
    if subject := one_line(draft.subject or ""):
        return subject
    is_in_app = answering.thread.contact == state.current().settings.console_address
    if answering.origin is Origin.OPERATOR and is_in_app:
        raise InvalidInput(
            "This conversation's subject is for operators only. Give the mail its own `subject`.",
            field="subject",
        )
    return answering.subject or f"A message from {answering.persona.name}"


def _references(parent: Message) -> list[str]:
    ids = list(dict.fromkeys(filter(None, [*parent.references, parent.mail_id])))
    return ids[:1] + ids[1:][1 - _MAX_REFERENCES :]
