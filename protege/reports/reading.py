"""Read the figures of a period, and select the summaries behind any one of them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from operator import attrgetter

from sqlalchemy import ColumnElement, Select, bindparam, false, select

from protege.db.statements import execute
from protege.errors import InvalidInput
from protege.models.report import ALL, COUNTED, TIMED, HandOffCategory, Summary, Total
from protege.reports import prices, totals
from protege.reports.records import fetch, grouped
from protege.reports.totals import TotalValues

MAX_DAYS = 366
MAX_DAILY = 92  # a longer period is split into months
FILTERS = ("persona_id", "operator_id", "tag_id")

_DAY = timedelta(days=1)
_YEARS = range(1970, 9999)


@dataclass(frozen=True)
class Scope:
    """Which threads a report covers. Both days are in UTC, and are included."""

    first: date
    last: date
    persona_id: int = ALL
    operator_id: int = ALL
    tag_id: int = ALL

    def __post_init__(self) -> None:
        for field, day in (("from", self.first), ("to", self.last)):
            if day.year not in _YEARS:
                raise InvalidInput("That year is out of range. Check the date.", field=field)
        if self.days < 1:
            raise InvalidInput("The period ends before it starts. Choose a later day.", field="to")
        if self.days > MAX_DAYS:
            too_long = f"A report covers at most {MAX_DAYS} days. Choose a shorter period."
            raise InvalidInput(too_long, field="to")

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    def months(self) -> Iterator["Scope"]:
        """Yield the part of the period that falls in each month."""
        day = self.first
        while day <= self.last:
            following = (day.replace(day=1) + 32 * _DAY).replace(day=1)
            yield replace(self, first=day, last=min(following - _DAY, self.last))
            day = following

    def dates(self) -> list[date]:
        return [self.first + number * _DAY for number in range(self.days)]

    @property
    def is_a_whole_month(self) -> bool:
        return self.first.day == 1 == (self.last + _DAY).day and self.days <= 31


class Figures:
    """The figures of some threads."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self._groups: dict[str, dict[str, int]] = defaultdict(dict)
        self._counts = counts
        for key, amount in counts.items():
            group, _, name = key.partition(" ")
            self._groups[group][name] = amount

    def __bool__(self) -> bool:
        return bool(self._counts)

    def count(self, figure: str) -> int:
        """Return a count, the number of threads that have a time, or the hand-offs of a kind."""
        if figure in TIMED:
            return sum(self._groups[figure].values())
        return self._counts.get(figure) or self._groups["category"].get(figure, 0)

    def percentile(self, figure: str, percent: int) -> int | None:
        """Return the shortest time, in seconds, that this share of the threads kept within."""
        needed, seen = self.count(figure) * percent, 0
        for seconds, threads in sorted((int(s), n) for s, n in self._groups[figure].items()):
            seen += threads
            if seen * 100 >= needed:
                return seconds
        return None

    @property
    def drafts(self) -> int:
        return sum(self.count(f"drafts_{what}") for what in ("unedited", "edited", "rejected"))

    @cached_property
    def cost(self) -> prices.Cost:
        return prices.cost_of(Counter(self._groups["customers"]) + Counter(self._groups["others"]))

    @cached_property
    def cost_per_resolved(self) -> prices.Cost | None:
        resolved = self.count("resolved")
        return prices.cost_of(self._groups["customers"]).shared_by(resolved) if resolved else None


def total(scope: Scope) -> Figures:
    return _summed(_totals(scope))


def by_filter(scope: Scope, name: str) -> dict[Scope, Figures]:
    """Return the figures of each persona, operator or tag that has any. `name` is in `FILTERS`."""
    groups = grouped(_totals(scope, each=name), attrgetter(name))
    parts = {replace(scope, **{name: key}): _summed(groups[key]) for key in sorted(groups)}
    return {part: figures for part, figures in parts.items() if figures}


def by_period(scope: Scope) -> dict[Scope, Figures]:
    """Return the figures of each day, or of each month if the period is long, oldest first."""
    if scope.days > MAX_DAILY:
        months = grouped(_totals(scope), lambda one: one.start.replace(day=1))
        return {one: _summed(months.get(one.first.replace(day=1), ())) for one in scope.months()}
    days = grouped(_totals(scope, daily=True), lambda one: one.start)
    return {
        replace(scope, first=day, last=day): _summed(days.get(day, ())) for day in scope.dates()
    }


def days_with(scope: Scope, figure: str) -> list[date]:
    """Return the days that add to a figure, which is named as for `Figures.count`."""
    days = select(Total.start).where(Total.is_month == false(), Total.start.in_(scope.dates()))
    return list(execute(days.where(*_filters(scope), totals.has_any(figure))).scalars())


def summaries_of_a_day(scope: Scope, figure: str) -> Select[Summary]:
    """Select one day's summaries that add to a figure. Run it with `bounds_of(day)`."""
    where = [Summary.created_at >= bindparam("start"), Summary.created_at < bindparam("end")]
    if figure in COUNTED:
        where.append(getattr(Summary, figure) > 0)
    elif figure in TIMED:
        where.append(getattr(Summary, figure).is_not(None))
    else:
        where.append(Summary.category == HandOffCategory(figure))
    if scope.persona_id != ALL:
        where.append(Summary.persona_id == scope.persona_id)
    if scope.operator_id != ALL:
        where.append(Summary.operator_id == scope.operator_id)
    if scope.tag_id != ALL:
        where.append(Summary.has_tag(scope.tag_id))
    return select(Summary).where(*where)


def bounds_of(day: date) -> dict[str, datetime]:
    start = datetime.combine(day, time(), UTC)
    return {"start": start, "end": start + _DAY}


def _filters(scope: Scope, each: str = "") -> Iterator[ColumnElement[bool]]:
    """Match the totals of the scope's filters, or of every value of the filter `each`."""
    for name in FILTERS:
        column, chosen = getattr(Total, name), getattr(scope, name)
        yield column != ALL if name == each and chosen == ALL else column == chosen


def _totals(scope: Scope, *, each: str = "", daily: bool = False) -> list[TotalValues]:
    """Return the fewest totals that cover the scope, with a set for every value of `each`."""
    months = [one for one in scope.months() if one.is_a_whole_month and not daily]
    days = [day for one in scope.months() if one not in months for day in one.dates()]
    query = select(Total).where(*_filters(scope, each))
    spans = (False, days), (True, [one.first for one in months])
    parts = (query.where(Total.is_month == which, Total.start.in_(at)) for which, at in spans)
    return [one for part in parts for one in fetch(TotalValues, part)]


def _summed(stored: Iterable[TotalValues]) -> Figures:
    sums = Counter[str]()
    for one in stored:
        sums.update(json.loads(one.counts))
    return Figures(sums)
