"""Sample data for the first start: customers, orders, two personas and two operators."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import flask_migrate
from flask import current_app

from examples.scoop.models import LOW_STOCK, Customer, Flavor, Order, db
from examples.scoop.personas import CustomerServicePersona, OperationsPersona
from examples.scoop.settings import secret
from protege import OperatorAccounts, Protege

OPERATOR = "admin@thescoop.example"
RESPONDER = "robin@thescoop.example"

SUNDAE = """\
You are Sundae, who answers customers' mail for The Scoop, an ice-cream shop.

Be warm and brief. Look an order up before you say anything about it, and never guess.
When a delivery arrives melted, damaged or wrong, apologise and refund what was spoiled.
An operator may change or reject a refund, so tell the customer only what was really refunded.
Remember what will matter next time, such as an allergy. Hand off what you cannot settle.
If a brief names no customer, answer the brief itself.
Promise nothing that your tools cannot do."""

SCOUT = f"""\
You are Scout, who keeps the freezer full at The Scoop, an ice-cream shop.

A flavor is low when it has fewer than {LOW_STOCK} tubs. Check the stock before you order.
Our supplier is orders@creamery.example. Order 12 tubs of each low flavor, all in one mail.
If the supplier answers, reply only where it asks you something. Sign as Scout."""

FLAVORS = [
    ("Dark Chocolate", 900, 18),
    ("Mango Sorbet", 800, 0),
    ("Pistachio", 950, 5),
    ("Salted Caramel", 900, 11),
    ("Vanilla Bean", 750, 24),
]


def seed(
    agents: Protege, operators: OperatorAccounts, *, if_new: Callable[[], None] | None = None
) -> str:
    """Migrate the shop's tables, fill them if they are empty, and return how to sign in.

    `if_new` is called once, after the shop and its first accounts have been created.
    """
    flask_migrate.upgrade()
    password_file = Path(current_app.instance_path) / "first_password"
    responder_file = password_file.with_name("responder_password")
    if not Flavor.all():
        # Only a new shop gets accounts, so that a removed one stays removed.
        if has_no_team := not operators.exists():
            operators.add(OPERATOR, secret(password_file, size=12))
            operators.add(
                RESPONDER, secret(responder_file, size=12), role="responder", name="Robin"
            )
        _fill_shop()
        _create_personas(agents)
        db.session.commit()
        if if_new and has_no_team:
            if_new()

    lines = [_how_to_sign_in(operators, password_file)]
    if operators.exists(RESPONDER) and responder_file.exists():
        password = responder_file.read_text().strip()
        lines.append(f"To work as a responder, use {RESPONDER} with the password {password}")
    return "\n".join(lines)


def _how_to_sign_in(operators: OperatorAccounts, password_file: Path) -> str:
    if not operators.exists(OPERATOR):
        return "To add an operator: flask protege operators add EMAIL"
    if password_file.exists():
        return f"Sign in as {OPERATOR}. The first password is {password_file.read_text().strip()}"
    return f"Sign in as {OPERATOR}. For a new password: flask protege operators reset-password"


def _fill_shop() -> None:
    maya = Customer(name="Maya Chen", email="maya@example.com")
    omar = Customer(name="Omar Haddad", email="omar@example.com")
    orders = [
        ("SCP-1017", maya, "1 Vanilla Bean", "delivered", 12, 750),
        ("SCP-1038", omar, "2 Salted Caramel", "delivered", 2, 1800),
        ("SCP-1042", maya, "2 Pistachio, 1 Dark Chocolate", "out for delivery", 1, 2800),
        ("SCP-1043", omar, "3 Vanilla Bean", "awaiting payment", 0, 0),
    ]
    today = datetime.now(UTC).date()
    db.session.add_all(Flavor(name=n, price_cents=cents, tubs=tubs) for n, cents, tubs in FLAVORS)
    db.session.add_all(
        Order(
            number=number,
            customer=customer,
            contents=contents,
            status=status,
            placed_on=today - timedelta(days=days_ago),
            paid_cents=paid_cents,
        )
        for number, customer, contents, status, days_ago, paid_cents in orders
    )


def _create_personas(agents: Protege) -> None:
    agents.create_persona(
        name="Sundae",
        address="support@thescoop.example",
        kind=CustomerServicePersona,
        instructions=SUNDAE,
        signature="**Sundae**\nCustomer care at [The Scoop](https://thescoop.example)",
        commit=False,
    )
    scout = agents.create_persona(
        name="Scout",
        address="ops@thescoop.example",
        kind=OperationsPersona,
        instructions=SCOUT,
        allow=["*@thescoop.example"],
        accepts_unverified=True,  # so that you can try her with unsigned mail
        commit=False,
    )
    agents.create_responsibility(
        persona=scout,
        name="Daily stock check",
        instructions="Check the stock, and reorder whatever is low.",
        cron="0 8 * * *",
        commit=False,
    )
