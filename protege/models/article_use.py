"""Which articles each run's model was given or found."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ForeignKey, Index, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from protege.db.base import Id, Row, table_args
from protege.db.transactions import begin_write, session
from protege.models.article import Article
from protege.models.run import Run


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    """The passages of one article that a search picked. `article_id` is None in a rehearsal."""

    article_id: int | None
    title: str
    url: str | None
    internal: bool
    passages: tuple[str, ...]
    read_at: datetime


class ArticleUse(Row):
    """What one run read of one article. It keeps a copy, since the article may change or go."""

    __tablename__ = "protege_article_uses"
    __table_args__ = table_args(Index(None, "article_id", "created_at"))

    run_id: Mapped[Id] = mapped_column(ForeignKey(Run.id), index=True)
    article_id: Mapped[Id | None] = mapped_column(ForeignKey(Article.id))  # None once deleted
    internal: Mapped[bool]
    read_at: Mapped[datetime]  # the last time that the run read it
    title: Mapped[str]
    passages: Mapped[list[str]]

    article: Mapped[Article | None] = relationship(lazy="joined")

    @property
    def has_changed(self) -> bool:
        """Whether the article has been edited since the run last read it."""
        return self.article is not None and self.article.updated_at > self.read_at

    @classmethod
    def record(cls, run_id: int, excerpts: Sequence[Excerpt]) -> None:
        """Add the excerpts to the run's record, in the caller's transaction."""
        if not excerpts:
            return
        begin_write()
        theirs = select(Article.id).where(Article.id.in_([one.article_id for one in excerpts]))
        # An article may have been deleted since the search. The lock keeps the rest in place.
        kept = set(session().scalars(theirs.with_for_update(read=True, key_share=True)))
        earlier = select(cls).where(cls.run_id == run_id, cls.article_id.in_(kept))
        uses = {one.article_id: one for one in session().scalars(earlier)}
        for excerpt in excerpts:
            article_id = excerpt.article_id if excerpt.article_id in kept else None
            use = uses.get(excerpt.article_id) or cls(
                run_id=run_id, article_id=article_id, internal=False, passages=[]
            )
            use.title, use.read_at = excerpt.title, excerpt.read_at
            use.internal |= excerpt.internal
            use.passages = list(dict.fromkeys([*use.passages, *excerpt.passages]))
            session().add(use)
        session().flush()
