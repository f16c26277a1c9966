"""Runs, and the journal of their steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypedDict
from uuid import uuid4

from sqlalchemy import JSON, ForeignKey, Index, bindparam, inspect, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from protege import signals
from protege.db.base import Id, Json, Row, now, table_args
from protege.db.changes import unreported_column, unreported_index
from protege.db.indexes import partial_index, where_set
from protege.db.lease import Work, current_lease, due_index
from protege.db.statements import execute
from protege.db.transactions import session
from protege.models.message import Attachment, Message, Origin
from protege.models.persona import PersonaRecord, Responsibility
from protege.models.thread import Thread

if TYPE_CHECKING:
    from protege.models.article_use import ArticleUse

NO_REPLY_TOOL = "no_reply"

_current_id: ContextVar[int | None] = ContextVar("protege.run", default=None)


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"  # for a person; it holds no worker and blocks no mail
    HELD = "held"  # like WAITING, but for an approval
    REPLIED = "replied"
    NO_REPLY = "no_reply"  # the model said why no answer is needed
    DONE = "done"
    HANDED_OFF = "handed_off"
    MERGED = "merged"  # a later run answers its mail too
    SUPERSEDED = "superseded"  # a new message came while it was held
    UNANSWERED = "unanswered"
    FAILED = "failed"
    STOPPED = "stopped"  # by an operator

    @property
    def is_active(self) -> bool:
        return self in (RunState.QUEUED, RunState.RUNNING)


UNFINISHED = (RunState.QUEUED, RunState.RUNNING, RunState.WAITING, RunState.HELD)


class Ending(NamedTuple):
    """The state in which a run ends or waits, and why."""

    state: RunState
    reason: str = ""


class ModelUse(TypedDict):
    """The tokens of one request to a model, whether it succeeded or not."""

    host: str  # see `ProviderSettings.billing_host`
    provider: str
    model: str
    input: int
    cached: int
    output: int


class Taint(StrEnum):
    """The kind of text that a run has read which makes it less trusted than its own message."""

    UNTRUSTED_BRIEF = "untrusted_brief"  # the only taint that leaves a run verified
    UNVERIFIED_MAIL = "unverified_mail"
    ANOTHER_SENDER = "another_sender"
    OUTSIDE_TEXT = "outside_text"  # in a file, a search result or an MCP server's result


class Run(Work):
    __tablename__ = "protege_runs"
    __table_args__ = table_args(
        due_index(__tablename__, "due_at"),
        due_index(__tablename__, "persona_id", "turn_at"),
        due_index(__tablename__, "persona_id", "sender_key", "turn_at"),
        Index(None, "thread_id", "id"),
        Index(None, "state", "dismissed", "id"),
        Index(None, "created_at"),
        Index(None, "persona_id", "id"),
        where_set("responsibility_id", "id"),
        where_set("merged_into_id"),
        unreported_index(),
        partial_index("ix_protege_runs_with_a_reason", "id", where="reason != ''"),
        partial_index(
            "uq_protege_runs_one_running", "thread_id", where="state = 'running'", unique=True
        ),
    )

    persona_id: Mapped[Id] = mapped_column(ForeignKey(PersonaRecord.id))
    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id))
    message_id: Mapped[Id] = mapped_column(ForeignKey(Message.id), index=True)
    responsibility_id: Mapped[Id | None] = mapped_column(ForeignKey(Responsibility.id))
    merged_into_id: Mapped[Id | None] = mapped_column(ForeignKey("protege_runs.id"))
    # This orders the persona's queue. A time in the future does not delay the run.
    turn_at: Mapped[datetime] = mapped_column(default=now)
    sender_key: Mapped[int] = mapped_column(default=0)  # a hash, too short to identify anyone
    has_handed_off: Mapped[bool] = mapped_column(default=False)
    redraft_at: Mapped[datetime | None]  # when an operator last asked it for a new draft
    doubt: Mapped[Taint | None]  # read it through `core.trust.Principal.of_run`
    has_internal_text: Mapped[bool | None]  # see `core.trust.commit_internal_text`
    # The ids of earlier open messages that its prompt held, and that its reply answers too.
    also_answers: Mapped[list[int] | None] = mapped_column(JSON(none_as_null=True))
    state: Mapped[RunState] = mapped_column(default=RunState.QUEUED)
    reason: Mapped[str] = mapped_column(default="")
    dismissed: Mapped[bool] = mapped_column(default=False)  # from Needs you
    traceback: Mapped[str | None]
    resolvers: Mapped[list[str] | None]  # the names of those that briefed the model
    interruptions: Mapped[int] = mapped_column(default=0)  # workers lost since the last step
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    input_tokens: Mapped[int] = mapped_column(default=0)
    cached_tokens: Mapped[int] = mapped_column(default=0)
    output_tokens: Mapped[int] = mapped_column(default=0)
    usage: Mapped[list[ModelUse] | None] = mapped_column(JSON(none_as_null=True))
    is_unreported: Mapped[bool] = unreported_column()

    persona: Mapped[PersonaRecord] = relationship()
    thread: Mapped[Thread] = relationship()
    message: Mapped[Message] = relationship()
    responsibility: Mapped[Responsibility | None] = relationship()
    steps: Mapped[list["Step"]] = relationship(order_by="Step.id")
    article_uses: Mapped[list["ArticleUse"]] = relationship(order_by="ArticleUse.id", viewonly=True)

    # Not stored. The runner sets it if the thread has no other message, which saves look-ups.
    is_alone = False

    @classmethod
    def current(cls) -> "Run | None":
        """Return the run that this Python thread is working for, such as inside a tool."""
        lease = current_lease()
        run_id = _current_id.get() or (lease.id if lease and lease.table is cls else None)
        return session().get_one(cls, run_id) if run_id else None

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Make `current` return this run, even on a Python thread that a tool has started."""
        # Reading `id` could load it through the session of the worker's thread.
        [run_id] = inspect(self).identity or [None]
        token = _current_id.set(run_id)
        try:
            yield
        finally:
            _current_id.reset(token)

    def messages(self) -> list[Message]:
        """Return the mail that it answers, oldest first, including that of merged runs."""
        merged = (
            select(Message)
            .join(Run, Run.message_id == Message.id)
            .filter_by(merged_into_id=self.id)
        )
        return [*session().scalars(merged.order_by(Message.id)), self.message]

    def is_blocked_by_takeover(self, thread: Thread) -> bool:
        """Return whether a take-over or hand-off stops this run from acting on the thread.

        The run that handed off may still tell the sender so. An operator's later Tell may act too,
        and so may a run that an operator has since asked for a new draft.
        """
        may_say_goodbye = self.has_handed_off and (not thread.taken_by or thread.assigned_by_turn)
        if thread.taken_at is None or may_say_goodbye:
            return False
        if self.redraft_at and self.redraft_at > thread.taken_at:
            return False
        return not (self.message.origin is Origin.OPERATOR and self.created_at > thread.taken_at)

    def has_an_approved_call(self) -> bool:
        """Return whether its next call is one that an operator wants made, despite a take-over."""
        calls = (step for step in self.steps if step.kind is StepKind.CALL and step.state.is_open)
        return any(call.decided_by for call in islice(calls, 1))

    def as_event(self) -> signals.RunEvent:
        return signals.RunEvent(
            run_id=self.id,
            thread_id=self.thread_id,
            persona_address=self.persona.address,
            state=self.state,
            reason=self.reason,
        )

    def has_replied(self) -> bool:
        return bool(self.recipients() & {*self.message.answer_to})

    def recipients(self) -> set[str]:
        """Return every address that the run has written to."""
        return {one for sent in execute(_SENT, run_id=self.id) for one in (*sent.to, *sent.cc)}


_SENT = select(Message.to, Message.cc).where(Message.sent_by_run_id == bindparam("run_id"))


class StepKind(StrEnum):
    TURN = "turn"
    CALL = "call"
    REMINDER = "reminder"  # Protege's message to a model that stopped without sending mail
    RETRY = "retry"  # an operator retried the run, which resets its count of turns


class StepState(StrEnum):
    PENDING = "pending"
    STARTED = "started"  # if a resumed run finds this state, the call was interrupted
    HELD = "held"  # for an approval
    DONE = "done"
    ERROR = "error"

    @property
    def is_open(self) -> bool:
        return self in (StepState.PENDING, StepState.STARTED, StepState.HELD)


class Step(Row):
    """One entry in a run's journal: a model turn, a tool call, a reminder or a retry."""

    __tablename__ = "protege_steps"
    __table_args__ = table_args(Index(None, "run_id", "id"), where_set("attachment_id"))

    run_id: Mapped[Id] = mapped_column(ForeignKey(Run.id))
    kind: Mapped[StepKind]
    state: Mapped[StepState]
    duration_ms: Mapped[int | None]
    tool: Mapped[str] = mapped_column(default="")
    call_id: Mapped[str] = mapped_column(default="")
    idempotency_key: Mapped[str] = mapped_column(default=lambda: uuid4().hex)
    # A file that the call's result shows to a multimodal model.
    attachment_id: Mapped[Id | None] = mapped_column(ForeignKey(Attachment.id))
    attachment_path: Mapped[str | None]  # set if the file to show is inside that attachment
    arguments: Mapped[str] = mapped_column(default="")  # as the model wrote them
    text: Mapped[str] = mapped_column(default="")  # a turn's text, or a call's result
    ends_run: Mapped[bool] = mapped_column(default=False)  # the model needs no turn after it
    traceback: Mapped[str | None]  # for operators; the model never sees it
    decided_by: Mapped[str | None]  # the operator who retried the run, or settled the call
    echo: Mapped[Json | None]  # provider data that later requests must send back
    provider: Mapped[str | None]  # of a turn: the name of the provider that answered
    model: Mapped[str | None]  # and its model, as the provider names it
    is_fallback: Mapped[bool | None]  # whether that was the persona's fallback

    attachment: Mapped[Attachment | None] = relationship()
