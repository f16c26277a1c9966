"""Records that staff have answered a customer themselves, and gives them the thread."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import func, select

from protege.core import staleness, thread_states, unanswered
from protege.core.trust import Principal
from protege.db.statements import update_now
from protege.db.transactions import session
from protege.mail import routing
from protege.mail.inbound.staff_mail import Answer
from protege.mail.outbound import outbox
from protege.mail.parsing import Mail, fingerprint
from protege.mail.threads import quotes, store
from protege.models import Approval, Arrival, PersonaRecord, RunState, Thread, Verification, cascade
from protege.models.message import (
    Attachment,
    Delivery,
    DeliveryState,
    Direction,
    Message,
    NoRunReason,
    Origin,
    Route,
)

_BY_THEM = "Sent from a mail program, and not by Protege."
_FLAGGED = (
    "The mailbox marks the mail of {date:%d %b at %H:%M} UTC as answered, so someone has replied "
    "from their own mail program. Their reply appears here only if Protege gets a copy."
)


def stored_id(mail: Mail, persona: PersonaRecord) -> int | None:
    """Return the id of the persona's copy of this mail. A Cc and the Sent folder both bring one."""
    if stored := store.lock_and_find_duplicate(persona, _fingerprint(mail)):
        return stored.id
    same = {"mail_id": mail.mail_id, "persona_id": persona.id, "direction": Direction.OUTBOUND}
    return session().scalar(select(Message.id).filter_by(**same).limit(1)) if mail.mail_id else None


def store_answer(
    mail: Mail,
    persona: PersonaRecord,
    answer: Answer,
    arrival: Arrival,
    attachments: Sequence[Attachment],
) -> Message:
    """Store staff's mail as an outbound message on the customer's thread, and take that over."""
    thread = answer.thread or Thread(persona=persona, subject=mail.subject, contact=answer.customer)
    is_handed_back = False
    if answer.thread:
        thread.lock_for_update()
        flagged_at = _remove_flag_note(mail, thread)
        is_handed_back = bool(flagged_at and mail.date <= flagged_at and not thread.taken_at)
        if not is_handed_back:
            outbox.cancel_waiting(thread, answer.customer, staleness.answered_by(mail.from_address))
    recipients = dict.fromkeys([*mail.to, *mail.cc])
    personas = routing.owned(recipients)
    message = Message(
        arrival=arrival,
        direction=Direction.OUTBOUND,
        origin=Origin.STAFF,
        operator=mail.from_address,
        fingerprint=_fingerprint(mail),
        mail_id=mail.mail_id,
        references=mail.references,
        thread_index=mail.thread_index,
        from_address=mail.from_address,
        from_name=mail.from_name,
        to=mail.to,
        cc=mail.cc,
        date=mail.date,
        subject=mail.subject,
        text=mail.text,
        has_html=mail.has_html,
        deliveries=[
            Delivery(address=one, route=Route.RELAY, state=DeliveryState.SENT, detail=_BY_THEM)
            for one in recipients
            if one not in personas
        ],
    )
    # It may quote the customer, so it is verified only if they are.
    is_known = answer.thread and Principal.of_operator(thread).is_on_behalf_of(answer.customer)
    verification = thread.verification if is_known else Verification.UNVERIFIED
    Principal(answer.customer, verification).assign_to(message)
    if answer.thread is None:
        store.set_thread_principal(message, thread)
    message.new_text = quotes.without_history(message, thread)
    store.add_outbound(message, thread, attachments)
    thread_states.unmark_as_spam(thread)  # first, so that this answers the mail that reopens
    unanswered.record_reply_by_operator(message, seen=_newest_seen(mail, thread))
    if not is_handed_back:
        _take_over(thread, by=mail.from_address)
    return message


def keep_as_answered(mail: Message, *, mailbox: str) -> None:
    """Start no run for new mail that staff have answered already, and give them its thread."""
    if mail.kept is None:
        update_now(mail, kept=NoRunReason.TAKEN_OVER)
        close_if_answered(mail)
    record_answered_flag(mail, mailbox=mailbox)


def record_answered_flag(mail: Message, *, mailbox: str) -> None:
    """Take a thread over because a mailbox marks one of its mails as answered.

    This acts once for each mail, and not at all if the thread has the answer itself.
    """
    thread, key = mail.thread, _flag_key(mail.id)
    thread.lock_for_update()
    if store.lock_and_find_duplicate(mail.persona, key) or _answer_to(mail):
        return
    note = store.add_note(thread, body=_FLAGGED.format(date=mail.date), attachments=())
    note.operator, note.fingerprint = mailbox, key
    outbox.cancel_waiting(thread, mail.sender, staleness.answered_by(mailbox))
    theirs = (one for one in unanswered.open_on(thread) if one.sender == mail.sender)
    unanswered.close([one for one in theirs if one.id <= mail.id])
    _take_over(thread, by=mailbox)


def take_over_if_split(mail: Message, new: Thread) -> None:
    """Give staff a new thread whose mail answers them, but may not join the thread that they have.

    That happens to an unverified customer once staff have copied another outsider.
    """
    if mail.kept or not mail.references:
        return
    answered = (
        select(Thread)
        .join(Message)
        .where(
            Message.mail_id.in_(mail.references),
            Message.origin == Origin.STAFF,
            Message.persona_id == new.persona.id,
            Message.deliveries.any(Delivery.address == new.contact),
            Thread.taken_at.is_not(None),
        )
    )
    if theirs := session().scalar(answered.limit(1)):
        thread_states.begin_taken_over(new, mail, by=theirs.taken_by)


def close_if_answered(mail: Message) -> None:
    """Close mail that has arrived after staff's answer to it, as a slow mailbox can make it."""
    if answer := _answer_to(mail):
        unanswered.record_reply_by_operator(answer, seen=mail.id)
        thread_states.on_staffs_answer(mail.thread, by=answer.from_address)


def _take_over(thread: Thread, *, by: str) -> None:
    """Take the thread over. Staff never saw its proposals, and may have done the same by hand."""
    thread_states.on_staffs_answer(thread, by=by)
    for approval in Approval.pending_on(thread):
        staleness.withdraw(approval, staleness.answered_by(by), RunState.STOPPED)


def _remove_flag_note(answer: Mail, thread: Thread) -> datetime | None:
    """Remove the note that stood in for this answer, if there is one, and return its time."""
    parent = select(Message.id).where(
        Message.thread_id == thread.id, Message.mail_id.in_(answer.references[-1:])
    )
    for mail_id in session().scalars(parent).all():
        if note := store.lock_and_find_duplicate(thread.persona, _flag_key(mail_id)):
            flagged_at = note.created_at
            cascade.erase(note)
            return flagged_at
    return None


def _flag_key(message_id: int) -> str:
    return fingerprint("answered", str(message_id))


def _answer_to(mail: Message) -> Message | None:
    by_staff = select(Message).filter_by(thread_id=mail.thread_id, origin=Origin.STAFF)
    return next((x for x in session().scalars(by_staff) if mail.mail_id in x.references), None)


def _newest_seen(mail: Mail, thread: Thread) -> int:
    """Return the id of the newest message that the writer had seen. Later mail stays open."""
    newest = select(func.max(Message.id)).where(
        Message.thread_id == thread.id, Message.direction == Direction.INBOUND
    )
    quoted = session().scalar(newest.where(Message.mail_id.in_(mail.references)))
    return quoted or session().scalar(newest.where(Message.created_at <= mail.date)) or 0


def _fingerprint(mail: Mail) -> str:
    # It differs from the mail's own, since an unverified copy may be stored as outside mail.
    return fingerprint("staff", mail.mail_id or mail.fingerprint)
