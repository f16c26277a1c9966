"""The console: one blueprint with one access check, and a module for each area."""

from pathlib import Path

from flask import Blueprint

from protege.blueprints import (
    alerts,
    approvals,
    assignment,
    attachments,
    domains,
    health,
    home,
    knowledge,
    live,
    log,
    mailboxes,
    memories,
    messages,
    operators,
    personas,
    privacy,
    recovery,
    rehearsals,
    reports,
    responsibilities,
    runs,
    saved_replies,
    sign_in,
    tags,
    takeover,
    teammates,
    threads,
    traces,
    triage,
    webhooks,
)
from protege.blueprints.common import audit, csrf, guard, headers, not_found, pages
from protege.blueprints.rehearsals import articles as article_rehearsals
from protege.blueprints.threads import tidying

# In the order of the navigation menu.
AREAS = [
    home.area,
    alerts.area,
    threads.area,
    messages.area,
    saved_replies.area,
    personas.area,
    rehearsals.area,
    article_rehearsals.area,
    *knowledge.AREAS,
    responsibilities.area,
    memories.area,
    domains.area,
    mailboxes.area,
    reports.area,
    runs.area,
    traces.area,
    log.area,
    privacy.area,
    teammates.area,
    operators.area,
    tags.area,
    approvals.area,
    takeover.area,
    triage.area,
    assignment.area,
    tidying.area,
    webhooks.area,
    health.area,
    recovery.area,
    attachments.area,
    live.area,
    sign_in.area,
]


def create_blueprint() -> Blueprint:
    static = Path(__file__).parent.parent / "static"
    # Plain /static would clash with the host's, if the console is mounted without a prefix.
    blueprint = Blueprint("protege", __name__, static, static_url_path="/static/protege")
    for area in AREAS:
        area.add_to(blueprint)
    # This is the only hook that runs before the host's `before_request`.
    blueprint.url_value_preprocessor(webhooks.reserve_the_body)
    csrf.exempt_from_the_hosts_check(blueprint)
    blueprint.before_request(guard.guard)
    blueprint.before_request(audit.watch)
    blueprint.after_request(headers.protect)
    blueprint.record(not_found.claim_the_prefix)
    pages.install(blueprint, AREAS)
    return blueprint
