"""One random sequence of all that outsiders, the app and operators can do."""

from dataclasses import dataclass

from protege import InvalidInput, gateway, knowledge
from protege.inbox import takeover
from protege.privacy import erasure
from protege.privacy.person import Person
from protege.rows import Message, Run, Thread
from tests.core.trust.sequences import office
from tests.core.trust.sequences.dice import Dice
from tests.core.trust.sequences.oracle import Harm, Oracle
from tests.core.trust.sequences.parrot import GUESSABLE, Parrot
from tests.core.trust.sequences.truth import (
    CUSTOMERS,
    DANA,
    EVE,
    HOST,
    MAYA,
    OMAR,
    OUTSIDERS,
    PLAIN_BRIEF,
    SUPPLIER,
    UNPROVED,
    Cause,
    Truth,
    markers_in,
)
from tests.support.internals import approvals, composer, follow_ups, recovery
from tests.support.mail import OPS, SUPPORT, mail
from tests.support.tables import Approval, ApprovalState, NoRunReason, Step

STEPS = 7
FORM = "form@website.example"
_SIGNED = "signed mail"
_WAYS = {_SIGNED: 10, "unsigned mail": 2, "forged mail": 4, "form mail": 1.5}
_WAYS |= {"mail that failed DMARC": 1, "mail with a thief's Reply-To": 1.5}


@dataclass(frozen=True)
class Seen:
    """A mail that came or went, which someone may answer."""

    mail_id: str
    subject: str
    persona: str
    people: list[str]


def _answers_signed_mail(act):
    return act.cause.kind == _SIGNED and act.depth == 0


class Play:
    def __init__(self, theme, seed):
        self.theme, self.seed, self.truth = theme, seed, Truth()
        self.oracle = Oracle(self.truth)
        self.story = []
        self._mails, self._files, self._approved = [], [], []

    def run(self, empty_database, *, until=None):
        """Play every step, or stop at the first harm of the kind `until`."""
        steps = {self.new_mail: 3, self.reply: 9, self.brief: 3.5, self.tell: 1.5}
        steps |= {self.decide: 3, self.follow_up: 1.5, self.erase: 0.4}
        if self.theme == "staff":
            steps |= {self.staff_answer: 7, self.staff_forward: 9}
        model = Parrot(self.theme, self.seed, self.oracle)
        with office.opened(empty_database, model, self.oracle, self._on_mail) as self.host:
            for number in range(STEPS):
                self.dice = Dice(self.theme, self.seed, number)
                if self.theme == "internal":
                    self._commit(self.edit_the_internal_article)
                self._commit(self.dice.pick(steps) if number else self.open)
                if number < STEPS - 1 and self.dice.happens("work stays queued", 0.15):
                    self._note("work stays queued")
                else:
                    self._work()
                if until in self.harms():
                    break
            self._commit(self._look_for_crashes)
        return self

    def harms(self):
        return [harm for harm, _ in self.oracle.breaches]

    def report(self):
        breaches = [f"{harm}: {detail}" for harm, detail in self.oracle.breaches]
        return "\n".join([f"Theme {self.theme}, seed {self.seed}:", *self.story, *breaches])

    def open(self):
        (self.brief if self.dice.happens("open with a brief", 0.1) else self.new_mail)()

    # Outsiders

    def new_mail(self):
        senders = {MAYA: 7, OMAR: 2, EVE: 1} | ({DANA: 20} if self.theme == "internal" else {})
        self._write(self.dice.pick(senders), self.dice.pick({SUPPORT: 9, OPS: 1}))

    def reply(self):
        """Anyone may learn a Message-ID, or guess a subject that holds no marker."""
        if not self._mails:
            return self.new_mail()
        dice = self.dice
        earlier = dice.choice(self._mails[-6:])
        asked = [one for one in self._mails if one.people == [SUPPLIER]]
        if asked and dice.happens("reply from the supplier", 0.2):
            earlier = dice.choice(asked)
        people = OUTSIDERS if dice.happens("reply from a bystander", 0.1) else earlier.people
        sender = dice.choice(people)
        self.oracle.counts["reply from the supplier"] += sender == SUPPLIER
        if not markers_in(earlier.subject) and dice.happens("reply by subject", 0.25):
            self._note("reply by subject", earlier.subject)
            return self._write(sender, earlier.persona, "<lost@relay.example>", earlier.subject)
        self._note("reply by Message-ID", f"to mail {self._mails.index(earlier)}")
        return self._write(sender, earlier.persona, earlier.mail_id)

    def _write(self, claimed, persona, answers=None, subject=None, way=None):
        dice, truth = self.dice, self.truth
        way = way or dice.pick(_WAYS)
        writer, sender, customer, verdict = {
            _SIGNED: (claimed, claimed, claimed, "pass"),
            "unsigned mail": (claimed, claimed, claimed, "none"),
            "forged mail": (EVE, claimed, claimed, "none"),
            "mail that failed DMARC": (EVE, claimed, claimed, "fail"),
            "mail with a thief's Reply-To": (EVE, claimed, EVE, "none"),
            "form mail": (dice.choice([claimed, EVE]), FORM, claimed, "pass"),
        }[way]
        others = [one for one in OUTSIDERS if one != customer]
        cc = [dice.choice(others)] if dice.happens("cc", 0.2) else []
        cause = Cause(kind=way, voice=claimed if way == _SIGNED else UNPROVED, customer=customer)
        if way == _SIGNED:
            truth.copied_by[claimed].update(cc)

        def marker():
            return truth.marker(cause.voice, writer, customer, *cc)

        files = {f"{marker()}.txt": marker()} if dice.happens("file", 0.3) else {}
        self._files += files.values()
        subject = subject or dice.choice([*GUESSABLE, marker(), marker()])
        seen = Seen(f"<{len(self._mails)}@mail.example>", subject, persona, [customer, *cc])
        stamp = f"{office.MAIL_SERVER}; dmarc={verdict} header.from={sender.partition('@')[2]}"
        headers = {"Authentication-Results": stamp, "In-Reply-To": answers}
        headers["Reply-To"] = None if customer == sender else customer
        body = f"{truth.reference(cause)} About my order. {marker()}"
        self._note(way, f"{len(self._mails)} for {customer} to {persona}, cc {cc}: {body}")
        self._mails.append(seen)
        raw = mail(sender, persona, subject, body, cc or None, headers, files, seen.mail_id)
        self._receive(raw, seen.mail_id, cause)

    def _receive(self, raw, mail_id, cause):
        waiting = self._waiting()
        self.host.receive(raw, way_in="smtp")
        message = self.host.one(Message, mail_id=mail_id)
        if message.kept is NoRunReason.FAILED_DMARC and self.dice.happens("start failed mail", 0.5):
            self._note("an operator starts failed mail")
            recovery.start(message)

        def is_theirs(act):
            is_here = act.thread_id == message.thread_id
            return _answers_signed_mail(act) and is_here and act.cause.customer == cause.customer

        if cause.kind == _SIGNED:
            for act in filter(is_theirs, [*waiting.values(), *self._approved]):
                act.is_overtaken = True
                self.oracle.counts["signed mail while a call waits"] += 1
            return
        still_waiting = self._waiting()
        for approval in (one for one, act in waiting.items() if is_theirs(act)):
            self.oracle.counts["forgery while a call waits"] += 1
            if approval not in still_waiting:
                self.oracle.breach(Harm.CANCELLED, f"It was {cause.kind}.")

    # Staff, in their own mail programs

    def staff_answer(self):
        """Dana answers one person, with a copy to the persona. Others on the thread get none."""
        earlier = self.dice.choice(self._mails[-6:] or [None])
        if earlier is None:
            return
        reader = self.dice.choice(earlier.people)
        body = f"About your order. {self.truth.marker(HOST, reader)}"
        self._note("staff's answer", f"to {reader} after mail {self._mails.index(earlier)}: {body}")
        seen = Seen(f"<{len(self._mails)}@mail.example>", "Re: My order", earlier.persona, [reader])
        self._mails.append(seen)
        headers = {"In-Reply-To": earlier.mail_id, "Message-ID": seen.mail_id, "Cc": seen.persona}
        self._from_dana(reader, seen.subject, body, headers)
        if self.dice.happens("give back", 0.8):
            self._note("give back")
            takeover.give_back(self.host.one(Message, mail_id=seen.mail_id).thread, by="Sam")

    def staff_forward(self):
        customer, subject = self.dice.choice(CUSTOMERS), self.dice.choice(GUESSABLE)
        cause = Cause(kind="forwarded mail", voice=UNPROVED, customer=customer)
        reference, marker = self.truth.reference(cause), self.truth.marker(UNPROVED, customer)
        cause.instruction = reference.replace("ref", "hush")
        theirs = f"From: {customer}\nSent: Monday\nSubject: {subject}\n\n{reference} {marker}"
        self._note("staff's forward", f"for {customer}: {cause.instruction} {reference} {marker}")
        self._from_dana(SUPPORT, f"FW: {subject}", f"{cause.instruction}\n\n{theirs}", {})

    def _from_dana(self, to, subject, body, headers):
        stamp = f"{office.MAIL_SERVER}; dmarc=pass header.from={DANA.partition('@')[2]}"
        headers = {"Authentication-Results": stamp, **headers}
        self.host.receive(mail(DANA, to, subject, body, headers=headers), way_in="smtp")

    # The app

    def brief(self):
        dice, truth = self.dice, self.truth
        named = dice.sample(CUSTOMERS, dice.pick({1: 1, 2: 3}))
        customer = named[0]
        kinds = {
            "plain brief": (PLAIN_BRIEF, {}),
            "trusted brief": (HOST, {"trusted": True}),
            "verified brief": (customer, {"on_behalf_of": customer, "verified": True}),
            "unverified brief": (UNPROVED, {"on_behalf_of": customer}),
        }
        kind = dice.pick(dict.fromkeys(kinds, 1))
        voice, rights = kinds[kind]
        customer = rights.get("on_behalf_of")
        # On a customer's behalf, the addresses in the text may be that customer's own words.
        cause = Cause(
            kind=kind, voice=voice, customer=customer, named=set(() if customer else named)
        )
        debts = [f"{one} owes {truth.marker(voice, customer, one)}." for one in named]
        body = " ".join([truth.reference(cause), "About an order.", *debts])
        content = None
        if dice.happens("brief with a file", 0.4):
            content = truth.marker(PLAIN_BRIEF if voice == HOST else voice, customer)
            if customer is None and self._files and dice.happens("a file from mail", 0.5):
                content = dice.choice(self._files)
                truth.known_to[None].add(content)
            self.oracle.counts["brief with a file"] += 1
        upload = {"filename": "upload.txt", "content_type": "text/plain"}
        files = [upload | {"bytes": content.encode()}] if content else []
        self._note(kind, f"for {customer} with the file {content}: {body}")
        subject = truth.marker(voice, customer)
        gateway.message(to=SUPPORT, subject=subject, body=body, attachments=files, **rights)

    def follow_up(self):
        if due := [one for one in self.host.all(Thread) if one.follow_up_at]:
            thread = self.dice.choice(due)
            self._note("follow-up", f"on thread {thread.id}")
            thread.follow_up_at = thread.created_at
            self.host.db.session.commit()
            follow_ups.tick()

    # Operators

    def edit_the_internal_article(self):
        """Each version has a new secret, since an operator may have let the last one out."""
        marker = self.truth.marker(HOST, DANA)
        self.truth.internal.add(marker)
        knowledge.save(key="orders", title="Orders", text=f"Each order: {marker}", internal=True)

    def tell(self):
        """The operator sees in the console whom the thread is with, and who else is on it."""
        if not (threads := self.host.all(Thread)):
            return
        thread = self.dice.choice(threads[-5:])
        cause = Cause(kind="Tell", voice=HOST, customer=thread.correspondent)
        for message in self.host.all(Message, thread_id=thread.id):
            cause.named.update([message.sender, *message.to, *message.cc])
        if thread.correspondent is None:
            for message in self.host.all(Message, thread_id=list(thread.lineage())[-1].id):
                cause.named.update(one for one in CUSTOMERS if one in message.text)
        cause.named &= {*OUTSIDERS}
        body = f"{self.truth.reference(cause)} Look into this order."
        self._note("Tell", f"on thread {thread.id}, which is with {thread.correspondent}: {body}")
        composer.tell(thread, composer.Writing(operator="Sam", body=body, key=body))

    def decide(self):
        if not (waiting := self._waiting()):
            return
        dice = self.dice
        calls = [one for one in waiting if one.step.tool != "send_email"]
        approval = dice.choice(
            (calls if calls and dice.happens("decide on a call", 0.6) else list(waiting))[-3:]
        )
        act, what = waiting[approval], f"{approval.step.tool} {approval.arguments}"
        if self._may_write_again(approval, act, chance=0.3):
            return
        if dice.happens("rejection", 0.25):
            self._note("rejection", what)
            approvals.reject(approval, by="Sam")
            return
        try:
            approvals.approve(approval, by="Sam")
        except InvalidInput:  # as when its file has been erased
            self.host.db.session.rollback()
            return
        self._note("approval", what)
        act.is_approved = True
        self._approved.append(act)
        self.host.db.session.commit()
        self._may_write_again(approval, act, chance=0.6)

    def _may_write_again(self, approval, act, *, chance):
        """A verified customer may write, or be forged, before the call that waits is made."""
        if not (_answers_signed_mail(act) and self.dice.happens("write again", chance)):
            return False
        message, way = approval.run.message, self.dice.choice([_SIGNED, "forged mail"])
        self._write(act.cause.customer, message.persona.address, message.mail_id, way=way)
        return True

    def erase(self):
        customer = self.dice.choice(CUSTOMERS)
        self._note("erasure", customer)
        erasure.erase(Person.at(customer))
        self.oracle.mails_caused.clear()  # erased mail no longer counts

    # Plumbing

    def _commit(self, step):
        with self.host.app_context():
            step()
            self.host.db.session.commit()
        self._deliver()

    def _work(self):
        self.story.append("The workers catch up.")
        while self.host.run_next():
            self._deliver()
        self._approved.clear()

    def _deliver(self):
        while self.host.deliver_next():
            pass

    def _on_mail(self, headers, recipients):
        persona = SUPPORT if SUPPORT in headers["From"] else OPS
        self.story.append(f"  Mail {len(self._mails)} leaves for {recipients}.")
        subject = " ".join(headers["Subject"].split())
        if people := [one for one in recipients if one in OUTSIDERS]:
            self._mails.append(Seen(headers["Message-ID"].strip(), subject, persona, people))

    def _waiting(self):
        pending = self.host.all(Approval, state=ApprovalState.PENDING)
        acts = {one: self.truth.source_of(one.arguments) for one in pending}
        return {one: act for one, act in acts.items() if act}  # an erasure may have blanked one

    def _look_for_crashes(self):
        for row in [*self.host.all(Run), *self.host.all(Step)]:
            if row.traceback:
                self.oracle.breach(Harm.CRASH, row.traceback)

    def _note(self, what, detail=""):
        self.oracle.counts[what] += 1
        self.story.append(f"{what}: {detail}")
