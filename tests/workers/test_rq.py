"""What a worker takes from Redis, and what it leaves there."""

import os
from threading import Event

import pytest
from redis import Redis
from rq import Queue, SimpleWorker
from rq.serializers import JSONSerializer

from protege.workers import worker as workers
from tests.support.internals import current_worker
from tests.support.mail import mail
from tests.support.model import call
from tests.support.waiting import wait_until

ANSWER = call("send_email", body="Done.", done=True)


@pytest.fixture(autouse=True)
def only_jobs_start_runs(monkeypatch):
    monkeypatch.setattr(workers.Worker, "_sweep", lambda self: None)
    monkeypatch.setattr(workers.Worker, "reserve", lambda self, queue: None)


@pytest.fixture
def redis(redis_url):
    with Redis.from_url(redis_url) as client:
        yield client


@pytest.fixture
def host(make_host, redis_url, model):
    host = make_host(PROTEGE_REDIS_URL=redis_url, PROTEGE_CONCURRENCY=1)
    host.persona()
    model.answer_with(lambda request: ANSWER)
    return host


def keys_of_jobs(redis):
    return {key for key in redis.scan_iter() if not key.startswith((b"rq:queues", b"rq:worker"))}


def test_taken_and_expired_jobs_leave_nothing_in_redis(host, redis, relay):
    for number in range(3):
        host.receive(mail(sender=f"customer{number}@example.com"))
    redis.delete(redis.keys("rq:job:*")[0])

    current_worker().start()

    wait_until(lambda: len(relay.mails) == 3)
    wait_until(lambda: not keys_of_jobs(redis))


def test_rq_lists_a_worker_until_it_stops_even_if_redis_restarts(
    make_host, redis_server, monkeypatch
):
    monkeypatch.setattr("protege.workers.rq._ANNOUNCE_SECONDS", 0.05)
    worker = make_host(PROTEGE_REDIS_URL=redis_server.url).worker
    worker.start()

    def listed():
        with Redis.from_url(redis_server.url) as redis:
            found = SimpleWorker.all(connection=redis)
            return [(one.pid, one.get_state(), sorted(one.queue_names())) for one in found]

    queues = ["protege-imports", "protege-outbox", "protege-rehearsals", "protege-runs"]
    ours = [(os.getpid(), "idle", queues)]
    wait_until(lambda: listed() == ours)
    redis_server.stop()
    redis_server.start()
    wait_until(lambda: listed() == ours)
    worker.stop()
    wait_until(lambda: listed() == [])


def test_a_full_worker_leaves_jobs_for_other_workers(host, redis, model, relay):
    entered, release = Event(), Event()

    def answer(request):
        entered.set()
        assert release.wait(30)
        return ANSWER

    model.answer_with(answer)
    for number in range(3):
        host.receive(mail(sender=f"customer{number}@example.com"))

    current_worker().start()

    assert entered.wait(30)
    wait_until(lambda: len(redis.keys("rq:job:*")) == 2)
    assert Queue("protege-runs", connection=redis).count == 2
    release.set()
    wait_until(lambda: len(relay.mails) == 3)


def test_foreign_and_malformed_jobs_call_nothing_and_stop_nothing(host, redis, relay, tmp_path):
    runs = Queue("protege-runs", connection=redis, serializer=JSONSerializer)
    pickled = Queue("protege-runs", connection=redis)
    made = tmp_path / "made"

    class MakesAFolderWhenUnpickled:
        def __reduce__(self):
            return os.mkdir, (str(made),)

    foreign = [
        runs.enqueue(os.mkdir, str(made)),
        pickled.enqueue(
            print, MakesAFolderWhenUnpickled(), meta={"a": MakesAFolderWhenUnpickled()}
        ),
    ]
    redis.hset(runs.enqueue(print).key, "created_at", "not a date")
    redis.set(runs.enqueue(print).key, "not a hash")
    redis.rpush(runs.key, b"\xff", "", "no:such:job")
    current_worker().start()
    wait_until(lambda: runs.count == 0 and redis.info("clients")["blocked_clients"] == 3)

    host.receive(mail())

    wait_until(lambda: relay.mails)
    assert not made.exists()
    assert not redis.exists(*(job.key for job in foreign))


def test_the_hosts_own_jobs_and_workers_are_untouched(host, redis, relay):
    theirs = Queue("default", connection=redis)
    job = theirs.enqueue(print, "The host's job")
    SimpleWorker([theirs], connection=redis).register_birth()
    shared, jobs = (b"rq:queues", b"rq:workers"), keys_of_jobs(redis)
    before = {key: redis.dump(key) for key in redis.scan_iter() if key not in shared}
    runs = Queue("protege-runs", connection=redis)
    runs.push_job_id(job.id)
    host.receive(mail())

    current_worker().start()

    wait_until(lambda: relay.mails and keys_of_jobs(redis) == jobs)
    assert {key: redis.dump(key) for key in before} == before
