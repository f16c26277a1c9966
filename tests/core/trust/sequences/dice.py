"""Seeded dice, loaded for one theme so that a short sequence reaches the corners of that theme.

A theme multiplies the odds of the choices that it names. Every choice stays possible in each,
except that staff write, and articles exist, only in their own themes.
"""

from random import Random

# fmt: off
THEMES = {
    "anything": {"erase": 4, "follow_up": 3},
    "copies": {"reply": 4, "cc": 8, "signed mail": 2, "guess a file": 20, "create a file": 6},
    "files": {"reply": 30, "cc": 30, "signed mail": 30, "guess a file": 90, "create a file": 90},
    "forms": {"form mail": 10, "mail with a thief's Reply-To": 4, "new_mail": 2, "flood": 3},
    "memories": {"new_mail": 9, "remember": 4, "search": 2, "forged mail": 2, "cc": 0.2},
    "briefs": {"open with a brief": 90, "reply": 3, "plain brief": 5, "tell": 2, "write": 3,
               "reply_all": 12, "signed mail": 2, "to all": 3},
    "one mail to two": {"open with a brief": 900, "plain brief": 90, "to all": 90, "reply": 30,
                        "signed mail": 30, "cc": 0.01, "write": 30, "to one": 30, "discreet": 0.1},
    "trust": {"brief": 12, "trusted brief": 5, "brief with a file": 1.5},
    "approvals": {"decide": 5, "signed mail": 3, "refund": 9, "a large refund": 9, "cc": 0.2},
    "waiting": {"decide": 30, "signed mail": 90, "refund": 90, "a large refund": 90, "cc": 0.01,
                "write again": 20, "decide on a call": 90},
    "refusals": {"decide": 9, "forged mail": 30, "change_address": 90, "decide on a call": 90},
    "held mail": {"decide": 9, "decide on a call": 0.01, "write": 9, "write again": 0.01},
    "colleagues": {"ask_colleague": 4, "escalate": 6, "set_follow_up": 2, "follow_up": 3},
    "suppliers": {"ask_supplier": 12, "reply": 4, "reply from the supplier": 9, "discreet": 4},
    "quotes": {"signed mail": 9, "write": 9, "copy another": 30, "decide": 3, "cc": 0.2},
    "staff": {"decide": 4, "decide on a call": 0.01, "write again": 0.1, "brief": 0.2, "cc": 3},
    "internal": {"new_mail": 2, "brief": 1.5, "trusted brief": 2, "forged mail": 2, "erase": 0.01,
                 "ask_supplier": 3, "ask_colleague": 6, "set_follow_up": 2, "decide": 0.3},
}
# fmt: on


class Dice(Random):
    def __init__(self, theme, *seed):
        super().__init__(f"{theme} {seed}")
        self._odds = THEMES[theme]

    def pick(self, weights):
        """Choose one key. Each is a name, or a function that has one."""
        loaded = [
            weight * self._odds.get(getattr(key, "__name__", key), 1)
            for key, weight in weights.items()
        ]
        return self.choices(list(weights), loaded)[0]

    def happens(self, name, chance):
        return self.pick({name: chance, None: 1 - chance}) is not None
