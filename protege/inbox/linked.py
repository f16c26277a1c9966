"""Finds the newest messages on a thread's linked threads, whose mail wakes it from a snooze."""

from collections.abc import Collection

from sqlalchemy import func, select

from protege.core import staleness
from protege.db.transactions import session
from protege.models import Message, Thread


def newest_mail(thread_ids: Collection[int]) -> dict[int, int]:
    """Return the id of the newest incoming mail on each thread's linked threads, if it has any."""
    children = select(Thread.parent_id.label("root"), Thread.id)
    family = children.where(Thread.parent_id.in_(thread_ids)).cte(recursive=True)
    family = family.union_all(
        select(family.c.root, Thread.id).where(Thread.parent_id == family.c.id)
    )
    on_each = select(func.max(Message.id)).where(
        Message.thread_id == family.c.id, staleness.is_news()
    )
    found = select(family.c.root, func.max(on_each.scalar_subquery())).group_by(family.c.root)
    return {root: newest for root, newest in session().execute(found) if newest}


def newest_mail_of(thread: Thread) -> int:
    """Return what `newest_mail` does for one thread, or 0."""
    return newest_mail([thread.id]).get(thread.id, 0)
