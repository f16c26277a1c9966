"""Embeds the passages that have no vector yet, and reports how far that has got."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from threading import Event
from uuid import uuid4

from sqlalchemy import ColumnElement, bindparam, func, select, update

from protege.db.statements import execute
from protege.db.transactions import commit_and_release, connection, lock, session, transaction
from protege.errors import ModelError, ModelUnavailable
from protege.knowledge.ranking import endpoint
from protege.knowledge.ranking.endpoint import Vector
from protege.models import Article, EmbeddingProgress, PassageShard, StoredPassage, now
from protege.models.passage import SHARD_SIZE

log = logging.getLogger(__name__)

_BATCH = 32  # passages. A server that takes fewer gets smaller batches.
_TURN = timedelta(seconds=2 * endpoint.BATCH_SECONDS)  # renewed after each request
_SHORTEST_TEXT = 300  # characters. A refused passage is cut down to this before it is given up.
_MAX_WAITS = 5  # in a row, by `catch_up`, when the server asks for them
_SEARCH_FAILED = "The embeddings endpoint did not answer a recent search."


@dataclass(frozen=True, kw_only=True)
class Status:
    model: str | None  # None if PROTEGE_EMBEDDING_MODEL is not set
    total: int  # passages
    embedded: int = 0
    refused: int = 0  # by the endpoint; only their words find them
    error: str | None = None  # why the last request failed, until one succeeds


def status() -> Status:
    """Return how many passages the configured model has embedded, and the last error."""
    total = execute(select(func.count(StoredPassage.id))).scalar_one()
    if not (model := endpoint.model()):
        return Status(model=None, total=total)
    counts = select(func.count(), func.count().filter(StoredPassage.signs.is_not(None)))
    done, embedded = connection().execute(counts.where(StoredPassage.embedded_by == model)).one()
    error = _stored_error(model) or (_SEARCH_FAILED if endpoint.health.get().has_failed else None)
    return Status(model=model, total=total, embedded=embedded, refused=done - embedded, error=error)


def catch_up(*, progress: Callable[[int, int], object] | None = None) -> Status:
    """Embed every passage that has no vector. Call it outside a `transaction()`.

    `progress` is given the passages done and their total. If the endpoint fails, this returns
    early, and the status has the error. With no embedding model, it does nothing.
    """
    waits, reported_at = 0, 0.0

    def report() -> None:
        nonlocal reported_at
        if progress:
            current, reported_at = status(), time.monotonic()
            progress(current.embedded + current.refused, current.total)

    while (model := endpoint.model()) and _has_missing(model):
        report()
        if not (turn := _Turn.take(model, skips_pause=True)):
            time.sleep(0.5)  # a worker is embedding them
            continue
        for _ in turn.work():
            waits = 0
            if time.monotonic() > reported_at + 1:  # counting takes a while among many passages
                report()
        # One whole turn is enough. A worker with another model could keep undoing its work.
        wait = 0 if turn.is_lost else getattr(turn.error, "retry_after", None)
        if wait is None or wait > endpoint.BATCH_SECONDS or (waits := waits + 1) > _MAX_WAITS:
            break
        time.sleep(wait)
    if reported_at:
        report()
    return status()


def tick(stopping: Event) -> None:
    """Embed what is missing, unless another process is doing so. Retest a failed endpoint."""
    model = endpoint.model()
    if not model or not execute(select(Article.id).limit(1)).first():
        return
    health = endpoint.health.get()
    if _has_missing(model) or health.has_failed or health.has_new_size or _stored_error(model):
        is_waiting = select(EmbeddingProgress.model).where(EmbeddingProgress.due_at > now())
        if not execute(is_waiting.filter_by(model=model)).first() and (turn := _Turn.take(model)):
            for _ in turn.work():
                if stopping.is_set():
                    break


def _is_missing(model: str) -> ColumnElement[bool]:
    made_by = StoredPassage.embedded_by
    return made_by.is_(None) | (made_by < model) | (made_by > model)  # != could use no index


def _has_missing(model: str) -> bool:
    return execute(select(StoredPassage.id).where(_is_missing(model)).limit(1)).first() is not None


def _stored_error(model: str) -> str | None:
    return connection().scalar(select(EmbeddingProgress.error).filter_by(model=model))


def _mark_changed(article_ids: Iterable[int]) -> None:
    for number in {one // SHARD_SIZE for one in article_ids}:
        PassageShard.mark_changed(number * SHARD_SIZE)


@dataclass(frozen=True)
class _Missing:
    id: int
    article_id: int
    text: str


class _Turn:
    """One process's turn at embedding. It ends when every missing passage has been tried."""

    def __init__(self, model: str) -> None:
        self._model, self._token = model, uuid4().hex
        self.error: ModelError | None = None
        self.is_lost = False  # it took so long that another process went on

    @classmethod
    def take(cls, model: str, *, skips_pause: bool = False) -> "_Turn | None":
        turn = cls(model)
        with transaction():
            lock("embeddings")
            row = session().get(EmbeddingProgress, model, populate_existing=True)
            if row and row.due_at > now() and (row.holder or not skips_pause):
                return None
            row = row or EmbeddingProgress(model=model)
            row.holder, row.due_at = turn._token, now() + _TURN
            session().add(row)
        return turn

    def work(self) -> Iterator[None]:
        """Embed the missing passages, and yield after each request whose vectors are stored."""
        after = 0
        try:
            if endpoint.health.get().has_new_size:
                self._discard_other_sizes(endpoint.probe())
            while batch := self._next_batch(after):
                after = batch[-1].id
                for done in self._embed(batch):
                    if not self._store(done):
                        self.is_lost = True
                        return
                    yield
            if not after:
                endpoint.probe()
            endpoint.health.get().has_failed = False
        except ModelError as error:
            self.error = error
        finally:
            self._end()

    def _discard_other_sizes(self, dimensions: int) -> None:
        """Mark vectors of another size as missing. A server may give a new model an old name."""
        one = StoredPassage
        is_old = (one.embedded_by == self._model) & (func.length(one.vector) != dimensions)
        with transaction():
            lock("articles")
            _mark_changed(connection().scalars(select(one.article_id).where(is_old)).all())
            connection().execute(update(one).where(is_old).values(embedded_by=None))
        endpoint.health.get().has_new_size = False

    def _next_batch(self, after: int) -> list[_Missing]:
        one = StoredPassage
        rows = connection().execute(
            select(one.id, one.article_id, Article.title, one.heading, one.text)
            .join(Article)
            .where(one.id > after, one.embedded_by.is_distinct_from(self._model))
            .order_by(one.id)
            .limit(_BATCH)
        )
        batch = [
            _Missing(key, article_id, endpoint.text_of(title=title, heading=heading, text=text))
            for key, article_id, title, heading, text in rows
        ]
        commit_and_release()
        return batch

    def _embed(self, batch: Sequence[_Missing]) -> Iterator[dict[_Missing, Vector | None]]:
        """Yield vectors, or None for a refused passage. Raise if the endpoint itself fails."""
        try:
            vectors = endpoint.embed([one.text for one in batch], seconds=endpoint.BATCH_SECONDS)
        except ModelError as caught:
            if getattr(caught, "retry_after", None) is not None:
                raise
            error = caught
        else:
            yield dict(zip(batch, vectors, strict=True))
            return
        endpoint.probe()  # if one word is embedded, the fault was the batch's size or a passage
        first, half = batch[0], len(batch) // 2
        if half:
            yield from self._embed(batch[:half])
            yield from self._embed(batch[half:])
        elif isinstance(error, ModelUnavailable):
            self.error = error  # the next turn tries this passage again
        elif len(first.text) > _SHORTEST_TEXT:
            shorter = first.text[: len(first.text) // 2]
            yield from self._embed([_Missing(first.id, first.article_id, shorter)])
        else:
            yield {first: None}

    def _store(self, done: dict[_Missing, Vector | None]) -> bool:
        """Commit the vectors, and return whether the turn is still this process's."""
        from protege.knowledge.ranking import vectors

        rows = [
            {
                "key": one.id,
                "vector": got and vectors.packed(got),
                "signs": got and vectors.signs(got),
            }
            for one, got in done.items()
        ]
        storing = update(StoredPassage).where(StoredPassage.id == bindparam("key"))
        with transaction():
            _mark_changed(one.article_id for one in done)
            connection().execute(storing.values(embedded_by=self._model), rows)
            return self._update(due_at=now() + _TURN, error=None)

    def _end(self) -> None:
        asked = getattr(self.error, "retry_after", None) or 0
        pause = min(max(asked, endpoint.PAUSE_SECONDS), 3600) if self.error else 0
        if self.error:
            log.warning("Passages could not be embedded. %s", self.error)
        session().rollback()
        with transaction():
            error = str(self.error) if self.error else None
            self._update(holder=None, due_at=now() + timedelta(seconds=pause), error=error)

    def _update(self, **values: object) -> bool:
        own = update(EmbeddingProgress).filter_by(model=self._model, holder=self._token)
        return bool(connection().execute(own.values(**values)).rowcount)
