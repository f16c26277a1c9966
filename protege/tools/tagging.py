"""`tag_thread`: the persona sorts a thread with the team's tags, and sets its priority."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from protege.base.text import one_line
from protege.context import Context
from protege.core import triage
from protege.errors import ToolError
from protege.models import Priority
from protege.providers import ToolSpec
from protege.tools.base import as_tool_error, tool


@tool(idempotent=True, verified_sender=False)
def tag_thread(
    context: Context,
    tags: Annotated[list[str], Field(max_length=triage.MAX_TAGS_ON_A_THREAD)] | None = None,
    priority: Literal["low", "normal", "high", "urgent"] | None = None,
) -> str:
    """Add tags to this thread, or set its priority. Only your team sees them."""
    if not (tags or priority):
        raise ToolError("Nothing was changed. Give tags, a priority or both.")
    thread, results = context.thread, []
    thread.lock_for_update()
    if tags:
        with as_tool_error():
            names = triage.parse_names(",".join(tags))
            found = triage.find_tags(names)
            if unknown := sorted({*names} - {tag.name for tag in found}):
                known = ", ".join(tag.name for tag in triage.all_tags()) or "none"
                raise ToolError(
                    f"Nothing was changed, because there is no tag “{one_line(unknown[0])}”. "
                    f"Only people can create tags. The team's tags are: {known}."
                )
            for tag in found:
                triage.add_tag(thread, tag)
        results.append(f"The thread is tagged {', '.join(names)}.")
    if priority:
        triage.suggest_priority(thread, Priority(priority))
        why = "" if thread.priority == priority else " A person set that, so you cannot change it."
        results.append(f"Its priority is {thread.priority}.{why}")
    return " ".join(results)


def _list_the_teams_tags(spec: ToolSpec) -> ToolSpec:
    """Offer the team's tags as the only choices. If it has none, offer only the priority."""
    properties = {"priority": {"type": "string", "enum": [one.value for one in Priority]}}
    names = triage.tag_names.get()
    tags = {"tags": {"type": "array", "items": {"type": "string", "enum": names}}} if names else {}
    return replace(spec, parameters={**spec.parameters, "properties": {**tags, **properties}})


tag_thread.update_spec = _list_the_teams_tags
