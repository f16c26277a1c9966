"""Rehearsals: trying other instructions, another model or an article on a persona's past runs.

`planning` picks the runs, and `cases` has the model take each run's turns again. `prompts` builds
what it reads first, `replay` answers its calls from the run's steps, and `comparison` gives the
verdict. `article_trials` has what is special to an article.
"""

from dataclasses import replace

from sqlalchemy import insert, literal, select, update

from protege import personas
from protege.db.base import UtcDateTime
from protege.db.queues import Queue, wake_after_commit
from protege.db.row_locks import lock_for_update
from protege.db.transactions import begin_write, lock, session
from protege.errors import InvalidInput
from protege.models import Rehearsal, RehearsalCase, Run, now
from protege.models.rehearsal import RehearsalVerdict
from protege.personas.profile import Profile
from protege.rehearsal import article_trials
from protege.rehearsal.article_trials import Trial
from protege.rehearsal.planning import Plan
from protege.rehearsal.results import Progress, progress_of


class AlreadyStarted(Exception):
    """The same form was sent twice."""

    def __init__(self, rehearsal_id: int) -> None:
        self.rehearsal_id = rehearsal_id


def start(plan: Plan, *, by: str, fingerprint: str | None = None) -> Rehearsal:
    """Add a rehearsal and its cases. Workers begin on them when the caller commits."""
    begin_write()
    if fingerprint:
        lock(fingerprint)
        if existing_id := session().scalar(select(Rehearsal.id).filter_by(fingerprint=fingerprint)):
            raise AlreadyStarted(existing_id)
    rehearsal = Rehearsal(
        persona=plan.persona,
        operator=by,
        fingerprint=fingerprint,
        label=plan.label,
        estimated_tokens=plan.tokens,
        model=plan.model,
        model_before=plan.persona.model,
        instructions=plan.instructions,
        instructions_before=plan.persona.instructions,
        **(plan.trial.columns() if plan.trial else {}),
    )
    session().add(rehearsal)
    session().flush()
    cases = select(literal(rehearsal.id), Run.id, literal(now(), UtcDateTime))
    still_there = cases.where(Run.id.in_(plan.runs)).order_by(Run.id.desc())
    columns = ["rehearsal_id", "run_id", "due_at"]
    session().execute(insert(RehearsalCase).from_select(columns, still_there))
    wake_after_commit(Queue.REHEARSALS)
    return rehearsal


def cancel(rehearsal: Rehearsal, *, by: str) -> None:
    """Cancel the cases that have no verdict yet. A case in progress can commit nothing more."""
    begin_write()
    cancelled = session().scalars(
        update(RehearsalCase)
        .where(RehearsalCase.rehearsal_id == rehearsal.id, RehearsalCase.verdict.is_(None))
        .values(verdict=RehearsalVerdict.CANCELLED, reason="", turns=[], lease=None, due_at=None)
        .returning(RehearsalCase.id)
    )
    if not cancelled.all():
        raise InvalidInput("This rehearsal has already ended.", field="")
    rehearsal.cancelled_by = by


def adopt(rehearsal: Rehearsal, *, by: str) -> list[str]:
    """Save the rehearsed instructions and model to the persona, and return the changed fields."""
    persona = rehearsal.persona
    if obstacle := obstacle_to_adopting(rehearsal, progress_of(rehearsal.id)[rehearsal.id]):
        raise InvalidInput(obstacle, field="")
    tried = {"instructions": rehearsal.instructions, "model": rehearsal.model}
    profile = replace(Profile.of(persona), **tried)  # type: ignore[arg-type]
    changed = personas.edit(persona, profile, version=persona.version, by=by)
    rehearsal.adopted_by = by
    return changed


def mark_published(rehearsal: Rehearsal, *, by: str) -> None:
    """Record that the caller is publishing the rehearsed article, or raise `InvalidInput`."""
    lock_for_update(rehearsal)
    if obstacle := obstacle_to_adopting(rehearsal, progress_of(rehearsal.id)[rehearsal.id]):
        raise InvalidInput(obstacle, field="")
    rehearsal.adopted_by = by


def obstacle_to_adopting(rehearsal: Rehearsal, progress: Progress) -> str | None:
    """Return why the rehearsal's change cannot be adopted, or None if it can."""
    if (trial := Trial.of(rehearsal)) is None:
        return _obstacle_in_persona(rehearsal) or _lack_of_results(progress)
    if rehearsal.adopted_by:
        return f"{rehearsal.adopted_by} has already published this article."
    return article_trials.obstacle_to_publishing(trial) or _lack_of_results(progress)


def _obstacle_in_persona(rehearsal: Rehearsal) -> str | None:
    persona = rehearsal.persona
    current = persona.instructions, persona.model
    if current == (rehearsal.instructions, rehearsal.model):
        return f"{persona.name} already has these instructions and this model."
    if current != (rehearsal.instructions_before, rehearsal.model_before):
        return (
            f"{persona.name}'s instructions or model were changed after this rehearsal began, and "
            "adopting it would undo that. Rehearse again from what it has now."
        )
    return None


def _lack_of_results(progress: Progress) -> str | None:
    if not progress.compared:
        cause = "No case has a result"
        if progress.failed and progress.failed == progress.total:
            cause = "Every case failed"
        return (
            f"{cause}, so nothing shows that this change works, and it cannot be adopted. "
            "Press “Edit and try again” to rehearse it again."
        )
    return None
