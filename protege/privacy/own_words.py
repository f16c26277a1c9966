"""Work out which words are one person's own, so that an erasure can find quotes of them.

Words that someone else also used, such as a greeting or a signature, are not the person's own.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from sqlalchemy import ColumnElement, select

from protege.base import addresses
from protege.db.transactions import stream
from protege.inference.window import READER
from protege.models import Approval, Memory, PersonaRecord, Run, Step, StepState
from protege.models.cascade import among
from protege.models.message import Attachment, Message, Origin
from protege.privacy.inventory import Holdings, values
from protege.privacy.json_text import as_json, texts_in
from protege.privacy.ownership import Owner, Ownership
from protege.privacy.person import NOBODY, Person
from protege.privacy.quote_matching import Passages
from protege.tools import search_mail, send_email

_FILE = re.compile(r"(?:Made\. )?File #(\d+): ")  # starts a tool result that is about a file
_QUOTED_LINE = re.compile(r"^[ \t]*>.*", re.MULTILINE)


def passages_of(held: Holdings, threads: Collection[int]) -> Passages:
    """Return the person's words, without those that other people used on these threads."""
    person, passages = held.person, Passages()
    others = {one.id for one in Ownership(person, threads).of(Owner.ANOTHER)} - held.messages
    is_theirs, is_anothers = among(Message.id, held.messages), among(Message.id, others)
    is_outside = Message.origin == Origin.OUTSIDE

    def add_except(theirs: Iterable[object], *common: Iterable[object]) -> None:
        for text in texts_in(theirs):
            passages.add(person.blanked(text))
        for text in texts_in(common):
            passages.discard(person.blanked(text))

    # Text that we wrote for the person is theirs, unless we also wrote it for someone else.
    add_except(
        [
            _message_texts(is_theirs, ~is_outside),
            values(Message.own_note, is_theirs),
            _step_texts(held, threads, _is_theirs),
            values(Memory.text, among(Memory.id, held.memories)),
        ],
        _message_texts(is_anothers, ~is_outside),
        _step_texts(held, threads, _is_anothers),
        values(Memory.text, among(Memory.message_id, others), ~among(Memory.id, held.memories)),
    )
    # Text that the person wrote is theirs, unless someone else wrote it too. Our copies of it do
    # not count, which is why this comes second.
    for filename in values(Attachment.filename, among(Attachment.id, held.files)):
        passages.add_name(filename)
    on_the_threads = among(Attachment.thread_id, threads), ~among(Attachment.id, held.files)
    add_except(
        _message_texts(is_theirs, is_outside),
        _message_texts(is_anothers, is_outside),
        values(Attachment.filename, *on_the_threads),
        values(PersonaRecord.instructions),
    )
    for name in _names(is_theirs, is_outside) - _names(is_anothers) - values(PersonaRecord.name):
        passages.add_name(name)
        passages.add_name(f"{name} {NOBODY}")
    return passages


def _names(*where: ColumnElement[bool]) -> set[str]:
    """Return the names in these messages' From and Reply-To."""
    return (values(Message.from_name, *where) | values(Message.reply_to_name, *where)) - {None}


def _message_texts(*where: ColumnElement[bool]) -> Iterator[str]:
    """Yield the subject and the text of each message, without its quoted lines."""
    words = select(Message.subject, Message.new_text, Message.text).where(*where)
    for subject, new_text, text in stream(words):
        yield from (subject, _QUOTED_LINE.sub("", new_text or text))


def _step_texts(
    held: Holdings, threads: Collection[int], wanted: Callable[[Holdings, Any], bool]
) -> Iterator[str]:
    """Yield the arguments and results of the wanted steps, in the person's runs or the threads."""
    steps = (
        select(Step.run_id, Step.tool, Step.state, Step.arguments, Step.text, Message.correspondent)
        .add_columns(Approval.id.label("approval_id"))
        .join_from(Step, Run)
        .join(Message, Message.id == Run.message_id)
        .outerjoin(Approval, Approval.step_id == Step.id)
        .where(among(Run.thread_id, threads) | among(Run.id, held.runs))
    )
    for step in stream(steps):
        if wanted(held, step):
            # The result of sending is Protege's own wording, which every run shares.
            yield from (step.arguments, "" if step.tool == send_email.name else step.text)


def _is_theirs(held: Holdings, step: Any) -> bool:
    """Return whether a step is in the person's run, uses their file, or is only about them."""
    if step.run_id in held.runs or (
        (file := _FILE.match(step.text)) and int(file[1]) in held.files
    ):
        return True
    may_be_about_them = step.correspondent is None or step.tool == send_email.name
    return may_be_about_them and _names_only(held.person, step.arguments)


def _is_anothers(held: Holdings, step: Any) -> bool:
    """Return whether a step has someone else's own words. Some tools only copy them."""
    is_sent = step.tool == send_email.name and step.state is StepState.DONE and not step.approval_id
    return not (is_sent or step.tool in (search_mail.name, READER.name) or _is_theirs(held, step))


def _names_only(person: Person, arguments: str) -> bool:
    """Return whether the person is the only address in a call's arguments, apart from Cc."""
    given = as_json(arguments)
    texts = texts_in({**given, "cc": None}) if isinstance(given, dict) else ()
    named = list(filter(None, map(addresses.parse, texts)))
    return bool(named) and all(map(person.has, named))
