"""Describe what an erasure would delete and change. The page and the command both show this."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, func, select

from protege.base.text import counted
from protege.db.base import Row
from protege.db.transactions import session
from protege.models import Account, Arrival, Change, Memory, Notice, Run, Step, Thread, Trace
from protege.models.approval import Approval, ApprovalState
from protege.models.article import Article
from protege.models.blocked_sender import BlockedSender
from protege.models.cascade import among
from protege.models.gap import Gap, Proposal
from protege.models.message import Attachment, Message, OutboxEntry
from protege.models.persona import PersonaRecord, Responsibility, Revision
from protege.models.rehearsal import Rehearsal, RehearsalCase
from protege.models.team import Member
from protege.privacy import row_redaction
from protege.privacy.inventory import Holdings, values
from protege.privacy.person import Person

WHAT_CAN_REMAIN = (
    "What other people or a persona have said about them in other words.",
    "Your app's own tables and logs, and your backups.",
    "What the model's provider, your mail provider and each recipient have kept.",
)

_HEADINGS: dict[type[Row], str] = {
    Thread: "Threads",
    Message: "Messages",
    Attachment: "Files",
    Run: "Runs",
    Step: "Steps",
    Approval: "Approvals",
    Trace: "Traces",
    Rehearsal: "Rehearsals",
    RehearsalCase: "Rehearsal cases",
    Memory: "Memories",
    Gap: "Gaps",
    Proposal: "Proposed articles",
    Article: "Articles",
    Arrival: "Arrivals",
    Notice: "Notices",
    Member: "Places on the team",
    BlockedSender: "Blocks",
    Change: "Records in the log",
}


@dataclass(frozen=True)
class Summary:
    deleted: dict[str, int]  # the person's own rows, counted by heading
    blanked: dict[str, int]  # the rows that are kept, with the person blanked out
    effects: list[str]
    settings: list[str]  # settings that name the address, which an operator must change

    @property
    def is_empty(self) -> bool:
        return not (self.deleted or self.blanked)


def count_own_rows(held: Holdings) -> dict[str, int]:
    """Count the rows that an erasure would delete, by heading."""
    return _by_heading({table: _count(own) for table, own in held.by_table().items()})


def summarise(held: Holdings) -> Summary:
    rows = row_redaction.find(held).rows
    rows[Thread] |= held.shared_threads

    unfinished = _count(among(Run.id, held.runs), Run.finished_at.is_(None))
    pending = _count(among(Approval.run_id, held.runs), Approval.state == ApprovalState.PENDING)
    unsent = _count(among(OutboxEntry.message_id, held.messages), OutboxEntry.due_at.is_not(None))
    for_others = held.person.rows(Message, Message.from_address) - held.messages
    effects = [
        (unfinished, "unfinished run", "{} would be stopped."),
        (pending, "pending approval", "{} would be withdrawn."),
        (len(held.blocks), "block", "{} would be lifted, so their mail would be accepted again."),
        (unsent, "mail", "{} in the outbox would never be sent."),
        (
            len(for_others),
            "mail",
            "{} from this address would stay. Mail belongs to the address in its Reply-To, as a "
            "contact form's does. If that address is theirs too, erase it as well.",
        ),
    ]
    return Summary(
        count_own_rows(held),
        _by_heading({table: len(ids) for table, ids in rows.items()}),
        [words.format(counted(number, noun)) for number, noun, words in effects if number],
        _settings_that_name(held.person),
    )


def _by_heading(counts: dict[type[Row], int]) -> dict[str, int]:
    totals = {heading: counts.get(table, 0) for table, heading in _HEADINGS.items()}
    totals["Other records"] = sum(counts[table] for table in counts.keys() - _HEADINGS.keys())
    return {heading: number for heading, number in totals.items() if number}


def _count(*where: ColumnElement[bool]) -> int:
    return session().execute(select(func.count()).where(*where)).scalar_one()


def _settings_that_name(person: Person) -> list[str]:
    rules = PersonaRecord.allow, PersonaRecord.deny, PersonaRecord.writes_to
    places = {
        "{}'s access rules": person.search(PersonaRecord.id, *rules),
        "{}'s instructions, or their history": person.search(
            Revision.persona_id, Revision.instructions
        ),
        "One of {}'s responsibilities": person.search(
            Responsibility.persona_id, Responsibility.name, Responsibility.instructions
        ),
    }
    found: list[str] = []
    for words, rows in places.items():
        names = values(PersonaRecord.name, among(PersonaRecord.id, {row[0] for row in rows}))
        found += map(words.format, sorted(names))
    if keys := len(person.rows(Article, Article.key)):
        found.append(f"The key of {counted(keys, 'article')}")
    if person.rows(Account, Account.email):
        found.append("An operator's account, and the record of what that operator did")
    return found
