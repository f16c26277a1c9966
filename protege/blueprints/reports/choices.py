"""Read a report's period and filters from the URL, and write them back into links."""

from datetime import date, timedelta
from functools import cached_property
from typing import Any

from flask import request
from sqlalchemy import select

from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inbox import team
from protege.models import PersonaRecord, ReportedOperator, Tag, now
from protege.models.report import ALL, NONE
from protege.reports.reading import Scope

PERIODS = {"7": "Last 7 days", "30": "Last 30 days", "90": "Last 90 days", "365": "Last 365 days"}
DEFAULT_PERIOD = "30"
FILTERS = {"persona": "persona_id", "tag": "tag_id", "operator": "operator_id"}
BREAKDOWNS = (*FILTERS, "period")

_CUSTOM = "dates"
_NONE = "none"


def period() -> str:
    """Return the period's choice. Dates with no choice, as in a link, mean those dates."""
    if (chosen := request.args.get("period", "")) in PERIODS:
        return chosen
    return _CUSTOM if request.args.keys() & {"from", "to"} else DEFAULT_PERIOD


def breakdown() -> str:
    by = request.args.get("by", "")
    return by if by in BREAKDOWNS else BREAKDOWNS[0]


def scope() -> Scope:
    """Return what the URL asks for, or raise `InvalidInput`."""
    ids = {column: _id(name) for name, column in FILTERS.items()}
    if (chosen := period()) == _CUSTOM:
        return Scope(_date("from"), _date("to"), **ids)
    today = now().date()
    return Scope(today - timedelta(days=int(chosen) - 1), today, **ids)


def arguments(scope: Scope) -> dict[str, Any]:
    """Return the URL's arguments for the scope. They give dates, so a link keeps its meaning."""
    ids = {name: getattr(scope, column) for name, column in FILTERS.items()}
    chosen = {name: _as_value(one) for name, one in ids.items() if one != ALL}
    return {"from": scope.first.isoformat(), "to": scope.last.isoformat(), **chosen}


class Names:
    """The names of the personas, tags and operators, by filter and id."""

    @cached_property
    def _known(self) -> dict[str, dict[int, str]]:
        members = {member.email: member.label for member in team.members()}
        personas = session().execute(select(PersonaRecord.id, PersonaRecord.name))
        tags = session().execute(select(Tag.id, Tag.name))
        operators = session().execute(select(ReportedOperator.id, ReportedOperator.email))
        return {
            "persona": {row.id: row.name for row in personas},
            "tag": {row.id: row.name for row in tags} | {NONE: "No tag"},
            "operator": {row.id: members.get(row.email, row.email) for row in operators}
            | {NONE: "No operator"},
        }

    def of(self, name: str, row_id: int) -> str:
        return self._known[name].get(row_id, f"Deleted {name} {row_id}")

    def options(self, name: str) -> list[tuple[str, str]]:
        known = sorted(self._known[name].items(), key=lambda one: (one[0] < 0, one[1].casefold()))
        return [(_as_value(row_id), text) for row_id, text in known]

    def chosen(self, scope: Scope) -> list[str]:
        """Describe each filter that the scope has, as in "Tag: refund"."""
        ids = {name: getattr(scope, column) for name, column in FILTERS.items()}
        return [f"{name.title()}: {self.of(name, one)}" for name, one in ids.items() if one != ALL]


def _as_value(row_id: int) -> str:
    return _NONE if row_id == NONE else str(row_id)


def _id(name: str) -> int:
    text = request.args.get(name) or str(ALL)
    if text == _NONE:
        return NONE
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise InvalidInput(f"The link names no such {name}. Choose one from the list.", field=name)
    return int(text)


def _date(name: str) -> date:
    try:
        return date.fromisoformat(request.args.get(name, ""))
    except ValueError:
        raise InvalidInput("That is not a date. Write it as 2026-03-31.", field=name) from None
