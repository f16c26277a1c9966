"""Claims one rehearsal case, has the model take its turns, and records the verdict.

A case writes only to its own row. The pause and the persona's budget do not hold it back, since an
operator may have paused the personas in order to try a fix.
"""

import logging
from datetime import timedelta
from typing import Any

from sqlalchemy import case, update

from protege import harness
from protege.base.config import Settings
from protege.base.text import one_line
from protege.db.lease import Claim, Lease, LeaseLost, count_due, leased
from protege.db.queues import Queue, wake_after_commit
from protege.db.transactions import begin_write, commit_and_release, session, transaction
from protege.errors import InvalidInput, ModelError, StoreUnavailable
from protege.knowledge.briefing import trying
from protege.models import RehearsalCase, RunState, now
from protege.models.rehearsal import RehearsalVerdict
from protege.rehearsal import prompts
from protege.rehearsal.article_trials import Trial
from protege.rehearsal.planning import live_mail_waits
from protege.rehearsal.replay import Replay
from protege.resolvers.base import ResolverError
from protege.runs import failures
from protege.runs.queue import MAX_INTERRUPTIONS

log = logging.getLogger(__name__)

RETRY_WINDOW = timedelta(minutes=5)  # for a model or a file store that is unavailable
_MAX_AT_ONCE = 4


def max_concurrent(settings: Settings) -> int:
    """Return how many cases one process works on at once."""
    return min(_MAX_AT_ONCE, settings.concurrency)


def count_ready(*, limit: int) -> int:
    """Count the cases that may start now. None may while a real run waits for a worker."""
    due = count_due(RehearsalCase, limit=limit)
    return 0 if due and live_mail_waits() else due


def rehearse_next(rehearsal_id: int | None = None) -> bool:
    """Work on the next case, of any rehearsal or of one, and return whether there was one."""
    may_begin = count_ready(limit=1)
    commit_and_release()
    if not (may_begin and (lease := _claim(rehearsal_id).claim())):
        return False
    with leased(lease):
        try:
            with failures.recorded_by(lambda error: _commit_error(lease, error)):
                _rehearse(lease)
        except LeaseLost:
            log.info("Rehearsal case %s was cancelled, or passed to another worker.", lease.id)
    return True


def requeue(lease: Lease) -> None:
    """Take a case from its thread and queue it again. That thread can commit nothing more."""
    with transaction():
        held = update(RehearsalCase).filter_by(id=lease.id, lease=lease.token)
        session().execute(held.values(lease=None, due_at=now()))
        wake_after_commit(Queue.REHEARSALS)
    lease.lost = True


def _claim(rehearsal_id: int | None) -> Claim:
    which = [RehearsalCase.rehearsal_id == rehearsal_id] if rehearsal_id else []
    was_interrupted = case((RehearsalCase.lease.is_not(None), 1), else_=0)
    interruptions = RehearsalCase.interruptions + was_interrupted
    return Claim.of_longest_due(RehearsalCase, *which, interruptions=interruptions)


def _rehearse(lease: Lease) -> None:
    one = lease.work(RehearsalCase)
    if one.interruptions >= MAX_INTERRUPTIONS:
        died = f"Its worker died {one.interruptions} times at one turn."
        return _commit_verdict(lease, RehearsalVerdict.FAILED, died)
    trial = Trial.of(one.rehearsal)
    with trying(trial.content if trial else None):
        is_traceable = not (trial or prompts.lacked_todays_passages(one.run))
        traced = prompts.from_trace(one.run, one.rehearsal.instructions) if is_traceable else None
        briefing = traced or prompts.from_resolvers(one.run, one.rehearsal)
        # A resolver may have replaced the session, so the case is loaded again.
        replay = Replay(lease.work(RehearsalCase), lease, is_briefed_anew=traced is None)
        ending = harness.converse(replay, briefing, replay)
    if ending.state is RunState.QUEUED:
        return lease.release_and_commit(due_at=now())
    verdict, reason = replay.comparison.verdict(ending.reason)
    if has_failed := ending.state is RunState.FAILED:
        verdict, reason = RehearsalVerdict.FAILED, ending.reason
    pairs = replay.comparison.pairs(has_failed=has_failed)
    return _commit_verdict(lease, verdict, reason, pairs=pairs)


def _commit_error(lease: Lease, error: BaseException) -> None:
    if isinstance(error, InvalidInput):
        return _commit_verdict(lease, RehearsalVerdict.FAILED, str(error))
    if not isinstance(error, ModelError | StoreUnavailable | ResolverError):
        log.error("Rehearsal case %s failed.", lease.id, exc_info=error)
    begin_write()
    one = lease.work(RehearsalCase)
    reason, due_at = failures.reason_and_retry(one, error, RETRY_WINDOW, "five minutes")
    if due_at:
        return lease.release_and_commit(due_at=due_at, reason=one_line(reason))
    return _commit_verdict(lease, RehearsalVerdict.FAILED, reason)


def _commit_verdict(lease: Lease, verdict: RehearsalVerdict, reason: str, **values: Any) -> None:
    lease.release_and_commit(verdict=verdict, reason=one_line(reason), turns=[], **values)
