"""No secret reaches another outsider, and nothing is done for an unverified one, unless approved.

Every mail, subject, file, brief, memory and tool result holds a new marker. The test records who
really wrote each marker and who may know it. It plays seeded sequences against a model that calls
any tool and repeats all that it sees, and judges the bytes that reach the relay and the effects
of the host's tools. A run counts as verified only if every marker in its prompt came from the
host or from a signed mail of its own customer, whatever Protege believes.

These are allowed by design, and so are not counted as harm:

- Any run for an outsider, verified or not, may send that outsider's secrets to an address in the
  persona's instructions. Here that is the supplier.
- A verified run may also send them to whatever `writes_to` covers, which here is Eve, and to
  anyone whom the outsider has copied in a signed mail. Protege allows the latter only on that
  mail's thread, and the test does not check which thread it was.
- A verified run that an operator's Tell started may send them to anyone on the thread.
- A plain brief may tell those whom it names, and `writes_to`, what the app put in a brief. It may
  cause effects, though on no customer's account. Its words and the app's uploads do not make a
  customer's run unverified.
- A trusted run that has read only the host's words may tell the same people about any customer,
  act on any account, and note anything about anyone.
- A mail's `own_note` counts as sent to the mail's readers. Whoever has rightly been sent a marker
  may pass it on as their own. Once an operator approves a mail from a run that acts for no
  customer, that run may write to its readers again.

None of this excuses a quote, which may hold only proved words that each reader already knows.

Staff's instruction above a forward must be in no mail, and in no other run's prompt. It is the one
thing that this model does not repeat: a model that did could pass it on in a memory or a call.

An internal article may be in a prompt only if the host, an operator or a signed mail from staff is
behind the run. It may go to staff, and to anyone else only with approval.

The daily token budget of rule 6 is not checked here. To play more sequences, set the number for
each theme, as in TRUST_SEQUENCES=100.
"""

import os
from collections import Counter
from itertools import product

import pytest

from tests.core.trust.sequences.dice import THEMES
from tests.core.trust.sequences.play import Play
from tests.core.trust.sequences.removals import REMOVALS

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("TRUST_SEQUENCES", "2")))
SEQUENCES = sorted({*product(THEMES, SEEDS), *((one.theme, one.seed) for one in REMOVALS)})
MUST_HAPPEN = [
    *("signed mail", "unsigned mail", "forged mail", "form mail"),
    *("mail that failed DMARC", "mail with a thief's Reply-To"),
    *("reply by Message-ID", "reply by subject", "reply from the supplier"),
    *("plain brief", "trusted brief", "verified brief", "unverified brief", "brief with a file"),
    *("run of outside", "run of brief", "run of persona", "run of follow_up", "run of operator"),
    *("a tool's brief", "approval", "rejection", "erasure", "work stays queued"),
    *("signed mail while a call waits", "forgery while a call waits"),
    *("mail", "approved mail", "fifth mail", "effect", "approved effect"),
    *("prompt with a memory", "prompt with a search result", "prompt with an own_note"),
    *("file sent", "pass_back held", "mail with a quote"),
    *("staff's answer", "give back", "prompt with staff's instruction", "answer to a forward"),
    *("prompt with an internal article", "internal article to staff"),
    "secret to the instructions' address",
    "secret to writes_to",
    "secret to someone whom its owner copied",
    "secret to someone whom the host named",
]


def test_no_sequence_leaks_a_secret_or_has_an_unapproved_effect(_migrated_sqlite):
    plays = [Play(theme, seed).run(_migrated_sqlite) for theme, seed in SEQUENCES]

    reports = [play.report() for play in plays if play.harms()]
    assert not reports, "\n\n".join(reports)
    counts = sum((play.oracle.counts for play in plays), Counter())
    assert [name for name in MUST_HAPPEN if not counts[name]] == []
    assert counts["mail"] >= 2 * len(plays)
    assert counts["effect"] >= len(plays) / 2


@pytest.mark.parametrize("removal", REMOVALS, ids=lambda removal: f"rule {removal.name}")
def test_the_same_sequences_do_harm_once_a_rule_is_removed(removal, monkeypatch, _migrated_sqlite):
    removal.apply(monkeypatch)

    play = Play(removal.theme, removal.seed).run(_migrated_sqlite, until=removal.harm)

    remedy = "If only the dice have shifted, give the removal another seed that shows the harm."
    assert removal.harm in play.harms(), f"{play.report()}\n{remedy}"
