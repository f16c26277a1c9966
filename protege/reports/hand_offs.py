"""Read why threads were handed off. The call's arguments outlast giving the thread back."""

import json
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select

from protege.db.statements import execute
from protege.models.cascade import among
from protege.models.report import HandOffCategory
from protege.models.run import Run, Step, StepState

_TOOL = "hand_off"


class HandOff(NamedTuple):
    category: HandOffCategory
    reason: str  # in the model's own words


def latest(thread_ids: Collection[int]) -> dict[int, HandOff]:
    """Return the latest hand-off of each thread that has had one, by the thread's id."""
    calls = (
        select(Run.thread_id, Step.arguments)
        .join(Step, Step.run_id == Run.id)
        .where(among(Run.thread_id, thread_ids), Step.tool == _TOOL, Step.state == StepState.DONE)
        .order_by(Step.id)
    )
    return {call.thread_id: _parse(call.arguments) for call in execute(calls)}


def _parse(arguments: str) -> HandOff:
    """Parse the arguments as the model wrote them, which may be in any shape."""
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        parsed = None
    given = parsed if isinstance(parsed, dict) else {}
    named = (one for one in HandOffCategory if one == given.get("category"))
    return HandOff(next(named, HandOffCategory.OTHER), str(given.get("reason", "")))
