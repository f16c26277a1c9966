"""What the live feed carries."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """Says that a thread changed, or that its run streamed more text.

    With no thread, anything may have changed. With a run and no text, the run has started or
    stopped, and its earlier text should be cleared.
    """

    thread: int | None = None
    run: int | None = None
    turn: int | None = None
    text: str | None = None


@dataclass(frozen=True)
class Viewer:
    """An operator's tab that has a thread open."""

    thread: int
    email: str
    name: str
    typing: str  # the kind of thing that they are typing, if any, and never its text


@dataclass(frozen=True)
class Roster:
    """All the viewers whose sockets one process holds."""

    viewers: list[Viewer]
    asks: bool = False  # it wants the other processes' rosters now
