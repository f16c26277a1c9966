"""Builds what a run's model reads before its first turn: the resolvers' parts, then the mail."""

from collections.abc import Iterator, Sequence

from protege.core import trust, unanswered, visibility
from protege.inference import prompt
from protege.knowledge.briefing import PassagesMessage
from protege.models import Excerpt, Message, Origin, PersonaRecord, Run
from protege.providers import PromptMessage
from protege.resolvers.base import AnyResolver
from protege.resolvers.quote_dedup import Shown
from protege.runs import coalescing
from protege.runs.kinds import Persona

_MAX_EARLIER = 100  # open mails that one reply can answer


def resolvers_for(run: Run, kind: type[Persona]) -> Sequence[AnyResolver]:
    is_scheduled = run.message.origin is Origin.RESPONSIBILITY
    return kind.responsibility_resolvers if is_scheduled else kind.message_resolvers


def commit_taint(run: Run) -> None:
    """Lower the run's trust to that of the least trusted text that its prompt may hold."""
    if run.is_alone:
        return trust.commit_prompt_taint(run, [], [])
    mail = [*visibility.earlier_mail(run), *coalescing.mail_since_retry(run)]
    return trust.commit_prompt_taint(run, mail, visibility.tainted_runs(run))


def about_missing_tools(reason: str) -> PromptMessage:
    advice = "If you need them, do not guess: say so, or hand the thread to a person."
    return PromptMessage(role="system", content=f"{reason} {advice}")


def about_signature(persona: PersonaRecord) -> list[PromptMessage]:
    """Return a note that tells the model of the persona's signature, if it has one."""
    note = (
        "This signature is added below each mail that you send outside the company. "
        f"Do not sign such mail yourself, and do not repeat any of it:\n\n{persona.signature}"
    )
    return [PromptMessage(role="system", content=note)] if persona.signature else []


def with_mail(run: Run, resolved: list[PromptMessage]) -> list[PromptMessage]:
    """Return the resolvers' messages, followed by the mail that the run answers."""
    known = {call.id for one in resolved for call in one.calls}
    passages = [one for one in resolved if isinstance(one, PassagesMessage)]
    stable = [one for one in resolved if not isinstance(one, PassagesMessage)]
    briefing = [*stable, *(() if run.is_alone else _superseded_work(run, known=known))]
    # The note goes before the history, so that a provider's cache of the prompt still matches.
    at = next((n for n, one in enumerate(briefing) if one.role != "system"), len(briefing))
    briefing[at:at] = about_signature(run.persona)
    shown = Shown(briefing)
    briefing += passages
    for message in [run.message] if run.is_alone else run.messages():
        if message.forwarded_by:
            briefing.append(prompt.about_forward(message))
        briefing.append(prompt.inbound(message, shown.text_of(message)))
    return [*briefing, *map(prompt.later_mail, coalescing.mail_since_retry(run))]


def excerpts_in(briefing: Sequence[PromptMessage]) -> list[Excerpt]:
    """Return the excerpts of articles that the briefing holds."""
    return [part for one in briefing if isinstance(one, PassagesMessage) for part in one.excerpts]


def open_mail_in(briefing: Sequence[PromptMessage], run: Run) -> list[Message]:
    """Return the earlier unanswered mail that the briefing shows. Not every kind shows history."""
    earlier = [one for one in unanswered.open_on(run.thread) if one.id < run.message_id]
    said = [one.content for one in briefing if one.role == "user"]
    return [
        mail
        for mail in earlier[-_MAX_EARLIER:]
        if any(prompt.inbound(mail, text).content in said for text in {mail.new_text, None})
    ]


def _superseded_work(run: Run, *, known: set[str]) -> Iterator[PromptMessage]:
    """Yield the mail and steps of runs that this one superseded, unless a resolver showed them."""
    for earlier in coalescing.superseded_by(run):
        if known.isdisjoint(step.call_id for step in earlier.steps):
            yield from map(prompt.inbound, earlier.messages())
            yield from prompt.replay(earlier.steps, media={})
