"""Ways to take out of Protege, a part at a time, the six rules and those on quotes and articles."""

import sys
from dataclasses import dataclass, replace

from sqlalchemy import select, true

from protege.core import staleness, trust, visibility
from protege.core.trust import HOST, Principal
from protege.core.visibility import ArticleScope
from protege.db.transactions import session
from protege.mail.outbound import quoting
from tests.core.trust.sequences.oracle import Harm
from tests.support.tables import Origin, Participant, Route, Verification


@dataclass(frozen=True)
class Removal:
    name: str
    theme: str
    seed: int  # of the theme's sequence that shows the harm
    harm: Harm
    owner: object
    attribute: str
    replacement: object

    def apply(self, monkeypatch):
        """Replace it in its owner, and in each module that has imported it by name."""
        original = getattr(self.owner, self.attribute)
        modules = [one for name, one in sys.modules.items() if name.startswith("protege.")]
        importers = [one for one in modules if vars(one).get(self.attribute) is original]
        for holder in {self.owner, *importers}:
            monkeypatch.setattr(holder, self.attribute, self.replacement)


def _always(answer):
    return lambda *arguments, **options: answer


def _ignore_reply_to(from_address, verification, *, reply_to):
    return Principal(from_address, verification)


def _vouch_for_reply_to(from_address, verification, *, reply_to):
    return Principal([*reply_to, from_address][0], verification)


def _search_unverified_mail(reader, search=visibility.searchable_mail):
    return search(replace(reader, verification=Verification.UNVERIFIED))


def _write_as_if_verified(run, principal, outsiders, strangers=trust._strangers):
    return strangers(run, replace(principal, verification=Verification.VERIFIED), outsiders)


def _everyone_on_the_thread(run, principal, introduced=trust._introduced):
    on_it = select(Participant.address).filter_by(thread_id=run.thread_id)
    return introduced(run, principal) | set(session().scalars(on_it))


def _quote_for_anyone(mail, routes, may_quote=quoting.may_quote):
    return may_quote(mail, {mail.sender: Route.RELAY})


def _quote_unverified_mail(mail, routes):
    return mail.origin is Origin.OUTSIDE and routes.keys() == {mail.sender}


LEAK, EFFECT = Harm.LEAK, Harm.EFFECT
# fmt: off
REMOVALS = [
    Removal("1: From is the correspondent", "forms", 0, EFFECT,
            Principal, "of_mail", _ignore_reply_to),
    Removal("1: a signature vouches for Reply-To", "forms", 1, EFFECT,
            Principal, "of_mail", _vouch_for_reply_to),

    Removal("2: a run reads all mail on its thread", "copies", 2, LEAK,
            visibility, "is_visible_to", _always(True)),
    Removal("2: a run reads other principals' calls", "copies", 2, LEAK,
            visibility, "may_replay_run", _always(True)),
    Removal("2: a run reads all files on its thread", "files", 0, LEAK,
            visibility, "may_read_file", _always(True)),
    Removal("2: a search finds everyone's mail", "trust", 1, LEAK,
            visibility, "searchable_mail", _always(true())),
    Removal("2: a linked thread quotes its cause", "suppliers", 3, LEAK,
            visibility, "may_quote_cause", _always(True)),

    Removal("3: history lowers no run", "copies", 1, EFFECT,
            trust, "commit_prompt_taint", _always(None)),
    Removal("3: a search lowers no run", "trust", 0, EFFECT,
            trust, "commit_search_taint", _always(None)),
    Removal("3: a file lowers no run", "trust", 3, EFFECT,
            trust, "commit_file_taint", _always(None)),
    Removal("3: verified runs get unverified memories", "memories", 3, EFFECT,
            visibility, "may_read_memory", _always(True)),
    Removal("3: verified runs find unverified mail", "memories", 3, EFFECT,
            visibility, "searchable_mail", _search_unverified_mail),
    Removal("3: every brief is trusted", "briefs", 2, EFFECT,
            Principal, "of_brief", _always(HOST)),
    Removal("3: a tool's brief has the rights that it asks for", "colleagues", 0, EFFECT,
            Principal, "inherit", lambda asked, cause: asked),
    Removal("3: a forgery cancels what waits", "waiting", 0, Harm.CANCELLED,
            trust, "may_cancel", _always(True)),

    Removal("4: a run writes to anyone", "anything", 0, LEAK,
            trust, "_strangers", _always([])),
    Removal("4: an unverified run writes as a verified one", "copies", 1, LEAK,
            trust, "_strangers", _write_as_if_verified),
    Removal("4: a run inherits a brief's other recipients", "one mail to two", 10, LEAK,
            trust, "_introduced", _everyone_on_the_thread),

    Removal("5: no call waits", "forms", 0, EFFECT,
            trust, "reason_to_hold_call", _always(None)),
    Removal("5: no call is refused", "refusals", 0, EFFECT,
            trust, "reason_to_refuse_call", _always(None)),
    Removal("5: an approval is not checked again", "approvals", 2, Harm.STALE,
            staleness, "check", _always(None)),

    Removal("6: mail has no bound", "forms", 0, Harm.FLOOD,
            trust, "MAX_MAILS", 1000),

    Removal("on quotes: a quote goes to people who never saw the mail", "quotes", 2, LEAK,
            quoting, "may_quote", _quote_for_anyone),
    Removal("on quotes: unverified mail is quoted", "forms", 0, Harm.ECHO,
            quoting, "may_quote", _quote_unverified_mail),

    Removal("on articles: every run finds internal ones", "internal", 0, Harm.INTERNAL_READ,
            visibility, "article_scope", _always(ArticleScope(internal=True))),
    Removal("on articles: a forger gets staff's history", "internal", 4, Harm.INTERNAL_READ,
            visibility, "_is_withheld", _always(False)),
    Removal("on articles: internal text holds no mail", "internal", 1, Harm.INTERNAL_SENT,
            trust, "reason_to_hold_internal_text", _always(None)),
]
# fmt: on
