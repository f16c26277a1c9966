"""Memories: what personas have noted about people, for operators to read, correct and delete."""

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import joinedload
from wtforms import TextAreaField

from protege.base import addresses
from protege.base.text import one_line
from protege.blueprints.common import audit
from protege.blueprints.common.area import Area
from protege.blueprints.common.editing import RowForm
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import as_id, page_of
from protege.blueprints.common.url_rows import row_in_url
from protege.core.memories import MAX_LENGTH, delete, edit, lock_memory
from protege.db.search import containing
from protege.db.transactions import session
from protege.models import Memory, Message, PersonaRecord

area = Area("Memories", section="Agents")

_STATES = {"verified": True, "unverified": False}


class MemoryForm(RowForm):
    fact = TextAreaField(
        "Fact",
        description=f"Up to {MAX_LENGTH} characters. A fact that you save counts as verified.",
    )


@area.get("/memories")
def memories() -> ResponseReturnValue:
    filters = _filters()
    query = (
        select(Memory)
        .where(*filters)
        .options(joinedload(Memory.persona).load_only(PersonaRecord.name))
        .options(joinedload(Memory.message).load_only(Message.thread_id, Message.subject))
    )
    personas = select(PersonaRecord.id, PersonaRecord.name).order_by(PersonaRecord.name)
    return render(
        "memories/list.html",
        page=page_of(query, Memory.id),
        is_filtered=bool(filters),
        personas=session().execute(personas).all(),
        states=[(name, name.capitalize()) for name in _STATES],
    )


# The log outlasts a memory, so its entries hold neither the fact nor the address.
@area.form("/memories/<int:memory_id>")
def memory(found: Memory) -> ResponseReturnValue:
    form = MemoryForm({"fact": found.text})
    if form.accepted():
        with form.showing_errors():
            lock_memory(found)
            form.refuse_if_changed({"fact": found.text})
            edit(found, form.fact.data or "", by=operator_name())
            audit.commit(f"Saved {_name(found)}.", about=found)
            return redirect(url_for(".memory", memory_id=found.id), 303)
    return render("memories/memory.html", memory=row_in_url(Memory), form=form), form.status


@area.post("/memories/<int:memory_id>/delete")
def delete_memory(found: Memory) -> ResponseReturnValue:
    memory_id = found.id
    name, the_rest = _name(found), url_for(".memories", correspondent=found.correspondent)
    with audit.flashing_errors():
        lock_memory(found)
        MemoryForm({}).refuse_deleting_if_changed({"fact": found.text})
        delete(found)
        audit.commit(f"Deleted {name}.")
    is_kept = session().get(Memory, memory_id)
    return redirect(url_for(".memory", memory_id=memory_id) if is_kept else the_rest, 303)


def _name(found: Memory) -> str:
    return f"{found.persona.name}'s memory {found.id}"


def _filters() -> list[ColumnElement[bool]]:
    words = one_line(request.args.get("q", ""), 200).split()
    filters = [containing(word, Memory.text, Memory.correspondent) for word in words]
    if typed := one_line(request.args.get("correspondent", "")):
        filters.append(Memory.correspondent == (addresses.parse(typed) or typed))
    if (persona_id := request.args.get("persona", type=as_id)) is not None:
        filters.append(Memory.persona_id == persona_id)
    if (is_verified := _STATES.get(request.args.get("state", ""))) is not None:
        filters.append(Memory.is_verified == is_verified)
    return filters
