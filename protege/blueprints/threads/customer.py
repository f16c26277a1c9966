"""Loads what the customer pane shows, in a fixed number of queries."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from protege.blueprints.common.display import Label
from protege.blueprints.threads import listing
from protege.db.indexes import Unindexed
from protege.db.transactions import session
from protege.inbox import customer_name
from protege.inbox.panels import app_panels
from protege.models import Memory, Message, Thread

SHOWN = 5  # other threads, and memories
_MESSAGES_READ = 200  # to find the other threads


@dataclass(frozen=True)
class Customer:
    address: str
    name: str  # the sender chose it, so never show it without the address
    threads: Sequence[Thread]
    has_more_threads: bool
    status: dict[int, Label]  # by thread id
    memories: Sequence[Memory]
    memory_count: int
    panels: Sequence[str]


def of(thread: Thread) -> Customer | None:
    """Return the thread's customer, or None if it has none."""
    if (address := thread.correspondent) is None:
        return None
    others = _other_threads(thread)
    noted = select(Memory).where(
        Memory.correspondent == address, Unindexed(Memory.persona_id) == thread.persona_id
    )
    memories = session().scalars(noted.order_by(Memory.id.desc())).all()  # a notebook has a limit
    return Customer(
        address=address,
        name=customer_name.as_written(thread),
        threads=others[:SHOWN],
        has_more_threads=len(others) > SHOWN,
        status=listing.status_of(others[:SHOWN]),
        memories=memories[:SHOWN],
        memory_count=len(memories),
        panels=list(app_panels.get()),
    )


def _other_threads(thread: Thread) -> Sequence[Thread]:
    recent = (
        select(Message.thread_id)
        .where(Message.correspondent == thread.correspondent, Message.thread_id != thread.id)
        .order_by(Message.created_at.desc())
        .limit(_MESSAGES_READ)
    )
    threads = (
        select(Thread)
        .where(Thread.id.in_(set(session().scalars(recent))))
        .options(joinedload(Thread.persona))
        .order_by(Unindexed(Thread.updated_at).desc(), Thread.id.desc())
    )
    return session().scalars(threads.limit(SHOWN + 1)).all()
