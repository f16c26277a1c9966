"""Describe approvals, taken-over threads, unanswered mail and spent budgets as `Item`s."""

from collections.abc import Sequence
from enum import Enum, auto

from sqlalchemy import func, select
from sqlalchemy.orm import joinedload

from protege.base.text import clipped, counted
from protege.db.indexes import Unindexed
from protege.db.transactions import session
from protege.inbox import team
from protege.inbox.needs_you.items import Item
from protege.models import Approval, PersonaRecord, Run, RunState, Spending, StepState, Thread
from protege.models.message import Direction, Message, Origin

_MAX_EXCERPT_LENGTH = 300


class Wait(Enum):
    HANDED_OFF = auto()
    NEW_MAIL = auto()
    BACK_FROM_SNOOZE = auto()
    BUDGET_REACHED = auto()
    STILL_WAITING = auto()


def of_approvals(approvals: Sequence[Approval]) -> list[Item]:
    run = joinedload(Approval.run).options(joinedload(Run.persona), joinedload(Run.message))
    run = run.options(joinedload(Run.article_uses))
    whole = select(Approval).where(Approval.id.in_([one.id for one in approvals]))
    session().scalars(whole.options(run, joinedload(Approval.step))).unique().all()
    return [
        Item(
            row=approval,
            state=StepState.ERROR if approval.needs_person else approval.kind,
            who=Item.writer_of(message),
            persona=approval.run.persona.name,
            subject=message.subject,
            cause=approval.reason,
            at=approval.created_at,
            thread_id=approval.thread_id,
            message=message,
        )
        for approval in approvals
        for message in [approval.run.message]
    ]


def of_threads(threads: Sequence[Thread]) -> list[Item]:
    ids = [thread.id for thread in threads]
    whole = select(Thread).where(Thread.id.in_(ids)).options(joinedload(Thread.persona))
    session().scalars(whole).all()
    newest = select(func.max(Message.id)).where(
        Message.thread_id == Thread.id,
        Message.direction == Direction.INBOUND,
        Message.origin.in_([Origin.OUTSIDE, Origin.PERSONA]),
        Message.is_conversation(),
    )
    of_each = select(newest.correlate(Thread).scalar_subquery()).where(Thread.id.in_(ids))
    found = select(Message).where(Message.id.in_(of_each))
    mails = {mail.thread_id: mail for mail in session().scalars(found)}
    names = team.names()
    return [_of_thread(thread, mails.get(thread.id), names) for thread in threads]


def of_open_mail(mails: Sequence[Message]) -> list[Item]:
    ids = [mail.id for mail in mails]
    whole = select(Message).where(Message.id.in_(ids)).options(joinedload(Message.persona))
    session().scalars(whole).all()
    their_runs = session().scalars(select(Run).where(Run.message_id.in_(ids)))
    runs = {run.message_id: run for run in their_runs}
    return [
        Item(
            row=mail,
            state=Wait.STILL_WAITING,
            who=mail.sender,
            persona=mail.persona.name,
            subject=mail.subject,
            cause=_why_unanswered(mail, runs.get(mail.id)),
            detail=clipped((mail.new_text or mail.text).strip(), _MAX_EXCERPT_LENGTH),
            at=mail.created_at,
            thread_id=mail.thread_id,
            message=mail,
        )
        for mail in mails
    ]


def of_budgets(personas: Sequence[PersonaRecord]) -> list[Item]:
    whose = Unindexed(Run.persona_id)
    waiting = (
        select(whose, func.count(), func.min(Run.created_at))
        .where(whose.in_([one.id for one in personas]), Run.state == RunState.QUEUED)
        .group_by(whose)
    )
    spent = Spending.today_of(personas)
    by_id = {persona.id: persona for persona in personas}
    return [
        Item(
            row=persona,
            state=Wait.BUDGET_REACHED,
            who=persona.name,
            persona=persona.address,
            subject=f"has {counted(runs, 'run')} waiting",
            cause=f"It has used {tokens:,} of its {persona.daily_tokens:,} tokens today.",
            at=since,
        )
        for persona_id, runs, since in session().execute(waiting.order_by(whose))
        for persona, tokens in [(by_id[persona_id], spent[persona_id])]
    ]


def _why_unanswered(mail: Message, run: Run | None) -> str:
    name = mail.persona.name
    match run and run.state:
        case None:
            return f"{name} has not read this mail."
        case RunState.DONE:
            return f"{name} wrote to someone else, but has not answered the sender."
        case RunState.NO_REPLY:
            return f"{name} asked someone or proposed an action, but never answered the sender."
        case RunState.REPLIED:
            return f"{name}'s reply was cancelled, or only said that a person would answer."
        case RunState.MERGED:
            return "It was read together with a later mail, which has not been answered either."
    return f"The run ended without an answer. {run.reason if run else ''}".strip()


def _of_thread(thread: Thread, mail: Message | None, names: dict[str, str]) -> Item:
    assignee = thread.taken_by and names.get(thread.taken_by, thread.taken_by)
    is_handed_off = bool(thread.hand_off_reason) and not (thread.taken_by and mail and mail.kept)
    state = Wait.HANDED_OFF if is_handed_off else Wait.NEW_MAIL
    if thread.woke_at and thread.woke_at >= thread.updated_at:  # no mail has come or gone since
        state, detail = Wait.BACK_FROM_SNOOZE, ""
        cause = f"Its snooze has ended, and it is waiting for {assignee or 'a person'}."
    elif is_handed_off:
        cause, detail = thread.hand_off_reason or "", thread.hand_off_summary or ""
        cause = f"Assigned to {assignee}. {cause}" if assignee else cause
    else:
        cause = f"{assignee or 'A person'} has this thread, so the persona will not reply."
        if mail and mail.answer_id:
            cause += " The sender has not been told that an action was approved or rejected."
        detail = clipped((mail.new_text or mail.text).strip(), _MAX_EXCERPT_LENGTH) if mail else ""
    return Item(
        row=thread,
        state=state,
        who=mail.sender if mail else thread.contact,
        persona=thread.persona.name,
        subject=thread.subject,
        cause=cause,
        detail=detail,
        at=thread.updated_at,
        thread_id=thread.id,
        message=mail,
    )
