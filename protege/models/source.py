"""The places that articles are imported from."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import JSON, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from protege.db.base import ListOf, now, table_args
from protege.db.indexes import where_set
from protege.db.lease import Work, due_index


class SourceKind(StrEnum):
    WEBSITE = "website"
    FOLDER = "folder"
    UPLOAD = "upload"


class Refresh(StrEnum):
    DAILY = "daily"
    WEEKLY = "weekly"
    NEVER = "never"

    @property
    def interval(self) -> timedelta | None:
        return {Refresh.DAILY: timedelta(days=1), Refresh.WEEKLY: timedelta(days=7)}.get(self)


class ImportOutcome(StrEnum):
    COMPLETE = "complete"
    PARTIAL = "partial"  # some pages failed, or a limit was reached
    FAILED = "failed"


@dataclass(frozen=True)
class PageNote:
    """Something that an admin should know about one page of an import."""

    url: str
    text: str
    is_failure: bool = False


class Source(Work):
    """A website, a folder or an uploaded file. Only a website is ever due for a worker."""

    __tablename__ = "protege_sources"
    __table_args__ = table_args(
        UniqueConstraint("kind", "location"),
        due_index(__tablename__, "due_at"),
        where_set("failing_since"),
    )

    kind: Mapped[SourceKind]
    location: Mapped[str]  # a URL, a folder's path or a file's name
    # The new articles of a website or a folder get these two values.
    internal: Mapped[bool] = mapped_column(default=False)
    persona_ids: Mapped[list[int] | None] = mapped_column(JSON(none_as_null=True))
    # The pages or files whose articles were deleted here, which an import must not bring back.
    deleted_keys: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    refresh: Mapped[Refresh] = mapped_column(default=Refresh.NEVER)
    interruptions: Mapped[int] = mapped_column(default=0)  # workers lost during this import
    pages_read: Mapped[int] = mapped_column(default=0)
    pages_found: Mapped[int] = mapped_column(default=0)
    # The rest describe the last import that ended.
    finished_at: Mapped[datetime | None]
    outcome: Mapped[ImportOutcome | None]
    summary: Mapped[str] = mapped_column(default="")
    notes: Mapped[list[PageNote]] = mapped_column(ListOf(PageNote), default=[], deferred=True)

    @property
    def allowed_personas(self) -> tuple[int, ...] | None:
        """`persona_ids`, in the form that an `ArticleContent` has them."""
        return None if self.persona_ids is None else tuple(sorted(set(self.persona_ids)))

    @property
    def is_importing(self) -> bool:
        return self.lease is not None and not self.is_queued

    @property
    def is_queued(self) -> bool:
        """Whether it waits for a worker, as it also does once its worker has died."""
        return self.due_at is not None and self.due_at <= now()
