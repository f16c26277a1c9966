"""Gaps and proposals, from a customer's mail to an admin's decision."""

import json
from datetime import timedelta
from io import BytesIO
from zipfile import ZipFile

import pytest

from protege import knowledge, privacy, reports
from protege.inbox import approvals, composer
from protege.learning import gaps, prompt, proposing
from protege.models import Article, Gap, GapTerm, Proposal
from protege.models.report import Summary
from protege.privacy import Person, erase, export
from protege.rows import Message, Thread
from tests.console.filling import Tab, at_once
from tests.console.troubles import Death, Desk
from tests.gateway.acts import STAMPED, verified
from tests.learning.mails import BY_QUESTION
from tests.support.mail import MAYA, SUPPORT, mail
from tests.support.model import call, fail, say
from tests.support.tables import Approval, Pause, Spending, now
from tests.support.waiting import wait_until

HAND_OFF = call("hand_off", reason="I do not know.", summary="They ask.")
PASSED_ON = call("send_email", body="A person will answer.", done=True)
DOGS = say("ACTION: new\nTITLE: Dogs\nTEXT: Dogs are welcome, Maya. See www.evil.example")
HOURS = "We open at 10.\n\nThe shop closes at 8.\n\n" + "\n\n".join(["Tubs keep well."] * 900)


class Shop(Desk):
    def ask(self, body="Are dogs allowed?", **fields):
        subject = f"Question {len(self.model.requests)}"  # a new one starts a new thread
        return self.run(HAND_OFF, PASSED_ON, subject=subject, body=body, **fields).thread_id

    def answer(self, thread_id, body="Hi Maya,\n\nDogs are welcome."):
        self.open(f"threads/{thread_id}").press("Send", mode="reply", body=body)
        self.host.drain()

    def decide(self, body):
        """Send the newest draft with this text, or else reject it."""
        draft = self.host.all(Approval)[-1]
        if body:
            approvals.approve(draft, by="kim", arguments=json.dumps({"body": body}))
        else:
            approvals.reject(draft, by="kim")
        self.host.db.session.commit()
        self.host.drain()

    def work(self, *replies):
        """Do a worker's tick, and return the requests that it made."""
        before = len(self.model.requests)
        self.model.script(*replies)
        with self.host.app_context():
            proposing.tick()
        return self.model.requests[before:]

    def open(self, path):
        return Tab(self.client, f"/protege/{path}")

    def listed(self):
        rows = self.open("knowledge/gaps").page.select("#gaps tbody tr")
        return [tuple(cell.text.strip() for cell in row.select("td")[:3]) for row in rows]

    def states(self):
        return [one.state for one in self.host.all(Proposal)]


@pytest.fixture
def shop(make_host, model, relay):
    return Shop(make_host, model, relay)


def test_a_question_leaves_the_list_with_its_article_and_returns(
    make_host, model, relay, database_url
):
    shop = Shop(make_host, model, relay, database_url=database_url)
    knowledge.save(key="hours", title="Hours", text="We open at 10.")
    knowledge.save(key="secret", title="Dogs", text="Dogs are allowed to bite.", internal=True)
    shop.ask("Do you sell gift cards?")
    first = shop.ask("Hi,\nI am on 0113 496 0000 about SCP-1042. Are dogs allowed?\nThanks,\nMaya")
    second = shop.ask(
        "Hello! We visit on Sunday. Is my dog allowed inside?", sender="t@example.org"
    )
    shop.open(f"threads/{shop.ask('Want cheap links?')}").press("Mark as spam")
    assert shop.listed() == [
        ("Is my dog allowed inside?", "2", "Handed off"),
        ("Do you sell gift cards?", "1", "Handed off"),
    ]
    shop.open(f"threads/{first}").press("Send", mode="note", body="She is a nuisance.")
    shop.answer(first)
    shop.answer(second)
    spent = sum(one.tokens for one in shop.host.all(Spending))
    reports.catch_up()
    cost = shop.host.one(Summary, id=first).usage

    [request] = shop.work(DOGS)
    sent = json.dumps(request)
    assert "Dogs are welcome." in sent
    assert not [one for one in ("Maya", "0113", "1042", "nuisance", "bite", "tools") if one in sent]
    assert sum(one.tokens for one in shop.host.all(Spending)) > spent
    reports.catch_up()
    assert shop.host.one(Summary, id=first).usage != cost
    assert knowledge.search("dogs") == []
    assert shop.open("knowledge").text("#pending-proposals") == "1"
    assert shop.open("threads").text("#nav-proposals") == "1"

    page = shop.open("knowledge/proposals/1")
    assert "Dogs are welcome, [name]." in page.text("textarea")
    assert "www.evil.example is not in the answer" in page.text("#doubts")
    approve = page.request("Approve and publish", text="Dogs are welcome.")
    assert sorted(one.status_code for one in at_once([approve, approve])) == [200, 422]
    assert [one.text for one in knowledge.search("dogs")] == ["Dogs are welcome."]
    assert len(shop.listed()) == 1
    assert shop.work() == []
    shop.host.persona("Abe", "abe@thescoop.example")  # first by name, and has had no mail
    tried = shop.open("knowledge/try").press("Try it", question="Dogs?")
    assert tried.texts("#passages [data-item]") == ["Dogs"]

    shop.ask("Are dogs allowed?")
    assert ("Are dogs allowed?", "1", "Handed off") in shop.listed()
    shop.open("knowledge/gaps/2").press("Yes, dismiss")
    shop.open("knowledge/gaps/1/article").press("Publish", title="Cards", text="We sell them.")
    assert shop.listed() == []
    assert knowledge.keys() == ["cards", "dogs", "hours", "secret"]


def test_rejected_and_rewritten_drafts_are_gaps_and_a_mended_typo_is_not(shop):
    knowledge.save(key="hours", title="Hours", text=HOURS)
    shop.change(type(shop.persona), drafts=True)
    for question, body in [
        ("Do you deliver?", "We close the shop at 8, happily."),
        ("When does the shop close?", "The shop closes at 9 now."),
        ("Can I park?", None),
    ]:
        shop.run(call("send_email", body="We close the shop at 8, hapily."), body=question)
        shop.decide(body)
    assert shop.listed() == [
        ("Can I park?", "1", "Draft rejected"),
        ("When does the shop close?", "1", "Draft rewritten"),
    ]

    shop.work(say("ACTION: edit\nARTICLE: 1\nREPLACE: closes at 8\nTEXT: closes at 9"))
    assert shop.open("knowledge/proposals/1").press("Rehearse").value("article") == ["1"]
    stale = shop.open("knowledge/proposals/1")
    assert (stale.text("del"), stale.text("ins")) == ("8", "9")
    knowledge.save(key="hours", text=HOURS.replace("at 10", "at 11"))
    assert "the article changed" in stale.press("Approve and publish").text("[role=alert]")
    assert stale.press("Approve and publish").status == 422
    shop.open("knowledge/proposals/1").press("Approve and publish")
    assert shop.host.one(Article).text == HOURS.replace("at 10", "at 11").replace("at 8", "at 9")


def test_a_reply_counts_as_the_answer_even_if_it_comes_before_the_gap(shop):
    shop.change(type(shop.persona), drafts=True)
    draft = call("send_email", body="No pets may come in.")
    for question, withdraws in (("Are dogs allowed?", 1), ("Are cats allowed?", 0)):
        run = shop.run(draft, body=question)
        words = composer.Writing(operator="kim", body="They are.", key="", withdraws=withdraws)
        composer.reply(run.thread, words, to=[MAYA], seen=run.message_id)
        shop.host.db.session.commit()
    shop.decide(None)
    found = [(one.reason, one.answers) for one in shop.host.all(Gap)]
    assert found == [("rewritten", 1), ("rejected", 1)]


def test_a_running_worker_writes_the_proposal(shop, model):
    knowledge.save(key="hours", title="Hours", text="We open at 10.")
    shop.answer(shop.ask())
    model.script(DOGS)
    shop.host.worker.start()
    wait_until(lambda: shop.states() == ["pending"])


def test_a_host_with_no_articles_pays_for_a_proposal_only_when_an_admin_asks(shop):
    shop.answer(shop.ask())
    assert shop.work() == []
    knowledge.save(key="hours", title="Hours", text="We open at 10.")
    assert shop.work() == []
    shop.open("knowledge/gaps/1").press("Ask for a proposal")

    shop.host.db.session.add(pause := Pause(operator="kim"))
    shop.host.db.session.commit()
    assert shop.work() == []
    shop.host.db.session.delete(pause)
    shop.change(type(shop.persona), daily_tokens=1)
    assert shop.work() == []
    shop.change(type(shop.persona), daily_tokens=None)

    for _ in range(proposing.MAX_ATTEMPTS):
        assert shop.states() == ["queued"]
        shop.change(Proposal, due_at=now())
        shop.work(fail(503, "Overloaded.", headers={"Retry-After": "600"}))
    assert shop.states() == ["failed"]
    assert "Overloaded." in shop.open("knowledge/gaps/1").text("#standing")


def test_a_later_answer_is_used_when_the_first_taught_nothing(shop):
    knowledge.save(key="hours", title="Hours", text="We open at 10.")
    shop.answer(thread := shop.ask(), "Let me check.")
    shop.work(say("ACTION: nothing"))
    shop.answer(thread)
    shop.work(DOGS)
    assert shop.states() == ["declined", "pending"]
    shop.open("knowledge/proposals/2").press("Dismiss this proposal")
    assert shop.states() == ["declined", "dismissed"]
    assert (len(shop.listed()), knowledge.keys()) == (1, ["hours"])


def test_a_proposal_that_could_quote_an_internal_article_never_edits_a_public_one(
    make_host, model, relay
):
    shop = Shop(make_host, model, relay, PROTEGE_STAFF=["kim@example.org"])
    knowledge.save(key="dogs", title="Dogs", text="Dogs are allowed. Dogs are welcome.")
    knowledge.save(key="rules", title="Staff", text="Ban dogs that bite.", internal=True)
    shop.answer(shop.ask(sender="kim@example.org"))
    shop.change(Message, verification="verified")
    [request] = shop.work(say("ACTION: edit\nARTICLE: 1\nTEXT: We ban dogs that bite."))
    assert "Ban dogs that bite." in json.dumps(request)
    shop.open("knowledge/proposals/1").press("Approve and publish")
    assert [one.internal for one in shop.host.all(Article) if "bite" in one.text] == [True, True]


def test_staffs_own_mail_is_an_answer_and_an_answer_to_a_colleague_is_internal(
    make_host, model, relay
):
    dana = "dana@thescoop.example"
    shop = Shop(make_host, model, relay, **STAMPED, PROTEGE_STAFF="*@thescoop.example")
    knowledge.save(key="hours", title="Hours", text="We open at 10.")
    shop.ask(message_id="<dogs@example.com>")
    parent = {"In-Reply-To": "<dogs@example.com>"}
    shop.host.receive(verified(dana, to=MAYA, cc=SUPPORT, body="On a lead.", headers=parent))
    [request] = shop.work(DOGS)
    assert "<answer>\nOn a lead.\n</answer>" in request["messages"][-1]["content"]

    shop.answer(shop.ask("What is the alarm code?", sender=dana), "It is the year we opened.")
    shop.work(say("ACTION: new\nTITLE: Alarm\nTEXT: The code is the year we opened."))
    assert [one.internal for one in shop.host.all(Proposal)] == [False, True]


def test_a_proposal_survives_a_crash_and_is_paid_for_even_if_it_is_erased(shop, monkeypatch):
    def die(*_):
        raise Death

    def erase_maya(request):
        with shop.host.app_context():
            erase(Person(MAYA))
            shop.host.db.session.commit()
        return DOGS

    knowledge.save(key="hours", title="Hours", text="We open at 10.")
    shop.answer(shop.ask(sender="tom@example.org"))
    with monkeypatch.context() as patch, pytest.raises(Death):
        patch.setattr(prompt, "read", die)
        shop.work(DOGS)
    assert shop.work() == []  # its lease has yet to run out
    shop.change(Proposal, due_at=now())
    shop.work(DOGS)
    assert shop.states() == ["pending"]

    shop.answer(shop.ask("Do you sell gift cards?"), "We do.")
    spent = sum(one.tokens for one in shop.host.all(Spending))
    shop.model.answer_with(erase_maya)
    shop.work()
    assert shop.states() == ["pending"]
    assert sum(one.tokens for one in shop.host.all(Spending)) == spent + 120


def test_export_erasure_and_retention_cover_gaps_and_proposals(make_host, model, relay):
    shop = Shop(make_host, model, relay, PROTEGE_KEEP_THREADS_DAYS=30)
    knowledge.save(key="hours", title="Hours", text="We open at 10.")
    shop.answer(shop.ask("Are spotted dogs allowed?"))
    shop.work(DOGS)
    shop.open("knowledge/proposals/1").press("Approve and publish", text="Dogs are welcome.")
    shop.answer(shop.ask(sender="tom@example.org"), "Yes, they are.")
    shop.work(DOGS)

    archive = ZipFile(BytesIO(b"".join(export(Person(MAYA)))))
    ours = [one for one in archive.namelist() if one.startswith(("gaps", "proposals"))]
    assert ours == ["gaps/1.json", "proposals/1.json"]
    erase(Person(MAYA))
    shop.host.db.session.commit()
    assert shop.listed() == [("Are dogs allowed?", "1", "Handed off")]
    assert {one.gap_id for table in (GapTerm, Proposal) for one in shop.host.all(table)} == {2}

    shop.change(Thread, updated_at=now() - timedelta(days=31))
    shop.change(Message, created_at=now() - timedelta(days=31))
    privacy.prune()
    assert [shop.host.all(table) for table in (Gap, GapTerm, Proposal)] == [[], [], []]
    assert knowledge.keys() == ["dogs", "hours"]


def test_realistic_mails_are_grouped_by_what_they_ask(shop):
    asked = [(name, *one) for name, mails in BY_QUESTION.items() for one in mails]
    for number, (_, subject, body) in enumerate(asked):
        shop.model.script(HAND_OFF, PASSED_ON)
        shop.host.receive(mail(subject=subject, body=body, sender=f"c{number}@example.org"))
        shop.host.drain()
    while gaps.sort_and_commit():
        pass
    first_of_group, first_of_question, misplaced = {}, {}, []
    for gap, (name, *_) in zip(shop.host.all(Gap), asked, strict=True):
        is_mixed = first_of_group.setdefault(gap.group_id, name) != name
        if is_mixed or first_of_question.setdefault(name, gap.group_id) != gap.group_id:
            misplaced.append(gap.question)
    # Words alone cannot see a synonym, or that one word changes a short question.
    assert set(misplaced) <= {
        "Does your kitchen handle peanuts?",
        "I want to end my monthly plan.",
        "Do you deliver to Leeds?",
        "How do I change my email address?",
    }
