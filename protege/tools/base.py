"""`Tool`, which lets a model call a function, and the two ways to make one."""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import update_wrapper
from typing import Annotated, Any, Generic, ParamSpec, Protocol, TypeVar, overload

import docstring_parser
from pydantic import StringConstraints

from protege.base import watch
from protege.context import Context
from protege.core import trust
from protege.errors import ConfigurationError, InvalidInput, ToolError
from protege.models import PersonaRecord, Run
from protege.providers import ToolSpec
from protege.tools.awaiting import awaited
from protege.tools.signature import SignatureParameters

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

ApprovalRule = bool | Callable[..., object]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]

VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Parameters(Protocol):
    """What a tool takes, and how its function receives it."""

    schema: dict[str, Any]

    def parse(self, arguments: str) -> dict[str, Any]:
        """Return the values in the model's JSON, or raise `InvalidCall`."""

    def call(self, context: Context, values: dict[str, Any]) -> object:
        """Call the tool's function with the values."""


class Tool(Generic[P, R]):
    """A function that a model can call. Calling the tool directly calls the plain function.

    Make one with `@tool` or `Tool.from_schema`.
    """

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str,
        description: str,
        parameters: Parameters,
        read_only: bool,
        idempotent: bool,
        verified_sender: bool | None,
        approval: ApprovalRule,
        timeout: float,
    ) -> None:
        update_wrapper(self, function)
        self._function, self._parameters = function, parameters
        self.name, self.description = name, description
        self.read_only, self.idempotent = read_only, idempotent or read_only
        self.verified_sender, self.approval = verified_sender, approval
        self.timeout = checked_timeout(timeout)
        self.server: str | None = None  # the name of the MCP server that it comes from
        self.needs_trusted_run = False  # if true, a call in any other run waits for approval
        self.update_spec: Callable[[ToolSpec], ToolSpec] | None = None  # adds choices that change
        # If this returns False, the tool is not offered.
        self.is_useful: Callable[[PersonaRecord, Run | None], bool] | None = None
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigurationError(
                "It is a generator, and a tool must return its result. Replace yield with return."
            )
        self.spec = ToolSpec(name=name, description=description, parameters=parameters.schema)
        self._approval_parameters = self._parameters_of(approval) if callable(approval) else []

    @staticmethod
    def from_schema(
        *,
        name: str,
        description: str,
        parameters: Mapping[str, Any],
        function: Callable[[Context, dict[str, Any]], T],
        read_only: bool = False,
        idempotent: bool = False,
        verified_sender: bool | None = None,
        approval: ApprovalRule = False,
        timeout: float = watch.DEFAULT_SECONDS,
    ) -> "Tool[[Context, dict[str, Any]], T]":
        """Make a tool whose `parameters` are a JSON Schema. The options are those of `@tool`.

        The function may be async. It gets the context, and a dict of the validated arguments.
        """
        from protege.tools.json_schema import SchemaParameters  # jsonschema is slow to import

        with _naming_the_tool(name):
            if not (isinstance(description, str) and description.strip()):
                raise ConfigurationError(
                    "It has no description. Give one that tells the model what it does."
                )
            return Tool(
                function,
                name=name,
                description=description.strip(),
                parameters=SchemaParameters(function, parameters),
                read_only=read_only,
                idempotent=idempotent,
                verified_sender=verified_sender,
                approval=approval,
                timeout=timeout,
            )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    @property
    def defaults(self) -> dict[str, Any]:
        """The default of each parameter, or None for one that has no default."""
        properties = self.spec.parameters["properties"].items()
        return {
            name: one.get("default") if isinstance(one, dict) else None for name, one in properties
        }

    def is_offered(self, persona: PersonaRecord, run: Run | None = None) -> bool:
        """Return whether the persona gets the tool now: in this run, or else in any."""
        return persona.may_call(self.name) and (not self.is_useful or self.is_useful(persona, run))

    def offer(self) -> ToolSpec:
        """Return the tool as a model should read it now."""
        return self.update_spec(self.spec) if self.update_spec else self.spec

    def validate_call(self, context: Context, arguments: str) -> dict[str, Any]:
        """Parse the model's JSON arguments. Raise `ToolError` if the call is invalid or refused."""
        if refusal := trust.reason_to_refuse_call(
            context.run, verified_sender=self.verified_sender
        ):
            raise ToolError(refusal)
        return self._parameters.parse(arguments.strip() or "{}")

    def reason_to_hold(self, context: Context, values: dict[str, Any]) -> str | None:
        if not callable(self.approval):
            return f"Every call of {self.name} needs approval." if self.approval else None
        known = self.defaults | values
        if "arguments" not in self.defaults:  # an extra argument must not pose as all of them
            known["arguments"] = values
        asked = {name: known[name] for name in self._approval_parameters}
        answer = awaited(self.approval(context, **asked))
        return (
            answer if isinstance(answer, str) else "This call needs approval." if answer else None
        )

    def apply(self, context: Context, values: dict[str, Any]) -> object:
        return awaited(self._parameters.call(context, values))

    def _parameters_of(self, rule: Callable[..., object]) -> list[str]:
        """Return the names of the arguments that an approval function takes after the context."""
        ours = list(self.defaults)
        parameters = list(inspect.signature(rule).parameters.values())
        names = [one.name for one in parameters[1:] if one.kind is not one.VAR_KEYWORD]
        if not parameters or not {*names} <= {*ours, "arguments"}:
            raise ConfigurationError(
                "Its approval function has the wrong parameters. It must take the context, then "
                "any of the tool's parameters by name, or `arguments` for a dict of them all."
            )
        if parameters[-1].kind is not inspect.Parameter.VAR_KEYWORD:
            return names
        return [*names, *(name for name in ours if name != parameters[0].name)]


def checked_timeout(timeout: float) -> float:
    if type(timeout) not in (int, float) or not 0 < timeout < math.inf:
        raise ConfigurationError("Its timeout is invalid. Give seconds above 0, such as 120.")
    return timeout


@contextmanager
def _naming_the_tool(name: str) -> Iterator[None]:
    """Check a new tool's name, and add it to any `ConfigurationError` that the block raises."""
    try:
        if not (isinstance(name, str) and VALID_NAME.fullmatch(name)):
            raise ConfigurationError(
                "Its name is invalid. Use up to 64 ASCII letters, digits, _ or -."
            )
        yield
    except ConfigurationError as error:
        raise ConfigurationError(f"{name} cannot be a tool. {error}") from error.__cause__


@contextmanager
def as_tool_error() -> Iterator[None]:
    """Turn `InvalidInput` into an error that the model reads."""
    try:
        yield
    except InvalidInput as error:
        raise ToolError(str(error)) from None


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    read_only: bool = False,
    idempotent: bool = False,
    verified_sender: bool | None = None,
    approval: ApprovalRule = False,
    timeout: float = watch.DEFAULT_SECONDS,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    read_only: bool = False,
    idempotent: bool = False,
    verified_sender: bool | None = None,
    approval: ApprovalRule = False,
    timeout: float = watch.DEFAULT_SECONDS,
) -> object:
    """Make a function a tool. Its signature and docstring are what the model reads.

    A parameter of type `Context` is filled in by Protege. The function may be `async def`.

    For an unverified sender, a call waits for an operator. Declare the tool `read_only` if it
    changes nothing, and it runs. With `verified_sender=True` the call is refused instead, and with
    `verified_sender=False` it runs for anyone.

    Declare the tool `idempotent` if an interrupted call may safely be made again;
    otherwise a person decides. `read_only` implies that.

    `approval=True` holds every call for an operator. A function holds those for which it returns
    something true, and a string is shown as the reason: `lambda context, amount: amount > 20`.

    A call that takes more than `timeout` seconds is abandoned, and can commit nothing more. An
    async call is also cancelled.
    """

    def make(function: Callable[P, R]) -> Tool[P, R]:
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        descriptions = {one.arg_name: one.description for one in docstring.params}
        with _naming_the_tool(function.__name__):
            if not (description := (docstring.description or "").strip()):
                raise ConfigurationError(
                    "It has no docstring. Add one that tells the model what it does."
                )
            return Tool(
                function,
                name=function.__name__,
                description=description,
                parameters=SignatureParameters(function, descriptions),
                read_only=read_only,
                idempotent=idempotent,
                verified_sender=verified_sender,
                approval=approval,
                timeout=timeout,
            )

    return make if function is None else make(function)
