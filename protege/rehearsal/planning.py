"""Picks the runs for a rehearsal, and estimates how many tokens it will use."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from flask import has_request_context
from sqlalchemy import exists, func, select

from protege.base import state
from protege.base.provider_config import DEFAULT
from protege.base.text import counted, one_line
from protege.db.lease import count_due
from protege.db.queues import local_worker
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inference import choices
from protege.knowledge import briefing
from protege.models import Heartbeat, Label, Message, PersonaRecord, Trace
from protege.models.persona import unix_lines
from protege.models.run import Run, RunState, Step, StepKind
from protege.providers import ToolSpec
from protege.rehearsal.article_trials import Trial, relevant_runs
from protege.resolvers import KnowledgeResolver
from protege.runs.kinds import Persona, app_kinds
from protege.runs.queue import MAY_START
from protege.tools import search_knowledge
from protege.tools.mcp.link import PAGE_WAIT_SECONDS, RUN_WAIT_SECONDS
from protege.tools.toolset import Toolset

USUAL_RUNS = 20
MAX_RUNS = 200
MAX_INSTRUCTIONS_LENGTH = 200_000  # characters

_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_ANSWER = 100
_ITS_TURNS = Step.run_id == Run.id, Step.kind == StepKind.TURN


@dataclass(frozen=True, kw_only=True)
class Plan:
    persona: PersonaRecord
    instructions: str
    model: str | None
    label: Label | None
    runs: Sequence[int]
    tokens: int
    trial: Trial | None = None

    @property
    def changes_nothing(self) -> bool:
        return (self.instructions, self.model) == (self.persona.instructions, self.persona.model)

    def __str__(self) -> str:
        runs = counted(len(self.runs), "run") + (f" labelled {self.label}" if self.label else "")
        return f"{runs}, and about {self.tokens:,} tokens"


def plan(
    persona: PersonaRecord, *, instructions: str, model: str | None, last: int, label: Label | None
) -> Plan:
    """Plan to rehearse the persona's `last` runs, or the last ones that have the label."""
    _check(persona, last)
    instructions = _checked_instructions(instructions, persona)
    if not (ids := _latest_runs(persona, last, label)):
        raise InvalidInput(_reason_for_no_runs(persona, label), field="")
    return _estimated(persona, ids, instructions=instructions, model=model, label=label)


def plan_for_article(persona: PersonaRecord, trial: Trial, *, last: int) -> Plan:
    """Plan to try an article on up to `last` of the persona's latest runs: those that it fits."""
    _check(persona, last)
    allowed = trial.content.persona_ids
    if allowed is not None and persona.id not in allowed:
        raise InvalidInput(f"{persona.name} may not use this article. Choose another persona.")
    if not uses_articles(persona):
        raise not_given_passages(persona)
    if not (ids := relevant_runs(trial, _latest_runs(persona, MAX_RUNS, None))):
        whose = " An internal article is only for staff's mail." if trial.content.internal else ""
        raise InvalidInput(
            f"This article matches none of {persona.name}'s recent mail.{whose} "
            "Choose another persona, or use the words that senders use."
        )
    more = min(len(trial.content.text), briefing.DEFAULT_TOKENS * _CHARACTERS_PER_TOKEN)
    planned = _estimated(
        persona, ids[:last], instructions=persona.instructions, model=persona.model, more=more
    )
    return replace(planned, trial=trial)


def uses_articles(persona: PersonaRecord) -> bool:
    return is_given_passages(persona) or searches_articles(persona)


def is_given_passages(persona: PersonaRecord) -> bool:
    return any(isinstance(one, KnowledgeResolver) for one in kind_of(persona).message_resolvers)


def not_given_passages(persona: PersonaRecord) -> InvalidInput:
    return InvalidInput(
        f"{persona.name} is not given articles. Add KnowledgeResolver() to the "
        f"message_resolvers of {persona.kind}, or choose another persona.",
        field="persona",
    )


def searches_articles(persona: PersonaRecord) -> bool:
    """Return whether the persona has the built-in `search_knowledge`, and not a host's own."""
    own = Toolset(kind_of(persona).tools).own.get(search_knowledge.name)
    return own is search_knowledge and persona.may_call(search_knowledge.name)


def _check(persona: PersonaRecord, last: int) -> None:
    if not 0 < last <= MAX_RUNS:
        raise InvalidInput(f"Give a number of runs from 1 to {MAX_RUNS}.", field="last")
    if (provider := persona.provider or DEFAULT) not in choices.app_providers.get():
        raise InvalidInput(choices.why_missing(provider), field="")
    tools_of(persona)  # it raises while an MCP server is down


def _estimated(
    persona: PersonaRecord,
    ids: Sequence[int],
    *,
    instructions: str,
    model: str | None,
    label: Label | None = None,
    more: int = 0,
) -> Plan:
    """Return the plan for these runs. Each prompt gains `more` characters of articles."""
    tools = json.dumps([vars(tool) for tool in tools_of(persona)])
    runs = _facts_of(ids)
    more += len(instructions) - len(persona.instructions)
    tokens = sum(_tokens(run, more=more, fixed=len(instructions) + len(tools)) for run in runs)
    return Plan(
        persona=persona,
        instructions=instructions,
        model=one_line(model or "") or None,
        label=label,
        runs=[run.id for run in runs],
        tokens=round(tokens, 2 - len(str(tokens))),
    )


def kind_of(persona: PersonaRecord) -> type[Persona]:
    if kind := app_kinds.get().get(persona.kind):
        return kind
    remedy = f"Add it to Protege(personas=[...]), or give {persona.name} another."
    raise InvalidInput(f"The app has no kind called {persona.kind}. {remedy}", field="")


def tools_of(persona: PersonaRecord, run: Run | None = None) -> list[ToolSpec]:
    """Return the persona's tools. Without some of them, a rehearsal would show false changes."""
    wait = PAGE_WAIT_SECONDS if has_request_context() else RUN_WAIT_SECONDS
    found = Toolset(kind_of(persona).tools).available(persona, wait=wait)
    if found.missing:
        raise InvalidInput(f"{found.missing[0]} Rehearse once the server is back.", field="")
    return [tool.offer() for tool in found.tools if tool.is_offered(persona, run)]


def _checked_instructions(instructions: str, persona: PersonaRecord) -> str:
    text = unix_lines(instructions)
    if text.strip() == unix_lines(persona.instructions).strip():  # as with a file's last line break
        return persona.instructions
    if len(text) > MAX_INSTRUCTIONS_LENGTH:
        cause = f"The instructions are over {MAX_INSTRUCTIONS_LENGTH:,} characters."
        raise InvalidInput(f"{cause} Shorten them.", field="instructions")
    return text


def _latest_runs(persona: PersonaRecord, last: int, label: Label | None) -> Sequence[int]:
    """Return the latest runs in which the model took a turn, except those queued or running."""
    picked = (
        select(Run.id)
        .where(Run.persona_id == persona.id)
        .where(Run.state.not_in([RunState.QUEUED, RunState.RUNNING]))
        .where(exists().where(*_ITS_TURNS))
        .order_by(Run.id.desc())
        .limit(last)
    )
    if label:
        picked = picked.where(Run.id.in_(select(Trace.run_id).filter_by(label=label)))
    return session().scalars(picked).all()


def _facts_of(ids: Sequence[int]) -> Sequence[Any]:
    facts = select(
        Run.id,
        (Run.input_tokens + Run.output_tokens).label("tokens"),
        select(func.count()).where(*_ITS_TURNS).correlate(Run).scalar_subquery().label("turns"),
        func.length(Message.text).label("characters"),
    )
    return session().execute(facts.join(Run.message).where(Run.id.in_(ids))).all()


def _tokens(run: Any, *, more: int, fixed: int) -> int:
    """Estimate a case's tokens from the run's usage, or from text length if it has none."""
    if run.tokens:
        each_turn = max(run.tokens // run.turns + more // _CHARACTERS_PER_TOKEN, _TOKENS_PER_ANSWER)
    else:
        each_turn = (fixed + run.characters) // _CHARACTERS_PER_TOKEN + _TOKENS_PER_ANSWER
    return int(each_turn * run.turns)


def _reason_for_no_runs(persona: PersonaRecord, label: Label | None) -> str:
    if label is None:
        return f"{persona.name} has no past run to rehearse. Send it some mail first."
    is_tracing = state.current().settings.tracing
    remedy = "Label some in Traces" if is_tracing else "Turn PROTEGE_TRACING on to label them"
    return f"None of {persona.name}'s runs has a turn labelled {label}. {remedy}, or give no label."


def live_mail_waits() -> bool:
    """Return whether a real run is ready to start and a live worker has yet to claim it."""
    if not count_due(Run, MAY_START, limit=1):
        return False
    has_live_worker = select(exists().where(Heartbeat.is_recent()))
    return local_worker.get().is_working or bool(session().scalar(has_live_worker))
