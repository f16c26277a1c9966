"""The gates that incoming mail passes. `gateway.admit` calls them in order."""

from collections.abc import Sequence
from contextlib import suppress

from protege import signals
from protege.base import addresses, state
from protege.base.text import counted, file_size, one_line
from protege.core import access_rules, unanswered
from protege.db.transactions import begin_write, emit_after_commit, session
from protege.mail import parsing, routing
from protege.mail.attachments import File, files_over_limits
from protege.mail.inbound import access, duplicates, review, staff_answers, staff_mail
from protege.mail.inbound.received import Envelope, Inbound
from protege.mail.inbound.staff_mail import Answer
from protege.mail.outbound import notices
from protege.mail.parsing import Mail
from protege.mail.threads import matching
from protege.models import Attachment, Message, NoRunReason, Origin, PersonaRecord
from protege.models.arrival import Arrival, Decision, Gate, Outcome
from protege.models.message import MARKED_AS_AUTOMATED

# These can refuse a mail to its sender. Any other ingress has already accepted the mail.
_REFUSES_DIRECTLY = ("smtp", "persona", "console")
_ROUTE_DEPENDENT = (*MARKED_AS_AUTOMATED, NoRunReason.FAILED_DMARC)  # another copy may lack these
_NEEDS_A_PERSON = (NoRunReason.TOO_MANY, NoRunReason.FAILED_DMARC)

START_BYTES = 256 * 2**10  # how much of an oversized mail is read: its text comes first


class Stopped(Exception):
    def __init__(self, outcome: Outcome, gate: Gate, reason: str) -> None:
        self.outcome, self.gate, self.reason = outcome, gate, reason


def exceeds_chain_limit(message: Message) -> bool:
    """Return whether one message has led to too many mails between personas.

    Personas that reply to all double their mail at each hop, so the hop limit alone is too weak.
    """
    budget = 2 * state.current().settings.recursion_limit
    return message.root_id is not None and message.chain_length() >= budget


def _reason_blocked(inbound: Inbound) -> str | None:
    """Return why the sender is blocked. Staff who forward a mail have overruled the block."""
    is_exempt = inbound.sent or inbound.forwarded_by
    return None if is_exempt else access_rules.reason_blocked(inbound.address)


class Gates:
    """The gates for one mail. Each returns what may go on, or raises `Stopped`."""

    def __init__(self, envelope: Envelope) -> None:
        self._settings, self._envelope = state.current().settings, envelope
        self._recipients = list(filter(None, map(addresses.parse, envelope.recipients)))
        self._decisions: list[Decision] = []
        self._inbound: Inbound | None = None
        self._personas: list[PersonaRecord] = []
        self._bounce_from: str | None = None
        self._refuses_directly = envelope.way_in in _REFUSES_DIRECTLY
        self.arrival = Arrival(
            way_in=envelope.way_in,
            envelope_from=one_line(envelope.mail_from),
            envelope_to=[one_line(recipient) for recipient in envelope.recipients],
            outcome=Outcome.ACCEPTED,
        )

    def parse(self, raw: bytes, sent: Message | None) -> Inbound:
        """Parse the mail, verify its sender, and check whether a machine wrote it."""
        if len(raw) > self._settings.max_mail_bytes:
            self._leave_alone_unless_ours()
            raise self.too_large(raw[:START_BYTES])
        arrival = self.arrival
        arrival.raw = raw
        try:
            inbound = self._inbound = Inbound.read(raw, self._envelope, sent)
        except parsing.Unreadable as error:
            self._leave_alone_unless_ours()
            raise self._stop(Outcome.UNREADABLE, Gate.READING, str(error)) from error
        arrival.from_address, arrival.subject = inbound.mail.from_address, inbound.mail.subject
        arrival.mail_id, arrival.verification = inbound.mail.mail_id, inbound.sender.verification
        arrival.verification_reason = one_line(inbound.sender.reason)
        return inbound

    def hop_limit(self, inbound: Inbound) -> None:
        hops, limit = inbound.mail.hops, self._settings.recursion_limit
        reason = f"The mail's hop count is {hops}, and the limit is {limit}."
        if hops >= limit:
            raise self._stop(Outcome.DROPPED, Gate.HOP_LIMIT, reason)
        if inbound.sent and exceeds_chain_limit(inbound.sent):
            reason = f"One message has led to {2 * limit} mails between personas, probably a loop."
            raise self._stop(Outcome.DROPPED, Gate.HOP_LIMIT, reason)
        self._note(Gate.HOP_LIMIT, True, reason)

    def routing(self, mail: Mail) -> list[PersonaRecord]:
        """Return the active personas that the mail is addressed to."""
        recipients = list(dict.fromkeys([*self._recipients, *mail.to, *mail.cc]))
        owners = routing.owners(recipients)
        for recipient, persona in owners.items():
            reason = f"{persona.name} {'has this address' if persona.active else 'is deactivated'}."
            self._note(Gate.ROUTING, persona.active, reason, recipient)
        if active := sorted({p for p in owners.values() if p.active}, key=lambda p: p.id):
            self._personas, self._bounce_from = active, active[0].address
            return active
        ours = self._our_recipients_or_stop(recipients)
        # Bounce only for a domain that is ours alone. On any other, the address may be a person's.
        if (domain := addresses.domain(ours[0])) in routing.registered_domains(shared=False):
            self._bounce_from = f"mailer-daemon@{domain}"
        raise self.unrouted(ours)

    def is_staffs_answer(self, inbound: Inbound, personas: list[PersonaRecord]) -> bool:
        is_an_answer = bool(staff_mail.answers(inbound, personas))
        if inbound.is_from_sent and not is_an_answer:
            raise self._leave_alone("This sent mail answers no customer of a persona.")
        return is_an_answer

    def new_answers(
        self, inbound: Inbound, personas: list[PersonaRecord]
    ) -> dict[PersonaRecord, Answer]:
        """Return where staff's answer belongs, for each persona that does not have it yet."""
        matching.lock_message_ids(inbound.mail)  # the mail that it answers may be arriving too
        mail, new = inbound.mail, {}
        for persona, answer in staff_mail.answers(inbound, personas).items():
            if first := staff_answers.stored_id(mail, persona) or staff_mail.own_id(mail, answer):
                self._note_copy(persona, first)
            else:
                new[persona] = answer
        if not new:
            raise self._duplicate()
        self.arrival.decisions = [*self._decisions]  # it is stored with the first message
        return new

    def forward(self, inbound: Inbound, personas: list[PersonaRecord]) -> Inbound:
        """If staff forwarded a customer's mail, return that mail. Otherwise return this one."""
        self._inbound = staff_mail.as_the_customers(inbound, personas) or inbound
        return self._inbound

    def access(self, inbound: Inbound, personas: list[PersonaRecord]) -> list[PersonaRecord]:
        if blocked := _reason_blocked(inbound):
            raise self._stop(Outcome.DROPPED, Gate.ACCESS, blocked)
        decisions = {persona: access.for_mail(inbound, persona) for persona in personas}
        self._decisions += decisions.values()
        if allowed := [persona for persona in personas if decisions[persona].passed]:
            return allowed
        # The sender is not told which rule refused, since that would help them get round it.
        reason = f"Access denied: {personas[0].address} takes no mail from {inbound.address}."
        raise Stopped(Outcome.REFUSED, Gate.ACCESS, reason)

    def attachment_limits(self, inbound: Inbound, *, is_an_answer: bool = False) -> Sequence[File]:
        attached = inbound.mail.files
        if not (excess := files_over_limits(attached)):
            self._note(Gate.ATTACHMENTS, True, f"{counted(len(attached), 'file')}.")
            return attached
        left_out = f"Its files were left out. {excess}"
        self._keep_only_text(inbound.mail, left_out)
        if not (is_an_answer or inbound.is_bounce_or_auto_reply):
            raise self._stop(Outcome.REFUSED, Gate.ATTACHMENTS, f"Attachment rejected: {excess}")
        # We still need to learn of a failed delivery, or that staff have answered.
        self._note(Gate.ATTACHMENTS, True, left_out)
        return []

    def drop_duplicates(
        self, inbound: Inbound, personas: list[PersonaRecord], stored: Sequence[Attachment]
    ) -> list[PersonaRecord]:
        lacking = []
        for persona in personas:
            copies = duplicates.lock_and_find(persona, inbound.mail, inbound.address, stored)
            is_final = any(one.kept not in _ROUTE_DEPENDENT for one in copies)
            if copies and (is_final or inbound.reason_for_no_run(persona)):
                self._note_copy(persona, min(one.id for one in copies))
                continue
            lacking.append(persona)
            # Earlier copies got no run because of how they were routed, so this one replaces them.
            for marked in copies:
                marked.fingerprint = None
                unanswered.close([marked])
                if marked.arrival and marked.arrival.needs_person:
                    marked.arrival.dismissed = True
        session().flush()
        if lacking:
            self.arrival.decisions = [*self._decisions]  # it is stored with the first message
            return lacking
        raise self._duplicate()

    def too_large(self, start: bytes = b"") -> Stopped:
        reason = f"The mail is over the limit of {file_size(self._settings.max_mail_bytes)}."
        mail = None
        with suppress(parsing.Unreadable):
            mail = parsing.parse(start) if start and not self._refuses_directly else None
        if mail and mail.from_address:
            self._our_recipients_or_stop([*self._recipients, *mail.to, *mail.cc])
            self.arrival.from_address, self.arrival.subject = mail.from_address, mail.subject
            self._keep_only_text(mail, f"Only the start of its text was kept. {reason}")
        return self._stop(Outcome.REFUSED, Gate.ATTACHMENTS, reason)

    def unrouted(self, recipients: Sequence[str]) -> Stopped:
        reason = one_line(f"Unrouted: no persona owns {', '.join(recipients)}.", 400)
        return self._stop(Outcome.REFUSED, Gate.ROUTING, reason)

    def record(self, *, stop: Stopped | None = None, messages: Sequence[Message] = ()) -> Arrival:
        """Add the arrival, with each gate's decision, to the caller's transaction."""
        arrival = self.arrival
        kept = [(message.persona, message.kept) for message in messages if message.kept]
        for persona, why in kept:
            self._note(Gate.RUN, False, why.reason, persona.address)
        if kept and len(kept) == len(messages):
            stop = Stopped(Outcome.KEPT, Gate.RUN, kept[0][1].reason)
        if any(message.origin is Origin.STAFF for message in messages):
            stop = self._stop(Outcome.KEPT, Gate.RUN, "It is an answer from staff to a customer.")
        arrival.decisions = self._decisions
        if stop:
            arrival.outcome, arrival.gate, arrival.reason = stop.outcome, stop.gate, stop.reason
        begin_write()
        session().add(arrival)
        is_waiting = any(why in _NEEDS_A_PERSON for _, why in kept)
        arrival.needs_person = is_waiting or self._needs_review(kept) or self._bounce_or_flag()
        session().flush()
        event = signals.ArrivalEvent(
            arrival_id=arrival.id,
            outcome=arrival.outcome,
            reason=arrival.reason,
            from_address=arrival.from_address,
            thread_ids=tuple(message.thread_id for message in messages),
        )
        emit_after_commit(signals.arrival_recorded, event)
        return arrival

    def _keep_only_text(self, mail: Mail, note: str) -> None:
        """Drop the raw mail, which contains the refused files. Keep its text for operators."""
        self.arrival.raw = None if self._refuses_directly else parsing.text_alone(mail, note)

    def _needs_review(self, kept: Sequence[tuple[PersonaRecord, NoRunReason]]) -> bool:
        """Return whether mail that was kept as automated may have been written by a person."""
        if self._inbound is None or self.arrival.outcome is not Outcome.KEPT:
            return False
        is_marked = bool(kept) and all(why in MARKED_AS_AUTOMATED for _, why in kept)
        return is_marked and review.may_be_human(self._inbound, self._personas)

    def _bounce_or_flag(self) -> bool:
        """Queue a bounce for refused mail if that is safe. Return whether operators must see it."""
        inbound, outcome = self._inbound, self.arrival.outcome
        if outcome is not Outcome.REFUSED or self._refuses_directly:
            return outcome is Outcome.UNREADABLE
        if inbound is None:
            return True
        if _reason_blocked(inbound):
            return False
        if not inbound.is_from_a_person:
            return review.may_be_human(inbound, self._personas)
        if self._may_be_for_staff(inbound.mail):
            return True
        # A bounce to a forged From would reach a stranger, and harm the domain's reputation.
        if not (inbound.sender.is_verified and self._bounce_from):
            return True
        return not notices.bounce(inbound.mail, self.arrival, sender=self._bounce_from)

    def _may_be_for_staff(self, mail: Mail) -> bool:
        """Return whether mail in an IMAP mailbox names one of the staff, and no persona."""
        named = [*mail.to, *mail.cc]
        if self._envelope.way_in != "imap" or routing.owners(named):
            return False
        others = {*named, *self._recipients} - routing.owners(self._recipients).keys()
        return not routing.our_domains().isdisjoint(map(addresses.domain, others))

    def _our_recipients_or_stop(self, recipients: Sequence[str]) -> list[str]:
        """Return the recipients that we handle. If there are none, leave the mail alone."""
        domains, owned = routing.our_domains(), routing.owners(recipients)
        if not self._refuses_directly:
            domains -= routing.registered_domains(shared=True)
        if self._envelope.way_in == "imap":  # a mailbox also holds mail for people
            domains = set()
        if ours := [one for one in recipients if one in owned or addresses.domain(one) in domains]:
            return ours
        reason = "This mail is not addressed to a persona, so it may be meant for someone else."
        raise self._leave_alone(reason)

    def _leave_alone(self, reason: str) -> Stopped:
        self.arrival.raw, self.arrival.subject = None, ""
        return self._stop(Outcome.LEFT_ALONE, Gate.ROUTING, reason)

    def _duplicate(self) -> Stopped:
        self.arrival.raw = None
        return Stopped(Outcome.DUPLICATE, Gate.DUPLICATE, "This mail has arrived before.")

    def _leave_alone_unless_ours(self) -> None:
        if self._recipients:
            self._our_recipients_or_stop(self._recipients)

    def _note(self, gate: Gate, passed: bool, reason: str, address: str | None = None) -> None:
        self._decisions.append(Decision(gate, passed, reason, address))

    def _note_copy(self, persona: PersonaRecord, first_copy_id: int) -> None:
        reason = f"{persona.name} already has this mail."
        decision = Decision(Gate.DUPLICATE, False, reason, persona.address, first_copy_id)
        self._decisions.append(decision)

    def _stop(self, outcome: Outcome, gate: Gate, reason: str) -> Stopped:
        self._note(gate, False, reason)
        return Stopped(outcome, gate, reason)
