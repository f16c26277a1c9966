"""Keep the sums of the summaries by day and by month, for every choice of filters.

A year can have 300,000 threads, and sorting them for a percentile takes too long for a page. From
these sums, any period needs at most 60 days and 12 months. Times are counted in rounded steps.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from itertools import product
from typing import Any, cast

from sqlalchemy import Insert, select

from protege.db.statements import Upsert, execute, table_of, upsert
from protege.models.cascade import among
from protege.models.report import ALL, Total

COUNTED = (
    *("threads", "resolved", "resolved_alone", "resolved_with_person", "unresolved"),
    *("handed_off", "reopened", "drafts_unedited", "drafts_edited", "drafts_rejected", "charged"),
)
TIMED = ("first_reply", "resolution")

Columns = Mapping[str, Any]  # of a summary
_Key = tuple[bool, date, int, int, int]

_KEY = ("is_month", "start", "persona_id", "operator_id", "tag_id")
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_STEPS = ((_MINUTE, 1), (2 * _HOUR, _MINUTE), (3 * _DAY, _HOUR))  # a limit, and the step up to it


def rounded_up(seconds: int) -> int:
    step = next((step for limit, step in _STEPS if seconds <= limit), _DAY)
    return -(-seconds // step) * step


def counts_of(summary: Columns) -> dict[str, int]:
    """Return what the summary adds to a total. A key is a name, or a group, a space and a name."""
    counts = {name: summary[name] for name in COUNTED if summary[name]}
    for name in TIMED:
        if summary[name] is not None:
            counts[f"{name} {rounded_up(summary[name])}"] = 1
    if summary["category"]:
        counts[f"category {summary['category']}"] = 1
    group = "customers" if summary["threads"] else "others"
    return counts | {f"{group} {key}": amount for key, amount in summary["usage"].items()}


def replace(old: Iterable[Columns], new: Iterable[Columns]) -> None:
    """Take the old summaries out of the totals, and add the new ones. Hold the reports' lock."""
    changes = _changes(old, new)
    if not changes:
        return
    days, months = ({key[1] for key in changes if key[0] is which} for which in (False, True))
    ids = [among(getattr(Total, _KEY[at]), {key[at] for key in changes}) for at in (2, 3, 4)]
    for is_month, starts in ((False, days), (True, months)):
        query = select(table_of(Total)).where(Total.is_month == is_month, Total.start.in_(starts))
        for row in execute(query.where(*ids)):
            if (change := changes.get(cast(_Key, row[:5]))) is not None:
                change.update(json.loads(row.counts))
    rows = [
        dict(zip(_KEY, key, strict=True), counts=json.dumps(+counts, separators=(",", ":")))
        for key, counts in changes.items()
    ]
    upsert(Total, _replacing, rows)


def _changes(old: Iterable[Columns], new: Iterable[Columns]) -> dict[_Key, Counter[str]]:
    alike: dict[tuple[date, int, int, str], Counter[str]] = defaultdict(Counter)
    for summaries, apply in ((old, Counter.subtract), (new, Counter.update)):
        for one in summaries:
            place = one["created_at"].date(), one["persona_id"], one["operator_id"], one["tags"]
            apply(alike[place], counts_of(one))
    changes: dict[_Key, Counter[str]] = defaultdict(Counter)
    for (day, persona_id, operator_id, tags), counts in alike.items():
        spans = (False, day), (True, day.replace(day=1))
        filters = (ALL, persona_id), (ALL, operator_id), (ALL, *map(int, tags.split()))
        for (is_month, start), (persona, operator, tag) in product(spans, product(*filters)):
            changes[is_month, start, persona, operator, tag].update(counts)
    return changes


def _replacing(insert: Upsert) -> Insert:
    return insert.on_conflict_do_update(
        index_elements=_KEY, set_={"counts": insert.excluded.counts}
    )
