"""The form that starts a rehearsal."""

import json
from hashlib import sha256
from uuid import uuid4

from flask import request
from wtforms import HiddenField, StringField, TextAreaField

from protege.blueprints.common.forms import Form, SelectField, number_or_zero
from protege.blueprints.common.pagination import as_id
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.models import Label, PersonaRecord, Rehearsal
from protege.rehearsal import planning
from protege.rehearsal.planning import MAX_RUNS, USUAL_RUNS, Plan

_LEEWAY = 1.25  # a plan may cost this much more than its estimate without asking again


def is_within_estimate(plan: Plan, told: str | None) -> bool:
    """Return whether the page's estimate covers the plan. It is stale without JavaScript."""
    return plan.tokens <= number_or_zero(told) * _LEEWAY


class RehearsalForm(Form):
    instructions = TextAreaField("Instructions to try")
    model = StringField("Model to try", description="Leave it empty to use the provider's model.")
    last = StringField("Number of recent runs to replay", description=f"Up to {MAX_RUNS}.")
    label = SelectField(
        "Which runs",
        choices={"": "Any", **{one.value: f"Those with a turn labelled {one}" for one in Label}},
        validate_choice=False,
    )
    key = HiddenField(default=lambda: uuid4().hex)
    told = HiddenField()  # the estimate that was on the page

    def __init__(self, persona: PersonaRecord) -> None:
        """Start from the persona's settings, or from the earlier rehearsal named by `like`."""
        earlier = session().get(Rehearsal, request.args.get("like", 0, type=as_id))
        like = earlier if earlier and earlier.persona_id == persona.id else None
        source, label = like or persona, like and like.label
        super().__init__(
            instructions=source.instructions,
            model=source.model,
            last=str(USUAL_RUNS),
            label=label or "",
        )
        self._persona = persona

    def plan(self) -> Plan:
        if self.label.data and self.label.data not in list(Label):
            raise InvalidInput("Choose one of the labels in the list.", field="label")
        return planning.plan(
            self._persona,
            instructions=self.instructions.data or "",
            model=self.model.data,
            last=number_or_zero(self.last.data),
            label=Label(self.label.data) if self.label.data else None,
        )

    @property
    def fingerprint(self) -> str | None:
        """Return a hash of the form, so that a double click starts only one rehearsal."""
        fields = self.key, self.instructions, self.model, self.last, self.label
        sent = json.dumps([self._persona.id, *(field.data for field in fields)])
        return sha256(sent.encode()).hexdigest() if self.key.data else None
