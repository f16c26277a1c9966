"""What a run does when its worker dies, freezes or has company."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text, update

from protege import Context, tool
from protege.rows import Message, Run
from protege.runs import coalescing
from tests.support.internals import current_worker
from tests.support.mail import mail
from tests.support.model import call, fail, held, say
from tests.support.prompts import assert_every_call_has_its_result, kind, results
from tests.support.tables import RunState, Spending, Step, StepState, now
from tests.support.waiting import wait_until

ANSWER = call("send_email", body="Done.")


class Death(BaseException):
    """Nothing catches it, so it leaves the database as a killed process would."""


def change_runs(host, **values):
    with host.app_context():
        host.db.session.execute(update(Run).where(Run.due_at.is_not(None)).values(**values))
        host.db.session.commit()


def die_once(host):
    with pytest.raises(Death):
        host.run_next()
    assert not host.run_next(), "The lease still holds."
    change_runs(host, due_at=now())


def follow_up():
    return mail(body="Any news?", headers={"In-Reply-To": "<1@example.com>"})


def test_a_resumed_run_goes_on_from_its_last_step(make_host, database_url, model, relay, host_db):
    @tool(verified_sender=False)
    def refund():
        """Refund."""
        host_db.session.add(host_db.Refund(order="A"))
        return "Refunded."

    host = make_host(personas=[kind(refund)], db=host_db, database_url=database_url)
    host.persona()
    model.script(call("refund"), fail(500), ANSWER, fail(500))
    host.receive(mail())
    for _ in range(3):
        host.make_due()
        host.drain()

    assert model.requests[2] == model.requests[1]
    assert len(host.all(host_db.Refund)) == len(relay.mails) == 1
    assert host.one(Run).state is RunState.REPLIED


@pytest.mark.parametrize("option", ["idempotent", "read_only"])
def test_a_cut_off_call_is_repeated_with_the_same_key_if_idempotent(
    make_host, database_url, model, option
):
    keys = []

    @tool(verified_sender=False, **{option: True})
    def charge(context: Context):
        """Charge."""
        keys.append(context.idempotency_key)
        if len(keys) == 1:
            raise Death

    host = make_host(personas=[kind(charge)], database_url=database_url)
    host.persona()
    model.script(call("charge"), call("charge"), ANSWER)
    host.receive(mail())
    die_once(host)
    host.drain()

    assert keys[0] == keys[1] != keys[2]
    assert host.one(Run).state is RunState.REPLIED


def test_any_other_cut_off_call_waits_for_a_person_and_blocks_no_mail(make_host, model, host_db):
    made = []

    @tool(verified_sender=False)
    def refund():
        """Refund."""
        made.append(1)
        host_db.session.add(host_db.Refund(order="A"))
        host_db.session.flush()
        raise Death

    host = make_host(personas=[kind(refund)], db=host_db)
    host.persona()
    model.script([call("refund"), ANSWER], call("send_email", body="We are looking into it."))
    host.receive(mail(message_id="<1@example.com>"))
    die_once(host)
    host.receive(follow_up())
    host.drain()

    waiting, later = host.all(Run)
    assert (waiting.state, waiting.due_at) == (RunState.WAITING, None)
    assert waiting.reason == "refund was interrupted, and may or may not have had its effect."
    assert (made, host.all(host_db.Refund)) == ([1], [])
    assert later.state is RunState.REPLIED
    assert results(model)[0].startswith("Error: This call was cut off.")
    assert results(model)[1] == "Error: This call was never made."
    assert_every_call_has_its_result(model.requests[-1])


def test_a_call_that_kills_every_worker_fails_its_run(make_host, model):
    @tool(idempotent=True, verified_sender=False)
    def poison():
        """Kill."""
        raise Death

    host = make_host(personas=[kind(poison)])
    host.persona()
    model.script(call("poison"))
    host.receive(mail())
    for _ in range(3):
        die_once(host)
    host.drain()

    run = host.one(Run)
    assert (run.state, run.reason) == (RunState.FAILED, "Its worker died 3 times at one step.")


@pytest.mark.parametrize("commits_for_itself", [False, True, "on a new session"])
def test_a_worker_that_lost_its_lease_writes_nothing_more(
    make_host, database_url, model, host_db, commits_for_itself
):
    @tool(verified_sender=False)
    def refund():
        """Refund."""
        change_runs(host, lease="another worker's")
        if commits_for_itself == "on a new session":
            host_db.session.remove()
        host_db.session.add(host_db.Refund(order="A"))
        if commits_for_itself:
            host_db.session.commit()

    host = make_host(personas=[kind(refund)], db=host_db, database_url=database_url)
    host.persona()
    model.script([call("refund"), ANSWER])
    host.receive(mail())
    host.drain()

    assert host.all(host_db.Refund) == host.all(Message, direction="outbound") == []
    assert host.one(Step, tool="refund").state is StepState.STARTED
    assert host.one(Run).state is RunState.RUNNING


def test_a_thread_has_one_run_at_a_time_and_other_threads_go_on(make_host, database_url, model):
    host = make_host(database_url=database_url)
    host.persona()
    go = threading.Event()
    model.script(held(ANSWER, go))
    host.receive(mail(message_id="<1@example.com>"))

    with ThreadPoolExecutor() as threads:
        first = threads.submit(host.run_next)
        wait_until(lambda: model.requests)
        host.receive(follow_up())
        host.receive(mail(sender="sam@example.com"))
        host.drain()
        states = [run.state for run in host.all(Run)]
        go.set()
        first.result()

    assert states == [RunState.RUNNING, RunState.QUEUED, RunState.UNANSWERED]


def test_a_run_that_waits_for_the_model_keeps_its_place_on_the_thread(host, model):
    host.persona()
    model.script(fail(503, headers={"Retry-After": "600"}))
    host.receive(mail(message_id="<1@example.com>"))
    host.receive(follow_up())
    host.drain()

    assert len(model.requests) == 1


def test_once_the_database_is_back_workers_get_half_a_lease_to_renew(
    make_host, database_url, model
):
    host = make_host(database_url=database_url, PROTEGE_LEASE_SECONDS=2)
    host.persona()
    model.script(call("no_reply", reason="It asks nothing."))
    host.receive(mail())
    change_runs(host, lease="of a worker that could not renew it", state=RunState.RUNNING)

    back_at = now()
    current_worker().start()

    wait_until(lambda: host.all(Step))
    assert (host.all(Step)[0].created_at - back_at).total_seconds() >= 1


def test_many_workers_answer_each_mail_once(make_host, database_url, model, relay, monkeypatch):
    monkeypatch.setattr(coalescing, "MAX_MAILS", 1)  # so that each thread has runs to keep in order
    hosts = [make_host(database_url=database_url, PROTEGE_CONCURRENCY=8) for _ in range(2)]
    hosts[1].persona()
    model.answer_with(lambda r: say("") if r["messages"][-1]["role"] == "tool" else ANSWER)
    for number in range(40):
        thread = {"References": f"<root{number % 10}@example.com>"}
        sender = f"customer{number % 10}@example.com"
        hosts[1].receive(mail(sender, body=f"Mail {number}", headers=thread))
    for host in hosts:
        with host.app_context():
            current_worker().start()

    wait_until(lambda: len(hosts[1].all(Run, state=RunState.REPLIED)) == len(relay.mails) == 40)

    runs = hosts[1].all(Run)
    assert len(model.requests) == 80
    for earlier, later in zip(runs, runs[10:], strict=False):
        assert earlier.thread_id == later.thread_id
        assert earlier.steps[-1].id < later.steps[0].id


def test_a_turn_is_committed_before_a_tool_of_the_hosts_runs(make_host, model):
    seen = []

    @tool(verified_sender=False)
    def refund():
        """Refund."""
        with host.app_context():
            seen.extend((step.kind, step.state) for step in host.all(Step))

    host = make_host(personas=[kind(refund)])
    host.persona()
    model.script(call("refund"), ANSWER)
    host.receive(mail())
    host.drain()

    assert seen == [("turn", "done"), ("call", "started")]


def test_a_death_inside_send_email_leaves_neither_the_mail_nor_its_turn(
    host, model, relay, monkeypatch
):
    def die(*_):
        monkeypatch.undo()
        raise Death

    monkeypatch.setattr(Spending, "add", die)  # the last write of their transaction
    host.persona()
    model.script(ANSWER, ANSWER)
    host.receive(mail())
    die_once(host)
    assert (host.all(Step), len(host.all(Message))) == ([], 1)

    host.drain()
    assert [one.text for one in relay.mails] == ["Done."]


def test_a_built_in_tool_whose_write_the_database_refuses_keeps_its_turn(host, model, relay):
    refuse = (
        "CREATE TRIGGER refuse BEFORE UPDATE OF follow_up_at ON protege_threads "
        "WHEN new.follow_up_at IS NOT NULL BEGIN SELECT raise(ABORT, 'Refused.'); END"
    )
    host.persona()
    host.db.session.execute(text(refuse))
    host.db.session.commit()
    model.script(call("follow_up", note="Ask.", in_hours=2), ANSWER, say(""))
    host.receive(mail())
    host.drain()

    run = host.one(Run)
    assert (run.state, run.output_tokens) == (RunState.REPLIED, 60)
    assert results(model)[0].startswith("Error: The tool broke")


def test_a_refused_send_email_keeps_its_turn_and_counts_its_tokens(make_host, database_url, model):
    host = make_host(database_url=database_url)
    host.persona()
    model.script(call("send_email", body="Hi.", to=["not an address"]), fail(400))
    host.receive(mail())
    host.drain()

    turn, refused = host.all(Step)
    assert (turn.state, refused.state) == (StepState.DONE, StepState.ERROR)
    assert host.one(Run).output_tokens == 20
