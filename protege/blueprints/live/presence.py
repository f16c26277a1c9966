"""Who has each thread open, and who is typing. None of it is stored.

Each process knows its own sockets, and tells the others in a `Roster`. It repeats its roster every
few seconds, so the others can forget a process that has died.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from threading import Lock
from time import monotonic

from protege.base.text import one_line
from protege.blueprints.common.roles import Operator
from protege.blueprints.live.notice import Roster, Viewer

TYPING_SECONDS = 10  # a page repeats the event while its operator keeps typing
REPEAT_SECONDS = 5
FORGET_SECONDS = 20

# What someone can be typing. If their tabs differ, the earliest of these is shown.
_ACTIVITIES = ("reply", "draft", "tell", "note", "other", "")
_MAX_NAME_LENGTH = 60

People = list[dict[str, str]]  # each person's `name`, and what they are `typing`


@dataclass
class _Tab:
    thread: int
    operator: Operator
    typing: str = ""
    typed_at: float = 0
    shown: People | None = None

    def viewer(self) -> Viewer:
        name = one_line(self.operator.name or self.operator.email, _MAX_NAME_LENGTH)
        typing = self.typing if monotonic() - self.typed_at < TYPING_SECONDS else ""
        return Viewer(self.thread, self.operator.email.lower(), name, typing)


class Presence:
    def __init__(self, publish: Callable[[Roster], None]) -> None:
        self._publish = publish
        self._tabs: dict[str, _Tab] = {}  # by the socket's id
        self._elsewhere: dict[str, tuple[float, Roster]] = {}  # by process, with when it came
        self._published: list[Viewer] = []
        self._repeat_at = 0.0
        self._lock = Lock()

    def join(self, sid: str, thread: int, operator: Operator) -> None:
        with self._lock:
            self._tabs[sid] = _Tab(thread, operator)

    def leave(self, sid: str) -> None:
        with self._lock:
            self._tabs.pop(sid, None)

    def set_typing(self, sid: str, activity: object) -> bool:
        """Record what a socket says that it is typing, and return whether that is a change."""
        with self._lock:
            if not (tab := self._tabs.get(sid)) or activity not in _ACTIVITIES:
                return False
            before = tab.viewer()
            tab.typing, tab.typed_at = str(activity), monotonic()
            return tab.viewer() != before

    def hear(self, process: str, roster: Roster) -> None:
        """Take another process's roster in place of its last one."""
        with self._lock:
            self._elsewhere[process] = monotonic(), roster
            self._forget_the_silent()
            if roster.asks and self._published:
                self._publish(Roster(self._published))

    def ask(self) -> None:
        """Ask the other processes for their rosters, having just started to listen."""
        with self._lock:
            self._publish(Roster(self._published, asks=True))

    def announce(self) -> dict[str, People]:
        """Publish this process's roster if it is due. Return each socket's news, if it has any."""
        with self._lock:
            here = [tab.viewer() for tab in self._tabs.values()]
            if here != self._published or (here and monotonic() >= self._repeat_at):
                self._published, self._repeat_at = here, monotonic() + REPEAT_SECONDS
                self._publish(Roster(here))
            self._forget_the_silent()
            on_thread = defaultdict(list)
            for viewers in (here, *(roster.viewers for _, roster in self._elsewhere.values())):
                for viewer in viewers:
                    on_thread[viewer.thread].append(viewer)
            news = {}
            for (sid, tab), me in zip(self._tabs.items(), here, strict=True):
                others = _people(one for one in on_thread[me.thread] if one.email != me.email)
                if others != tab.shown:
                    news[sid] = tab.shown = others
            return news

    def _forget_the_silent(self) -> None:
        oldest = monotonic() - FORGET_SECONDS
        self._elsewhere = {key: one for key, one in self._elsewhere.items() if one[0] > oldest}


def _people(viewers: Iterable[Viewer]) -> People:
    """List each person once, starting with those who are typing."""
    people: dict[str, dict[str, str]] = {}
    known = (one for one in viewers if one.typing in _ACTIVITIES)
    for one in sorted(known, key=lambda one: (_ACTIVITIES.index(one.typing), one.email)):
        people.setdefault(one.email, {"name": one.name, "typing": one.typing})
    return list(people.values())
