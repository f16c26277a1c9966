"""Tells a dead worker's expired lease from one that nobody could renew.

While the database is down, or a slow tool holds SQLite's only write lock, every lease runs out.
So a worker takes over expired leases only once it has itself been able to write for a while.
"""

from time import monotonic

from protege.base.state import PerApp


class WriteHistory:
    """Tracks whether this process could write recently. If so, other processes could too."""

    def __init__(self, lease_seconds: float) -> None:
        self._span = lease_seconds / 2  # a live worker renews twice in this time
        self._first = self._last = monotonic()

    def record_write(self) -> None:
        """Record that this process has just been able to write."""
        if monotonic() - self._last > self._span:
            self._first = monotonic()
        self._last = monotonic()

    @property
    def is_steady(self) -> bool:
        return monotonic() - self._last <= self._span <= self._last - self._first


write_history: PerApp[WriteHistory | None] = PerApp(lambda: None)  # set when a worker starts
