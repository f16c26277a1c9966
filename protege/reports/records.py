"""Read rows as named tuples, which are typed like models and much quicker to load."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Select

from protege.db.statements import execute

K = TypeVar("K")
R = TypeVar("R", bound=NamedTuple)


def fetch(record: type[R], query: Select[*tuple[Any, ...]]) -> list[R]:
    """Run the query, and read only the columns that the record's fields name."""
    columns = (query.selected_columns[name] for name in record._fields)
    return list(map(record._make, execute(query.with_only_columns(*columns)).all()))


def grouped(records: Iterable[R], key: Callable[[R], K]) -> dict[K, list[R]]:
    """Group the records by a key, and keep their order within each group."""
    groups = defaultdict(list)
    for one in records:
        groups[key(one)].append(one)
    return dict(groups)
