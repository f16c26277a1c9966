"""Previews of the prompt that a persona would get, built on rows that are never stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from traceback import format_exception
from typing import Any, TypeVar

from sqlalchemy import inspect

from protege.base import addresses, state
from protege.base.text import one_line, storable
from protege.context import Context
from protege.core import access_rules
from protege.core.trust import HOST, Principal
from protege.db.base import Row
from protege.db.previews import storing_nothing
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inference import prompt
from protege.mail import routing
from protege.models import Direction, Message, Origin, Run, RunState, Thread
from protege.models.arrival import Decision, Gate, Verification
from protege.models.persona import PersonaRecord, Responsibility
from protege.providers import PromptMessage, ToolSpec
from protege.resolvers import KnowledgeResolver
from protege.resolvers.base import AnyResolver, ResolverError, contribution, name_of
from protege.runs.kinds import app_kinds, toolset_of
from protege.runs.prompt import about_missing_tools, about_signature, resolvers_for
from protege.tools.mcp.link import PAGE_WAIT_SECONDS

R = TypeVar("R", bound=Row)

_NO_ROW = 0  # an id that queries can compare with, and that finds nothing


@dataclass(frozen=True)
class Part:
    resolver: str
    messages: Sequence[PromptMessage] = ()
    error: str = ""
    traceback: str = ""


@dataclass(frozen=True)
class Preview:
    parts: Sequence[Part]
    closing: PromptMessage
    tools: Sequence[ToolSpec]


def admission(persona: PersonaRecord, sender: str, verification: Verification) -> Decision:
    """Return what the access rules would decide about a sender."""
    if blocked := access_rules.reason_blocked(_address(sender)):
        return Decision(Gate.ACCESS, False, blocked, persona.address)
    decision = access_rules.decide(persona, _address(sender), verification)
    if decision.passed and not persona.active:
        reason = f"{persona.name} is deactivated. Once it is active: {decision.reason}"
        return Decision(Gate.ROUTING, False, reason, persona.address)
    return decision


def of_mail(
    persona: PersonaRecord, *, sender: str, subject: str, text: str, verification: Verification
) -> Preview:
    """Preview the prompt for the first mail of a new thread."""
    sender = _address(sender)
    origin = Origin.PERSONA if routing.owner(sender) else Origin.OUTSIDE
    principal = Principal(sender, verification) if origin is Origin.OUTSIDE else Principal()
    run = _run(persona, origin, principal, sender, one_line(subject), storable(text))
    return _preview(run)


def of_responsibility(duty: Responsibility) -> Preview:
    console = state.current().settings.console_address
    run = _run(duty.persona, Origin.RESPONSIBILITY, HOST, console, duty.name, duty.instructions)
    run.responsibility, run.responsibility_id = duty, duty.id
    return _preview(run)


def _address(text: str) -> str:
    if address := addresses.parse(text):
        return address
    raise InvalidInput(
        f"“{one_line(text)}” is not an address. Write it as maya@example.com.", field="sender"
    )


def _preview(run: Run) -> Preview:
    persona = run.persona
    kind = app_kinds.get().get(persona.kind)
    if kind is None:
        raise InvalidInput(f"Give {persona.name} a kind that the app has, first.", field="kind")
    # A run puts passages next to its mail, wherever their resolver is listed.
    chain = sorted(resolvers_for(run, kind), key=lambda one: isinstance(one, KnowledgeResolver))
    closing = prompt.inbound(run.message)
    found = toolset_of(persona.kind).available(persona, wait=PAGE_WAIT_SECONDS)
    tools = [tool.offer() for tool in found.tools if tool.is_offered(persona, run)]
    notes = [Part("Missing tools", [about_missing_tools(reason)]) for reason in found.missing]
    if signed := about_signature(persona):
        notes.append(Part("Signature", signed))
    with storing_nothing():
        parts = [_part(resolver, Context.of(run)) for resolver in chain]
        return Preview([*parts, *notes], closing, tools)


def _part(resolver: AnyResolver, context: Context) -> Part:
    try:
        return Part(name_of(resolver), contribution(resolver, context))
    except ResolverError as error:
        session().rollback()  # after a failed query, PostgreSQL refuses all others
        traceback = "".join(format_exception(error.__cause__))
        return Part(name_of(resolver), error=str(error), traceback=traceback)


def _run(
    persona: PersonaRecord,
    origin: Origin,
    principal: Principal,
    sender: str,
    subject: str,
    text: str,
) -> Run:
    its: dict[str, object] = {"persona": persona, "persona_id": persona.id}
    thread = _unsaved(
        Thread,
        **its,
        subject=subject,
        contact=sender,
        correspondent=principal.correspondent,
        verification=principal.verification,
    )
    its |= {"thread": thread, "thread_id": _NO_ROW}
    message = _unsaved(
        Message,
        **its,
        direction=Direction.INBOUND,
        origin=origin,
        from_address=sender,
        to=[persona.address],
        subject=subject,
        text=text,
    )
    principal.assign_to(message)
    return _unsaved(Run, **its, message=message, message_id=_NO_ROW, state=RunState.RUNNING)


def _unsaved(table: type[R], **values: Any) -> R:
    """Return an unsaved row with its columns' defaults filled in."""
    for name, column in inspect(table).columns.items():
        if (default := getattr(column, "default", None)) is not None and name != "terms":
            values.setdefault(name, default.arg(None) if default.is_callable else default.arg)
    return table(id=_NO_ROW, **values)
