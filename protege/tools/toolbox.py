"""The tools of one run: which may be called, which need approval, and calling them."""

import logging
from dataclasses import replace
from traceback import format_exc
from typing import Any

from pydantic_core import to_json
from sqlalchemy import select

from protege.base.watch import Code, time_limit
from protege.context import Context
from protege.core import trust
from protege.db.lease import LeaseLost
from protege.db.outages import is_our_outage
from protege.db.transactions import commit_and_release, is_in_block, session
from protege.errors import EffectUnknown, InvalidCall, StoreUnavailable, ToolError
from protege.inference import window
from protege.inference.run_journal import Held, Result, RunJournal
from protege.models import Approval, ApprovalKind, ApprovalState, Ending, RunState, Step, StepState
from protege.providers import ToolSpec
from protege.tools.base import Tool
from protege.tools.follow_ups import follow_up
from protege.tools.handoff import hand_off
from protege.tools.mcp.link import RUN_WAIT_SECONDS
from protege.tools.memory import forget, remember
from protege.tools.sending import has_attachments, hold_as_a_draft, no_reply, send_email
from protege.tools.tagging import tag_thread
from protege.tools.toolset import Toolset

log = logging.getLogger(__name__)

_INTERNAL_TOOLS = (send_email, no_reply, hand_off, follow_up, remember, forget, tag_thread)
_TOOL_BROKE = "The tool broke, and operators can see why. Do not assume that it had its effect."


class Toolbox:
    def __init__(self, toolset: Toolset, journal: RunJournal) -> None:
        self._toolset, self._tools, self._journal = toolset, dict(toolset.own), journal

    def add_server_tools(self) -> list[str]:
        """Add the tools of the kind's MCP servers, and return why any of them are missing."""
        found = self._toolset.available(self._journal.run.persona, wait=RUN_WAIT_SECONDS)
        self._tools |= {tool.name: tool for tool in found.tools}
        return found.missing

    def offered(self) -> list[ToolSpec]:
        run = self._journal.run
        return [tool.offer() for tool in self._tools.values() if tool.is_offered(run.persona, run)]

    def may_repeat(self, call: Step) -> bool:
        if call.tool == window.READER.name:
            return True
        tool = self._tools.get(call.tool) or self._toolset.find(call.tool)
        return bool(tool and tool.idempotent)

    def execute(self, call: Step) -> Ending | None:
        """Execute one call and record its result. Return an ending if the run must wait or stop."""
        journal, run_id, name = self._journal, self._journal.lease.id, call.tool
        if call.state is StepState.STARTED and not self.may_repeat(call):
            unsure = f"{name} was interrupted, and may or may not have had its effect."
            return Ending(RunState.WAITING, unsure)
        if ending := journal.withdraw_if_stale(call):
            return ending
        if not (is_internal := self._writes_only_our_tables(call)):
            journal.commit_start(call)
        try:
            if is_internal:
                journal.commit_with_turn(call, lambda: self._call(call))
            else:
                journal.commit_result(self._call(call))
        except (Exception, SystemExit) as error:
            if isinstance(error, LeaseLost | StoreUnavailable) or is_our_outage(error):
                raise  # nothing is recorded, so whoever resumes the run finds the call interrupted
            journal.roll_back_call(call)
            if isinstance(error, Held):
                return journal.hold_call(error)
            if isinstance(error, EffectUnknown):  # the call stays started, as after a crash
                unsure = f"{error} The call may or may not have had its effect."
                return Ending(RunState.WAITING, unsure)
            if isinstance(error, ToolError):
                journal.commit_error(str(error), is_invalid=isinstance(error, InvalidCall))
            else:
                log.exception("Run %s: the tool %s raised.", run_id, name)
                journal.commit_error(_TOOL_BROKE, format_exc())
        return None

    def _writes_only_our_tables(self, call: Step) -> bool:
        """Return whether the call has no outside effect and waits on no network."""
        if call.decided_by or self._tools.get(call.tool) not in _INTERNAL_TOOLS:
            return False
        return not has_attachments(call.arguments)

    def _fetch_if_missing(self, name: str) -> None:
        """Ask its server for a tool that this process has not seen, such as an approved one."""
        if name in self._tools or not self._journal.run.persona.may_call(name):
            return
        if (server := self._toolset.server_of(name)) and (tool := server.fetch_tool(name)):
            self._tools[name] = tool

    def _call(self, call: Step) -> Result:
        """Run the tool. Raise `Held`, before it has done anything, if an operator must approve."""
        if call.tool == window.READER.name:  # a shortened request offers it, whatever the scope
            return Result(window.read(self._journal.conversation(), call.arguments))
        self._fetch_if_missing(call.tool)
        names = [spec.name for spec in self.offered()]
        if call.tool not in names:
            raise InvalidCall(f"You have no such tool. Yours are: {', '.join(names) or 'none'}.")
        tool, approval = self._tools[call.tool], _approval_of(call)
        context = replace(
            Context.of(self._journal.run),
            idempotency_key=call.idempotency_key,
            approved_by=approval.decided_by if approval else None,
        )
        limit = f"The tool {tool.name}", Code.HOSTS_TOOL.unless_ours(tool), tool.timeout
        with time_limit(*limit):  # the tool's parameter types may have slow validators
            values = tool.validate_call(context, approval.arguments if approval else call.arguments)
        if approval is None and (reason := _reasons_to_hold(tool, context, values)):
            if tool is send_email:
                hold_as_a_draft(context, values, reason)
            raise Held(ApprovalKind.CALL, reason, None)
        verdict = f"{approval.verdict()}\n" if approval else ""
        if not is_in_block():
            commit_and_release()  # the tool may wait on the network
        try:
            with time_limit(*limit):
                result = result_of(tool.apply(context, values))
        except ToolError as error:
            raise ToolError(f"{verdict}{error}") from None
        has_more_to_read = bool(approval and approval.note)
        ends_run = result.ends_run and not has_more_to_read
        return replace(result, text=verdict + result.text, ends_run=ends_run)


def _approval_of(call: Step) -> Approval | None:
    if not call.decided_by:
        return None
    approved = select(Approval).filter_by(step_id=call.id, state=ApprovalState.APPROVED)
    return session().scalar(approved)


def _reasons_to_hold(tool: Tool[..., Any], context: Context, values: dict[str, Any]) -> str:
    """Return every reason why the call needs approval, since one approval overrides them all."""
    if callable(tool.approval):
        commit_and_release()  # the function may wait on the network
    with time_limit(f"The approval function of {tool.name}", Code.HOSTS_TOOL, tool.timeout):
        own = tool.reason_to_hold(context, values)
    if not own and tool.name in context.persona.approval_scope:
        own = f"{context.persona.name}'s calls of {tool.name} need approval."
    unverified = trust.reason_to_hold_call(
        context.run,
        read_only=tool.read_only,
        verified_sender=tool.verified_sender,
        needs_trusted_run=tool.needs_trusted_run,
        is_held_anyway=bool(own),
    )
    return " ".join(filter(None, [unverified, own]))


def result_of(value: object) -> Result:
    if isinstance(value, Result):
        return value
    if value is None or value == "":
        return Result("Done.")
    if isinstance(value, str):
        return Result(value)
    try:
        return Result(to_json(value, fallback=str).decode())
    except ValueError:  # the tool has had its effect, so its call must not count as failed
        return Result(str(value))
