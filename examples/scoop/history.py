"""Four weeks of made-up threads, so that the views and reports have something to show.

The test kit plays each one through the real system with a scripted model, and mails nobody.
Do not copy this file: it sets Protege's clock back, and uses modules that are not public.
"""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from random import Random
from typing import NamedTuple
from unittest.mock import patch

from flask import Flask
from sqlalchemy import update

from examples.scoop.models import Customer, Order, db
from examples.scoop.seed import OPERATOR, RESPONDER
from examples.scoop.settings import STAND_IN
from protege import OperatorAccounts
from protege.core import triage
from protege.inbox import alerts, composer, needs_you, saved_replies, snoozing, spam, takeover, team
from protege.learning import gaps
from protege.models import Delivery, MemberAlert, PersonaRecord, Priority, Thread
from protege.models.operator import Account, Role
from protege.providers import ToolCall, Turn
from protege.testing import Kit, RunResult, call

SUPPORT, PRIYA = "support@thescoop.example", "priya@thescoop.example"
EVERYTHING = 2**31 - 1  # as the id of the newest message that an operator has seen
TEAM = {OPERATOR: "Alex", RESPONDER: "Robin", PRIYA: "Priya"}
CUSTOMERS = ["Ines Duarte", "Tom Becker", "Yuki Mori", "Grace Okafor", "Leo Rossi", "Nina Patel"]
CUSTOMERS += ["Ben Walsh", "Sara Lind", "Ravi Nair", "Chloe Martin", "Dan Novak"]
SAVED_REPLIES = {
    "Catering": "Hi {first_name},\n\nWe would love to. What is the date, and how many are coming?",
    "Replacement": "Hi {first_name},\n\nI'm sorry about that. A new tub is on its way to you.",
    "We are checking": "Hi {first_name},\n\nI have asked the kitchen, and will write again today.",
}


class Question(NamedTuple):
    tag: str
    subject: str
    words: str
    answer: str = ""


class Problem(NamedTuple):
    """A question that the persona hands off."""

    question: Question
    category: str
    reason: str


QUESTIONS = [
    Question("flavors", "Vegan flavors", "Is anything vegan?", "Yes, our Mango Sorbet is vegan."),
    Question("delivery", "Saturdays", "Do you deliver on Saturdays?", "We do, from 10 until 4."),
    Question("billing", "Gift cards", "Can I pay with a gift card?", "Yes, at the checkout."),
    Question("flavors", "Tub size", "How many does a tub serve?", "A tub serves about four."),
    Question("delivery", "Not at home", "What if I am out?", "We leave it in a cool bag."),
    Question("flavors", "Keeping a tub", "How long does a tub keep?", "It keeps for a month."),
    Question("delivery", "Collecting", "Can I collect my order?", "Of course. We close at 8."),
]
PROBLEMS = [
    Problem(
        Question("catering", "Office party", "Who can plan a party for 40?", "I will ring today."),
        "asked_for_a_person",
        "They want to plan a party with a person.",
    ),
    Problem(
        Question(
            "billing", "Charged twice", "I was charged twice.", "I have cancelled one charge."
        ),
        "not_allowed",
        "I cannot see or reverse card payments.",
    ),
    Problem(
        Question("delivery", "Late again", "It is late again!", "Sorry! Your next one is free."),
        "complaint",
        "They are unhappy about a second late delivery.",
    ),
    Problem(
        Question("billing", "Invoice", "Can I speak to your accountant?", "I will ring you at 3."),
        "asked_for_a_person",
        "They ask for the person who writes our invoices.",
    ),
    Problem(
        Question("catering", "Wedding cart", "Who books your cart?", "I do! Which date is it?"),
        "asked_for_a_person",
        "They ask for someone who books the cart.",
    ),
    Problem(
        Question("flavors", "Nut allergy", "I am allergic to nuts. Is the vanilla safe?"),
        "missing_information",
        "I do not know how the kitchen handles nuts.",
    ),
    Problem(
        Question("billing", "Wholesale prices", "Could my cafe get a discount on 30 tubs a week?"),
        "not_allowed",
        "I cannot agree to a discount.",
    ),
]


class History:
    """Plays threads in the past. It also stands in for `datetime` as Protege's clock."""

    def __init__(self, kit: Kit) -> None:
        self.kit, self.random, self.ago, self.count = kit, Random(1), timedelta(), 0

    def now(self, zone: tzinfo = UTC) -> datetime:
        return datetime.now(zone) - self.ago

    def play(self) -> None:
        sundae = db.session.query(PersonaRecord).filter_by(address=SUPPORT).one()
        sundae.drafts = True  # in its first days, the team read each mail before it went
        try:
            for days, verdict in [(27, "edit"), (26, "send"), (25, "reject"), (25, "send")]:
                self.decide(self.answer(days), verdict)
        finally:
            sundae.drafts = False
            db.session.commit()
        problems = iter(PROBLEMS)
        for days in (22, 21, 20, 20, 18, 15, 13, 13, 11, 8, 7, 6, 6, 4):
            if self.count % 4 == 1:
                self.settle(days, next(problems))
            elif days == 18:
                self.write_again(self.answer(days))
            else:
                self.answer(days)
        self.leave_some_work(*problems)

    def leave_some_work(self, snoozed: Problem, assigned: Problem, unassigned: Problem) -> None:
        advert = Question("", "Rank first in every search", "Buy 5,000 links today!")
        run = self.receive(3, advert, call("no_reply", reason="It is an advert."))
        spam.mark(self.thread(run), by=PRIYA, seen=EVERYTHING)

        thread = self.hand_off(2, snoozed)
        self.ago -= timedelta(minutes=20)
        self.reply(thread, RESPONDER, snoozed.question.answer)
        snoozing.snooze(thread, by=RESPONDER, until=None)

        thread = self.hand_off(1, assigned, call("remember", fact="They are allergic to nuts."))
        takeover.assign(thread, to=OPERATOR, by=RESPONDER)
        triage.set_priority(thread, Priority.HIGH)
        note = "@Alex, you know the kitchen best. Could you answer this one?"
        composer.note(thread, composer.Writing(operator=RESPONDER, body=note, key=""))

        self.hand_off(0, unassigned)

    def answer(self, days: int) -> RunResult:
        question = QUESTIONS[self.count % len(QUESTIONS)]
        return self.receive(days, question, call("tag_thread", tags=[question.tag]))

    def decide(self, run: RunResult, verdict: str) -> None:
        by, [draft] = self.wait_for_someone(), self.kit.approvals
        if verdict == "reject":
            stop = call("no_reply", reason="A person will answer.")
            self.kit.model.script(self.turn(stop), self.turn())
            self.kit.reject(by=by, note="I will answer this myself.")
            self.reply(self.thread(run), by, "Yes, and I have added $5 to your card as a welcome.")
            takeover.close(self.thread(run), by=by)
        elif verdict == "edit":
            self.kit.approve(by=by, arguments={"body": f"{draft.arguments['body']} Enjoy!"})
        else:
            self.kit.approve(by=by)

    def write_again(self, run: RunResult) -> None:
        self.ago -= timedelta(hours=26)
        self.kit.model.script(self.turn(call("send_email", body="Yes, every day.", done=True)))
        words, sender = "Thanks! Are you open on holidays too?", run.outbox[0].to[0]
        self.kit.deliver(to=SUPPORT, sender=sender, body=words, in_reply_to=run, verified=True)

    def settle(self, days: int, problem: Problem) -> None:
        thread, by = self.hand_off(days, problem), self.wait_for_someone()
        self.reply(thread, by, problem.question.answer)
        takeover.close(thread, by=by)

    def hand_off(self, days: int, problem: Problem, *calls: ToolCall) -> Thread:
        question, category, reason = problem
        why = {"category": category, "reason": reason, "summary": f"They wrote: {question.words}"}
        calls += call("tag_thread", tags=[question.tag]), call("hand_off", **why)
        passed_on = question._replace(answer="I have passed this on. A person will answer you.")
        return self.thread(self.receive(days, passed_on, *calls))

    def receive(self, days: int, question: Question, *calls: ToolCall) -> RunResult:
        """Deliver a mail some days ago. The persona makes the calls, and sends any answer."""
        db.session.commit()
        self.ago = timedelta(days=days, minutes=400 - 15 * self.count)
        name = CUSTOMERS[self.count % len(CUSTOMERS)] if question.answer else "Link Deals"
        self.count += 1
        if question.answer:
            body = f"Hi {name.split()[0]},\n\n{question.answer}"
            self.kit.model.script(self.turn(*calls, call("send_email", body=body, done=True)))
        else:
            self.kit.model.script(self.turn(*calls), self.turn())
        sender, subject, words = f"{name} <{_address(name)}>", question.subject, question.words
        return self.kit.deliver(
            to=SUPPORT, sender=sender, subject=subject, body=words, verified=True
        )

    def turn(self, *calls: ToolCall) -> Callable[[object], Turn]:
        def think(_request: object) -> Turn:
            self.ago -= timedelta(seconds=self.random.randint(3, 12))
            return Turn(calls=calls, model=STAND_IN)

        return think

    def reply(self, thread: Thread, by: str, words: str) -> None:
        writing = composer.Writing(operator=by, body=words, key="")
        composer.reply(thread, writing, to=[thread.contact], seen=EVERYTHING, signed_as=TEAM[by])
        self.kit.drain()

    def wait_for_someone(self) -> str:
        self.ago -= timedelta(minutes=self.random.randint(8, 95))
        return list(TEAM)[self.count % len(TEAM)]

    def thread(self, run: RunResult) -> Thread:
        return db.session.get_one(Thread, run.thread_id)


def add(app: Flask, operators: OperatorAccounts) -> None:
    """Add a team, tags, saved replies, customers and their threads to a new shop."""
    operators.add(PRIYA, secrets.token_urlsafe(), role="responder", name=TEAM[PRIYA])
    db.session.execute(update(Account).filter_by(email=OPERATOR).values(name=TEAM[OPERATOR]))
    team.record(OPERATOR, name=TEAM[OPERATOR], role=Role.ADMIN)
    for title, body in SAVED_REPLIES.items():
        saved_replies.add(title=title, body=body)
    for place, name in enumerate(CUSTOMERS):
        order = Order(number=f"SCP-{901 + place:04}", contents="2 Vanilla Bean", paid_cents=1500)
        order.status, order.placed_on = "delivered", datetime.now(UTC).date() - timedelta(days=30)
        db.session.add(Customer(name=name, email=_address(name), orders=[order]))

    with Kit(app) as kit, patch("protege.db.base.datetime", history := History(kit)):
        kit.create_tags("billing", "catering", "delivery", "flavors")
        history.play()
        db.session.execute(update(Delivery).values(detail="This mail is made up."))
        # Count every alert as sent, so that none is mailed when a relay is set.
        db.session.execute(update(MemberAlert).values(awaits_mail=False))
        for group in needs_you.GROUPS:
            alerts._record_new_items(group)
        db.session.commit()
        while gaps.sort_and_commit():
            pass


def _address(name: str) -> str:
    return f"{name.lower().replace(' ', '.')}@example.org"
