"""Compares the arguments of two calls of one tool, without running any of the tool's code."""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from protege.models.rehearsal import Difference
from protege.providers import ToolSpec
from protege.tools import follow_up, hand_off, no_reply, send_email, tag_thread
from protege.tools.sending import as_list

Schema = Mapping[str, Any]

# Free text for people to read, which a model hardly ever writes the same way twice.
_FREE_TEXT_ARGUMENTS = {
    send_email.name: ("body", "subject", "own_note"),
    no_reply.name: ("reason",),
    hand_off.name: ("reason", "summary", "category"),  # only reports read the category
    follow_up.name: ("note",),
}
_LIST_ARGUMENTS = ("to", "cc", "attachments")


def compare(tool: str, before: str, after: str, spec: ToolSpec | None) -> Difference:
    """Return how two calls differ, ignoring key order, number formats and explicit defaults."""
    if before == after:
        return Difference.SAME
    old, new = (_values(tool, text, spec) for text in (before, after))
    if old is None or new is None:
        return Difference.CHANGED
    differing = {name for name in old | new if old.get(name, ...) != new.get(name, ...)}
    if not differing:
        return Difference.SAME
    is_wording = differing <= {*_FREE_TEXT_ARGUMENTS.get(tool, ())}
    return Difference.REWORDED if is_wording else Difference.CHANGED


def says_done(tool: str, arguments: str) -> bool:
    """Return whether the model said that it needs no turn after this call."""
    return tool == send_email.name and (_parsed(arguments) or {}).get("done") is True


def _values(tool: str, arguments: str, spec: ToolSpec | None) -> dict[str, Any] | None:
    if (values := _parsed(arguments)) is None:
        return None
    if tool == send_email.name:
        values.pop("done", None)  # it saves a turn, and changes no mail
        for name in values.keys() & _LIST_ARGUMENTS:
            values[name] = as_list(values[name])
    # The name is not enough, because a host's own tool may have it.
    is_tagging = spec and (spec.name, spec.description) == (tag_thread.name, tag_thread.description)
    if is_tagging and isinstance(values.get("tags"), list):
        values["tags"] = sorted(values["tags"], key=str)
    schema = spec.parameters if spec else {}
    try:
        return dict(_without_defaults(values, schema, schema.get("$defs", {})))
    except RecursionError:
        return None


def _parsed(arguments: str) -> dict[str, Any] | None:
    try:
        values = _loaded(arguments.strip() or "{}")
    except (ValueError, ArithmeticError, RecursionError):
        return None
    return values if isinstance(values, dict) else None


def _loaded(text: str) -> Any:
    def number(digits: str) -> tuple[Decimal]:
        return (Decimal(digits),)  # in a tuple, or else 1 would equal true

    return json.loads(text, parse_int=number, parse_float=number)


def _without_defaults(value: Any, schema: Schema, definitions: Mapping[str, Schema]) -> Any:
    forms = [one for one in schema.get("anyOf", ()) if one.get("type") != "null"]
    schema = forms[0] if len(forms) == 1 else schema
    schema = definitions.get(str(schema.get("$ref")).rpartition("/")[2], schema)
    if isinstance(value, list):
        return [_without_defaults(one, schema.get("items") or {}, definitions) for one in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, inner in value.items():
        about = schema.get("properties", {}).get(name, {})
        if "default" not in about or inner != _loaded(json.dumps(about["default"])):
            kept[name] = _without_defaults(inner, about, definitions)
    return kept
