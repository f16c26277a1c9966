"""The made-up threads that The Scoop gets on its first `flask protege dev`."""

import shutil
from pathlib import Path

from sqlalchemy import func, select

from examples.scoop.models import db
from protege.cli.dev import app_dev_setups
from protege.inbox import alerts, member_alerts
from protege.models import Member, Notice, OutboxEntry, Run, Thread, now
from protege.models.report import Summary
from protege.reports import prices, refreshing


def count(table, *where):
    return db.session.scalar(select(func.count()).select_from(table).where(*where))


def test_the_first_start_fills_the_reports_once_and_leaves_nothing_to_send_or_run(
    load_scoop, _migrated_sqlite
):
    scoop = load_scoop(PROTEGE_ALERT_TO="sam@thescoop.example")
    shutil.copy(_migrated_sqlite, Path(scoop.app.instance_path, "scoop.db"))
    [open_shop] = app_dev_setups.get()

    open_shop()
    open_shop()
    alerts.tick()
    member_alerts.tick()
    refreshing.catch_up()

    assert sorted(db.session.scalars(select(Member.name))) == ["Alex", "Priya", "Robin"]
    summaries = db.session.scalars(select(Summary)).all()
    expected = {"threads": 21, "resolved_alone": 10, "handed_off": 7, "reopened": 1}
    expected |= {"drafts_unedited": 2, "drafts_edited": 1, "drafts_rejected": 1}
    assert {name: sum(getattr(one, name) for one in summaries) for name in expected} == expected
    costs = [prices.cost_of(one.usage) for one in summaries]
    assert all(cost.known and not cost.unknown_models for cost in costs)
    assert count(Thread, Thread.updated_at > now()) == 0
    assert count(Thread, Thread.follow_up_at.is_not(None) | Thread.snoozed_until.is_not(None)) == 0
    assert count(Run, Run.due_at.is_not(None)) == 0
    assert count(OutboxEntry, OutboxEntry.due_at.is_not(None)) == 0
    assert count(Notice) == 0


def test_a_shop_that_was_seeded_for_production_never_gets_them(demo):
    [open_shop] = app_dev_setups.get()

    open_shop()

    assert count(Thread) == 0
