"""Rehearsals: other instructions, another model or an article, tried on a persona's past runs."""

from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import BigInteger, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from protege.db.base import Id, Json, ListOf, Row, table_args
from protege.db.lease import Work, due_index
from protege.models.gap import Proposal
from protege.models.persona import PersonaRecord
from protege.models.run import Run
from protege.models.trace import Label
from protege.providers import Turn


class RehearsalVerdict(StrEnum):
    """The result of one case. The console lists cases in this order."""

    ACTS_DIFFERENTLY = "acts_differently"
    WORDED_DIFFERENTLY = "worded_differently"
    FAILED = "failed"
    SAME = "same"
    CANCELLED = "cancelled"


class Difference(StrEnum):
    SAME = "same"
    REWORDED = "reworded"
    CHANGED = "changed"  # the same tool, with other arguments
    NEW = "new"
    LEFT_OUT = "left_out"
    NOT_COMPARED = "not_compared"  # plain text, or a call that the case did not reach


@dataclass(frozen=True)
class Pair:
    """One call's arguments in the original run and the replay. With no tool, it is plain text."""

    tool: str
    before: str | None
    after: str | None
    difference: Difference


class Rehearsal(Row):
    """One rehearsal. It is running until all of its cases have a verdict."""

    __tablename__ = "protege_rehearsals"
    __table_args__ = table_args(Index(None, "persona_id", "id"))

    persona_id: Mapped[Id] = mapped_column(ForeignKey(PersonaRecord.id))
    operator: Mapped[str]
    fingerprint: Mapped[str | None] = mapped_column(unique=True)  # of the form that made it
    label: Mapped[Label | None]  # the label by which its runs were chosen
    estimated_tokens: Mapped[int] = mapped_column(BigInteger)
    cancelled_by: Mapped[str | None]
    adopted_by: Mapped[str | None]
    model: Mapped[str | None]  # None means the app's default model
    model_before: Mapped[str | None]
    instructions: Mapped[str]
    instructions_before: Mapped[str]
    # The fields of an `ArticleContent` that it tries, and of the stored one that this replaces.
    article: Mapped[Json | None]
    article_before: Mapped[Json | None]
    proposal_id: Mapped[Id | None] = mapped_column(ForeignKey(Proposal.id), index=True)

    persona: Mapped[PersonaRecord] = relationship()

    @property
    def changes(self) -> list[str]:
        """The names of the things that the rehearsal changes."""
        fields = ("instructions", "model", "article")
        return [one for one in fields if getattr(self, one) != getattr(self, f"{one}_before")]


class RehearsalCase(Work):
    """The replay of one past run."""

    __tablename__ = "protege_rehearsal_cases"
    __table_args__ = table_args(due_index(__tablename__, "due_at"))

    rehearsal_id: Mapped[Id] = mapped_column(ForeignKey(Rehearsal.id), index=True)
    run_id: Mapped[Id] = mapped_column(ForeignKey(Run.id), index=True)
    verdict: Mapped[RehearsalVerdict | None]
    interruptions: Mapped[int] = mapped_column(default=0)  # workers lost since its last turn
    is_briefed_anew: Mapped[bool] = mapped_column(default=False)  # its prompt had no trace
    input_tokens: Mapped[int] = mapped_column(default=0)
    cached_tokens: Mapped[int] = mapped_column(default=0)
    output_tokens: Mapped[int] = mapped_column(default=0)
    reason: Mapped[str] = mapped_column(default="")
    pairs: Mapped[list[Pair]] = mapped_column(ListOf(Pair), default=[])
    # Kept only until the verdict, so that an interrupted case does not pay for a turn twice.
    turns: Mapped[list[Turn]] = mapped_column(ListOf(Turn), default=[])

    rehearsal: Mapped[Rehearsal] = relationship()
    run: Mapped[Run] = relationship()
