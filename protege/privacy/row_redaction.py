"""Blank one person out of the rows that an erasure keeps: other people's, and Protege's own."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, delete, false, func, select, update

from protege.db.base import Row
from protege.db.search import reindex
from protege.db.transactions import session, stream
from protege.models import Approval, Arrival, Change, Extraction, Memory, Notice, Run, Step, Trace
from protege.models.article import Article, ArticleRevision
from protege.models.article_use import ArticleUse
from protege.models.blocked_sender import BlockedSender
from protege.models.cascade import among, erase_all
from protege.models.gap import Gap, GapTerm, Proposal
from protege.models.mailbox import MailboxRecord
from protege.models.message import Attachment, Delivery, Message
from protege.models.operator import SignInAttempt
from protege.models.rehearsal import Rehearsal, RehearsalCase
from protege.models.report import ReportedOperator
from protege.models.saved_reply import SavedReply
from protege.models.team import MemberAlert
from protege.models.thread import Participant, Reference, Thread
from protege.privacy import articles, encrypted_reasoning, own_words, raw_mail, search_results
from protege.privacy.inventory import Holdings, is_on_no_thread, values
from protege.privacy.person import Column, Person
from protege.privacy.value_redaction import Redactor

# For each table: the columns that may quote the person, and those that may only have the address.
_COLUMNS: dict[type[Row], tuple[str, str]] = {
    Thread: (
        "subject hand_off_reason hand_off_summary follow_up_note",
        "contact correspondent taken_by last_taken_by",
    ),
    Message: (
        "subject text new_text own_note instruction layout_text",
        "correspondent given_recipients from_address from_name to cc reply_to mail_id references "
        "reply_to_name operator forwarded_by signature",
    ),
    Run: ("reason traceback", ""),
    Step: ("arguments text traceback echo", ""),
    Approval: ("reason heading edited_arguments note", ""),
    Trace: ("request response note label_reason invalid_calls", ""),
    RehearsalCase: ("reason pairs turns", ""),
    Memory: ("text", ""),
    Gap: ("question", ""),
    Proposal: ("title replaces text reason", "decided_by"),
    Arrival: (
        "subject",
        "envelope_from envelope_to mail_id from_address reason verification_reason decisions",
    ),
    Rehearsal: ("", "instructions instructions_before article article_before"),
    SavedReply: ("", "title body"),
    Article: ("", "title text url"),
    ArticleRevision: ("", "title text"),
    ArticleUse: ("", "title passages"),
    Attachment: ("", "filename unreadable"),
    Delivery: ("", "detail"),
    Notice: ("", "detail"),
    MailboxRecord: ("", "error filing_error watching_error"),
    ReportedOperator: ("", "email"),
    SignInAttempt: ("", "email"),
    MemberAlert: ("", "actor"),
    BlockedSender: ("", "operator"),
    Change: ("", "text"),
}


@dataclass(frozen=True)
class Blanks:
    """The rows that an erasure would keep and change."""

    redactor: Redactor
    threads: set[int]  # where a run may have read the person's words
    rows: dict[type[Row], set[int]]
    replies: set[int]  # whose stored bytes quote a mail that is deleted or changed


def find(held: Holdings) -> Blanks:
    """Return the rows that name or quote the person, but belong to someone else."""
    person = held.person
    named = {table: person.rows(table, *_columns(table)) for table in _COLUMNS}
    runs = search_results.runs_that_found(held.messages | held.mentions)
    for table in (Step, Approval, Trace):
        runs |= values(table.run_id, among(table.id, named[table]))
    while True:  # follow quotes of quotes, such as a search that found a report about the person
        threads = _threads_that_may_have_read(held, runs)
        passages = own_words.passages_of(held, threads)
        redactor = Redactor(person, passages, search_results.headings_of(held.messages))
        rows = {
            table: _changed_ids(redactor, table, _candidates(held, table, ids, threads))
            for table, ids in named.items()
        }
        if (searchers := search_results.runs_that_found(rows[Message])) <= runs:
            break
        runs |= searchers

    filed = values(Message.arrival_id, among(Message.id, rows[Message])) - {None}
    near = Arrival.id.in_(select(Message.arrival_id).where(among(Message.thread_id, threads)))
    raw = person.rows(Arrival, Arrival.raw)
    raw |= _named_in_raw_mail(person, Arrival, near | is_on_no_thread())
    rows[Arrival] |= (filed | raw) - held.arrivals
    rows[Notice] |= _named_in_raw_mail(person, Notice) - held.notices  # alerts name customers
    gone = held.messages | rows[Message]
    beside = Message.thread_id.in_(
        select(Message.thread_id).where(among(Message.id, gone)).correlate(None)
    )
    replies = values(Message.id, beside, among(Message.quoted_id, gone)) - held.messages
    return Blanks(redactor, threads, rows, replies)


def blank(blanks: Blanks) -> None:
    """Redact the rows. Call this after the person's own rows have been deleted."""
    person, rows = blanks.redactor.person, blanks.rows
    encrypted_reasoning.delete_on(blanks.threads)
    articles.blank(person, rows[Article])
    for table, ids in rows.items():
        for row_id in sorted(ids):
            its = table.id == row_id
            locking = select(*_columns(table)).where(its).with_for_update()
            if row := session().execute(locking).mappings().first():
                new = _redacted(blanks.redactor, table, row)
                session().execute(update(table).where(its).values(new))
        reindex(table, ids)
    erase_all(Delivery, person.rows(Delivery, Delivery.address))
    _delete_extractions(blanks)
    session().execute(delete(GapTerm).where(among(GapTerm.gap_id, rows[Gap])))
    session().execute(delete(Participant).filter_by(address=person.address))
    mail_ids = {row[0] for row in person.search(Reference.mail_id, Reference.mail_id)}
    session().execute(delete(Reference).where(among(Reference.mail_id, mail_ids)))
    session().expire_all()
    _blank_raw_mail(person, rows)
    for message_id in sorted(blanks.replies - rows[Message]):
        raw_mail.compose_again(message_id)


def _delete_extractions(blanks: Blanks) -> None:
    """Delete the text of other people's files where it may hold the person's address or words."""
    columns = Extraction.text, Extraction.refusal, Extraction.members
    named = blanks.redactor.person.rows(Extraction, *columns)
    files = select(Attachment.id).where(among(Attachment.thread_id, blanks.threads))
    # Keep refusals, or a file that is over a limit would be tried again.
    nearby = Extraction.attachment_id.in_(files), Extraction.refusal.is_(None)
    erase_all(Extraction, named | values(Extraction.id, *nearby))


def _blank_raw_mail(person: Person, rows: dict[type[Row], set[int]]) -> None:
    unfiled = values(Arrival.id, among(Arrival.id, rows[Arrival]), is_on_no_thread())
    raw_mail.drop(Arrival, rows[Arrival] - unfiled)
    for arrival_id in sorted(unfiled):
        raw_mail.blank_arrival(person, arrival_id)
    for message_id in sorted(rows[Message]):
        raw_mail.compose_again(message_id)
    notices = _named_in_raw_mail(person, Notice, among(Notice.id, rows[Notice]))
    erase_all(Notice, values(Notice.id, among(Notice.id, notices), Notice.due_at.is_not(None)))
    raw_mail.drop(Notice, notices)


def _threads_that_may_have_read(held: Holdings, runs: set[int]) -> set[int]:
    """Return the threads that name or found the person, and those that their runs wrote to."""
    is_a_source = among(Message.id, held.messages | held.mentions)
    is_a_source |= Message.id.in_(select(Run.message_id).where(among(Run.id, runs)))
    sources = values(Message.thread_id, is_a_source)
    roots = select(func.coalesce(Message.root_id, Message.id))
    roots = roots.where(among(Message.thread_id, sources)).correlate(None)
    written_to = values(Message.thread_id, Message.root_id.in_(roots))
    linked = values(Thread.id, among(Thread.parent_id, sources))
    return (sources | written_to | linked) - held.threads


def _candidates(
    held: Holdings, table: type[Row], named: set[int], threads: set[int]
) -> ColumnElement[bool]:
    """Return a condition for the rows that are kept and may name or quote the person."""
    runs = select(Run.id).where(among(Run.thread_id, threads)).correlate(None)
    messages = select(Message.id).where(among(Message.thread_id, threads)).correlate(None)
    nearby: dict[type[Row], ColumnElement[bool]] = {
        Thread: among(Thread.id, threads),
        Message: among(Message.thread_id, threads),
        Run: among(Run.thread_id, threads),
        Memory: Memory.message_id.in_(messages),
        Gap: among(Gap.thread_id, threads),
        Proposal: among(Proposal.thread_id, threads),
        Arrival: Arrival.id.in_(messages.with_only_columns(Message.arrival_id)),
        **{part: part.run_id.in_(runs) for part in (Step, Approval, Trace, RehearsalCase)},
    }
    deleted = held.by_table() | {Delivery: among(Delivery.message_id, held.messages)}
    return (among(table.id, named) | nearby.get(table, false())) & ~deleted.get(table, false())


def _changed_ids(redactor: Redactor, table: type[Row], which: ColumnElement[bool]) -> set[int]:
    """Return the ids of the rows that redaction would change."""
    rows = select(table.id, *_columns(table)).where(which)
    return {
        row["id"]
        for row in stream(rows).mappings()
        if any(row[name] != new for name, new in _redacted(redactor, table, row).items())
    }


def _redacted(redactor: Redactor, table: type[Row], row: Any) -> dict[str, Any]:
    words, addresses = map(str.split, _COLUMNS[table])
    new = {name: redactor.value(row[name]) for name in words}
    new |= {name: Redactor(redactor.person).value(row[name]) for name in addresses}
    if table is Step:
        new["text"] = redactor.result(row["text"])
    return new


def _columns(table: type[Row]) -> Collection[Column]:
    return [getattr(table, name) for name in " ".join(_COLUMNS[table]).split()]


def _named_in_raw_mail(
    person: Person, table: type[Arrival | Notice], *where: ColumnElement[bool]
) -> set[int]:
    """Return the ids of the rows whose raw mail names the address, including in encoded parts."""
    kept = select(table.id, table.raw).where(table.raw.is_not(None), *where)
    rows = stream(kept)
    return {row_id for row_id, raw in rows if raw and person.is_named_in_mail(raw)}
