"""Pairs a model's calls with those of a past run, and says how the two differ."""

from collections.abc import Collection, Sequence

from protege.base.text import one_line
from protege.models import Step, StepKind
from protege.models.rehearsal import Difference, Pair, RehearsalVerdict
from protege.providers import ToolCall, ToolSpec, Turn
from protege.rehearsal import matching
from protege.tools import send_email


class Comparison:
    def __init__(
        self, steps: Sequence[Step], tools: Sequence[ToolSpec], *, ignored: Collection[str]
    ) -> None:
        self._specs = {tool.name: tool for tool in tools}
        self._ignored = ignored  # the tools whose calls are not compared
        calls = (step for step in steps if step.kind is StepKind.CALL)
        self._recorded = [step for step in calls if step.tool not in ignored]
        self._text_before = [step.text for step in steps if step.kind is StepKind.TURN][-1]
        self._text_after = ""
        self._says_done = False  # the model's latest turn was to be its last
        self._paired: dict[int, Pair] = {}  # by the recorded call's index
        self._new: list[tuple[int, Pair]] = []  # each with the index of the call before it

    @property
    def has_diverged(self) -> bool:
        """Return whether the model has made a call that the run has no result for."""
        return bool(self._differences())

    def add(self, turn: Turn) -> dict[int, Step]:
        """Pair the turn's calls. Return the recorded call for each, by its index in the turn."""
        self._text_after = turn.text or self._text_after
        self._says_done = any(matching.says_done(one.name, one.arguments) for one in turn.calls)
        return self._pair(turn.calls)

    def verdict(self, reason: str) -> tuple[RehearsalVerdict, str]:
        """Return the verdict and its reason. `reason` is used if the model acts the same."""
        if differences := self._differences():
            first = differences[0]
            how = "which the run did not" if first.before is None else "with other arguments"
            reason = f"It calls {one_line(first.tool, 64)}, {how}. The case stopped there."
            return RehearsalVerdict.ACTS_DIFFERENTLY, reason
        if missing := self.missing_calls():
            tools = ", ".join(dict.fromkeys(self._recorded[index].tool for index in missing))
            return RehearsalVerdict.ACTS_DIFFERENTLY, f"It leaves out {one_line(tools, 200)}."
        if any(one.difference is Difference.REWORDED for one in self._paired.values()):
            return RehearsalVerdict.WORDED_DIFFERENTLY, reason
        return RehearsalVerdict.SAME, reason

    def missing_calls(self) -> list[int]:
        """Return the indexes of the recorded calls that the model has not made."""
        return [index for index in range(len(self._recorded)) if index not in self._paired]

    def pairs(self, *, has_failed: bool) -> list[Pair]:
        """Return every call of both sides, in the run's order."""
        would_go_on = has_failed or (self.has_diverged and not self._says_done)
        indexed = [*self._paired.items(), *self._new]
        for index in self.missing_calls():
            is_unknown = would_go_on and index > self._last_paired()
            difference = Difference.NOT_COMPARED if is_unknown else Difference.LEFT_OUT
            step = self._recorded[index]
            indexed.append((index, Pair(step.tool, step.arguments, None, difference)))
        pairs = [pair for _, pair in sorted(indexed, key=lambda one: one[0])]
        # Plain text reaches nobody, so it is shown only for a side that sent no mail.
        mails = [pair for pair in pairs if pair.tool == send_email.name]
        before = None if any(one.before for one in mails) else self._text_before or None
        after = None if any(one.after for one in mails) else self._text_after or None
        words = [Pair("", before, after, Difference.NOT_COMPARED)] if before or after else []
        return [*pairs, *words]

    def _pair(self, calls: Sequence[ToolCall]) -> dict[int, Step]:
        """Pair each call with the most similar unused recorded call, and return those."""
        found: dict[int, Step] = {}
        for wanted in (Difference.SAME, Difference.REWORDED, Difference.CHANGED):
            for number, call in enumerate(calls):
                if number not in found and (index := self._find(call, wanted)) is not None:
                    found[number] = step = self._recorded[index]
                    self._paired[index] = Pair(call.name, step.arguments, call.arguments, wanted)
        for number, call in enumerate(calls):
            if number not in found and call.name not in self._ignored:
                new = Pair(call.name, None, call.arguments, Difference.NEW)
                self._new.append((self._last_paired(), new))
        return found

    def _find(self, call: ToolCall, wanted: Difference) -> int | None:
        spec = self._specs.get(call.name)
        for index in self.missing_calls():
            step = self._recorded[index]
            if step.tool != call.name:
                continue
            if matching.compare(call.name, step.arguments, call.arguments, spec) is wanted:
                return index
        return None

    def _differences(self) -> list[Pair]:
        changed = (one for one in self._paired.values() if one.difference is Difference.CHANGED)
        return [*(pair for _, pair in self._new), *changed]

    def _last_paired(self) -> int:
        return max(self._paired, default=-1)
