"""`Kit`, the entry point for a host's tests."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Self
from uuid import uuid4

from flask import Flask
from flask.globals import app_ctx

from protege import gateway, models
from protege.context import Context
from protege.core import triage
from protege.core.trust import Principal
from protege.db.transactions import session, transaction
from protege.errors import ConfigurationError, InvalidInput
from protege.inbox import approvals
from protege.mail.attachments import Given
from protege.models import Message, Responsibility, Run, Step
from protege.providers import PromptMessage
from protege.resolvers.base import AnyResolver, ResolverError, contribution, is_resolver
from protege.testing import database, reading, staging, starting
from protege.testing.isolation import is_current, isolated
from protege.testing.mcp import FakeLink, Fakes
from protege.testing.model import ScriptedModel, as_json
from protege.testing.results import Approval, Call, Mail, RunResult
from protege.testing.working import InlineWorker
from protege.testing.writing import Letter
from protege.tools import MCPServer, Tool
from protege.tools.mcp.server import app_fakes

_OPERATOR = "operator@example.com"
_STRANGER = "stranger@example.com"


class Kit:
    """Runs your personas in a test, with a scripted model and without sending mail.

    Use it as `with Kit(app) as kit:`. Each method that starts work commits the test's session, then
    runs everything that is due. An exception in a tool, a resolver or a hook is raised in the test.
    """

    def __init__(self, app: Flask) -> None:
        if not isinstance(app, Flask):
            raise ConfigurationError("Kit takes the Flask app. Call a factory: Kit(create_app())")
        self.model = ScriptedModel()
        self._app, self._worker = app, InlineWorker(app)
        self._open: ExitStack | None = None
        self._was_open = False
        self._fakes = Fakes()

    def __enter__(self) -> Self:
        if self._was_open:  # its model would take new runs for old ones with the same ids
            raise ConfigurationError("A kit opens once. Make a new one for each test.")
        with ExitStack() as stack:
            if not is_current(self._app):  # a fixture's own context may already have rows loaded
                stack.enter_context(self._app.app_context())
            context = app_ctx._get_current_object()  # type: ignore[attr-defined]
            stack.enter_context(isolated(self._app, self.model))
            app_fakes.set(self._app, self._fakes)
            self._before = stack.enter_context(database.prepared())
            stack.enter_context(self._worker.listening())
            self._context, self._open = context, stack.pop_all()
        self._was_open = True
        return self

    def __exit__(self, *error: Any) -> None:
        stack, self._open = self._open, None
        if stack:
            stack.__exit__(*error)

    @property
    def outbox(self) -> list[Mail]:
        """The mail that personas have sent during the test, oldest first."""
        with self._inside():
            return reading.outbox(Message.id > self._before.message)

    @property
    def calls(self) -> list[Call]:
        """The tool calls made during the test, oldest first."""
        with self._inside():
            return reading.calls(Step.id > self._before.step)

    @property
    def approvals(self) -> list[Approval]:
        """The calls and mails that are waiting for approval, oldest first."""
        with self._inside():
            return reading.approvals(models.Approval.run_id > self._before.run)

    def create_tags(self, *names: str) -> None:
        """Give the team these tags, so that a persona can choose them with `tag_thread`."""
        with self._inside(), transaction():
            triage.find_or_create_tags(",".join(names))

    def deliver(
        self,
        *,
        to: str | Sequence[str],
        sender: str,
        subject: str | None = None,
        body: str = "",
        cc: str | Sequence[str] = (),
        attachments: Sequence[Given] = (),
        verified: bool = False,
        forged: bool = False,
        in_reply_to: Mail | RunResult | str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> RunResult:
        """Deliver a mail to a persona, and return the result of its run.

        Raises `NoRun` if the gates refuse the mail, or keep it without a run.
        """
        with self._acting():
            mail_id, its_subject = starting.answered(in_reply_to)
            letter = Letter(
                to=to,
                sender=sender,
                subject=its_subject if subject is None else subject,
                body=body,
                cc=cc,
                attachments=attachments,
                verified=verified,
                forged=forged,
                in_reply_to=mail_id,
                headers=headers or {},
            )
            return self._finish(starting.by_mail(letter))

    def brief(
        self,
        *,
        to: str,
        subject: str = "",
        body: str,
        attachments: Sequence[Given] = (),
        trusted: bool = False,
        on_behalf_of: str | None = None,
        verified: bool = False,
        recipients: Sequence[str] | None = None,
    ) -> RunResult:
        """Give a persona a brief, as `gateway.message` does, and run it."""
        with self._acting():
            filed = gateway.message(
                to=to,
                subject=subject,
                body=body,
                attachments=attachments,
                trusted=trusted,
                on_behalf_of=on_behalf_of,
                verified=verified,
                recipients=recipients,
            )
            return self._finish(reading.rows(Run, Run.message_id == filed.id)[0].id)

    def run_responsibility(
        self, responsibility: Responsibility | str, *, to: str | None = None
    ) -> RunResult:
        """Run a responsibility now, given its row or its name.

        If several personas have one of that name, pass the persona's address as `to`.
        """
        with self._acting():
            return self._finish(starting.by_responsibility(responsibility, to))

    def run_follow_up(self, run: RunResult) -> RunResult:
        """Run the follow-up that is set on the run's thread, as if its time had come."""
        with self._acting():
            return self._finish(starting.by_follow_up(run))

    def drain(self) -> list[RunResult]:
        """Run what the app's own code has queued, and all that follows from it."""
        with self._acting():
            return [reading.run(run_id) for run_id in self._worker.drain()]

    def approve(
        self,
        approval: Approval | None = None,
        *,
        arguments: Mapping[str, object] | None = None,
        note: str = "",
        by: str = _OPERATOR,
    ) -> RunResult:
        """Approve a held call, and continue its run.

        `approval` may be left out if only one is waiting. Pass `arguments` to change some of the
        call's arguments.
        """
        with self._acting():
            approval = approval or self._only_approval()
            row = session().get_one(models.Approval, approval.id)
            edited = as_json({**approval.arguments, **arguments}) if arguments else None
            approvals.approve(row, by=by, arguments=edited, note=note)
            return self._finish(approval.run_id)

    def reject(
        self, approval: Approval | None = None, *, note: str = "", by: str = _OPERATOR
    ) -> RunResult:
        """Reject a held call, and continue its run. The model reads the `note`.

        `approval` may be left out if only one is waiting.
        """
        with self._acting():
            approval = approval or self._only_approval()
            row = session().get_one(models.Approval, approval.id)
            approvals.reject(row, by=by, note=note)
            return self._finish(approval.run_id)

    def context(
        self,
        *,
        to: str | None = None,
        sender: str | None = None,
        subject: str = "",
        body: str = "",
        attachments: Sequence[Given] = (),
        verified: bool = False,
        forged: bool = False,
        trusted: bool = False,
        on_behalf_of: str | None = None,
        approved_by: str | None = None,
    ) -> Context:
        """Return a `Context` for calling one tool or resolver directly.

        By default it is the context of an outside mail. With `trusted` or `on_behalf_of`, it is the
        context of a brief.
        """
        is_a_brief = trusted or on_behalf_of is not None
        if is_a_brief and (sender or forged):
            field = "trusted" if trusted else "on_behalf_of"
            remedy = f"Leave out `{field}`, or `sender` and `forged`."
            raise InvalidInput(f"Outside mail is never a brief. {remedy}", field=field)
        with self._acting():
            persona = staging.persona(to)
            letter = Letter(
                to=to or persona.address,
                sender=_STRANGER if sender is None else sender,
                subject=subject,
                body=body,
                attachments=attachments,
                verified=verified,
                forged=forged,
            )
            if is_a_brief:
                principal = Principal.of_brief(
                    trusted=trusted, on_behalf_of=on_behalf_of, verified=verified
                )
                run = staging.of_brief(letter, persona, principal)
            else:
                run = staging.of_mail(letter, persona)
            return replace(Context.of(run), idempotency_key=uuid4().hex, approved_by=approved_by)

    def resolve(self, resolver: AnyResolver, context: Context) -> list[PromptMessage]:
        """Return the messages that a resolver would add to the prompt."""
        if not is_resolver(resolver):
            remedy = "Give an instance of a Resolver, or a function of the context."
            raise InvalidInput(f"{resolver!r} is not a resolver. {remedy}", field="resolver")
        with self._inside():
            try:
                return contribution(resolver, context)
            except ResolverError as error:
                cause = error.__cause__ or error
            raise cause

    def fake_mcp(self, server: MCPServer, *tools: Tool[..., Any]) -> None:
        """Have these tools stand in for an MCP server's own. Name each as the server does."""
        for one in tools:
            if not isinstance(one, Tool):
                raise InvalidInput(f"{one!r} is not a tool. Put @tool above it.", field="tools")
        self._fakes.links[server] = FakeLink(_checked_server(server), tools)

    def allow_mcp(self, server: MCPServer) -> None:
        """Let this test connect to the real MCP server."""
        self._fakes.links[_checked_server(server)] = None

    def _finish(self, run_id: int) -> RunResult:
        self._worker.drain()
        return reading.run(run_id)

    def _only_approval(self) -> Approval:
        if len(waiting := self.approvals) == 1:
            return waiting[0]
        if not waiting:
            raise AssertionError("Nothing waits for approval. See the run's state and its calls.")
        raise AssertionError(f"{len(waiting)} calls wait for approval. Give one of kit.approvals.")

    @contextmanager
    def _inside(self) -> Iterator[None]:
        if self._open is None:
            raise ConfigurationError("The kit is not open. Use it inside `with Kit(app) as kit:`.")
        with nullcontext() if is_current(self._app) else self._context:
            yield

    @contextmanager
    def _acting(self) -> Iterator[None]:
        with self._inside():
            session().commit()
            try:
                yield
            except Exception:
                session().rollback()
                raise


def _checked_server(server: MCPServer) -> MCPServer:
    if not isinstance(server, MCPServer):
        remedy = "Give the object that the kind lists in its tools."
        raise InvalidInput(f"`server` is not an MCPServer. {remedy}", field="server")
    return server
