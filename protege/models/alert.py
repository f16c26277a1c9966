"""The records of which Needs you items an alert has reported, and which notices are alerts."""

from datetime import datetime

from sqlalchemy import ColumnElement, exists
from sqlalchemy.orm import Mapped, aliased, mapped_column

from protege.db.base import Base, Id
from protege.models.message import DeliveryState
from protege.models.notice import Notice

FINGERPRINT = "alert "  # the prefix of an alert's fingerprint. A bounce's is a hash, with no space.
MEMBER_FINGERPRINT = "member "  # the same for a mail about one operator's own alerts


class AlertedItem(Base):
    """An item of Needs you that an alert has reported. It is kept until the item is fixed."""

    __tablename__ = "protege_alerted"

    group_name: Mapped[str] = mapped_column(primary_key=True)
    row_id: Mapped[Id] = mapped_column(primary_key=True)
    since: Mapped[datetime | None]


def is_alert(notice: type[Notice] = Notice) -> ColumnElement[bool]:
    return notice.fingerprint.startswith(FINGERPRINT)


def is_bounce() -> ColumnElement[bool]:
    return ~is_alert() & ~Notice.fingerprint.startswith(MEMBER_FINGERPRINT)


def is_undelivered() -> ColumnElement[bool]:
    """Match each notice that is the latest alert to its address and could not be delivered."""
    later = aliased(Notice)
    is_replaced = exists().where(
        is_alert(later), later.address == Notice.address, later.id > Notice.id
    )
    is_stuck = Notice.state.not_in([DeliveryState.PENDING, DeliveryState.SENT])
    return is_alert() & is_stuck & ~is_replaced
