"""The names of a report's figures, and how their values are written."""

from datetime import date
from decimal import ROUND_HALF_UP, Decimal

from protege.models.report import HandOffCategory
from protege.reports.prices import Cost
from protege.reports.reading import Scope

CATEGORIES: dict[str, str] = {
    HandOffCategory.ASKED_FOR_A_PERSON: "The customer asked for a person",
    HandOffCategory.NOT_ALLOWED: "The persona may not do it",
    HandOffCategory.MISSING_INFORMATION: "Information was missing",
    HandOffCategory.COMPLAINT: "A complaint",
    HandOffCategory.TOOL_FAILED: "A tool failed",
    HandOffCategory.OTHER: "Other, or not given",
}
FIGURES = {
    "threads": "Customer threads",
    "resolved": "Resolved",
    "resolved_alone": "Resolved with no person",
    "resolved_with_person": "Resolved with a person",
    "unresolved": "Not resolved",
    "handed_off": "Handed off",
    "reopened": "Reopened",
    "first_reply": "Time to first reply",
    "resolution": "Time to resolution",
    "drafts_unedited": "Drafts sent unedited",
    "drafts_edited": "Drafts edited",
    "drafts_rejected": "Drafts rejected",
    "charged": "Cost in all",
    **{key: f"Handed off: {text[0].lower()}{text[1:]}" for key, text in CATEGORIES.items()},
}

_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))
_SMALLEST = Decimal("0.0001")


def span(seconds: int | None) -> str:
    """Format a time in its two largest units, as in "1 h 5 min"."""
    if seconds is None:
        return "None"
    parts: list[str] = []
    for unit, size in _UNITS:
        count, seconds = divmod(seconds, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0 s"


def money(cost: Cost | None) -> str:
    """Format a cost. One that is partly unknown says so, and a tiny one never reads as nothing."""
    if cost is None:
        return "None"
    if cost.known is None:
        return "Unknown"
    if 0 < cost.known < _SMALLEST:
        amount = f"Under ${_SMALLEST}"
    else:
        places = _SMALLEST if 0 < cost.known < 1 else Decimal("0.01")
        amount = f"${cost.known.quantize(places, ROUND_HALF_UP):,}"
    return f"{amount} + unknown" if cost.unknown_models else amount


def share(part: int, whole: int) -> str:
    """Format a share. Only none reads as 0%, and only all as 100%."""
    if not whole:
        return ""
    percent = (200 * part + whole) // (2 * whole)
    if 0 < part < whole and percent in (0, 100):
        return "under 1%" if percent == 0 else "over 99%"
    return f"{percent}%"


def dates(scope: Scope) -> str:
    if scope.is_a_whole_month:
        return f"{scope.first:%B %Y}"
    return _day(scope.first) if scope.days == 1 else f"{_day(scope.first)} to {_day(scope.last)}"


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"
