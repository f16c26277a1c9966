"""Decide which of a person's rows an export includes: those that hold nobody else's data."""

import re
from dataclasses import dataclass

from sqlalchemy import select

from protege.base import addresses
from protege.db.transactions import session, stream
from protege.models import Approval, Arrival, Change, Memory, Notice, Run, Step, Trace
from protege.models.cascade import among
from protege.models.gap import Gap, Proposal
from protege.models.message import Attachment, Direction, Message, Origin
from protege.models.persona import PersonaRecord, Revision
from protege.models.rehearsal import RehearsalCase
from protege.models.thread import Participant, Thread
from protege.privacy.inventory import Holdings, values
from protege.privacy.json_text import texts_in
from protege.privacy.person import Column, outsiders

_ESCAPED_SPACE = re.compile(r"\\[nrt]")


@dataclass(frozen=True)
class ExportScope:
    threads: set[int]
    open_threads: set[int]  # the person's own threads, from which nothing is withheld
    messages: set[int]
    files: set[int]
    runs: set[int]
    traces: set[int]
    rehearsal_cases: set[int]
    gaps: set[int]
    proposals: set[int]
    memories: set[int]
    arrivals: set[int]
    notices: set[int]
    log: set[int]


def scope_of(held: Holdings) -> ExportScope:
    person, (seen, for_them, notes) = held.person, _classify_mail(held)
    screen = _StrangerFilter(held, seen)
    words = Message.subject, Message.text
    messages = seen | screen.passed(for_them | notes, Message.id, *words)

    # A run with no principal, or for someone else, may have read anyone's data.
    runs = values(Run.id, among(Run.message_id, messages & for_them))
    runs = screen.passed(runs, Step.run_id, Step.arguments, Step.text)
    runs = screen.passed(runs, Approval.run_id, Approval.edited_arguments, Approval.note)
    runs = screen.passed(runs, Run.id, Run.reason)
    open_threads = _open_threads(held.threads, messages, runs)
    traced = values(Run.id, among(Run.id, runs), among(Run.thread_id, open_threads))
    traces = values(Trace.id, among(Trace.run_id, traced))
    cases = values(RehearsalCase.id, among(RehearsalCase.run_id, traced))

    made = among(Attachment.id, person.rows(Attachment, Attachment.made_for))
    is_open = ~among(Attachment.thread_id, values(Run.thread_id, among(Run.id, held.runs - runs)))
    # Mail between personas has an arrival too, which is withheld if the message is.
    mail_ids = values(Message.mail_id, among(Message.id, messages)) - {None}
    is_given = (Arrival.way_in != "persona") | among(Arrival.mail_id, mail_ids)
    arrivals = values(Arrival.id, among(Arrival.id, held.arrivals), is_given)
    # A forward also holds what staff wrote above it, which may be about anyone.
    is_forward = Message.forwarded_by.is_not(None)
    arrivals -= values(Message.arrival_id, among(Message.id, messages), is_forward)
    gaps = values(Gap.id, among(Gap.message_id, messages & held.messages))
    proposals = values(Proposal.id, among(Proposal.gap_id, gaps), ~Proposal.internal)
    on_it = values(Participant.thread_id, Participant.address == person.address)
    return ExportScope(
        threads=on_it | values(Message.thread_id, among(Message.id, messages)),
        open_threads=open_threads,
        messages=messages,
        files=values(Attachment.id, among(Attachment.message_id, messages) | (made & is_open)),
        runs=runs,
        traces=screen.passed(traces, Trace.id, Trace.request, Trace.response, Trace.note),
        rehearsal_cases=screen.passed(cases, RehearsalCase.id, RehearsalCase.pairs),
        gaps=gaps,
        proposals=screen.passed(proposals, Proposal.id, Proposal.title, Proposal.text),
        memories=screen.passed(held.memories, Memory.id, Memory.text),
        arrivals=arrivals,
        notices=values(Notice.id, among(Notice.arrival_id, arrivals)),
        log=screen.passed(person.rows(Change, Change.text), Change.id, Change.text),
    )


def _classify_mail(held: Holdings) -> tuple[set[int], set[int], set[int]]:
    """Return the ids of mail that the person sent or received, mail on their behalf, and notes."""
    seen, for_them, notes, has = set(), set(), set(), held.person.has
    facts = select(
        *(Message.id, Message.thread_id, Message.direction, Message.origin),
        *(Message.correspondent, Message.to, Message.cc),
    )
    for one in session().execute(facts.where(among(Message.id, held.messages | held.mentions))):
        is_own_thread = one.thread_id in held.threads
        is_theirs = one.id in held.messages and has(one.correspondent)
        if any(map(has, [*one.to, *one.cc])) or (is_theirs and one.origin is Origin.OUTSIDE):
            seen.add(one.id)
        # An operator's message is on behalf of the thread's latest sender, whoever it is about.
        if is_theirs and (is_own_thread or one.origin is not Origin.OPERATOR):
            for_them.add(one.id)
        if is_own_thread and one.direction is Direction.NOTE:
            notes.add(one.id)
    return seen, for_them, notes


def _open_threads(own: set[int], messages: set[int], runs: set[int]) -> set[int]:
    """Return the threads whose prompts can hold nothing but these messages and runs."""
    is_private = ~among(Message.id, messages) | Message.own_note.is_not(None)
    is_withheld = Message.is_conversation(), is_private
    whole = own - values(Message.thread_id, among(Message.thread_id, own), *is_withheld)
    whole -= values(Run.thread_id, among(Run.thread_id, own), ~among(Run.id, runs))
    threads = session().scalars(select(Thread).where(among(Thread.id, whole))).all()
    return {one.id for one in threads if all(up.id in whole for up in one.lineage())}


class _StrangerFilter:
    """Filters out rows that name a stranger.

    A stranger is an external address that appears neither in the person's mail nor in a persona's
    instructions.
    """

    def __init__(self, held: Holdings, seen: set[int]) -> None:
        self._person = held.person
        headers = Message.from_address, Message.to, Message.cc, Message.reply_to
        known = [
            select(*headers).where(among(Message.id, seen | held.messages)),
            select(Message.text).where(among(Message.id, seen)),
            select(Revision.instructions),
            select(PersonaRecord.instructions),
        ]
        self._known = self._named_in(map(session().execute, known))
        self._own_domains = set(map(addresses.domain, values(PersonaRecord.address)))

    def passed(self, ids: set[int], key: Column, *columns: Column) -> set[int]:
        """Return the ids, without those whose rows name a stranger in any of the columns."""
        rows = select(key, *columns).where(among(key, ids))
        named = [(row[0], self._named_in(row[1:]) - self._known) for row in stream(rows)]
        outside = outsiders({one for _, some in named for one in some})
        strangers = {one for one in outside if addresses.domain(one) not in self._own_domains}
        return ids - {row_id for row_id, some in named if some & strangers}

    def _named_in(self, value: object) -> set[str]:
        texts = (_ESCAPED_SPACE.sub(" ", text) for text in texts_in(value))
        named = (one for text in texts for one in addresses.found_in(text))
        return set(map(addresses.mailbox, named)) - {self._person.address}
