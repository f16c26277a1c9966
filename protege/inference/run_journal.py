"""A run's journal, which stores its steps.

A new turn stays in memory until the run's next commit. That commit comes before any call with an
outside effect, so such a call is never made without a record. A call that only writes to Protege's
tables commits together with its turn, and the last turn commits together with the run's end.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime

from sqlalchemy import update

from protege import signals
from protege.base import state
from protege.base.text import clipped, one_line
from protege.core import auto_labels, run_states, staleness
from protege.db.base import Json
from protege.db.lease import Lease
from protege.db.statements import fast_insert, insert, set_committed
from protege.db.transactions import emit_after_commit, session, transaction
from protege.errors import ModelError, ModelUnavailable
from protege.inference import chat, choices, estimate, outcomes, preflight, prompt
from protege.inference.journal import Attempt, Journal, steps_from
from protege.models import Approval, ApprovalKind, ApprovalState, Attachment, Spending, Trace
from protege.models.article_use import ArticleUse, Excerpt
from protege.models.run import Ending, ModelUse, Run, RunState, Step, StepKind, StepState
from protege.providers import Turn, Usage

_HELD = "NOT sent yet: it is held for an operator, who may send it. Do not send it again."
_ALSO_PENDING = "An earlier one waits on this thread too. Approve both only if both are wanted."
_RESET_FAILURES = {"interruptions": 0, "failing_since": None}


@dataclass(frozen=True)
class Result:
    text: str
    shown: Attachment | None = None  # a file for a multimodal model to look at
    ends_run: bool = False  # unless another call of its turn fails
    shown_path: str | None = None  # set if the file to look at is inside `shown`


class Held(Exception):
    """Raised in place of making a call that an operator must approve."""

    def __init__(self, kind: ApprovalKind, reason: str, heading: Json | None) -> None:
        self.kind, self.reason, self.heading = kind, reason, heading


@dataclass(frozen=True)
class _UnsavedTurn:
    """A turn that is not stored yet. A turn that failed has no steps, and may have no trace."""

    steps: list[Step]
    uses: list[ModelUse]  # with those of the failed attempts before it
    trace: dict[str, object] | None

    @property
    def usage(self) -> Usage:
        return Usage(
            input_tokens=sum(use["input"] for use in self.uses),
            cached_tokens=sum(use["cached"] for use in self.uses),
            output_tokens=sum(use["output"] for use in self.uses),
        )


class RunJournal(Journal):
    def __init__(self, run: Run, lease: Lease) -> None:
        super().__init__(run, lease)
        self.briefed_by = run.resolvers  # stored with the run's next step
        self.excerpts: list[Excerpt] = []  # those in the prompt, stored with the next turn
        self._thread_id = run.thread_id
        self._unsaved: _UnsavedTurn | None = None
        self._started_id: int | None = None  # of the call that is being made
        self._call_began = 0.0

    @property
    def steps(self) -> list[Step]:
        return [*self.run.steps, *(self._unsaved.steps if self._unsaved else ())]

    def reason_to_halt(self) -> Ending | None:
        return preflight.reason_to_halt(self)

    def outcome(self) -> Ending:
        return outcomes.outcome_of(self)

    def show_text(self, turn: int, text: str) -> None:
        about = {"run_id": self.lease.id, "thread_id": self._thread_id}
        signals.emit(signals.text_streamed, signals.TextEvent(turn=turn, text=text, **about))

    def models_to_try(self) -> list[choices.Choice]:
        return choices.of_persona(self.run.persona)

    def add_turn(self, attempt: Attempt, turn: Turn) -> None:
        steps = steps_from(turn, attempt.duration_ms)
        model = one_line(str(turn.model or attempt.request.model), 200)
        steps[0].provider, steps[0].model = attempt.choice.provider.name, model
        steps[0].is_fallback = attempt.choice.is_fallback
        trace = _trace(attempt, model, turn.usage, chat.response_body(turn))
        self._keep(steps, _uses(attempt, model, turn.usage), trace)

    def add_failure(self, attempt: Attempt, error: Exception, streamed: str) -> None:
        """Count the tokens of the failed turn, and trace it if the provider refused it."""
        partial = error.partial_turn if isinstance(error, ModelError) else None
        partial = partial or (Turn(text=streamed) if streamed else None)
        is_refused = isinstance(error, ModelError) and not isinstance(error, ModelUnavailable)
        if partial or is_refused:
            usage = estimate.usage_of(attempt.request, partial) if partial else Usage()
            refusal = attempt.request.model, usage, {"error": str(error)}
            uses = _uses(attempt, attempt.request.model, usage)
            self._keep([], uses, _trace(attempt, *refusal) if is_refused else None)

    def _keep(
        self, steps: list[Step], uses: list[ModelUse], trace: dict[str, object] | None
    ) -> None:
        """Keep a turn for the next commit, and add the tokens of any failed attempt before it."""
        earlier = self._unsaved.uses if self._unsaved else []
        self._unsaved = _UnsavedTurn(steps, [*earlier, *uses], trace)

    def add_reminder(self, text: str) -> None:
        with self._counting_tokens():
            self._save_turn()
            self._add(Step(kind=StepKind.REMINDER, state=StepState.DONE, text=text))

    def withdraw_if_stale(self, call: Step) -> Ending | None:
        """Check an approved call again. Its thread then stays locked until the call has started."""
        if not call.decided_by or call.state is not StepState.PENDING:
            return None
        approval = next((one for one in Approval.of_run(self.run) if one.step_id == call.id), None)
        if approval is None or (stale := staleness.check(approval)) is None:
            return None
        approval.close(ApprovalState.STALE, note=stale.reason)
        return stale

    def commit_with_turn(self, call: Step, execute: Callable[[], Result]) -> None:
        """Make a call that only writes to Protege's tables, and commit it with its turn."""
        self._started_id, self._call_began = None, time.monotonic()
        with self._counting_tokens():
            result = execute()
            session().flush()  # if the tool's writes are refused, the turn is still in memory
            self._set_result(call, StepState.DONE, result)
            if not self._save_turn():
                self.lease.write(**_RESET_FAILURES)
            started = replace(self._event(call), state=StepState.STARTED, result="")
            emit_after_commit(signals.tool_started, started)
            emit_after_commit(signals.tool_finished, self._event(call))

    def commit_start(self, call: Step) -> None:
        """Commit that the call is about to be made, so that a crash cannot hide its effect."""
        with self._counting_tokens():
            call.state = StepState.STARTED
            self._save_turn()
            emit_after_commit(signals.tool_started, self._event(call))
        self._started_id, self._call_began = call.id, time.monotonic()

    def commit_result(self, result: Result) -> None:
        """Commit the result of the started call, together with the tool's own pending writes."""
        with transaction():
            self._record_result(self._started_call(), StepState.DONE, result)

    def roll_back_call(self, call: Step) -> None:
        """Roll back what a tool wrote before it raised, and commit the call as started."""
        session().rollback()
        if self._started_id is None:
            self.commit_start(call)

    def commit_error(self, text: str, traceback: str = "", is_invalid: bool = False) -> None:
        """Commit an error as the result. A call `is_invalid` if the model itself got it wrong."""
        with transaction():
            call = self._started_call()
            call.traceback = traceback or None
            if is_invalid:
                auto_labels.relabel_turn_of(call, is_invalid=True)
            self._record_result(call, StepState.ERROR, Result(f"Error: {text}"))

    def hold_call(self, held: Held) -> Ending | None:
        """Ask operators to approve the call. Return an ending if the run must wait for them.

        In that case the approval commits together with the run's ending. Otherwise an operator
        could decide while the run still counts as running.
        """
        self.lease.work(Run).thread.lock_for_update()
        call = self._started_call()
        approval = Approval(thread=self.run.thread, run=self.run, step=call, **vars(held))
        stale = staleness.check(approval)
        peers = [one for one in Approval.pending_on(self.run.thread) if one.step.tool == call.tool]
        if any(one.arguments == call.arguments and one.heading == held.heading for one in peers):
            self.commit_error("This is held already, for an operator.")
            return None
        if any(one.run is not self.run for one in peers):
            approval.reason += f" {_ALSO_PENDING}"
        if approval.holds_its_run:
            call.state = StepState.HELD
        session().add(approval)
        if stale:
            approval.close(ApprovalState.STALE, note=stale.reason)
        if approval.holds_its_run:
            return stale or Ending(RunState.HELD, held.reason)
        text = call.text if stale else f"{_HELD} {held.reason}"
        with transaction():
            self._record_result(call, StepState.ERROR if stale else StepState.DONE, Result(text))
        return None

    def end(self, ending: Ending, *, due_at: datetime | None = None) -> None:
        """Commit the run's new state together with its last turn, and give up the lease."""
        with self._counting_tokens():
            run = self.run = self.lease.work(Run)
            self._save_turn()
            if ending.state is RunState.FAILED and run.has_replied():
                ending = Ending(ending.state, f"{ending.reason} It had already replied.")
            run_states.release(run, ending, self.lease, due_at=due_at, resolvers=self.briefed_by)

    @contextmanager
    def _counting_tokens(self) -> Iterator[None]:
        """Open a transaction that ends by adding the unsaved turn's tokens to the budget.

        That comes last, because all of a persona's runs lock the same row.
        """
        usage = self._unsaved.usage if self._unsaved else None
        with transaction():
            yield
            if usage:
                Spending.add(self.run.persona_id, usage.input_tokens + usage.output_tokens)

    def _save_turn(self) -> bool:
        """Write the turn that is in memory, and return whether there was one."""
        turn, self._unsaved = self._unsaved, None
        if turn is None:
            return False
        run, usage = self.run, asdict(turn.usage)
        totals = {name: getattr(run, name) + tokens for name, tokens in usage.items()}
        progress = _RESET_FAILURES if turn.steps else {}
        uses = [*(run.usage or ()), *turn.uses]
        self.lease.write(resolvers=self.briefed_by, usage=uses, **totals, **progress)
        self._add(*turn.steps)
        if turn.steps:
            ArticleUse.record(run.id, self.excerpts)
            self.excerpts = []
        if turn.trace:
            step_id = turn.steps[0].id if turn.steps else None
            insert(Trace, run_id=run.id, step_id=step_id, **turn.trace)
        return True

    def _add(self, *steps: Step) -> None:
        set_committed(self.run, {"steps": [*self.run.steps, *steps]})
        for step in steps:
            step.run_id = self.run.id
            fast_insert(step)

    def _started_call(self) -> Step:
        """Return the started call, also if its tool has closed or replaced the session."""
        self.run = self.lease.work(Run)
        session().flush()  # the tool's writes come first, since they may be to the thread
        self.lease.write(**_RESET_FAILURES)
        return session().get_one(Step, self._started_id)

    def _set_result(self, call: Step, outcome: StepState, result: Result) -> None:
        call.state, call.text = outcome, clipped(result.text, prompt.MAX_TEXT)
        call.duration_ms = round((time.monotonic() - self._call_began) * 1000)
        call.ends_run = result.ends_run
        if result.shown:
            call.attachment, call.attachment_path = result.shown, result.shown_path

    def _record_result(self, call: Step, outcome: StepState, result: Result) -> None:
        self._set_result(call, outcome, result)
        if call.decided_by:
            auto_labels.relabel_turn_of(call)
        if call.decided_by and outcome is StepState.ERROR:
            approved = update(Approval).filter_by(step_id=call.id, state=ApprovalState.APPROVED)
            session().execute(approved.values(needs_person=True))
        emit_after_commit(signals.tool_finished, self._event(call))

    def _event(self, call: Step) -> signals.ToolEvent:
        return signals.ToolEvent(
            run_id=self.run.id,
            thread_id=self._thread_id,
            step_id=call.id,
            tool=call.tool,
            arguments=call.arguments,
            state=call.state,
            result=call.text,
        )


def _uses(attempt: Attempt, model: str, usage: Usage) -> list[ModelUse]:
    """Return the record of the attempt's tokens, or none if it used no tokens."""
    return [attempt.choice.record_of(usage, model=model)] if usage != Usage() else []


def _trace(
    attempt: Attempt, model: str, usage: Usage, response: chat.Body
) -> dict[str, object] | None:
    if not state.current().settings.tracing:
        return None
    return {
        "model": model,
        "settings": attempt.request.settings,
        "request": chat.request_body(attempt.request),
        "response": response,
        "duration_ms": attempt.duration_ms,
        **asdict(usage),
    }
