"""No customer is dropped, whatever customers, models, workers and operators do, in any order.

Seeded sequences mix mail, every outcome of a model's turn, a relay that puts mail off or refuses
it, erasure, deactivation, shutdowns, workers' deaths and the buttons that the console's pages
offer. Some buttons are on pages that were drawn earlier, and some steps come in the middle of a
run. After each step, every outside mail must be one of these:

- Answered: the relay has taken a reply to its sender, whose writer had the mail in their prompt or
  on their page, or was asked about it by a colleague who had. "A person will answer" is no answer.
- Declined: its run called `no_reply`, and left no question or proposal behind. Or its sender was
  refused over SMTP.
- Passed on: it is the supplier's answer, and an operator has sent it on to the customer who asked.
- Closed: an operator dismissed its item, or confirmed Close or marked it as spam on a page that
  showed it, and did not press Undo. Or it came from a blocked sender, or on a spam thread.
- Being worked on: a letter about it is on its way, or one of its threads has a run or a follow-up.
  This is no excuse once the work has drained, as it does at the end of each sequence.
- Snoozed: an operator snoozed its thread until a time, on a page that showed it. This is no excuse
  once the work has drained, because all such times have passed by then.
- Listed: Needs you links to its arrival, or to one of its threads.

A mail's threads are its own, and those on which a colleague or the supplier was asked about any
mail there.

Besides, answered and declined mail is not listed as waiting, each ending of a run sends one
`run_finished`, no effect happens twice, and no page or button crashes.

Steps take turns, so races between two transactions are not covered here. To play more sequences,
set their number, as in STATE_SEQUENCES=500.
"""

import os
import shutil
from collections import Counter
from contextvars import Context

import pytest

from tests.core.states.sequences.dice import THEMES
from tests.core.states.sequences.faults import FAULTS
from tests.core.states.sequences.play import Play

pytestmark = pytest.mark.slow

SEQUENCES = int(os.environ.get("STATE_SEQUENCES", len(THEMES)))
# A change to Protege can shift the dice. More sequences are then played, until all has happened.
MAX_SEQUENCES = SEQUENCES + 60

BUTTONS = [
    *("take_over", "give_back", "close_thread", "reopen_thread", "cancel_follow_up"),
    *("assign_thread", "redraft"),
    *("pause_all", "resume_all", "tell", "reply", "note", "approve", "approval", "reject"),
    *("stop_run", "retry_run", "retry_run_now", "retry_runs_now", "dismiss_run", "decide_call"),
    *("resend_delivery", "dismiss_delivery", "cancel_delivery", "retry_deliveries_now"),
    *("dismiss_message", "dismiss_approval", "dismiss_arrival", "reprocess_arrival", "start_run"),
    *("snooze_thread", "wake_thread"),
    *("apply_bulk_action", "erase", "deactivate_persona", "activate_persona"),
]
ENDINGS = [
    *("replied", "no_reply", "done", "handed_off", "merged", "superseded", "unanswered"),
    *("failed", "stopped", "held", "waiting"),
]
MUST_HAPPEN = [
    *BUTTONS,
    *(f"run finished as {state}" for state in ENDINGS),
    *(f"mail that is {what}" for what in ("answered", "declined", "closed", "worked on", "listed")),
    *("mail that is snoozed", "a snooze ends"),
    *("mail that is kept", "mail that is erased", "mail from the supplier"),
    *("model: ask_colleague", "model: be_away", "model: follow_up", "listed under waiting"),
    *("refund", "the tool refuses", "letter put off", "letter refused"),
    *("mail midway", "click midway", "death midway", "shutdown midway"),
    *("an old page's button acts", "an old page's button is refused"),
]


@pytest.fixture
def empty_database(_migrated_sqlite, tmp_path):
    return lambda seed: f"sqlite:///{shutil.copy(_migrated_sqlite, tmp_path / f'{seed}.db')}"


def test_no_sequence_drops_a_customer_or_a_signal(empty_database):
    counts, pressed = Counter(), Counter()
    for seed in range(MAX_SEQUENCES):
        play = Play(seed, pressed).run(empty_database(seed))

        assert not play.harms(), play.report()
        counts += play.ledger.counts
        missing = [name for name in MUST_HAPPEN if not counts[name]]
        if seed + 1 >= SEQUENCES and not missing:
            break
    assert missing == []


def test_no_sequence_drops_a_customer_when_staff_answer_and_forward_too(empty_database):
    counts = Counter()
    for seed in range(len(THEMES), len(THEMES) + SEQUENCES // 3):  # these have no set opening
        play = Play(seed, Counter(), has_staff=True).run(empty_database(seed))

        assert not play.harms(), play.report()
        counts += play.ledger.counts
    assert counts["staff answer"]
    assert counts["staff forward"]


@pytest.mark.parametrize("seed", range(1, 1 + SEQUENCES // len(THEMES)))
def test_no_sequence_drops_a_customer_on_postgresql(seed, make_host, postgres_url):
    make_host(database_url=postgres_url)

    play = Context().run(Play(seed, Counter()).run, postgres_url)

    assert not play.harms(), play.report()
    assert play.ledger.counts["run started as running"]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_the_sequences_notice_a_fault(fault, monkeypatch, empty_database):
    harm, theme = FAULTS[fault]
    fault(monkeypatch)

    seeds = range(list(THEMES).index(theme), 20 * len(THEMES), len(THEMES))
    plays = (Play(seed, Counter()).run(empty_database(seed)) for seed in seeds)

    assert harm in next((play.harms() for play in plays if play.harms()), ())


def test_every_button_that_steers_or_mends_must_be_pressed(host):
    areas = tuple(f"protege.blueprints.{name}" for name in ("takeover", "recovery", "approvals"))
    views = host.app.view_functions.values()

    names = {view.__name__ for view in views if view.__module__.startswith(areas)}
    assert names - {*BUTTONS} == {"draft_html"}  # a preview, which changes nothing
