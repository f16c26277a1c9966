"""Groups new gaps, queues their proposals, and lists the groups."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, exists, func, select, true, update

from protege import signals
from protege.db.indexes import Unindexed
from protege.db.transactions import after_commit, lock, session, transaction
from protege.errors import InvalidInput
from protege.learning import drafts, grouping
from protege.models import Article, Gap, GapReason, Proposal, ProposalState, Thread, now
from protege.models.gap import UNDECIDED
from protege.models.message import BY_OUR_PEOPLE, Direction, Message

LOCK = "gaps"
BATCH = 20  # gaps in one transaction, so that mail never waits long to be stored
MAX_ANSWERS = 3  # later replies on a thread are seldom about its question

_SPAM = select(Thread.id).where(Thread.spam_at.is_not(None)).correlate(None)
IS_LISTED: Sequence[ColumnElement[bool]] = Gap.is_open == true(), Gap.thread_id.not_in(_SPAM)


@dataclass(frozen=True, kw_only=True)
class Group:
    """The open gaps that ask the same thing."""

    sample: Gap  # the newest
    reasons: Counter[GapReason]
    is_answered: bool
    proposal: Proposal | None  # the newest

    @property
    def count(self) -> int:
        return self.reasons.total()

    @property
    def asked_at(self) -> datetime:
        return self.sample.created_at


def sort_and_commit() -> bool:
    """Group a batch of gaps, and queue proposals for answered ones. Return whether more wait."""
    waiting = select(Gap).where(Gap.has_news == true()).order_by(Gap.id).limit(BATCH)
    if not session().scalar(select(waiting.exists())):
        return False
    with transaction(keep_loaded=False):
        lock(LOCK)
        # A host that has no articles has not chosen to pay for proposals.
        has_articles = session().scalar(select(exists().select_from(Article)))
        locking = waiting.with_for_update(skip_locked=True, key_share=True)
        batch = session().scalars(locking.execution_options(populate_existing=True)).all()
        for gap in batch:
            gap.has_news = False
            if gap.group_id is None:
                grouping.assign(gap)
            if not has_articles:
                gap.answers_used = gap.answers
            elif _is_worth_a_proposal(gap):
                _queue(gap)
        after_commit(signals.refresh_pages)
    return len(batch) == BATCH


def commonest(*, limit: int, offset: int = 0) -> list[Group]:
    """Return the groups that have open gaps, the largest first."""
    ids = select(Gap.group_id).where(*IS_LISTED, Gap.group_id.is_not(None)).group_by(Gap.group_id)
    ranked = ids.order_by(func.count().desc(), Gap.group_id.desc()).limit(limit).offset(offset)
    return described([one for one in session().scalars(ranked) if one])


def described(group_ids: Sequence[int]) -> list[Group]:
    """Return these groups in the same order, without those that have no open gap."""
    reasons: dict[int, Counter[GapReason]] = defaultdict(Counter)
    newest: dict[int, int] = defaultdict(int)
    answered = set()
    totals = select(Gap.group_id, Gap.reason, func.count(), func.max(Gap.id), func.max(Gap.answers))
    totals = totals.where(*IS_LISTED, Gap.group_id.in_(group_ids))
    for row in session().execute(totals.group_by(Gap.group_id, Gap.reason)):
        group_id, reason, count, gap_id, answers = row
        assert group_id is not None
        reasons[group_id][reason], newest[group_id] = count, max(newest[group_id], gap_id)
        answered |= {group_id} if answers else set()
    samples = session().scalars(select(Gap).where(Gap.id.in_(newest.values())))
    sample_of = {one.group_id: one for one in samples}
    latest = select(func.max(Proposal.id)).where(Proposal.group_id.in_(group_ids))
    found = select(Proposal).where(Proposal.id.in_(latest.group_by(Proposal.group_id)))
    proposals = {one.group_id: one for one in session().scalars(found)}
    return [
        Group(
            sample=sample_of[one],
            reasons=reasons[one],
            is_answered=one in answered,
            proposal=proposals.get(one),
        )
        for one in group_ids
        if one in sample_of
    ]


def answers_to(gap: Gap) -> list[str]:
    """Return what people wrote to the gap's customer after the question, oldest first."""
    later = select(Message).where(
        Message.thread_id == gap.thread_id,
        Message.id > gap.message_id,
        Message.direction == Direction.OUTBOUND,
        Message.origin.in_(BY_OUR_PEOPLE),
    )
    replies = session().scalars(later.order_by(Message.id).limit(4 * MAX_ANSWERS))
    texts = [drafts.body_of(gap.approval.arguments)] if gap.approval else []
    texts += [
        one.new_text or one.text for one in replies if gap.message.correspondent in one.people
    ]
    return texts[:MAX_ANSWERS]


def close(group_id: int, *, by: str) -> None:
    """Take a group off the list with its undecided proposal, until the question is asked again."""
    lock(LOCK)
    session().execute(update(Gap).filter_by(group_id=group_id, is_open=True).values(is_open=False))
    # One that a model is writing is left to finish, so that its tokens are counted.
    idle = update(Proposal).where(*_undecided(group_id), Proposal.lease.is_(None))
    session().execute(idle.values(state=ProposalState.DISMISSED, decided_by=by, due_at=None))


def ask_for_proposal(group_id: int) -> None:
    """Queue a proposal from the group's newest answer."""
    lock(LOCK)
    if _has_proposal(group_id):
        raise InvalidInput("This question has a proposal already. Decide that one first.")
    answered = select(Gap).where(*IS_LISTED, Gap.group_id == group_id, Gap.answers > 0)
    if (gap := session().scalar(answered.order_by(Gap.id.desc()).limit(1))) is None:
        raise InvalidInput(
            "Nobody has answered this yet. Reply on one of its threads, or write an article."
        )
    _queue(gap)


def offer_next_answer(group_id: int) -> None:
    """Have a worker look at an answer that came while the group's last proposal was undecided."""
    unused = select(func.max(Gap.id)).where(
        *IS_LISTED,
        Gap.group_id == group_id,
        Gap.answers > Gap.answers_used,
        Gap.answers_used < MAX_ANSWERS,
    )
    if gap_id := session().scalar(unused):
        session().execute(update(Gap).filter_by(id=gap_id).values(has_news=True))


def is_listed(gap: Gap) -> bool:
    return bool(session().scalar(select(exists().where(Gap.id == gap.id, *IS_LISTED))))


def _is_worth_a_proposal(gap: Gap) -> bool:
    has_a_new_answer = gap.answers_used < min(gap.answers, MAX_ANSWERS)
    return has_a_new_answer and is_listed(gap) and not _has_proposal(gap.group_id)


def _queue(gap: Gap) -> None:
    gap.answers_used = gap.answers
    ids = {"gap_id": gap.id, "thread_id": gap.thread_id, "group_id": gap.group_id}
    session().add(Proposal(**ids, due_at=now()))
    session().flush()


def _has_proposal(group_id: int | None) -> bool:
    return bool(session().scalar(select(exists().where(*_undecided(group_id)))))


def _undecided(group_id: int | None) -> list[ColumnElement[bool]]:
    return [Proposal.group_id == group_id, Unindexed(Proposal.state).in_(UNDECIDED)]
