"""Checks each model that an active persona uses, with requests like those of a real run.

A model gets a first turn, then the results of its calls, and then files. Each of these stages is a
`Check` of its own, so that each has the whole timeout.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from protege.base.provider_config import DEFAULT
from protege.base.text import counted
from protege.cli.doctor import probes, refusals, warnings
from protege.cli.doctor.checks import Check, Findings, failure, ok, warning
from protege.cli.doctor.probes import Probe
from protege.cli.doctor.refusals import Refusal, setting
from protege.cli.doctor.work import active_personas
from protege.db.transactions import commit_and_release
from protege.errors import ModelError, ModelUnavailable, PromptTooLong
from protege.inference import choices, estimate
from protege.inference.choices import Choice
from protege.models import PersonaRecord
from protege.personas import model_choice
from protege.providers import ToolSpec, Turn
from protege.runs.kinds import Persona, toolset_of

_LEAST_SHARE_READ = 0.5  # of the estimate, which no tokenizer undercuts by this much
_MCP_WAIT_SECONDS = 10  # within the default timeout


def check() -> Findings:
    providers = choices.app_providers.get()
    if not providers:
        yield from warnings.model()
        return
    personas = active_personas() or [_any_persona_on(name) for name in providers]
    exams: dict[object, _Exam] = {}
    for persona in personas:
        for cause in model_choice.warnings(persona).values():
            remedy = "Edit the persona in the console, under Personas."
            yield failure(cause, remedy)
        for user, choice in _choices_of(persona):
            # A model may refuse only one persona's settings.
            key = choice.provider.name, choice.model, json.dumps(choice.settings, sort_keys=True)
            exams.setdefault(key, _Exam(choice)).add(user, choice, _tools_of(persona))
    commit_and_release()
    for exam in exams.values():
        yield exam.start()


def _any_persona_on(provider: str) -> PersonaRecord:
    name = "the default" if provider == DEFAULT else "no persona yet"
    return PersonaRecord(name=name, kind=Persona.__name__, provider=provider, model_settings={})


def _choices_of(persona: PersonaRecord) -> Iterator[tuple[str, Choice]]:
    with suppress(ModelError):  # its provider is missing, which has a finding of its own
        yield persona.name, choices.first(persona, persona.model)
    with suppress(ModelError):
        if fallback := choices.fallback(persona):
            yield f"{persona.name}'s fallback", fallback


def _tools_of(persona: PersonaRecord) -> list[ToolSpec]:
    """Return the tools that a run would get now. Other checks report a missing kind or server."""
    found = toolset_of(persona.kind).available(persona, wait=_MCP_WAIT_SECONDS)
    tools = [tool.offer() for tool in found.tools if tool.is_offered(persona)]
    return list({tool.name: tool for tool in [probes.PING, *tools]}.values())


@dataclass
class _Exam:
    """The check of one model with one set of settings, for all the personas that use it."""

    choice: Choice
    users: list[str] = field(default_factory=list)
    toolsets: list[Sequence[ToolSpec]] = field(default_factory=list)
    tokens: int = 0

    def add(self, user: str, choice: Choice, tools: Sequence[ToolSpec]) -> None:
        """Add a persona. Its tools need no request of their own if another has them all."""
        self.users.append(user)
        self.choice = replace(choice, sees=choice.sees or self.choice.sees)
        if not any(_includes(other, tools) for other in self.toolsets):
            self.toolsets = [*(one for one in self.toolsets if not _includes(tools, one)), tools]

    @property
    def about(self) -> str:
        provider = self.choice.provider
        through = "" if provider.is_built_in else f" through {type(provider.client).__name__}"
        model = model_choice.describe(provider.name, self.choice.model)
        return f"{model} ({', '.join(self.users)}){through}"

    def start(self) -> Check:
        provider = self.choice.provider
        # Only a long prompt shows Ollama's small context. Other servers are spared its cost.
        is_ollama = re.search("ollama|:11434", f"{provider.name} {provider.settings.base_url}")
        old_mail = [probes.LONG_MAIL] if is_ollama else []
        briefing = [probes.SYSTEM, *old_mail, *probes.HISTORY, probes.ASK]
        return self._then(self._first_turn(Probe(self.choice, briefing, tools=self.toolsets[0])))

    def _then(self, stage: Findings, *, asking: str = "") -> Check:
        """Start the next stage. An outage ends it, and so the whole exam."""
        url = setting(self.choice, "base_url")
        remedy = f"Check {url}, that this machine can reach it, and the provider's status."

        def look() -> Findings:
            try:
                yield from stage
            except ModelUnavailable as outage:
                yield failure(f"{self.about}: {asking}{outage}", remedy)

        return Check(look, remedy, about=self.about)

    def _send(self, probe: Probe) -> Turn | ModelError:
        try:
            turn = probe.send()
        except ModelUnavailable:
            raise
        except ModelError as error:
            return error
        self.tokens += turn.usage.input_tokens + turn.usage.output_tokens
        return turn

    def _first_turn(self, probe: Probe) -> Findings:
        turn = self._send(probe)
        if isinstance(turn, PromptTooLong):
            yield from self._too_long(probe, turn)
            return
        if isinstance(turn, ModelError):
            yield self._then(self._explain(refusals.of_first_turn, probe, turn))
            return
        sent, read = estimate.of_request(probe.request()), turn.usage.input_tokens
        if 0 < read < sent * _LEAST_SHARE_READ:
            cause = f"The server seems to have read only {read:,} of about {sent:,} tokens."
            yield warning(f"{self.about}: {cause}", self._context_remedy)
        if turn.is_truncated:
            remedy = "Raise max_completion_tokens in its settings, or the server's context length."
            yield failure(f"{self.about}: It ran out of tokens.", remedy)
        elif turn.calls:
            asking = "It called a tool, but did not answer the result. "
            yield self._then(self._second_turn(probe.after(turn)), asking=asking)
        else:
            cause = "It answered, but did not call the tool."
            yield warning(f"{self.about}: {cause}", refusals.NO_TOOLS)
            yield self._then(self._other_toolsets())

    def _too_long(self, probe: Probe, error: PromptTooLong) -> Findings:
        """Go on without the long mail, as a run would shorten it. With none, no run can fit."""
        size = estimate.of_request(probe.request())
        cause = f"{self.about}: A prompt of about {size:,} tokens is too long for it. {error}"
        if probes.LONG_MAIL not in probe.briefing:
            yield failure(cause, self._context_remedy)
            return
        yield warning(cause, self._context_remedy)
        briefing = [one for one in probe.briefing if one != probes.LONG_MAIL]
        yield self._then(self._first_turn(replace(probe, briefing=briefing)))

    @property
    def _context_remedy(self) -> str:
        return (
            "Raise the server's context length (OLLAMA_CONTEXT_LENGTH for Ollama) to 16,000 or "
            f"more, and set {setting(self.choice, 'context_window')} to the same number. "
            "Protege then shortens a prompt to fit that context_window."
        )

    def _second_turn(self, probe: Probe) -> Findings:
        if isinstance(error := self._send(probe), ModelError):
            yield self._then(self._explain(refusals.of_second_turn, probe, error))
            return
        tokens = counted(self.tokens, "token")
        yield ok(f"{self.about}: It called a tool and took the result, for {tokens}.")
        yield self._then(self._other_toolsets())

    def _other_toolsets(self, position: int = 1) -> Findings:
        if position < len(self.toolsets):
            probe = Probe(self.choice, [probes.SYSTEM, probes.ASK], tools=self.toolsets[position])
            if error := probe.refusal():
                yield from self._explain(refusals.of_first_turn, probe, error)
            yield self._then(self._other_toolsets(position + 1))
        elif self.choice.sees:
            yield self._then(self._files(), asking="It was shown an image and a PDF. ")

    def _files(self) -> Findings:
        probe = Probe(self.choice)
        files = {"images": probes.blank_image(), "PDFs": probes.blank_pdf()}
        if not probe.showing(*files.values()).refusal():
            return
        for name, file in files.items():
            if error := probe.showing(file).refusal():
                yield warning(
                    f"{self.about}: The server refused {name}. {error}",
                    "Runs go on with the text of each file. To spare them the refused request, "
                    f"set {setting(self.choice, 'multimodal')} to false.",
                )

    def _explain(
        self, narrow: Callable[[Probe, ModelError], Refusal], probe: Probe, error: ModelError
    ) -> Findings:
        found = narrow(probe, error)
        yield failure(
            f"{self.about}: The server refused {found.feature}. {found.error}", found.remedy
        )


def _includes(tools: Sequence[ToolSpec], others: Sequence[ToolSpec]) -> bool:
    return all(tool in tools for tool in others)
