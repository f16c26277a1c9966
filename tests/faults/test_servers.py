"""A Redis or a database that goes away. No process is started again to get over it."""

from datetime import timedelta

import pytest
import redis

from tests.faults import faults
from tests.faults.conftest import CONCURRENCY, LEASE_SECONDS, only_embedded, only_on_redis
from tests.faults.ledger import Reason
from tests.faults.outside import Point
from tests.support.tables import now

UNDER_WAY = (
    Point.CLAIMED,
    Point.MODEL,
    Point.IDEMPOTENT_TOOL,
    Point.OTHER_TOOL,
    Point.AFTER_TOOL,
    Point.HANDED_OVER,
)


def wait_until_the_worker_listens_to_redis(rig):
    with redis.Redis.from_url(rig.redis.url) as client:
        rig.wait_until(lambda: client.info("clients")["blocked_clients"])


@only_on_redis
@pytest.mark.parametrize("fault", [faults.redis_down, faults.redis_frozen])
def test_mail_is_accepted_and_answered_without_redis(rig, fault):
    rig.hold_one_at_each(*UNDER_WAY)

    with fault(rig):
        rig.holds.release_all()
        new = rig.send()
        assert rig.settle().problems() == []
        assert new.replies == [250]

    wait_until_the_worker_listens_to_redis(rig)
    rig.send()
    rig.check()


@only_on_redis
@pytest.mark.parametrize("fault", [faults.redis_restarted, faults.redis_flushed])
def test_no_run_is_lost_with_the_jobs_that_redis_forgets(rig, fault):
    held = rig.hold_in_the_model(CONCURRENCY)
    rig.wait_until(lambda: all(hold.is_reached() for hold in held.values()))
    queued = [rig.send() for _ in range(4)]
    rig.wait_until(rig.sender.is_idle)
    assert not any(rig.run_of(letter).started_at for letter in queued)

    with fault(rig):
        rig.holds.release_all()

    wait_until_the_worker_listens_to_redis(rig)
    rig.check()


@only_on_redis
def test_while_postgresql_is_down_senders_are_asked_to_try_again(rig):
    at = rig.hold_one_at_each(*UNDER_WAY, Point.STORING)

    with faults.postgres_down(rig):
        leases_end = now() + timedelta(seconds=LEASE_SECONDS)
        rig.holds.release_all()
        new = rig.send()
        rig.wait_until(lambda: len(new.replies) > 2 and at[Point.STORING].replies)
        rig.wait_until(lambda: now() > leases_end)
        assert {*new.replies, *at[Point.STORING].replies} == {451}

    check_after_an_outage(rig, at)


@only_on_redis
def test_work_under_way_gets_over_a_crash_of_postgresql(rig):
    at = rig.hold_one_at_each(*UNDER_WAY, Point.STORING)

    with faults.postgres_restarted(rig):
        rig.holds.release_all()
        rig.send()

    check_after_an_outage(rig, at)


def check_after_an_outage(rig, at):
    """A tool's writes are lost with its connection. What the relay took is not sent again."""
    rig.check(waiting={at[Point.OTHER_TOOL]: Reason.CUT_OFF})


@only_embedded
def test_a_sqlite_file_locked_for_longer_than_a_lease_only_delays(rig):
    rig.hold_one_at_each(*UNDER_WAY)

    with faults.sqlite_locked(rig):
        leases_end = now() + timedelta(seconds=LEASE_SECONDS)
        rig.holds.release_all()
        new = rig.send()
        rig.wait_until(lambda: now() > leases_end)
        assert not new.is_accepted

    rig.check()
