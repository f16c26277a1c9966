"""The page that rehearses an article. An editor posts its form here, and nothing is saved."""

import json
from dataclasses import replace
from hashlib import sha256
from uuid import uuid4

from flask import request
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from wtforms import HiddenField, StringField

from protege.blueprints import rehearsals
from protege.blueprints.common.forms import SelectField, number_or_zero
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import as_id
from protege.blueprints.knowledge import listing
from protege.blueprints.knowledge.form import ArticleForm
from protege.blueprints.rehearsals.form import is_within_estimate
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inbox.needs_you import health
from protege.models import Article, PersonaRecord, Proposal, ProposalState, Rehearsal, Run
from protege.rehearsal import planning
from protege.rehearsal.article_trials import Trial
from protege.rehearsal.planning import MAX_RUNS, USUAL_RUNS, Plan

area = listing.area.subarea()


class TrialForm(ArticleForm):
    article = HiddenField()  # the id of the article that is edited, if any
    version = HiddenField()
    proposal = HiddenField()  # the id of the proposal that the text began as, if any
    opened_with = HiddenField()  # kept for the way back to the editor
    persona = SelectField("Whose mail to try it on", validate_choice=False)
    last = StringField("Most mails to try", description="The closest matches are tried.")
    key = HiddenField()
    told = HiddenField()  # the estimate that was on the page

    def __init__(self, like: Rehearsal | None) -> None:
        """Start from what an editor posted, or from an earlier rehearsal."""
        trial = Trial.of(like) if like else None
        stored = trial.stored() if trial else None
        is_current = trial and stored and stored.content == trial.before
        super().__init__(
            trial.content if trial else None,
            article=stored and stored.id,
            version=stored.version if stored and is_current else 0,
            proposal=like and like.proposal_id,
            persona=like and str(like.persona_id),
        )
        self.persona.choices = {str(key): name for key, name in self.persona_names.items()}
        for field in (self.article, self.proposal):  # an editor names these in its button's URL
            field.data = field.data or request.args.get(field.name)
        self.last.data = self.last.data or str(USUAL_RUNS)
        self.key.data = self.key.data or uuid4().hex

    def edited(self) -> Article | None:
        return session().get(Article, number_or_zero(str(self.article.data or "")))

    def proposed(self) -> Proposal | None:
        """Return the proposal that the text began as, while it still waits for a decision."""
        found = session().get(Proposal, number_or_zero(str(self.proposal.data or "")))
        return found if found and found.state is ProposalState.PENDING else None

    def plan(self) -> Plan:
        version = number_or_zero(str(self.version.data or ""))
        trial = Trial.of_edit(self.content(""), self.edited(), version=version)
        if proposal := self.proposed():
            trial = replace(trial, proposal_id=proposal.id)
        persona = session().get(PersonaRecord, self._persona_id())
        if persona is None:
            raise InvalidInput("There is no past mail to try it on. Send a persona some first.")
        self.persona.data = str(persona.id)
        return planning.plan_for_article(persona, trial, last=number_or_zero(self.last.data))

    def _persona_id(self) -> int:
        """Return the chosen persona, or else the last to have worked of those that may use it."""
        allowed = self.persona_names if self.persona_ids is None else self.persona_ids
        latest = select(Run.persona_id).where(Run.persona_id.in_(allowed)).order_by(Run.id.desc())
        return number_or_zero(self.persona.data) or session().scalar(latest.limit(1)) or 0

    @property
    def fingerprint(self) -> str:
        """Return a hash of the form, so that a double click starts only one rehearsal."""
        return sha256(json.dumps(self.data).encode()).hexdigest()


@area.form("/knowledge/rehearse")
def rehearse_article() -> ResponseReturnValue:
    form, plan = TrialForm(session().get(Rehearsal, request.args.get("like", 0, type=as_id))), None
    is_starting = "start" in request.form
    if form.accepted():
        with form.showing_errors():
            plan = form.plan()
    if plan and is_starting and is_within_estimate(plan, form.told.data):
        return rehearsals.start_and_show(plan, form.fingerprint)
    page = render(
        "knowledge/rehearse.html",
        form=form,
        article=form.edited(),
        proposal=form.proposed(),
        plan=plan,
        was_refused=is_starting,
        has_worker=bool(health.read().workers),
        max_runs=MAX_RUNS,
    )
    return page, form.status
