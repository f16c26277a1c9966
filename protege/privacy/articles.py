"""Blank one person's address out of articles, so that search forgets it too."""

from collections.abc import Collection
from dataclasses import replace

from sqlalchemy import delete, func, select

from protege.db.transactions import session
from protege.knowledge import articles
from protege.models import Article, ArticleRevision
from protege.models.cascade import among
from protege.privacy.inventory import values
from protege.privacy.person import Person


def blank(person: Person, ids: Collection[int]) -> None:
    """Save each article without the address. The caller blanks its revisions, so none is added."""
    for key in sorted(values(Article.key, among(Article.id, ids))):
        if (article := articles.lock_and_find(key)) is None:
            continue
        its = ArticleRevision.article_id == article.id
        newest = session().scalar(select(func.max(ArticleRevision.id)).where(its)) or 0
        content = replace(
            article.content,
            title=person.blanked(article.title)[: articles.MAX_TITLE_LENGTH],
            text=person.blanked(article.text)[: articles.MAX_TEXT_LENGTH],
            url=None if person.is_named_in(article.url) else article.url,
        )
        articles.save(content, by=article.edited_by)
        session().flush()
        session().execute(delete(ArticleRevision).where(its, ArticleRevision.id > newest))
