"""Find one page of the threads behind a figure.

Few threads may match, and reading a year of summaries for them is slow. So the totals say which
days have any, and only as many of those days are read as it takes to fill the page.
"""

from datetime import date

from protege.blueprints.common import pagination
from protege.blueprints.common.pagination import Page
from protege.db.transactions import session
from protege.models import Summary
from protege.reports import reading
from protege.reports.reading import Scope

_KEYS = Summary.created_at, Summary.id


def page_behind(scope: Scope, figure: str) -> Page[Summary]:
    """Return the page that the URL asks for, newest first."""
    cursor = pagination.cursor(*_KEYS)
    cursor_day: date | None = cursor[0].date() if cursor else None
    of_a_day = reading.summaries_of_a_day(scope, figure)
    whole_day = pagination.in_order(of_a_day, _KEYS, None)
    rest_of_day = pagination.in_order(of_a_day, _KEYS, cursor)
    found: list[Summary] = []
    for day in _in_reading_order(reading.days_with(scope, figure), cursor_day):
        # On any other day, SQLite could take the cursor as its bound and read all the days between.
        query = rest_of_day if day == cursor_day else whole_day
        found += session().scalars(query, reading.bounds_of(day))
        if len(found) > pagination.PAGE_SIZE:
            break
    return pagination.as_page(found, lambda row: (row.created_at, row.id))


def _in_reading_order(days: list[date], cursor_day: date | None) -> list[date]:
    """Return the days from the cursor's onwards, in the direction in which the reader is paging."""
    if cursor_day and pagination.goes_to_newer():
        return sorted(day for day in days if day >= cursor_day)
    return sorted((day for day in days if day <= (cursor_day or date.max)), reverse=True)
