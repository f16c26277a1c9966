"""The pages for approving, editing, rejecting or sending back a held call or mail."""

from collections.abc import Mapping
from typing import Any

from flask import abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from protege.blueprints.approvals import preview, proposal
from protege.blueprints.approvals.forms import MailForm, NoteForm, RedraftForm, edit_form
from protege.blueprints.approvals.outcome import outcome_of
from protege.blueprints.common import audit, onward, pages
from protege.blueprints.common.area import Area, came_from
from protege.blueprints.common.flashes import flash
from protege.blueprints.common.forms import number_or_zero
from protege.blueprints.common.guard import operator_name
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inbox import approvals, needs_you
from protege.models import Approval, ApprovalState

area = Area()
pages.add_template_globals(
    proposal_of=proposal.Proposal,
    approval_of=proposal.approval_of,
    outcome_of=outcome_of,
    pop_sent=onward.pop_sent,
)

_IN_PLACE = "X-Protege-Editor"  # static/editor.js sends this header, to get only the form


@area.form("/approvals/<int:approval_id>")
def approval(found: Approval) -> ResponseReturnValue:
    try:
        form = edit_form(found)
    except InvalidInput as error:  # its tool is gone
        status = 409 if request.method == "POST" else 200
        return _page("edit", found, form=None, obstacle=str(error)), status
    if form.accepted():
        with form.showing_errors():
            form.approve(by=operator_name())
            _commit_decision(found)
            return _go_to(_after_sending(found) or _back_url(found))
    name = "mail" if found.heading else "edit"
    return _page(name, found, form=form, missed=approvals.other_reply(found)), form.status


@area.form("/approvals/<int:approval_id>/html")
def draft_html(found: Approval) -> ResponseReturnValue:
    """Serve a held mail for a frame. A POST shows the edit in its form, and changes nothing."""
    _refuse_unless_a_mail(found)
    return preview.page_of(found, MailForm(found) if request.method == "POST" else None)


@area.post("/approvals/<int:approval_id>/approve")
def approve(found: Approval) -> ResponseReturnValue:
    with audit.flashing_errors():
        try:
            seen = number_or_zero(request.args.get("seen"))
            approvals.approve(found, by=operator_name(), seen=seen)
        except approvals.AnsweredMeanwhile as error:
            session().rollback()
            flash(str(error), tone="bad")
            url = url_for(".approval", approval_id=found.id, back=request.args.get("back"))
            return redirect(url, 303)
        _commit_decision(found)
        if onward_url := _after_sending(found):
            return redirect(onward_url, 303)
    return audit.back(_back_url(found))


@area.form("/approvals/<int:approval_id>/redraft")
def redraft(found: Approval) -> ResponseReturnValue:
    _refuse_unless_a_mail(found)
    form = RedraftForm(found)
    if form.accepted():
        with form.showing_errors():
            approvals.redraft(found, by=operator_name(), note=form.note.data or "")
            _commit_decision(found)
            flash(f"{found.run.persona.name} will write a new draft, which will wait for you too.")
            return _go_to(_back_url(found))
    return _page("redraft", found, form=form), form.status


@area.form("/approvals/<int:approval_id>/reject")
def reject(found: Approval) -> ResponseReturnValue:
    form = NoteForm(found)
    if form.accepted():
        with form.showing_errors():
            approvals.reject(found, by=operator_name(), note=form.note.data or "")
            _commit_decision(found)
            return redirect(_back_url(found), 303)
    return _page("reject", found, form=form), form.status


def _page(name: str, found: Approval, **values: object) -> str:
    # Show the form after a late POST, so that the operator can copy what they typed. A live update
    # also needs the form, to remove its buttons.
    is_open = "HX-Request" in request.headers
    shows_form = found.state is ApprovalState.PENDING or is_open or request.method == "POST"
    values |= {"approval": found, "way_back": _back_url(found), "shows_form": shows_form}
    frame = "approvals/_in_place.html" if _IN_PLACE in request.headers else "approvals/_page.html"
    return pages.render(f"approvals/{name}.html", frame=frame, **values)


def _refuse_unless_a_mail(found: Approval) -> None:
    if not found.heading:
        abort(404, "This is an action, and not a mail. Open it from its thread.")


def _commit_decision(found: Approval) -> None:
    """Commit the decision. The log outlasts erased mail, so it names no person or argument."""
    verb = "Edited and approved" if found.edited_arguments else found.state.capitalize()
    verb = "Sent back" if found.is_sent_back else verb
    what = "mail" if found.heading else f"action “{found.step.tool}”"
    text = f"{verb} {found.run.persona.name}'s {what}, in run {found.run_id}."
    is_sent = bool(found.heading) and found.state is ApprovalState.APPROVED
    audit.commit(text, about=found.run, quietly=is_sent or bool(found.is_sent_back))


def _after_sending(found: Approval) -> str | None:
    """Say that a mail was sent. Return the next item's URL, unless the operator is in Needs you."""
    if not found.heading:
        return None
    heading: Mapping[str, Any] = found.heading
    place = found.thread_id, f"approval-{found.id}"
    if request.args.get("back"):
        onward.say_sent(*place, to=heading["to"], subject=heading["subject"])
        return None
    return onward.url_after_sending(*place, to=heading["to"], subject=heading["subject"])


def _go_to(url: str) -> ResponseReturnValue:
    """Redirect. The editor's script would follow a 303 unseen, so it is given the URL instead."""
    if _IN_PLACE not in request.headers:
        return redirect(url, 303)
    here = came_from() if request.args.get("back") else None  # with its page of the list
    is_a_list = here and here.partition("?")[0] == url_for(".home")
    return "", 204, {"Location": here if here and is_a_list else url}


def _back_url(found: Approval) -> str:
    """Return the URL of the list that the `back` parameter names, or else of the thread."""
    if (back := request.args.get("back", "")) == "home":
        return url_for(".home")
    if needs_you.find(back):
        return url_for(".home", group=back)
    return url_for(".thread", thread_id=found.thread_id, _anchor=f"approval-{found.id}")
