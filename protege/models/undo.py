"""What an operator's action changed on a thread, kept for a short time so that it can be undone."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from protege.db.base import Id, Json, Row
from protege.models.thread import Thread


class UndoRecord(Row):
    __tablename__ = "protege_undo_records"

    token: Mapped[str] = mapped_column(index=True)  # random, and shared by the action's threads
    operator: Mapped[str]
    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id), index=True)
    # Each is an `inbox.undo.Snapshot`.
    before: Mapped[Json]
    after: Mapped[Json]
