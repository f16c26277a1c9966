"""Converts stored rows to the result values that a test asserts on."""

from collections.abc import Sequence
from typing import TypeVar

from sqlalchemy import ColumnElement, select

from protege import models
from protege.db.base import Row
from protege.db.transactions import session
from protege.models import ApprovalState, ArticleUse, Direction, Message, Run, Step, StepKind
from protege.testing.results import Approval, Call, File, Mail, RunResult, UsedArticle
from protege.traces.turns import parsed

R = TypeVar("R", bound=Row)


def run(run_id: int) -> RunResult:
    row = session().get_one(Run, run_id, populate_existing=True)
    return RunResult(
        id=row.id,
        thread_id=row.thread_id,
        persona_address=row.persona.address,
        state=row.state.value,
        reason=row.reason,
        calls=calls(Step.run_id == run_id),
        outbox=outbox(Message.sent_by_run_id == run_id),
        articles=[
            UsedArticle(
                key=use.article.key if use.article else None,
                title=use.title,
                internal=use.internal,
                passages=list(use.passages),
            )
            for use in rows(ArticleUse, ArticleUse.run_id == run_id)
        ],
    )


def outbox(which: ColumnElement[bool]) -> list[Mail]:
    return [
        Mail(
            sender=sent.from_address,
            to=list(sent.to),
            cc=list(sent.cc),
            subject=sent.subject,
            body=sent.text,
            attachments=[
                File(filename=one.filename, content_type=one.content_type, content=one.read())
                for one in sent.attachments
            ],
            mail_id=sent.mail_id or "",
            in_reply_to=sent.references[-1] if sent.references else None,
        )
        for sent in rows(Message, which, Message.direction == Direction.OUTBOUND)
        if sent.origin != "staff"
    ]


def calls(which: ColumnElement[bool]) -> list[Call]:
    approvals = rows(models.Approval, models.Approval.step_id.in_(select(Step.id).where(which)))
    edited = {one.step_id: one.edited_arguments for one in approvals}
    return [
        Call(
            tool=step.tool,
            arguments=parsed(edited.get(step.id) or step.arguments) or {},
            state=step.state.value,
            result=step.text,
        )
        for step in rows(Step, which, Step.kind == StepKind.CALL)
    ]


def approvals(which: ColumnElement[bool]) -> list[Approval]:
    return [
        Approval(
            id=one.id,
            run_id=one.run_id,
            tool=one.step.tool,
            arguments=parsed(one.arguments) or {},
            reason=one.reason,
        )
        for one in rows(models.Approval, which, models.Approval.state == ApprovalState.PENDING)
    ]


def rows(table: type[R], *which: ColumnElement[bool]) -> Sequence[R]:
    query = select(table).where(*which).order_by(table.id)
    return session().scalars(query.execution_options(populate_existing=True)).all()
