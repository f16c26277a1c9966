"""Find the rows that belong to one person. The preview, the export and the erasure start here."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, exists, select

from protege.db.base import Row
from protege.db.transactions import session, stream
from protege.models import Approval, Memory, Notice, RehearsalCase, Run, Step, Thread, Trace
from protege.models.arrival import Arrival, Outcome
from protege.models.blocked_sender import BlockedSender
from protege.models.cascade import among
from protege.models.gap import Gap, Proposal
from protege.models.message import Attachment, Message
from protege.models.team import Member
from protege.privacy.ownership import Owner, Ownership
from protege.privacy.person import Column, Person

_HEADERS = (Message.from_address, Message.correspondent, Message.to, Message.cc, Message.reply_to)
_TEXTS = (Message.subject, Message.text, Message.own_note, Message.given_recipients)
_OF_A_FORWARD = (Message.forwarded_by, Message.instruction)


@dataclass(frozen=True, kw_only=True)
class Holdings:
    """The ids of the person's own rows, which an erasure deletes."""

    person: Person
    threads: set[int]
    messages: set[int]
    files: set[int]
    runs: set[int]
    memories: set[int]
    arrivals: set[int]
    notices: set[int]
    members: set[int]  # if the person is an operator
    blocks: set[int]
    # An erasure keeps the rows in these two sets.
    shared_threads: set[int]  # threads with both the person's mail and other mail
    mentions: set[int]  # other people's messages that name the address

    def by_table(self) -> dict[type[Row], ColumnElement[bool]]:
        """Return a condition for the person's own rows in each table."""
        parts = Step, Approval, Trace, RehearsalCase
        return {
            Thread: among(Thread.id, self.threads),
            Message: among(Message.id, self.messages),
            Attachment: among(Attachment.id, self.files),
            Run: among(Run.id, self.runs),
            Memory: among(Memory.id, self.memories),
            Arrival: among(Arrival.id, self.arrivals),
            Notice: among(Notice.id, self.notices),
            Member: among(Member.id, self.members),
            BlockedSender: among(BlockedSender.id, self.blocks),
            Gap: among(Gap.message_id, self.messages),
            Proposal: Proposal.gap_id.in_(
                select(Gap.id).where(among(Gap.message_id, self.messages))
            ),
            **{part: among(part.run_id, self.runs) for part in parts},
        }


def find(person: Person) -> Holdings:
    named = person.rows(Message, *_HEADERS, *_TEXTS, *_OF_A_FORWARD)
    led_to = among(Message.id, named) | among(Message.root_id, named)
    threads = values(Message.thread_id, led_to) | person.rows(Thread, Thread.contact)
    mail = Ownership(person, threads)
    theirs = mail.of(Owner.THE_PERSON)
    messages = {one.id for one in theirs}
    arrivals = _arrivals(person, theirs)
    return Holdings(
        person=person,
        threads=mail.whole_threads,
        messages=messages,
        files=_files(person, mail.whole_threads, messages),
        runs=values(Run.id, among(Run.message_id, messages)),
        memories=person.rows(Memory, Memory.correspondent),
        arrivals=arrivals,
        notices=person.rows(Notice, Notice.address)
        | values(Notice.id, among(Notice.arrival_id, arrivals)),
        members=person.rows(Member, Member.email),
        blocks=person.rows(BlockedSender, BlockedSender.address),
        shared_threads={one.thread_id for one in theirs} - mail.whole_threads,
        mentions=named - messages,
    )


def values(column: Column, *where: ColumnElement[bool]) -> set[Any]:
    return set(session().scalars(select(column).where(*where)))


def is_on_no_thread() -> ColumnElement[bool]:
    """Return the condition that an arrival has no message."""
    return ~exists().where(Message.arrival_id == Arrival.id)


def _files(person: Person, threads: set[int], messages: set[int]) -> set[int]:
    placed = among(Attachment.thread_id, threads) | among(Attachment.message_id, messages)
    files = values(Attachment.id, placed) | person.rows(Attachment, Attachment.made_for)
    # A run that the app started makes files with no owner. Match those by their content.
    digests = values(Attachment.digest, among(Attachment.id, files))
    is_for_nobody = Attachment.message_id.is_(None), Attachment.made_for.is_(None)
    return files | values(Attachment.id, *is_for_nobody, among(Attachment.digest, digests))


def _arrivals(person: Person, theirs: list[Message]) -> set[int]:
    found = {one.arrival_id for one in theirs if one.arrival_id}
    found -= values(
        Message.arrival_id,
        among(Message.arrival_id, found),
        ~among(Message.id, [one.id for one in theirs]),
    )
    # A duplicate has no message, and nor has a persona's refused mail. Match them by Message-ID.
    is_a_copy = (Arrival.outcome == Outcome.DUPLICATE) | (Arrival.way_in == "persona")
    mail_ids = {one.mail_id for one in theirs if one.mail_id}
    copies = is_on_no_thread(), is_a_copy, among(Arrival.mail_id, mail_ids)
    found |= values(Arrival.id, person.rows_to_search(Arrival), *copies)

    named = person.rows(Arrival, Arrival.from_address, Arrival.envelope_from, Arrival.raw)
    unfiled = select(Arrival.id, Arrival.from_address, Arrival.envelope_from, Arrival.raw).where(
        among(Arrival.id, named - found), is_on_no_thread()
    )
    for arrival_id, *senders, raw in stream(unfiled):
        if person.sent(raw or b"", senders=senders):
            found.add(arrival_id)
    return found
