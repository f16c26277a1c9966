"""Stores mail that has passed the gates on its thread, and decides whether it starts a run."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import bindparam, func, select

from protege.base import addresses, state
from protege.base.text import one_line
from protege.core import thread_states, trust, unanswered
from protege.db.statements import execute
from protege.db.transactions import lock
from protege.mail.inbound import bounces, staff_answers
from protege.mail.inbound.received import Inbound
from protege.mail.parsing import headers
from protege.mail.threads import matching, store
from protege.models import Arrival, PersonaRecord, Thread, Verification, now
from protege.models.message import Attachment, Direction, Message, NoRunReason, Origin

_is_tagged = (
    (Message.correspondent >= bindparam("first_tagged"))
    & (Message.correspondent < bindparam("past_tagged"))
    & Message.correspondent.endswith(bindparam("at_domain"), escape="/")
)
_RECENT_RUNS = select(func.count()).where(
    (Message.correspondent == bindparam("sender")) | _is_tagged,
    Message.created_at > bindparam("since"),
    Message.origin == Origin.OUTSIDE,
    Message.kept.is_(None),
)
_RECENT_VERIFIED_RUNS = _RECENT_RUNS.where(Message.verification == Verification.VERIFIED)


def store_on_thread(
    inbound: Inbound, persona: PersonaRecord, arrival: Arrival, attachments: Sequence[Attachment]
) -> tuple[Message, bool]:
    """Store the mail on its thread. Return its message, and whether it has opened a new thread.

    If the message is to start no run, its `kept` says why.
    """
    matching.lock_message_ids(inbound.mail)
    mail, kept = inbound.mail, inbound.reason_for_no_run(persona)
    if kept is None and inbound.sent is None and _exceeds_hourly_limit(inbound):
        kept = NoRunReason.TOO_MANY
    message = _message_of(inbound, arrival, kept)
    if original := inbound.find_answered_mail(persona):
        store.insert_message(message, original.thread, attachments)  # its sender joins no thread
        if kept is NoRunReason.BOUNCE:
            bounces.mark_undelivered(original, mail)
        return message, False

    participant = matching.find(mail, persona, inbound.address, inbound.sender.verification)
    if participant:
        thread = participant.thread
        is_from_a_person = kept in (None, NoRunReason.TOO_MANY)
        if is_from_a_person and not thread_states.keep_if_spam(thread, message):
            thread_states.on_inbound(thread, message)
            thread_states.leave_to_people(thread, message)
    else:
        thread = Thread(persona=persona, subject=mail.subject, contact=inbound.address)
        staff_answers.take_over_if_split(message, thread)
    store.add_inbound(message, thread, attachments, inbound.sender.vouches_for)
    if message.kept is NoRunReason.TAKEN_OVER:
        staff_answers.close_if_answered(message)
    return message, participant is None


def _message_of(inbound: Inbound, arrival: Arrival, kept: NoRunReason | None) -> Message:
    """Build the message for a mail. It is not on a thread yet."""
    mail, sender, sent = inbound.mail, inbound.sender, inbound.sent
    from_address = mail.from_address or inbound.address
    message = Message(
        arrival=arrival,
        kept=kept,
        direction=Direction.INBOUND,
        origin=Origin.PERSONA if sent else Origin.OUTSIDE,
        fingerprint=mail.fingerprint,
        mail_id=mail.mail_id,
        references=mail.references,
        thread_index=mail.thread_index,
        hops=mail.hops,
        from_address=from_address,
        from_name=mail.from_name,
        to=mail.to,
        cc=[] if sender.disowns_cc else mail.cc,
        reply_to=[] if inbound.address == from_address else [inbound.address],
        date=mail.date,
        subject=mail.subject,
        text=mail.text,
        has_html=mail.has_html,
        forwarded_by=inbound.forwarded_by,
        instruction=inbound.instruction,
    )
    if message.reply_to:
        name = headers.name_of(mail.tree, "Reply-To", inbound.address)
        message.reply_to_name = one_line(name, 200)
    inbound.principal.assign_to(message, cause=sent)
    trust.pass_on_internal_text(sent, message)
    unanswered.open_on_arrival(message)
    return message


def _exceeds_hourly_limit(inbound: Inbound) -> bool:
    sender = addresses.mailbox(inbound.address)
    lock(f"runs of {sender}")
    local, _, domain = sender.rpartition("@")
    recent = execute(
        # Forged mail must not use up the allowance of a verified sender.
        _RECENT_VERIFIED_RUNS if inbound.sender.is_verified else _RECENT_RUNS,
        sender=sender,
        first_tagged=f"{local}+",
        past_tagged=f"{local},",
        at_domain=f"@{domain.replace('_', '/_')}",
        since=now() - timedelta(hours=1),
    )
    return bool(recent.scalar_one() >= state.current().settings.max_runs_per_sender_hour)
