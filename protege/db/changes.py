"""A flag that every write of a row sets, so that reports can find what has changed.

The flag is part of the INSERT or UPDATE itself. So it costs no statement, no writer can forget it,
and it becomes visible exactly when the change does, however late that commits.
"""

from sqlalchemy import Index, false, true
from sqlalchemy.orm import MappedColumn, mapped_column

from protege.db.indexes import where_true


def unreported_column(*, for_old_rows: bool = False) -> MappedColumn[bool]:
    existing = true() if for_old_rows else false()
    return mapped_column(default=True, onupdate=True, server_default=existing)


def unreported_index() -> Index:
    return where_true("is_unreported", "id")
