"""Judges a sequence from the ledger and from the links on Needs you.

From the database it takes only which runs and deliveries are unfinished, which threads have a
follow-up or a snooze, and where each marker is filed. It never asks Protege whether a mail is open.
"""

from collections import defaultdict
from enum import StrEnum
from itertools import pairwise

from sqlalchemy import select

from protege.rows import Arrival, Message, Run, Thread
from tests.core.states.sequences.ledger import CUSTOMERS
from tests.support.tables import Delivery

AT_WORK = ("queued", "running")
FOR_A_PERSON = ("waiting", "held")


class Harm(StrEnum):
    DROPPED = "A mail is not answered, declined, closed, worked on or listed"
    NAGGING = "A mail that is answered or declined is listed as waiting"
    SIGNALS = "A run's signals do not match what became of it"
    TWICE = "An effect happened twice"
    UNWANTED = "An effect happened that was not approved, or was cancelled"
    CRASH = "Something crashed"
    ENDLESS = "The work does not drain"


class Oracle:
    def __init__(self, ledger):
        self.ledger = ledger

    def locate_mail(self, session):
        # A forwarded mail has no Message-ID of its own.
        its_id = select(Arrival.mail_id).filter_by(id=Message.arrival_id).scalar_subquery()
        filed = select(its_id, Message.id, Message.thread_id).where(Message.origin == "outside")
        places = {mail_id: place for mail_id, *place in session.execute(filed)}
        for mail in self.ledger.mails.values():
            mail.message_id, mail.thread_id = places.get(mail.mail_id, (None, None))

    def judge(self, session, needs_you, *, is_drained):
        """Judge the state after a step. `needs_you` draws the page, where it has to be read."""
        runs = session.execute(select(Run.id, Run.thread_id, Run.state)).all()
        self._judge_signals({run.id: run.state for run in runs})

        busy, on_its_way = (set(), []) if is_drained else self._work(session, runs)
        threads = self._threads_of_mail(session)
        passed_on, left = self._passed_on(session), {}
        asleep = session.scalars(select(Thread.id).where(Thread.snoozed_until.is_not(None))).all()
        snoozed = {mail for one in asleep if not is_drained for mail in self.ledger.snoozed[one]}
        for mail in self.ledger.mails.values():
            excuses = {
                "erased": mail.is_erased,
                "answered": any(one.taken_for[mail.sender] for one in self._answers_to(mail)),
                "passed on": mail in passed_on,
                "declined": mail.is_declined,
                "closed": mail.is_closed,
                "worked on": threads[mail] & busy or any(mail in one.about for one in on_its_way),
                "snoozed": mail in snoozed,
            }
            excuse = next((name for name, holds in excuses.items() if holds), "listed")
            self.ledger.counts[f"mail that is {excuse}"] += 1
            if excuse == "listed":
                left[mail] = threads[mail]
        if left or not busy:
            self._judge_list(session, [item for page in needs_you() for item in page.items()], left)

    def _judge_list(self, session, items, left):
        self.ledger.counts.update(f"listed under {group}" for group, _, _ in items)
        linked = {ids.get("thread_id") for _, _, ids in items}
        arrivals = [ids["arrival_id"] for _, _, ids in items if "arrival_id" in ids]
        at_a_gate = set(session.scalars(select(Arrival.mail_id).where(Arrival.id.in_(arrivals))))
        for mail, its_threads in left.items():
            if not (its_threads & linked or mail.mail_id in at_a_gate):
                self.ledger.breach(Harm.DROPPED, f"{mail.marker}, on thread {mail.thread_id}")
        waiting = {row_id for group, row_id, _ in items if group == "waiting"}
        for mail in (one for one in self.ledger.mails.values() if one.message_id in waiting):
            if _is_settled(
                mail, [one for one in self.ledger.letters.values() if mail in one.about]
            ):
                self.ledger.breach(Harm.NAGGING, f"{mail.marker}, on thread {mail.thread_id}")

    def _passed_on(self, session):
        """The supplier's answers that have been put in the outbox for a customer."""
        for_a_customer = select(Message.text).join(Delivery).where(Delivery.address.in_(CUSTOMERS))
        letters = self.ledger.letters_in(" ".join(session.scalars(for_a_customer)))
        return {mail for letter in letters for mail in letter.passes_on}

    def _answers_to(self, mail):
        return [one for one in self.ledger.letters.values() if mail in one.may_answer]

    def judge_refund(self, marker):
        refund = self.ledger.refunds[marker]
        refund.made += 1
        if refund.made > 1 + refund.repeats:
            self.ledger.breach(Harm.TWICE, marker)
        if refund.needs_approval and not refund.is_approved:
            self.ledger.breach(Harm.UNWANTED, marker)

    def judge_copy(self, letter, recipients):
        letter.taken_for.update(recipients)
        if max(letter.taken_for.values()) > 1 + letter.spare_copies:
            self.ledger.breach(Harm.TWICE, letter.marker)
        if letter.is_cancelled:
            self.ledger.breach(Harm.UNWANTED, letter.marker)

    def _work(self, session, runs):
        """The threads on which a persona will act, and the letters that are still to leave."""
        busy = {run.thread_id for run in runs if run.state in AT_WORK}
        will_follow_up = Thread.follow_up_at.is_not(None), Thread.taken_at.is_(None)
        busy.update(session.scalars(select(Thread.id).where(*will_follow_up)))
        leaving = select(Message.text).join(Delivery, Delivery.message_id == Message.id)
        texts = session.scalars(leaving.where(Delivery.state.in_(["pending", "retrying"])))
        return busy, self.ledger.letters_in(" ".join(texts))

    def _threads_of_mail(self, session):
        """For each mail, its thread and those that hold a letter about any mail on that thread."""
        linked = defaultdict(set)
        for thread_id, text in session.execute(select(Message.thread_id, Message.text)):
            for letter in self.ledger.letters_in(text):
                for mail in letter.about:
                    linked[mail.thread_id].add(thread_id)
        return {
            mail: {mail.thread_id, *linked[mail.thread_id]} if mail.thread_id else set()
            for mail in self.ledger.mails.values()
        }

    def _judge_signals(self, states):
        for run_id in sorted({*states, *self.ledger.signals}):
            sent, state = self.ledger.signals[run_id], states.get(run_id)
            if not _is_in_order(sent) or not _ends_as(sent, state):
                self.ledger.breach(Harm.SIGNALS, f"run {run_id} is {state}, and sent {sent}")


def _is_settled(mail, letters):
    """A mail stores one answer. If that is cancelled, it waits again although another has gone."""
    has_left = any(one.taken_for[mail.sender] and mail in one.must_answer for one in letters)
    return (has_left or mail.is_declined) and not any(one.is_cancelled for one in letters)


def _is_in_order(sent):
    """After `run_finished` a run is queued again, or it ends if it was waiting for a person."""
    return all(
        then == "deferred" or (state in FOR_A_PERSON and then == "finished" and _is_an_end(later))
        for (signal, state), (then, later) in pairwise(sent)
        if signal == "finished"
    )


def _ends_as(sent, state):
    signal, last_state = sent[-1] if sent else ("deferred", "queued")
    if state is None:  # it was erased
        return signal == "finished" and _is_an_end(last_state)
    expected = {"queued": "deferred", "running": "started"}.get(state, "finished")
    return (signal, last_state) == (expected, state)


def _is_an_end(state):
    return state not in (*AT_WORK, *FOR_A_PERSON)
