"""Stores the sources of articles. Each function writes in the caller's transaction."""

from sqlalchemy import select

from protege.db.transactions import lock, session
from protege.knowledge import articles
from protege.models import Article, Source, SourceKind, cascade


def find(kind: SourceKind, location: str) -> Source | None:
    return session().scalar(select(Source).filter_by(kind=kind, location=location))


def find_or_add(kind: SourceKind, location: str) -> Source:
    """Return the source at this URL, path or file name, and add it if it is new."""
    lock("articles")
    if (source := find(kind, location)) is None:
        session().add(source := Source(kind=kind, location=location))
        session().flush()
    return source


def remove_article(article: Article, *, by_operator: bool) -> None:
    """Delete an article that is not wanted, and keep it out of imports that nobody watches.

    A website leaves it out from now on. A folder does so if an operator deleted it, because
    whoever adds the folder again would not know of that. An upload always adds what it is given.
    """
    lock("articles")
    source = article.source
    if source and (
        source.kind is SourceKind.WEBSITE or (source.kind is SourceKind.FOLDER and by_operator)
    ):
        session().refresh(source, ["deleted_keys"])
        source.deleted_keys = sorted({*(source.deleted_keys or ()), article.key})
        session().flush()
    articles.remove(article)


def remove(source: Source, *, with_articles: bool) -> None:
    """Delete the source, which stops its import. Articles that stay then have no source."""
    lock("articles")
    if with_articles:
        for article in session().scalars(select(Article).filter_by(source_id=source.id)).all():
            articles.remove(article)
    cascade.erase(source)
