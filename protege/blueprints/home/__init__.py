"""Needs you, the console's home page."""

from functools import partial

from flask import abort, request
from flask.typing import ResponseReturnValue
from sqlalchemy import BigInteger, literal, tuple_

from protege.blueprints.common import audit, roles, status
from protege.blueprints.common.area import Area
from protege.blueprints.common.flashes import flash
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import PAGE_SIZE, Key, Page, cursor, page_of, url_with
from protege.blueprints.home import bulk_actions, charts, checklist
from protege.db.base import Row
from protege.db.transactions import session
from protege.inbox import needs_you
from protege.inbox.needs_you import Group

area = Area("Needs you")

SHOWN_OF_EACH = 5


@area.get("/")
def home() -> ResponseReturnValue:
    if name := request.args.get("group"):
        return _group_page(_group(name))
    groups = [
        (tally, [] if tally.group.is_folded else tally.group.first(SHOWN_OF_EACH))
        for tally in needs_you.tallies()
        if tally.group.name not in roles.hidden_groups()
    ]
    return render(
        "home/home.html",
        groups=groups,
        bulk_actions=bulk_actions,
        checklist=checklist.steps(status.health()) if roles.is_admin() else {},
        charts=charts.fortnight(),
    )


@audit.button(area, "/needs-you")
def apply_bulk_action() -> None:
    group = _group(request.values.get("group", ""))
    action = bulk_actions.find(group, request.values.get("remedy", ""))
    seen = request.values.get("seen", type=bulk_actions.Seen.parse)
    if action is None or seen is None:
        abort(400, "This button's link is not valid. Open Needs you again.")
    commit = partial(audit.commit, quietly=True)
    done = action.apply(group, seen, by=operator_name(), commit=commit)
    flash(action.summary(done))


@area.get("/status")
def nav_status() -> ResponseReturnValue:
    """Serve the status for static/status.js, which polls because a dead worker sends nothing."""
    return render("home/status.html")


def _group_page(group: Group) -> str:
    tally = next((one for one in needs_you.tallies() if one.group is group), None)
    page = _page_of_queue(group) if group.is_a_queue else page_of(group.rows(), group.table.id)
    items = group.describe(page.rows)
    return render(
        "home/group.html",
        group=group,
        tally=tally,
        page=page,
        items=items,
        bulk_actions=bulk_actions,
    )


def _page_of_queue(group: Group) -> Page[Row]:
    """Return a page of a queue, by rank and then by age. It links back only to the start."""
    keys: list[Key] = [*group.rank, group.table.id]
    later = group.rows().add_columns(*keys).order_by(*keys).limit(PAGE_SIZE + 1)
    if after := cursor(*keys):
        later = later.where(tuple_(*keys) > tuple_(*(literal(one, BigInteger) for one in after)))
    found = session().execute(later).all()
    has_more = len(found) > PAGE_SIZE
    newer = url_with(after="-".join(map(str, found[PAGE_SIZE - 1][1:]))) if has_more else None
    rows = [row[0] for row in found[:PAGE_SIZE]]
    return Page(rows, newer=newer, older=url_with(after=None) if after else None)


def _group(name: str) -> Group:
    roles.check_group(name)
    return needs_you.find(name) or abort(404, "There is no such group. Open Needs you again.")
