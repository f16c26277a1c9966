"""The passages that articles are split into, with what search needs to rank them."""

from datetime import datetime
from uuid import uuid4

from sqlalchemy import ForeignKey, LargeBinary, update
from sqlalchemy.orm import Mapped, mapped_column

from protege.db.base import Base, Id, Row
from protege.db.transactions import lock, session
from protege.models.article import Article

SHARD_SIZE = 256  # article ids


class StoredPassage(Row):
    __tablename__ = "protege_passages"

    article_id: Mapped[Id] = mapped_column(ForeignKey(Article.id), index=True)
    digest: Mapped[str]  # of its words, so that an edit keeps the passages that it left alone
    language: Mapped[str]
    # The model that made the vector. If it refused the passage, there is no vector.
    embedded_by: Mapped[str | None] = mapped_column(index=True)
    term_counts: Mapped[bytes] = mapped_column(LargeBinary)  # see `ranking.terms.packed`
    signs: Mapped[bytes | None] = mapped_column(LargeBinary)  # see `ranking.vectors.signs`
    heading: Mapped[str]
    text: Mapped[str]
    vector: Mapped[bytes | None] = mapped_column(LargeBinary)  # one byte for each dimension


class PassageShard(Base):
    """The version of a range of articles. A process reloads the ranges that have changed."""

    __tablename__ = "protege_passage_shards"

    number: Mapped[Id] = mapped_column(primary_key=True, autoincrement=False)
    version: Mapped[str]  # random, since a counter would repeat a value after a rollback

    @classmethod
    def mark_changed(cls, article_id: int) -> None:
        lock("articles")
        number, version = article_id // SHARD_SIZE, uuid4().hex
        changing = update(cls).filter_by(number=number).values(version=version)
        if not session().connection().execute(changing).rowcount:
            session().add(cls(number=number, version=version))
            session().flush()


class EmbeddingProgress(Base):
    """Which process is embedding passages with a model, and why the last request failed."""

    __tablename__ = "protege_embedding_progress"

    model: Mapped[str] = mapped_column(primary_key=True)
    holder: Mapped[str | None]
    due_at: Mapped[datetime]  # the end of the holder's turn, or of the pause after a failure
    error: Mapped[str | None]
