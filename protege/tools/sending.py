"""`send_email`, the model's only way to reach anyone, and `no_reply`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, NoReturn

from pydantic import BeforeValidator, StringConstraints

from protege import gateway
from protege.context import Context
from protege.db.base import Json
from protege.db.lease import current_lease
from protege.db.transactions import begin_write, commit_and_release
from protege.errors import InvalidInput
from protege.inference.run_journal import Held, Result
from protege.mail import routing
from protege.mail.attachments import files_over_limits
from protege.mail.inbound import access
from protege.mail.outbound import outbox, recipient_policy
from protege.mail.outbound.addressing import Draft, ResolvedHeaders
from protege.mail.outbound.letter import Letter
from protege.mail.outbound.reasoning import without_reasoning
from protege.models import ApprovalKind, Attachment, Message, Route
from protege.tools.base import as_tool_error, tool
from protege.tools.files import find_file


def as_list(value: object) -> object:
    """Accept a single string or null, which models often write in place of a list."""
    return value if isinstance(value, list) else [value] if value else []


Names = Annotated[Sequence[str], BeforeValidator(as_list)]


@tool(idempotent=True, verified_sender=False)
def send_email(
    context: Context,
    body: str,
    to: Names = (),
    cc: Names = (),
    reply_all: bool = False,
    subject: str | None = None,
    attachments: Names = (),
    done: bool = False,
    own_note: Annotated[str, StringConstraints(max_length=4000)] | None = None,
    pass_back: bool = False,
) -> Result:
    """Send an email from your own address. With only a body, it answers the sender.

    Args:
        body: The whole mail, in Markdown.
        to: Addresses. Leave it out to answer the sender.
        cc: Addresses to copy.
        reply_all: Also copy everyone on the mail that you are answering.
        subject: For mail to someone new. A reply keeps its subject.
        attachments: Files on this thread, each by its name or its number, such as "#3".
        done: True if you have nothing more to do after this mail.
        own_note: For mail to someone new: what you need to know when they answer, since you will
            then see only this mail and this note. Write nothing that they may not learn.
        pass_back: True to send an answer to whoever asked for it, on the thread that this one was
            opened from. Leave out `to`.
    """
    fields = {"to": to, "cc": cc, "reply_all": reply_all, "pass_back": pass_back}
    draft = _draft(context, attachments, own_note, body=body, subject=subject, **fields)
    draft = _with_contents(draft)
    begin_write()
    with as_tool_error():
        headers = gateway.check_draft(draft, answering=context.message)
        if not context.approved_by:
            _hold_unless_allowed(headers, context)
        run, is_approved = context.run, bool(context.approved_by)
        sent = gateway.send(
            draft, headers, answering=context.message, run=run, is_approved=is_approved
        )
    refusals = _expected_refusals(sent)
    if headers.asker and not refusals:  # the run may not see that thread's address or subject
        return Result("Passed back to whoever asked.", ends_run=done)
    readers = ", ".join(
        "the operators' console" if delivery.route is Route.CONSOLE else delivery.address
        for delivery in sent.deliveries
        if delivery.address not in refusals
    )
    # The subject of a parent thread may belong to another correspondent, so it is not shown.
    subject = f", as “{sent.subject}”" if headers.thread in (None, context.thread) else ""
    sentences = [f"Sent to {readers}{subject}."] if readers else []
    sentences += [f"It will not reach {address}: {why}." for address, why in refusals.items()]
    return Result(" ".join(sentences), ends_run=done and not refusals)


def has_attachments(arguments: str) -> bool:
    """Return whether a call's arguments may name files, which must be fetched from their store."""
    try:
        return bool(json.loads(arguments).get("attachments"))
    except (ValueError, AttributeError, RecursionError):
        return True


def _with_contents(draft: Draft) -> Draft:
    """Fetch the draft's files before any lock is taken, since the file store may be slow."""
    if not draft.attachments or files_over_limits(draft.attachments):  # too many are refused later
        return draft
    if current_lease():  # without one, an operator is sending held mail in one transaction
        commit_and_release()
    stored = (file for file in draft.attachments if isinstance(file, Attachment))
    return replace(draft, contents={file.digest: file.read() for file in stored})


def _expected_refusals(sent: Message) -> dict[str, str]:
    """Return the personas who will refuse this mail, and why, while the model can still react."""
    colleagues = routing.owners(
        one.address for one in sent.deliveries if one.route is Route.PERSONA
    )
    refusals = {}
    for address, persona in colleagues.items():
        if not persona.active:
            refusals[address] = f"{persona.name} is deactivated"
        elif access.will_refuse(persona, sent):
            refusals[address] = f"{persona.name} takes no mail from you"
    return refusals


@tool(read_only=True)
def no_reply(reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]) -> str:
    """Say that this mail needs no answer, such as a plain thank-you or spam.

    Args:
        reason: Why, in one sentence for the operators.
    """
    return "Noted. No answer is expected of you."


def headers_for_approval(context: Context, values: dict[str, Any]) -> Json:
    """Return the recipients and subject of a `send_email` call, for an operator to approve."""
    with as_tool_error():
        return _as_json(gateway.check_draft(_draft(context, **values), answering=context.message))


def letter_for_approval(context: Context, values: dict[str, Any]) -> Letter:
    """Return what the recipients of a `send_email` call would read, without sending it."""
    without_files: dict[str, Any] = values | {"attachments": ()}
    with as_tool_error():
        draft = _draft(context, **without_files)
        headers = gateway.check_draft(draft, answering=context.message)
    return outbox.preview(draft, headers, context.run)


def hold_as_a_draft(context: Context, values: dict[str, Any], reason: str) -> NoReturn:
    """Hold a `send_email` call. Approval skips the recipient check, so add its reason too."""
    with as_tool_error():
        headers = gateway.check_draft(_draft(context, **values), answering=context.message)
    reasons = filter(None, [recipient_policy.reason_to_hold(headers, context.run), reason])
    raise Held(ApprovalKind.DRAFT, " ".join(reasons), _as_json(headers))


def _hold_unless_allowed(headers: ResolvedHeaders, context: Context) -> None:
    if reason := recipient_policy.reason_to_hold(headers, context.run):
        raise Held(ApprovalKind.RECIPIENT, reason, _as_json(headers))
    if reason := recipient_policy.reason_for_a_draft(headers, context.run):
        raise Held(ApprovalKind.DRAFT, reason, _as_json(headers))


def _as_json(headers: ResolvedHeaders) -> Json:
    return {"to": [*headers.to], "cc": [*headers.cc], "subject": headers.subject}


def _body_without_reasoning(written: str) -> str:
    body = without_reasoning(written)
    if written.strip() and not body:
        with as_tool_error():
            raise InvalidInput(
                "Nothing was sent, because the text is all inside reasoning tags, and reasoning is "
                "never mailed. Write only the words for the reader, with no such tags.",
                field="body",
            )
    return body


def _draft(context: Context, attachments: Names, own_note: str | None, **fields: Any) -> Draft:
    fields.pop("done", None)
    fields["body"] = _body_without_reasoning(fields["body"])
    fields["subject"] = without_reasoning(fields.get("subject") or "")
    found = list(dict.fromkeys(find_file(context, name) for name in attachments))
    return Draft(attachments=found, own_note=own_note or "", **fields)
