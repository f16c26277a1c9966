"""Messages, their attachments, and the delivery of outbound messages."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import ColumnElement, ForeignKey, Index, UniqueConstraint, false, func, or_, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from protege.base import addresses, state
from protege.db.base import SORTED_AS_BYTES, Id, Row, now, table_args
from protege.db.changes import unreported_column, unreported_index
from protege.db.indexes import where_set, where_true
from protege.db.lease import Work, due_index
from protege.db.search.indexing import Indexed, terms_column
from protege.db.transactions import session
from protege.models import search_terms
from protege.models.arrival import Arrival, Verification
from protege.models.persona import PersonaRecord
from protege.models.thread import Thread


class Direction(StrEnum):
    INBOUND = "inbound"
    OUTBOUND = "outbound"
    NOTE = "note"  # for operators alone: it is never mailed, and no model reads it


class Origin(StrEnum):
    """Who wrote a message. This comes from the ingress, never from a header."""

    OUTSIDE = "outside"
    PERSONA = "persona"
    BRIEF = "brief"
    OPERATOR = "operator"
    STAFF = "staff"  # an answer that a person sent from their own mail program
    RESPONSIBILITY = "responsibility"
    FOLLOW_UP = "follow_up"  # the persona's note to itself

    @property
    def is_the_host(self) -> bool:
        return self in (Origin.BRIEF, Origin.OPERATOR, Origin.RESPONSIBILITY)


BY_OUR_PEOPLE = (Origin.OPERATOR, Origin.STAFF)


class NoRunReason(StrEnum):
    """Why inbound mail started no run."""

    BOUNCE = "bounce"
    AUTO_REPLY = "auto_reply"
    LIST = "list"
    SPAM = "spam"
    NO_REPLY_ADDRESS = "no_reply_address"
    FAILED_DMARC = "failed_dmarc"
    TOO_MANY = "too_many"
    TAKEN_OVER = "taken_over"
    ON_SPAM_THREAD = "on_spam_thread"

    @property
    def reason(self) -> str:
        return {
            NoRunReason.BOUNCE: "It is a bounce, which reports that a mail was not delivered.",
            NoRunReason.AUTO_REPLY: "It is an automatic reply.",
            NoRunReason.LIST: "It is list or bulk mail, such as a newsletter.",
            NoRunReason.SPAM: "A mail server flagged it as spam.",
            NoRunReason.NO_REPLY_ADDRESS: "An answer would go to a no-reply address.",
            NoRunReason.FAILED_DMARC: "It failed DMARC, so its sender is probably forged. "
            "If the mail is genuine, an operator can start its run.",
            NoRunReason.TOO_MANY: "Its sender has started too many runs in the last hour.",
            NoRunReason.TAKEN_OVER: "A person has taken over its thread.",
            NoRunReason.ON_SPAM_THREAD: "Its thread was marked as spam.",
        }[self]


# The reasons that say a machine wrote the mail. An operator who thinks otherwise can start its run.
MARKED_AS_AUTOMATED = (
    NoRunReason.AUTO_REPLY,
    NoRunReason.LIST,
    NoRunReason.SPAM,
    NoRunReason.NO_REPLY_ADDRESS,
)


class Message(Indexed):
    __tablename__ = "protege_messages"
    __table_args__ = table_args(
        UniqueConstraint("persona_id", "fingerprint"),
        Index(None, "mail_id", "persona_id"),
        Index(None, "thread_id", "id"),
        Index(None, "created_at", "id"),
        Index(None, "persona_id", "created_at", "id"),
        Index(None, "from_address", "created_at"),
        Index(None, "correspondent", "created_at"),
        *map(where_set, ["arrival_id", "sent_by_run_id", "root_id"]),
        where_set("kept", "thread_id"),
        where_true("is_open", "id"),
        unreported_index(),
    )

    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id))
    persona_id: Mapped[Id] = mapped_column(ForeignKey(PersonaRecord.id))
    arrival_id: Mapped[Id | None] = mapped_column(ForeignKey(Arrival.id))
    # No foreign key: runs point at messages, and a cycle would leave no order to delete in.
    sent_by_run_id: Mapped[Id | None]
    direction: Mapped[Direction]
    origin: Mapped[Origin]
    operator: Mapped[str | None]  # who wrote it in the console, or in their own mail program
    fingerprint: Mapped[str | None]  # equal for two copies of one mail
    mail_id: Mapped[str | None]  # the Message-ID, with its brackets
    references: Mapped[list[str]] = mapped_column(default=list)  # oldest first
    thread_index: Mapped[str | None]  # the part of Thread-Index that names the conversation
    hops: Mapped[int] = mapped_column(default=0)
    # The message that began the chain which led to this one. No foreign key: it may be erased.
    root_id: Mapped[Id | None]
    # These three are its principal. Read and write them through `core.trust.Principal`.
    correspondent: Mapped[str | None] = mapped_column(SORTED_AS_BYTES)
    verification: Mapped[Verification] = mapped_column(default=Verification.VERIFIED)
    is_trusted: Mapped[bool] = mapped_column(default=False)
    # It may repeat an internal article, and has stayed inside the company.
    has_internal_text: Mapped[bool | None]
    given_recipients: Mapped[list[str] | None]  # addresses that its writer lets the run mail
    kept: Mapped[NoRunReason | None]
    # Only `core.unanswered` writes these two. `answer_id` has no foreign key: it may be erased.
    is_open: Mapped[bool] = mapped_column(default=False)  # its sender still needs an answer
    answer_id: Mapped[Id | None]
    # Whether its thread was closed until it came.
    has_reopened: Mapped[bool] = mapped_column(default=False, server_default=false())
    is_unreported: Mapped[bool] = unreported_column()
    from_address: Mapped[str] = mapped_column(SORTED_AS_BYTES)
    from_name: Mapped[str] = mapped_column(default="")
    to: Mapped[list[str]]
    cc: Mapped[list[str]] = mapped_column(default=list)
    reply_to: Mapped[list[str]] = mapped_column(default=list)  # if its answer goes elsewhere
    reply_to_name: Mapped[str | None]
    date: Mapped[datetime] = mapped_column(default=now)
    subject: Mapped[str]
    text: Mapped[str]
    new_text: Mapped[str | None]  # the text without the quotes that its thread already holds
    own_note: Mapped[str | None]  # the persona's note for runs on the thread that this opens
    forwarded_by: Mapped[str | None]  # the member of staff who passed this outside mail on
    instruction: Mapped[str | None]  # what they wrote above it
    # What an outbound mail carried besides its text. `quoted_id` has no foreign key: see `root_id`.
    signature: Mapped[str | None]
    layout_text: Mapped[list[str] | None]  # the layout's words before the text, and after it
    quoted_id: Mapped[Id | None]
    has_html: Mapped[bool] = mapped_column(default=False)  # in its arrival's raw mail
    terms: Mapped[str] = terms_column(search_terms.of_message)

    thread: Mapped[Thread] = relationship()
    persona: Mapped[PersonaRecord] = relationship()
    arrival: Mapped[Arrival | None] = relationship()
    attachments: Mapped[list["Attachment"]] = relationship(order_by="Attachment.id")
    deliveries: Mapped[list["Delivery"]] = relationship(order_by="Delivery.id")

    @property
    def sender(self) -> str:
        """The writer's address. For a contact form's mail, that is the visitor's address."""
        return self.answer_to[0] if self.origin is Origin.OUTSIDE else self.from_address

    @property
    def sender_name(self) -> str:
        """The name that the mail gives to `sender`. A contact form's From names only the form."""
        return self.from_name if self.sender == self.from_address else self.reply_to_name or ""

    @property
    def answer_to(self) -> list[str]:
        return self.reply_to or [self.from_address]

    @property
    def people(self) -> set[str]:
        """Every address in its headers, without plus-tags."""
        return set(map(addresses.mailbox, [self.sender, *self.to, *self.cc, *self.reply_to]))

    def chain_length(self) -> int:
        """Count the messages that personas have received in this message's chain."""
        given = Message.root_id == self.root_id, Message.direction == Direction.INBOUND
        return session().execute(select(func.count()).where(*given)).scalar_one()

    @classmethod
    def is_before(cls, answered_id: ColumnElement[int] | int) -> ColumnElement[bool]:
        """Match the messages that a run may see: earlier inbound mail, and all outbound mail."""
        return cls.is_conversation() & ((cls.id < answered_id) | (cls.direction == "outbound"))

    @classmethod
    def is_conversation(cls) -> ColumnElement[bool]:
        """Match the messages that a model may read, which leaves out notes and automated mail."""
        by_a_person = or_(
            cls.kept.is_(None), cls.kept.in_([NoRunReason.TOO_MANY, NoRunReason.TAKEN_OVER])
        )
        return (cls.direction != Direction.NOTE) & by_a_person


class Attachment(Row):
    """A file on one thread. Its content is in the file store, under its `digest`."""

    __tablename__ = "protege_attachments"

    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id), index=True)
    # None for a file that the persona made, which each mail then attaches by reference.
    message_id: Mapped[Id | None] = mapped_column(ForeignKey(Message.id), index=True)
    made_for: Mapped[str | None]  # the correspondent of the run that made it
    made_by_run_id: Mapped[Id | None]  # no foreign key: the file may outlive its run
    is_from_an_edit: Mapped[bool | None]  # an operator added it to one mail of that run
    filename: Mapped[str]
    content_type: Mapped[str]
    charset: Mapped[str | None]
    is_decoration: Mapped[bool] = mapped_column(default=False)  # a small inline image, as a logo
    unreadable: Mapped[str | None]  # why a persona could not read it, if one has tried
    size: Mapped[int]
    digest: Mapped[str] = mapped_column(index=True)

    thread: Mapped[Thread] = relationship()

    def read(self) -> bytes:
        return state.current().files.get(self.digest)


class Route(StrEnum):
    CONSOLE = "console"
    PERSONA = "persona"
    RELAY = "relay"


class DeliveryState(StrEnum):
    PENDING = "pending"
    RETRYING = "retrying"
    SENT = "sent"
    FAILED = "failed"
    NOT_SENT = "not_sent"  # there is no relay, or sending is suppressed
    CANCELLED = "cancelled"  # by an operator or by staff's own answer, while it waited

    @property
    def is_open(self) -> bool:
        return self in (DeliveryState.PENDING, DeliveryState.RETRYING)


class Delivery(Row):
    """The delivery of an outbound message to one recipient."""

    __tablename__ = "protege_deliveries"
    __table_args__ = table_args(Index(None, "state", "dismissed", "id"), unreported_index())

    message_id: Mapped[Id] = mapped_column(ForeignKey(Message.id), index=True)
    address: Mapped[str]
    route: Mapped[Route]
    state: Mapped[DeliveryState]
    detail: Mapped[str] = mapped_column(default="")
    attempts: Mapped[int] = mapped_column(default=0)
    attempted_at: Mapped[datetime | None]
    dismissed: Mapped[bool] = mapped_column(default=False)  # from Needs you
    is_unreported: Mapped[bool] = unreported_column()


class OutboxEntry(Work):
    """The bytes of an outbound message, which every attempt sends unchanged."""

    __tablename__ = "protege_outbox"
    __table_args__ = table_args(
        due_index(__tablename__, "due_at"), due_index(__tablename__, "thread_id")
    )

    message_id: Mapped[Id] = mapped_column(ForeignKey(Message.id), unique=True)
    thread_id: Mapped[Id] = mapped_column(ForeignKey(Thread.id))
    raw: Mapped[bytes | None] = mapped_column(deferred=True, sort_order=1)  # until it is pruned

    message: Mapped[Message] = relationship()
