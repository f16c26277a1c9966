"""`read_attachment` and `create_file`: the model reads and makes files on its thread."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import defer

from protege.base.text import storable
from protege.context import Context
from protege.core import trust, visibility
from protege.core.extraction import stored
from protege.db.transactions import begin_write, session, transaction
from protege.errors import ToolError
from protege.inference import choices, prompt
from protege.inference.run_journal import Result
from protege.mail.attachments import File, files_on_thread, files_over_limits, store_files
from protege.models import Attachment, Message, Run
from protege.tools import inner_files, paging, spreadsheets
from protege.tools.base import tool
from protege.tools.extractors import formats, unsupported
from protege.tools.extractors.text import holds_text

_MAX_LISTED = 50


@tool(read_only=True)
def read_attachment(context: Context, file: str, page: int = 1) -> Result:
    """Read a file on this thread: text, a PDF, an image, a Word or Excel file, a mail or a zip.

    Args:
        file: Its name, or its number, such as "#3". It may be inside a zip or an attached mail.
        page: A long file comes in pages, and each says how to get the next.
    """
    sees, began = choices.sees(context.persona), time.monotonic()
    known = _readable_files(context)
    found = None
    if not _matching(known, file):
        found = inner_files.find(context.run, known, file, sees=sees, began=began)
    outer, member = found or (choose_file(known, file), None)
    trust.commit_file_taint(context.run, outer)
    path, name = (member.path, member.name) if member else ("", outer.filename)
    contents = stored.contents_of(
        outer, path, sees=sees, shortcut=formats.read_if_plain, began=began
    )
    if not member and outer.unreadable != (refusal := inner_files.refusal_of(contents)):
        with transaction():  # a tool's error rolls back what is pending
            outer.unreadable = refusal
    if contents.refusal:
        raise ToolError(f"{name} cannot be read: {contents.refusal}")
    text = inner_files.with_listing(outer, contents)
    words = paging.page_of(text, page, name=name, file_number=f"#{outer.id}/{path}".rstrip("/"))
    line = inner_files.line(outer, member) if member else prompt.file_line(outer)
    shown = outer if contents.is_shown and page == 1 else None
    return Result(f"{line}\n\n{words}", shown=shown, shown_path=path or None)


@tool(idempotent=True, verified_sender=False)
def create_file(context: Context, filename: str, content: str) -> str:
    """Make a text file, such as a CSV, to attach with send_email.

    Args:
        filename: Its name, with an extension that says what kind of text it is.
        content: All of its text. In a table, write values: a formula is turned into text.
    """
    file = File.of(filename, "application/octet-stream; charset=utf-8", b"")
    if not holds_text(file.content_type):
        raise ToolError("You can make only text files. End the name in .txt, .csv or the like.")
    text = spreadsheets.without_formulas(file.filename, storable(content))
    file = replace(file, content=text.encode())
    if excess := files_over_limits([file]):
        raise ToolError(excess)
    (made,) = files_on_thread(context.thread, store_files([file]))
    made.made_for, made.made_by_run_id = context.correspondent, context.run.id
    begin_write()
    session().add(made)
    session().flush()
    return f"Made. {prompt.file_line(made)}"


def find_file(context: Context, name: str) -> Attachment:
    """Return the file on this thread that has this number, or the newest that has this name.

    An approved call can also have the files that the operator added to it.
    """
    if context.approved_by:
        added = select(Attachment).filter_by(
            thread_id=context.thread.id, made_by_run_id=context.run.id, is_from_an_edit=True
        )
        for file in session().scalars(added):
            if name == f"#{file.id}":
                return file
    return choose_file(_readable_files(context), name)


def _matching(known: Sequence[Attachment], name: str) -> list[Attachment]:
    wanted = name.strip().casefold()
    named = [file for file in known if file.filename.casefold() == wanted]
    return named or [file for file in known if wanted.removeprefix("#") == str(file.id)]


def choose_file(known: Sequence[Attachment], name: str) -> Attachment:
    if not (found := _matching(known, name)):
        remedy = f"Its files are:\n{_listing(known[:_MAX_LISTED])}" if known else "It has none."
        raise ToolError(f"This thread has no such file. {remedy}")
    same_mail = [file for file in found if file.message_id == found[0].message_id]
    if found[0].message_id and len({file.digest for file in same_mail}) > 1:
        raise ToolError(f"Several files have that name. Give a number:\n{_listing(same_mail)}")
    return found[0]


def why_unreadable(file: Attachment) -> str | None:
    """Return why a file cannot be read, from the last attempt or its name, without opening it."""
    return file.unreadable or unsupported.by_label(stored.label_of(file))


def files_readable_by(runs: Collection[Run]) -> dict[int, list[Attachment]]:
    """Return the files on each run's thread that it may read, newest first, by the run's id."""
    on_thread = (
        select(Run, Attachment, Message)
        .select_from(Run)
        .join(Attachment, Attachment.thread_id == Run.thread_id)
        .outerjoin(Message, Message.id == Attachment.message_id)
        .where(Run.id.in_([run.id for run in runs]))
        .where(
            Message.id.is_(None)
            | Message.is_before(Run.message_id.expression)
            | (Message.id == Run.message_id)
        )
        .order_by(Attachment.id.desc())
        .options(defer(Message.text))
    )
    found: dict[int, list[Attachment]] = {run.id: [] for run in runs}
    for run, file, mail in session().execute(on_thread):
        if visibility.may_read_file(run, file, mail):
            found[run.id].append(file)
    return found


def _readable_files(context: Context) -> list[Attachment]:
    return files_readable_by([context.run])[context.run.id]


def _listing(known: Sequence[Attachment]) -> str:
    return "\n".join(map(prompt.file_line, reversed(known)))
