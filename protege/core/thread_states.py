"""Every change to who handles a thread, whether it is closed or snoozed, and its follow-up.

Each function locks the thread first, and writes in the caller's transaction.
"""

from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Self

from sqlalchemy import update

from protege.base import addresses
from protege.core import assignees, trust, unanswered
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.models import AlertKind, Message, NoRunReason, Origin, Run, Thread, Verification, now
from protege.models.gap import Gap, GapReason


@dataclass(frozen=True)
class Standing:
    """The columns of a thread that assigning, snoozing and closing it can change."""

    closed_at: datetime | None
    spam_at: datetime | None
    taken_at: datetime | None
    taken_by: str | None
    assigned_by_turn: bool
    was_taken: bool
    last_taken_by: str | None
    hand_off_reason: str | None
    hand_off_summary: str | None
    awaits_person: bool
    snoozed_at: datetime | None
    snoozed_until: datetime | None
    woke_at: datetime | None
    follow_up_at: datetime | None

    @classmethod
    def of(cls, thread: Thread) -> Self:
        return cls(**{one.name: getattr(thread, one.name) for one in fields(cls)})


def restore(thread: Thread, standing: Standing) -> None:
    """Put the thread back as it was before an action that is being undone."""
    thread.lock_for_update()
    for name, value in asdict(standing).items():
        setattr(thread, name, value)


def take_over(thread: Thread, *, by: str) -> None:
    thread.lock_for_update()
    if thread.taken_by == by:
        raise InvalidInput("You have this thread already.", field="")
    _wake_locked(thread)
    unmark_as_spam(thread)
    thread.taken_at, thread.taken_by, thread.closed_at = thread.taken_at or now(), by, None
    thread.assigned_by_turn = False
    thread.awaits_person = thread.awaits_person or bool(unanswered.open_on(thread))


def assign(thread: Thread, *, to: str, by: str) -> None:
    """Give the thread to a colleague. It then waits for them, even if it was snoozed."""
    take_over(thread, by=to)
    thread.awaits_person = True
    assignees.alert(thread, AlertKind.ASSIGNED, to=to, by=by)


def unassign(thread: Thread) -> None:
    """Take the thread from its assignee. It stays with people, and waits for one of them."""
    thread.lock_for_update()
    _wake_locked(thread)
    thread.taken_by, thread.assigned_by_turn, thread.awaits_person = None, False, True


def hand_off(run: Run, *, reason: str, summary: str) -> None:
    """Pass the run's thread to people. Its mail stays open, even if the run has replied."""
    thread = run.thread
    thread.lock_for_update()
    _wake_locked(thread)
    thread.taken_at, thread.awaits_person = thread.taken_at or now(), True
    thread.hand_off_reason, thread.hand_off_summary = reason, summary
    if _may_cancel_follow_up(thread, run.message):
        thread.follow_up_at = None
    if thread.taken_by is None and (next_in_turn := assignees.take_turn()):
        thread.taken_by, thread.assigned_by_turn = next_in_turn, True
        assignees.alert(thread, AlertKind.ASSIGNED, to=next_in_turn)
    run.has_handed_off = True
    Gap.record(run, GapReason.HANDED_OFF, run.messages())
    unanswered.reopen_answered_by(run)


def give_back(thread: Thread) -> None:
    thread.lock_for_update()
    thread.was_taken = thread.was_taken or thread.taken_at is not None
    thread.last_taken_by = thread.taken_by or thread.last_taken_by
    thread.taken_at = thread.taken_by = thread.hand_off_reason = thread.hand_off_summary = None
    thread.assigned_by_turn = False
    thread.awaits_person, thread.snoozed_at, thread.snoozed_until = False, None, None


def snooze(thread: Thread, *, until: datetime | None) -> None:
    """Set aside a thread that people have, until the next mail or the given time."""
    thread.lock_for_update()
    if until is None and unanswered.open_on(thread):
        raise InvalidInput(
            "The customer is waiting for an answer, so they may never write again. "
            "Reply first, or snooze until a time.",
            field="until",
        )
    thread.awaits_person, thread.snoozed_at, thread.snoozed_until = False, now(), until


def wake(thread: Thread) -> bool:
    """End the snooze, so that the thread waits for a person. Return whether it was snoozed."""
    thread.lock_for_update()
    return _wake_locked(thread)


def close(thread: Thread) -> None:
    """Close the thread and its open mail. The caller must have shown that mail to a person."""
    give_back(thread)
    thread.closed_at, thread.follow_up_at = now(), None
    unanswered.close(unanswered.open_on(thread))


def mark_as_spam(thread: Thread) -> None:
    """Mark a closed thread as spam. Reopening it, or replying on it, removes the mark."""
    thread.lock_for_update()
    thread.spam_at = now()


def unmark_as_spam(thread: Thread) -> None:
    """Reopen a spam thread and its unanswered mail. The caller has locked the thread."""
    if thread.spam_at is None:
        return
    thread.spam_at = thread.closed_at = None
    kept = update(Message).filter_by(thread_id=thread.id, kept=NoRunReason.ON_SPAM_THREAD)
    session().execute(kept.values(kept=None))
    unanswered.reopen_all_on(thread)


def keep_if_spam(thread: Thread, mail: Message) -> bool:
    """Set new mail aside if it is from the sender of a spam thread, and return whether it is."""
    if thread.spam_at is None or mail.origin is not Origin.OUTSIDE:
        return False
    thread.lock_for_update()
    is_theirs = addresses.mailbox(mail.sender) == addresses.mailbox(thread.correspondent or "")
    # The spam may have been forged in this sender's name.
    is_the_real_sender = mail.verification is Verification.VERIFIED and not thread.verified
    if not (thread.spam_at and is_theirs) or is_the_real_sender:
        return False
    mail.kept = NoRunReason.ON_SPAM_THREAD
    unanswered.open_on_arrival(mail)
    return True


def reopen(thread: Thread) -> bool:
    """Reopen the thread, and return whether it was closed."""
    thread.lock_for_update()
    was_closed, thread.closed_at = thread.closed_at is not None, None
    unmark_as_spam(thread)
    return was_closed


def on_inbound(thread: Thread, mail: Message) -> None:
    """Reopen a thread that has new mail. Wake it and its parents, and cancel their follow-ups."""
    mail.has_reopened = reopen(thread)
    for waiting in thread.lineage():
        if waiting is not thread:
            waiting.lock_for_update()
        _wake_locked(waiting)
        if _may_cancel_follow_up(waiting, mail):
            waiting.follow_up_at = None


def leave_to_people(thread: Thread, mail: Message) -> None:
    """Stop new mail from starting a run if the thread is taken over. Call `on_inbound` first."""
    if thread.taken_at:
        mail.kept, thread.awaits_person = NoRunReason.TAKEN_OVER, True
        if thread.id:  # a thread that is not stored yet has no id to link to
            assignees.alert(thread, AlertKind.NEW_MAIL, to=thread.taken_by)


def begin_taken_over(thread: Thread, mail: Message, *, by: str | None) -> None:
    """Leave a thread that is not stored yet to people, with its first mail."""
    thread.taken_at, thread.taken_by = now(), by
    leave_to_people(thread, mail)


def on_operators_reply(thread: Thread) -> None:
    thread.lock_for_update()
    thread.awaits_person = thread.assigned_by_turn = False


def on_staffs_answer(thread: Thread, *, by: str) -> None:
    """Give the thread to staff who answered from their own mail program, unless someone has it."""
    thread.lock_for_update()
    thread.taken_at, thread.taken_by = thread.taken_at or now(), thread.taken_by or by
    thread.assigned_by_turn = False
    unmark_as_spam(thread)
    thread.closed_at, thread.awaits_person = None, bool(unanswered.open_on(thread))
    _wake_locked(thread)


def on_personas_answer(thread: Thread) -> None:
    """Stop waiting for a person if no mail is open now. The caller has locked the thread."""
    if thread.awaits_person and not unanswered.open_on(thread):
        thread.awaits_person = False


def on_decided_call(thread: Thread) -> None:
    """If the thread is taken over, wait for a person to tell the sender the call's result."""
    thread.lock_for_update()
    _wake_locked(thread)
    thread.awaits_person = thread.taken_at is not None


def set_follow_up(thread: Thread, *, at: datetime, note: str, cause: Message) -> None:
    thread.lock_for_update()
    if not _may_cancel_follow_up(thread, cause):
        raise InvalidInput(
            "This thread has a follow-up for a verified sender, and unverified mail cannot replace "
            "it. A verified mail could.",
            field="note",
        )
    thread.follow_up_at, thread.follow_up_note, thread.follow_up_cause_id = at, note, cause.id


def clear_follow_up(thread: Thread) -> bool:
    """Cancel the thread's follow-up, and return whether it had one."""
    thread.lock_for_update()
    had_one, thread.follow_up_at = thread.follow_up_at is not None, None
    return had_one


def erase_follow_up(thread: Thread) -> None:
    clear_follow_up(thread)
    thread.follow_up_cause_id, thread.follow_up_note = None, ""


def erase_hand_off_reason(thread: Thread) -> None:
    thread.lock_for_update()
    thread.hand_off_reason, thread.hand_off_summary = "The reason has been erased.", ""


def _wake_locked(thread: Thread) -> bool:
    """Do what `wake` does, with no statement of its own. The caller has locked the thread."""
    if thread.snoozed_at is None:
        return False
    thread.awaits_person, thread.snoozed_at, thread.snoozed_until = True, None, None
    thread.woke_at = thread.updated_at = now()
    return True


def _may_cancel_follow_up(thread: Thread, message: Message) -> bool:
    cause = session().get(Message, thread.follow_up_cause_id) if thread.follow_up_at else None
    return cause is None or trust.may_cancel(message, cause)
