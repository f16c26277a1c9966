"""The buttons that take a thread over, close it, and pause every persona."""

from flask import request

from protege.blueprints.assignment import back_to_thread, refuse_if_reassigned
from protege.blueprints.common import audit
from protege.blueprints.common.area import Area
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pagination import as_id
from protege.core import unanswered
from protege.inbox import takeover
from protege.models import Thread

area = Area()


@audit.button(area, "/threads/<int:thread_id>/take-over", then=back_to_thread)
def take_over(thread: Thread) -> None:
    thread.lock_for_update()
    if thread.taken_by not in (None, operator_name()):
        refuse_if_reassigned(thread)
    takeover.take_over(thread, by=operator_name())
    audit.commit(f"Took over thread {thread.id}.", about=thread, quietly=True)


@audit.button(area, "/threads/<int:thread_id>/give-back", then=back_to_thread)
def give_back(thread: Thread) -> None:
    thread.lock_for_update()
    if thread.taken_at:
        refuse_if_reassigned(thread)
    will_answer = takeover.give_back(thread, by=operator_name())
    then = ", who will answer the waiting mail." if will_answer else ". No mail was waiting."
    if not will_answer and unanswered.open_on(thread):
        then = ". Its unanswered mail stays in Needs you."
    audit.commit(f"Gave thread {thread.id} back to {thread.persona.name}{then}", about=thread)


@audit.button(area, "/threads/<int:thread_id>/close", then=back_to_thread)
def close_thread(thread: Thread) -> None:
    seen, confirmed = request.values.get("seen", type=as_id), "confirmed" in request.values
    takeover.close(thread, by=operator_name(), seen=seen, confirmed=confirmed)
    audit.commit(f"Closed thread {thread.id}.", about=thread)


@audit.button(area, "/threads/<int:thread_id>/reopen", then=back_to_thread)
def reopen_thread(thread: Thread) -> None:
    takeover.reopen(thread)
    audit.commit(f"Reopened thread {thread.id}.", about=thread)


@audit.button(area, "/threads/<int:thread_id>/cancel-follow-up", then=back_to_thread)
def cancel_follow_up(thread: Thread) -> None:
    takeover.cancel_follow_up(thread)
    audit.commit(f"Cancelled the follow-up on thread {thread.id}.", about=thread)


@audit.button(area, "/pause")
def pause_all() -> None:
    takeover.pause(by=operator_name())
    audit.commit("Paused all personas.", quietly=True)


@audit.button(area, "/resume")
def resume_all() -> None:
    takeover.resume()
    audit.commit("Resumed all personas.")
