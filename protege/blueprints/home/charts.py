"""Fourteen days of mail and outcomes, as stacked bars. Days are in UTC."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from itertools import count
from typing import NamedTuple

from protege.inbox.needs_you import days
from protege.models import Direction, Outcome, RunState


@dataclass(frozen=True)
class Series:
    name: str
    colour: str  # a class in the stylesheet
    values: Sequence[int]


class Block(NamedTuple):
    """One part of a day's bar. `top` and `height` are percentages of the plot's height."""

    series: Series
    top: float
    height: float


@dataclass(frozen=True)
class Chart:
    title: str
    days: Sequence[date]
    series: Sequence[Series]

    @property
    def peak(self) -> int:
        return max(map(sum, zip(*(one.values for one in self.series), strict=True)))

    @property
    def ceiling(self) -> int:
        """Return the top of the scale, which is a round and even number."""
        steps: Iterator[int] = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
        return next(step for step in steps if step >= self.peak)

    def bar(self, day: int) -> Iterator[Block]:
        top, ceiling = 100.0, self.ceiling
        for series in self.series:
            if value := series.values[day]:
                height = max(100 * value / ceiling, 2)  # one failure in a thousand still shows
                top -= height
                yield Block(series, round(top, 2), round(height, 2))


def fortnight() -> list[Chart]:
    counts = days.read()

    def series(name: str, colour: str, *states: StrEnum) -> Series:
        return Series(name, colour, [day.of(*states) for day in counts.values()])

    mail = [
        series("Inbound", "strong", Outcome.ACCEPTED),
        series("Outbound", "faint", Direction.OUTBOUND),
        series("Not accepted", "grey", Outcome.REFUSED, Outcome.DROPPED, Outcome.UNREADABLE),
    ]
    waiting = (RunState.UNANSWERED, RunState.WAITING, RunState.HELD)
    outcomes = [
        series("Replied", "strong", RunState.REPLIED),
        series("Done", "faint", RunState.DONE, RunState.NO_REPLY, RunState.HANDED_OFF),
        series("Stopped", "grey", RunState.STOPPED),
        series("Unanswered or waiting", "amber", *waiting),
        series("Failed", "red", RunState.FAILED),
    ]
    return [Chart("Mail", list(counts), mail), Chart("Outcomes of runs", list(counts), outcomes)]
