"""What an operator can write on a thread: an instruction, a reply or a note.

Each function writes in the caller's transaction. Sending the same form twice raises `AlreadyFiled`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select

from protege import gateway
from protege.base import addresses, state
from protege.base.text import one_line, storable
from protege.core import thread_states, unanswered
from protege.core.trust import Principal
from protege.db.indexes import Unindexed
from protege.db.transactions import session
from protege.errors import InvalidInput, ProtegeError
from protege.inbox import mentions, takeover
from protege.learning import drafts
from protege.mail.attachments import Given, files_from_app, store_files
from protege.mail.outbound.addressing import Draft
from protege.mail.parsing import fingerprint
from protege.mail.threads import store
from protege.models import (
    Approval,
    ApprovalState,
    Attachment,
    Delivery,
    Message,
    Origin,
    PersonaRecord,
    Route,
    Run,
    Step,
    StepState,
    Thread,
)
from protege.models.message import DeliveryState
from protege.models.run import UNFINISHED

_MAX_BORROWED_SUBJECT_LENGTH = 80
MAX_NAME_LENGTH = 100


@dataclass(frozen=True, kw_only=True)
class Writing:
    operator: str
    body: str
    attachments: Sequence[Given] = ()
    key: str  # unique to each rendering of the form
    withdraws: int = 0  # proposals up to this id are withdrawn


@dataclass(frozen=True)
class Readers:
    """The recipients of a reply, and who else was on the mail that it follows."""

    follows: Message
    to: list[str]
    others: list[str]


class AlreadyFiled(ProtegeError):
    def __init__(self, message: Message) -> None:
        super().__init__(f"This was filed before, as message {message.id}.")
        self.thread_id, self.message_id = message.thread_id, message.id


def start(persona: PersonaRecord, writing: Writing, *, subject: str = "") -> Message:
    """Start a thread with an instruction. The subject defaults to the body's first line."""
    first_line = writing.body.strip().partition("\n")[0]
    subject = one_line(subject) or one_line(first_line, _MAX_BORROWED_SUBJECT_LENGTH)
    return _instruct(persona, writing, subject, None)


def tell(thread: Thread, writing: Writing) -> Message:
    """Give the persona an instruction, which starts a run. It is never mailed."""
    return _instruct(thread.persona, writing, thread.subject, thread)


def reply(
    thread: Thread,
    writing: Writing,
    *,
    to: Sequence[str],
    cc: Sequence[str] = (),
    seen: int,
    drawn: int | None = None,
    seen_approval: int = 0,
    take_over: bool = True,
    signed_as: str = "",
) -> Message:
    """Mail the operator's own words from the persona's address.

    `to` and `cc` are the recipients that the form showed, and `seen` is the id of the newest
    message on the page. If new mail has made any of them out of date, nothing is sent.
    `drawn` is what `seen` was before any live update. A reply since then also stops this one.
    So does an approved draft that is about to go, unless its id is `seen_approval`.
    `signed_as` is a name that the operator typed. It replaces the persona's name and signature.
    """
    body, stored, key = _check_and_store_files(writing, thread.persona, f"reply on {thread.id}")
    thread.lock_for_update()
    found = readers(thread)
    if found is None:
        raise InvalidInput(
            "This thread has no customer to reply to. "
            f"Use Tell to ask {thread.persona.name} to write to someone.",
            field="body",
        )
    if list(to) != found.to or (cc and list(cc) != found.others):
        raise InvalidInput(
            "Nothing was sent, because new mail has changed who would get this reply. "
            "Read it, check the recipients, and send again.",
            field="body",
        )
    if takeover.has_new_mail(thread, seen=seen):
        raise InvalidInput(
            "Nothing was sent, because new mail arrived while you were writing. "
            "Read it, and send again.",
            field="body",
        )
    if reply_since(thread, seen if drawn is None else drawn):
        raise InvalidInput(
            "Nothing was sent, because the customer got another reply after you opened the page. "
            "Read it. If yours is still needed, press Send again.",
            field="body",
        )
    if (approved := approved_but_unsent(thread)) and approved.id != seen_approval:
        raise InvalidInput(
            f"Nothing was sent, because {approved.decided_by} has approved a mail that is about to "
            "go. Read it. If yours is still needed, press Send again.",
            field="body",
        )
    if not body:
        raise InvalidInput("A reply needs text. Write a line to go with the files.", field="body")
    if len(name := one_line(signed_as)) > MAX_NAME_LENGTH:
        too_long = f"Your name is too long. Shorten it to {MAX_NAME_LENGTH} characters."
        raise InvalidInput(too_long, field="signed_as")
    draft = Draft(body=body, to=to, cc=cc, attachments=stored, signed_as=name)
    heading = gateway.check_draft(draft, answering=found.follows)
    sent = gateway.send(draft, heading, answering=found.follows, run=None)
    sent.operator, sent.fingerprint = writing.operator, key
    thread_states.unmark_as_spam(thread)  # first, so that the reply answers the mail that reopens
    drafts.record_replacement(thread, body, up_to=writing.withdraws)
    unanswered.record_reply_by_operator(sent, seen=seen)
    takeover.withdraw_proposals(thread, by=writing.operator, up_to=writing.withdraws)
    if take_over and thread.taken_by != writing.operator:
        takeover.take_over(thread, by=writing.operator)
    thread_states.on_operators_reply(thread)
    return sent


def note(thread: Thread, writing: Writing) -> Message:
    """Store a note for other operators. The model never sees it or its files."""
    body, stored, key = _check_and_store_files(writing, thread.persona, f"note on {thread.id}")
    filed = store.add_note(thread, body=body, attachments=stored)
    filed.operator, filed.fingerprint = writing.operator, key
    mentions.alert_mentioned(thread, body, by=writing.operator)
    return filed


def readers(thread: Thread) -> Readers | None:
    """Return whom a reply would go to, or None if no outsider is on the thread.

    That is the latest outside sender, or else the outsiders whom the persona last wrote to.
    """
    newest = (
        select(Message)
        .where(
            Message.thread_id == thread.id,
            Message.is_conversation() | (Message.correspondent == thread.contact),
        )
        .order_by(Message.id.desc())
        .limit(1)
    )
    sent_out = newest.where(Message.deliveries.any(Delivery.route == Route.RELAY))
    from_outside = newest.filter_by(origin=Origin.OUTSIDE)
    follows = session().scalar(from_outside) or session().scalar(sent_out)
    if follows is None:
        return None
    if follows.origin is Origin.OUTSIDE:
        to = follows.answer_to
    else:
        outside = [one.address for one in follows.deliveries if one.route is Route.RELAY]
        to = [one for one in outside if one in follows.to] or outside
    ours = (*thread.persona.addresses, state.current().settings.console_address)
    everyone = dict.fromkeys([*follows.to, *follows.cc])
    others = [one for one in everyone if one not in to and addresses.mailbox(one) not in ours]
    return Readers(follows, to, others)


def reply_since(thread: Thread, message_id: int) -> Message | None:
    """Return the newest mail that anyone has sent out on the thread since the given message."""
    is_live = Unindexed(Delivery.state) != DeliveryState.CANCELLED
    is_mailed = Message.deliveries.any(is_live, route=Route.RELAY)
    newer = select(Message).where(
        Message.thread_id == thread.id,
        Message.id > message_id,
        is_mailed | (Message.origin == Origin.STAFF),
    )
    return session().scalar(newer.order_by(Message.id.desc()).limit(1))


def approved_but_unsent(thread: Thread) -> Approval | None:
    """Return the newest approved mail on the thread that a worker has yet to send."""
    waiting = select(Approval).where(
        Approval.thread_id == thread.id,
        Unindexed(Approval.state) == ApprovalState.APPROVED,
        Approval.step.has(Unindexed(Step.state).in_([StepState.PENDING, StepState.STARTED])),
        Approval.run.has(Unindexed(Run.state).in_(UNFINISHED)),
    )
    found = session().scalars(waiting.order_by(Approval.id.desc())).all()
    return next((one for one in found if one.heading), None)


def _instruct(
    persona: PersonaRecord, writing: Writing, subject: str, thread: Thread | None
) -> Message:
    place = f"tell on {thread.id}" if thread else f"start {subject}"
    body, stored, key = _check_and_store_files(writing, persona, place)
    if thread:
        thread_states.reopen(thread)
        takeover.withdraw_proposals(thread, by=writing.operator, up_to=writing.withdraws)
    if not persona.active:
        raise InvalidInput(
            f"{persona.name} is deactivated, and cannot read this. Activate it under Personas.",
            field="body",
        )
    return gateway.queue_brief(
        persona,
        Principal.of_operator(thread),
        subject=subject,
        body=body,
        attachments=stored,
        key=key,
        operator=writing.operator,
        thread=thread,
    )


def _check_and_store_files(
    writing: Writing, persona: PersonaRecord, place: str
) -> tuple[str, list[Attachment], str]:
    """Validate the form and store its files. Return the text, the files and a fingerprint."""
    body = storable(writing.body).replace("\r\n", "\n").rstrip().lstrip("\n")
    given = files_from_app(writing.attachments)
    if not (body or given):
        raise InvalidInput("There is nothing to send. Write some text first.", field="body")
    stored = store_files(given)
    # The content is part of the fingerprint, because the Back button can bring up an old form, and
    # new text typed into it must still be sent.
    key = fingerprint(place, writing.key, body, *(file.digest for file in stored))
    if earlier := store.lock_and_find_duplicate(persona, key):
        raise AlreadyFiled(earlier)
    return body, stored, key
