"""Erase one address in the caller's transaction. Its files are deleted after the commit."""

from sqlalchemy import delete, func, select, update
from sqlalchemy.exc import OperationalError

from protege.base.text import counted
from protege.core import run_states, thread_states
from protege.db import search
from protege.db.row_locks import set_lock_timeout
from protege.db.transactions import lock, session
from protege.errors import InvalidInput
from protege.inbox import team
from protege.models import Approval, Memory, Notice, PendingVacuum, RehearsalCase, Thread, now
from protege.models.arrival import Arrival, Verification
from protege.models.blocked_sender import BlockedSender
from protege.models.cascade import among, erase_all, lock_rows
from protege.models.gap import Proposal
from protege.models.message import Attachment, Message, Origin
from protege.models.rehearsal import Rehearsal
from protege.models.run import Run, RunState, Step, StepState
from protege.models.team import Member
from protege.models.undo import UndoRecord
from protege.privacy import row_redaction, search_results
from protege.privacy.inventory import Holdings, find, values
from protege.privacy.person import NOBODY, Person
from protege.privacy.row_redaction import Blanks

_CANCELLED = (
    "Error: This call was NOT made, because a person whom this turn named has been erased. "
    "Make it again if it is still right."
)


def erase(person: Person) -> str:
    """Delete the person's own rows, and blank the person out of all other rows.

    Return a sentence for the audit log, which does not say whose data it was.
    """
    try:
        lock("erasure")
        set_lock_timeout()
        held, blanks = _find_and_lock(person)
        _requeue_running_work(blanks, ending=held.runs)
        _cancel_changed_calls(blanks)
        _delete_rehearsed_proposals(held, blanks)
        _delete(held)
        row_redaction.blank(blanks)
        search.purge()
        PendingVacuum.schedule()
    except OperationalError as error:
        busy = "Nothing was erased, because the database is busy with this mail. Try again."
        raise InvalidInput(busy, field="") from error
    threads, messages = counted(len(held.threads), "thread"), counted(len(held.messages), "message")
    return f"Erased one address, with {threads} and {messages}."


def _find_and_lock(person: Person) -> tuple[Holdings, Blanks]:
    """Find the rows to delete and to blank, and lock their threads and runs.

    Workers may add rows before the locks are taken, so search again until no new thread appears.
    """
    threads: set[int] = set()
    while True:
        held = find(person)
        blanks = row_redaction.find(held)
        wanted = held.threads | blanks.threads
        is_sqlite = session().connection().dialect.name == "sqlite"  # has one writer at a time
        if is_sqlite or wanted <= threads:
            return held, blanks
        threads |= wanted
        lock_rows(Thread, among(Thread.id, threads))
        lock_rows(Run, among(Run.thread_id, threads))
        session().expire_all()


def _requeue_running_work(blanks: Blanks, *, ending: set[int]) -> None:
    """Requeue running work that may have the person's words in memory. Its steps are kept."""
    runs = values(Run.id, among(Run.thread_id, blanks.threads))
    runs |= search_results.runs_searching_now()
    running = select(Run).where(among(Run.id, runs - ending), Run.state == RunState.RUNNING)
    for run in session().scalars(running).all():
        run_states.requeue(run, only_from=[RunState.RUNNING])
    session().execute(
        update(RehearsalCase)
        .where(among(RehearsalCase.run_id, runs), RehearsalCase.lease.is_not(None))
        .values(lease=None, due_at=now())
    )
    writing = among(Proposal.thread_id, blanks.threads), Proposal.lease.is_not(None)
    session().execute(update(Proposal).where(*writing).values(lease=None, due_at=now()))


def _delete_rehearsed_proposals(held: Holdings, blanks: Blanks) -> None:
    """Delete the rehearsals that hold a copy of a proposal which is erased or blanked."""
    proposals = values(Proposal.id, held.by_table()[Proposal]) | blanks.rows[Proposal]
    erase_all(Rehearsal, values(Rehearsal.id, among(Rehearsal.proposal_id, proposals)))


def _cancel_changed_calls(blanks: Blanks) -> None:
    """Cancel each pending call whose arguments would be blanked, since nobody chose the result."""
    changed = among(Step.id, blanks.rows[Step]) | among(Approval.id, blanks.rows[Approval])
    pending = (
        select(Step.run_id, Step.id, func.coalesce(Approval.edited_arguments, Step.arguments))
        .outerjoin(Approval, Approval.step_id == Step.id)
        .where(changed, Step.state == StepState.PENDING)
    )
    for run_id, step_id, arguments in session().execute(pending).all():
        if blanks.redactor.value(arguments) != arguments:
            # Cancel the turn's later calls too. One may be a mail that says "Refunded".
            rest = update(Step).filter_by(run_id=run_id, state=StepState.PENDING)
            cancelled = rest.values(state=StepState.ERROR, text=_CANCELLED)
            session().execute(cancelled.where(Step.id >= step_id))


def _delete(held: Holdings) -> None:
    run_states.stop_all(among(Run.id, held.runs), "Its mail was erased.")
    for thread in session().scalars(select(Thread).where(among(Thread.id, held.shared_threads))):
        _update_shared_thread(thread, held)
    session().flush()
    for email in values(Member.email, among(Member.id, held.members)):
        team.remove(email)
    erase_all(Memory, held.memories)
    erase_all(Attachment, held.files)
    erase_all(Message, held.messages)  # with their runs, and all that those have
    erase_all(Thread, held.threads)
    erase_all(Notice, held.notices)
    erase_all(Arrival, held.arrivals)
    erase_all(BlockedSender, held.blocks)
    session().execute(delete(UndoRecord))  # an Undo could bring back a hand-off that names them


def _update_shared_thread(thread: Thread, held: Holdings) -> None:
    """Replace what a shared thread's own columns took from the person's messages."""
    thread.is_unreported = True
    on_it = select(Message).filter_by(thread_id=thread.id).limit(1)
    staying = on_it.where(~among(Message.id, held.messages))
    from_outside = staying.filter_by(origin=Origin.OUTSIDE).where(Message.is_conversation())
    if session().scalars(on_it.order_by(Message.id)).one().id in held.messages:
        thread.subject = session().scalars(staying.order_by(Message.id)).one().subject
    if held.person.has(thread.contact):
        first = session().scalar(from_outside.order_by(Message.id))
        thread.contact = (first and first.correspondent) or NOBODY
    if held.person.has(thread.correspondent):
        # None would mean that no external sender ever wrote on this thread.
        last = session().scalar(from_outside.order_by(Message.id.desc()))
        thread.correspondent = last.correspondent if last else NOBODY
        thread.verification = last.verification if last else Verification.UNVERIFIED
    handed_off = values(Run.id, Run.thread_id == thread.id, Run.has_handed_off.expression)
    if thread.hand_off_reason and max(handed_off, default=None) in held.runs:
        thread_states.erase_hand_off_reason(thread)
    if thread.follow_up_cause_id in held.messages:
        thread_states.erase_follow_up(thread)
