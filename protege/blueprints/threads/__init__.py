"""Threads: the list, one thread's conversation beside its activity, and the composer."""

from flask import abort, redirect, request
from flask import session as cookie
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from protege.blueprints import alerts, assignment
from protege.blueprints.common import audit, onward, roles, roster
from protege.blueprints.common.area import Area
from protege.blueprints.common.flashes import flash
from protege.blueprints.common.forms import number_or_zero
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import as_id
from protege.blueprints.threads import customer, history, listing, picker
from protege.blueprints.threads.forms import MODES, ComposerForm, NewThreadForm
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inbox import composer, mentions, panels, takeover
from protege.models import Message, PersonaRecord, Thread
from protege.tools.files import why_unreadable

area = Area("Threads")

_SIGNED_AS = "protege.signed_as"  # in the session: an operator, and the name that they last typed


@area.get("/threads")
def threads() -> ResponseReturnValue:
    return render("threads/list.html", listing=listing.find(), thread=None)


@area.form("/threads/<int:thread_id>")
def thread(found: Thread) -> ResponseReturnValue:
    # A form that names no mode is refused, and never falls back on a default.
    mode = None if request.method == "POST" else _opening_mode(found)
    form = ComposerForm(mode=mode, take_over=True, signed_as=_last_signed_as())
    if form.switch.data in MODES:
        if moved := _put_mode_in_url(found, form):
            return moved
        form.mode.data = form.switch.data
    elif form.saved_reply.raw_data:
        with form.showing_errors():
            picker.append_chosen(found, form)
    elif form.accepted():
        with form.showing_errors():
            try:
                return _commit(*_write(found, form), mode=form.mode.data, go_on=form.goes_on)
            except composer.AlreadyFiled as earlier:
                return _show(earlier.thread_id, earlier.message_id, form.mode.data)
    alerts.commit_as_read(found)
    shown = history.of(found, at=request.args.get("at", type=as_id))
    missed, approved = None, None
    if request.method == "POST":
        missed = composer.reply_since(found, number_or_zero(form.drawn.data))
        approved = composer.approved_but_unsent(found)
    if missed or request.method != "POST":
        form.drawn.data = str(missed.id if missed else shown.newest_id)
    page = render(
        "threads/thread.html",
        listing=listing.find(),
        thread=found,
        customer=customer.of(found),
        history=shown,
        missed=missed,
        approved=approved,
        waiting=takeover.waiting_on(found),
        losses=takeover.lost_by_closing(found),
        why_unreadable=why_unreadable,
        readers=composer.readers(found),
        # A live update leaves the picker alone, and so need not load it.
        picker=None if "HX-Request" in request.headers else picker.of(found, form),
        form=form,
    )
    return page, form.status


@area.get("/threads/<int:thread_id>/panel")
def thread_panel(found: Thread) -> ResponseReturnValue:
    title = request.args.get("title", "")
    if found.correspondent is None or title not in panels.app_panels.get():
        abort(404, "This thread has no such panel.")
    try:
        facts, problem = panels.load(title, found.id), None
    except panels.PanelUnavailable as error:
        facts, problem = [], str(error)
    template = "threads/_panel.html" if "HX-Request" in request.headers else "threads/panel.html"
    return render(template, thread=found, title=title, facts=facts, problem=problem)


@area.form("/threads/new")
def new_thread() -> ResponseReturnValue:
    active = select(PersonaRecord).filter_by(active=True).order_by(PersonaRecord.id)
    personas = {str(one.id): one for one in session().scalars(active)}
    form = NewThreadForm(persona=request.args.get("persona"))
    form.persona.choices = {key: f"{one.name} · {one.address}" for key, one in personas.items()}
    if form.accepted():
        with form.showing_errors():
            if (persona := personas.get(form.persona.data)) is None:
                raise InvalidInput("That persona is not active. Choose another.", field="persona")
            try:
                first = composer.start(persona, form.writing, subject=form.subject.data or "")
            except composer.AlreadyFiled as earlier:
                return _show(earlier.thread_id, earlier.message_id)
            return _commit(first, f"Started a conversation with {persona.name}.")
    return render("threads/new.html", listing=listing.find(), thread=None, form=form), form.status


def _opening_mode(on: Thread) -> str:
    """Return the mode in the URL. Without one, it is Reply after a hand-off, and otherwise Tell."""
    if (mode := request.args.get("mode", "")) not in MODES:
        mode = "reply" if on.hand_off_reason and composer.readers(on) else "tell"
    return "note" if mode == "tell" and not roles.may_tell(on) else mode


def _put_mode_in_url(on: Thread, form: ComposerForm) -> ResponseReturnValue | None:
    """Redirect to the URL of the tab that was pressed, so that a reload stays on that tab."""
    url = listing.url_of(on.id, mode=form.switch.data, at=request.args.get("at", type=as_id))
    if not (form.body.data or form.lost_files):
        return redirect(url, 303)
    # A 307 makes the browser post the text again, to the new URL.
    return None if request.args.get("mode") == form.switch.data else redirect(url, 307)


def _write(on: Thread, form: ComposerForm) -> tuple[Message, str]:
    """Store what the operator wrote, and return the message with a sentence for the log."""
    if form.mode.data == "note":
        note = composer.note(on, form.writing)
        if problems := mentions.problems(note.text, roster.members()):
            flash(" ".join(["The note was saved.", *problems]), tone="wait")
        return note, f"Left a note on thread {on.id}."
    if form.mode.data == "tell":
        roles.check_tell(on)
        return composer.tell(on, form.writing), f"Wrote to {on.persona.name} on thread {on.id}."
    cc = form.others.data if form.copy_others.data else None
    had_it = on.taken_by
    sent = composer.reply(
        on,
        form.writing,
        to=form.to.data or [],
        cc=cc or [],
        seen=number_or_zero(form.seen.data),
        drawn=number_or_zero(form.drawn.data),
        seen_approval=number_or_zero(form.seen_approval.data),
        # A reply from an old page must not take the thread from a colleague who has it now.
        take_over=form.take_over.data and not (had_it and assignment.was_reassigned(on)),
        signed_as=form.signed_as.data or "",
    )
    _remember_signed_as(sent.from_name if (form.signed_as.data or "").strip() else "")
    also = "" if on.taken_by == had_it else f", and took over thread {on.id}"
    return sent, f"Replied to {', '.join([*sent.to, *sent.cc])} as {sent.from_name}{also}."


def _last_signed_as() -> str:
    operator, name = cookie.get(_SIGNED_AS, ("", ""))
    if operator == operator_name():
        return str(name)
    return (me.name or "") if (me := roles.current()) else ""


def _remember_signed_as(name: str) -> None:
    if name != _last_signed_as():
        cookie[_SIGNED_AS] = [operator_name(), name]


def _commit(
    message: Message, record: str, *, mode: str | None = None, go_on: bool = False
) -> ResponseReturnValue:
    audit.commit(record, about=message, quietly=True)
    if go_on:
        place = message.thread_id, f"message-{message.id}"
        url = onward.url_after_sending(*place, to=message.to, subject=message.subject)
        return redirect(url, 303)
    return _show(message.thread_id, message.id, mode)


def _show(thread_id: int, message_id: int, mode: str | None = None) -> ResponseReturnValue:
    """Redirect to the message. Keep the composer's mode, or a second note would be a Tell."""
    session().rollback()  # a duplicate form still holds its key's lock
    url = listing.url_of(thread_id, mode=mode)
    return redirect(f"{url}#message-{message_id}", 303)
