"""Threads, with the people and the Message-IDs by which later mail finds them."""

from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum

from sqlalchemy import ForeignKey, Index, bindparam, false, inspect, select
from sqlalchemy.orm import Mapped, mapped_column, relationship
from sqlalchemy.orm.exc import ObjectDeletedError

from protege.db.base import Base, Id, Row, now, table_args
from protege.db.changes import unreported_column, unreported_index
from protege.db.indexes import partial_index, where_set, where_true
from protege.db.statements import execute, set_committed, table_of
from protege.db.transactions import begin_write, session
from protege.models.arrival import Verification
from protege.models.persona import PersonaRecord


class Priority(StrEnum):
    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"
    URGENT = "urgent"


def _list_index(name: str, *columns: str, where: str) -> Index:
    """Return an index of some of the threads, in the order in which the console lists them."""
    return partial_index(f"ix_protege_threads_{name}", *columns, "updated_at", "id", where=where)


class Thread(Row):
    __tablename__ = "protege_threads"
    __table_args__ = table_args(
        Index(None, "updated_at", "id"),
        Index(None, "persona_id", "updated_at", "id"),
        *map(where_set, ["parent_id", "closed_at", "taken_at", "follow_up_at", "snoozed_at"]),
        where_set("spam_at"),
        where_true("awaits_person", "id"),
        unreported_index(),
        _list_index("open", where="closed_at IS NULL"),
        _list_index("closed", where="closed_at IS NOT NULL"),
        _list_index("spam", where="spam_at IS NOT NULL"),
        _list_index("assigned", "taken_by", where="taken_by IS NOT NULL"),
        _list_index("prioritized", "priority", where="priority != 'normal'"),
    )

    persona_id: Mapped[Id] = mapped_column(ForeignKey(PersonaRecord.id))
    # The thread that the persona was working on when it opened this one by mailing someone new.
    parent_id: Mapped[Id | None] = mapped_column(ForeignKey("protege_threads.id"))
    subject: Mapped[str]
    contact: Mapped[str]  # who opened the thread, or whom the persona opened it with
    # The principal of its latest outsider, who wrote directly, on its parent or through a persona.
    correspondent: Mapped[str | None]
    verification: Mapped[Verification] = mapped_column(default=Verification.VERIFIED)
    closed_at: Mapped[datetime | None]
    spam_at: Mapped[datetime | None]  # set while the thread is marked as spam, and so is closed
    # Set while people handle the thread. `taken_by` is the assignee, or None if it has none.
    taken_at: Mapped[datetime | None]
    taken_by: Mapped[str | None]
    # True from when a hand-off is assigned by turns until a person acts on the thread.
    assigned_by_turn: Mapped[bool] = mapped_column(server_default=false(), default=False)
    # What giving the thread back would otherwise lose. Reports read these two.
    was_taken: Mapped[bool] = mapped_column(default=False, server_default=false())
    last_taken_by: Mapped[str | None]
    hand_off_reason: Mapped[str | None]
    hand_off_summary: Mapped[str | None]
    awaits_person: Mapped[bool] = mapped_column(default=False)  # a person has yet to answer
    # Set while the thread is snoozed. With no `snoozed_until`, only the next mail wakes it.
    snoozed_at: Mapped[datetime | None]
    snoozed_until: Mapped[datetime | None]
    woke_at: Mapped[datetime | None]  # when its last snooze ended
    priority: Mapped[Priority] = mapped_column(
        default=Priority.NORMAL, server_default=Priority.NORMAL.value
    )
    # A person chose the priority, so the persona may not change it.
    has_manual_priority: Mapped[bool] = mapped_column(default=False, server_default=false())
    follow_up_at: Mapped[datetime | None]
    follow_up_note: Mapped[str] = mapped_column(default="")
    follow_up_cause_id: Mapped[Id | None]  # the message whose run asked for it
    updated_at: Mapped[datetime] = mapped_column(default=now)
    is_unreported: Mapped[bool] = unreported_column(for_old_rows=True)

    persona: Mapped[PersonaRecord] = relationship()

    @property
    def verified(self) -> bool:
        """Whether the thread has a correspondent whose address has been proved."""
        return self.correspondent is not None and self.verification is Verification.VERIFIED

    def lock_for_update(self) -> None:
        """Reload the thread, and lock it until the transaction ends.

        To avoid deadlocks, lock a thread before any of its runs.
        """
        begin_write()
        session().flush()
        if (row := execute(_SELECT_FOR_UPDATE, thread_id=self.id).first()) is None:
            raise ObjectDeletedError(inspect(self))
        set_committed(self, row._asdict())

    def lineage(self) -> Iterator["Thread"]:
        """Yield this thread, then its parent, and so on."""
        thread: Thread | None = self
        while thread:
            yield thread
            thread = session().get(Thread, thread.parent_id) if thread.parent_id else None


_SELECT_FOR_UPDATE = (
    select(table_of(Thread))
    .where(Thread.id == bindparam("thread_id"))
    .with_for_update(key_share=True)
)


class Tag(Row):
    """A label that threads can have."""

    __tablename__ = "protege_tags"

    name: Mapped[str] = mapped_column(unique=True)


class ThreadTag(Base):
    __tablename__ = "protege_thread_tags"
    __table_args__ = (Index(None, "tag_id", "thread_id"),)

    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id), primary_key=True)
    tag_id: Mapped[Id] = mapped_column(ForeignKey(Tag.id), primary_key=True)


class Participant(Base):
    """An address that opened a thread, was written to on it, or was copied by a verified sender."""

    __tablename__ = "protege_participants"

    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id), primary_key=True)
    address: Mapped[str] = mapped_column(primary_key=True, index=True)  # with no plus-tag
    is_outside: Mapped[bool]  # and neither a persona nor staff who were only copied
    written_to: Mapped[bool]

    thread: Mapped[Thread] = relationship()


class Reference(Base):
    """A Message-ID that a thread's mail has or mentions, whether or not that mail reached us.

    A Thread-Index is stored here too. It has no angle brackets, so it never equals a Message-ID.
    """

    __tablename__ = "protege_references"

    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id), primary_key=True)
    mail_id: Mapped[str] = mapped_column(primary_key=True, index=True)
