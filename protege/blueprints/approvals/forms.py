"""Forms for editing a held call or mail. An untouched field keeps the model's exact value."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import wtforms
from pydantic import ValidationError
from werkzeug.datastructures import FileStorage
from wtforms import HiddenField, MultipleFileField, SelectMultipleField, StringField, TextAreaField
from wtforms.validators import DataRequired, Length

from protege.base.text import one_line
from protege.blueprints.approvals import inputs, literals
from protege.blueprints.approvals.proposal import Proposal
from protege.blueprints.common import roles
from protege.blueprints.common.forms import Form, number_or_zero
from protege.errors import InvalidInput
from protege.inbox import approvals
from protege.mail.outbound import addressing
from protege.mail.outbound.reasoning import without_reasoning
from protege.models import Approval
from protege.models.persona import unix_lines

MAX_NOTE_LENGTH = 500

_PREFIX = "argument_"  # a tool's parameter may be called `note` or `errors`
_NOT_TOO_LONG = Length(max=MAX_NOTE_LENGTH, message="Shorten the note to %(max)d characters.")


class NoteForm(Form):
    note = TextAreaField(
        "Note",
        [_NOT_TOO_LONG],
        description="Optional. The persona reads your note before it continues.",
    )

    def __init__(self, approval: Approval, **defaults: object) -> None:
        super().__init__(None, **defaults)
        self.approval = approval

    def validate_note(self, field: TextAreaField) -> None:
        try:
            roles.check_note(self.approval.run, field.data or "")
        except InvalidInput as error:
            raise wtforms.ValidationError(str(error)) from None


class RedraftForm(NoteForm):
    note = TextAreaField(
        "What should change?",
        [DataRequired("The note is empty. Say what should change."), _NOT_TOO_LONG],
    )

    def __init__(self, approval: Approval) -> None:
        super().__init__(approval)
        _give_own_ids(self, approval)


class EditForm(NoteForm):
    seen = HiddenField()  # the id of the other reply that the form showed

    def __init__(self, approval: Approval, **defaults: object) -> None:
        super().__init__(approval, **defaults)
        self.proposed = literals.arguments(approval.step.arguments)
        if not approval.holds_its_run:
            self.note.description = "Optional. It is kept on the thread."

    @abstractmethod
    def changes(self) -> dict[str, Any]:
        """Return the new values of the arguments that were edited."""

    def edited_arguments(self) -> str | None:
        """Return all the arguments as JSON, or None if none was edited."""
        changes = self.changes()
        values = {k: v for k, v in (self.proposed | changes).items() if v is not inputs.LEFT_OUT}
        return literals.dumps(values) if changes else None

    def approve(self, *, by: str, **of_a_mail: Any) -> None:
        arguments = self.edited_arguments()
        note, seen = self.note.data or "", number_or_zero(self.seen.data)
        approvals.approve(
            self.approval, by=by, arguments=arguments, note=note, seen=seen, **of_a_mail
        )

    def _faults(self, error: InvalidInput) -> list[InvalidInput]:
        """Split the error that was written for the model into one error for each field."""
        cause = error.__context__ and error.__context__.__context__
        faults = [cause] if isinstance(cause, InvalidInput) else []
        for problem in cause.errors() if isinstance(cause, ValidationError) else ():
            name, *inside = problem["loc"] or [""]
            path = ".".join(str(one + 1 if isinstance(one, int) else one) for one in inside)
            text = f"At {path}: {problem['msg']}." if path else f"{problem['msg']}."
            faults.append(InvalidInput(text, field=f"{_PREFIX}{name}"))
        return faults if faults and all(one.field in self for one in faults) else [error]


class CallForm(EditForm):
    """The form for a tool call. `edit_form` adds a field for each parameter."""

    parameters: Mapping[str, inputs.Input]

    @property
    def arguments(self) -> list[wtforms.Field]:
        return [self[_PREFIX + name] for name in self.parameters]

    def validate(self, extra_validators: object = None) -> bool:
        super().validate()
        self._changes: dict[str, Any] = {}
        for (name, one), field in zip(self.parameters.items(), self.arguments, strict=True):
            if not field.errors and (typed := unix_lines(field.data or "")) != one.text:
                try:
                    self._changes[name] = one.read(typed)
                except ValueError as error:
                    field.errors = [str(error)]
        return not self.errors

    def changes(self) -> dict[str, Any]:
        return self._changes


class MailForm(EditForm):
    to = StringField("To", [DataRequired("Give at least one address.")])
    cc = StringField("Cc")
    subject = StringField("Subject")
    body = TextAreaField(
        "Text", [DataRequired("Write the mail's text.")], description="You can use Markdown."
    )
    own_note = TextAreaField(
        "The persona's note",
        description="The persona reads this when the recipient answers, and might repeat it.",
    )
    attachments = SelectMultipleField("Files", choices=[], validate_choice=False)
    uploads = MultipleFileField("Attach files")

    def __init__(self, approval: Approval) -> None:
        heading: Mapping[str, Any] = approval.heading or {}
        self.files, values = Proposal(approval).files, literals.arguments(approval.arguments)
        self._opened = {
            "to": ", ".join(heading["to"]),
            "cc": ", ".join(heading["cc"]),
            "subject": heading["subject"],
            "body": unix_lines(without_reasoning(str(values["body"]))),
            "own_note": unix_lines(str(values.get("own_note") or "")),
        }
        super().__init__(approval, **self._opened, attachments=list(self.files))
        _give_own_ids(self, approval)

    @property
    def lost_files(self) -> list[str]:
        """Return the names of the uploaded files, which a browser forgets when a form fails."""
        return [one.filename for one in self._uploaded if one.filename]

    @property
    def _uploaded(self) -> list[FileStorage]:
        return [one for one in self.uploads.data or () if isinstance(one, FileStorage)]

    def validate_to(self, field: StringField) -> None:
        try:
            addressing.parse_addresses([field.data or ""], field.name)
        except InvalidInput as error:
            raise wtforms.ValidationError(str(error)) from None

    validate_cc = validate_to

    def changes(self) -> dict[str, Any]:
        typed = {name: unix_lines(self[name].data or "") for name in self._opened}
        changes: dict[str, Any] = {
            name: text
            for name, text in typed.items()
            if _meaning(name, text) != _meaning(name, str(self._opened[name]))
        }
        if changes.keys() & {"to", "cc"}:  # send it exactly as the form shows it
            changes |= {
                name: addressing.parse_addresses([typed[name]], name) for name in ("to", "cc")
            }
            changes |= {"subject": typed["subject"]}
            changes |= {one: False for one in ("reply_all", "pass_back") if self.proposed.get(one)}
        kept = [name for name in self.files if name in (self.attachments.data or ())]
        return changes if kept == list(self.files) else changes | {"attachments": kept}

    def approve(self, *, by: str, **of_a_mail: Any) -> None:
        typed = self.subject.data or ""
        subject = None if one_line(typed) == one_line(str(self._opened["subject"])) else typed
        super().approve(by=by, files=self._uploaded, subject=subject)


def _meaning(name: str, text: str) -> object:
    """Return a field's value without the differences that a recipient would never see."""
    if name in ("to", "cc"):
        return addressing.parse_addresses([text], name)
    return one_line(text) if name == "subject" else text.rstrip().lstrip("\n")


def _give_own_ids(form: Form, approval: Approval) -> None:
    """Make the fields' ids unique, since a page can hold several editors and the composer."""
    for field in form:
        field.id = field.label.field_id = f"{field.name}-{approval.id}"


def edit_form(approval: Approval) -> EditForm:
    tool = approvals.tool_of(approval)
    if approval.heading:
        return MailForm(approval)
    proposed = literals.arguments(approval.step.arguments)
    # The process that shows the form and the one that reads it must agree on its fields, and only
    # one of them may know an MCP server's schema.
    schema = inputs.schema_of(proposed) if tool.server else tool.spec.parameters
    names = [*schema["properties"], *proposed]  # a JSON Schema may allow more than it lists
    parameters = {name: inputs.of(name, schema, proposed) for name in names}
    fields = {_PREFIX + name: one.field for name, one in parameters.items()}
    made: type[CallForm] = type("ToolForm", (CallForm,), {"parameters": parameters, **fields})
    return made(approval)
