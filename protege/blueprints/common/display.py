"""Formats states, times, numbers and tools' JSON for pages."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from enum import Enum
from itertools import islice
from typing import Literal, NamedTuple

from protege.base.text import counted, storable
from protege.inbox.needs_you.health import MAX_COUNTED
from protege.models import ApprovalKind, ApprovalState, RunState, Verification, now
from protege.models.message import DeliveryState, NoRunReason, Origin
from protege.models.rehearsal import Difference, RehearsalVerdict
from protege.models.source import ImportOutcome
from protege.models.thread import Priority

# Amber ("wait") means that a person is needed, and red ("bad") that something failed.
Tone = Literal["", "ok", "wait", "bad"]

_MAX_FIELDS = 12
_MAX_VALUE_LENGTH = 400


class Label(NamedTuple):
    text: str
    tone: Tone = ""


# Keyed by class first, because members of two StrEnums are equal if their values are.
_LABELS: dict[type[Enum], dict[Enum, Label]] = {
    RunState: {
        RunState.RUNNING: Label("Working", "ok"),
        RunState.WAITING: Label("Waiting for you", "wait"),
        RunState.HELD: Label("Needs approval", "wait"),
        RunState.HANDED_OFF: Label("Handed off", "wait"),
        RunState.REPLIED: Label("Replied", "ok"),
        RunState.NO_REPLY: Label("No reply needed"),
        RunState.DONE: Label("Done", "ok"),
        RunState.UNANSWERED: Label("Unanswered", "wait"),
        RunState.FAILED: Label("Failed", "bad"),
    },
    DeliveryState: {
        DeliveryState.PENDING: Label("Sending"),
        DeliveryState.RETRYING: Label("Delayed"),
        DeliveryState.SENT: Label("Sent", "ok"),
        DeliveryState.FAILED: Label("Not delivered", "bad"),
        DeliveryState.NOT_SENT: Label("Not sent", "wait"),
    },
    Verification: {
        Verification.VERIFIED: Label("Verified", "ok"),
        Verification.FAILED: Label("Failed verification", "bad"),
    },
    NoRunReason: {
        NoRunReason.AUTO_REPLY: Label("Auto-reply"),
        NoRunReason.LIST: Label("List mail"),
        NoRunReason.SPAM: Label("Spam"),
        NoRunReason.ON_SPAM_THREAD: Label("Spam"),
        NoRunReason.NO_REPLY_ADDRESS: Label("No-reply address"),
        NoRunReason.FAILED_DMARC: Label("Failed DMARC", "bad"),
        NoRunReason.TOO_MANY: Label("Over the hourly limit"),
        NoRunReason.TAKEN_OVER: Label("Left to a person"),
    },
    Priority: {
        Priority.LOW: Label("Low priority"),
        Priority.HIGH: Label("High priority", "wait"),
        Priority.URGENT: Label("Urgent", "bad"),
    },
    ImportOutcome: {
        ImportOutcome.COMPLETE: Label("Imported", "ok"),
        ImportOutcome.PARTIAL: Label("Partly imported", "wait"),
        ImportOutcome.FAILED: Label("Failed", "bad"),
    },
    Origin: {Origin.FOLLOW_UP: Label("Follow-up")},
    RehearsalVerdict: {
        RehearsalVerdict.ACTS_DIFFERENTLY: Label("Acts differently", "wait"),
        RehearsalVerdict.FAILED: Label("Failed", "bad"),
        RehearsalVerdict.SAME: Label("Same", "ok"),
    },
    Difference: {
        Difference.CHANGED: Label("Other arguments", "wait"),
        Difference.NEW: Label("New call", "wait"),
        Difference.LEFT_OUT: Label("Left out", "wait"),
    },
    ApprovalState: {
        ApprovalState.PENDING: Label("Waiting for you", "wait"),
        ApprovalState.APPROVED: Label("Approved", "ok"),
        ApprovalState.STALE: Label("Out of date"),
    },
    ApprovalKind: {
        ApprovalKind.CALL: Label("Needs approval", "wait"),
        ApprovalKind.DRAFT: Label("Draft", "wait"),
        ApprovalKind.RECIPIENT: Label("Held mail", "wait"),
    },
}


def label(state: Enum) -> Label:
    """Return a state's text and colour. An unlisted state gets its own name, in grey."""
    plain = Label(state.name.replace("_", " ").capitalize())
    return _LABELS.get(type(state), {}).get(state, plain)


def relative(time: datetime) -> str:
    """Format a time such as "5 min ago". static/console.js updates it by the same rules."""
    seconds = (now() - time).total_seconds()
    if abs(seconds) >= timedelta(days=7).total_seconds():
        return f"{time.day} {time:%b %Y}"
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if count := int(abs(seconds) // size):
            return f"{count} {unit} ago" if seconds > 0 else f"in {count} {unit}"
    return "just now" if seconds >= 0 else "in a moment"


def duration(span: timedelta | int) -> str:
    """Format a timedelta, or a number of milliseconds."""
    ms = round(span.total_seconds() * 1000) if isinstance(span, timedelta) else span
    if ms < 1000:
        return f"{ms} ms"
    if ms < 60_000:
        return f"{ms / 1000:.1f} s"
    minutes, seconds = divmod(ms // 1000, 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def short(number: int) -> str:
    """Abbreviate a number, as in 212k or 1.4M. It is never rounded up."""
    for unit, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if number >= size:
            whole, tenth = divmod(number * 10 // size, 10)
            return f"{whole}.{tenth}{unit}" if tenth and whole < 10 else f"{whole}{unit}"
    return str(number)


def bounded(number: int, noun: str = "") -> str:
    """Format a count that was capped at `MAX_COUNTED`, with a plus sign if it hit the cap."""
    if number < MAX_COUNTED:
        return counted(number, noun) if noun else str(number)
    return f"{MAX_COUNTED:,}+ {noun}s" if noun else f"{MAX_COUNTED:,}+"


def fields(text: str) -> list[tuple[str, str]]:
    """Turn JSON into names and values that fit a card. Other text becomes one unnamed value."""
    try:
        rows = list(islice(named_values(text), _MAX_FIELDS + 1))
    except (ValueError, RecursionError):
        rows = [("", text)]
    if len(rows) > _MAX_FIELDS:
        rows[-1] = ("", "…")
    return [(_cut(name), _cut(value)) for name, value in rows if name or value]


def named_values(text: str) -> Iterator[tuple[str, str]]:
    """Return the values in JSON by their paths. Numbers stay as written: 24.00 is a price."""
    return flatten("", json.loads(text, parse_float=str, parse_int=str, parse_constant=str))


def flatten(name: str, value: object) -> Iterator[tuple[str, str]]:
    match value:
        case dict() if value or not name:
            for key, inner in value.items():
                yield from flatten(f"{name}.{key}" if name else key, inner)
        case list() if value and all(isinstance(inner, str) for inner in value):
            yield name, ", ".join(value)
        case list() if value:
            for place, inner in enumerate(value, start=1):
                yield from flatten(f"{name}.{place}" if name else str(place), inner)
        case _:
            yield name, value if isinstance(value, str) else json.dumps(value)


def _cut(text: str) -> str:
    return storable(text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "…")
