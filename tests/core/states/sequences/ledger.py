"""What the test has seen happen. Every mail, reply and refund carries a marker, such as mail-3."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count

MAYA = "maya@example.com"  # her mail is verified, unless it is forged
OMAR = "omar@example.org"  # his never is
SUPPLIER = "dairy@example.net"
CUSTOMERS = (MAYA, OMAR)

_MARKER = re.compile(r"\b(?:mail|letter|refund)-\d+\b")


def markers_in(text):
    return set(_MARKER.findall(text))


@dataclass(eq=False)
class Mail:
    """One message from outside."""

    marker: str
    sender: str
    is_forged: bool
    thread_id: int | None = None  # None while no persona has it
    message_id: int | None = None
    is_declined: bool = False
    is_closed: bool = False  # by an operator who was shown it
    is_erased: bool = False

    @property
    def mail_id(self):
        return f"<{self.marker}@mail.example>"


@dataclass(eq=False)
class Letter:
    """What a model or an operator wrote, whether or not it was ever sent."""

    marker: str
    about: set[Mail]  # what its writer saw, or was told of in a colleague's question
    may_answer: set[Mail]  # Protege is free to count it as the answer to these
    must_answer: set[Mail]  # and has to for these
    run_id: int | None = None
    is_a_question: bool = False  # to a colleague or the supplier, or a colleague's answer
    passes_on: set[Mail] = field(default_factory=set)  # the supplier's answers, to a customer
    taken_for: Counter = field(default_factory=Counter)  # the copies that the relay took
    spare_copies: int = 0  # one for each worker that died just after the relay took it
    is_cancelled: bool = False


@dataclass
class Refund:
    needs_approval: bool
    is_approved: bool = False
    made: int = 0
    repeats: int = 0  # how often an operator pressed "Call it again"


class Ledger:
    def __init__(self):
        self.mails, self.letters, self.refunds = {}, {}, {}
        self.signals = defaultdict(list)  # by run: (the signal's name, the run's state)
        self.handed_off = set()  # runs, until an operator resumes them
        self.declining, self.asking = set(), set()  # runs that called no_reply, or asked someone
        self.snoozed = defaultdict(set)  # by thread: the mail on the page that last snoozed it
        self.counts, self.story, self.breaches = Counter(), [], []
        self._numbers = count(1)

    def marker(self, kind):
        return f"{kind}-{next(self._numbers)}"

    def mails_in(self, text):
        return {self.mails[one] for one in markers_in(text) if one in self.mails}

    def letters_in(self, text):
        return [self.letters[one] for one in sorted(markers_in(text)) if one in self.letters]

    def write(self, **facts):
        letter = Letter(self.marker("letter"), **facts)
        self.letters[letter.marker] = letter
        return letter

    def note(self, what, detail=""):
        self.counts[what] += 1
        self.story.append(f"{what}: {detail}" if detail else what)

    def breach(self, harm, detail):
        self.breaches.append((harm, detail))
