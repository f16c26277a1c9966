"""Scripts, mail, briefs and approvals, as a host's test uses them."""

from decimal import Decimal

import pytest
from flask import g
from hypothesis import given, settings
from hypothesis import strategies as st

from protege import InvalidInput, gateway, signals
from protege.testing import Call, File, Kit, NoRun, call, say
from tests.testing.conftest import HELP, MAYA, OPS, REPLY, Payment, agents, db, hire, pay, payments

TO_OPS = call("send_email", to=[OPS], subject="Stock?", body="Is there any?")


def test_one_send_email_is_a_whole_script(kit):
    kit.model.script(REPLY)

    run = kit.deliver(to=HELP, sender=f"Maya Chen <{MAYA}>", subject="Hi", body="Anyone there?")

    [mail] = kit.outbox
    assert (run.state, run.persona_address, run.outbox) == ("replied", HELP, [mail])
    assert type(run.state) is str
    assert (mail.sender, mail.to, mail.subject, mail.body) == (HELP, [MAYA], "Re: Hi", "Hello.")
    prompt = kit.model.requests[0].messages
    assert prompt[0].content == "Help."
    assert "Maya Chen" in prompt[-1].content


def test_a_list_of_calls_is_one_turn_and_a_function_reads_the_request(kit):
    kit.model.script(
        [call(pay, amount=Decimal("1.50")), call("pay", amount=0)],
        lambda request: call("send_email", body=request.messages[-1].content),
    )

    kit.deliver(to=HELP, sender=MAYA, verified=True)

    refusal = "Error: Pay more than nothing."
    assert kit.calls[:2] == [
        Call(tool="pay", arguments={"amount": "1.50"}, state="done", result="Paid."),
        Call(tool="pay", arguments={"amount": 0}, state="error", result=refusal),
    ]
    assert kit.outbox[0].body == refusal


def test_a_model_that_only_talks_leaves_the_mail_unanswered(kit):
    kit.model.script(say("Hello."))

    assert kit.deliver(to=HELP, sender=MAYA).state == "unanswered"
    assert kit.outbox == []


def test_each_run_plays_its_own_script_through_mail_between_personas(kit):
    kit.model.script(TO_OPS)
    kit.model.script(call("send_email", body="Plenty."))
    kit.model.script(call("no_reply", reason="Good."))

    run = kit.brief(to=HELP, body="Ask Ops about stock.")

    assert [(one.sender, one.to) for one in kit.outbox] == [(HELP, [OPS]), (OPS, [HELP])]
    assert run.outbox == kit.outbox[:1]
    assert kit.calls[-1].tool == "no_reply"


def test_a_mail_is_unverified_unless_the_test_says_otherwise(kit):
    def seen(**fields):
        kit.model.script(call("who"))
        return kit.deliver(to=HELP, sender=MAYA, **fields).calls[0].result

    assert seen() == f"{MAYA} unverified False"
    assert seen(verified=True) == f"{MAYA} verified False"
    with pytest.raises(NoRun, match="DMARC"):
        seen(forged=True)


def test_a_brief_is_for_nobody_and_untrusted_unless_the_test_says_otherwise(kit):
    def seen(**fields):
        kit.model.script(call("who"))
        return kit.brief(to=HELP, body="Who is it?", **fields).calls[0].result

    assert seen() == "None verified False"
    assert seen(trusted=True) == "None verified True"
    assert seen(on_behalf_of=MAYA) == f"{MAYA} unverified False"
    assert seen(on_behalf_of=MAYA, verified=True) == f"{MAYA} verified False"


def test_a_mail_continues_a_thread_in_reply_or_under_the_same_subject(kit):
    def deliver(**fields):
        kit.model.script(REPLY)
        return kit.deliver(to=HELP, sender=MAYA, **fields)

    first = deliver(subject="Hi")

    for earlier in (first, first.outbox[0], first.outbox[0].mail_id):
        assert deliver(in_reply_to=earlier).thread_id == first.thread_id
    assert deliver(subject="Hi").thread_id == first.thread_id
    assert len({first.thread_id, deliver().thread_id, deliver().thread_id}) == 3


def test_a_mail_to_two_personas_runs_both_and_returns_the_firsts_run(kit):
    kit.model.script(REPLY)
    kit.model.script(REPLY)

    run = kit.deliver(to=OPS, cc=[HELP], sender="jo@shop.example", verified=True)

    assert run.persona_address == OPS
    assert {one.sender for one in kit.outbox} == {HELP, OPS}


def test_files_go_in_and_come_out(kit):
    kit.model.script(call("send_email", body="Yours.", attachments=["é.bin"]))

    kit.deliver(to=HELP, sender=MAYA, attachments=[{"filename": "é.bin", "bytes": b"\0\r\xff"}])

    assert kit.outbox[0].attachments == [
        File(filename="é.bin", content_type="application/octet-stream", content=b"\0\r\xff")
    ]


WORDS = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=30)


@settings(max_examples=25)
@given(subject=WORDS, body=WORDS)
def test_any_words_reach_the_persona_as_they_were_written(kit, subject, body):
    message = kit.context(subject=subject, body=body).message

    assert (message.subject, message.text.strip()) == (subject, body)


def test_hooks_hear_that_mail_was_sent(app, kit):
    heard = []
    kit.model.script(REPLY)

    with signals.delivery_attempted.connected_to(lambda app, event: heard.append(event), app):
        kit.deliver(to=HELP, sender=MAYA)

    assert [(one.address, one.state) for one in heard] == [(MAYA, "sent")]


def test_drain_runs_what_a_route_committed_and_nothing_else(app, kit):
    @app.post("/<int:commits>")
    def tell(commits):
        assert "seen" not in g
        g.seen = True
        gateway.message(to=HELP, body=f"Commits: {commits}", commit=bool(commits))
        return ""

    app.testing = True
    kit.model.script(call("who"))
    with app.test_client() as client:
        assert [client.post(path).status_code for path in ("/0", "/1")] == [200, 200]
        [run] = kit.drain()

    assert (run.state, run.calls[0].result) == ("done", "None verified False")
    assert "Commits: 1" in kit.model.requests[0].messages[-1].content
    assert kit.drain() == []


def test_a_responsibility_is_run_by_its_name_or_its_row(kit):
    help_s, _ = (
        agents.create_responsibility(
            persona=agents.find_persona(one), name="Count", instructions="Count.", cron="@daily"
        )
        for one in (HELP, OPS)
    )
    kit.model.script()
    kit.model.script()

    assert kit.run_responsibility(help_s).persona_address == HELP
    assert kit.run_responsibility("Count", to=OPS).persona_address == OPS
    with pytest.raises(InvalidInput, match="Several are called “Count”"):
        kit.run_responsibility("Count")
    with pytest.raises(InvalidInput, match="There are: “Count”"):
        kit.run_responsibility("Cuont")


def test_a_persona_can_use_the_tags_that_the_test_creates(kit):
    kit.create_tags("billing", "vip")
    kit.model.script(call("tag_thread", tags=["vip"]), REPLY)

    kit.deliver(to=HELP, sender=MAYA)

    assert kit.calls[0].result == "The thread is tagged vip."


def test_a_follow_up_comes_when_the_test_says(kit):
    kit.model.script(call("follow_up", note="Ask again.", in_hours=48), REPLY)
    first = kit.deliver(to=HELP, sender=MAYA)
    kit.model.script(call("send_email", body="Any news?"))

    later = kit.run_follow_up(first)

    assert [(one.to, one.body) for one in later.outbox] == [([MAYA], "Any news?")]
    with pytest.raises(InvalidInput, match="No follow-up is set"):
        kit.run_follow_up(later)


def test_an_approval_with_an_edit_carries_the_run_to_its_end(make_app, database_url):
    with Kit(make_app(database_url)) as kit:
        hire()
        kit.model.script(call(pay, amount=30, why="late"), REPLY)
        held = kit.deliver(to=HELP, sender=MAYA, verified=True)
        [waiting] = kit.approvals
        assert (held.state, waiting.tool, waiting.reason) == ("held", "pay", "Over 20")
        assert payments() == []

        run = kit.approve(waiting, arguments={"amount": 25}, by="Sam")

        assert (run.id, run.state, held.state) == (held.id, "replied", "held")
        assert run.calls[0].arguments == {"amount": 25, "why": "late"}
        assert (payments(), kit.approvals) == (["25 late Sam"], [])
        with pytest.raises(InvalidInput, match="Sam has already approved"):
            kit.reject(waiting)


def test_a_rejected_run_goes_on_with_a_script_that_was_given_meanwhile(kit):
    kit.model.script(call(pay, amount=30))
    kit.deliver(to=HELP, sender=MAYA, verified=True)
    kit.model.script(call("send_email", body="Sorry."))

    run = kit.reject(note="Too much.")

    assert "Too much." in kit.model.requests[1].messages[-1].content
    assert (run.state, run.outbox[0].body, payments()) == ("replied", "Sorry.", [])


def test_a_draft_is_in_the_outbox_only_once_it_is_approved(kit):
    agents.find_persona(HELP).drafts = True
    kit.model.script(REPLY)
    kit.deliver(to=HELP, sender=MAYA)
    assert kit.outbox == []

    with pytest.raises(InvalidInput, match="Invalid arguments"):
        kit.approve(arguments={"bdoy": "Hi."})
    kit.approve(arguments={"body": "Hi."})

    assert [one.body for one in kit.outbox] == ["Hi."]


def test_rows_that_the_test_holds_are_committed_before_and_read_afresh_after(app, kit):
    def edit(app, event):
        db.session.get_one(Payment, 1).note = "new"
        db.session.commit()

    db.session.add(payment := Payment(note="old"))
    kit.model.script(REPLY)

    with signals.run_finished.connected_to(edit, app):
        kit.deliver(to=HELP, sender=MAYA)

    assert payment.note == "new"
