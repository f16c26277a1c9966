"""What reports know about a thread. A field has the name and meaning of its model's column."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from protege.models import ApprovalKind, ApprovalState, DeliveryState, Direction, Origin, RunState
from protege.models.message import NoRunReason
from protege.models.run import ModelUse
from protege.reports.hand_offs import HandOff


class ThreadFacts(NamedTuple):
    id: int
    created_at: datetime
    persona_id: int
    opened_for: str | None  # the correspondent of its parent thread
    spam_at: datetime | None
    snoozed_at: datetime | None
    awaits_person: bool
    taken_at: datetime | None
    taken_by: str | None
    was_taken: bool
    last_taken_by: str | None


class TagFacts(NamedTuple):
    tag_id: int
    thread_id: int


class MessageFacts(NamedTuple):
    id: int
    thread_id: int
    created_at: datetime
    direction: Direction
    origin: Origin
    operator: str | None
    correspondent: str | None
    kept: NoRunReason | None
    is_open: bool
    answer_id: int | None
    sent_by_run_id: int | None
    has_reopened: bool


class DeliveryFacts(NamedTuple):
    message_id: int
    address: str
    state: DeliveryState
    sent_at: datetime
    origin: Origin  # of its message
    sent_by_run_id: int | None  # of its message


class RunFacts(NamedTuple):
    id: int
    thread_id: int
    created_at: datetime
    message_id: int
    state: RunState
    dismissed: bool
    merged_into_id: int | None
    has_handed_off: bool
    usage: list[ModelUse] | None
    input_tokens: int
    cached_tokens: int
    output_tokens: int

    @property
    def unrecorded_input(self) -> int:
        """The input tokens that `usage` lacks, because an earlier version stored only totals."""
        return self.input_tokens - sum(one["input"] for one in self.usage or ())


class TurnFacts(NamedTuple):
    run_id: int
    provider: str | None
    model: str | None


class ApprovalFacts(NamedTuple):
    id: int
    thread_id: int
    run_id: int
    kind: ApprovalKind
    state: ApprovalState
    decided_by: str | None
    decided_at: datetime | None
    edited_arguments: str | None
    needs_person: bool


class ProposalFacts(NamedTuple):
    id: int
    thread_id: int
    created_at: datetime
    usage: list[ModelUse] | None


@dataclass(frozen=True)
class Facts:
    """One thread and its rows, oldest first."""

    thread: ThreadFacts
    tags: Sequence[TagFacts]
    messages: Sequence[MessageFacts]
    runs: Sequence[RunFacts]
    approvals: Sequence[ApprovalFacts]
    proposals: Sequence[ProposalFacts]
    hand_off: HandOff | None  # the latest one
    # The rest cover the thread's whole batch, and answers that were sent on other threads.
    delivered: Mapping[int, Sequence[DeliveryFacts]]  # by the message's id
    turns: Mapping[int, Sequence[TurnFacts]]  # by the id of each run with unrecorded tokens
    runs_that_wrote: Collection[int]  # among those that ended with no reply
    approved_runs: Collection[int]  # among those that sent an answer
    staff: Collection[str]  # among the correspondents
