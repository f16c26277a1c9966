"""The articles of the knowledge base, and their history."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from protege.db.base import Id, Row, now
from protege.models.source import Source


@dataclass(frozen=True, kw_only=True)
class ArticleContent:
    """What an article says and who may use it, whether or not it is stored."""

    key: str
    title: str
    text: str  # Markdown
    url: str | None = None
    internal: bool = False
    persona_ids: tuple[int, ...] | None = None  # None allows every persona


class Article(Row):
    __tablename__ = "protege_articles"

    key: Mapped[str] = mapped_column(unique=True)
    title: Mapped[str]
    url: Mapped[str | None]
    internal: Mapped[bool] = mapped_column(default=False)
    # These are no foreign keys, so deleting an article's only persona does not open it to all.
    persona_ids: Mapped[list[int] | None] = mapped_column(JSON(none_as_null=True))
    version: Mapped[int] = mapped_column(default=1)  # so that two editors cannot overwrite
    edited_by: Mapped[str | None]  # the operator who saved this version; None for code and imports
    updated_at: Mapped[datetime] = mapped_column(default=now)
    source_id: Mapped[Id | None] = mapped_column(ForeignKey(Source.id), index=True)
    text: Mapped[str] = mapped_column(deferred=True, sort_order=1)

    source: Mapped[Source | None] = relationship()

    @property
    def content(self) -> ArticleContent:
        return ArticleContent(
            key=self.key,
            title=self.title,
            text=self.text,
            url=self.url,
            internal=self.internal,
            persona_ids=None if self.persona_ids is None else tuple(self.persona_ids),
        )


class ArticleRevision(Row):
    """One saved version of an article's title and text."""

    __tablename__ = "protege_article_revisions"

    article_id: Mapped[Id] = mapped_column(ForeignKey(Article.id), index=True)
    operator: Mapped[str | None]
    title: Mapped[str]
    text: Mapped[str] = mapped_column(deferred=True)
