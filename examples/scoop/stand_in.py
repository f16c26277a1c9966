"""An offline stand-in for a model, so that the example runs without an API key.

It picks a plan by keywords. Its tool calls are real, and its replies are built from their results.
"""

import json
import re
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import takewhile
from typing import Any
from uuid import uuid4

from examples.scoop import stand_in_reading as reading
from examples.scoop.settings import STAND_IN
from protege.providers import ModelRequest, ToolCall, Turn

# A plan is a generator. It yields each tool call, receives the result, and returns a final text.
Plan = Generator[Turn, str, str]

_SECONDS_A_WORD = 0.03  # slow enough to watch in the console
_CLOSING_TURN = re.compile(r"(?P<origin>.*)\n\n(?P<headers>From: (?:.+\n?)+)(?P<text>(?s:.*))")
_ORDER_NUMBER = r"(?i)\bSCP-\d+"
_ADDRESS = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
_ORDER = r"\b(SCP-\d|orders?\b|delivery)"
_SPOILED = r"\b(melt|damaged|spoil|leak|refund)"
_OWN_ORDER = r"\b(SCP-\d|(where|status|track|happened).*\b(order|delivery)\b)"
_STOCK_WORDS = "stock flavor flavour menu tub back available sell left today price mango sorbet"
_A_PERSON = r"\b(a human|real person|manager)\b"
_STOCK = r"\b(stock|flavou?rs?|menu|tubs?|back yet|available|do you (have|sell))\b"


class StandIn:
    """A `protege.providers.Provider`. It keeps no state: each turn replays the plan so far."""

    def complete(self, request: ModelRequest, on_text: Callable[[str], object]) -> Turn:
        if not request.tools:  # Protege asks for an article from an operator's answer
            return Turn(text=reading.proposal(request.messages[-1].content), model=STAND_IN)
        if not any(_CLOSING_TURN.match(one.content) for one in request.messages):
            # No mail, so this is `flask protege doctor`, which asks for a call of its first tool.
            return Turn(calls=[ToolCall(name=request.tools[0].name, arguments="{}")])
        task, results = _read(request)
        plan = _plan(task)
        try:
            turn = next(plan)
            for result in results:
                turn = plan.send(_without_verdict(result))
        except StopIteration as end:
            turn = Turn(text=end.value or "I have nothing to add.")
        for word in re.findall(r"\S+\s*", turn.text):
            on_text(word)
            time.sleep(_SECONDS_A_WORD)
        return replace(turn, model=STAND_IN)


@dataclass(frozen=True)
class Task:
    origin: str
    sender: str
    words: str  # the sender's own, without what they quote
    files: list[str]
    briefing: str
    articles: list[reading.Article]  # those that Protege found for this mail
    tools: dict[str, str]  # the JSON Schema of each, by name

    @property
    def expects_reply(self) -> bool:
        return not self.origin.startswith(("A brief", "A responsibility"))

    def mentions(self, pattern: str) -> bool:
        return re.search(pattern, self.words, re.IGNORECASE) is not None


def _read(request: ModelRequest) -> tuple[Task, list[str]]:
    """Return the task in the newest mail, and the results of the calls made since."""
    messages = request.messages
    turns = [_CLOSING_TURN.match(one.content) if one.role == "user" else None for one in messages]
    start, last = max(
        (index, turn)
        for index, turn in enumerate(turns)
        if turn and not turn["origin"].startswith("This has come since")
    )
    # Mails from one sender that queued up share one answer. They are listed newest first here.
    alike = takewhile(lambda turn: turn and _sender(turn) == _sender(last), turns[start::-1])
    mails = list(filter(None, alike))
    task = Task(
        origin=last["origin"],
        sender=_first(rf"(?m)^From: .*?({_ADDRESS})>?$", last["headers"]),
        words="\n".join(map(_own_words, mails)),
        files=[file for one in mails for file in re.findall(r"(?m)^File (#\d+):", one["headers"])],
        briefing="\n".join(one.content for one in messages[:start] if one.role == "system"),
        articles=[found for one in messages[:start] for found in reading.articles_in(one.content)],
        tools={tool.name: json.dumps(tool.parameters) for tool in request.tools},
    )
    return task, [one.content for one in messages[start:] if one.role == "tool"]


def _sender(turn: re.Match[str]) -> tuple[str, str]:
    return turn["origin"], turn["headers"].partition("\n")[0]


def _own_words(turn: re.Match[str]) -> str:
    subject = _first(r"(?im)^Subject: (?!Re:)(.*)", turn["headers"])
    unquoted = re.sub(r"(?m)^(>.*|On .* wrote:)$", "", turn["text"])
    return f"{subject}\n{unquoted}"


def _without_verdict(result: str) -> str:
    """Remove the line that an approval adds before the result."""
    return result.partition("\n")[2] if result.startswith("An operator approved") else result


def _plan(task: Task) -> Plan:
    if task.origin.startswith("New mail from another persona"):
        yield _call("A colleague wrote.", "no_reply", reason="Two stand-ins have nothing to say.")
        return "No reply is needed."
    if task.origin.startswith("No reply has come"):
        return (yield from _send(task, "I have not heard back. Is there anything more I can do?"))
    if "hand_off" in task.tools and task.origin.startswith("New mail") and task.mentions(_A_PERSON):
        return (yield from _hand_off(task, "asked_for_a_person", "They ask for a person."))
    if _is_for_the_help_centre(task):
        if answer := reading.answer(task.words, task.articles):
            return (yield from _send(task, answer))
        return (yield from _hand_off(task, "missing_information", "No article answers this."))
    if "lookup_order" in task.tools and task.mentions(f"{_ORDER}|{_SPOILED}"):
        return (yield from _help_with_order(task))
    if "check_stock" in task.tools:
        supplier = _first(f"supplier is ({_ADDRESS})", task.briefing)
        if supplier and not task.expects_reply:
            return (yield from _reorder(task, supplier))
        if supplier and task.sender == supplier and "?" not in task.words:
            yield _call("The supplier has answered.", "no_reply", reason="It asks nothing.")
            return "No reply is needed."
        if task.mentions(_STOCK) or any(map(task.mentions, _menu(task))):
            return (yield from _report_stock(task))
    if not task.expects_reply:
        return "I am only a stand-in, and this is beyond me. A real model would act on it."
    body = (
        "Thanks for writing. I am only a stand-in for a language model, so I know few words. "
        "At The Scoop I can find an order, refund a melted one, or tell you what is in stock."
    )
    return (yield from _send(task, body))


def _is_for_the_help_centre(task: Task) -> bool:
    """Return whether the shop has articles, and a customer asks what its other tools cannot say."""
    # Protege offers `search_knowledge` only while there are articles.
    if not (
        {"search_knowledge", "hand_off"} <= task.tools.keys() and task.origin.startswith("New")
    ):
        return False
    topics = reading.topics(reading.question_in(task.words))
    is_about_stock = topics <= reading.topics(f"{_STOCK_WORDS} {' '.join(_flavors(task))}")
    return not (is_about_stock or task.mentions(f"{_OWN_ORDER}|{_SPOILED}"))


def _hand_off(task: Task, category: str, reason: str) -> Plan:
    why = {"reason": reason, "summary": "I have done nothing about this mail."}
    result = yield _call("This needs a person.", "hand_off", category=category, **why)
    if _failed(result):
        return (yield from _send(task, "I can't reach a person just now. Please write again."))
    return (yield from _send(task, "I have passed this on. A person will answer you."))


def _help_with_order(task: Task) -> Plan:
    number = _first(_ORDER_NUMBER, task.words) or _first(r"Recent orders: (SCP-\d+)", task.briefing)
    if '"delivery"' in task.tools.get("tag_thread", ""):  # only if the team has this tag
        yield _call("This is about a delivery.", "tag_thread", tags=["delivery"])
    for file in task.files:
        yield _call("There is a file. I'll open it.", "read_attachment", file=file)
    result = None
    if number:
        result = yield _call(f"I'll look up {number} first.", "lookup_order", order_number=number)
    if result is None or _failed(result):
        if not task.expects_reply:
            body = "I can't tell whose order this is, so I did nothing. Which order is it?"
            return (yield from _send(task, body))
        body = (
            "I can't find that order under your address. Please check its number, "
            "and write from the address that you ordered with."
        )
        return (yield from _send(task, body))
    order = json.loads(result)
    body = (yield from _refund(order)) if task.mentions(_SPOILED) else _status(order)
    if task.expects_reply:
        return (yield from _send(task, body))
    heading = {"to": [order["email"]], "subject": f"Your order {order['number']}"}
    return (yield from _send(task, body, name=order["customer"], **heading))


def _status(order: dict[str, str]) -> str:
    status = f"Your order {order['number']} ({order['contents']}) is {order['status']}."
    if order["status"] == "awaiting payment":
        return f"{status} If your card was declined, reply to this mail and we will help."
    return status


def _refund(order: dict[str, str]) -> Plan:
    number, amount = order["number"], Decimal(order["refundable"].removeprefix("$"))
    if not amount:
        return f"I'm sorry about order {number}. There is nothing left to refund on it."
    result = yield _call(
        "That should not have happened. I'll refund it.",
        "issue_refund",
        order_number=number,
        amount=amount,
        reason="Spoiled delivery",
    )
    if _failed(result):
        return f"I'm sorry about order {number}. I was not able to refund it."
    done = json.loads(result)  # an operator may have changed what was asked for
    if done["number"] != number:
        return f"I'm sorry about order {number}. I have not refunded that order."
    return f"I'm so sorry about order {number}. I have refunded {done['refunded']} to your card."


def _report_stock(task: Task) -> Plan:
    result = yield _call("I'll check the freezer.", "check_stock")
    if _failed(result):
        return (yield from _send(task, "I can't see the stock just now. Please ask again later."))
    stock = json.loads(result)
    named = [one for one in stock if task.mentions(re.escape(one["flavor"].split()[0]))]
    lines = [
        f"- {one['flavor']}: "
        + (f"{one['tubs']} in stock, at {one['price']} a tub" if one["tubs"] else "sold out")
        for one in named or stock
    ]
    return (yield from _send(task, "\n".join(["Here is what the freezer says:", "", *lines])))


def _reorder(task: Task, supplier: str) -> Plan:
    result = yield _call("I'll count the tubs before I order.", "check_stock")
    if _failed(result):
        return "I could not check the stock, so I ordered nothing."
    lines = [f"- 12 tubs of {one['flavor']}" for one in json.loads(result) if one["low"]]
    if not lines:
        return "Nothing is low, so there is nothing to order."
    body = "\n".join(["Please send The Scoop:", "", *lines])
    return (yield from _send(task, body, to=[supplier], subject="Order from The Scoop"))


def _send(task: Task, body: str, *, name: str = "", **heading: Any) -> Plan:
    name = name or _first(r"You're speaking with (\w+)", task.briefing)
    greeting = f"Hi {name.split()[0]}," if name else "Hello,"
    is_signed_for_it = "This signature is added" in task.briefing
    signature = "" if is_signed_for_it else _first(r"You are (\w+)", task.briefing)
    text = f"{greeting}\n\n{body}\n\n{signature}".strip()
    result = yield _call("Now I can write the mail.", "send_email", body=text, **heading)
    if result.startswith("NOT sent yet"):
        return "The mail waits for an operator."
    return "The mail was not sent." if _failed(result) else "That is done."


def _menu(task: Task) -> list[str]:
    return re.findall(r'"name":"(\w+)', task.briefing)


def _flavors(task: Task) -> list[str]:
    return re.findall(r'"name":"([^"]+)', task.briefing)


def _call(words: str, tool: str, /, **arguments: object) -> Turn:
    pairs = ", ".join(f'"{name}": {_json(value)}' for name, value in arguments.items())
    call = ToolCall(id=f"call_{uuid4().hex}", name=tool, arguments=f"{{{pairs}}}")
    return Turn(text=words, calls=(call,))


def _json(value: object) -> str:
    """Format a value as JSON. Amounts keep two decimals, because an operator reads them."""
    return f"{value:.2f}" if isinstance(value, Decimal) else json.dumps(value)


def _failed(result: str) -> bool:
    return result.startswith("Error: ")


def _first(pattern: str, text: str) -> str:
    return next(iter(re.findall(pattern, text)), "")
