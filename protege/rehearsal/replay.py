"""A rehearsal's journal and tools. They answer a model's calls from a past run's steps."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from uuid import uuid4

from protege.base.text import storable
from protege.context import Context
from protege.db.lease import Lease
from protege.db.queues import local_worker
from protege.db.transactions import transaction
from protege.errors import ToolError
from protege.inference import choices, window
from protege.inference.journal import OUT_OF_TOKENS, Attempt, Journal, has_stopped, steps_from
from protege.models import Ending, Origin, RehearsalCase, RunState, Step, StepKind, StepState
from protege.providers import ModelRequest, ToolSpec, Turn
from protege.rehearsal import matching
from protege.rehearsal.comparison import Comparison
from protege.rehearsal.planning import live_mail_waits, searches_articles, tools_of
from protege.tools import hand_off, knowledge, no_reply, search_knowledge, send_email

_ANSWERING_TOOLS = (send_email.name, no_reply.name, hand_off.name)
_MODEL_STEPS = (StepKind.TURN, StepKind.CALL)
_RECORD_ENDS = "The run itself went no further than this."


class Replay(Journal):
    """Both the journal and the tools of a case. It stores only the turns, in order to resume."""

    def __init__(self, case: RehearsalCase, lease: Lease, *, is_briefed_anew: bool) -> None:
        super().__init__(case.run, lease)
        recorded = case.run.steps
        self.max_turns += len(recorded)  # an operator may have given the run more turns
        self._model, self._tools = case.rehearsal.model, tools_of(case.run.persona, case.run)
        self._is_briefed_anew = is_briefed_anew
        # These calls only read what Protege holds, so they are made afresh and are not compared.
        self._readers = {window.READER.name: self._read_left_out}
        if searches_articles(case.run.persona):
            self._readers[search_knowledge.name] = self._search_knowledge
        self.comparison = Comparison(recorded, self._tools, ignored=self._readers.keys())
        reminders = (step for step in recorded if step.kind in (StepKind.REMINDER, StepKind.RETRY))
        self._reminders = [step.text for step in reminders if step.text]
        self._was_cut_short = not has_stopped([one for one in recorded if one.kind in _MODEL_STEPS])
        self._stored = list(case.turns)
        self._steps: list[Step] = []
        self._recorded_calls: dict[Step, Step] = {}  # by the model's call

    @property
    def steps(self) -> list[Step]:
        return self._steps

    def models_to_try(self) -> list[choices.Choice]:
        return [choices.first(self.run.persona, self._model)]  # a fallback would spoil the trial

    def offered(self) -> Sequence[ToolSpec]:
        return self._tools

    def execute(self, call: Step) -> Ending | None:
        """Give the call the result that it had in the run."""
        if read := self._readers.get(call.tool):
            try:
                call.state, call.text = StepState.DONE, read(call.arguments)
            except ToolError as error:
                call.state, call.text = StepState.ERROR, f"Error: {error}"
            return None
        recorded = self._recorded_calls.pop(call)
        was, now = (matching.says_done(call.tool, one.arguments) for one in (recorded, call))
        call.id, call.state, call.text = recorded.id, recorded.state, recorded.text
        call.attachment_id = recorded.attachment_id
        call.attachment_path = recorded.attachment_path
        call.ends_run = recorded.ends_run if was == now else now
        return Ending(RunState.DONE, _RECORD_ENDS) if call.state.is_open else None

    def resume_turn(self) -> bool:
        if was_stored := bool(self._stored):
            self._append(self._stored.pop(0))
        return was_stored

    def add_turn(self, attempt: Attempt, turn: Turn) -> None:
        turn = _storable(turn, attempt.request)
        with transaction():
            case = self.lease.work(RehearsalCase)
            totals = {name: getattr(case, name) + n for name, n in asdict(turn.usage).items()}
            self.lease.write(
                turns=[*case.turns, turn],
                is_briefed_anew=self._is_briefed_anew,
                interruptions=0,
                failing_since=None,
                reason="",
                **totals,
            )
        self._append(turn)

    def add_reminder(self, text: str) -> None:
        self._steps.append(Step(kind=StepKind.REMINDER, text=text))

    def reason_to_halt(self) -> Ending | None:
        if self.comparison.has_diverged:
            return Ending(RunState.STOPPED)
        if self.open_calls():
            return None
        has_made_all = self.steps_of(StepKind.CALL) and not self.comparison.missing_calls()
        if self._was_cut_short and has_made_all:
            return Ending(RunState.DONE, _RECORD_ENDS)
        if not self._stored and (local_worker.get().stopping.is_set() or live_mail_waits()):
            return Ending(RunState.QUEUED)
        return None

    def outcome(self) -> Ending:
        if self._steps[-1].state is StepState.ERROR:
            return Ending(RunState.FAILED, OUT_OF_TOKENS)
        done = (call.tool for call in self.steps_of(StepKind.CALL) if call.state is StepState.DONE)
        has_answered = any(tool in _ANSWERING_TOOLS for tool in done)
        is_unanswered = self.run.message.origin is Origin.OUTSIDE and not has_answered
        return Ending(RunState.UNANSWERED if is_unanswered else RunState.DONE)

    def _read_left_out(self, arguments: str) -> str:
        return window.read(self.conversation(), arguments)

    def _search_knowledge(self, arguments: str) -> str:
        values = search_knowledge.validate_call(Context.of(self.run), arguments)
        return knowledge.search(self.run, values["query"])[0]

    def _append(self, turn: Turn) -> None:
        turn_step, *calls = steps_from(turn, 0)
        self._steps += [turn_step, *calls]
        self._recorded_calls = {calls[n]: step for n, step in self.comparison.add(turn).items()}
        if not (calls or turn.is_truncated) and self._reminders and self.comparison.missing_calls():
            self.add_reminder(self._reminders.pop(0))  # the run was told the same at this point


def _storable(turn: Turn, request: ModelRequest) -> Turn:
    """Return the turn with text that a database takes, and an id of its own for each call."""
    taken = {"", *(call.id for message in request.messages for call in message.calls)}
    calls = [
        replace(
            call,
            id=f"call_{uuid4().hex[:24]}" if call.id in taken else storable(call.id),
            name=storable(call.name),
            arguments=storable(call.arguments),
        )
        for call in turn.calls
    ]
    return replace(turn, text=storable(turn.text), calls=calls, response=None)
