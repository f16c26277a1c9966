"""Finds the passages that best answer a question."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from protege.core.visibility import ArticleScope
from protege.db.previews import release_connection
from protege.db.statements import execute
from protege.db.transactions import is_in_block
from protege.knowledge.ranking import audiences, endpoint, queries
from protege.knowledge.ranking.passages import NewPassage
from protege.models import Article, ArticleContent, StoredPassage
from protege.models.cascade import among

_ANY_ARTICLE = select(Article.id).limit(1)
_ARTICLE_ID = select(Article.id).where(Article.key == bindparam("key"))


@dataclass(frozen=True, kw_only=True)
class FoundArticle:
    """The article that a passage is from. `id` is None for one that is only being tried."""

    id: int | None
    key: str
    title: str
    url: str | None
    internal: bool


@dataclass(frozen=True, kw_only=True)
class Passage:
    text: str
    article: FoundArticle
    heading: str = ""  # the headings that it is under, such as "Returns > Abroad"


def has_articles(scope: ArticleScope) -> bool:
    """Return whether the scope has any article. Another process's change takes 2 s to show."""
    return any(one.is_in(scope) for one in audiences.known.get())


def find(
    query: str,
    scope: ArticleScope,
    *,
    limit: int,
    trying: ArticleContent | None = None,
    release: Callable[[], object] = release_connection,
) -> list[Passage]:
    """Return the passages that best match a question or a whole mail, best first.

    `trying` stands in for the article with its key. `release` gives up the database connection
    before the embeddings endpoint is called. Inside a `transaction()`, only words are used.
    """
    if not (parsed := queries.parse(query)) or not (trying or execute(_ANY_ARTICLE).first()):
        return []
    from protege.knowledge.ranking import index, ordering, scores, trial  # these import numpy

    shards = index.current(endpoint.model())
    tried = trial.of(trying) if trying else None
    replaced = execute(_ARTICLE_ID, key=trying.key).scalar() if trying else None
    if not tried and not any(one.allowed(scope).any() for one in shards):
        return []
    embedded = None
    has_vectors = tried or any(one.signs for one in shards)
    if has_vectors and endpoint.model() and not endpoint.is_paused() and not is_in_block():
        release()
        if (embedded := endpoint.embed_for_search([one.text for one in parsed.parts])) and tried:
            tried.embed()
    if embedded and any(one.dimensions - {len(embedded[0])} for one in shards):
        endpoint.health.get().has_new_size = True
    collection = scores.Collection([*shards, tried.shard()] if tried else shards, scope, replaced)
    if not collection.allowed.any():
        return []

    def read_vectors(ids: list[int]) -> dict[int, bytes]:
        return _stored_vectors(ids) | (tried.packed_vectors() if tried else {})

    ids = ordering.best_ids(collection, parsed, embedded, read_vectors=read_vectors, limit=limit)
    found = _fetch(ids, scope) | (_unsaved(tried.content, tried.passages) if tried else {})
    return [found[one] for one in ids if one in found]


def _stored_vectors(ids: list[int]) -> dict[int, bytes]:
    stored = select(StoredPassage.id, StoredPassage.embedded_by, StoredPassage.vector)
    rows, model = execute(stored.where(among(StoredPassage.id, ids))), endpoint.model()
    return {row.id: row.vector for row in rows if row.vector and row.embedded_by == model}


def _unsaved(content: ArticleContent, passages: dict[int, NewPassage]) -> dict[int, Passage]:
    article = FoundArticle(
        id=None, key=content.key, title=content.title, url=content.url, internal=content.internal
    )
    return {
        key: Passage(text=one.text, heading=one.heading, article=article)
        for key, one in passages.items()
    }


def _fetch(ids: list[int], scope: ArticleScope) -> dict[int, Passage]:
    """Read passages by their ids. The index may be out of date, so check the scope again."""
    own = StoredPassage.id, StoredPassage.heading, StoredPassage.text, StoredPassage.article_id
    theirs = Article.key, Article.title, Article.url, Article.internal, Article.persona_ids
    rows = execute(select(*own, *theirs).join(Article).where(among(StoredPassage.id, ids)))
    return {
        row.id: Passage(
            text=row.text,
            heading=row.heading,
            article=FoundArticle(
                id=row.article_id, key=row.key, title=row.title, url=row.url, internal=row.internal
            ),
        )
        for row in rows
        if scope.allows(internal=row.internal, persona_ids=row.persona_ids)
    }
