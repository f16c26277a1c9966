"""The Reports page, the threads behind each of its figures, and its CSV."""

import logging
from collections.abc import Callable
from functools import cache

from flask import Response, abort, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from protege.base import state
from protege.base.text import one_line
from protege.blueprints.common.area import Area, came_from
from protege.blueprints.common.pages import render
from protege.blueprints.home.charts import Chart, Series
from protege.blueprints.reports import choices, listing, spreadsheet, wording
from protege.db.transactions import commit_and_release, session
from protege.errors import InvalidInput
from protege.models import Thread
from protege.reports import hand_offs, prices, reading, refreshing
from protege.reports.reading import Figures, Scope

log = logging.getLogger(__name__)

area = Area("Reports", section="Review")

_CHARTS = {
    "Customer threads": [
        ("resolved_alone", "strong"),
        ("resolved_with_person", "faint"),
        ("unresolved", "grey"),
    ],
    "Drafts": [
        ("drafts_unedited", "strong"),
        ("drafts_edited", "faint"),
        ("drafts_rejected", "grey"),
    ],
}


@area.get("/reports")
def reports() -> ResponseReturnValue:
    is_behind, names = _refresh(), choices.Names()
    shared = {"choices": choices, "names": names, "wording": wording}
    try:
        scope = choices.scope()
    except InvalidInput as error:
        return render("reports/report.html", error=error, scope=None, **shared), 400
    periods = reading.by_period(scope)
    return render(
        "reports/report.html",
        error=None,
        scope=scope,
        total=reading.total(scope),
        periods=list(periods),
        charts=_charts(periods),
        chart_figures=_CHARTS,
        rows=_rows(scope, names, periods),
        waiting=refreshing.threads_waiting() if is_behind else None,
        has_price_list=bool(prices.library_version()),
        behind=_linker(),
        **shared,
    )


@area.get("/reports/threads")
def report_threads() -> ResponseReturnValue:
    scope, figure = _scope_or_400(), request.args.get("figure", "threads")
    if figure not in wording.FIGURES:
        abort(400, "Reports have no such figure. Open the report, and follow its link again.")
    page = listing.page_behind(scope, figure)
    ids = [row.id for row in page.rows]
    threads = select(Thread.id, Thread.subject, Thread.contact).where(Thread.id.in_(ids))
    return render(
        "reports/threads.html",
        scope=scope,
        figure=figure,
        count=reading.total(scope).count(figure),
        page=page,
        threads={row.id: row for row in session().execute(threads)},
        reasons={key: one_line(one.reason, 300) for key, one in hand_offs.latest(ids).items()},
        names=choices.Names(),
        wording=wording,
        cost_of=prices.cost_of,
        report=_report_last_seen(),
    )


@area.get("/reports/export")
def export_report() -> ResponseReturnValue:
    scope, by = _scope_or_400(), choices.breakdown()
    if _refresh():
        abort(503, "The figures are still being worked out. Export them in a few minutes.")
    rows = _rows(scope, choices.Names(), reading.by_period(scope))
    content = spreadsheet.write(by, [*rows, ("All", scope, reading.total(scope))])
    name = f"report-by-{by}-{scope.first}-to-{scope.last}.csv"
    headers = {"Content-Disposition": f"attachment; filename={name}"}
    return Response(content, headers=headers, mimetype="text/csv")


def _refresh() -> bool:
    """Summarise one batch, so that no worker is needed. Return whether more is waiting."""
    commit_and_release()
    # This is no operator's change, so it has its own session and no record in the log.
    with state.app().app_context():
        try:
            return refreshing.refresh_and_commit()
        except OperationalError as error:
            log.warning("The reports could not be brought up to date: %s", error.orig)
            return True


def _scope_or_400() -> Scope:
    try:
        return choices.scope()
    except InvalidInput as error:
        abort(400, str(error))


def _rows(
    scope: Scope, names: choices.Names, periods: dict[Scope, Figures]
) -> list[tuple[str, Scope, Figures]]:
    """Return the rows of the chosen breakdown: periods in order, or else the busiest first."""
    if (by := choices.breakdown()) == "period":
        return [(wording.dates(part), part, figures) for part, figures in periods.items()]
    column = choices.FILTERS[by]
    parts = reading.by_filter(scope, column).items()
    rows = [(names.of(by, getattr(part, column)), part, figures) for part, figures in parts]
    return sorted(rows, key=lambda row: -row[2].count("threads"))


def _charts(periods: dict[Scope, Figures]) -> list[Chart]:
    def series(figure: str, colour: str) -> Series:
        values = [figures.count(figure) for figures in periods.values()]
        return Series(wording.FIGURES[figure], colour, values)

    starts = [part.first for part in periods]
    return [Chart(title, starts, [series(*one) for one in each]) for title, each in _CHARTS.items()]


def _report_last_seen() -> str:
    plain, previous = url_for(".reports"), came_from() or ""
    return previous if previous.startswith(f"{plain}?") else plain


def _linker() -> Callable[[Scope, str], str]:
    """Return a function that links to a figure's threads. A page can have over 1,000 links."""
    start = cache(lambda scope: url_for(".report_threads", **choices.arguments(scope)))
    return lambda scope, figure: f"{start(scope)}&figure={figure}"
