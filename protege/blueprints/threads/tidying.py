"""Bulk actions, Mark as spam and Block sender, with the ways to undo each of them."""

from collections.abc import Mapping, Sequence

from flask import request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from protege.base.text import counted, one_line
from protege.blueprints import threads
from protege.blueprints.common import audit
from protege.blueprints.common.flashes import flash
from protege.blueprints.common.forms import number_or_zero
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pages import add_template_globals, render
from protege.blueprints.common.pagination import as_id, page_of
from protege.blueprints.triage import browsers_zone
from protege.core import access_rules
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inbox import bulk, spam, undo
from protege.models import BlockedSender, Thread

area = threads.area.subarea()
add_template_globals(block_of=access_rules.block_of, bulk_actions=bulk.actions)

_MAX_NAMED = 4  # more subjects would not fit in the session's cookie


def _back(thread_id: int | None = None, **_: int) -> ResponseReturnValue:
    return audit.back(url_for(".thread", thread_id=thread_id) if thread_id else url_for(".threads"))


@audit.button(area, "/threads/bulk", then=_back)
def change_threads() -> None:
    actions = bulk.actions(browsers_zone())
    if (action := actions.get(request.form.get("action", ""))) is None:
        raise InvalidInput("Nothing was changed. Choose an action from the list, and press Apply.")
    _apply(action, _ticked())


@audit.button(area, "/threads/<int:thread_id>/spam", then=_back)
def mark_as_spam(thread: Thread) -> None:
    seen = bulk.Seen(number_or_zero(request.args.get("seen")), bulk.checksum(thread))
    _apply(bulk.MARK_AS_SPAM, {thread.id: seen})


@audit.button(area, "/threads/undo", then=_back)
def undo_action() -> None:
    outcome = undo.apply(request.args.get("token", ""), by=operator_name())
    problems = [f"{why}: {_named(its)}." for why, its in outcome.problems.items()]
    if done := outcome.done:
        _commit(f"Undid an action on {_numbered(done)}.", done)
        flash(f"Undid the change to {counted(len(done), 'thread')}.")
    else:
        audit.commit("Tried to undo an action, but its threads had changed.", quietly=True)
    for problem in problems:
        flash(problem, tone="wait")


@audit.button(area, "/threads/<int:thread_id>/not-spam", then=_back)
def not_spam(thread: Thread) -> None:
    then = " Its unanswered mail is in Needs you." if spam.unmark(thread) else ""
    audit.commit(f"Marked thread {thread.id} as not spam.{then}", about=thread)


@audit.button(area, "/threads/<int:thread_id>/block-sender", then=_back)
def block_sender(thread: Thread) -> None:
    block = spam.block_sender(thread, request.args.get("address", ""), by=operator_name())
    text, undo_url = f"Blocked {block.address}.", url_for(".unblock_sender", block_id=block.id)
    audit.commit(text, about=thread, quietly=True)
    flash(text, undo=undo_url)


@area.get("/blocked-senders")
def blocked_senders() -> ResponseReturnValue:
    query = select(BlockedSender)
    if text := request.args.get("q", "").strip().lower():
        query = query.where(BlockedSender.address.contains(text[:254], autoescape=True))
    return render("threads/blocked.html", page=page_of(query, BlockedSender.id), text=text)


@audit.button(area, "/blocked-senders/<int:block_id>/unblock", then=_back)
def unblock_sender(block_id: int) -> None:
    audit.commit(f"Unblocked {access_rules.unblock(block_id)}.")


def _ticked() -> dict[int, bulk.Seen]:
    """Return the ticked threads' ids, each with what the list knew of it."""
    marks = " ".join([*request.form.getlist("page"), *request.form.getlist("ticked")]).split()
    try:
        parts = (map(as_id, mark.split("-")) for mark in marks)
        return {thread_id: bulk.Seen(newest, checksum) for thread_id, newest, checksum in parts}
    except ValueError:
        raise InvalidInput("Nothing was changed, because the form is damaged. Reload.") from None


def _apply(action: bulk.Action, seen: Mapping[int, bulk.Seen]) -> None:
    token = undo.new_token()
    outcome = bulk.apply(action, seen, by=operator_name(), token=token)
    problems = [f"Skipped {_named(its)}. {why}" for why, its in outcome.problems.items()]
    if done := outcome.done:
        _commit(action.sentence(_numbered(done)), done)
        text = action.sentence(counted(len(done), "thread"))
        flash(one_line(text, 300), undo=url_for(".undo_action", token=token))
    else:
        session().rollback()
    for problem in problems:
        flash(problem, tone="wait")


def _commit(text: str, changed: Sequence[Thread]) -> None:
    audit.commit(text, about=changed[0] if len(changed) == 1 else None, quietly=True)


def _numbered(some: Sequence[Thread]) -> str:
    return f"thread{'s' if len(some) > 1 else ''} {', '.join(str(one.id) for one in some)}"


def _named(some: Sequence[Thread]) -> str:
    names = [f"“{one_line(one.subject, 40) or 'No subject'}”" for one in some[:_MAX_NAMED]]
    rest = some[_MAX_NAMED:]
    return ", ".join(names) + (f" and {_numbered(rest)}" if rest else "")
