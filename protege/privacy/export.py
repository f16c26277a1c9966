"""Export the data of one address as a zip, which is streamed one record at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from io import RawIOBase
from typing import Any, TypeVar
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from pydantic_core import to_jsonable_python
from sqlalchemy import select
from sqlalchemy.orm import undefer

from protege.core import triage
from protege.db.base import Row
from protege.db.transactions import commit_and_release, session
from protege.inbox.undo import Snapshot
from protege.models import Approval, Arrival, Change, Memory, Notice, Run, Step, Thread, Trace, now
from protege.models.blocked_sender import BlockedSender
from protege.models.cascade import among
from protege.models.gap import Gap, Proposal
from protege.models.message import Attachment, Message, OutboxEntry
from protege.models.rehearsal import RehearsalCase
from protege.models.team import Member, MemberAlert
from protege.models.undo import UndoRecord
from protege.privacy import row_redaction
from protege.privacy.export_scope import ExportScope, scope_of
from protege.privacy.inventory import Holdings, find, values
from protege.privacy.json_text import as_json
from protege.privacy.person import Person

R = TypeVar("R", bound=Row)
Entry = tuple[str, bytes]

_FIELDS: dict[str, str] = {
    "Thread": "subject closed_at hand_off_reason hand_off_summary follow_up_at follow_up_note "
    "priority snoozed_until spam_at",
    "Message": "thread_id arrival_id direction origin mail_id date from_address from_name to cc "
    "reply_to reply_to_name verification subject text signature",
    "Delivery": "address state detail attempted_at",
    "Attachment": "thread_id message_id filename content_type size",
    "Run": "thread_id message_id state reason started_at finished_at",
    "Step": "kind state tool arguments text",
    "Approval": "step_id kind state reason heading edited_arguments note decided_at",
    "Trace": "run_id step_id model settings request response label label_reason note",
    "RehearsalCase": "run_id verdict reason pairs turns",
    "Gap": "thread_id message_id reason question is_open",
    "Proposal": "gap_id state title text",
    "Memory": "message_id correspondent text is_verified",
    "Arrival": "way_in envelope_from envelope_to mail_id from_address subject verification "
    "verification_reason outcome reason decisions",
    "Notice": "arrival_id from_address address state detail",
    "Member": "email name role takes_turns",
    "MemberAlert": "thread_id kind read_at",
    "BlockedSender": "address",
    "Change": "text",
}
_OWN_NOTE = Message.own_note.key
_NOT_IN_A_FILE_NAME = re.compile(r'[\\/:*?"<>|\x00-\x1f]')


def export(person: Person) -> Iterator[bytes]:
    """Yield the zip in pieces. No database connection is held between two pieces."""
    pipe = _Pipe()
    with ZipFile(pipe, "w") as archive:
        for name, content in _entries(find(person)):
            commit_and_release()
            archive.writestr(_zip_info(name), content)
            yield pipe.drain()
    commit_and_release()
    yield pipe.drain()


def _zip_info(name: str) -> ZipInfo:
    info = ZipInfo(name, now().timetuple()[:6])
    info.compress_type, info.external_attr = ZIP_DEFLATED, 0o600 << 16
    return info


class _Pipe(RawIOBase):
    """A write-only file for `ZipFile`, from which the bytes are taken as they come."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, piece: Any) -> int:
        self._pieces.append(piece)
        return len(piece)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _entries(held: Holdings) -> Iterator[Entry]:
    scope = scope_of(held)
    yield "summary.json", _json(_summary(held, scope))
    for thread in _each(Thread, scope.threads):
        # If part of a thread is withheld, even its subject may be someone else's.
        fields = _thread_fields(thread) if thread.id in scope.open_threads else {"id": thread.id}
        yield f"threads/{thread.id}.json", _json(fields | {"persona": thread.persona.address})
    for message in _each(Message, scope.messages):
        yield from _message(message, held.person)
    for file in _each(Attachment, scope.files):
        yield from _file(file)
    for run in _each(Run, scope.runs):
        approvals = session().scalars(select(Approval).filter_by(run_id=run.id))
        parts = {"steps": [*map(_fields, run.steps)], "approvals": [*map(_fields, approvals)]}
        yield f"runs/{run.id}.json", _json(_fields(run) | parts)
    for trace in _each(Trace, scope.traces):
        yield f"traces/{trace.id}.json", _json(_fields(trace))
    for case in _each(RehearsalCase, scope.rehearsal_cases):
        yield f"rehearsal_cases/{case.id}.json", _json(_fields(case))
    for gap in _each(Gap, scope.gaps):
        yield f"gaps/{gap.id}.json", _json(_fields(gap))
    for proposal in _each(Proposal, scope.proposals):
        yield f"proposals/{proposal.id}.json", _json(_fields(proposal))
    for memory in _each(Memory, scope.memories):
        fields = _fields(memory) | {"persona": memory.persona.address}
        yield f"memories/{memory.id}.json", _json(fields)
    for arrival in _each(Arrival, scope.arrivals):
        yield from _arrival(arrival)
    for notice in _each(Notice, scope.notices):
        yield from _with_mail(f"notices/{notice.id}", _fields(notice), notice.raw)
    for member in _each(Member, held.members):
        alerts = session().scalars(select(MemberAlert).filter_by(member_id=member.id))
        yield f"team/{member.id}.json", _json(_fields(member) | {"alerts": [*map(_fields, alerts)]})
    for block in _each(BlockedSender, held.blocks):
        yield f"blocks/{block.id}.json", _json(_fields(block))
    undoable = values(UndoRecord.id, among(UndoRecord.thread_id, scope.open_threads))
    for record in _each(UndoRecord, undoable):
        yield f"undo/{record.id}.json", _json(_earlier_fields(record))
    for change in _each(Change, scope.log):
        yield f"log/{change.id}.json", _json(_fields(change))


def _summary(held: Holdings, scope: ExportScope) -> dict[str, object]:
    blanked, own = row_redaction.find(held).rows, held.by_table()
    traces = values(Trace.id, own[Trace]) | blanked[Trace]
    cases = values(RehearsalCase.id, own[RehearsalCase]) | blanked[RehearsalCase]
    runs = held.runs | blanked[Run] | values(Step.run_id, among(Step.id, blanked[Step]))
    withheld = {
        "why": "These name the address or touch its mail, but may hold other people's data.",
        "messages": sorted((held.messages | blanked[Message]) - scope.messages),
        "files": sorted(held.files - scope.files),
        "runs": sorted(runs - scope.runs),
        "traces": sorted(traces - scope.traces),
        "rehearsal_cases": sorted(cases - scope.rehearsal_cases),
        "proposals": sorted(values(Proposal.id, own[Proposal]) - scope.proposals),
        "memories": sorted((held.memories | blanked[Memory]) - scope.memories),
        "arrivals": sorted(held.arrivals - scope.arrivals),
        "notices": sorted(held.notices - scope.notices),
        "log": sorted(blanked[Change] - scope.log),
    }
    counts = {name: len(ids) for name, ids in vars(scope).items() if name != "open_threads"}
    return {"address": held.person.address, "made_at": now(), **counts, "withheld": withheld}


def _thread_fields(thread: Thread) -> dict[str, Any]:
    return _fields(thread) | {"tags": [tag.name for tag in triage.tags_of([thread.id])[thread.id]]}


def _message(message: Message, person: Person) -> Iterator[Entry]:
    deliveries = [_fields(one) for one in message.deliveries if person.has(one.address)]
    parts = {"files": [file.id for file in message.attachments], "deliveries": deliveries}
    raw = session().scalar(
        select(Arrival.raw).filter_by(id=message.arrival_id)
        if message.arrival_id
        else select(OutboxEntry.raw).filter_by(message_id=message.id)
    )
    raw = None if message.forwarded_by else raw  # that is the mail of whoever forwarded it
    return _with_mail(f"messages/{message.id}", _fields(message) | parts, raw)


def _arrival(arrival: Arrival) -> Iterator[Entry]:
    """Return an arrival's entries. If it has a message, the raw mail is exported with that."""
    is_filed = session().scalar(select(Message.id).filter_by(arrival_id=arrival.id).limit(1))
    return _with_mail(f"arrivals/{arrival.id}", _fields(arrival), None if is_filed else arrival.raw)


def _file(file: Attachment) -> Iterator[Entry]:
    name = _NOT_IN_A_FILE_NAME.sub("_", file.filename)[-60:].rstrip(". ")
    path = f"files/{file.id}/{name or 'unnamed'}"
    commit_and_release()
    try:
        content = file.read()
    except FileNotFoundError:
        yield f"files/{file.id}.json", _json(_fields(file) | {"path": None})
    else:
        yield f"files/{file.id}.json", _json(_fields(file) | {"path": path})
        yield path, content


def _with_mail(stem: str, fields: dict[str, Any], raw: bytes | None) -> Iterator[Entry]:
    yield f"{stem}.json", _json(fields)
    if raw is not None:
        yield f"{stem}.eml", raw


def _each(table: type[R], ids: Iterable[int]) -> Iterator[R]:
    """Yield the rows in order, skipping any that have been deleted since they were found."""
    for row_id in sorted(ids):
        whole = select(table).filter_by(id=row_id).options(undefer("*"))
        if row := session().scalar(whole.execution_options(populate_existing=True)):
            yield row


def _fields(row: Row) -> dict[str, Any]:
    names = ["id", "created_at", *_FIELDS[type(row).__name__].split()]
    return {name: _without_own_notes(getattr(row, name)) for name in names}


def _earlier_fields(record: UndoRecord) -> dict[str, Any]:
    """Return a thread's exported fields as they were before an action that can be undone."""
    before, names = Snapshot.model_validate(record.before).standing, _FIELDS["Thread"].split()
    kept = {name: value for name, value in vars(before).items() if name in names}
    return {"thread_id": record.thread_id, **kept}


def _without_own_notes(value: Any) -> Any:
    """Return the value without any `own_note`, which is a persona's note to itself."""
    if isinstance(value, str) and _OWN_NOTE in value and (inner := as_json(value)):
        return json.dumps(_without_own_notes(inner), ensure_ascii=False)
    if isinstance(value, dict):
        return {key: _without_own_notes(one) for key, one in value.items() if key != _OWN_NOTE}
    if isinstance(value, list):
        return [*map(_without_own_notes, value)]
    return _without_own_notes(vars(value)) if is_dataclass(value) else value


def _json(value: object) -> bytes:
    text = json.dumps(value, default=to_jsonable_python, ensure_ascii=False, indent=2)
    return f"{text}\n".encode(errors="backslashreplace")
