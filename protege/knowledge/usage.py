"""Counts how often articles are used, and finds the threads that used one."""

from datetime import timedelta

from sqlalchemy import ScalarSelect, func, select
from sqlalchemy.orm import load_only

from protege.db.transactions import session
from protege.models import Article, ArticleUse, Run, Thread, now

DAYS = 30
_LATEST_USES = 50  # several of them may be on one thread


def recent_uses() -> ScalarSelect[int]:
    """Return a column for a query of articles: the runs that read each in the last `DAYS` days."""
    is_recent = ArticleUse.created_at > now() - timedelta(days=DAYS)
    counting = select(func.count()).where(ArticleUse.article_id == Article.id, is_recent)
    return counting.correlate(Article).scalar_subquery()


def count(article: Article) -> int:
    return session().scalar(select(recent_uses()).where(Article.id == article.id)) or 0


def latest_threads(article: Article, *, limit: int) -> list[Thread]:
    """Return the threads whose runs read the article most recently, newest first."""
    found = (
        select(Thread)
        .join(Run, Run.thread_id == Thread.id)
        .join(ArticleUse, ArticleUse.run_id == Run.id)
        .where(ArticleUse.article_id == article.id)
        .order_by(ArticleUse.created_at.desc())
        .limit(_LATEST_USES)
        .options(load_only(Thread.subject, Thread.contact, Thread.updated_at))
    )
    return list(session().scalars(found).unique())[:limit]
