"""What the Reports page reads. These rows hold no customer's text, and outlive their threads."""

from collections.abc import Sequence
from datetime import date
from enum import StrEnum

from sqlalchemy import JSON, ColumnElement, Index, update
from sqlalchemy.orm import Mapped, mapped_column

from protege.db.base import Base, Id, Row, table_args
from protege.db.changes import unreported_index
from protege.db.indexes import where_set
from protege.db.transactions import lock, session

LOCK = "reports"  # held while summaries or totals change

# These stand in for the id of a persona, an operator or a tag.
ALL = 0
NONE = -1

# The columns of a summary that reports add up, and those of which they take percentiles.
COUNTED = (
    *("threads", "resolved", "resolved_alone", "resolved_with_person", "unresolved"),
    *("handed_off", "reopened", "drafts_unedited", "drafts_edited", "drafts_rejected", "charged"),
)
TIMED = ("first_reply", "resolution")


class HandOffCategory(StrEnum):
    ASKED_FOR_A_PERSON = "asked_for_a_person"
    NOT_ALLOWED = "not_allowed"
    MISSING_INFORMATION = "missing_information"
    COMPLAINT = "complaint"
    TOOL_FAILED = "tool_failed"
    OTHER = "other"


class ReportedOperator(Row):
    """An operator whom reports name. The other tables use the id, so erasure changes one row."""

    __tablename__ = "protege_report_operators"

    email: Mapped[str]


class Summary(Row):
    """One thread's share of each figure.

    Its `id` is the thread's, and its `created_at` is the time that puts the thread in a period.
    """

    __tablename__ = "protege_report_summaries"
    __table_args__ = table_args(
        # This has every column that a list can filter by, so only matching rows are read.
        Index(
            "ix_protege_report_summaries_listed",
            *("created_at", "id", "persona_id", "operator_id", "tags", "category"),
            *COUNTED,
            *TIMED,
        ),
        where_set("unpriced_by"),
        unreported_index(),
    )

    persona_id: Mapped[Id] = mapped_column()
    operator_id: Mapped[Id] = mapped_column()
    tags: Mapped[str]  # their ids, each with a space on both sides
    threads: Mapped[int]  # 0 if the thread has no customer, and so counts only for drafts and cost
    resolved: Mapped[int]
    resolved_alone: Mapped[int]
    resolved_with_person: Mapped[int]
    unresolved: Mapped[int]
    handed_off: Mapped[int]
    reopened: Mapped[int]
    drafts_unedited: Mapped[int]
    drafts_edited: Mapped[int]
    drafts_rejected: Mapped[int]
    charged: Mapped[int]  # 1 if a model used any tokens on it
    category: Mapped[HandOffCategory | None]
    first_reply: Mapped[int | None]  # in seconds
    resolution: Mapped[int | None]
    unpriced_by: Mapped[str | None]  # the version of genai-prices that lacked one of its prices
    usage: Mapped[dict[str, int]] = mapped_column(JSON)  # see `reports.prices.Tally`
    is_unreported: Mapped[bool]  # set to have its thread summarised again

    @staticmethod
    def tags_text(tag_ids: Sequence[int]) -> str:
        return f" {' '.join(map(str, tag_ids or [NONE]))} "

    @classmethod
    def has_tag(cls, tag_id: int) -> ColumnElement[bool]:
        return cls.tags.contains(cls.tags_text([tag_id]))

    @classmethod
    def recount_tagged(cls, tag_id: int) -> None:
        """Have every thread with this tag summarised again, without locking the threads."""
        lock(LOCK)
        session().connection().execute(
            update(cls).where(cls.has_tag(tag_id)).values(is_unreported=True)
        )


class Total(Base):
    """The sum of the summaries of one UTC day or month, for one choice of the three filters."""

    __tablename__ = "protege_report_totals"

    is_month: Mapped[bool] = mapped_column(primary_key=True)
    start: Mapped[date] = mapped_column(primary_key=True)
    persona_id: Mapped[Id] = mapped_column(primary_key=True)
    operator_id: Mapped[Id] = mapped_column(primary_key=True)
    tag_id: Mapped[Id] = mapped_column(primary_key=True)
    counts: Mapped[str]  # JSON, as text so that a row which is not needed is not parsed
