"""Reports: how threads ended, how long they took, what became of drafts, and what it all cost.

`loading` reads a thread's `facts`, `summarising` decides what it counts as, and `refreshing` stores
that. `totals` keeps the sums by day and month, from which `reading` makes any period's report.
"""

from protege.reports.refreshing import TICK_SECONDS, catch_up, tick

__all__ = ["TICK_SECONDS", "catch_up", "tick"]
