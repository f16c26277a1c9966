"""Decide what one thread counts as. Every definition on the Reports page is a rule in this file."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from math import ceil
from typing import Any, NamedTuple

from protege.base.addresses import mailbox
from protege.core.unanswered import FROM_A_MACHINE, TROUBLED
from protege.inbox import team
from protege.models import ApprovalKind, ApprovalState, Direction, Origin, RunState
from protege.models.message import BY_OUR_PEOPLE
from protege.models.report import NONE, HandOffCategory
from protege.reports import prices
from protege.reports.facts import Facts, Record

# A mail that comes sooner after an answer continues the conversation, and does not reopen it.
QUIET = timedelta(hours=24)

_DECIDED = (ApprovalState.APPROVED, ApprovalState.REJECTED)


class Request(NamedTuple):
    """A customer's mail that needs an answer, and the delivery of that answer."""

    mail: Record
    answer: Record | None


def summarise(facts: Facts) -> dict[str, Any]:
    """Return the columns of the thread's summary, with the operator's email in place of an id."""
    thread, requests = facts.thread, _requests(facts)
    answers = [answer for _, answer in requests if answer]
    opened_at = requests[0].mail.created_at if requests else thread.created_at
    resolved_at = _resolved_at(facts, requests)
    is_handed_off = facts.hand_off is not None or any(run.has_handed_off for run in facts.runs)
    had_person = is_handed_off or _had_person(facts, answers)
    drafts = [one for one in facts.approvals if one.kind is ApprovalKind.DRAFT]
    sent = [one for one in drafts if one.state is ApprovalState.APPROVED]
    counts = {
        "threads": 1,
        "resolved": resolved_at is not None,
        "resolved_alone": resolved_at is not None and not had_person,
        "resolved_with_person": resolved_at is not None and had_person,
        "unresolved": resolved_at is None,
        "handed_off": is_handed_off,
        "reopened": _was_reopened(facts, requests),
    }
    usage, lacks_a_price = prices.tally(facts)
    return {
        "id": thread.id,
        "created_at": opened_at,
        "persona_id": thread.persona_id,
        "operator": _operator(facts),
        "tags": f" {' '.join(map(str, facts.tag_ids or [NONE]))} ",
        **{name: int(count) if requests else 0 for name, count in counts.items()},
        "drafts_unedited": sum(not one.edited_arguments for one in sent),
        "drafts_edited": sum(bool(one.edited_arguments) for one in sent),
        "drafts_rejected": sum(one.state is ApprovalState.REJECTED for one in drafts),
        "category": _category(facts) if is_handed_off and requests else None,
        "first_reply": _seconds(opened_at, min(map(_sent_at, answers), default=None)),
        "resolution": _seconds(opened_at, resolved_at),
        "charged": int(bool(usage)),
        "usage": usage,
        "is_unreported": False,
        "unpriced_by": prices.library_version() if lacks_a_price else None,
    }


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
    """
    tells = {one.id for one in facts.messages if one.origin is Origin.OPERATOR}
    told = {run.id for run in facts.runs if run.message_id in tells and not run.has_handed_off}
    from_people: dict[str, Record] = {}
    for message in reversed(facts.messages):
        if message.direction is Direction.OUTBOUND:
            if message.origin in BY_OUR_PEOPLE or message.sent_by_run_id in told:
                from_people |= _by_reader(facts, message.id)
        elif _is_from_a_customer(message, facts):
            sender = mailbox(message.correspondent)
            answer = _by_reader(facts, message.answer_id).get(sender) or from_people.get(sender)
            yield Request(message, answer)


def _by_reader(facts: Facts, message_id: int) -> dict[str, Record]:
    return {mailbox(one.address): one for one in facts.delivered.get(message_id, ())}


def _is_from_a_customer(message: Record, facts: Facts) -> bool:
    if message.origin is not Origin.OUTSIDE or message.kept in FROM_A_MACHINE:
        return False
    # On a thread that the persona opened on a customer's behalf, the writer is a third party.
    is_third_party = facts.thread.opened_for not in (None, message.correspondent)
    is_staff = message.correspondent in facts.staff
    return bool(message.correspondent) and not (is_third_party or is_staff)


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
    if facts.thread.snoozed_at or _waits_for_a_person(facts):
        return None
    latest = {mailbox(mail.correspondent): answer for mail, answer in requests}
    if not all(latest.values()) or any(mail.is_open and not answer for mail, answer in requests):
        return None
    return max(map(_sent_at, latest.values()), default=None)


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
    answered_at = None
    for mail, answer in requests:
        is_late = answered_at is not None and mail.created_at - answered_at > QUIET
        if (mail.has_reopened or is_late) and (answer or mail.id not in undecided):
            return True
        answered_at = _sent_at(answer) if answer else None
    return False


def _had_person(facts: Facts, answers: list[Record]) -> bool:
    spoken = (one for one in facts.messages if one.direction is not Direction.NOTE)
    return bool(
        facts.thread.taken_at
        or facts.thread.was_taken
        or any(one.origin in BY_OUR_PEOPLE for one in (*spoken, *answers))
        or any(one.decided_by for one in facts.approvals)
        or any(one.sent_by_run_id in facts.approved_runs for one in answers)
    )


def _operator(facts: Facts) -> str | None:
    """Return who last answered or decided a draft, else the assignee, else who last helped."""
    answered, helped = [], []
    for message in facts.messages:
        if message.operator and message.direction is Direction.OUTBOUND:
            answered.append((message.created_at, message.operator))
        elif message.operator and message.direction is Direction.INBOUND:
            helped.append((message.created_at, message.operator))
    for one in facts.approvals:
        if one.decided_by and one.state in _DECIDED:
            decision = one.decided_at, one.decided_by
            (answered if one.kind is ApprovalKind.DRAFT else helped).append(decision)
    assignee = facts.thread.taken_by or facts.thread.last_taken_by
    found = max(answered)[1] if answered else assignee or (max(helped)[1] if helped else None)
    return team.normalize(found) if found else None


def _category(facts: Facts) -> HandOffCategory:
    try:
        return HandOffCategory((facts.hand_off or {}).get("category", ""))
    except ValueError:
        return HandOffCategory.OTHER


def _sent_at(delivery: Record) -> datetime:
    sent_at: datetime = delivery.attempted_at or delivery.created_at
    return sent_at


def _seconds(start: datetime, end: datetime | None) -> int | None:
    return None if end is None else max(ceil((end - start).total_seconds()), 0)
