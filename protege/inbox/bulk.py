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
from protege.models import Approval, Priority, Thread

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
    before: str  # the words around the threads, as in "Marked 2 threads as spam"
    after: str
    # It takes a thread, the operator and the id of the newest message that their list knew of.
    run: Callable[[Thread, str, int], object]

    def sentence(self, threads: str) -> str:
        return f"{self.before} {threads} {self.after}".strip() + "."


def actions(zone: tzinfo = UTC) -> dict[str, Action]:
    """Return what can be done to ticked threads, by the name that the form posts."""
    found = {"close": Action("", "Close", "Closed", "", _close), "spam": MARK_AS_SPAM}
    for member in team.members():
        words = "Assign", f"Assign to {member.label}", "Assigned", f"to {member.label}"
        found[f"assign:{member.id}"] = Action(*words, partial(_assign, member.email))
    for tag in triage.all_tags():
        found[f"tag:{tag.id}"] = Action(
            *("Tag", f"Tag as {tag.name}", "Tagged", f"as {tag.name}"),
            partial(lambda tag, thread, *_: triage.add_tag(thread, tag), tag),
        )
    for priority in reversed(Priority):
        found[f"priority:{priority}"] = Action(
            *("Priority", f"Set priority to {priority}", "Set the priority of", f"to {priority}"),
            partial(lambda level, thread, *_: triage.set_priority(thread, level), priority),
        )
    for preset, label in snoozing.PRESETS.items():
        when = f"({label[0].lower()}{label[1:]})"
        words = "Snooze", f"Snooze {when}", "Snoozed", when
        found[f"snooze:{preset}"] = Action(*words, partial(_snooze, snoozing.end_of(preset, zone)))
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
    """Close the thread, unless that needs the question which its own page would ask."""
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


def _snooze(until: datetime | None, thread: Thread, by: str, seen: int) -> None:
    snoozing.snooze(thread, by=by, until=until, seen=seen)


def _mark_as_spam(thread: Thread, by: str, seen: int) -> None:
    spam.mark(thread, by=by, seen=seen)


MARK_AS_SPAM = Action("", "Mark as spam", "Marked", "as spam", _mark_as_spam)
