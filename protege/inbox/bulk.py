"""Do one thing to several threads, with the functions that the buttons on a thread use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import NamedTuple
from zlib import crc32

from sqlalchemy import select

from protege.core import triage, unanswered
from protege.db.transactions import lock, session
from protege.errors import InvalidInput
from protege.inbox import snoozing, spam, takeover, team, undo
from protege.models import Approval, Priority, Tag, Thread

MAX_THREADS = 50


class Seen(NamedTuple):
    """What an operator's page knew of a thread."""

    newest_message: int
    checksum: int


def checksum(thread: Thread) -> int:
    """Return a number that changes with the thread's assignee and priority."""
    return crc32(f"{thread.priority} {thread.taken_by or ''}".encode())


@dataclass(frozen=True)
class Action:
    group: str  # its heading in the menu, if it has one
    label: str
    verb: str  # these two go around the threads, as in "Marked 2 threads as spam"
    complement: str
    # It takes a thread, the operator and the id of the newest message that their list knew of.
    run: Callable[[Thread, str, int], object]

    def sentence(self, threads: str) -> str:
        return f"{self.verb} {threads} {self.complement}".strip() + "."


def actions(zone: tzinfo = UTC) -> dict[str, Action]:
    """Return what can be done to ticked threads, by the name that the form posts."""
    found = {"close": Action("", "Close", "Closed", "", _close), "spam": MARK_AS_SPAM}
    for member in team.members():
        to, run = f"to {member.label}", partial(_assign, member.email)
        found[f"assign:{member.id}"] = Action("Assign", f"Assign {to}", "Assigned", to, run)
    for tag in triage.all_tags():
        name, run = f"as {tag.name}", partial(_tag, tag)
        found[f"tag:{tag.id}"] = Action("Tag", f"Tag {name}", "Tagged", name, run)
    for priority in reversed(Priority):
        to, run = f"to {priority}", partial(_set_priority, priority)
        found[f"priority:{priority}"] = Action(
            "Priority", f"Set priority {to}", "Set the priority of", to, run
        )
    for preset, label in snoozing.PRESETS.items():
        when = f"({label[0].lower()}{label[1:]})"
        run = partial(_snooze, snoozing.end_of(preset, zone))
        found[f"snooze:{preset}"] = Action("Snooze", f"Snooze {when}", "Snoozed", when, run)
    return found


def apply(action: Action, seen: Mapping[int, Seen], *, by: str, token: str) -> undo.Outcome:
    """Do the action to each thread, and skip those that refuse it. `token` will undo it.

    `seen` has an entry for each thread, by its id.
    """
    if not seen:
        raise InvalidInput("No thread is ticked. Tick some in the list, and try again.")
    if len(seen) > MAX_THREADS:
        raise InvalidInput(f"You can change at most {MAX_THREADS} threads at once. Tick fewer.")
    lock("bulk action")
    threads = session().scalars(select(Thread).where(Thread.id.in_(seen)).order_by(Thread.id)).all()
    if len(threads) < len(seen):
        raise InvalidInput("Nothing was changed, because a ticked thread has been deleted.")
    outcome = undo.Outcome()
    for thread in threads:
        try:
            with session().begin_nested(), undo.recording(thread, token=token, by=by):
                if checksum(thread) != seen[thread.id].checksum:
                    raise InvalidInput("Its assignee or priority has just changed. Look again.")
                action.run(thread, by, seen[thread.id].newest_message)
        except InvalidInput as error:
            outcome.problems[str(error)].append(thread)
        else:
            outcome.done.append(thread)
    return outcome


def _close(thread: Thread, by: str, seen: int) -> None:
    """Close the thread, but not if a customer or an approval is still waiting on it."""
    if takeover.has_unseen_mail(thread, seen):
        raise InvalidInput("New mail has come. Read it first.")
    if unanswered.open_on(thread):
        raise InvalidInput("A customer has had no answer. Reply, or close it on its own page.")
    if Approval.pending_on(thread):
        raise InvalidInput("Something is waiting for approval. Decide about that first.")
    takeover.close(thread, by=by, confirmed=True)


def _assign(to: str, thread: Thread, by: str, _: int) -> None:
    if thread.spam_at:
        raise InvalidInput("It is marked as spam. Open it and press Not spam first.")
    takeover.assign(thread, to=to, by=by)


def _tag(tag: Tag, thread: Thread, *_: object) -> None:
    triage.add_tag(thread, tag)


def _set_priority(priority: Priority, thread: Thread, *_: object) -> None:
    triage.set_priority(thread, priority)


def _snooze(until: datetime | None, thread: Thread, by: str, seen: int) -> None:
    snoozing.snooze(thread, by=by, until=until, seen=seen)


def _mark_as_spam(thread: Thread, by: str, seen: int) -> None:
    spam.mark(thread, by=by, seen=seen)


MARK_AS_SPAM = Action("", "Mark as spam", "Marked", "as spam", _mark_as_spam)
