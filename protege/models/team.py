"""The people who can be assigned a thread, and the alerts that each of them has had."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from protege.db.base import Id, Row, table_args
from protege.db.indexes import where_true
from protege.models.operator import Role
from protege.models.thread import Thread


class Member(Row):
    """An operator who has an account, or whom the host's login has let into the console."""

    __tablename__ = "protege_members"

    # As in `Thread.taken_by`. With a host's login it may be no address, such as "User 7".
    email: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str] = mapped_column(default="")
    role: Mapped[Role]
    takes_turns: Mapped[bool] = mapped_column(server_default=false())
    last_turn: Mapped[int] = mapped_column(server_default="0")  # counts up across the whole team

    @property
    def label(self) -> str:
        """Their name if it is known, and otherwise their email."""
        return self.name or self.email


class AlertKind(StrEnum):
    ASSIGNED = "assigned"
    MENTIONED = "mentioned"
    NEW_MAIL = "new_mail"
    WOKEN = "woken"


class MemberAlert(Row):
    """Something that happened on a thread and concerns one member. It holds none of its text."""

    __tablename__ = "protege_member_alerts"
    __table_args__ = table_args(
        Index(None, "member_id", "read_at"), where_true("awaits_mail", "id")
    )

    member_id: Mapped[Id] = mapped_column(ForeignKey(Member.id))
    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id), index=True)
    kind: Mapped[AlertKind]
    actor: Mapped[str | None]  # the operator who caused it, if one did
    read_at: Mapped[datetime | None]
    awaits_mail: Mapped[bool] = mapped_column(default=True)

    member: Mapped[Member] = relationship()
    thread: Mapped[Thread] = relationship()
