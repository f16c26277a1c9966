"""Claims a run, builds its prompt, passes it to the harness, and records how it ended."""

import logging
from contextlib import suppress
from datetime import timedelta
from traceback import format_exception

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import aliased, joinedload

from protege import harness, logs, signals
from protege.base.watch import Code
from protege.context import Context
from protege.core import run_states, unanswered
from protege.db.lease import Lease, LeaseLost, leased
from protege.db.statements import set_committed
from protege.db.transactions import begin_write, commit_and_release, session, transaction
from protege.errors import ModelError, StoreUnavailable
from protege.inference.run_journal import RunJournal
from protege.mail.inbound import access
from protege.models import Attachment, Ending, Message, Run, RunState, Step, StepState, now
from protege.providers import PromptMessage
from protege.resolvers.base import code_of, contribution, name_of
from protege.runs import coalescing, failures, prompt
from protege.runs.kinds import Persona, app_kinds, toolset_of
from protege.runs.queue import MAX_INTERRUPTIONS, NEXT_RUN
from protege.tools.toolbox import Toolbox

log = logging.getLogger(__name__)

RETRY_WINDOW = timedelta(hours=24)  # for a model or a file store that is unavailable

_other = aliased(Message)
_RUN_WITH_PARENTS = (
    select(
        Run,
        exists().where(_other.thread_id == Run.thread_id, _other.id != Run.message_id),
        exists().where(Step.run_id == Run.id),
        exists().where(Attachment.message_id == Run.message_id),
    )
    .where(Run.id == bindparam("run_id"))
    .options(*(joinedload(one, innerjoin=True) for one in (Run.persona, Run.thread, Run.message)))
    .execution_options(populate_existing=True)
)


def run_next() -> bool:
    """Claim the run that is due next and carry it out. Return whether there was one."""
    if lease := NEXT_RUN.claim():
        run_claimed(lease)
    return lease is not None


def run_claimed(lease: Lease) -> None:
    """Work on a claimed run until it ends or must wait."""
    with leased(lease), logs.about_run(lease.id):
        try:
            journal = RunJournal(_load(lease), lease)
            commit_and_release()  # a hook may be slow
            signals.emit(signals.run_started, journal.run.as_event())
            with failures.recorded_by(lambda error: _commit_error(journal, error)):
                journal.end(_converse(journal))
        except LeaseLost:
            log.info("Run %s was stopped, or passed to another worker.", lease.id)


def requeue(lease: Lease) -> None:
    """Take a run from its thread and queue it again. That thread can commit nothing more."""
    with transaction():
        run_states.requeue_if_leased(lease)
    lease.lost = True


def time_out(late: Lease, reason: str) -> None:
    """Take a run from a thread that timed out. Retry it once if that is safe, or else end it."""
    lease = Lease(Run, late.id, late.token, late.until)
    with leased(lease), suppress(LeaseLost):
        begin_write()
        journal = RunJournal(_load(lease), lease)
        run = journal.run
        started = [call for call in journal.open_calls() if call.state is StepState.STARTED]
        may_repeat = all(map(Toolbox(toolset_of(run.persona.kind), journal).may_repeat, started))
        if may_repeat and not run.interruptions:
            lease.write(interruptions=1, turn_at=now())  # the mail that waited for it goes first
            journal.end(Ending(RunState.QUEUED, reason))
            return
        reason += " That was the second try." if may_repeat else ""
        if started:
            unsure = f"{reason} The call may or may not have had its effect."
            journal.end(Ending(RunState.WAITING, unsure))
        else:
            journal.end(Ending(RunState.FAILED, reason))


def _load(lease: Lease) -> Run:
    """Load the run with its persona, thread and message, in one query."""
    if (row := session().execute(_RUN_WITH_PARENTS, {"run_id": lease.id}).first()) is None:
        raise LeaseLost
    run, has_other_mail, has_steps, has_files = row
    if not has_steps:
        set_committed(run, {"steps": []})
    if not has_files:
        set_committed(run.message, {"attachments": []})
    run.is_alone = not has_other_mail
    return run


def _converse(journal: RunJournal) -> Ending:
    """Check that the run should still happen, build its prompt, and run the turn loop."""
    run = journal.run
    kind = app_kinds.get().get(run.persona.kind)
    if run.interruptions >= MAX_INTERRUPTIONS:
        return Ending(RunState.FAILED, f"Its worker died {run.interruptions} times at one step.")
    if kind is None:
        remedy = "Add it to Protege(personas=[...]), or give the persona another."
        return Ending(RunState.FAILED, f"The app has no kind called {run.persona.kind}. {remedy}")

    if refusal := access.refusal_now(run.message):
        unanswered.close(run.messages())
        return Ending(RunState.STOPPED, f"The access rules now block its sender. {refusal}")
    if not run.is_alone and (later := coalescing.merge_into_later_run(run)):
        return Ending(RunState.MERGED, coalescing.merge_reason(later))
    if coalescing.is_overtaken(run):
        return Ending(RunState.SUPERSEDED, "A reply came before this follow-up began.")

    prompt.commit_taint(run)
    toolbox = Toolbox(toolset_of(run.persona.kind), journal)
    missing = toolbox.add_server_tools()
    resolved = [*_resolve(kind, journal), *map(prompt.about_missing_tools, missing)]
    journal.briefed_by = [*(journal.briefed_by or ()), *missing]  # the run's page shows these
    messages = prompt.with_mail(journal.run, resolved)
    journal.excerpts = prompt.excerpts_in(messages)
    if not run.is_alone:
        unanswered.commit_mail_read(journal.run, prompt.open_mail_in(messages, journal.run))
    return harness.converse(journal, messages, toolbox)


def _resolve(kind: type[Persona], journal: RunJournal) -> list[PromptMessage]:
    messages, names = [], []
    for resolver in prompt.resolvers_for(journal.run, kind):
        context = Context.of(journal.run)
        if code_of(resolver) is not Code.OURS:
            commit_and_release()  # it may wait on the network
        if added := contribution(resolver, context):
            messages += added
            names.append(name_of(resolver))
        journal.run = journal.lease.work(Run)
    journal.briefed_by = names
    return messages


def _commit_error(journal: RunJournal, error: BaseException) -> None:
    begin_write()
    run = journal.lease.work(Run)
    if not isinstance(error, ModelError | StoreUnavailable):
        log.error("Run %s failed.", run.id, exc_info=error)
        run.traceback = "".join(format_exception(error))
    reason, due_at = failures.reason_and_retry(run, error, RETRY_WINDOW, "a day")
    journal.end(Ending(RunState.QUEUED if due_at else RunState.FAILED, reason), due_at=due_at)
