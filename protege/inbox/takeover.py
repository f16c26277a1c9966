"""Taking a thread over, assigning it, closing it, and pausing every persona.

Each function writes in the caller's transaction, and raises `InvalidInput` if it was done already.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import joinedload, selectinload

from protege import gateway
from protege.core import assignees, run_states, staleness, thread_states, unanswered
from protege.db.queues import Queue, wake_after_commit
from protege.db.transactions import lock, session
from protege.errors import InvalidInput
from protege.inbox import recovery, team
from protege.models import Approval, ApprovalKind, Pause, Run, RunState, Thread
from protege.models.message import Direction, Message, NoRunReason, Origin

_ACTIVE = (RunState.QUEUED, RunState.RUNNING)
_GIVEN_BACK = (
    "An operator has given the thread back to you, and no person has answered the sender. "
    "Answer with send_email, unless they need nothing more."
)


@dataclass(frozen=True)
class Waiting:
    """The mail that nobody has answered since an operator took the thread over."""

    kept: Sequence[Message] = ()  # arrived during the take-over, and has no run
    interrupted: Sequence[Run] = ()  # runs that were stopped, or handed the thread off

    def __bool__(self) -> bool:
        return bool(self.kept or self.interrupted)


def take_over(thread: Thread, *, by: str) -> None:
    """Give the thread to an operator. New mail starts no run, and runs stop at their next step.

    Proposals keep waiting for approval, and an approved call is still made.
    """
    thread_states.take_over(thread, by=by)
    # A running run may finish its step, so that no tool is interrupted.
    _stop_blocked_runs(thread, [RunState.QUEUED], why=f"{by} took the thread over.")


def assign(thread: Thread, *, to: str | None, by: str) -> bool:
    """Give the thread to a member of the team, and return whether its assignee has changed.

    With `to=None` the thread loses its assignee, but does not go back to the persona.
    """
    thread.lock_for_update()
    to = team.normalize(to) if to else None
    if to == thread.taken_by:
        return False
    if to is None:
        thread_states.unassign(thread)
    elif to == by:
        take_over(thread, by=by)
    elif assignees.lock_member(to):
        thread_states.assign(thread, to=to, by=by)
        _stop_blocked_runs(thread, [RunState.QUEUED], why=f"{by} assigned the thread to {to}.")
    else:
        raise InvalidInput("That person is not on the team. Choose someone else.", field="assignee")
    return True


def give_back(thread: Thread, *, by: str) -> bool:
    """Give the thread back to its persona, and return whether it has mail to answer."""
    thread.lock_for_update()
    if thread.taken_at is None:
        raise InvalidInput(f"{thread.persona.name} has this thread already.")
    # Stop runs that have not noticed the take-over, or they would repeat the operator's answer.
    why = f"{thread.taken_by or 'A person'} had the thread."
    _stop_blocked_runs(thread, _ACTIVE, why=why)
    waiting = waiting_on(thread)
    if waiting and not thread.persona.active:
        name = thread.persona.name
        remedy = "Activate it under Personas first, or reply yourself."
        raise InvalidInput(f"{name} is deactivated, and cannot answer. {remedy}")
    thread_states.give_back(thread)
    for run in waiting.interrupted:
        words = _GIVEN_BACK if run.has_handed_off else None
        recovery.resume(run, by=by, only_from=[RunState.STOPPED, RunState.HANDED_OFF], words=words)
    for message in waiting.kept:
        message.kept = None
        gateway.queue_run(message)
    return bool(waiting)


def waiting_on(thread: Thread) -> Waiting:
    """Return what the persona would answer if it were given the thread back now."""
    if thread.taken_at is None:
        return Waiting()
    meanwhile = select(Message).where(
        Message.thread_id == thread.id,
        Message.kept == NoRunReason.TAKEN_OVER,
        Message.is_open
        | ((Message.origin == Origin.PERSONA) & (Message.created_at >= thread.taken_at)),
    )
    kept = session().scalars(meanwhile.order_by(Message.id)).all()
    # The run for a sender's later mail reads the earlier one too.
    heard_again = {mail.sender for mail in kept}
    states = *_ACTIVE, RunState.STOPPED, RunState.HANDED_OFF
    interrupted = [
        run
        for run in _runs(thread, states)
        if _was_interrupted(run, thread)
        and _is_still_wanted(run)
        and run.message.sender not in heard_again
    ]
    return Waiting(kept, interrupted)


def has_new_mail(thread: Thread, *, seen: int) -> bool:
    """Return whether mail has arrived since the message with the id `seen`."""
    newer = select(Message.id).where(
        Message.thread_id == thread.id, Message.id > seen, staleness.is_news()
    )
    return session().scalar(newer.limit(1)) is not None


def has_unseen_mail(thread: Thread, seen: int) -> bool:
    """Like `has_new_mail`, but also count open mail that no model may read."""
    is_any_open = any(mail.id > seen for mail in unanswered.open_on(thread))
    return is_any_open or has_new_mail(thread, seen=seen)


def dismiss_troubled_runs(thread: Thread) -> None:
    """Take the thread's failed and unanswered runs off Needs you. Their mail stays open."""
    troubled = update(Run).where(Run.thread_id == thread.id, Run.state.in_(unanswered.TROUBLED))
    session().execute(troubled.values(dismissed=True))


def withdraw_proposals(thread: Thread, *, by: str, up_to: int) -> None:
    """Withdraw what waits for approval, up to the id of the newest that the operator saw."""
    thread.lock_for_update()
    for approval in Approval.pending_on(thread):
        if approval.id <= up_to:
            staleness.withdraw(approval, f"{by} withdrew it.", RunState.SUPERSEDED)


def lost_by_closing(thread: Thread) -> list[str]:
    """Return what closing would do, as clauses that follow “Closing this thread”."""
    senders = dict.fromkeys(mail.sender for mail in unanswered.open_on(thread))
    losses = {
        f"leaves {', '.join(senders)} without an answer": senders,
        "takes it off Needs you": thread.awaits_person and not senders,
        f"stops {thread.persona.name}'s work on it": _runs(thread, _ACTIVE),
        "withdraws everything that is waiting for approval": Approval.pending_on(thread),
        "ends its snooze": thread.snoozed_at,
        "cancels its follow-up": thread.follow_up_at,
    }
    return [loss for loss, applies in losses.items() if applies]


def close(thread: Thread, *, by: str, seen: int | None = None, confirmed: bool = False) -> None:
    """Close a thread. New mail reopens it, and goes to the persona.

    If anything on it is unfinished, the operator must have `confirmed`. `seen` is the id of the
    newest message on their page, and any newer mail keeps the thread open.
    """
    thread.lock_for_update()
    if thread.closed_at:
        raise InvalidInput("This thread is closed already.")
    if seen is not None and has_unseen_mail(thread, seen):
        raise InvalidInput(
            "The thread is still open, because new mail has come. Read it, and close again."
        )
    if not confirmed and (losses := lost_by_closing(thread)):
        raise InvalidInput(
            f"The thread is still open. Closing it {', and '.join(losses)}. "
            "To close it anyway, press Close again and confirm."
        )
    why = f"{by} closed the thread."
    for approval in Approval.pending_on(thread):
        staleness.withdraw(approval, why, RunState.STOPPED)
    for run in _runs(thread, _ACTIVE):
        run_states.finish(run, RunState.STOPPED, why)
    dismiss_troubled_runs(thread)
    thread_states.close(thread)


def reopen(thread: Thread) -> None:
    if not thread_states.reopen(thread):
        raise InvalidInput("This thread is open already.")


def cancel_follow_up(thread: Thread) -> None:
    if not thread_states.clear_follow_up(thread):
        raise InvalidInput("The follow-up has already run, or was cancelled.")


def pause(*, by: str) -> None:
    """Pause every persona. Mail is still accepted, and the outbox is still delivered."""
    lock(Pause.__tablename__)
    if session().scalar(select(Pause.is_on())):
        raise InvalidInput("All personas are paused already.")
    session().add(Pause(operator=by))


def resume() -> None:
    lock(Pause.__tablename__)
    if not session().connection().execute(delete(Pause)).rowcount:
        raise InvalidInput("The personas are not paused.")
    wake_after_commit(Queue.RUNS)


def _runs(thread: Thread, states: Sequence[RunState]) -> Sequence[Run]:
    runs = select(Run).where(Run.thread_id == thread.id, Run.state.in_(states)).order_by(Run.id)
    loading = joinedload(Run.message, innerjoin=True), selectinload(Run.steps)
    return session().scalars(runs.options(*loading)).all()


def _stop_blocked_runs(thread: Thread, states: Sequence[RunState], *, why: str) -> None:
    for run in _runs(thread, states):
        if _must_stop(run, thread):
            run_states.finish(run, RunState.STOPPED, why, only_from=states)


def _must_stop(run: Run, thread: Thread) -> bool:
    return run.is_blocked_by_takeover(thread) and not run.has_an_approved_call()


def _is_still_wanted(run: Run) -> bool:
    """Return whether someone still waits for the run's answer."""
    if run.message.origin is Origin.PERSONA:
        answer = unanswered.answer_by_another(run)
        return not (answer and answer.operator)
    told = exists().where(
        Message.thread_id == run.thread_id,
        Message.direction == Direction.OUTBOUND,
        Message.created_at > Approval.decided_at,
    )
    untold = select(Approval.id).filter_by(run_id=run.id, kind=ApprovalKind.CALL)
    untold = untold.where(Approval.decided_by.is_not(None), ~told)
    return run.message.is_open or session().scalar(untold.limit(1)) is not None


def _was_interrupted(run: Run, thread: Thread) -> bool:
    """Return whether the take-over stopped the run. A run stopped earlier stays stopped."""
    if run.state.is_active:
        return _must_stop(run, thread)
    return bool(run.finished_at and thread.taken_at and run.finished_at >= thread.taken_at)
