"""Stores messages on their threads, and keeps track of each thread's participants."""

from collections.abc import Container, Sequence

from sqlalchemy import Insert, bindparam, select
from sqlalchemy.orm import defer

from protege.base import addresses, state
from protege.base.text import one_line
from protege.core import staff, trust
from protege.core.trust import Principal
from protege.db.statements import Upsert, execute, fast_insert, update_now, upsert
from protege.db.transactions import begin_write, lock, session
from protege.errors import UnknownPersona
from protege.mail import routing
from protege.mail.attachments import files_on_thread
from protege.mail.threads import quotes
from protege.models import Participant, PersonaRecord, Reference, Run, Thread, now
from protege.models.message import Attachment, Direction, Message, NoRunReason, Origin, Route

_PERSONA_EXISTS = select(PersonaRecord.id).filter_by(id=bindparam("persona_id"))


def add_inbound(
    message: Message, thread: Thread, attachments: Sequence[Attachment], vouched: Sequence[str]
) -> None:
    """Store incoming mail, and add its sender to the thread.

    The addresses in the headers named by `vouched` ("to", "cc") are added too.
    """
    message.new_text = quotes.without_history(message, thread)
    _add_incoming(message, thread, attachments)
    copied = {"to": message.to, "cc": message.cc}
    people = [message.sender, *(one for header in vouched for one in copied.get(header, ()))]
    personas = routing.owned(people)
    ours = personas.keys() | _copied_staff(people[1:], personas, thread)
    _add_participants(thread, {one: one not in ours for one in people}, written_to=False)


def add_outbound(message: Message, thread: Thread, attachments: Sequence[Attachment]) -> None:
    _add_to_conversation(message, thread, attachments)
    people = {one.address: one.route is Route.RELAY for one in message.deliveries}
    if message.origin is Origin.STAFF:
        people |= dict.fromkeys(staff.among(people), False)
    _add_participants(thread, people, written_to=True)


def add_brief(
    persona: PersonaRecord,
    *,
    origin: Origin,
    principal: Principal,
    subject: str,
    body: str,
    attachments: Sequence[Attachment] = (),
    fingerprint: str | None = None,
    thread: Thread | None = None,
    cause: Run | None = None,
    recipients: list[str] | None = None,
) -> Message:
    """Store a message from the host itself. Its sender is the console address.

    `cause` is the run whose tool wrote it, if any. The persona may write to `recipients`, which
    default to the addresses in the text.
    """
    console, subject = state.current().settings.console_address, one_line(subject)
    message = Message(
        direction=Direction.INBOUND,
        origin=origin,
        fingerprint=fingerprint,
        hops=cause.message.hops + 1 if cause else 0,
        from_address=console,
        to=[persona.address],
        subject=subject,
        text=body,
    )
    principal = principal.inherit(cause)
    principal.assign_to(message, cause=cause.message if cause else None)
    trust.pass_on_internal_text(cause, message)
    if recipients is None:
        # An existing thread's subject may come from an outside sender, so it is not searched.
        words = body if thread else f"{subject}\n{body}"
        recipients = trust.given_recipients(message, words, cause)
    message.given_recipients = recipients or None
    thread = thread or Thread(persona=persona, subject=subject, contact=console)
    _add_incoming(message, thread, attachments)
    return message


def add_note(thread: Thread, *, body: str, attachments: Sequence[Attachment]) -> Message:
    """Store an operator's internal note. It has no recipients, and does not change the thread."""
    note = Message(
        direction=Direction.NOTE,
        origin=Origin.OPERATOR,
        from_address=state.current().settings.console_address,
        to=[],
        subject=thread.subject,
        text=body,
    )
    insert_message(note, thread, attachments)
    return note


def lock_and_find_duplicate(persona: PersonaRecord, fingerprint: str) -> Message | None:
    """Return the message with this fingerprint, and lock the fingerprint until the commit."""
    lock(fingerprint)
    same = select(Message).filter_by(persona_id=persona.id, fingerprint=fingerprint)
    return session().scalar(same)


def participants(thread: Thread) -> set[str]:
    """Return the addresses of the thread's participants, without plus-tags."""
    query = select(Participant.address).where(Participant.thread_id == thread.id)
    return set(session().scalars(query))


def first_message(thread: Thread) -> Message | None:
    """Return the first message of the thread's conversation."""
    said = select(Message).where(Message.thread_id == thread.id, Message.is_conversation())
    return session().scalar(said.order_by(Message.id).limit(1))


def reply_has_come(since: Message) -> bool:
    """Return whether this thread, or one opened from it, has a later reply that is no forgery."""
    linked = select(Thread.id).filter_by(id=since.thread_id).cte(recursive=True)
    linked = linked.union_all(select(Thread.id).where(Thread.parent_id == linked.c.id))
    later = select(Message).where(
        Message.thread_id.in_(select(linked.c.id)),
        Message.id > since.id,
        Message.direction == Direction.INBOUND,
        Message.origin.in_([Origin.OUTSIDE, Origin.PERSONA]),
        Message.is_conversation(),
    )
    replies = session().scalars(later.options(defer(Message.text))).all()
    return any(trust.may_cancel(reply, since) for reply in replies)


def set_thread_principal(message: Message, thread: Thread) -> None:
    """Copy the message's correspondent to the thread. An operator's Tell then acts for them."""
    if message.correspondent:
        thread.correspondent, thread.verification = message.correspondent, message.verification


def _add_incoming(message: Message, thread: Thread, attachments: Sequence[Attachment]) -> None:
    if thread.id is None or message.kept in (None, NoRunReason.TOO_MANY, NoRunReason.TAKEN_OVER):
        set_thread_principal(message, thread)
    _add_to_conversation(message, thread, attachments)


def _add_to_conversation(
    message: Message, thread: Thread, attachments: Sequence[Attachment]
) -> None:
    insert_message(message, thread, attachments)
    if ids := sorted(filter(None, {message.mail_id, message.thread_index, *message.references})):
        rows = [{"thread_id": thread.id, "mail_id": one} for one in ids]
        upsert(Reference, _ignore_conflict, rows)


def insert_message(message: Message, thread: Thread, attachments: Sequence[Attachment]) -> None:
    """Store a message on a thread, without adding participants or Message-IDs to match on."""
    begin_write()
    if thread.id and message.direction is not Direction.NOTE:
        update_now(thread, updated_at=now())
    # SQLite enforces no foreign keys, and would accept a thread whose persona is gone.
    if thread.id is None and not execute(_PERSONA_EXISTS, persona_id=thread.persona.id).scalar():
        raise UnknownPersona("The persona has just been deleted.", field="to")
    message.persona, message.thread = thread.persona, thread
    message.attachments = files_on_thread(thread, attachments)
    fast_insert(message)


def _add_participants(thread: Thread, is_outside: dict[str, bool], *, written_to: bool) -> None:
    ours = {*thread.persona.addresses, state.current().settings.console_address}
    boxes = {addresses.mailbox(one): outside for one, outside in is_outside.items()}
    same = {"thread_id": thread.id, "written_to": written_to}
    rows = [{"address": box, "is_outside": boxes[box], **same} for box in sorted({*boxes} - ours)]
    if rows:
        upsert(Participant, _mark_written_to if written_to else _ignore_conflict, rows)


def _copied_staff(copied: Sequence[str], personas: Container[str], thread: Thread) -> set[str]:
    """Return the staff whom a sender copied. As outsiders, they would split the thread."""
    return staff.among(one for one in copied if one not in personas and one != thread.contact)


def _ignore_conflict(insert: Upsert) -> Insert:
    return insert.on_conflict_do_nothing()


def _mark_written_to(insert: Upsert) -> Insert:
    return insert.on_conflict_do_update(
        index_elements=["thread_id", "address"], set_={"written_to": True}
    )
