"""What an approval's card shows. Nothing is shortened, because the operator approves it all."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from typing import Any, NamedTuple

from flask import request
from sqlalchemy import select

from protege.blueprints.approvals import literals
from protege.db.transactions import session
from protege.errors import InvalidInput, ToolError
from protege.inbox import approvals
from protege.mail.outbound.reasoning import without_reasoning
from protege.mail.parsing.markdown import to_html
from protege.models import Approval, ApprovalState, Attachment, Run, Step
from protege.tools import Tool
from protege.tools.files import choose_file, files_readable_by

_BY_STEP = "protege.approvals"  # a key in the request's environ
_FILES = "protege.readable_files"  # another
_HREF = re.compile(r'<a [^>]*?href="([^"]*)"')
_MAX_ACTION_LENGTH = 70
# Invisible characters, and those that change the direction of text.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff"
    "\U000e0000-\U000e007f]"
)


class Row(NamedTuple):
    name: str
    value: str
    is_default: bool = False  # the model left it out


class Edit(NamedTuple):
    name: str
    proposed: str
    approved: str


class Proposal:
    def __init__(self, approval: Approval) -> None:
        self._approval, self._values = approval, literals.arguments(approval.arguments)
        self._tool: Tool[..., Any] | None = None
        with suppress(InvalidInput):
            self._tool = approvals.tool_of(approval)

    @property
    def action(self) -> str:
        """Return the words after "wants to": the tool's first sentence, if it is an imperative."""
        if self._approval.heading:
            return "send a mail"
        # An MCP server must not choose the words that ask an operator for approval.
        description = self._tool.description if self._tool and not self._tool.server else ""
        sentence = " ".join(re.split(r"[.!?:;](?:\s|$)|\n\n", description)[0].split())
        verb = sentence.partition(" ")[0]
        is_order = verb.istitle() and not re.fullmatch(r"An?|The|This|\w*[^su]s", verb)
        if is_order and len(sentence) <= _MAX_ACTION_LENGTH:
            return sentence[0].lower() + sentence[1:]
        return f"call {self._approval.step.tool}"

    @property
    def rows(self) -> list[Row]:
        rows = [Row(*pair) for name, value in self._values.items() for pair in _flat(name, value)]
        # Show defaults only while the call is pending, because they may change later.
        if self._tool and self._approval.state is ApprovalState.PENDING:
            for name, value in self._tool.defaults.items():
                if name not in self._values and value not in (None, "", [], {}):
                    default = literals.loads(json.dumps(value))
                    rows += (Row(*pair, is_default=True) for pair in _flat(name, default))
        return rows

    @property
    def text(self) -> str:
        """Return the mail's Markdown source, in which a link cannot hide its address."""
        return _visible(without_reasoning(str(self._values.get("body", ""))))

    @property
    def own_note(self) -> str:
        """Return the persona's note. Runs for the recipient read it, so it needs approval too."""
        return _visible(str(self._values.get("own_note") or ""))

    @property
    def has_invisible_text(self) -> bool:
        return bool(_INVISIBLE.search(without_reasoning(str(self._values.get("body", "")))))

    @property
    def links(self) -> list[str]:
        """Return where the mail's links lead, since a link's words can name another address."""
        html = to_html(without_reasoning(str(self._values.get("body", ""))))
        return list(dict.fromkeys(_visible(unescape(url)) for url in _HREF.findall(html)))

    @property
    def height(self) -> int:
        """Estimate the mail's height in pixels, for a frame that no script has measured."""
        lines = f"{self.text}\n\n{self._approval.run.persona.signature}".split("\n")
        return min(70 + 20 * sum(1 + len(line) // 80 for line in lines), 900)

    @property
    def files(self) -> dict[str, Attachment | None]:
        """Return the attachments by the model's name for each. They are None once decided."""
        given = self._values.get("attachments") or []
        names = map(str, given if isinstance(given, list) else [given])
        files: dict[str, Attachment | None] = dict.fromkeys(names)
        for name in files if self._approval.state is ApprovalState.PENDING else ():
            with suppress(ToolError):
                files[name] = choose_file(_readable_files(self._approval.run), name)
        return files

    @property
    def edits(self) -> list[Edit]:
        before, after = (
            dict(pair for name, value in values.items() for pair in _flat(name, value))
            for values in (literals.arguments(self._approval.step.arguments), self._values)
        )
        return [
            Edit(name, before.get(name, ""), after.get(name, ""))
            for name in before | after
            if before.get(name) != after.get(name)
        ]


def approval_of(step: Step, run: Run) -> Approval | None:
    """Return the step's approval. One query per request loads all of a thread's approvals."""
    known: dict[int, dict[int, Approval]] = request.environ.setdefault(_BY_STEP, {})
    if run.thread_id not in known:
        on_thread = session().scalars(select(Approval).filter_by(thread_id=run.thread_id))
        known[run.thread_id] = {approval.step_id: approval for approval in on_thread}
    return known[run.thread_id].get(step.id)


def _readable_files(run: Run) -> list[Attachment]:
    """Return the run's files. One query loads those of every draft that the page has loaded."""
    known: dict[int, list[Attachment]] = request.environ.setdefault(_FILES, {})
    if run.id not in known:
        loaded = [one for one in session().identity_map.values() if isinstance(one, Approval)]
        waiting = (one.run for one in loaded if one.state is ApprovalState.PENDING)
        known |= files_readable_by({run, *waiting})
    return known[run.id]


def _flat(name: str, value: object) -> Iterator[tuple[str, str]]:
    match value:
        case dict() if value:
            for key, inner in value.items():
                yield from _flat(f"{name}.{key}", inner)
        case list() if value:
            for place, inner in enumerate(value, start=1):
                yield from _flat(f"{name}.{place}", inner)
        case _:
            shown = value if value and isinstance(value, str) else literals.dumps(value)
            yield _visible(name), _visible(shown)


def _visible(text: str) -> str:
    return _INVISIBLE.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", text)
