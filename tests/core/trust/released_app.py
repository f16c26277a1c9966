"""An app that runs on the first release and on today's code. As a script, it fills a database."""

import json
import sys
from pathlib import Path

from flask import Flask, current_app
from flask_sqlalchemy import SQLAlchemy

from protege import Context, Persona, Protege, gateway, tool
from protege.providers import ToolCall, Turn
from protege.rows import Thread

if __name__ == "__main__":  # where the first release has these modules
    from protege import courier as delivery
    from protege import runner, schema
    from protege import steering as takeover
else:
    from protege.inbox import takeover
    from protege.models import schema
    from protege.runs import runner
    from protege.workers import delivery

HELP, FORM = "help@shop.example", "form@shop.example"
MAYA, OMAR, LEO = "maya@example.com", "omar@example.org", "leo@example.org"
OPERATOR = "Émile@Shop.example"  # as the host's login spells it

db = SQLAlchemy()


@tool(verified_sender=True, approval=True)
def refund(context: Context, amount: int) -> str:
    """Refund an order."""
    current_app.extensions["refunds"].append((context.correspondent, amount))
    return "Refunded."


class Clerk(Persona):
    tools = [*Persona.tools, refund]


class Model:
    """It makes the calls that it is given, one a turn, and then stops."""

    def __init__(self):
        self.calls, self.prompt = [], ""

    def complete(self, request, on_text):
        self.prompt = "\n".join(one.content for one in request.messages)
        if not self.calls:
            return Turn()
        name, arguments = self.calls.pop(0)
        return Turn(calls=[ToolCall(name=name, arguments=json.dumps(arguments))])


model = Model()
agents = Protege(db, personas=[Clerk], provider=model, authorize=lambda: OPERATOR)
ANSWER = ("send_email", {"body": "Thank you."})


def make_app(url, folder):
    app = Flask("shop", instance_path=str(Path(folder, "instance")))
    app.config.update(
        TESTING=True,
        SECRET_KEY="for tests only",
        SQLALCHEMY_DATABASE_URI=url,
        PROTEGE_STAMPED_BY={"app": "mx.shop.example"},
        PROTEGE_TRACING=True,
    )
    app.extensions["refunds"] = []
    db.init_app(app)
    agents.init_app(app)
    app.register_blueprint(agents.blueprint, url_prefix="/protege")
    return app


def receive(sender, mail_id, text, *headers):
    stamp = f"mx.shop.example; dmarc=pass header.from={sender.partition('@')[2]}"
    head = [f"Authentication-Results: {stamp}", f"From: {sender}", f"To: {HELP}", *headers]
    head += [f"Subject: {text}", f"Message-ID: <{mail_id}@example.com>"]
    gateway.receive("\r\n".join([*head, "", text]).encode())


def work(*calls):
    model.calls += calls
    db.session.commit()
    for _ in range(20):
        with current_app.app_context():
            if not (runner.run_next() or delivery.deliver_next()):
                break
    db.session.expire_all()


def fill():
    schema.upgrade()
    agents.create_persona(name="Sundae", address=HELP, kind=Clerk, instructions="Help.")
    for visitor in (OMAR, LEO):
        name = visitor.partition("@")[0]
        receive(FORM, name, f"A question from {name}", f"Reply-To: {visitor}")
        work(("remember", {"fact": f"Signs as {name}."}), ANSWER)
    takeover.take_over(db.session.get(Thread, 2), by=OPERATOR)
    photo = {"filename": "note.txt", "content_type": "text/plain", "bytes": b"It melted."}
    gateway.message(to=HELP, body="Read this.", attachments=[photo])
    work(("read_attachment", {"file": "note.txt"}), ANSWER)
    gateway.message(to=HELP, body="Report.")
    work(ANSWER)
    receive(MAYA, "maya", "Refund me")
    work(("remember", {"fact": "Likes plums."}), ("refund", {"amount": 28}))
    receive(MAYA, "queued", "Another question")


if __name__ == "__main__":
    with make_app(*sys.argv[1:]).app_context():
        fill()
