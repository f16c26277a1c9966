"""The Alerts page, which lists what the operator was assigned and where they were mentioned."""

import logging

from flask import request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import joinedload

from protege.blueprints.common import audit
from protege.blueprints.common.area import Area
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import as_id, page_of
from protege.db.transactions import transaction
from protege.inbox import member_alerts
from protege.models import MemberAlert, Thread

log = logging.getLogger(__name__)

area = Area("Alerts")


@area.get("/alerts")
def alerts() -> ResponseReturnValue:
    mine = member_alerts.of(operator_name()).options(joinedload(MemberAlert.thread))
    page = page_of(mine, MemberAlert.id)
    return render("team/alerts.html", page=page, describe=member_alerts.describe)


@area.post("/alerts/read")
def read_alerts() -> ResponseReturnValue:
    with transaction():
        member_alerts.mark_read(operator_name(), up_to=request.form.get("up_to", 0, type=as_id))
    return audit.back(url_for(".alerts"))


def commit_as_read(thread: Thread) -> None:
    """Mark the operator's alerts on a thread as read, if this request is them opening it."""
    is_opening = request.method == "GET" and "HX-Request" not in request.headers
    if is_opening and member_alerts.count_unread(operator_name(), at_most=1, on=thread):
        try:
            with transaction():
                member_alerts.mark_read(operator_name(), on=thread)
        except OperationalError as error:  # the thread can still be read while the database is busy
            log.warning("An alert could not be marked as read: %s", error.orig)
