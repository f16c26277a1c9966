"""The senders that operators have blocked in the console."""

from sqlalchemy.orm import Mapped, mapped_column

from protege.db.base import Row


class BlockedSender(Row):
    """One address whose mail no persona takes. Unlike a deny rule, it is never a pattern."""

    __tablename__ = "protege_blocked_senders"

    address: Mapped[str] = mapped_column(unique=True)
    operator: Mapped[str]  # who blocked it
