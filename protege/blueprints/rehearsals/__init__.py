"""Rehearsals: starting one from a persona's page, following it, and adopting what it tried."""

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import func, select

from protege import rehearsal as rehearsals
from protege.base.text import counted
from protege.blueprints import personas
from protege.blueprints.common import audit
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import page_of
from protege.blueprints.knowledge import rendering
from protege.blueprints.personas import diff, render_tab
from protege.blueprints.rehearsals import side_by_side
from protege.blueprints.rehearsals.form import RehearsalForm, is_within_estimate
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inbox.needs_you import health
from protege.learning import proposals
from protege.models import Article, PersonaRecord, Proposal, Rehearsal, Revision
from protege.models.rehearsal import RehearsalVerdict
from protege.rehearsal import article_trials, results
from protege.rehearsal.article_trials import Trial
from protege.rehearsal.planning import MAX_RUNS, Plan

area = personas.area.subarea()

CASES_A_PAGE = 20


def _show(rehearsal_id: int) -> ResponseReturnValue:
    return redirect(url_for(".rehearsal", rehearsal_id=rehearsal_id), 303)


@area.form("/personas/<int:persona_id>/rehearsals")
def persona_rehearsals(persona: PersonaRecord) -> ResponseReturnValue:
    form, plan, obstacle = RehearsalForm(persona), None, ""
    is_starting = "estimate" not in request.values and form.accepted()
    try:
        plan = form.plan()
    except InvalidInput as error:
        obstacle = str(error)
        if is_starting and error.field in form:
            form[error.field].errors = [obstacle]
    if plan and is_starting and is_within_estimate(plan, form.told.data):
        return start_and_show(plan, form.fingerprint)
    page = page_of(select(Rehearsal).filter_by(persona_id=persona.id), Rehearsal.id)
    return render_tab(
        "rehearsals",
        persona,
        form=form,
        plan=plan,
        obstacle=obstacle,
        was_refused=is_starting,
        has_worker=bool(health.read().workers),
        page=page,
        progress=results.progress_of(*(row.id for row in page.rows)),
    ), 422 if is_starting else 200


@area.get("/rehearsals/<int:rehearsal_id>")
def rehearsal(found: Rehearsal) -> ResponseReturnValue:
    progress = results.progress_of(found.id)[found.id]
    skip = min(max(request.args.get("skip", 0, type=int), 0), MAX_RUNS)
    its = Revision.persona_id == found.persona_id, Revision.created_at <= found.created_at
    trial = Trial.of(found)
    return render(
        "rehearsals/rehearsal.html",
        rehearsal=found,
        persona=found.persona,
        progress=progress,
        pieces=diff.between(found.instructions_before, found.instructions),
        trial=trial,
        article_pieces=_difference(trial) if trial else None,
        cases=results.cases_of(found.id, skip=skip, limit=CASES_A_PAGE),
        skip=skip,
        size=CASES_A_PAGE,
        listed=progress.done - progress.verdicts[RehearsalVerdict.CANCELLED],
        sides=side_by_side.of,
        instructed_at=session().scalar(select(func.max(Revision.created_at)).where(*its)),
        obstacle=rehearsals.obstacle_to_adopting(found, progress),
        health=health.read(),
    )


@audit.button(area, "/rehearsals/<int:rehearsal_id>/cancel", then=_show)
def cancel_rehearsal(found: Rehearsal) -> None:
    rehearsals.cancel(found, by=operator_name())
    audit.commit(f"Cancelled rehearsal {found.id}.", about=found.persona)


@audit.button(area, "/rehearsals/<int:rehearsal_id>/adopt", then=_show)
def adopt_rehearsal(found: Rehearsal) -> None:
    if trial := Trial.of(found):
        saved = _publish(found, trial)
        done = f'Published the article "{saved.title}" as in rehearsal {found.id}.'
        audit.commit(done, about=saved)
        return
    fields = ", ".join(rehearsals.adopt(found, by=operator_name()))
    done = f"Changed {found.persona.name} as in rehearsal {found.id}: {fields}."
    audit.commit(done, about=found.persona)


def _publish(found: Rehearsal, trial: Trial) -> Article:
    """Publish the rehearsed article. If it began as a proposal, this approves that proposal."""
    by, stored = operator_name(), trial.stored()
    version = stored.version if stored else 0
    rehearsals.mark_published(found, by=by)
    if trial.proposal_id and (proposal := session().get(Proposal, trial.proposal_id)):
        return proposals.approve(proposal, trial.content, version=version, by=by)
    return article_trials.publish(trial, by=by)


def _difference(trial: Trial) -> list[diff.Piece] | None:
    before = f"{trial.before.text}\n" if trial.before else ""
    return rendering.difference(before, f"{trial.content.text}\n")


def start_and_show(plan: Plan, fingerprint: str | None) -> ResponseReturnValue:
    try:
        started = rehearsals.start(plan, by=operator_name(), fingerprint=fingerprint)
    except rehearsals.AlreadyStarted as twin:
        session().rollback()
        return _show(twin.rehearsal_id)
    runs = counted(len(plan.runs), "run")
    done = f"Started rehearsal {started.id}, on {runs} of {plan.persona.name}'s."
    audit.commit(done, about=plan.persona, quietly=True)
    return _show(started.id)
