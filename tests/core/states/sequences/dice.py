"""Seeded dice, loaded for one theme so that a short sequence reaches the corners of that theme.

A theme multiplies the odds of the choices that it names. Every choice stays possible in each.
The first sequence of each theme has a set opening, which reaches buttons that are seldom on offer.
"""

from random import Random

# fmt: off
THEMES = {
    "anything": {},
    "approvals": {"large_refund": 9, "drafts": 4, "the tool refuses": 3, "work": 2},
    "colleagues": {"ask_colleague": 6, "ask_supplier": 6, "follow_up": 4, "supplier_writes": 4},
    "people": {"hand_off": 6, "take_over": 3, "reply": 2, "give_back": 2, "mail": 1.5,
               "snooze_thread": 3, "snoozes_end": 3},
    "failures": {"fail": 8, "say_nothing": 8, "mail": 1.5, "new thread": 2, "work": 1.5},
    "model outage": {"be_away": 25, "an_hour_passes": 14, "drain": 0.2, "erase": 0.1},
    "relay outage": {"put off": 9, "refused": 5, "answer": 3, "an_hour_passes": 4, "drain": 0.3},
    "deaths": {"death": 5, "shutdown": 2, "small_refund": 9, "in a tool": 8, "drain": 2},
    "gates": {"forged": 7, "mail": 2, "switch_a_persona": 4, "erase": 3},
}
OPENINGS = {
    "anything": "work, follow_up, deliver, click, cancel_follow_up, mail, click, stop_run, click, "
                "close_thread, click, reopen_thread, click, pause_all, click, note, drain",
    "approvals": "drafts, work, large_refund, click, approval, work, the tool refuses, click, "
                 "dismiss_approval, mail, work, large_refund, click, reject, work, answer, "
                 "click, redraft",
    "colleagues": "work, ask_supplier, stop, deliver, supplier_writes, work, pass_back, click, "
                  "approve, work, mail, work, ask_colleague, stop",
    "people": "work, large_refund, mail, work, hand_off, click, give_back, work, decline, stop, "
              "click, take_over, click, reply, click, tell, mail, click, snooze_thread, click, "
              "wake_thread, click, snooze_thread, snoozes_end",
    "failures": "mail, new thread, work, fail, work, fail, click, apply_bulk_action failed retry, "
                "work, say_nothing, say_nothing, click, dismiss_run, work, fail, click, "
                "retry_run",
    "model outage": "work, be_away, click, retry_runs_now, work, be_away, an_hour_passes, click, "
                    "retry_run_now, work, in a turn, shutdown",
    "relay outage": "work, deliver, put off, click, retry_deliveries_now, deliver, put off, click, "
                    "cancel_delivery, click, dismiss_message, mail, work, deliver, refused, click, "
                    "resend_delivery, deliver, refused, click, dismiss_delivery",
    "deaths": "work, small_refund, death, an_hour_passes, work, click, decide_call happened",
    "gates": "mail, forged, click, start_run, mail, forged, click, reprocess_arrival, mail, "
             "forged, click, dismiss_arrival, switch_a_persona, switch_a_persona, erase",
}
# fmt: on


class Dice(Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.theme = list(THEMES)[seed % len(THEMES)]
        self.opening = OPENINGS[self.theme].split(", ") if seed < len(THEMES) else []

    def pick(self, weights):
        """Choose one key. Each is a name, or a function that has one."""
        if self.opening:  # what it does not name takes its most likely course
            named = [key for key in weights if _name(key) == self.opening[0]]
            self.opening = self.opening[len(named) :]
            return named[0] if named else max(weights, key=weights.get)
        odds = THEMES[self.theme]
        loaded = [weight * odds.get(_name(key), 1) for key, weight in weights.items()]
        return self.choices(list(weights), loaded)[0]

    def happens(self, name, chance):
        return self.pick({name: chance, None: 1 - chance}) is not None


def _name(key):
    return getattr(key, "__name__", key)
