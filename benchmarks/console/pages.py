"""List what is timed: every page with each of its filters, and the workers' periodic chores."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import urlencode

from flask.testing import FlaskClient
from sqlalchemy import func, select, update

from benchmarks.console import year
from benchmarks.console.rows import MODELS, OPERATORS
from protege import models, privacy, reports, traces
from protege.base import state
from protege.db.lease import count_due
from protege.db.transactions import session
from protege.inbox import alerts, needs_you
from protege.inbox.needs_you import days
from protege.inbox.views import View
from protege.models.trace import app_labellers
from protege.runs import follow_ups, scheduler
from protege.runs.queue import MAY_START

_NOT_PAGES = {"protege.health_of_workers", "protege.socket", "protege.static", "protege.sign_in"}
_NOT_PAGES |= {"protege.thread_panel"}  # it would time the host's function
_ROWS = {"persona": models.PersonaRecord, "group": models.Gap}  # others are named like the argument
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SEARCHES = {
    "a rare word": "scp101",
    "no match": "xyzzy",
    "a word in nearly every row": year.COMMON_WORD,
    "an address": year.customer(7),
}
# Single filters are read from the page. Each of these pairs a common value with a rare one.
_TRACE_FILTERS: list[dict[str, object]] = [
    {"label": "good", "source": "person"},
    {"label": "neutral", "source": "automatic"},
    {"label": "unlabelled", "edited": "yes"},
    {"label": "good", "edited": "yes"},
    {"source": "automatic", "edited": "yes"},
    {"label": "bad", "persona": 1},
    {"label": "neutral", "model": MODELS[1]},
]
_REPORTS: list[dict[str, object]] = [
    *({"by": by} for by in ("persona", "tag", "operator", "period")),
    {"by": "tag", "persona": 1, "operator": "none"},
    {"by": "operator", "persona": 1, "tag": 1},
]
# The last ones match few threads, which are spread over the whole year.
_BEHIND_REPORTS: list[dict[str, object]] = [
    {"figure": "resolved_alone"},
    {"figure": "handed_off", "operator": 1, "persona": 4},
    {"figure": "threads", "persona": year.QUIET_PERSONA},
    {"figure": "drafts_unedited", "tag": 2, "persona": 4, "operator": 1},
]
# Each view is timed alone, and with each of these.
_THREAD_FILTERS: list[dict[str, object]] = [
    {"persona": 1},
    {"persona": year.QUIET_PERSONA},
    {"tag": 1},
    {"tag": 3},
    {"priority": "urgent"},
    {"assignee": OPERATORS[1]},
    {"persona": 1, "tag": 2, "priority": "high"},
    {"persona": 4, "tag": 1, "priority": "normal", "assignee": OPERATORS[0]},
]


class Kind(Enum):
    PAGE = auto()
    SEARCH = auto()
    CHORE = auto()


class Page(NamedTuple):
    name: str  # the same at every size
    url: str
    kind: Kind = Kind.PAGE


def every_page(client: FlaskClient) -> Iterator[Page]:
    routes = state.app().url_map.bind("localhost")
    for rule in routes.map.iter_rules():
        is_ours = rule.endpoint.startswith("protege.") and rule.endpoint not in _NOT_PAGES
        if is_ours and "GET" in rule.methods:
            name = rule.endpoint.removeprefix("protege.")
            url = routes.build(rule.endpoint, {one: _example(one) for one in rule.arguments})
            yield Page(name, url)
            if not rule.arguments:
                yield from _filtered(name, url, client.get(url).text)
    for name, endpoint, values in _others():
        yield Page(name, routes.build(f"protege.{endpoint}", values))
    for view in View:
        for words, text in _SEARCHES.items():
            url = routes.build("protege.threads", {"view": view.value, "q": text})
            yield Page(f"threads, view={view}, {words}", url, Kind.SEARCH)
    lookup = routes.build("protege.personal_data", {"address": year.customer(7)})
    yield Page("personal_data, an address", lookup, Kind.SEARCH)
    yield Page("personal_data, the full search", f"{lookup}&full=yes", Kind.SEARCH)


def chores() -> dict[str, Callable[[], object]]:
    return {
        "Due runs, each second": lambda: count_due(models.Run, MAY_START, limit=16),
        "Due mail, each second": lambda: count_due(models.OutboxEntry, limit=8),
        "Responsibilities, each second": scheduler.tick,
        "Follow-ups, each second": follow_ups.tick,
        "Labellers with nothing to label, every 2 seconds": _look_for_turns_to_label,
        "Alerts, each minute": alerts.tick,
        "The charts' counts, each minute": _count_days,
        "Reports with nothing to count, every 30 seconds": reports.tick,
        "Pruning with nothing to delete, each hour": privacy.prune,
    }


def _look_for_turns_to_label() -> None:
    """Register a labeller first, because the chore does nothing without one."""
    app_labellers.get()[:] = [lambda turn: None]
    traces.tick()


def _count_days() -> None:
    """Make the stored counts look old first, or the chore would have nothing to do."""
    session().execute(update(models.DailyCount).values(counted_at=_EPOCH))
    session().commit()
    days.tick()


def _example(argument: str) -> int:
    """Return the id of a typical row whose page has something to show."""
    noun = argument.removesuffix("_id")
    table = _ROWS.get(noun) or getattr(models, noun.title().replace("_", ""))
    if table is models.Approval:
        return session().scalar(select(func.max(table.id)).filter_by(state="pending"))
    if table is models.Thread:
        return year.LONG_THREAD + 1
    return session().scalar(select(func.min(table.id)))


def _filtered(name: str, url: str, html: str) -> Iterator[Page]:
    filters = _Filters()
    filters.feed(html)
    if name == "new_thread":  # its filters are those of the list beside it
        return
    for choice in filters.choices:
        if choice == ("period", "dates"):  # it is refused without the dates themselves
            continue
        yield Page(f"{name}, {'='.join(choice)}", f"{url}?{urlencode([choice])}")
    for words, text in _SEARCHES.items() if filters.has_search else ():
        yield Page(f"{name}, {words}", f"{url}?{urlencode({'q': text})}", Kind.SEARCH)


def _others() -> Iterator[tuple[str, str, dict[str, object]]]:
    for group in needs_you.GROUPS:
        yield f"home, group={group.name}", "home", {"group": group.name}
    for view in View:
        for query in ({"view": view.value, **filters} for filters in [{}, *_THREAD_FILTERS]):
            yield f"threads, {urlencode(query, safe='@')}", "threads", query
    yield "thread, the longest", "thread", {"thread_id": year.LONG_THREAD}
    yield "traces, one run's", "traces", {"run": session().scalar(select(models.Trace.run_id))}
    for query in _TRACE_FILTERS:
        yield f"traces, {urlencode(query)}", "traces", query
    yield "trace, within edited=yes", "trace", {"trace_id": _example("trace_id"), "edited": "yes"}
    yield "memories, one person's", "memories", {"correspondent": year.customer(7)}
    yield (
        "persona_preview, a mail",
        "persona_preview",
        {"persona_id": 1, "sender": year.customer(7)},
    )
    for query in _REPORTS:
        yield f"reports, a year, {urlencode(query)}", "reports", {"period": 365, **query}
    yield "reports, 90 days by day", "reports", {"period": 90, "by": "period"}
    yield "export_report, a year", "export_report", {"period": 365, "by": "tag"}
    for query in _BEHIND_REPORTS:
        name = f"report_threads, a year, {urlencode(query)}"
        yield name, "report_threads", {"period": 365, **query}
    half_a_year_ago = (datetime.now(UTC) - timedelta(days=180) - _EPOCH) // timedelta.resolution
    yield "threads, a deep page", "threads", {"before": f"{half_a_year_ago}-1"}
    yield "messages, a deep page", "messages", {"before": f"{half_a_year_ago}-1-1"}
    by_id = {"runs": "Run", "traces": "Trace", "memories": "Memory", "log": "Change"}
    for name, table in by_id.items():
        middle = session().scalar(select(func.max(getattr(models, table).id))) // 2
        yield f"{name}, a deep page", name, {"before": middle}


class _Filters(HTMLParser):
    """Reads the choices in a page's GET forms, so that new filters are timed automatically."""

    def __init__(self) -> None:
        super().__init__()
        self.choices: list[tuple[str, str]] = []
        self.has_search, self._is_get, self._select = False, False, ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "form":
            self._is_get = given.get("method", "get").lower() == "get"
        elif tag == "select":
            self._select = given["name"]
        elif tag == "option" and self._is_get and given.get("value"):
            self.choices.append((self._select, given["value"]))
        elif tag == "input" and self._is_get and given.get("name") == "q":
            self.has_search = True
