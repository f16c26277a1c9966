"""Approving, rejecting and sending back the tool calls and mails that are held for an operator.

Each function locks the thread and writes in the caller's transaction. If two operators act at once,
or new mail arrives first, the later action raises `InvalidInput`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import select

from protege.base import addresses
from protege.base.text import one_line
from protege.context import Context
from protege.core import auto_labels, run_states, thread_states, unanswered
from protege.db.transactions import session
from protege.errors import InvalidInput, ToolError
from protege.learning import drafts
from protege.mail.attachments import (
    AnyFile,
    Given,
    files_from_app,
    files_on_thread,
    files_over_limits,
    store_files,
)
from protege.mail.inbound import access
from protege.mail.outbound.letter import Letter
from protege.models import Message, Run, RunState, Step, StepKind, StepState, now
from protege.models.approval import Approval, ApprovalKind, ApprovalState
from protege.runs.kinds import toolset_of
from protege.tools import Tool, send_email
from protege.tools.files import find_file
from protege.tools.sending import headers_for_approval, letter_for_approval
from protege.tools.toolbox import result_of


class AnsweredMeanwhile(InvalidInput):
    """The customer has had a reply that the operator may not have seen."""


def approve(
    approval: Approval,
    *,
    by: str,
    arguments: str | None = None,
    note: str = "",
    seen: int | None = None,
    files: Sequence[Given] = (),
    subject: str | None = None,
) -> None:
    """Approve a call as it was proposed, or with other `arguments`, given as JSON.

    `seen` is the id of the last reply that the operator knows of. A later one stops a mail.
    `files` are added to a mail. `subject` is one that the operator typed, and expects it to have.
    """
    added = files_from_app(files)
    _lock_for_update(approval)
    _refuse_if_its_run_cannot_go_on(approval)
    if seen is not None and (reply := other_reply(approval)) and reply.id > seen:
        raise AnsweredMeanwhile(
            "Nothing was sent, because the customer has had another reply. "
            "Read it. If this mail is still needed, press Send again."
        )
    tool, step, arguments = tool_of(approval), approval.step, (arguments or "").strip()
    context = replace(Context.of(approval.run), approved_by=by)
    try:
        values = tool.validate_call(context, arguments or step.arguments)
        if tool is send_email:
            approval.heading = headers_for_approval(context, values)
            _check_subject(approval.heading, subject)
            if added:  # last, so that a refused edit leaves nothing in the file store
                names = [*values["attachments"], *_add_files(approval, context, values, added)]
                written = json.loads(arguments or step.arguments) | {"attachments": names}
                arguments = json.dumps(written, ensure_ascii=False)
                values = tool.validate_call(context, arguments)
        if arguments and _differs(values, tool.validate_call(context, step.arguments)):
            approval.edited_arguments = arguments  # as written, or 24.00 would become 24.0
        approval.close(ApprovalState.APPROVED, note=one_line(note), by=by)
        step.decided_by = by
        if approval.holds_its_run:
            step.state = StepState.PENDING
        else:  # its run has gone on without it, and sending only writes to the outbox
            step.text = f"{approval.verdict()}\n{result_of(tool.apply(context, values)).text}"
    except ToolError as error:
        raise InvalidInput(str(error), field="arguments") from None
    _note_decision(approval)
    if _waits_for(approval):
        run_states.requeue(approval.run, only_from=[RunState.HELD])


def reject(approval: Approval, *, by: str, note: str = "") -> None:
    _lock_for_update(approval)
    approval.close(ApprovalState.REJECTED, note=one_line(note), by=by)
    _note_decision(approval)
    if _waits_for(approval):
        if not approval.holds_its_run:  # its model has stopped, and would not read the note
            words = f"About the mail that was held: {approval.verdict()}"
            approval.run.steps.append(
                Step(kind=StepKind.REMINDER, state=StepState.DONE, text=words)
            )
        run_states.requeue(approval.run, only_from=[RunState.HELD])


def redraft(approval: Approval, *, by: str, note: str) -> None:
    """Reject a mail, and have its persona write another from the note.

    The new mail waits for approval too. The run goes on even if a person has the thread.
    """
    if not approval.heading:
        raise InvalidInput("Only a mail can be redrafted. Edit or reject this action.")
    if not (note := one_line(note)):
        raise InvalidInput("The note is empty. Say what should change.", field="note")
    _lock_for_update(approval)
    _refuse_if_its_run_cannot_go_on(approval)
    run = approval.run
    approval.is_sent_back = True
    approval.close(ApprovalState.REJECTED, note=note, by=by)
    if not _waits_for(approval):
        raise InvalidInput(f"The draft was not sent back, because {_why_no_redraft(run)}")
    _note_decision(approval)
    run.redraft_at = now()
    # A run that waited for this mail reads the note as the result of its call.
    words = "" if approval.holds_its_run else f"About the mail that was held: {approval.verdict()}"
    # As after a Retry, the run gets a fresh allowance of turns.
    run.steps.append(Step(kind=StepKind.RETRY, state=StepState.DONE, text=words, decided_by=by))
    run_states.requeue(run, only_from=[RunState.HELD])


def letter_of(approval: Approval, arguments: str | None = None) -> Letter:
    """Return what a held mail's recipients would read, as it is or with other `arguments`."""
    context = Context.of(approval.run)
    try:
        values = send_email.validate_call(context, arguments or approval.arguments)
        return letter_for_approval(context, values)
    except ToolError as error:
        raise InvalidInput(str(error), field="arguments") from None


def other_reply(approval: Approval) -> Message | None:
    """Return the newest reply that someone else has sent to a recipient of this held mail."""
    if not approval.heading or (reply := unanswered.answer_by_another(approval.run)) is None:
        return None
    heading: Mapping[str, Any] = approval.heading
    recipients = {*heading["to"], *heading["cc"]}
    return reply if recipients & {*reply.to, *reply.cc} else None


def tool_of(approval: Approval) -> Tool[..., Any]:
    persona, name = approval.run.persona, approval.step.tool
    if persona.may_call(name) and (tool := toolset_of(persona.kind).find(name)):
        return tool
    raise InvalidInput(f"{persona.name} no longer has the tool {name}. Reject this.")


def _lock_for_update(approval: Approval) -> None:
    approval.thread.lock_for_update()
    session().refresh(approval)
    if approval.state is ApprovalState.STALE:
        raise InvalidInput(f"Nothing was done: this is out of date. {approval.note}")
    if approval.state is not ApprovalState.PENDING:
        raise InvalidInput(f"{approval.decided_by} has already {approval.state} this.")


def _refuse_if_its_run_cannot_go_on(approval: Approval) -> None:
    run, nothing = approval.run, "Nothing was sent" if approval.heading else "Nothing was done"
    session().refresh(run.persona, ["active"])
    if not run.persona.active:
        remedy = "Activate it under Personas, or reject this."
        raise InvalidInput(f"{nothing}: {run.persona.name} is deactivated. {remedy}")
    if refusal := access.refusal_now(run.message):
        remedy = "Change that rule, or reject this."
        raise InvalidInput(f"{nothing}: the sender is now blocked. {refusal} {remedy}")


def _why_no_redraft(run: Run) -> str:
    name = run.persona.name
    if run.state.is_active:
        return f"{name} is still at work. Try again in a moment."
    if run.state in (RunState.HELD, RunState.WAITING):
        return f"{name} is also waiting for something else on this thread. Decide that first."
    return (
        f"{name} has finished the work that it belongs to. Edit the draft yourself, "
        f"or reject it and use Tell to ask {name} for another."
    )


def _check_subject(heading: Mapping[str, Any], typed: str | None) -> None:
    if typed is not None and one_line(typed) != heading["subject"]:
        raise InvalidInput(
            "The subject cannot be empty, and a reply's subject cannot be changed. "
            f"Write “{heading['subject']}”.",
            field="subject",
        )


def _add_files(
    approval: Approval, context: Context, values: dict[str, Any], added: Sequence[AnyFile]
) -> list[str]:
    """Store an operator's files for this mail, and return the names by which it attaches them."""
    kept = dict.fromkeys(find_file(context, name) for name in values["attachments"])
    if excess := files_over_limits([*kept, *added]):
        raise InvalidInput(excess, field="attachments")
    heading: Mapping[str, Any] = approval.heading or {}
    rows = files_on_thread(approval.thread, store_files(added))
    for row in rows:
        row.made_for = addresses.mailbox(heading["to"][0])
        row.made_by_run_id, row.is_from_an_edit = approval.run_id, True
    session().add_all(rows)
    session().flush()
    return [f"#{row.id}" for row in rows]


def _note_decision(approval: Approval) -> None:
    if approval.heading and approval.thread.taken_at:  # a redraft's leave to go on ends here
        approval.run.redraft_at = None
    if approval.kind is ApprovalKind.CALL and approval.run.message.correspondent:
        thread_states.on_decided_call(approval.thread)
    drafts.record_decision(approval)
    auto_labels.relabel_turn_of(approval.step)
    auto_labels.ask_labellers_again(approval.run_id)


def _differs(values: dict[str, Any], proposed: dict[str, Any]) -> bool:
    """Compare by value, because the form may format the same JSON differently."""
    return bool(to_jsonable_python(values) != to_jsonable_python(proposed))


def _waits_for(approval: Approval) -> bool:
    """Return whether the run is held and has no other call that needs a decision."""
    session().flush()
    session().refresh(approval.run, ["state"])
    held = select(Step.id).filter_by(run_id=approval.run_id, state=StepState.HELD)
    return approval.run.state is RunState.HELD and session().scalar(held) is None
