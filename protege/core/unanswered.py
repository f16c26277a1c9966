"""Track which outside messages still need an answer. Only this module writes `Message.is_open`.

A person's mail is open from its arrival until someone who saw it answers it, the persona declines
it with a reason, or an operator closes it. `is_left_waiting` finds open mail that nothing is
working on, so that Needs you lists it whatever the cause.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from sqlalchemy import ColumnElement, Select, exists, false, select, true, union, update
from sqlalchemy.orm import aliased

from protege.base import addresses
from protege.core.trust import Principal
from protege.db.indexes import Unindexed
from protege.db.statements import ago, update_now
from protege.db.transactions import session, transaction
from protege.models import Approval, ApprovalState, Arrival, Run, RunState, StepState, Thread
from protege.models.gap import Gap
from protege.models.message import (
    BY_OUR_PEOPLE,
    MARKED_AS_AUTOMATED,
    Delivery,
    DeliveryState,
    Message,
    NoRunReason,
    Origin,
    Route,
)
from protege.models.run import NO_REPLY_TOOL, UNFINISHED

# A follow-up can be a year away, so it counts as work on a mail only until the mail is this old.
FOLLOW_UP_WINDOW = timedelta(days=3)

TROUBLED = (RunState.FAILED, RunState.UNANSWERED)
FROM_A_MACHINE = (NoRunReason.BOUNCE, *MARKED_AS_AUTOMATED)
_NEEDS_NO_ANSWER = (*FROM_A_MACHINE, NoRunReason.ON_SPAM_THREAD)


def open_on_arrival(message: Message) -> None:
    """Mark a new message as open if a person outside wrote it. Call it before storing it."""
    message.is_open = message.origin is Origin.OUTSIDE and message.kept not in _NEEDS_NO_ANSWER


def commit_mail_read(run: Run, earlier: Sequence[Message]) -> None:
    """Record the earlier open mail in the run's prompt, which the run's reply answers too."""
    if ids := sorted({*(run.also_answers or ()), *(one.id for one in earlier)}):
        with transaction():
            update_now(run, also_answers=ids)


def record_reply_by_run(sent: Message, run: Run) -> bool:
    """Record a run's mail as the answer to what it, or a run that it works for, has read.

    Return whether the mail answered any message.
    """
    if run.has_handed_off:  # it only says that a person will answer
        return False
    seen = [
        mail
        for writer in _run_and_its_askers(run)
        for mail in _read_by(writer)
        if not Principal.of(writer.message).may_be_forging(Principal.of(mail))
    ]
    answered = _mark_answered(seen, sent)
    _dismiss_failed_runs([one for one in answered if one is not run.message])
    return bool(answered)


def record_reply_by_operator(sent: Message, *, seen: int) -> None:
    """Record an operator's mail as the answer to the open messages up to the id `seen`."""
    shown = [one for one in open_on(sent.thread) if one.id <= seen]
    _dismiss_failed_runs(_mark_answered(shown, sent))
    Gap.record_answer(sent)


def close_if_declined(run: Run) -> None:
    """Close the run's mail if the model called `no_reply`.

    The mail stays open if the sender still has something to wait for: the run asked someone else a
    question, or proposed something that was not approved.
    """
    if run.state not in (RunState.NO_REPLY, RunState.REPLIED):
        return
    if not any(one.tool == NO_REPLY_TOOL and one.state is StepState.DONE for one in run.steps):
        return
    was_refused = exists().where(
        Approval.run_id == run.id, Approval.state != ApprovalState.APPROVED
    )
    has_asked = exists().where(
        Message.sent_by_run_id == run.id,
        Message.thread_id == Thread.id,
        Thread.parent_id == run.thread_id,
    )
    if not session().scalar(select(was_refused | has_asked)):
        close(run.messages())


def close(messages: Iterable[Message]) -> None:
    """Close mail without an answer, because an operator dismissed it or a rule declined it."""
    for message in messages:
        if message.origin is Origin.OUTSIDE:
            update_now(message, is_open=False)


def reopen(messages: Iterable[Message]) -> None:
    """Open unanswered outside mail again, because an operator has given it a run."""
    for message in messages:
        if message.origin is Origin.OUTSIDE and message.answer_id is None:
            update_now(message, is_open=True)


def reopen_all_on(thread: Thread) -> None:
    """Open all of a person's unanswered mail on a thread that was wrongly marked as spam."""
    mail = select(Message).filter_by(thread_id=thread.id, origin=Origin.OUTSIDE, answer_id=None)
    reopen([one for one in session().scalars(mail) if one.kept not in _NEEDS_NO_ANSWER])
    for run in session().scalars(select(Run).filter_by(thread_id=thread.id)).all():
        close_if_declined(run)


def reopen_answered_by(run: Run) -> None:
    sent = select(Message.id).filter_by(sent_by_run_id=run.id)
    answered = select(Message).where(
        Message.thread_id == run.thread_id, Message.answer_id.in_(sent)
    )
    _mark_unanswered(session().scalars(answered).all())


def reopen_undelivered(sent: Message, address: str) -> None:
    """Reopen the mail that an undeliverable reply answered, unless an operator replied since."""
    answered_by_it = select(Message).filter_by(correspondent=address, answer_id=sent.id)
    answered = session().scalars(answered_by_it).all()
    later = Message.thread_id == sent.thread_id, Message.id > sent.id
    if replacement := _newest_mail_to(address, *later, Message.origin.in_(BY_OUR_PEOPLE)):
        for mail in answered:
            update_now(mail, answer_id=replacement.id)
    else:
        _mark_unanswered(answered)


def open_on(thread: Thread) -> Sequence[Message]:
    """Return the thread's open mail, oldest first."""
    found = select(Message).where(Message.thread_id == thread.id, Unindexed(Message.is_open))
    return session().scalars(found.order_by(Message.id)).all()


def answer_by_another(run: Run) -> Message | None:
    """Return the newest mail that anyone else sent the run's correspondent since its message."""
    message, root = run.message, aliased(Message)
    if message.correspondent is None:
        return None
    began_on = select(root.thread_id).filter_by(id=message.root_id or message.id).scalar_subquery()
    return _newest_mail_to(
        message.correspondent,
        Message.thread_id.in_([run.thread_id, began_on]),
        Message.id > message.id,
        Message.sent_by_run_id.is_distinct_from(run.id),
    )


def is_left_waiting() -> Sequence[ColumnElement[bool]]:
    """Return SQL conditions for open mail that nothing works on and no other item lists."""
    is_worked_on_or_listed = exists().where(
        Run.thread_id == Message.thread_id,
        Unindexed(Run.state).in_(UNFINISHED)
        | (Unindexed(Run.state).in_(TROUBLED) & (Run.dismissed == false())),
    )
    has_a_proposal = exists().where(
        Approval.thread_id == Message.thread_id, Approval.state == ApprovalState.PENDING
    )
    will_follow_up = (
        Thread.follow_up_at.is_not(None)
        & Thread.taken_at.is_(None)
        & (Message.created_at > ago(FOLLOW_UP_WINDOW))
    )
    will_wake = Thread.snoozed_until.is_not(None) & (Message.created_at <= Thread.snoozed_at)
    is_pending = exists().where(
        Thread.id == Message.thread_id, Thread.awaits_person | will_follow_up | will_wake
    )
    is_held_at_a_gate = exists().where(
        Arrival.id == Message.arrival_id,
        Message.kept.is_not(None),
        Arrival.needs_person & ~Arrival.dismissed,
    )
    attended = (is_worked_on_or_listed, has_a_proposal, is_pending, is_held_at_a_gate)
    return (
        Message.is_open == true(),
        *(~one.correlate(Message) for one in attended),
        Message.thread_id.not_in(_threads_with_work_elsewhere()),
    )


def _threads_with_work_elsewhere() -> Select[int]:
    """Select the threads that a colleague or a linked thread is still working for."""
    root, link = aliased(Message), aliased(Message)
    began_on = select(root.thread_id).join(link, link.root_id == root.id)
    has_a_run = link.id.in_(select(Run.message_id).where(Run.state.in_(UNFINISHED)))
    being_delivered = select(Delivery.message_id).filter_by(
        state=DeliveryState.PENDING, route=Route.PERSONA
    )
    working = select(Run.thread_id).where(Run.state.in_(UNFINISHED))
    each = [
        began_on.where(has_a_run),
        began_on.where(link.id.in_(being_delivered)),
        select(Thread.parent_id).where(Thread.id.in_(working), Thread.parent_id.is_not(None)),
    ]
    return select(union(*(one.correlate(None) for one in each)).subquery())


def _run_and_its_askers(run: Run) -> Iterator[Run]:
    """Yield the run, the runs that opened its linked threads, and those that began their chains."""
    askers = [run]
    for thread in run.thread.lineage():
        if thread.parent_id:
            opening = select(Message.sent_by_run_id).filter_by(thread_id=thread.id)
            opener = opening.order_by(Message.id).limit(1).scalar_subquery()
            askers += session().scalars(select(Run).where(Run.id == opener))
    yield from askers
    if roots := {one.message.root_id for one in askers} - {None}:
        yield from session().scalars(select(Run).where(Run.message_id.in_(roots))).all()


def _newest_mail_to(address: str, *which: ColumnElement[bool]) -> Message | None:
    is_live = Unindexed(Delivery.state) != DeliveryState.CANCELLED
    sent = select(Message).where(*which, Message.deliveries.any(is_live, address=address))
    return session().scalar(sent.order_by(Message.id.desc()).limit(1))


def _read_by(run: Run) -> list[Message]:
    if not run.also_answers:
        return [run.message]
    earlier = select(Message).where(Message.id.in_(run.also_answers))
    return [*session().scalars(earlier), run.message]


def _mark_answered(seen: Iterable[Message], sent: Message) -> list[Message]:
    readers = set(map(addresses.mailbox, [*sent.to, *sent.cc]))
    answered = [
        mail
        for mail in dict.fromkeys(seen)
        if mail.origin is Origin.OUTSIDE
        and mail.answer_id is None
        and addresses.mailbox(mail.sender) in readers
    ]
    for mail in answered:
        update_now(mail, is_open=False, answer_id=sent.id)
    return answered


def _mark_unanswered(answered: Iterable[Message]) -> None:
    for mail in answered:
        update_now(mail, is_open=True, answer_id=None)


def _dismiss_failed_runs(answered: Sequence[Message]) -> None:
    """Remove failed and unanswered runs from Needs you once their mail has been answered."""
    if answered:
        theirs = Run.message_id.in_([one.id for one in answered]), Run.state.in_(TROUBLED)
        session().execute(update(Run).where(*theirs).values(dismissed=True))
