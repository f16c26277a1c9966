"""Operators who press whatever a page offers, and note what that page had shown them."""

from collections import defaultdict

from sqlalchemy import func, select

from protege.rows import Arrival, Message, Run
from tests.core.states.sequences.ledger import markers_in
from tests.core.states.sequences.oracle import Harm
from tests.core.states.sequences.pages import HOME, Browser
from tests.support.tables import Approval, Change, Delivery, Pause, Step

_DULL = {"note": 0.1, "pause_all": 0.1, "stop_run": 0.4}
_DULL |= {"set_priority": 0, "add_tags": 0}  # these change nothing about who answers
_DULL |= {"mark_as_spam": 0.3, "block_sender": 0.05, "change_threads": 0.5}
_NOTED_FIELDS = ("body", "take_over", "withdraw", "action", "ticked")
_DISMISSED_IN = {
    "failed": "run_id",
    "unanswered": "run_id",
    "waiting": "message_id",
    "turned-away": "arrival_id",
    "not-delivered": "delivery_id",
    "delayed": "delivery_id",
}


class Operators:
    def __init__(self, host, dice, ledger, pressed):
        self.host, self.dice, self.ledger, self.pressed = host, dice, ledger, pressed
        self.browser = Browser(host, self._on_answer)
        self.views = []  # each is the pages that someone had open at one moment
        self._needs_you = None
        self._operator = None  # who pressed the last button

    @property
    def session(self):
        return self.host.db.session

    def needs_you(self):
        """Needs you as it is now. It is drawn once, until `look_again` is called."""
        self._needs_you = self._needs_you or self.browser.needs_you()
        return self._needs_you

    def look_again(self):
        self._needs_you = None

    def click(self, thread_ids):
        """Press one button, on Needs you or on a thread, as they are now or as they were."""
        is_old = bool(self.views) and self.dice.happens("an old page", 0.2)
        if is_old:
            view = self.dice.choice(self.views[-4:])
        else:
            chosen = [self.dice.choice(thread_ids[-4:])] if thread_ids else []
            threads = [self.browser.open(f"/protege/threads/{one}") for one in chosen]
            view = [*self.needs_you(), *threads]
            self.views.append(view)
        offered = defaultdict(list)
        for button in (one for page in view for one in page.buttons()):
            offered[button.name].append(button)
        # A button that is seldom on offer must be pressed when it is.
        odds = {name: _DULL.get(name, 1) / (0.2 + self.pressed[name]) ** 2 for name in offered}
        name = self.dice.pick(odds)
        has_acted = self.press(self.dice.choice(offered[name]), view)
        if is_old:
            self.ledger.note(f"an old page's button {'acts' if has_acted else 'is refused'}")

    def switch(self, persona_id):
        page = self.browser.open(f"/protege/personas/{persona_id}")
        self.press(next(one for one in page.buttons() if "activate" in one.name), [page])

    def erase(self, address):
        return self._post("erase", f"/protege/personal-data?address={address}", {"again": address})

    def resume(self):
        if self.session.scalar(select(Pause.is_on())):
            view = self.needs_you()
            self.press(next(one for one in view[0].buttons() if one.name == "resume_all"), view)

    def press(self, button, view):
        """Say whether it had an effect, as the console's log has it."""
        fields = self._fill_in(button)
        if has_acted := self._post(button.name, button.url, fields):
            were_closed = {one for one in self.ledger.mails.values() if one.is_closed}
            self._note_effect(button, view, fields)
            if button.name in ("mark_as_spam", "change_threads") and self.dice.happens("undo", 0.4):
                self._undo(were_closed)
        return has_acted

    def _undo(self, were_closed):
        *_, undo = (one for one in self.browser.open(HOME).buttons() if one.name == "undo_action")
        self._post(undo.name, undo.url, {"operator": self._operator})
        for mail in self.ledger.mails.values():
            mail.is_closed = mail in were_closed

    def _post(self, name, url, fields):
        before = self._logged()
        self._operator = fields.get("operator") or self.dice.pick({"Sam": 5, "Ada": 1})
        self.browser.post(url, fields | {"operator": self._operator})
        has_acted = self._logged() > before
        self.pressed[name] += 1 if has_acted else 0.2
        typed = {key: fields[key] for key in _NOTED_FIELDS if key in fields}
        view = name.split()[0]
        self.ledger.note(view if has_acted else f"refused {view}", f"{url} {typed or ''}")
        return has_acted

    def _logged(self):
        number = self.session.scalar(select(func.count(Change.id)))
        self.session.rollback()
        return number

    def _fill_in(self, button):
        if button.name in ("approval", "reject"):
            forms = self.browser.open(button.url).root.xpath("//form[@id='edit' or @id='reject']")
            fields = dict(forms[0].form_values()) if forms else {}
            return fields | ({"body": f"{fields['body']} Edited."} if "body" in fields else {})
        if button.name == "redraft":
            return {"note": "Be briefer."}
        if button.name == "snooze_thread":
            preset = self.dice.pick({"later": 2, "mail": 1})
            return dict(button.element.form_values()) | {
                "preset": preset,
                "newest": button.page.root.xpath("//input[@name='newest']/@value")[0],
            }
        if button.name == "change_threads":
            actions = button.element.xpath(".//option/@value")
            actions = [one for one in actions if one.startswith(("close", "spam", "assign", "sn"))]
            ticks = button.page.root.xpath("//input[@name='ticked']/@value")
            its_own = [one for one in ticks if button.page.path.endswith(f"/{one.split('-')[0]}")]
            return {"action": self.dice.choice(actions), "ticked": its_own}
        if button.name == "assign_thread":
            to = self.dice.choice(["Sam", "Ada", ""])
            return dict(button.element.form_values()) | {"to": to}
        if button.name not in ("tell", "reply", "note"):
            return {}
        fields = dict(button.element.form_values())
        fields |= {"mode": button.name, "body": f"Please look. {self.ledger.marker('words')}"}
        fields["seen"] = button.page.root.get_element_by_id("seen").value
        if self.dice.random() < 0.5:
            fields.pop("take_over", None)
        for value in button.element.xpath(".//input[@name='withdraw']/@value"):
            fields |= {"withdraw": value} if self.dice.random() < 0.4 else {}
        if button.name == "reply":
            shown = self._shown(button.page)
            letter = self.ledger.write(about=shown, may_answer=shown, must_answer=set(shown))
            fields["body"] = letter.marker
        return fields

    def _note_effect(self, button, view, fields):
        ids = button.ids
        match button.name.split():
            case ["close_thread"] if button.asks_first:
                self._close(self._shown(button.page))
            case ["dismiss_run" | "dismiss_message" | "dismiss_arrival" | "dismiss_delivery"]:
                self._close(self._stood_for(**ids))
            case ["apply_bulk_action", group, "dismiss"]:
                for row_id in {
                    row for page in view for its, row, _ in page.items() if its == group
                }:
                    self._close(self._stood_for(**{_DISMISSED_IN[group]: row_id}))
            case ["snooze_thread"]:
                self.ledger.snoozed[ids["thread_id"]] = self._shown(button.page)
            case ["mark_as_spam"]:
                self._close(self._shown(button.page))
            case ["change_threads"] if fields["action"] == "spam":
                self._close(self._shown(button.page))
            case ["change_threads"] if fields["action"].startswith("snooze"):
                thread_id = int(fields["ticked"][0].split("-")[0])
                self.ledger.snoozed[thread_id] = self._shown(button.page)
            case ["cancel_delivery"]:
                for letter in self._letters_of(self.session.get(Delivery, ids["delivery_id"])):
                    letter.is_cancelled = True
            case ["approve" | "approval"]:
                for refund in self._refunds_of(self.session.get(Approval, ids["approval_id"]).step):
                    refund.is_approved = True
            case ["decide_call", "repeat"]:
                for refund in self._refunds_of(self.session.get(Step, ids["step_id"])):
                    refund.repeats += 1

    def _stood_for(self, run_id=None, message_id=None, arrival_id=None, delivery_id=None):
        """The mail that an item of Needs you stands for."""
        get, mails = self.session.get, self.ledger.mails.values()
        if run := run_id and get(Run, run_id):
            its_own = self.ledger.mails_in(" ".join(one.text for one in run.messages()))
            return its_own if run.dismissed else set()
        if arrival := arrival_id and get(Arrival, arrival_id):
            return {one for one in mails if one.mail_id == arrival.mail_id}
        if (delivery := delivery_id and get(Delivery, delivery_id)) and delivery.state == "failed":
            answered = (mail for one in self._letters_of(delivery) for mail in one.may_answer)
            return {mail for mail in answered if mail.sender == delivery.address}
        return {one for one in mails if message_id and one.message_id == message_id}

    def _shown(self, page):
        return self.ledger.mails_in(page.text_of("conversation"))

    def _letters_of(self, delivery):
        return self.ledger.letters_in(self.session.get(Message, delivery.message_id).text)

    def _refunds_of(self, step):
        refunds = self.ledger.refunds
        return [refunds[one] for one in markers_in(step.arguments) if one in refunds]

    def _close(self, mails):
        for mail in mails:
            mail.is_closed = True

    def _on_answer(self, what, status):
        # A row that an old page names may have been erased, and a form may come too late.
        if status not in (200, 303, 404, 409, 422):
            self.ledger.breach(Harm.CRASH, f"{what} gave {status}")
