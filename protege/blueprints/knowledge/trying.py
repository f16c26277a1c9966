"""Try a question: shows the passages that a persona would be given with a mail."""

from flask.typing import ResponseReturnValue
from sqlalchemy import select
from wtforms import TextAreaField
from wtforms.validators import DataRequired, Length

from protege.blueprints.common.forms import Form, SelectField, number_or_zero
from protege.blueprints.common.pages import render
from protege.blueprints.knowledge import listing
from protege.blueprints.knowledge.form import persona_names
from protege.db.transactions import session
from protege.knowledge import briefing, embeddings
from protege.models import PersonaRecord, Run
from protege.rehearsal import planning

area = listing.area.subarea()

_MAX_LENGTH = 20_000


class QuestionForm(Form):
    question = TextAreaField(
        "Question",
        [
            DataRequired("There is no question. Type one, or paste a mail."),
            Length(
                max=_MAX_LENGTH, message=f"This is too long. Cut it to {_MAX_LENGTH:,} characters."
            ),
        ],
        description="You can paste a whole mail. Nothing is saved, and no mail is sent.",
    )
    persona = SelectField("Persona", coerce=number_or_zero)
    asker = SelectField("Who asks", choices={"customer": "A customer", "staff": "Verified staff"})


# The question may hold a customer's words. It is posted, because web servers log URLs.
@area.form("/knowledge/try")
def try_question() -> ResponseReturnValue:
    last_to_work = session().scalar(select(Run.persona_id).order_by(Run.id.desc()).limit(1))
    form, passages, persona = QuestionForm(persona=last_to_work), None, None
    form.persona.choices = {str(key): name for key, name in persona_names().items()}
    if form.accepted() and (persona := session().get(PersonaRecord, form.persona.data)):
        with form.showing_errors():
            if not planning.is_given_passages(persona):
                raise planning.not_given_passages(persona)
            is_staff = form.asker.data == "staff"
            passages = briefing.passages_for(form.question.data or "", persona, internal=is_staff)
    page = render(
        "knowledge/try.html",
        form=form,
        persona=persona,
        passages=passages,
        has_articles=persona and briefing.has_articles(persona),
        indexing=embeddings.status(),
    )
    return page, form.status
