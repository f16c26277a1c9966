"""What a run may read: its principal's own mail, files and memories, and what was sent to them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, bindparam, exists, select, true
from sqlalchemy.orm import aliased, joinedload, load_only

from protege.core import staff
from protege.core.trust import Principal
from protege.db.transactions import session
from protege.models import Attachment, Delivery, Memory, Message, Origin, Run, Verification

_HEADERS_ONLY = load_only(
    *(Message.correspondent, Message.verification, Message.is_trusted),
    *(Message.has_internal_text, Message.to, Message.cc),
)
_EARLIER_MAIL = (
    select(Message)
    .where(Message.thread_id == bindparam("thread_id"), Message.is_before(bindparam("message_id")))
    .order_by(Message.id)
    .options(_HEADERS_ONLY)
)
_TAINTED_RUNS = (
    select(Run)
    .where(Run.thread_id == bindparam("thread_id"))
    .where(Run.doubt.is_not(None) | Run.has_internal_text.is_not(None))
    .options(joinedload(Run.message, innerjoin=True).options(_HEADERS_ONLY))
)


@dataclass(frozen=True, kw_only=True)
class ArticleScope:
    """The articles that a search may find. The default is every public article."""

    persona_id: int | None = None
    internal: bool = False

    def allows(self, *, internal: bool, persona_ids: Sequence[int] | None) -> bool:
        is_for_it = self.persona_id is None or persona_ids is None or self.persona_id in persona_ids
        return is_for_it and (self.internal or not internal)


def article_scope(run: Run, *, readers: Iterable[str] = ()) -> ArticleScope:
    """Return the articles that the run may find. Internal ones need trust, or verified staff.

    Internal text makes a run's mail to outsiders wait. So passages that the model has not asked
    for are internal only if all of its likely `readers` are staff too.
    """
    principal = Principal.of_run(run)
    is_inside = principal.trusted or _is_verified_staff(principal)
    return ArticleScope(persona_id=run.persona_id, internal=is_inside and staff.are_all(readers))


def _is_verified_staff(principal: Principal) -> bool:
    person = principal.correspondent
    return principal.verified and person is not None and staff.are_all([person])


def _is_withheld(run: Run, earlier: Run | Message) -> bool:
    """Return whether history may repeat an internal article, and an outsider may be asking.

    Taint does not count here, so that staff's own thread keeps its history after a file is read.
    """
    if not earlier.has_internal_text or earlier is run.message:
        return False
    asker = Principal.of(run.message)
    return asker.correspondent is not None and not _is_verified_staff(asker)


def is_visible_to(reader: Principal, message: Message) -> bool:
    """Return whether a message was written for or sent to the reader. The host sees them all."""
    people = [message.correspondent, *message.to, *message.cc]
    return reader.correspondent is None or any(map(reader.is_on_behalf_of, people))


def may_read_message(run: Run, message: Message) -> bool:
    """Return whether the run may read a message on its own thread.

    A resumed run is not shown a possible forgery that arrived meanwhile, or the answer to one. It
    would taint the run, and so let a forger undo what an operator has approved.
    """
    return _is_principals(run, message) and not _is_withheld(run, message)


def _is_principals(run: Run, message: Message) -> bool:
    reader = Principal.of_run(run)
    if message.id > run.message_id and Principal.of(message).may_be_forging(reader):
        return False
    return is_visible_to(reader, message)


def may_quote_cause(run: Run, cause: Message) -> bool:
    """Return whether a linked thread may show the message that caused it. It shows no brief."""
    return cause.origin is Origin.OUTSIDE and cause.correspondent == run.message.correspondent


def may_reuse_subject(
    answering: Message, parent: Message, outsiders: Sequence[str], *, has_a_colleague: bool
) -> bool:
    """Return whether a reply may reuse the subject of `parent`, which may be private.

    On the run's own thread, the run must have read `parent`. On another thread, every recipient
    must be allowed to see it. A colleague counts as having this run's principal.
    """
    writer = Principal.of(answering)
    if Principal.of(parent).may_be_forging(writer):
        return False
    if parent.thread_id == answering.thread_id:
        is_unread = parent.id > answering.id and parent.correspondent != writer.correspondent
        return is_visible_to(writer, parent) and not is_unread
    readers = [*map(Principal, outsiders), *([writer] if has_a_colleague else [])]
    return all(is_visible_to(one, parent) for one in readers)


def may_replay_run(run: Run, earlier: Run) -> bool:
    """Return whether the run may read an earlier run's tool calls, which hold customer data."""
    return _is_principals_run(run, earlier) and not _is_withheld(run, earlier)


def _is_principals_run(run: Run, earlier: Run) -> bool:
    return earlier.id < run.id and run.message.correspondent in (
        None,
        earlier.message.correspondent,
    )


def may_read_file(run: Run, file: Attachment, carrier: Message | None) -> bool:
    """Return whether the run may read a file on its thread. A run's own file has no `carrier`."""
    if carrier:
        return may_read_message(run, carrier)
    if file.is_from_an_edit:  # it is for one mail's recipients, who may not include the principal
        return False
    maker = session().get(Run, file.made_by_run_id) if file.made_by_run_id else None
    if maker and maker is not run and _is_withheld(run, maker):
        return False
    is_made_by_now = (file.made_by_run_id or 0) <= run.id
    return is_made_by_now and run.message.correspondent in (None, file.made_for)


def may_read_memory(reader: Principal, memory: Memory) -> bool:
    """Return whether the reader may see a memory. A verified reader sees only verified ones."""
    is_theirs = reader.trusted or reader.correspondent == memory.correspondent
    return is_theirs and (memory.is_verified or not reader.verified)


def searchable_mail(reader: Principal) -> ColumnElement[bool] | None:
    """Return the SQL condition for messages that the reader may find, or None for no messages."""
    person = reader.correspondent
    if person is None:
        return true() if reader.trusted else None
    # Another sender's To or Cc does not count, since anyone can name anyone there.
    wrote_it = (Message.origin == Origin.OUTSIDE) & (Message.correspondent == person)
    theirs = wrote_it | Message.deliveries.any(Delivery.address == person)
    if not reader.verified:
        other = aliased(Message)  # any mail on the thread may quote one that has internal text
        is_releasable = ~exists().where(
            other.thread_id == Message.thread_id, other.has_internal_text.is_not(None)
        )
        return theirs & is_releasable & (Message.verification != Verification.FAILED)
    is_not_for_another = Message.correspondent.is_(None) | (Message.correspondent == person)
    return theirs & is_not_for_another & (Message.verification == Verification.VERIFIED)


def earlier_mail(run: Run) -> list[Message]:
    """Return the principal's earlier messages, oldest first, with headers only.

    Those withheld for their internal text are included, since a later mail may quote them.
    """
    ids = {"thread_id": run.thread_id, "message_id": run.message_id}
    return [one for one in session().scalars(_EARLIER_MAIL, ids) if _is_principals(run, one)]


def tainted_runs(run: Run) -> list[Run]:
    """Return the principal's earlier runs on the thread that are tainted or have internal text."""
    found = session().scalars(_TAINTED_RUNS, {"thread_id": run.thread_id})
    return [one for one in found if _is_principals_run(run, one)]
