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


def remove_article(article: Article) -> None:
    """Delete an article that is not wanted. If it is a web page, later refreshes leave it out."""
    lock("articles")
    if (source := article.source) and source.kind is SourceKind.WEBSITE:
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
