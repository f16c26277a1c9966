"""Loads a thread's messages, runs and approvals in a fixed number of queries."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup
from sqlalchemy import ColumnElement, select, union
from sqlalchemy.orm import joinedload, selectinload

from protege.blueprints.common import safe_html
from protege.db.indexes import Unindexed
from protege.db.statements import set_committed
from protege.db.transactions import session
from protege.mail.threads import quotes
from protege.models import Approval, ApprovalState, ArticleUse, Run, Thread
from protege.models.message import Attachment, Direction, Message, Origin
from protege.models.run import UNFINISHED

SHOWN = 40  # messages
_FOLLOWING = 5


@dataclass(frozen=True)
class Entry:
    """A message, with the runs that it started."""

    message: Message
    text: str  # rendered Markup, for outbound mail
    quoted: str
    images: Sequence[Attachment]
    runs: Sequence[Run]
    article_uses: Sequence[ArticleUse]  # of the run that sent it


@dataclass(frozen=True)
class History:
    entries: Sequence[Entry]
    runs: Sequence[Run]
    linked: Sequence[Thread]  # its parent, and those that were opened from it
    approvals: Sequence[Approval]
    has_earlier: bool
    has_later: bool

    @property
    def newest_id(self) -> int:
        return self.entries[-1].message.id if self.entries else 0

    @property
    def active_runs(self) -> list[Run]:
        return [run for run in self.runs if run.state.is_active]

    @property
    def pending(self) -> list[Approval]:
        return [one for one in self.approvals if one.state is ApprovalState.PENDING]


def of(thread: Thread, *, at: int | None = None) -> History:
    """Return the thread's newest messages, or those up to a little after the message `at`."""
    ids, has_earlier, has_later = _part(thread, at)
    messages = (
        select(Message)
        .where(Message.id.in_(ids))
        .options(selectinload(Message.attachments), selectinload(Message.deliveries))
        .options(joinedload(Message.arrival))
        .order_by(Message.id)
    )
    runs = select(Run).where(Run.message_id.in_(ids))
    if has_earlier or has_later:  # unfinished runs always show, with their Stop button
        unfinished = Run.state.in_(UNFINISHED) & (Unindexed(Run.thread_id) == thread.id)
        runs = select(Run).where(
            Run.id.in_(union(runs.with_only_columns(Run.id), select(Run.id).where(unfinished)))
        )
    all_runs = session().scalars(runs.options(selectinload(Run.steps)).order_by(Run.id)).all()
    started_by: dict[int, list[Run]] = {}
    for run in all_runs:
        started_by.setdefault(run.message_id, []).append(run)
    opened = select(Thread.id).filter_by(parent_id=thread.id).order_by(Thread.id.desc())
    is_linked: ColumnElement[bool] = Thread.id.in_(opened.limit(SHOWN))
    if thread.parent_id:
        is_linked |= Thread.id == thread.parent_id
    linked = select(Thread).where(is_linked).options(joinedload(Thread.persona)).order_by(Thread.id)
    # Their runs and steps are already loaded, so rendering them needs no more queries.
    approvals = select(Approval).where(Approval.run_id.in_([run.id for run in all_runs]))
    shown = session().scalars(messages).all()
    uses = _article_uses(all_runs, shown)
    return History(
        entries=[
            _entry(one, started_by.get(one.id, []), uses.get(one.sent_by_run_id, []))
            for one in shown
        ],
        runs=all_runs,
        linked=session().scalars(linked).all(),
        approvals=session().scalars(approvals.order_by(Approval.id)).all(),
        has_earlier=has_earlier,
        has_later=has_later,
    )


def _part(thread: Thread, at: int | None) -> tuple[Sequence[int], bool, bool]:
    """Return the ids of the messages to show, and whether there are earlier and later ones."""
    its = select(Message.id).filter_by(thread_id=thread.id)
    newest = its.order_by(Message.id.desc()).limit(SHOWN + 1)
    ids = session().scalars(newest).all()
    has_later = False
    if at is not None and len(ids) > SHOWN and at <= ids[SHOWN - 1]:
        following = its.where(Message.id > at).order_by(Message.id).offset(_FOLLOWING).limit(1)
        ids = session().scalars(newest.where(Message.id < session().scalar(following))).all()
        has_later = True
    return ids[:SHOWN], len(ids) > SHOWN, has_later


def _article_uses(
    runs: Sequence[Run], messages: Sequence[Message]
) -> dict[int | None, list[ArticleUse]]:
    """Load what the runs read, and the messages' senders too, which may be on another thread."""
    ids = {*(run.id for run in runs), *(one.sent_by_run_id or 0 for one in messages)}
    theirs = select(ArticleUse).where(ArticleUse.run_id.in_(ids)).order_by(ArticleUse.id)
    uses: dict[int | None, list[ArticleUse]] = {}
    for use in session().scalars(theirs):
        uses.setdefault(use.run_id, []).append(use)
    for run in runs:
        set_committed(run, {"article_uses": uses.get(run.id, [])})
    return uses


def _entry(message: Message, runs: Sequence[Run], uses: Sequence[ArticleUse]) -> Entry:
    files = [file for file in message.attachments if not file.is_decoration]
    images = [file for file in files if file.content_type in safe_html.RASTER_TYPES]
    if message.direction is Direction.OUTBOUND and message.origin is not Origin.STAFF:
        return Entry(message, Markup(safe_html.markdown(message.text)), "", images, runs, uses)
    if message.origin.is_the_host or message.origin is Origin.FOLLOW_UP:
        return Entry(message, message.text.strip(), "", images, runs, uses)
    return Entry(message, *quotes.split(message.text), images, runs, uses)
