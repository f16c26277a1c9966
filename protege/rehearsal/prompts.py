"""Builds a case's prompt: what the model read in the run, with the new instructions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from sqlalchemy import event, func, select
from sqlalchemy.orm import ORMExecuteState, with_loader_criteria

from protege.base.text import storable
from protege.context import Context
from protege.db.previews import storing_nothing
from protege.db.statements import set_committed
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inference import chat, echoes, window
from protege.knowledge import briefing
from protege.models import Memory, Message, Rehearsal, Revision, Run, Step, StepKind, Trace
from protege.providers import PromptMessage
from protege.rehearsal.planning import kind_of
from protege.resolvers import KnowledgeResolver
from protege.resolvers.base import contribution
from protege.runs import prompt

Prompt = list[PromptMessage]


def lacked_todays_passages(run: Run) -> bool:
    """Return whether the run read no article, but would be given some now. Its trace has none."""
    chain = prompt.resolvers_for(run, kind_of(run.persona))
    if run.article_uses or not any(isinstance(one, KnowledgeResolver) for one in chain):
        return False
    try:
        return bool(briefing.for_mail(run))
    except briefing.SearchFailed:
        return False


def from_trace(run: Run, instructions: str) -> Prompt | None:
    """Return the traced prompt with new instructions, or None if no trace holds the old ones.

    A shortened prompt is not used, since the model could not read what was left out of it.
    """
    first_turn = select(func.min(Step.id)).filter_by(run_id=run.id, kind=StepKind.TURN)
    traced = select(Trace.request, Trace.created_at).filter_by(step_id=first_turn.scalar_subquery())
    if (trace := session().execute(traced).first()) is None:
        return None
    if any(one["function"]["name"] == window.READER.name for one in trace.request.get("tools", ())):
        return None
    saved = select(Revision.instructions).filter_by(persona_id=run.persona_id)
    latest = saved.order_by(Revision.id.desc()).limit(1)
    # The persona may have been edited while the run waited, or while the model wrote.
    versions = [
        storable(session().scalar(latest.where(Revision.created_at <= moment)) or "")
        for moment in (trace.created_at, run.started_at)
    ]
    # The rehearsal may use another model, which could refuse the reasoning of this one.
    messages = [echoes.without_echoes(one) for one in chat.messages_of(trace.request)]
    is_unchanged = set(versions) == {instructions}
    return messages if is_unchanged else _with_instructions(messages, versions, instructions)


def _with_instructions(messages: Prompt, versions: Sequence[str], new: str) -> Prompt | None:
    """Replace the old instructions. Mail can quote them, so a user message must match in full."""
    known = [old for old in versions if old.strip()]
    for old in known:
        whole = [one for one in messages if one.content == old and one.role in ("system", "user")]
        if whole:
            return _replaced(messages, whole, old, new)
    for old in known:
        within = [one for one in messages if one.role == "system" and old in one.content]
        if len(within) == 1 and within[0].content.count(old) == 1:
            return _replaced(messages, within, old, new)
    return None


def _replaced(messages: Prompt, targets: Prompt, old: str, new: str) -> Prompt:
    """Put the new text in the target messages, and drop any that this leaves empty."""
    swapped = []
    for message in messages:
        if message not in targets:
            swapped.append(message)
        elif (content := message.content.replace(old, new)).strip():
            swapped.append(replace(message, content=content))
    return swapped


def from_resolvers(run: Run, rehearsal: Rehearsal) -> Prompt:
    """Build the prompt again. Resolvers see the app's current data, and their writes are undone."""
    run_id, kind = run.id, run.persona.kind
    new, old, model = rehearsal.instructions, rehearsal.instructions_before, rehearsal.model
    messages = _resolved(run_id, instructions=new, model=model)
    is_shown = new.strip() and any(new in one.content for one in messages if one.role == "system")
    if new != old and not is_shown and messages == _resolved(run_id, instructions=old, model=model):
        raise InvalidInput(
            f"No resolver of {kind} gives the model the persona's instructions in this run, so "
            "changing them does nothing. Add a LoadTextResolver for them to its chain.",
            field="instructions",
        )
    return messages


def _resolved(run_id: int, **tried: object) -> Prompt:
    run, resolved = session().get_one(Run, run_id), []
    for resolver in prompt.resolvers_for(run, kind_of(run.persona)):
        with _as_it_began(run_id, tried) as run:
            resolved += contribution(resolver, Context.of(run))
    with _as_it_began(run_id, tried) as run:
        return prompt.with_mail(run, resolved)


@contextmanager
def _as_it_began(run_id: int, tried: dict[str, object]) -> Iterator[Run]:
    """Yield the run with the changed persona, and hide the rows that came after it started.

    This is entered once for each resolver, since a resolver may close or replace the session.
    """
    own = session()
    own.expire_all()
    run = own.get_one(Run, run_id)
    set_committed(run.persona, tried)
    bounds = {
        Message: (Message.id <= run.message_id) | (Message.created_at < run.started_at),
        Run: Run.id <= run_id,
        Step: Step.created_at < run.started_at,
        Memory: Memory.created_at < run.started_at,
    }
    options = [
        with_loader_criteria(table, bound, propagate_to_loaders=False)
        for table, bound in bounds.items()
    ]

    def hide_what_came_later(query: ORMExecuteState) -> None:
        if query.is_select and not query.is_column_load:
            query.statement = query.statement.options(*options)

    event.listen(own, "do_orm_execute", hide_what_came_later)
    try:
        with storing_nothing():
            yield run
    finally:
        event.remove(own, "do_orm_execute", hide_what_came_later)
