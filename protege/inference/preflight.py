"""Checks before each step whether a run may go on, since operators can stop it at any moment."""

from sqlalchemy import bindparam, select

from protege.db.lease import LeaseLost
from protege.db.queues import local_worker
from protege.db.statements import execute, set_committed, table_of
from protege.inference.journal import Journal
from protege.models import Ending, Pause, PersonaRecord, Run, RunState, Spending, Thread

_PERSONA_COLUMNS = ("active", "tool_scope", "approval_scope", "drafts", "writes_to")
_THREAD_COLUMNS = ("taken_at", "taken_by", "assigned_by_turn")
_CURRENT_STATUS = (
    select(
        *table_of(PersonaRecord).c[_PERSONA_COLUMNS],
        *table_of(Thread).c[_THREAD_COLUMNS],
        Pause.is_on().label("is_paused"),
        Spending.has_reached_budget(Run.persona_id).label("has_reached_budget"),
    )
    .select_from(Run)
    .join(Run.persona)
    .join(Run.thread)
    .where(Run.id == bindparam("run_id"), Run.lease == bindparam("token"))
)


def reason_to_halt(journal: Journal) -> Ending | None:
    """Reload what operators can change, and return an ending if the run must stop or wait."""
    if local_worker.get().stopping.is_set():
        return Ending(RunState.QUEUED)
    run, lease = journal.run, journal.lease
    persona, thread = run.persona, run.thread
    if (status := execute(_CURRENT_STATUS, run_id=lease.id, token=lease.token).first()) is None:
        raise LeaseLost
    set_committed(persona, {name: getattr(status, name) for name in _PERSONA_COLUMNS})
    set_committed(thread, {name: getattr(status, name) for name in _THREAD_COLUMNS})
    if run.is_blocked_by_takeover(thread) and not run.has_an_approved_call():
        if journal.steps and journal.steps[-1].decided_by and run.has_replied():
            return Ending(RunState.REPLIED)  # an operator sent its draft
        return Ending(RunState.STOPPED, f"{thread.taken_by or 'A person'} has the thread.")
    if not persona.active:
        return Ending(RunState.FAILED, f"{persona.name} is deactivated.")
    if status.is_paused:
        return Ending(RunState.QUEUED, "All personas are paused.")
    if status.has_reached_budget and not journal.open_calls():
        return Ending(RunState.QUEUED, f"{persona.name} has used today's tokens.")
    return None
