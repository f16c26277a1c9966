"""Processes that are killed, frozen or told to stop, with a mail held at every step."""

from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from protege.rows import Run
from tests.faults import faults
from tests.faults.conftest import only_on_redis
from tests.faults.ledger import Reason
from tests.faults.outside import Point, ticket_in
from tests.support.tables import Delivery, OutboxEntry, RunState, Step

IN_THE_LISTENER = (Point.STORING, Point.STORED)
IN_A_WORKER = tuple(point for point in Point if point not in IN_THE_LISTENER)


def test_after_a_kill_of_everything_each_mail_goes_on_from_its_step(rig):
    at = rig.hold_one_at_each(*Point)

    with faults.everything_killed(rig):
        assert not any(at[point].is_accepted for point in IN_THE_LISTENER)
        assert rig.run_of(at[Point.STORING]) is None
        assert rig.run_of(at[Point.STORED])
        rig.holds.release_all()

    ledger = rig.check(
        waiting={at[Point.OTHER_TOOL]: Reason.CUT_OFF}, resent=[at[Point.HANDED_OVER]]
    )
    assert_only_the_step_in_hand_was_repeated(rig, ledger, at)


@only_on_redis
def test_after_a_kill_of_the_worker_each_mail_goes_on_from_its_step(rig):
    at = rig.hold_one_at_each(*IN_A_WORKER)

    with faults.worker_killed(rig):
        meanwhile = rig.send()
        rig.wait_until(lambda: meanwhile.is_accepted)

    ledger = rig.check(
        waiting={at[Point.OTHER_TOOL]: Reason.CUT_OFF}, resent=[at[Point.HANDED_OVER]]
    )
    assert_only_the_step_in_hand_was_repeated(rig, ledger, at)


def assert_only_the_step_in_hand_was_repeated(rig, ledger, at):
    def tools_called(point):
        return [tool for tool, _ in ledger[at[point]].requests]

    assert tools_called(Point.IDEMPOTENT_TOOL) == ["reserve", "reserve", "charge"]
    assert tools_called(Point.OTHER_TOOL) == ["reserve", "charge"]
    assert tools_called(Point.AFTER_TOOL) == ["charge", "reserve"]
    first, again, *_ = (
        request["messages"]
        for request in rig.model.requests
        if ticket_in(str(request["messages"])) == at[Point.MODEL].ticket
    )
    assert again == first


@only_on_redis
def test_after_a_kill_of_the_listener_senders_try_again_and_runs_never_notice(rig):
    at = rig.hold_one_at_each(Point.OTHER_TOOL, *IN_THE_LISTENER)

    with faults.listener_killed(rig):
        rig.holds.release_all()
        rig.wait_until(lambda: rig.has_answered(at[Point.OTHER_TOOL]))
        assert not any(at[point].is_accepted for point in IN_THE_LISTENER)

    rig.check()


def test_a_worker_frozen_past_its_lease_commits_nothing_more_and_sends_nothing(rig):
    [frozen] = rig.supervisor.workers
    at = rig.hold_one_at_each(*IN_A_WORKER)
    freeze_between_transactions(rig, frozen)
    rig.supervisor.programs["spare"] = rig.supervisor.programs[frozen]
    rig.supervisor.start("spare")
    before, rows = rig.settle(), stored_rows(rig)
    rig.supervisor.kill("spare")
    del rig.supervisor.programs["spare"]

    rig.holds.release_all()
    rig.supervisor.thaw(frozen)
    # By the time that it has answered this, it has long tried each step that it had in hand.
    new = rig.send()

    after = rig.check(
        waiting={at[Point.OTHER_TOOL]: Reason.CUT_OFF}, resent=[at[Point.HANDED_OVER]]
    )
    assert [after[one] for one in at.values()] == [before[one] for one in at.values()]
    assert rows <= stored_rows(rig)
    with rig.session() as session:
        steps = session.query(Step).filter(Step.run_id != rig.run_of(new).id).count()
    assert steps == sum(table is Step for table, _ in rows)


def freeze_between_transactions(rig, name):
    """Frozen inside one, it would keep its locks, and so its work, until it woke."""

    def is_frozen_with_no_lock():
        rig.supervisor.freeze(name)
        if not is_locked(rig):
            return True
        rig.supervisor.thaw(name)
        return False

    rig.wait_until(is_frozen_with_no_lock)


def is_locked(rig):
    with rig.session() as session:
        if not rig.is_embedded:
            busy = "backend_xid IS NOT NULL OR (state = 'active' AND pid <> pg_backend_pid())"
            return session.scalar(text(f"SELECT count(*) FROM pg_stat_activity WHERE {busy}"))
        try:
            session.execute(text("PRAGMA busy_timeout = 0"))
            session.execute(text("BEGIN EXCLUSIVE"))
        except OperationalError:
            return True
        return False


def stored_rows(rig):
    """Return the rows without the flag that any worker clears as it updates the reports."""
    with rig.session() as session:
        return {
            (table, repr({**row._asdict(), "is_unreported": None}))
            for table in (Run, Step, OutboxEntry, Delivery)
            for row in session.execute(table.__table__.select())
        }


def test_on_sigterm_a_worker_finishes_tools_and_deliveries_and_hands_the_rest_back(rig):
    at = rig.hold_one_at_each(Point.MODEL, Point.OTHER_TOOL, Point.HANDED_OVER)

    [worker] = rig.supervisor.terminate(*rig.supervisor.workers)

    rig.wait_until(lambda: rig.run_of(at[Point.MODEL]).state is RunState.QUEUED)
    assert worker.is_running
    rig.holds.release_all()
    assert worker.wait() == 0
    assert rig.run_of(at[Point.OTHER_TOOL]).state is RunState.QUEUED
    rig.supervisor.start()
    rig.check()


def test_on_sigterm_the_listener_takes_each_mail_whole_or_not_at_all(rig):
    for _ in range(6):
        rig.send()
    rig.send_as_far_as(Point.STORING)

    [listener] = rig.supervisor.terminate(*rig.supervisor.listeners)
    rig.holds.release_all()

    assert listener.wait() == 0
    rig.supervisor.start()
    rig.check()
