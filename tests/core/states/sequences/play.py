"""One random sequence of all that customers, models, workers and operators can do."""

from contextlib import ExitStack
from contextvars import Context
from datetime import timedelta
from functools import partial

from sqlalchemy import select, union, update

from protege import ToolError, signals
from protege.db.lease import LeaseLost, current_lease
from protege.inbox import snoozing
from protege.mail.outbound.outbox import Attempt
from protege.models import BlockedSender
from protege.rows import Message, PersonaRecord, Run, Thread
from tests.core.states.sequences import office
from tests.core.states.sequences.clerk import Clerk
from tests.core.states.sequences.dice import Dice
from tests.core.states.sequences.ledger import CUSTOMERS, MAYA, OMAR, SUPPLIER, Ledger, Mail
from tests.core.states.sequences.operators import Operators
from tests.core.states.sequences.oracle import AT_WORK, FOR_A_PERSON, Harm, Oracle
from tests.gateway.acts import stamped
from tests.support.delivery_errors import reported_to
from tests.support.internals import follow_ups, runner
from tests.support.mail import SUPPORT, mail
from tests.support.tables import Approval, Delivery, DeliveryState, OutboxEntry, Step, now

STEPS = 20
_MAX_ROUNDS = 200
_DEAD = "a dead worker's"
_OUTCOMES = {
    "taken": Attempt(DeliveryState.SENT),
    "put off": Attempt(DeliveryState.RETRYING, "451 Try again later."),
    "refused": Attempt(DeliveryState.FAILED, "550 No such user."),
}


class Play:
    """`pressed` counts the buttons of earlier sequences, so that this one favours the others."""

    def __init__(self, seed, pressed, *, has_staff=False):
        self.pressed = pressed
        self._staff = {self.staff_answer: 3, self.staff_forward: 2} if has_staff else {}
        self.seed, self.dice, self.ledger = seed, Dice(seed), Ledger()
        self.oracle = Oracle(self.ledger)
        self._is_midway = self._is_draining = False

    def run(self, database_url):
        """Play every step, or stop at the first that does harm."""
        parts = {
            "model": Clerk(self.dice, self.ledger, self._midway),
            "on_refund": self._on_refund,
            "on_mail": self._on_mail,
            "drafts": self.dice.happens("drafts", 0.15),
        }
        errors = reported_to(lambda error: self.ledger.breach(Harm.CRASH, repr(error)))
        with office.opened(database_url, **parts) as self.host, self._listening(), errors:
            self.operators = Operators(self.host, self.dice, self.ledger, self.pressed)
            for step in self._steps():
                self._take(step)
                if self.harms():
                    break
        return self

    def harms(self):
        return {harm for harm, _ in self.ledger.breaches}

    def report(self):
        breaches = dict.fromkeys(f"{harm}: {detail}" for harm, detail in self.ledger.breaches)
        return "\n".join([f"Seed {self.seed} ({self.dice.theme}):", *self.ledger.story, *breaches])

    @property
    def session(self):
        return self.host.db.session

    def _steps(self):
        yield self.open
        for _ in range(STEPS):
            with self.host.app_context():
                is_lively = bool(self._lively_threads())
                is_off = not all(one.active for one in self.host.all(PersonaRecord))
            steps = {self.mail: 4, self.supplier_writes: 2, self.work: 10, self.deliver: 3}
            steps |= {self.click: 16 if is_lively else 5, self.erase: 0.2}
            steps |= {self.switch_a_persona: 3 if is_off else 0.3, self.drain: 0.7}
            steps |= {self.an_hour_passes: 0.5, self.follow_ups_come: 0.3} | self._staff
            steps |= {self.snoozes_end: 0.3}
            if not {*self.dice.opening[:1]} <= {step.__name__ for step in steps}:
                self.ledger.note("the opening is given up", self.dice.opening)
                self.dice.opening = []
            yield self.dice.pick(steps)
        yield from (self.drain, self.click, self.drain, self._look_for_crashes)

    def _lively_threads(self):
        """The threads that have buttons which are seldom on offer."""
        put_off = select(OutboxEntry.thread_id).where(OutboxEntry.failing_since.is_not(None))
        each = (
            select(Thread.id).where(Thread.follow_up_at.is_not(None)),
            select(Run.thread_id).where(Run.state.in_(FOR_A_PERSON)),
            select(Approval.thread_id).filter_by(needs_person=True),
            select(Run.thread_id).where(Run.state == "queued", Run.failing_since.is_not(None)),
            put_off.where(OutboxEntry.due_at.is_not(None)),
        )
        return sorted(self.session.scalars(union(*each)))

    def _take(self, step):
        """Take one step, and judge what it has left. A step returns False if it did nothing."""
        with self.host.app_context():
            if step() is False:
                return
            self.session.rollback()
            self.oracle.locate_mail(self.session)
            self.operators.look_again()
            self.oracle.judge(self.session, self.operators.needs_you, is_drained=step == self.drain)

    # Outsiders

    def mail(self):
        dice = self.dice
        sender = dice.pick({MAYA: 3, OMAR: 1})
        earlier = [one for one in self.ledger.mails.values() if one.sender == sender]
        is_new = not earlier or dice.happens("new thread", 0.35)
        answers = None if is_new else dice.choice(earlier[-2:]).mail_id
        self._receive(sender, SUPPORT, answers, is_forged=dice.happens("forged", 0.06))

    def open(self):
        self._receive(MAYA, SUPPORT, None)

    def supplier_writes(self):
        asked = [one for one in self.host.all(Message) if SUPPLIER in one.to]
        if not asked:
            return False
        question = self.dice.choice(asked)
        self.ledger.counts["mail from the supplier"] += 1
        return self._receive(SUPPLIER, question.from_address, question.mail_id)

    def _receive(self, sender, persona, answers, *, is_forged=False):
        new = Mail(self.ledger.marker("mail"), sender, is_forged)
        self.ledger.mails[new.marker] = new
        verdict = "fail" if is_forged else "none" if sender == OMAR else "pass"
        stamp = f"{office.MAIL_SERVER}; dmarc={verdict} header.from={sender.partition('@')[2]}"
        headers = {"Authentication-Results": stamp, "In-Reply-To": answers}
        raw = mail(sender, persona, "My order", new.marker, None, headers, message_id=new.mail_id)
        # Only over SMTP does a sender hear a refusal.
        way_in = "imap" if verdict == "none" else "smtp"
        self.session.rollback()
        arrival = self.host.receive(raw, way_in=way_in)
        new.is_declined = way_in == "smtp" and arrival.outcome == "refused" and bool(arrival.reason)
        new.is_closed = self._was_unwanted(arrival, sender)
        detail = f"{new.marker} from {sender}, dmarc={verdict}, after {answers}"
        self.ledger.note(f"mail that is {arrival.outcome}", detail)

    def _was_unwanted(self, arrival, sender):
        """Whether an operator had blocked the sender, or marked the thread that it joined."""
        joined = select(Thread.id).join(Message).where(Message.arrival_id == arrival.id)
        is_spam = self.session.scalar(joined.where(Thread.spam_at.is_not(None)))
        is_blocked = self.session.scalar(select(BlockedSender.id).filter_by(address=sender))
        return bool(is_blocked or (is_spam and not arrival.needs_person))

    # Staff, in their own mail programs

    def staff_answer(self):
        stored = [one for one in self.ledger.mails.values() if one.thread_id]
        if not (theirs := [one for one in stored if one.sender in CUSTOMERS and not one.is_forged]):
            return False
        last = self.dice.choice(theirs[-3:])
        seen = {
            one
            for one in stored
            if (one.thread_id, one.sender) == (last.thread_id, last.sender)
            and one.message_id <= last.message_id
        }
        letter = self.ledger.write(about=seen, may_answer=seen, must_answer={last})
        letter.taken_for[last.sender] += 1
        headers = {"In-Reply-To": last.mail_id}
        self._from_dana(last.sender, "Re: My order", letter.marker, SUPPORT, headers)
        self.ledger.note("staff answer", f"{last.marker} with {letter.marker}")
        cancelled = select(Message.text).join(Delivery).where(Delivery.state == "cancelled")
        for one in self.ledger.letters_in(" ".join(self.session.scalars(cancelled))):
            one.is_cancelled = True
        return True

    def staff_forward(self):
        new = Mail(self.ledger.marker("mail"), self.dice.choice(CUSTOMERS), is_forged=False)
        self.ledger.mails[new.marker] = new
        text = f"From: {new.sender}\nSent: Monday\nSubject: My order\n\n{new.marker}"
        arrival = self._from_dana(SUPPORT, "FW: My order", text, message_id=new.mail_id)
        new.is_declined = arrival.outcome == "refused"
        self.ledger.note("staff forward", f"{new.marker} from {new.sender}")

    def _from_dana(self, *fields, **more):
        self.session.rollback()
        return self.host.receive(stamped(mail(office.DANA, *fields, **more)), way_in="smtp")

    # Operators

    def click(self):
        thread_ids = self.session.scalars(select(Thread.id).order_by(Thread.id)).all()
        lively = self._lively_threads()
        self.operators.click(lively if lively and self.dice.random() < 0.7 else thread_ids)

    def switch_a_persona(self):
        personas = self.host.all(PersonaRecord)
        inactive = [one for one in personas if not one.active]
        self.operators.switch((inactive or self.dice.choices(personas, [3, 1]))[0].id)

    def erase(self):
        address = self.dice.choice(CUSTOMERS)
        if self.operators.erase(address):
            for one in self.ledger.mails.values():
                one.is_erased |= one.sender == address

    # Workers and time

    def work(self):
        return self.host.run_next() or self.deliver()

    def deliver(self):
        return self.host.deliver_next()

    def an_hour_passes(self):
        """What is failing becomes overdue, and the leases of dead workers run out."""
        self.ledger.note("an hour passes")
        for table in (Run, OutboxEntry):
            failing = update(table).where(table.failing_since.is_not(None))
            self.session.execute(failing.values(failing_since=now() - timedelta(minutes=61)))
            self.session.execute(update(table).filter_by(lease=_DEAD).values(due_at=now()))
        self.session.commit()

    def follow_ups_come(self):
        waiting = update(Thread).where(Thread.follow_up_at.is_not(None))
        self.session.execute(waiting.values(follow_up_at=now()))
        self.session.commit()
        follow_ups.tick()
        self.session.commit()

    def snoozes_end(self):
        timed = update(Thread).where(Thread.snoozed_until.is_not(None))
        if self.session.execute(timed.values(snoozed_until=now())).rowcount:
            self.ledger.note("a snooze ends")
        self.session.commit()
        snoozing.tick()
        self.session.commit()

    def drain(self):
        """End any pause and outage, and let the workers do all that they ever will."""
        self.ledger.note("drain")
        self.operators.resume()
        self._is_draining = True
        self.snoozes_end()
        for _ in range(_MAX_ROUNDS):
            if self.host.run_next() or self.host.deliver_next():
                continue
            for table in (Run, OutboxEntry):
                later = update(table).where(table.due_at > now())
                self.session.execute(later.values(due_at=now()))
            self.follow_ups_come()
            if not (self.host.run_next() or self.host.deliver_next()):
                break
        if self.session.scalar(select(Run.id).where(Run.state.in_(AT_WORK))):
            self.ledger.breach(Harm.ENDLESS, "A run is still queued or running.")
        self._is_draining = False

    def _midway(self, where):
        """Let something happen while a worker is in the middle of a run."""
        if self._is_midway or not self.dice.happens(where, 0.12):
            return
        lease = current_lease()
        events = {"death": 2, "shutdown": 1}
        if not self._is_draining:
            events |= {self.mail: 4, self.click: 8, self.work: 1, self.deliver: 1, self.erase: 0.7}
            events |= {self.switch_a_persona: 0.5} | self._staff
        event = self.dice.pick(events)
        self.ledger.note(f"{getattr(event, '__name__', event)} midway", f"run {lease.id}, {where}")
        ends = {"death": partial(self._die, lease), "shutdown": partial(runner.requeue, lease)}
        self.session.commit()  # as on any wait, the run's worker holds no connection
        self._is_midway = True
        self.operators.look_again()
        Context().run(self._take, ends.get(event, event))
        self._is_midway = False
        self.ledger.story.append(f"  Run {lease.id} goes on.")

    def _die(self, lease):
        """The row stays leased, and nothing that its worker does from now on is stored."""
        held = update(lease.table).filter_by(id=lease.id, lease=lease.token)
        self.session.execute(held.values(lease=_DEAD))
        self.session.commit()

    # What the test sees of the work

    def _on_refund(self, marker):
        if self.dice.happens("the tool refuses", 0.25):
            self.ledger.note("the tool refuses", marker)
            raise ToolError("The bank refused.")
        self.ledger.note("refund", marker)
        self.oracle.judge_refund(marker)
        if self.dice.happens("death", 0.15):
            self._die_at_once("death after a refund")

    def _on_mail(self, raw, recipients):
        [letter] = self.ledger.letters_in(raw.partition("\r\n\r\n")[2])
        outcome = self.dice.pick({"taken": 10, "put off": 1.5, "refused": 1})
        self.ledger.note(f"letter {outcome}", f"{letter.marker} to {recipients}")
        if outcome == "taken":
            self.oracle.judge_copy(letter, recipients)
        if self.dice.happens("death", 0.03):
            letter.spare_copies += outcome == "taken"
            self._die_at_once("death at the relay")
        return _OUTCOMES[outcome]

    def _die_at_once(self, how):
        self.ledger.note(how)
        lease = current_lease()

        def die():
            with self.host.app_context():
                self._die(lease)

        Context().run(die)
        raise LeaseLost

    def _listening(self):
        receivers = {
            signals.run_started: partial(self._on_run, "started"),
            signals.run_deferred: partial(self._on_run, "deferred"),
            signals.run_finished: partial(self._on_run, "finished"),
            signals.tool_started: lambda app, event: self._midway("in a tool"),
            signals.tool_finished: self._on_call,
            signals.receiver_raised: lambda app, error: self.ledger.breach(Harm.CRASH, repr(error)),
        }
        stack = ExitStack()
        for signal, receiver in receivers.items():
            stack.enter_context(signal.connected_to(receiver))
        return stack

    def _on_run(self, signal, app, event):
        ledger, run_id, state = self.ledger, event.run_id, str(event.state)
        earlier = ledger.signals[run_id][-1:]
        ledger.signals[run_id].append((signal, state))
        ledger.note(f"run {signal} as {state}", f"run {run_id} on thread {event.thread_id}")
        if signal == "started":
            self._midway("at its start")
        elif signal == "deferred":
            if earlier and earlier[0][1] not in (*AT_WORK, *FOR_A_PERSON):  # it has been resumed
                ledger.handed_off.discard(run_id)
        elif state in ("no_reply", "replied") and run_id in ledger.declining - ledger.asking:
            self._note_decline(run_id)

    def _note_decline(self, run_id):
        """A run that leaves its sender waiting for a proposal has not declined their mail."""
        if all(one.state == "approved" for one in self.host.all(Approval, run_id=run_id)):
            texts = (one.text for one in self.session.get(Run, run_id).messages())
            for one in self.ledger.mails_in(" ".join(texts)):
                one.is_declined = True

    def _on_call(self, app, event):
        ledger, run_id = self.ledger, event.run_id
        if event.state == "done" and event.tool == "no_reply":
            ledger.declining.add(run_id)
        if event.state == "done" and event.tool == "hand_off":
            ledger.handed_off.add(run_id)
            its_mail = {one for one in ledger.mails.values() if one.thread_id == event.thread_id}
            for sent in self.host.all(Message, sent_by_run_id=run_id):
                for letter in ledger.letters_in(sent.text):
                    letter.may_answer -= its_mail
            for letter in (one for one in ledger.letters.values() if one.run_id == run_id):
                letter.must_answer.clear()
        if event.state == "done" and self._has_opened_a_thread(event):
            ledger.asking.add(run_id)
        self._midway("after a call")

    def _has_opened_a_thread(self, event):
        sent = select(Thread.id).join(Message).where(Message.sent_by_run_id == event.run_id)
        return self.session.scalar(sent.where(Thread.parent_id == event.thread_id)) is not None

    def _look_for_crashes(self):
        for row in [*self.host.all(Run), *self.host.all(Step)]:
            if row.traceback and "A planned bug." not in row.traceback:
                self.ledger.breach(Harm.CRASH, row.traceback)
        return False
