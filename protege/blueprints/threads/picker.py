"""The composer's picker of saved replies, with this thread's names filled in."""

from dataclasses import dataclass

from protege.base.text import one_line
from protege.blueprints.common import roles
from protege.blueprints.common.forms import number_or_zero
from protege.blueprints.threads.forms import ComposerForm
from protege.errors import InvalidInput
from protege.inbox import composer, customer_name, placeholders, saved_replies
from protege.models import Thread


@dataclass(frozen=True)
class Choice:
    title: str
    text: str


@dataclass(frozen=True)
class Picker:
    choices: dict[int, Choice]  # by the saved reply's id
    knows_name: bool


def of(thread: Thread, form: ComposerForm) -> Picker:
    if not (replies := saved_replies.by_title()):
        return Picker({}, knows_name=False)
    name = customer_name.for_greeting(customer_name.as_written(thread))
    signed_as = one_line(form.signed_as.data or "", composer.MAX_NAME_LENGTH)
    # With no name of the operator's, the mail goes out under the persona's.
    my_name = signed_as or ((me := roles.current()) and me.name) or thread.persona.name
    choices = {
        one.id: Choice(one.title, placeholders.fill(one.body, customer=name, my_name=my_name))
        for one in replies
    }
    return Picker(choices, knows_name=bool(name.full))


def append_chosen(thread: Thread, form: ComposerForm) -> None:
    """Add the chosen reply after what was typed, for a page without JavaScript."""
    chosen = of(thread, form).choices.get(number_or_zero(form.saved_reply.data))
    if chosen is None:
        raise InvalidInput("Someone has deleted that saved reply. Choose another.", field="body")
    typed = (form.body.data or "").rstrip()
    form.body.data, form.body.raw_data = f"{typed}\n\n{chosen.text}" if typed else chosen.text, None
