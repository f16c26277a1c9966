"""A desk whose reports can be read as an operator reads them."""

import csv
from datetime import timedelta
from io import StringIO

from protege.rows import Message, Thread
from tests.console.console import words
from tests.console.filling import Tab
from tests.console.troubles import ANSWER, Desk
from tests.support.mail import mail
from tests.support.model import call, say
from tests.support.tables import Delivery

REPORTS = "/protege/reports"
DECLINE = call("no_reply", reason="They only say thanks.")
GOODBYE = call("send_email", body="A colleague will write.")


def hand_off(**more):
    return call("hand_off", reason="She wants <b>Sam</b>.", summary="Two tubs.", **more)


class Office(Desk):
    def ask(self, name, *turns):
        """The customer writes, on their own thread. By default the persona answers."""
        sender, first = f"{name}@example.com", f"<{name}@example.com>"
        has_written = self.host.all(Message, mail_id=first)
        ids = {"headers": {"In-Reply-To": first}} if has_written else {"message_id": first}
        self.model.script(*(turns or [ANSWER]), say(""))
        self.receive(sender=sender, subject=f"Order of {name}", **ids)
        return self.host.one(Thread, contact=sender).id

    def receive(self, **fields):
        self.host.receive(mail(**fields))
        self.host.drain()

    def press(self, path, button, **typed):
        tab = Tab(self.client, f"/protege/{path}").press(button, **typed)
        assert tab.status == 200, tab.text()
        self.host.drain()

    def post(self, path, **data):
        token = self.client.page(REPORTS).select_one("meta[name=csrf-token]")["content"]
        response = self.client.post(f"/protege/{path}", data={"csrf_token": token, **data})
        assert response.status_code == 303, response.text
        self.host.drain()

    def close(self, thread_id):
        self.post(f"threads/{thread_id}/close", confirmed="yes")

    def move(self, thread_id, *, asked, answered_after=timedelta(seconds=1)):
        """Pretend that the thread's mail came at that time, and was answered so much later."""
        self.change(Message, Message.thread_id == thread_id, created_at=asked)
        sent = [one.id for one in self.host.all(Message, thread_id=thread_id)]
        self.change(Delivery, Delivery.message_id.in_(sent), attempted_at=asked + answered_after)

    def table(self, query=""):
        """The export's rows, by their first cell."""
        response = self.client.get(f"{REPORTS}/export?{query}")
        assert response.status_code == 200, response.text
        rows = csv.DictReader(StringIO(response.data.decode("utf-8-sig")))
        return {next(iter(row.values())): row for row in rows}

    def counts(self, *names, query=""):
        total = self.table(query)["All"]
        return [int(total[name]) for name in names]

    def shown(self, selector, query=""):
        return words(self.client.page(f"{REPORTS}?{query}").select_one(selector))

    def listed(self, url):
        """The rows of a list, from all of its pages."""
        rows = []
        while url:
            page = self.client.page(url)
            rows += page.select("tbody tr")
            url = (older := page.select_one("[rel=next]")) and older["href"]
        return rows
