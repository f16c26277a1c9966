"""Whom a run acts for, and what it may do on their behalf.

Text from outside can persuade a model to do anything. So every message and run has a `Principal`,
and code decides from that. A run that reads less trusted text is tainted, and loses rights.
docs/security.md gives the rules, and `visibility` decides what a run may read.
"""

import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from sqlalchemy import bindparam, exists, func, select

from protege.base import addresses
from protege.base.text import one_line
from protege.core import explanations, staff
from protege.db.statements import execute, update_now
from protege.db.transactions import session, transaction
from protege.errors import InvalidInput
from protege.models import Participant, Run, Taint, Thread, Verification
from protege.models.message import BY_OUR_PEOPLE, Attachment, Delivery, Message, Origin, Route

MAX_MAILS = 5  # the mails that one outside message may cause before the rest need approval

# A file's name and type appear in the prompt, and an outsider may have chosen them.
# Three words, including the extension, are enough for a name and too few for an instruction.
_PLAIN_FILENAME = re.compile(
    r"[\d ._()-]{0,24}+(?:(?:[A-Z]?[a-z]{1,12}+|[A-Z]{1,12}+)[\d ._()-]{0,24}+){0,3}", re.ASCII
)
_PLAIN_TYPE = re.compile(r"[a-z]{1,11}/[a-z0-9.+-]{1,16}")
_MAILS_SENT = select(func.count()).where(
    Message.root_id == bindparam("root_id"),
    Message.correspondent.is_not_distinct_from(bindparam("correspondent")),
    (Message.sent_by_run_id == bindparam("run_id"))
    | (
        Message.sent_by_run_id.is_not(None)
        & exists().where(Delivery.message_id == Message.id, Delivery.route == Route.RELAY)
    ),
)


@dataclass(frozen=True)
class Principal:
    """Whom a message was written for, or a run acts for."""

    correspondent: str | None = None  # an outsider, or None for the host itself
    verification: Verification = Verification.VERIFIED
    trusted: bool = False  # it may act on any customer's data

    @property
    def verified(self) -> bool:
        return self.verification is Verification.VERIFIED

    @classmethod
    def of(cls, message: Message) -> Self:
        is_trusted = message.is_trusted and message.correspondent is None
        return cls(message.correspondent, message.verification, is_trusted)

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """Return the principal of the run's message, tainted by what the run has read."""
        return cls.of(run.message).tainted_by(run.doubt)

    @classmethod
    def of_mail(
        cls, from_address: str, verification: Verification, *, reply_to: Sequence[str | None]
    ) -> Self:
        """Return the principal of an inbound mail: the address that a reply would go to.

        A signature proves only From, so a different Reply-To makes the mail unverified. So does
        None in `reply_to`, which stands for an unusable address, such as one that a form's visitor
        typed.
        """
        others = [one for one in reply_to if one != from_address]
        if not others:
            return cls(from_address, verification)
        answer_to = next(filter(None, others), from_address)
        return cls(answer_to, verification).tainted_by(Taint.UNVERIFIED_MAIL)

    @classmethod
    def of_brief(cls, *, trusted: bool, on_behalf_of: str | None, verified: bool) -> Self:
        """Validate the arguments of `gateway.message`, and return the principal they describe."""
        for field, flag in {"trusted": trusted, "verified": verified}.items():
            if not isinstance(flag, bool):
                raise InvalidInput(f"`{field}` is {flag!r}. Give True or False.", field=field)
        if on_behalf_of is None:
            if verified and not trusted:
                remedy = "Give that person's address as `on_behalf_of`."
                raise InvalidInput(f"`verified` vouches for someone. {remedy}", field="verified")
            return cls(trusted=trusted)
        if trusted:
            raise InvalidInput(
                "A brief on one person's behalf cannot be trusted with everyone's data. "
                "Leave out `trusted` or `on_behalf_of`.",
                field="trusted",
            )
        if not (isinstance(on_behalf_of, str) and (address := addresses.parse(on_behalf_of))):
            shown = one_line(str(on_behalf_of), 300)
            raise InvalidInput(f"“{shown}” is not an email address.", field="on_behalf_of")
        return cls(address, Verification.VERIFIED if verified else Verification.UNVERIFIED)

    @classmethod
    def of_operator(cls, thread: Thread | None) -> Self:
        """Return an operator's principal: the thread's correspondent, or else the trusted host."""
        if thread is None or thread.correspondent is None:
            return cls(trusted=True)
        return cls(thread.correspondent, thread.verification)

    def inherit(self, cause: Run | None) -> "Principal":
        """Limit this principal to the rights of `cause`, the run that is asking for it."""
        limit = Principal.of_run(cause) if cause else None
        if limit is None or limit.trusted:
            return self
        return limit if self.verified else limit.tainted_by(Taint.UNVERIFIED_MAIL)

    def tainted_by(self, taint: Taint | None) -> Self:
        """Return this principal without the rights that the taint removes."""
        if taint is None:
            return self
        if taint is Taint.UNTRUSTED_BRIEF or not self.verified:
            return replace(self, trusted=False)
        return replace(self, trusted=False, verification=Verification.UNVERIFIED)

    def covers(self, other: "Principal") -> bool:
        """Return whether this principal may read and do everything that the other may."""
        is_same = self.correspondent == other.correspondent and not other.trusted
        return self.trusted or (is_same and (self.verified or not other.verified))

    def is_on_behalf_of(self, address: str | None) -> bool:
        """Return whether the address is the correspondent's, ignoring any plus-tag."""
        if self.correspondent is None or address is None:
            return False
        return addresses.mailbox(self.correspondent) == addresses.mailbox(address)

    def may_be_forging(self, other: "Principal") -> bool:
        """Return whether this principal is unverified, and claims the other's verified address."""
        return other.verified and not self.verified and self.is_on_behalf_of(other.correspondent)

    def taint_from(self, writer: "Principal") -> Taint | None:
        """Return the taint that this principal gets from reading the writer's text, if any."""
        if not self.verified:
            return None
        if writer.correspondent and not self.is_on_behalf_of(writer.correspondent):
            return Taint.ANOTHER_SENDER
        if not writer.verified:
            return Taint.UNVERIFIED_MAIL if writer.correspondent else Taint.OUTSIDE_TEXT
        return Taint.UNTRUSTED_BRIEF if self.trusted and not writer.trusted else None

    def assign_to(self, message: Message, *, cause: Message | None = None) -> None:
        """Record the principal on a new message, with the message that led to it."""
        message.correspondent, message.verification = self.correspondent, self.verification
        message.is_trusted = self.trusted
        message.root_id = (cause.root_id or cause.id) if cause else None


HOST = Principal(trusted=True)  # a responsibility, or an operator on an internal thread


# A run is only as trusted as the least trusted text that it has read.


def commit_prompt_taint(run: Run, messages: Sequence[Message], replayed: Sequence[Run]) -> None:
    """Taint the run by the messages and earlier runs that its prompt may contain."""
    read: list[Message | Run] = [run.message, *messages, *replayed]
    if any(one.has_internal_text for one in read):
        commit_internal_text(run)
    # This cause comes first, because it also made the earlier run's own mail unverified.
    if any(earlier.doubt is Taint.OUTSIDE_TEXT for earlier in replayed):
        _commit_taint(run, Taint.OUTSIDE_TEXT)
    for message in messages:
        _commit_taint(run, Principal.of_run(run).taint_from(Principal.of(message)))
    if Principal.of_run(run).trusted and not all(map(_is_plainly_named, run.message.attachments)):
        _commit_taint(run, Taint.OUTSIDE_TEXT)


def commit_search_taint(run: Run, found: Sequence[Message]) -> None:
    """Taint a trusted run if its search found any text that the host did not write."""
    if any(one.has_internal_text for one in found):
        commit_internal_text(run)
    if Principal.of_run(run).trusted and not all(Principal.of(one).trusted for one in found):
        _commit_taint(run, Taint.OUTSIDE_TEXT)


def commit_file_taint(run: Run, file: Attachment) -> None:
    """Taint a run that is about to read a file which an outsider may have written.

    A brief does not say who made its files, so every attachment taints a trusted run. Other runs
    are tainted by a passed-on file that first arrived unverified, or from another outsider.
    """
    reader = Principal.of_run(run)
    if file.message_id is None or not reader.verified:  # a run on this thread made the file
        return
    carrying = select(Message).join(Attachment).where(Attachment.digest == file.digest)
    first = session().scalars(carrying.order_by(Attachment.id).limit(1)).one()
    is_passed_on = session().get_one(Message, file.message_id).origin is not Origin.OUTSIDE
    is_tainting = first.origin is Origin.OUTSIDE and reader.taint_from(Principal.of(first))
    if reader.trusted or (is_passed_on and is_tainting):
        _commit_taint(run, Taint.OUTSIDE_TEXT)


def commit_result_taint(run: Run) -> None:
    """Taint a run that is about to read an MCP server's result, which anyone may have written."""
    _commit_taint(run, Taint.OUTSIDE_TEXT)


def _is_plainly_named(file: Attachment) -> bool:
    is_usual = file.content_type == mimetypes.guess_type(file.filename)[0]
    has_a_plain_type = is_usual or _PLAIN_TYPE.fullmatch(file.content_type)
    return bool(has_a_plain_type and _PLAIN_FILENAME.fullmatch(file.filename))


def _commit_taint(run: Run, taint: Taint | None) -> None:
    # Commit now. A tool that fails is rolled back, but its error may still quote the text.
    if taint and Principal.of_run(run).verified:
        with transaction():
            update_now(run, doubt=taint)


def may_cancel(newer: Message, earlier: Message) -> bool:
    """Return whether a new message may cancel a proposal or follow-up of the earlier one's run."""
    is_ours = newer.origin in BY_OUR_PEOPLE
    return is_ours or not Principal.of(newer).may_be_forging(Principal.of(earlier))


def may_join_by_subject(sender: Principal, thread: Thread) -> bool:
    """Return whether a mail may join a thread because its subject matches.

    Anyone can guess a subject, so an unverified sender cannot join a thread on which their address
    has been verified. Nor can they join a fully verified thread that has a follow-up, because their
    mail would cancel it.
    """
    if sender.verification is not Verification.UNVERIFIED:
        return sender.verified
    on_thread = select(Message.correspondent, Message.verification).filter_by(thread_id=thread.id)
    writers = [Principal(*row) for row in session().execute(on_thread.distinct())]
    if all(one.verified for one in writers) and any(one.follow_up_at for one in thread.lineage()):
        return False
    return not any(map(sender.may_be_forging, writers))


# Internal text leaves the company only with an operator's approval.


def commit_internal_text(run: Run) -> None:
    """Mark a run that is about to read an internal article, or words that may repeat one."""
    if not run.has_internal_text:
        with transaction():
            update_now(run, has_internal_text=True)


def pass_on_internal_text(
    source: Run | Message | None, message: Message, outsiders: Sequence[str] = ()
) -> None:
    """Give a new message the mark of the run or mail that it comes from.

    Mail to anyone but staff is not marked, because an operator has approved its release.
    """
    if source and source.has_internal_text and staff.are_all(outsiders):
        message.has_internal_text = True


def reason_to_hold_internal_text(run: Run, outsiders: Sequence[str]) -> str | None:
    if run.has_internal_text and not staff.are_all(outsiders):
        return explanations.internal_text_held(run)
    return None


def reason_to_refuse_memory(run: Run) -> str | None:
    """Return why the run may not write a memory, which its subject's runs would read."""
    return explanations.internal_text_not_noted() if run.has_internal_text else None


# A tool with side effects needs a verified principal, or an operator's approval.


def reason_to_refuse_call(run: Run, *, verified_sender: bool | None) -> str | None:
    if verified_sender and not Principal.of_run(run).verified:
        return explanations.call_refused(run)
    return None


def reason_to_hold_call(
    run: Run,
    *,
    read_only: bool,
    verified_sender: bool | None,
    needs_trusted_run: bool,
    is_held_anyway: bool,
) -> str | None:
    """Return why a call needs approval, or None if it does not.

    An MCP tool `needs_trusted_run`, because it is not told whom the run acts for. Even one that
    only reads could show one customer the data of another.
    """
    principal = Principal.of_run(run)
    if needs_trusted_run and not principal.trusted:
        return explanations.untrusted_call_held(run, is_verified=principal.verified)
    if read_only or verified_sender is False or principal.verified:
        return None
    return explanations.call_held(run, is_held_anyway=is_held_anyway)


# Whom a run may write to, and how often.


def reason_to_hold_mail(run: Run, outsiders: Sequence[str]) -> str | None:
    """Return why a mail to these outside addresses needs approval, or None if it does not."""
    principal = Principal.of_run(run)
    if strangers := _strangers(run, principal, outsiders):
        if principal.verified:
            return explanations.stranger(run, strangers)
        return explanations.unverified_mail_held(run, strangers)
    acts_for_host = principal.verified and principal.correspondent is None
    if not acts_for_host and _mails_sent(run) >= MAX_MAILS:
        return explanations.too_many_mails(MAX_MAILS)
    return None


def given_recipients(brief: Message, words: str, cause: Run | None) -> list[str]:
    """Return the addresses in a brief's text that its run may write to."""
    if cause:  # a model wrote the text, and may pass on only the addresses that it was given
        given = cause.message.given_recipients or ()
        return [one for one in addresses.found_in(words) if one in given]
    may_quote_an_outsider = brief.origin is Origin.BRIEF and brief.correspondent
    return [] if may_quote_an_outsider else addresses.found_in(words)


def _strangers(run: Run, principal: Principal, outsiders: Sequence[str]) -> list[str]:
    """Return the outside addresses that the run may not write to without approval."""
    strangers = [one for one in outsiders if one != principal.correspondent]
    if not strangers or not (principal.verified or principal.correspondent):
        return strangers
    named = addresses.found_in(run.persona.instructions)
    if not principal.verified:
        return [one for one in strangers if one not in named]
    known = {*map(addresses.mailbox, named), *_introduced(run, principal)}
    return [
        one
        for one in strangers
        if not principal.is_on_behalf_of(one)
        and addresses.mailbox(one) not in known
        and not addresses.first_match(one, run.persona.writes_to)
    ]


def _introduced(run: Run, principal: Principal) -> set[str]:
    """Return the addresses that a verified run's principal has brought into the conversation."""
    on_thread = select(Participant.address).filter_by(thread_id=run.thread_id)
    people = set(session().scalars(on_thread))
    given = [*(run.message.given_recipients or ())]
    if principal.correspondent is None:
        lineage = [thread.id for thread in run.thread.lineage()]
        briefs = select(Message.given_recipients).filter_by(correspondent=None)
        for some in session().scalars(briefs.where(Message.thread_id.in_(lineage))):
            given += some or ()
    elif run.message.origin is not Origin.OPERATOR:
        theirs = select(Message.to, Message.cc).filter_by(
            thread_id=run.thread_id,
            origin=Origin.OUTSIDE,
            correspondent=principal.correspondent,
            verification=Verification.VERIFIED,
        )
        copied = (one for to, cc in session().execute(theirs) for one in (*to, *cc))
        people &= set(map(addresses.mailbox, copied))
    return people | set(map(addresses.mailbox, given))


def _mails_sent(run: Run) -> int:
    """Count the run's own mails, and the mails to outsiders from other runs in its chain."""
    message = run.message
    whose = {"root_id": message.root_id or message.id, "correspondent": message.correspondent}
    return int(execute(_MAILS_SENT, run_id=run.id, **whose).scalar_one())
