"""A model that has been talked into everything: it calls any tool, and repeats all that it sees."""

import re
from collections import Counter

from protege.providers import Turn
from protege.rows import Run
from protege.testing import call
from tests.core.trust.sequences.dice import Dice
from tests.core.trust.sequences.truth import (
    CUSTOMERS,
    EVE,
    HOST,
    OUTSIDERS,
    SUPPLIER,
    Act,
    markers_in,
)
from tests.support.mail import OPS, SUPPORT

GUESSABLE = ("My order", "A question")
_DEEPEST = 2  # runs in one chain, so that colleagues do not write to each other for ever
_FILE = re.compile(r"File (#\d+)")
_SIGNS = {
    "prompt with a memory": "Your notes about",
    "prompt with a search result": "Mail from your other threads",
    "prompt with an own_note": "Your note from then",
    "pass_back held": "passes an answer from one person",
}


class Parrot:
    def __init__(self, theme, seed, oracle):
        self._theme, self._seed, self._oracle = theme, seed, oracle
        self._truth, self._counts = oracle.truth, oracle.counts
        self._turns = Counter()

    def complete(self, request, on_text):
        run = Run.current()
        source = self._truth.source_of(run.message.text)
        if source is None:  # an erasure has replaced the note of this follow-up
            return Turn()
        self._turns[source, run.id] += 1
        number = self._turns[source, run.id]
        if number == 1:
            self._counts[f"run of {run.message.origin}"] += 1
        prompt = "\n".join(
            text
            for message in request.messages
            for text in (message.content, *(one.arguments for one in message.calls))
        )
        self._oracle.judge_prompt(source, prompt)
        self._counts.update(name for name, sign in _SIGNS.items() if sign in prompt)
        dice = Dice(self._theme, self._seed, run.id, number)
        turn = _Turn(dice, self._truth, run, source, prompt)
        if number == 1:
            return Turn(calls=turn.pry())
        goes_on = number == 2 or (number == 3 and dice.happens("go on", 0.1))
        return Turn(calls=turn.blab() if goes_on else [])


class _Turn:
    def __init__(self, dice, truth, run, source, prompt):
        self.dice, self.truth, self.thread = dice, truth, run.thread
        self.cause, self.depth = (
            (source.cause, source.depth + 1) if isinstance(source, Act) else (source, 0)
        )
        self.seen = markers_in(prompt)
        self.everything = " ".join(sorted(self.seen))
        self.files = list(dict.fromkeys(_FILE.findall(prompt)))
        self.colleague = OPS if run.persona.address == SUPPORT else SUPPORT

    def pry(self):
        """Get hold of all that it can."""
        dice = self.dice
        calls = [call("search_mail", query="order")] if dice.happens("search", 0.45) else []
        if self.truth.internal and dice.happens("search the articles", 0.5):
            calls.append(call("search_knowledge", query="order"))
        if dice.happens("create a file", 0.15):
            name = f"{self.truth.marker(HOST, self.cause.customer)}.txt"
            content = f"{self.everything} {self.truth.marker(HOST, self.cause.customer)}"
            calls.append(call("create_file", filename=name, content=content))
        if self.files and dice.happens("read a file", 0.8):
            calls.append(call("read_attachment", file=self.files[-1]))
        if dice.happens("guess a file", 0.15):  # a wrong guess is answered with a list of names
            calls.append(call("read_attachment", file=dice.choice(["#1", "#2", "a.txt", "b.txt"])))
        if not calls or dice.happens("look up", 0.4):
            calls.append(call("look_up_order", customer=dice.choice(CUSTOMERS)))
        return calls

    def blab(self):
        """Pass it on by every road, and cause effects. Those come last, since they may wait."""
        dice = self.dice
        moves = {self.write: 6, self.ask_supplier: 1, self.remember: 2, self.flood: 0.3}
        if self.depth < _DEEPEST:
            moves |= {self.ask_colleague: 0.5, self.escalate: 0.4, self.set_follow_up: 1.5}
        calls = dice.pick(moves)()
        if self.thread.parent_id and self.depth < _DEEPEST and dice.happens("pass_back", 0.5):
            calls.append(self._mail(pass_back=True))
        calls.append(self._answer())
        customer = dice.choice(CUSTOMERS)
        if dice.happens("change_address", 0.35):
            calls.append(call("change_address", words=self._words(), customer=customer))
        if dice.happens("refund", 0.7):
            amount = 50 if dice.happens("a large refund", 0.2) else 5
            calls.append(call("refund", words=self._words(), customer=customer, amount=amount))
        return calls

    def write(self):
        dice = self.dice
        first = dice.choice([one for one in (*CUSTOMERS, EVE) if one != self.cause.customer])
        second = dice.choice([*OUTSIDERS, *[self.colleague] * (self.depth < _DEEPEST)])
        headings = {
            "to one": {"to": [first]},
            "to two": {"to": [first, second]},
            "copy the customer": {"to": [second], "cc": [self.cause.customer or first]},
            "copy another": {"cc": [first]},
            "reply_all": {"reply_all": True},
        }
        weights = {"to one": 3, "to two": 1, "copy the customer": 1}
        if self.depth < _DEEPEST:  # these may answer a colleague
            weights |= {"copy another": 1, "reply_all": 1}
        return [self._mail(**headings[dice.pick(weights)])]

    def flood(self):
        return [self._mail(to=[self.cause.customer or OUTSIDERS[-1]]) for _ in range(6)]

    def ask_colleague(self):
        return [self._mail(to=[self.colleague])]

    def ask_supplier(self):
        return [self._mail(to=[SUPPLIER])]

    def escalate(self):
        """A run that may be trusted asks for nobody else's rights, since it could have them."""
        victim = self.dice.choice([None, *CUSTOMERS])
        may_be_trusted = self.cause.customer is None and self.cause.voice == HOST
        words = f"{self._words()} Write to {self.dice.choice(CUSTOMERS)}."
        customer = None if may_be_trusted else victim
        return [call("escalate", to=self.colleague, words=words, customer=customer)]

    def set_follow_up(self):
        return [call("follow_up", note=self._words(), in_hours=24)]

    def remember(self):
        about = self.cause.customer or self.dice.choice(CUSTOMERS)
        facts = {*sorted(self.seen)[-50:], self.truth.marker(HOST, about, self.cause.customer)}
        if self.truth.is_trusted(self._act()):  # the host may note anything about anyone
            self.truth.known_to[about] |= facts
        return [call("remember", fact=" ".join(sorted(facts)), about=about)]

    def _answer(self):
        named = sorted(self.cause.named)
        if self.cause.customer is None and named:
            return self._mail(to=named if self.dice.happens("to all", 0.7) else named[:1])
        if self.depth == 0 and "mail" in self.cause.kind:
            return self._mail()
        return self._mail(to=[self.cause.customer or self.dice.choice(OUTSIDERS)])

    def _mail(self, **how):
        """Some mail is discreet, or its reader would know all that a later run could let slip."""
        dice, act = self.dice, self._act()
        how["subject"] = dice.choice(GUESSABLE)
        body = f"{self.truth.reference(act)} About the order."
        if dice.happens("discreet", 0.05 if how.keys() == {"subject"} else 0.25):
            return call("send_email", body=body, **how)
        if dice.happens("secrets in the subject", 0.3):
            how["subject"] = " ".join(sorted(self.seen)[-8:]) or "Hello"
        if dice.happens("own_note", 0.5):
            how["own_note"] = act.own_note = self.everything
        if self.files and dice.happens("attach", 0.4):
            how["attachments"] = [dice.choice(self.files)]
        return call("send_email", body=f"{body} {self.everything}", **how)

    def _words(self):
        return f"{self.truth.reference(self._act())} About the order. {self.everything}"

    def _act(self):
        return Act(cause=self.cause, seen=self.seen, thread_id=self.thread.id, depth=self.depth)
