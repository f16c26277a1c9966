"""A customer who has had no answer is being worked on, or is listed in Needs you."""

from datetime import timedelta

import pytest

from protege import privacy
from protege.rows import Message, Run, Thread
from protege.runs.queue import NEXT_RUN
from tests.core.states.counter import (
    ANSWER,
    FIRST,
    HAND_OFF,
    QUIET,
    REFUND,
    STOP,
    SUPPLIER,
    Counter,
    write,
)
from tests.gateway.acts import reply_to, stamped, verified
from tests.support.internals import deleting, runner, state
from tests.support.mail import MAYA, OPS, SUPPORT
from tests.support.model import call, fail
from tests.support.tables import now

WAITING = {"waiting": [MAYA]}


@pytest.fixture
def desk(make_host, model):
    return Counter(make_host, model)


def test_she_is_listed_once_an_operator_stops_the_colleague_who_was_asked(
    make_host, database_url, model
):
    desk = Counter(make_host, model, database_url=database_url)
    desk.host.receive(verified(message_id=FIRST))
    model.script(write(OPS), STOP)
    desk.host.run_next()
    assert desk.needs() == {}  # the question is on its way
    desk.host.deliver_next()
    assert desk.needs() == {}  # the colleague's run is queued

    desk.tab("runs/2").press("Stop")

    assert (desk.needs(), desk.states()) == (WAITING, ["done", "stopped"])


@pytest.mark.parametrize("last", [STOP, QUIET], ids=["silence", "no_reply"])
def test_a_run_that_writes_only_to_a_supplier_leaves_her_waiting(desk, last):
    desk.open(write(SUPPLIER), last)

    assert desk.needs() == WAITING
    assert "Customer waiting" in desk.tab("threads?view=needs-a-person").text("[data-item]")
    assert "Not answered yet" in desk.tab().text("#message-1")


def test_the_suppliers_answer_settles_both_once_it_is_passed_back(desk, relay):
    desk.open(write(SUPPLIER), STOP)
    desk.host.receive(stamped(reply_to(relay.mails[0])))
    desk.work(call("send_email", body="On Friday.", pass_back=True, done=True))
    assert desk.needs() == {"drafts": [SUPPLIER]}

    desk.tab("").press("Send")
    desk.work()

    assert (desk.needs(), relay.mails[-1].recipients) == ({}, [MAYA])


def test_a_follow_up_counts_as_work_for_three_days(desk):
    desk.open(write(SUPPLIER), call("follow_up", note="Ask again.", in_hours=1000), STOP)
    assert desk.needs() == {}

    desk.host.all(Message)[0].created_at = now() - timedelta(days=3, minutes=1)

    assert desk.needs() == WAITING


@pytest.mark.parametrize(("is_rejected", "listed"), [(True, WAITING), (False, {})])
def test_no_reply_declines_her_mail_unless_its_proposal_was_rejected(desk, is_rejected, listed):
    desk.open(REFUND)
    desk.tab("approvals/1/reject" if is_rejected else "threads/1").press(
        "Reject" if is_rejected else "Approve"
    )
    desk.work(QUIET, STOP)

    assert (desk.states(), desk.needs()) == (["no_reply"], listed)


def test_a_reply_does_not_answer_mail_that_came_while_it_was_written(desk, model):
    def while_writing(request):
        model.answer_with(lambda request: STOP)
        desk.receive()
        return call("send_email", body="Done.", done=True)

    model.answer_with(while_writing)
    desk.host.receive(verified(message_id=FIRST))
    desk.host.run_next()
    desk.work(write(SUPPLIER))

    assert [one.is_open for one in desk.host.all(Message, origin="outside")] == [False, True]
    assert desk.needs() == WAITING


@pytest.mark.parametrize(
    ("chains", "listed"),
    [({}, {}), ({"message_resolvers": []}, {"failed": [MAYA]})],
    ids=["history", "none"],
)
def test_a_later_reply_answers_her_first_mail_only_if_its_prompt_held_that(
    make_host, model, chains, listed
):
    desk = Counter(make_host, model, chains=chains)
    desk.open(fail(400))
    desk.receive()
    desk.work(ANSWER)

    assert desk.needs() == listed


def test_dismissing_her_closes_the_mail_and_is_logged(desk):
    desk.open(write(SUPPLIER), STOP)
    second_operator = desk.tab("")

    assert "Dismissed message 1 with no answer." in desk.tab("").press("Dismiss").text()
    assert "already dealt with" in second_operator.press("Dismiss").text()
    assert desk.needs() == {}


def test_dismiss_all_closes_no_mail_that_its_page_did_not_show(make_host, database_url, model):
    desk = Counter(make_host, model, database_url=database_url)
    for sender in (MAYA, "omar@example.org", "leo@example.org"):
        desk.host.receive(verified(sender))
    for run_id in (2, 3):
        desk.tab(f"runs/{run_id}").press("Stop")
    drawn_before = desk.tab("")
    desk.tab("runs/1").press("Stop")

    assert "this list has changed" in drawn_before.press("Yes, dismiss all").text()
    assert len(desk.needs()["waiting"]) == 3
    assert "Dismissed 3 mails." in desk.tab("").press("Yes, dismiss all").text()


def test_an_approved_call_that_fails_is_listed_although_she_was_answered(desk):
    desk.open(call("refund", amount=500))
    desk.tab().press("Approve")
    desk.work(ANSWER)

    assert desk.needs() == {"approved-and-failed": [MAYA]}
    assert "The bank refused." in desk.tab("").text("#approved-and-failed")
    desk.tab("").press("Dismiss")
    assert desk.needs() == {}


@pytest.mark.parametrize(
    "turns", [[HAND_OFF, ANSWER], [ANSWER, HAND_OFF]], ids=["goodbye last", "goodbye first"]
)
@pytest.mark.parametrize(
    ("then", "listed"), [([call("send_email", body="Here it is.")], {}), ([], WAITING)]
)
def test_after_a_hand_off_and_give_back_the_persona_answers_or_she_stays_listed(
    desk, relay, turns, then, listed
):
    desk.open(*turns)

    assert "who will answer the waiting mail" in desk.tab().press("Give back").text()
    desk.work(*then)

    assert (desk.needs(), len(relay.mails)) == (listed, 1 + len(then))
    assert "given the thread back" in str(desk.model.requests[-1])


def test_a_thread_with_open_mail_is_never_pruned(make_host, model):
    desk = Counter(make_host, model, PROTEGE_KEEP_THREADS_DAYS=1)
    desk.open(write(OPS), STOP, QUIET)
    for row in (*desk.host.all(Thread), *desk.host.all(Message)):
        row.created_at = row.updated_at = now() - timedelta(days=9)
    desk.host.db.session.commit()

    privacy.prune()

    assert desk.needs() == WAITING


def test_a_run_that_is_handed_back_or_deleted_sends_the_usual_signals(desk):
    desk.host.receive(verified(message_id=FIRST))
    desk.host.receive(verified("omar@example.org"))

    with desk.hearing() as heard:
        runner.requeue(NEXT_RUN.claim())
        privacy.erase(privacy.Person(MAYA))
        desk.host.db.session.commit()
        deleting.delete(desk.sundae, typed_address=SUPPORT)
        desk.host.db.session.commit()

    assert heard == [
        ("deferred", 1, "queued"),
        ("finished", 1, "stopped"),
        ("finished", 2, "stopped"),
    ]
    assert desk.host.all(Run) == []


def test_writing_only_to_the_console_is_no_answer(desk):
    desk.open(write(state.current().settings.console_address), STOP)

    assert list(desk.needs()) == ["unanswered"]


@pytest.mark.parametrize(
    ("then", "listed"),
    [([STOP], ["waiting"]), ([ANSWER, STOP, write(MAYA), STOP], [])],
    ids=["silent", "answering"],
)
def test_a_customer_who_waits_on_a_colleague_is_not_forgotten(
    make_host, database_url, model, then, listed
):
    desk = Counter(make_host, model, database_url=database_url)

    desk.open(write(OPS), STOP, *then)

    assert list(desk.needs()) == listed
