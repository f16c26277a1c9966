"""The outbox: mail is stored first, with its final bytes, and delivered afterwards."""

from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import aliased

from protege import signals
from protege.base import addresses
from protege.base.text import one_line, storable
from protege.core import trust, unanswered
from protege.core.trust import Principal
from protege.db.lease import Claim, Lease
from protege.db.queues import Queue, claim_at_once, wake_after_commit
from protege.db.statements import execute, fast_insert, update_now
from protege.db.transactions import emit_after_commit, session
from protege.errors import InvalidInput
from protege.mail.attachments import store_files
from protege.mail.outbound import compose, dkim, letter, quoting
from protege.mail.outbound.addressing import Draft, ResolvedHeaders
from protege.mail.parsing import fingerprint, markdown, thread_index
from protege.mail.threads import store
from protege.models import PersonaRecord, Run, Thread, now
from protege.models.message import (
    Delivery,
    DeliveryState,
    Direction,
    Message,
    Origin,
    OutboxEntry,
    Route,
)

RETRY_WINDOW = timedelta(days=3)

# A thread's mail leaves in order, but does not wait for an earlier mail that is being retried.
_earlier = aliased(OutboxEntry)
_is_behind_another = exists().where(
    _earlier.thread_id == OutboxEntry.thread_id,
    _earlier.id < OutboxEntry.id,
    _earlier.due_at.is_not(None),
    _earlier.failing_since.is_(None),
)
_NEXT_MAIL = Claim.of_longest_due(OutboxEntry, ~_is_behind_another)
_NEXT_NEW_MAIL = Claim.of_longest_due(
    OutboxEntry, ~_is_behind_another, OutboxEntry.failing_since.is_(None)
)
_HAS_UNSENT = select(
    exists().where(OutboxEntry.thread_id == bindparam("thread_id"), OutboxEntry.due_at.is_not(None))
)
_DUPLICATE = select(Message.id).filter_by(
    persona_id=bindparam("persona_id"), fingerprint=bindparam("fingerprint")
)


@dataclass(frozen=True)
class Attempt:
    """The result of one delivery attempt, for one recipient."""

    state: DeliveryState
    detail: str = ""
    wait_seconds: float = 0  # the minimum wait before the next attempt


def enqueue(
    draft: Draft,
    headers: ResolvedHeaders,
    thread: Thread,
    principal: Principal,
    answering: Message,
    run: Run | None,
) -> Message:
    """Store an outbound message with its signed bytes, and schedule its delivery."""
    persona, attachments = thread.persona, store_files(draft.attachments)
    message = _new_message(draft, headers, persona, run)
    message.attachments = attachments
    first_id = next(iter(message.references), message.mail_id)
    message.thread_index = headers.thread_index or thread_index.new_conversation(str(first_id))
    principal.assign_to(message, cause=answering)
    trust.pass_on_internal_text(run, message, headers.outsiders)
    written = _write_letter(message, draft, headers, persona)
    raw = dkim.signed(compose.compose(message, written, draft.contents), persona.address)
    message.to, message.cc = headers.to, headers.cc
    if run:
        _refuse_repeat(message, run)
    store.add_outbound(message, thread, attachments)
    for delivery in message.deliveries:
        if delivery.route is Route.CONSOLE:
            record_attempt(message, delivery, Attempt(DeliveryState.SENT, "Kept in the console."))
    entry = OutboxEntry(message_id=message.id, thread_id=thread.id, raw=raw)
    if any(delivery.state.is_open for delivery in message.deliveries):
        entry.due_at = now()
        is_first = not execute(_HAS_UNSENT, thread_id=thread.id).scalar()
        if not (is_first and claim_at_once(entry, Queue.OUTBOX)):
            wake_after_commit(Queue.OUTBOX)
    fast_insert(entry)
    return message


def preview(draft: Draft, headers: ResolvedHeaders, run: Run) -> letter.Letter:
    """Return the letter that `enqueue` would write for a run's draft. Nothing is stored."""
    message = _new_message(draft, headers, run.persona, run)
    return _write_letter(message, draft, headers, run.persona)


def new_message_id(sender: str) -> str:
    return f"<{uuid4().hex}@{addresses.domain(sender)}>"


def claim(*, may_retry: bool, not_from: list[str]) -> Lease | None:
    if not_from:
        is_theirs = Message.from_address.in_(not_from)
        waits = exists().where(Message.id == OutboxEntry.message_id, is_theirs)
        is_new = [] if may_retry else [OutboxEntry.failing_since.is_(None)]
        return Claim.of_longest_due(OutboxEntry, ~_is_behind_another, ~waits, *is_new).claim()
    return (_NEXT_MAIL if may_retry else _NEXT_NEW_MAIL).claim()


def cancel_waiting(thread: Thread, address: str, why: str) -> None:
    """Cancel the persona's unsent mail to someone on a locked thread, unless it is leaving now."""
    is_for_them = Message.deliveries.any(Delivery.address == address)
    is_free = OutboxEntry.lease.is_(None) | (OutboxEntry.due_at <= now())
    waiting = (
        select(OutboxEntry)
        .join(OutboxEntry.message)
        .where(OutboxEntry.thread_id == thread.id, OutboxEntry.due_at.is_not(None), is_free)
        .where(Message.origin == Origin.PERSONA, is_for_them)
        .with_for_update(of=OutboxEntry)
    )
    for entry in session().scalars(waiting).all():
        for delivery in entry.message.deliveries:
            if delivery.state.is_open:
                update_now(delivery, state=DeliveryState.CANCELLED, detail=why)
                unanswered.reopen_undelivered(entry.message, delivery.address)
        update_now(entry, lease=None, due_at=None, failing_since=None)


def record_attempt(message: Message, delivery: Delivery, attempt: Attempt) -> None:
    update_now(
        delivery,
        state=attempt.state,
        detail=one_line(attempt.detail),
        attempts=delivery.attempts + 1,
        attempted_at=now(),
        # An operator who dismissed the delay still needs to see the failure.
        **({"dismissed": False} if attempt.state is DeliveryState.FAILED else {}),
    )
    event = signals.DeliveryEvent(
        message_id=message.id,
        thread_id=message.thread_id,
        address=delivery.address,
        state=delivery.state,
        detail=delivery.detail,
    )
    emit_after_commit(signals.delivery_attempted, event)


def commit_attempts(entry: OutboxEntry, lease: Lease, attempts: dict[Delivery, Attempt]) -> None:
    """Commit each recipient's result, and schedule a retry for those that are still open."""
    waits = [attempt.wait_seconds for attempt in attempts.values() if attempt.state.is_open]
    due_at = entry.back_off(retry_window=RETRY_WINDOW, at_least=min(waits)) if waits else None
    for delivery, attempt in attempts.items():
        if attempt.state.is_open and due_at is None:
            gave_up = f"Gave up after {RETRY_WINDOW.days} days. {attempt.detail}"
            attempt = Attempt(DeliveryState.FAILED, gave_up)
        record_attempt(entry.message, delivery, attempt)
    lease.release_and_commit(due_at=due_at)


def _new_message(
    draft: Draft, headers: ResolvedHeaders, persona: PersonaRecord, run: Run | None
) -> Message:
    return Message(
        sent_by_run_id=run.id if run else None,
        direction=Direction.OUTBOUND,
        origin=Origin.PERSONA if run else Origin.OPERATOR,
        mail_id=new_message_id(persona.address),
        references=headers.references,
        hops=headers.hops,
        from_address=persona.address,
        from_name=draft.signed_as or persona.name,
        to=_without_console(headers.to, headers),
        cc=_without_console(headers.cc, headers),
        date=now(),
        subject=headers.subject,
        text=storable(draft.body),
        own_note=None if headers.thread else storable(draft.own_note) or None,
        deliveries=[
            Delivery(address=address, route=route, state=DeliveryState.PENDING)
            for address, route in headers.routes.items()
        ],
    )


def _write_letter(
    message: Message, draft: Draft, headers: ResolvedHeaders, persona: PersonaRecord
) -> letter.Letter:
    """Write the mail's two parts, and record on the message what they add to its text."""
    if Route.RELAY in headers.routes.values():
        signature = markdown.escaped(draft.signed_as) or persona.signature
        message.signature = letter.signature_for(message.text, signature)
    parent = headers.parent
    quoted = parent if parent and quoting.may_quote(parent, headers.routes) else None
    written = letter.write(message, quoted)
    message.quoted_id, message.layout_text = quoted.id if quoted else None, written.layout_text
    return written


def _without_console(recipients: list[str], headers: ResolvedHeaders) -> list[str]:
    """Leave the console address out of the headers, since nobody outside can write to it."""
    if not headers.audience:
        return recipients
    return [one for one in recipients if headers.routes[one] is not Route.CONSOLE]


def _refuse_repeat(message: Message, run: Run) -> None:
    """Refuse a mail that this run has already sent, as a model may repeat a call."""
    message.fingerprint = fingerprint(
        f"run {run.id}",
        message.subject,
        message.text,
        *sorted([*message.to, *message.cc]),
        *(attachment.digest for attachment in message.attachments),
    )
    if execute(_DUPLICATE, persona_id=run.persona_id, fingerprint=message.fingerprint).first():
        raise InvalidInput("You have sent this mail already. It was not sent again.", field="body")
