"""Tool calls and mail that wait for an operator's approval."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import ForeignKey, Index, bindparam, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from protege.db.base import Id, Json, Row, now, table_args
from protege.db.changes import unreported_column, unreported_index
from protege.db.indexes import where_true
from protege.db.statements import execute
from protege.db.transactions import session
from protege.models.run import Run, Step, StepState
from protege.models.thread import Thread

_CANCELLED = (
    "Error: This call was NOT made, because an earlier one did not go as you proposed. "
    "Make it again if it is still right."
)


class ApprovalKind(StrEnum):
    CALL = "call"  # a tool call; the run waits for the decision
    DRAFT = "draft"  # mail from a persona in draft mode; the run waits too
    RECIPIENT = "recipient"  # mail to an address that the persona may not write to; the run goes on


class ApprovalState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    STALE = "stale"  # withdrawn before it was done, for example because new mail came


class Approval(Row):
    __tablename__ = "protege_approvals"
    __table_args__ = table_args(
        Index(None, "state", "id"),
        Index(None, "thread_id", "state"),
        where_true("needs_person", "id"),
        unreported_index(),
    )

    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id))
    run_id: Mapped[Id] = mapped_column(ForeignKey(Run.id), index=True)
    step_id: Mapped[Id] = mapped_column(ForeignKey(Step.id), unique=True)
    kind: Mapped[ApprovalKind]
    state: Mapped[ApprovalState] = mapped_column(default=ApprovalState.PENDING)
    reason: Mapped[str]  # why it needs approval
    heading: Mapped[Json | None]  # for mail: its "to", "cc" and "subject"
    edited_arguments: Mapped[str | None]  # the step keeps the model's original arguments
    note: Mapped[str] = mapped_column(default="")  # the operator's note, or why it is stale
    is_sent_back: Mapped[bool | None]  # it was rejected with a request for a new draft
    decided_by: Mapped[str | None]
    decided_at: Mapped[datetime | None]
    needs_person: Mapped[bool] = mapped_column(default=False)  # it was approved, and then failed
    is_unreported: Mapped[bool] = unreported_column()

    thread: Mapped[Thread] = relationship()
    run: Mapped[Run] = relationship()
    step: Mapped[Step] = relationship()

    @property
    def arguments(self) -> str:
        return self.edited_arguments or self.step.arguments

    @property
    def holds_its_run(self) -> bool:
        return self.kind is not ApprovalKind.RECIPIENT

    def verdict(self) -> str:
        """Return the decision in words for the model."""
        note = f" Their note: {self.note}" if self.note else ""
        if self.state is ApprovalState.STALE:
            return f"This was only proposed, and was NOT done. {self.note}"
        if self.is_sent_back:
            return (
                "An operator sent this draft back, so it was NOT sent. Write a new one with "
                f"send_email. Their note is for you, and not for the recipient: {self.note}"
            )
        if self.state is ApprovalState.REJECTED:
            return f"An operator rejected this, so it was NOT done.{note}"
        if self.edited_arguments:
            return (
                f"An operator approved this, with the arguments changed to {self.arguments}{note}"
            )
        return f"An operator approved this.{note}"

    def close(self, state: ApprovalState, *, note: str = "", by: str | None = None) -> None:
        """Record the decision. Unless approved unchanged, cancel the turn's remaining calls."""
        self.state, self.note, self.decided_by, self.decided_at = state, note, by, now()
        if state is not ApprovalState.APPROVED:
            self.step.state, self.step.text = StepState.ERROR, f"Error: {self.verdict()}"
        if self.holds_its_run and (state is not ApprovalState.APPROVED or self.edited_arguments):
            # Later calls may rely on this one, such as a mail that says "Refunded".
            rest = select(Step).filter_by(run_id=self.run.id, state=StepState.PENDING)
            for call in session().scalars(rest.where(Step.id > self.step.id)):
                call.state, call.text = StepState.ERROR, _CANCELLED

    @classmethod
    def pending_on(cls, thread: Thread) -> list["Approval"]:
        """Return the thread's pending approvals. Lock the thread first, so they cannot change."""
        return list(session().scalars(_PENDING, {"thread_id": thread.id}))

    @classmethod
    def of_run(cls, run: Run) -> list["Approval"]:
        """Return the run's approvals. If it has any, its thread stays locked until the commit."""
        if execute(_OF_RUN, run_id=run.id).first() is None:
            return []
        run.thread.lock_for_update()
        return list(session().scalars(_OF_RUN, {"run_id": run.id}))


_OF_RUN = (
    select(Approval)
    .filter_by(run_id=bindparam("run_id"))
    .order_by(Approval.id)
    .execution_options(populate_existing=True)
)
_PENDING = (
    select(Approval)
    .filter_by(thread_id=bindparam("thread_id"), state=ApprovalState.PENDING)
    .execution_options(populate_existing=True)
)
