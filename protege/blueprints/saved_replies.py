"""Saved replies: the pages on which operators list, add, edit and delete them."""

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import StringField, TextAreaField

from protege.base.text import one_line
from protege.blueprints.common import audit
from protege.blueprints.common.area import Area
from protege.blueprints.common.editing import RowForm, Values
from protege.blueprints.common.pages import render
from protege.blueprints.common.url_rows import row_in_url
from protege.db.row_locks import lock_for_update
from protege.db.transactions import session
from protege.inbox.saved_replies import (
    MAX_BODY_LENGTH,
    MAX_REPLIES,
    MAX_TITLE_LENGTH,
    add,
    by_title,
    delete,
    edit,
)
from protege.models import SavedReply

area = Area("Saved replies")


class SavedReplyForm(RowForm):
    title = StringField(
        "Title", description=f"Up to {MAX_TITLE_LENGTH} characters. Customers do not see it."
    )
    body = TextAreaField(
        "Text", description=f"Up to {MAX_BODY_LENGTH:,} characters. You can use Markdown."
    )


@area.get("/saved-replies")
def saved_replies() -> ResponseReturnValue:
    words = one_line(request.args.get("q", ""), 200).casefold().split()
    every = by_title()
    found = [one for one in every if all(w in f"{one.title} {one.body}".casefold() for w in words)]
    return render("saved_replies/list.html", replies=found, total=len(every), limit=MAX_REPLIES)


@area.form("/saved-replies/new")
def new_saved_reply() -> ResponseReturnValue:
    form = SavedReplyForm({})
    if form.accepted():
        with form.showing_errors():
            added = add(title=form.title.data or "", body=form.body.data or "")
            audit.commit(f"Added {_name(added)}.", about=added)
            return _the_list()
    return render("saved_replies/form.html", reply=None, form=form), form.status


@area.form("/saved-replies/<int:saved_reply_id>")
def saved_reply(found: SavedReply) -> ResponseReturnValue:
    form = SavedReplyForm(_values(found))
    if form.accepted():
        with form.showing_errors():
            form.refuse_if_changed(_values(lock_for_update(found)))
            edit(found, title=form.title.data or "", body=form.body.data or "")
            audit.commit(f"Changed {_name(found)}.", about=found)
            return _the_list()
    return render("saved_replies/form.html", reply=row_in_url(SavedReply), form=form), form.status


@area.post("/saved-replies/<int:saved_reply_id>/delete")
def delete_saved_reply(found: SavedReply) -> ResponseReturnValue:
    reply_id = found.id
    with audit.flashing_errors():
        SavedReplyForm({}).refuse_deleting_if_changed(_values(lock_for_update(found)))
        delete(found)
        audit.commit(f"Deleted {_name(found)}.")
    if session().get(SavedReply, reply_id):
        return redirect(url_for(".saved_reply", saved_reply_id=reply_id), 303)
    return _the_list()


def _values(reply: SavedReply) -> Values:
    return {"title": reply.title, "body": reply.body}


def _name(reply: SavedReply) -> str:
    return f'the saved reply "{reply.title}"'


def _the_list() -> ResponseReturnValue:
    return redirect(url_for(".saved_replies"), 303)
