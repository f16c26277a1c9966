"""Keep the sums of the summaries by day and by month, for every choice of filters.

A year can have 300,000 threads, and sorting them for a percentile takes too long for a page. From
these sums, any period needs at most 60 days and 12 months. Times are counted in rounded steps.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from itertools import product
from typing import NamedTuple

from sqlalchemy import ColumnElement, Insert, select

from protege.db.statements import Upsert, upsert
from protege.models.cascade import among
from protege.models.report import ALL, COUNTED, TIMED, Total
from protege.reports.records import fetch
from protege.reports.summarising import SummaryValues

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_STEPS = ((_MINUTE, 1), (2 * _HOUR, _MINUTE), (3 * _DAY, _HOUR))  # a limit, and the step up to it


class _Key(NamedTuple):
    """The primary key of a `Total`."""

    is_month: bool
    start: date
    persona_id: int
    operator_id: int
    tag_id: int


class TotalValues(NamedTuple):
    """The columns of a `Total`."""

    is_month: bool
    start: date
    persona_id: int
    operator_id: int
    tag_id: int
    counts: str

    @property
    def key(self) -> _Key:
        return _Key(self.is_month, self.start, self.persona_id, self.operator_id, self.tag_id)


def replace(old: Iterable[SummaryValues], new: Iterable[SummaryValues]) -> None:
    """Take the old summaries out of the totals, and add the new ones. Hold the reports' lock."""
    sums = _changes(old, new)
    for stored in _stored(sums):
        if stored.key in sums:
            sums[stored.key].update(json.loads(stored.counts))
    rows = [
        TotalValues(*key, counts=json.dumps(+counts, separators=(",", ":")))._asdict()
        for key, counts in sums.items()
    ]
    if rows:
        upsert(Total, _replacing, rows)


def has_any(figure: str) -> ColumnElement[bool]:
    """Match the totals in which a figure is not zero. This looks for a key from `_counts_of`."""
    if figure in TIMED:
        return Total.counts.contains(f'"{figure} ', autoescape=True)
    key = figure if figure in COUNTED else f"category {figure}"
    return Total.counts.contains(f'"{key}"', autoescape=True)


def _changes(
    old: Iterable[SummaryValues], new: Iterable[SummaryValues]
) -> dict[_Key, Counter[str]]:
    # Summaries that belong to the same totals are added up first, which saves most of the work.
    alike: dict[tuple[date, int, int, str], Counter[str]] = defaultdict(Counter)
    for summaries, apply in ((old, Counter.subtract), (new, Counter.update)):
        for one in summaries:
            place = one.created_at.date(), one.persona_id, one.operator_id, one.tags
            apply(alike[place], _counts_of(one))
    changes: dict[_Key, Counter[str]] = defaultdict(Counter)
    for place, counts in alike.items():
        for key in _keys(*place):
            changes[key].update(counts)
    return changes


def _keys(day: date, persona_id: int, operator_id: int, tags: str) -> Iterator[_Key]:
    """Yield the key of every total that such a summary counts in."""
    spans = (False, day), (True, day.replace(day=1))
    filters = product((ALL, persona_id), (ALL, operator_id), (ALL, *map(int, tags.split())))
    return (_Key(*span, *chosen) for span, chosen in product(spans, filters))


def _counts_of(summary: SummaryValues) -> dict[str, int]:
    """Return what the summary adds to a total. A key is a name, or a group, a space and a name."""
    counts = {name: count for name in COUNTED if (count := getattr(summary, name))}
    for name in TIMED:
        if (seconds := getattr(summary, name)) is not None:
            counts[f"{name} {_rounded_up(seconds)}"] = 1
    if summary.category:
        counts[f"category {summary.category}"] = 1
    group = "customers" if summary.threads else "others"
    return counts | {f"{group} {key}": amount for key, amount in summary.usage.items()}


def _rounded_up(seconds: int) -> int:
    step = next((step for limit, step in _STEPS if seconds <= limit), _DAY)
    return -(-seconds // step) * step


def _stored(keys: Collection[_Key]) -> Iterator[TotalValues]:
    """Yield the stored totals that have these keys, and some others that have the same values."""
    query = select(Total).where(
        among(Total.persona_id, {key.persona_id for key in keys}),
        among(Total.operator_id, {key.operator_id for key in keys}),
        among(Total.tag_id, {key.tag_id for key in keys}),
    )
    for is_month in (False, True):
        starts = {key.start for key in keys if key.is_month is is_month}
        in_span = Total.is_month == is_month, Total.start.in_(starts)
        yield from fetch(TotalValues, query.where(*in_span))


def _replacing(insert: Upsert) -> Insert:
    return insert.on_conflict_do_update(
        index_elements=_Key._fields, set_={"counts": insert.excluded.counts}
    )
