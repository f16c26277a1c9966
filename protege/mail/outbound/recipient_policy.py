"""Decides whether a run's mail may leave without approval. The model is never trusted on this."""

from protege.core import access_rules, explanations, trust
from protege.core.trust import Principal
from protege.db.transactions import session
from protege.mail import routing
from protege.mail.outbound.addressing import ResolvedHeaders
from protege.mail.parsing import senders
from protege.models import Message, Outcome, Route, Run


def reason_to_hold(headers: ResolvedHeaders, run: Run) -> str | None:
    """Return why this mail must wait for an operator, or None if it may go."""
    # One approval overrides both reasons, so the operator must see both.
    internal = trust.reason_to_hold_internal_text(run, headers.outsiders)
    return " ".join(filter(None, [internal, _reason_in_recipients(headers, run)])) or None


def _reason_in_recipients(headers: ResolvedHeaders, run: Run) -> str | None:
    principal, outsiders = Principal.of_run(run), headers.outsiders
    if headers.passes_between_outsiders(principal):
        return explanations.passed_back()
    reason = trust.reason_to_hold_mail(run, outsiders) or _unread_by_anyone(outsiders, run)
    return reason or _refused_by_colleague(headers, run, principal)


def reason_for_a_draft(headers: ResolvedHeaders, run: Run) -> str | None:
    """Return why an allowed mail must still wait as a draft, or None."""
    if Route.RELAY not in headers.routes.values():
        return None
    if run.redraft_at:
        return "An operator asked for this new draft."
    mail = run.message
    root = session().get(Message, mail.root_id) if mail.root_id else mail
    if root and root.forwarded_by:  # the customer did not write to us, and may not have at all
        return explanations.forwarded(root.forwarded_by)
    return f"{run.persona.name}'s mail waits as a draft." if run.persona.drafts else None


def _unread_by_anyone(outsiders: list[str], run: Run) -> str | None:
    """Hold mail to a no-reply address, unless an operator started this run on its mail."""
    unread, message = list(filter(senders.is_no_reply, outsiders)), run.message
    if unread == [message.sender] and message.arrival and message.arrival.outcome is Outcome.KEPT:
        return None
    return explanations.no_reply_address(unread) if unread else None


def _refused_by_colleague(headers: ResolvedHeaders, run: Run, principal: Principal) -> str | None:
    """Check the outsider against each receiving persona's access rules.

    Otherwise a blocked sender could reach one persona through another.
    """
    sender = principal.correspondent
    colleagues = [to for to, route in headers.routes.items() if route is Route.PERSONA]
    if sender is None or not colleagues:
        return None
    for colleague in routing.owners(colleagues).values():
        if colleague.address in (run.message.from_address, headers.asker):
            continue  # a persona that asked may be answered
        if not access_rules.decide(colleague, sender, principal.verification).passed:
            return explanations.closed_colleague(colleague.name, sender)
    return None
