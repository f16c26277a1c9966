"""Gaps, which are questions that a persona could not answer, and the articles proposed for them."""

from collections.abc import Iterable
from enum import StrEnum

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, select, update
from sqlalchemy.orm import Mapped, mapped_column, relationship

from protege.base import addresses
from protege.db.base import Base, Id, Row, table_args
from protege.db.indexes import where_set, where_true
from protege.db.lease import Work, due_index
from protege.db.transactions import session
from protege.models.approval import Approval
from protege.models.article import Article
from protege.models.message import BY_OUR_PEOPLE, Message, Origin
from protege.models.run import ModelUse, Run
from protege.models.thread import Thread


class GapReason(StrEnum):
    HANDED_OFF = "handed_off"
    REJECTED = "rejected"
    REWRITTEN = "rewritten"


class Gap(Row):
    """One customer's mail that needed a person."""

    __tablename__ = "protege_gaps"
    __table_args__ = table_args(
        where_true("is_open", "group_id", "thread_id"),
        where_true("has_news", "id"),
        where_set("approval_id"),
        Index(None, "group_id", "id"),
    )

    message_id: Mapped[Id] = mapped_column(ForeignKey(Message.id), unique=True)
    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id), index=True)
    run_id: Mapped[Id] = mapped_column(ForeignKey(Run.id), index=True)
    approval_id: Mapped[Id | None] = mapped_column(ForeignKey(Approval.id))  # a rewritten draft
    reason: Mapped[GapReason]
    # The id of the group's first gap. A group has no row, so it keeps nobody's words after theirs
    # are deleted.
    group_id: Mapped[Id | None]
    is_open: Mapped[bool] = mapped_column(default=True)  # until it is dismissed or has an article
    has_news: Mapped[bool] = mapped_column(default=True)  # a worker has yet to look at it
    answers: Mapped[int] = mapped_column(default=0)  # how many times people have answered it
    answers_used: Mapped[int] = mapped_column(default=0)  # how many of those need no proposal now
    question: Mapped[str] = mapped_column(default="")

    message: Mapped[Message] = relationship()
    run: Mapped[Run] = relationship()
    approval: Mapped[Approval | None] = relationship()

    @classmethod
    def record(
        cls,
        run: Run,
        reason: GapReason,
        mails: Iterable[Message],
        rewritten: Approval | None = None,
    ) -> None:
        """Give each outside mail a gap, unless it has one. The caller has locked the thread."""
        for mail in mails:
            if mail.origin is not Origin.OUTSIDE:
                continue
            gap = session().scalar(select(cls).filter_by(message_id=mail.id).with_for_update())
            if gap is None:
                ids = {"message_id": mail.id, "thread_id": mail.thread_id, "run_id": run.id}
                # A person may reply first, and only then reject the draft.
                answer = session().get(Message, mail.answer_id) if mail.answer_id else None
                answers = 1 if answer and answer.origin in BY_OUR_PEOPLE else 0
                session().add(gap := cls(**ids, reason=reason, answers=answers))
            if rewritten:
                gap.approval_id, gap.answers, gap.has_news = rewritten.id, gap.answers + 1, True

    @classmethod
    def record_answer(cls, sent: Message) -> None:
        """Count a person's mail as an answer to its recipients' gaps on that thread."""
        readers = {addresses.mailbox(one) for one in (*sent.to, *sent.cc)}
        theirs = (
            cls.thread_id == sent.thread_id,
            cls.message.has(Message.correspondent.in_(readers)),
        )
        counting = update(cls).where(*theirs).values(answers=cls.answers + 1, has_news=True)
        session().execute(counting, execution_options={"synchronize_session": False})


class GapTerm(Base):
    """A stemmed word of a gap's question, by which a later gap finds its group."""

    __tablename__ = "protege_gap_terms"

    term: Mapped[int] = mapped_column(BigInteger, primary_key=True)  # a hash, as in search
    gap_id: Mapped[Id] = mapped_column(ForeignKey(Gap.id), primary_key=True, index=True)
    weight: Mapped[float] = mapped_column(Double)


class ProposalState(StrEnum):
    QUEUED = "queued"  # for the model
    PENDING = "pending"  # for an admin
    APPROVED = "approved"
    DISMISSED = "dismissed"
    DECLINED = "declined"  # the model found nothing general in the answer
    FAILED = "failed"


UNDECIDED = (ProposalState.QUEUED, ProposalState.PENDING)


class Proposal(Work):
    """A new article or an edit that a model wrote from an answer. No persona can read it."""

    __tablename__ = "protege_proposals"
    __table_args__ = table_args(
        due_index(__tablename__, "due_at"),
        Index(None, "state", "id"),
        Index(None, "group_id", "id"),
        where_set("article_id"),
    )

    gap_id: Mapped[Id] = mapped_column(ForeignKey(Gap.id), index=True)
    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id), index=True)
    group_id: Mapped[Id] = mapped_column()
    # The article that it edits, or that it was published as.
    article_id: Mapped[Id | None] = mapped_column(ForeignKey(Article.id))
    state: Mapped[ProposalState] = mapped_column(default=ProposalState.QUEUED)
    attempts: Mapped[int] = mapped_column(default=0)
    internal: Mapped[bool] = mapped_column(default=False)  # it may hold text meant for staff
    decided_by: Mapped[str | None]
    usage: Mapped[list[ModelUse] | None] = mapped_column(JSON(none_as_null=True))
    reason: Mapped[str] = mapped_column(default="")  # why it failed, or is being tried again
    title: Mapped[str] = mapped_column(default="")
    # An edit holds only the words that change, so it cannot lose the rest of the article.
    replaces: Mapped[str] = mapped_column(default="")
    text: Mapped[str] = mapped_column(default="")

    gap: Mapped[Gap] = relationship()
    article: Mapped[Article | None] = relationship()
