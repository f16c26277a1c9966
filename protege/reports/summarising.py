"""Decide what one thread counts as. Every definition on the Reports page is a rule in this file."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from math import ceil
from typing import NamedTuple

from protege.base.addresses import mailbox
from protege.core.unanswered import FROM_A_MACHINE, TROUBLED
from protege.inbox import team
from protege.models import ApprovalKind, ApprovalState, Direction, Origin, RunState
from protege.models.message import BY_OUR_PEOPLE
from protege.models.report import HandOffCategory, Summary
from protege.reports import prices
from protege.reports.facts import DeliveryFacts, Facts, MessageFacts

# A mail that comes sooner after an answer continues the conversation, and does not reopen it.
QUIET = timedelta(hours=24)

_DECIDED = (ApprovalState.APPROVED, ApprovalState.REJECTED)


class SummaryValues(NamedTuple):
    """The columns of a `Summary`, whose model explains them."""

    id: int
    created_at: datetime
    persona_id: int
    operator_id: int
    tags: str
    drafts_unedited: int
    drafts_edited: int
    drafts_rejected: int
    charged: int
    usage: dict[str, int]
    unpriced_by: str | None
    # A thread with no customer keeps these defaults.
    threads: int = 0
    resolved: int = 0
    resolved_alone: int = 0
    resolved_with_person: int = 0
    unresolved: int = 0
    handed_off: int = 0
    reopened: int = 0
    category: HandOffCategory | None = None
    first_reply: int | None = None
    resolution: int | None = None
    is_unreported: bool = False


class Request(NamedTuple):
    """A customer's mail that needs an answer, and the delivery of that answer."""

    customer: str  # their address, with no plus-tag
    mail: MessageFacts
    answer: DeliveryFacts | None


def summarise(facts: Facts, operator_id: int) -> SummaryValues:
    """Return the thread's share of each figure. `operator_id` stands for `operator_of(facts)`."""
    drafts = [one for one in facts.approvals if one.kind is ApprovalKind.DRAFT]
    sent = [one for one in drafts if one.state is ApprovalState.APPROVED]
    tally = prices.tally(facts)
    summary = SummaryValues(
        id=facts.thread.id,
        created_at=facts.thread.created_at,
        persona_id=facts.thread.persona_id,
        operator_id=operator_id,
        tags=Summary.tags_text([one.tag_id for one in facts.tags]),
        drafts_unedited=sum(not one.edited_arguments for one in sent),
        drafts_edited=sum(bool(one.edited_arguments) for one in sent),
        drafts_rejected=sum(one.state is ApprovalState.REJECTED for one in drafts),
        charged=int(bool(tally.usage)),
        usage=tally.usage,
        unpriced_by=prices.library_version() if tally.lacks_a_list_price else None,
    )
    requests = _requests(facts)
    return _with_outcome(summary, facts, requests) if requests else summary


def operator_of(facts: Facts) -> str | None:
    """Return who last answered or decided a draft, else the assignee, else who last helped."""
    answered, helped = [], []
    for message in facts.messages:
        if message.operator and message.direction is Direction.OUTBOUND:
            answered.append((message.created_at, message.operator))
        elif message.operator and message.direction is Direction.INBOUND:
            helped.append((message.created_at, message.operator))
    for one in facts.approvals:
        if one.decided_at and one.decided_by and one.state in _DECIDED:
            decision = one.decided_at, one.decided_by
            (answered if one.kind is ApprovalKind.DRAFT else helped).append(decision)
    assignee = facts.thread.taken_by or facts.thread.last_taken_by
    found = max(answered)[1] if answered else assignee or (max(helped)[1] if helped else None)
    return team.normalize(found) if found else None


def _with_outcome(summary: SummaryValues, facts: Facts, requests: list[Request]) -> SummaryValues:
    """Add the figures that only a thread with a customer has."""
    opened_at = requests[0].mail.created_at
    answers = [one.answer for one in requests if one.answer]
    resolved_at = _resolved_at(facts, requests)
    is_resolved = resolved_at is not None
    category = _hand_off_category(facts)
    had_person = category is not None or _had_person(facts, answers)
    return summary._replace(
        created_at=opened_at,
        threads=1,
        resolved=int(is_resolved),
        resolved_alone=int(is_resolved and not had_person),
        resolved_with_person=int(is_resolved and had_person),
        unresolved=int(not is_resolved),
        handed_off=int(category is not None),
        reopened=int(_was_reopened(facts, requests)),
        category=category,
        first_reply=_seconds(opened_at, min((one.sent_at for one in answers), default=None)),
        resolution=_seconds(opened_at, resolved_at),
    )


def _requests(facts: Facts) -> list[Request]:
    """Return the customers' mail, without any that the persona declined after it had answered."""
    if facts.thread.spam_at:
        return []
    declined, found, is_answered = _declined(facts), [], False
    for request in reversed(list(_newest_first(facts))):
        if request.answer or not (is_answered and request.mail.id in declined):
            found.append(request)
        is_answered = is_answered or request.answer is not None
    return found


def _newest_first(facts: Facts) -> Iterator[Request]:
    """Pair each customer's mail with its answer.

    If that never arrived, the next mail that a person sent them, or told the persona to, stands in.
    One that answers other mail cannot stand in, because its writer may not have seen this one.
    """
    tells = {one.id for one in facts.messages if one.origin is Origin.OPERATOR}
    told = {run.id for run in facts.runs if run.message_id in tells and not run.has_handed_off}
    answers = {one.answer_id for one in facts.messages}
    from_people: dict[str, DeliveryFacts] = {}
    for message in reversed(facts.messages):
        if message.direction is Direction.OUTBOUND:
            is_from_a_person = message.origin in BY_OUR_PEOPLE or message.sent_by_run_id in told
            if is_from_a_person and message.id not in answers:
                from_people |= _by_reader(facts, message.id)
        elif customer := _customer_who_wrote(message, facts):
            answer = _by_reader(facts, message.answer_id).get(customer)
            yield Request(customer, message, answer or from_people.get(customer))


def _by_reader(facts: Facts, message_id: int | None) -> dict[str, DeliveryFacts]:
    deliveries = facts.delivered.get(message_id, ()) if message_id else ()
    return {mailbox(one.address): one for one in deliveries}


def _customer_who_wrote(message: MessageFacts, facts: Facts) -> str | None:
    writer = message.correspondent
    if not writer or message.origin is not Origin.OUTSIDE or message.kept in FROM_A_MACHINE:
        return None
    # On a thread that the persona opened on a customer's behalf, the writer is a third party.
    is_third_party = facts.thread.opened_for not in (None, writer)
    return None if is_third_party or writer in facts.staff else mailbox(writer)


def _declined(facts: Facts) -> set[int]:
    """Return the ids of the mail that the persona closed because it needs no answer."""
    proposed = {one.run_id for one in facts.approvals if one.state is not ApprovalState.APPROVED}
    silent = {
        run.id
        for run in facts.runs
        if run.state is RunState.NO_REPLY
        and not (run.id in proposed or run.id in facts.runs_that_wrote)
    }
    theirs = {run.message_id for run in facts.runs if (run.merged_into_id or run.id) in silent}
    return {one.id for one in facts.messages if one.id in theirs and not one.is_open}


def _resolved_at(facts: Facts, requests: list[Request]) -> datetime | None:
    is_owed_an_answer = any(one.mail.is_open for one in requests)
    if is_owed_an_answer or facts.thread.snoozed_at or _waits_for_a_person(facts):
        return None
    latest = {one.customer: one.answer for one in requests}
    sent_at = [answer.sent_at for answer in latest.values() if answer]
    return max(sent_at) if len(sent_at) == len(latest) else None


def _waits_for_a_person(facts: Facts) -> bool:
    """Return whether a person must still act, as on a refund that the answer has promised."""
    return (
        facts.thread.awaits_person
        or any(one.state is ApprovalState.PENDING or one.needs_person for one in facts.approvals)
        or any(run.state is RunState.WAITING for run in facts.runs)
        or any(run.state in TROUBLED and not run.dismissed for run in facts.runs)
    )


def _was_reopened(facts: Facts, requests: list[Request]) -> bool:
    undecided = {run.message_id for run in facts.runs if run.state.is_active}  # it may be thanks
    answered_at: datetime | None = None
    for _, mail, answer in requests:
        is_late = answered_at is not None and mail.created_at - answered_at > QUIET
        if (mail.has_reopened or is_late) and (answer or mail.id not in undecided):
            return True
        answered_at = answer.sent_at if answer else None
    return False


def _had_person(facts: Facts, answers: list[DeliveryFacts]) -> bool:
    spoken = (one for one in facts.messages if one.direction is not Direction.NOTE)
    return bool(
        facts.thread.taken_at
        or facts.thread.was_taken
        or any(one.origin in BY_OUR_PEOPLE for one in spoken)
        or any(one.origin in BY_OUR_PEOPLE for one in answers)
        or any(one.decided_by for one in facts.approvals)
        or any(one.sent_by_run_id in facts.approved_runs for one in answers)
    )


def _hand_off_category(facts: Facts) -> HandOffCategory | None:
    """Return why the thread was last handed off, or None if it never was."""
    if facts.hand_off:
        return facts.hand_off.category
    return HandOffCategory.OTHER if any(run.has_handed_off for run in facts.runs) else None


def _seconds(start: datetime, end: datetime | None) -> int | None:
    return None if end is None else max(ceil((end - start).total_seconds()), 0)
