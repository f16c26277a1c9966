"""Claims a queued proposal, and has the persona's model write it. This never changes an article."""

import logging
from datetime import timedelta
from typing import Any

from sqlalchemy import exists, select, update

from protege import signals
from protege.base import state, watch
from protege.base.text import describe, one_line
from protege.core import staff, visibility
from protege.db.lease import Claim, Lease, LeaseLost, count_due, leased
from protege.db.queues import local_worker
from protege.db.transactions import after_commit, commit_and_release, lock, session, transaction
from protege.errors import ModelError, ModelUnavailable, PromptTooLong
from protege.inference import choices, estimate, shape
from protege.knowledge import retrieval
from protege.learning import gaps, prompt, wording
from protege.learning.details import Details
from protege.models import (
    Article,
    Pause,
    PersonaRecord,
    Proposal,
    ProposalState,
    Spending,
    Thread,
    now,
)
from protege.models.run import ModelUse
from protege.providers import ModelRequest, Turn
from protege.rehearsal.planning import live_mail_waits
from protege.runs import failures

log = logging.getLogger(__name__)

TICK_SECONDS = 2
MAX_ATTEMPTS = 5  # the last comes about an hour and a half after the first
_FIRST_WAIT = timedelta(minutes=1)
_PASSAGES = 3
_PROMPT_SIZE = 8000  # characters, which leaves room for the reply in a window of 4,096 tokens
_PAUSE_SECONDS = 0.05  # between batches, so that other writers get a turn

_MAY_START = (
    ~Pause.is_on(),
    exists().where(
        Thread.id == Proposal.thread_id,
        PersonaRecord.id == Thread.persona_id,
        PersonaRecord.active,
        ~Spending.has_reached_budget(PersonaRecord.id),
    ),
)


def tick() -> None:
    """Group new gaps, and write the proposals that are due, one at a time."""
    stopping = local_worker.get().stopping
    while (gaps.sort_and_commit() or propose_next()) and not stopping.wait(_PAUSE_SECONDS):
        pass


def propose_next() -> bool:
    """Write the next proposal, and return whether there was one. Mail that waits goes first."""
    may_begin = count_due(Proposal, *_MAY_START, limit=1) and not live_mail_waits()
    commit_and_release(keep_loaded=False)
    if not may_begin:
        return False
    claim = Claim.of_longest_due(Proposal, *_MAY_START, attempts=Proposal.attempts + 1)
    if (lease := claim.claim()) is None:
        return False
    used: list[ModelUse] = []
    theirs = Thread.id == Proposal.thread_id, Proposal.id == lease.id
    payer = session().scalar(select(Thread.persona_id).where(*theirs))
    try:
        with leased(lease), failures.recorded_by(lambda error: _commit_error(lease, used, error)):
            _commit(lease, used, **_write(lease, used))
    except LeaseLost:
        log.info("Proposal %s was erased, or passed to another worker.", lease.id)
        with transaction(keep_loaded=False):
            _charge(payer, used)  # the provider bills these tokens all the same
    return True


def _write(lease: Lease, used: list[ModelUse]) -> dict[str, Any]:
    """Ask the model, and return the proposal's new values. The tokens are added to `used`."""
    proposal = lease.work(Proposal)
    gap, mail = proposal.gap, proposal.gap.message
    if proposal.attempts > MAX_ATTEMPTS:
        raise ModelError("Its worker stopped each time that it tried to write this.")
    if not (gaps.is_listed(gap) and (answers := gaps.answers_to(gap))):
        return {"state": ProposalState.DISMISSED}
    details = Details(mail, "\n\n".join(answers))
    asked = f"{mail.subject}\n\n{wording.without_frame(mail.new_text or mail.text)}"
    question = details.removed_from(asked)
    answer = details.removed_from("\n\n".join(map(wording.without_frame, answers)))
    choice = choices.first(mail.persona, mail.persona.model)
    # The model sees internal articles only if the run could, and its proposal is then internal.
    scope, sample = visibility.article_scope(gap.run), gap.question
    is_internal = scope.internal or bool(gap.run.has_internal_text)
    # An answer to a colleague was not written for customers, even if their mail was unverified.
    is_internal = is_internal or staff.are_all([mail.sender])
    commit_and_release()
    passages = retrieval.find(f"{sample}\n{answer[:500]}", scope, limit=_PASSAGES)

    def ask(size: int) -> Turn:
        messages = prompt.messages(question, answer, passages, size=size)
        settings = {name: one for name, one in choice.settings.items() if "tool" not in name}
        shaped = shape.strict(messages) if choice.provider.is_built_in else messages
        request = ModelRequest(model=choice.model, settings=settings, messages=shaped, tools=[])
        return _complete(lease, choice, request, used)

    try:
        turn = ask(_PROMPT_SIZE)
    except PromptTooLong:
        turn = ask(_PROMPT_SIZE // 3)
    if turn.is_truncated:
        raise ModelError("The model reached its limit of tokens before it finished the article.")
    if (found := prompt.read(turn.text, passages)) is None:
        return {"state": ProposalState.DECLINED}
    return {
        "state": ProposalState.PENDING,
        "internal": is_internal,
        "article_id": found.passage.article.id if found.passage else None,
        "title": details.removed_from(found.title) or one_line(sample, 200),
        "text": details.removed_from(found.text),
        "replaces": found.replaces
        if found.passage and found.replaces in found.passage.text
        else "",
    }


def _complete(
    lease: Lease, choice: choices.Choice, request: ModelRequest, used: list[ModelUse]
) -> Turn:
    def count(turn: Turn) -> None:
        usage = estimate.usage_of(request, turn)
        used.append(choice.record_of(usage, model=turn.model or choice.model))

    seconds = 2 * state.current().settings.model_timeout + watch.DEFAULT_SECONDS
    try:
        with lease.interruptible(), watch.time_limit("The provider", watch.Code.OURS, seconds):
            turn = choice.provider.client.complete(request, lambda text: None)
    except ModelError as error:
        if error.partial_turn:
            count(error.partial_turn)
        raise
    count(turn)
    return turn


def _charge(persona_id: int | None, used: list[ModelUse]) -> None:
    """Add the tokens to the persona's spending, unless it has been deleted."""
    if used and (found := session().scalar(select(PersonaRecord.id).filter_by(id=persona_id))):
        Spending.add(found, sum(one["input"] + one["output"] for one in used))


def _commit_error(lease: Lease, used: list[ModelUse], error: BaseException) -> None:
    if not isinstance(error, ModelError):
        log.error("Proposal %s failed.", lease.id, exc_info=error)
    reason = one_line(str(error)) if isinstance(error, ModelError) else describe(error)
    attempts = lease.work(Proposal).attempts
    if isinstance(error, ModelUnavailable) and attempts < MAX_ATTEMPTS:
        due_at = now() + _FIRST_WAIT * 4 ** (attempts - 1)
        _commit(lease, used, state=ProposalState.QUEUED, reason=reason, due_at=due_at)
    else:
        _commit(lease, used, state=ProposalState.FAILED, reason=reason)


def _commit(lease: Lease, used: list[ModelUse], **values: Any) -> None:
    """Store the outcome together with its cost, and end the lease."""
    with transaction(keep_loaded=False):
        proposal = lease.work(Proposal)
        if used:
            # This tells reports that the thread's cost has changed.
            changed = update(Thread).filter_by(id=proposal.thread_id).values(is_unreported=True)
            session().execute(changed)
            _charge(proposal.gap.run.persona_id, used)
        lock(gaps.LOCK)
        if not gaps.is_listed(proposal.gap):
            values = {"state": ProposalState.DISMISSED}
        if values["state"] is ProposalState.DECLINED:
            gaps.offer_next_answer(proposal.group_id)
        if article_id := values.get("article_id"):  # it may have been deleted meanwhile
            values["article_id"] = session().scalar(select(Article.id).filter_by(id=article_id))
        usage = [*(proposal.usage or ()), *used]
        lease.release_in_transaction(**{"due_at": None, "reason": "", "usage": usage, **values})
        after_commit(signals.refresh_pages)
