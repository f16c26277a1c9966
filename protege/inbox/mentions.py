"""Finds the members of the team whom a note mentions, as in @robin or @robin@shop.example."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from protege.base.text import clipped
from protege.core import assignees
from protege.inbox import team
from protege.models import AlertKind, Member, Thread

_HANDLE = r"\w(?:[\w.+'-]{0,62}\w)?(?:@[\w-]{1,63}(?:\.[\w-]{1,63}){0,20})?"
# A link is matched only so that an @ inside it is skipped.
_MENTION = re.compile(rf"(?:https?://|www\.)\S+|(?<![\w@])@(?P<handle>{_HANDLE})")
_MAX_PROBLEMS = 3
_MAX_SHOWN_LENGTH = 60


class Piece(NamedTuple):
    """A part of a note's text. If it is a mention, `member` is who it names."""

    text: str
    member: Member | None = None


def alert_mentioned(thread: Thread, text: str, *, by: str) -> None:
    """Alert each member whom the text mentions, in the caller's transaction."""
    if "@" in text:
        named = {piece.member.email for piece in split(text, team.members()) if piece.member}
        for email in sorted(named):
            assignees.alert(thread, AlertKind.MENTIONED, to=email, by=by)


def split(text: str, members: Sequence[Member]) -> list[Piece]:
    """Split a text into its mentions and the plain text between them."""
    pieces, done = [], 0
    for start, typed, matches in _find(text, members):
        if len(matches) == 1:
            pieces += [Piece(text[done:start]), Piece(typed, matches[0])]
            done = start + len(typed)
    return [*pieces, Piece(text[done:])]


def problems(text: str, members: Sequence[Member]) -> list[str]:
    """Return a sentence for each of the first few mentions that name nobody, or several people."""
    sentences: dict[str, str] = {}
    for _, typed, matches in _find(text, members):
        shown = clipped(typed, _MAX_SHOWN_LENGTH)
        if len(matches) > 1:
            choices = " or ".join(f"@{_full_handle(one)}" for one in matches[:_MAX_PROBLEMS])
            sentence = f"{shown} fits several people, so it alerted nobody. Write {choices}."
        elif not matches and typed[1].isalpha():  # "@5pm" is not meant as a mention
            sentence = f"{shown} is not on the team, so it alerted nobody."
        else:
            continue
        sentences.setdefault(typed.casefold(), sentence)
    return list(sentences.values())[:_MAX_PROBLEMS]


def handles(members: Sequence[Member]) -> list[tuple[str, Member]]:
    """Return each member who can be mentioned, with the simplest name that fits only them."""
    index, found = _index(members), []
    for member in members:
        usable = (one for one in _names(member) if re.fullmatch(_HANDLE, one))
        if handle := next((one for one in usable if index[one.casefold()] == [member]), None):
            found.append((handle, member))
    return found


def _find(text: str, members: Sequence[Member]) -> Iterator[tuple[int, str, list[Member]]]:
    """Yield where each mention starts, how it is written, and the members whom it fits."""
    index = _index(members)
    for match in _MENTION.finditer(text):
        if handle := match["handle"]:
            handle = handle.removesuffix("'s")
            yield match.start(), f"@{handle}", index.get(handle.casefold(), [])


def _index(members: Sequence[Member]) -> dict[str, list[Member]]:
    index: dict[str, list[Member]] = {}
    for member in members:
        for name in {one.casefold() for one in _names(member)}:
            index.setdefault(name, []).append(member)
    return index


def _names(member: Member) -> list[str]:
    """Return the member's first name, the part of their email before the @, and all of it."""
    full = _full_handle(member)
    return [*member.name.split()[:1], full.partition("@")[0], full]


def _full_handle(member: Member) -> str:
    return member.email.replace(" ", "")
