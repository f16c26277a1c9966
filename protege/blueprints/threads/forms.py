"""The composer's two forms: on a thread, and for a new one."""

from dataclasses import replace
from secrets import token_urlsafe

from wtforms import (
    BooleanField,
    HiddenField,
    MultipleFileField,
    SelectMultipleField,
    StringField,
    TextAreaField,
)
from wtforms.validators import AnyOf

from protege.blueprints.common.forms import Form, SelectField, number_or_zero
from protege.blueprints.common.guard import operator_name
from protege.inbox.composer import Writing

MODES = ("tell", "reply", "note")


class _WritingForm(Form):
    key = HiddenField(default=token_urlsafe)
    body = TextAreaField("Message")
    attachments = MultipleFileField("Files")

    @property
    def writing(self) -> Writing:
        return Writing(
            operator=operator_name(),
            body=self.body.data or "",
            attachments=self.attachments.data or [],
            key=self.key.data or token_urlsafe(),
        )

    @property
    def lost_files(self) -> list[str]:
        """Return the names of the uploaded files, which a browser forgets when a form fails."""
        return [
            name for one in self.attachments.data or [] if (name := getattr(one, "filename", ""))
        ]


class ComposerForm(_WritingForm):
    mode = StringField(validators=[AnyOf(MODES, "Choose who this is for, and send it again.")])
    # The recipients that the page showed. `composer.reply` checks them against the thread.
    to = SelectMultipleField(choices=[], validate_choice=False)
    others = SelectMultipleField(choices=[], validate_choice=False)
    copy_others = BooleanField()
    take_over = BooleanField()
    signed_as = StringField("Sign as")
    seen = HiddenField()  # the id of the newest message on the page
    # The same, but as the page was first drawn. A live update may go unnoticed, so it leaves this.
    drawn = HiddenField()
    seen_approval = HiddenField()  # the id of the approved draft that the composer showed
    switch = StringField()  # the tab that was pressed, on a page without JavaScript
    saved_reply = StringField()  # the one that was chosen, on such a page
    withdraw = StringField()  # a checkbox, whose value is the newest proposal's id
    and_next = BooleanField()  # "Send and next" was pressed

    @property
    def goes_on(self) -> bool:
        return bool(self.and_next.data and self.mode.data == "reply")

    @property
    def writing(self) -> Writing:
        return replace(super().writing, withdraws=number_or_zero(self.withdraw.data))


class NewThreadForm(_WritingForm):
    persona = SelectField("Persona", validate_choice=False)
    subject = StringField(
        "Subject", description="Optional. If you leave it empty, the message's first line is used."
    )
