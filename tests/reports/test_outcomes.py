"""What a thread counts as."""

from datetime import timedelta

from protege import gateway
from protege.rows import Message, Thread
from tests.console.console import words
from tests.console.troubles import ANSWER
from tests.gateway.acts import STAMPED, stamped
from tests.reports.office import DECLINE, GOODBYE, REPORTS, hand_off
from tests.support.mail import MAYA, SUPPORT, mail
from tests.support.model import call, fail, say
from tests.support.tables import Delivery, now

OUTCOME = ("threads", "resolved", "resolved_alone", "handed_off", "reopened")


def test_an_answer_resolves_a_thread_and_thanks_change_nothing(office):
    thread = office.ask("maya")
    assert office.counts(*OUTCOME) == [1, 1, 1, 0, 0]

    office.close(thread)
    office.ask("maya", DECLINE)

    assert office.counts(*OUTCOME) == [1, 1, 1, 0, 0]


def test_a_customer_who_got_no_answer_never_counts_as_resolved(office):
    office.ask("declined", DECLINE)
    office.close(office.ask("closed", fail(400)))
    office.close(office.ask("promised", hand_off(), GOODBYE))
    office.relay.refuse("refused@example.com")
    office.ask("refused")
    office.relay.refuse("delayed@example.com", "451 4.3.0 Try later")
    office.ask("delayed")

    assert office.counts(*OUTCOME) == [5, 0, 0, 1, 0]
    assert office.table()["All"]["first_reply_median_seconds"] == ""


def test_an_answered_thread_is_not_resolved_while_it_is_in_needs_you(office):
    office.run(ANSWER, fail(400), sender="failed@example.com")
    office.run(ANSWER, call("send_email", to=["eve@example.net"], subject="Hi", body="Hi"), say(""))
    assert office.counts(*OUTCOME) == [2, 0, 0, 0, 0]

    office.press("", "Dismiss")
    office.model.script(say(""))
    office.post("approvals/1/reject")

    assert office.counts(*OUTCOME) == [2, 2, 1, 0, 0]


def test_a_hand_off_with_no_usable_category_still_reaches_people(office):
    for name, category in {"none": None, "listed": ["complaint"], "made-up": "rude"}.items():
        office.ask(name, hand_off(category=category), GOODBYE)

    assert office.counts("handed_off", "handed_off_other") == [3, 3]


def test_staffs_answer_from_their_own_mail_program_resolves_a_thread(make_office):
    dana = "dana@thescoop.example"
    office = make_office(PROTEGE_STAFF=dana, **STAMPED)
    office.ask("maya", hand_off(), GOODBYE)

    answer = mail(dana, MAYA, "Re: Order", "It left.", SUPPORT, {"In-Reply-To": f"<{MAYA}>"})
    office.host.receive(stamped(answer))

    assert office.counts(*OUTCOME) == [1, 1, 0, 1, 0]


def test_a_reply_does_not_resolve_a_mail_that_its_writer_never_saw(make_office):
    dana = "dana@thescoop.example"
    office = make_office(PROTEGE_STAFF=dana, **STAMPED)
    thread = office.ask("maya", hand_off(), GOODBYE)
    office.ask("maya")

    answer = mail(dana, MAYA, "Re: Order", "It left.", SUPPORT, {"In-Reply-To": f"<{MAYA}>"})
    office.host.receive(stamped(answer))
    assert office.counts("resolved") == [0]

    office.close(thread)
    assert office.counts("resolved") == [0]


def test_a_person_can_still_resolve_a_thread_that_was_closed_unanswered(office):
    thread = office.ask("maya", fail(400))
    office.close(thread)

    office.press(f"threads/{thread}", "Send", mode="reply", body="Sorry for the wait.")

    assert office.counts(*OUTCOME) == [1, 1, 0, 0, 0]


def test_a_second_question_that_is_closed_unanswered_unresolves_the_thread(office):
    office.ask("maya")
    office.close(office.ask("maya", fail(400)))

    assert office.counts(*OUTCOME) == [1, 0, 0, 0, 0]


def test_a_late_bounce_unresolves_a_thread_until_a_person_answers(make_office, database_url):
    office = make_office(database_url=database_url)
    thread = office.ask("maya")
    assert office.counts("resolved") == [1]

    office.change(Delivery, state="failed")
    assert office.counts("resolved") == [0]

    office.press(f"threads/{thread}", "Send", mode="reply", body="Here it is again.")
    assert office.counts("resolved", "resolved_alone") == [1, 0]


def test_only_threads_with_a_customer_count_but_every_thread_costs(make_office):
    prices = {"gpt-5.4-mini": {"input": 1000, "output": 0}}
    office = make_office(PROTEGE_STAFF="*@staff.example", PROTEGE_PRICES=prices)
    office.receive(sender="news@example.com", headers={"Precedence": "bulk"})
    office.run(ANSWER, say(""), sender="kim@staff.example")
    office.change(Thread, Thread.id == office.ask("spammer"), spam_at=now())
    office.model.script(say("Done."))
    gateway.message(to=SUPPORT, subject="Stock", body="Count the tubs.")
    office.host.drain()
    office.ask("maya")

    total = office.table()["All"]

    assert [total[name] for name in ("threads", "cost_per_resolved_usd")] == ["1", "0.2"]
    assert float(total["cost_usd"]) == len(office.model.requests) / 10


def test_a_hand_off_and_its_reason_are_still_counted_after_the_thread_is_closed(office):
    thread = office.ask("maya", hand_off(category="complaint"), GOODBYE)
    office.ask("tom", hand_off(), GOODBYE)
    office.ask("eve", hand_off(category="no such thing"), GOODBYE)
    office.press(f"threads/{thread}", "Send", mode="reply", body="I am sorry.")
    office.close(thread)

    assert office.counts(*OUTCOME) == [3, 1, 0, 3, 0]
    assert office.counts("handed_off_complaint", "handed_off_other") == [1, 2]
    assert "missing_information" in str(office.model.requests[0]["tools"])
    [row] = office.listed(office.client.page(REPORTS).select_one("#complaint a")["href"])
    assert "She wants <b>Sam</b>." in words(row)


def test_a_take_over_counts_for_its_operator_after_the_thread_is_given_back(office):
    thread = office.ask("maya")
    office.ask("tom")
    office.post(f"threads/{thread}/take-over")
    office.post(f"threads/{thread}/give-back")

    rows = office.table("by=operator")

    del rows["All"]
    assert rows.pop("No operator")["resolved_alone"] == "1"
    assert [row["resolved_with_person"] for row in rows.values()] == ["1"]


def test_writing_again_reopens_a_thread_only_after_closing_or_a_quiet_day(office):
    office.ask("soon")
    office.close(office.ask("closed"))
    office.move(office.ask("late"), asked=now() - timedelta(hours=25))
    for name in ("soon", "closed", "late"):
        office.ask(name, call("send_email", body="Here is more."))

    assert office.counts("resolved", "reopened") == [3, 2]
    rows = office.listed(f"{REPORTS}/threads?figure=reopened")
    assert [words(row.a) for row in rows] == ["Order of closed", "Order of late"]


def test_drafts_are_counted_by_what_a_person_decided(office):
    office.change(type(office.persona), drafts=True)
    for name in ("sent", "edited", "rejected", "waiting"):
        office.run(ANSWER, sender=f"{name}@example.com")
    office.press("approvals/1", "Send")
    office.press("approvals/2", "Send", body="It left today.")
    office.post("approvals/3/reject")

    assert office.counts("drafts_unedited", "drafts_edited", "drafts_rejected") == [1, 1, 1]
    assert office.counts("resolved", "resolved_alone") == [2, 0]


def test_a_draft_counts_although_no_customer_has_written(office):
    office.change(type(office.persona), drafts=True)
    office.model.script(call("send_email", to=[MAYA], subject="Hi", body="It left."), say(""))
    gateway.message(to=SUPPORT, subject="Shipped", body=f"Tell {MAYA}.")
    office.host.drain()
    office.press("approvals/1", "Send")

    assert office.counts("threads", "drafts_unedited") == [0, 1]
    assert len(office.listed(f"{REPORTS}/threads?figure=drafts_unedited")) == 1


def test_percentiles_are_by_rank_and_rounded_up(office):
    for number, seconds in enumerate([5, 20, 61, 3000, 7201]):
        thread = office.ask(f"c{number}")
        asked = now() - timedelta(days=1 + 20 * number)
        office.move(thread, asked=asked, answered_after=timedelta(seconds=seconds))

    year, month = (office.table(f"period={days}")["All"] for days in (365, 30))

    assert [year["first_reply_median_seconds"], year["resolution_p90_seconds"]] == ["120", "10800"]
    assert [month["first_reply_median_seconds"], month["first_reply_p90_seconds"]] == ["5", "20"]
    assert office.shown("#first_reply", "period=365").endswith("2 min 90th percentile: 3 h")


def test_a_change_that_commits_late_is_not_missed(make_office, postgres_url):
    office = make_office(database_url=postgres_url)
    office.ask("maya")
    with office.host.db.engine.begin() as slow:
        slow.execute(Delivery.__table__.update().values(state="failed"))
        office.change(Message, subject="Changed meanwhile")
        assert office.counts("resolved") == [1]

    assert office.counts("resolved") == [0]
