"""The pages that list the questions which needed a person, and let an admin answer them."""

import logging

from flask import abort, redirect, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import joinedload

from protege.base import state
from protege.blueprints.common import audit
from protege.blueprints.common.forms import number_or_zero
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import PAGE_SIZE, page_of
from protege.blueprints.knowledge import listing
from protege.blueprints.knowledge.form import ArticleForm
from protege.db.transactions import commit_and_release, lock
from protege.errors import InvalidInput
from protege.knowledge import articles, editing
from protege.learning import gaps as rules
from protege.models import Gap, Message, Thread

log = logging.getLogger(__name__)

area = listing.area.subarea()

_MAX_PAGE = 10**6
_BATCHES_ON_A_VISIT = 3


@area.get("/knowledge/gaps")
def gaps() -> ResponseReturnValue:
    is_behind = catch_up()
    number = min(max(number_or_zero(request.args.get("page")), 1), _MAX_PAGE)
    found = rules.commonest(limit=PAGE_SIZE + 1, offset=(number - 1) * PAGE_SIZE)
    return render(
        "knowledge/gaps.html",
        groups=found[:PAGE_SIZE],
        number=number,
        has_more=len(found) > PAGE_SIZE,
        is_behind=is_behind,
    )


@area.get("/knowledge/gaps/<int:group_id>")
def gap(group_id: int) -> ResponseReturnValue:
    group = _group_or_404(group_id)
    mail = joinedload(Gap.message).load_only(Message.correspondent)
    members = select(Gap).where(*rules.IS_LISTED, Gap.group_id == group_id)
    page = page_of(
        members.options(mail.joinedload(Message.thread).load_only(Thread.subject)), Gap.id
    )
    return render("knowledge/gap.html", group=group, page=page)


@area.form("/knowledge/gaps/<int:group_id>/article")
def answer_gap(group_id: int) -> ResponseReturnValue:
    # A posted form is shown again even if its gap has gone, so that nothing typed is lost.
    group = _group(group_id) if request.method == "POST" else _group_or_404(group_id)
    form = ArticleForm()
    if form.accepted():
        with form.showing_errors():
            lock(rules.LOCK)
            if _group(group_id) is None:
                raise InvalidInput(
                    "Nothing was published, because this gap has just been answered or dismissed. "
                    "If your text is still needed, copy it into a new article."
                )
            content = form.content(editing.lock_and_choose_key(form.title.data or ""))
            saved = articles.save(content, by=operator_name()).article
            rules.close(group_id, by=operator_name())
            audit.commit(f'Added the article "{saved.title}".', about=saved)
            return _the_list()
    page = render("knowledge/answer_gap.html", group=group, form=form)
    return page, form.status


@area.post("/knowledge/gaps/<int:group_id>/dismiss")
def dismiss_gap(group_id: int) -> ResponseReturnValue:
    if _group(group_id):
        rules.close(group_id, by=operator_name())
        audit.commit("Dismissed a gap. It will come back if the question needs a person again.")
    return _the_list()


@area.post("/knowledge/gaps/<int:group_id>/propose")
def ask_for_proposal(group_id: int) -> ResponseReturnValue:
    _group_or_404(group_id)
    with audit.flashing_errors():
        rules.ask_for_proposal(group_id)
        audit.commit("Asked the model to propose an article.")
    return audit.back(url_for(".gaps"))


def catch_up() -> bool:
    """Group the newest gaps, so that the page is current. Return whether more are waiting."""
    commit_and_release()
    # This is no operator's change, so it has its own session and no record in the log.
    with state.app().app_context():
        try:
            return all(rules.sort_and_commit() for _ in range(_BATCHES_ON_A_VISIT))
        except OperationalError as error:
            log.warning("The gaps could not be brought up to date: %s", error.orig)
            return True


def _group(group_id: int) -> rules.Group | None:
    return next(iter(rules.described([group_id])), None) if group_id < 2**63 else None


def _group_or_404(group_id: int) -> rules.Group:
    gone = "There is no such gap. It may have been answered or dismissed, so open the list again."
    return _group(group_id) or abort(404, gone)


def _the_list() -> ResponseReturnValue:
    return redirect(url_for(".gaps"), 303)
