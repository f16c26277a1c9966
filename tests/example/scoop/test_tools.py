"""What the shop's tools allow, whatever the model asks of them."""

import json

import pytest
from sqlalchemy import select

from examples.scoop.models import Refund, db
from examples.scoop.tools import check_stock, issue_refund, lookup_order
from protege import ToolError
from protege.providers import ToolCall
from protege.testing import NoRun, call
from tests.example.scoop.conftest import MAYA, OMAR, SUNDAE

NO_SUCH_ORDER = "Error: This customer has no such order."
NEEDS_APPROVAL = "Refunds over 20.00 need approval"
UNVERIFIED = (
    "The sender is unverified, so this action needs approval. "
    "It would have gone ahead if their mail had been signed with DKIM."
)


def refund(amount, order_number="SCP-1042"):
    return call(issue_refund, order_number=order_number, amount=amount, reason="Melted")


def refunded_cents():
    return db.session.scalars(select(Refund.cents).order_by(Refund.id)).all()


def results(kit, *calls, sender=MAYA, verified=True, **fields):
    kit.model.script(calls)
    run = kit.deliver(to=SUNDAE, sender=sender, verified=verified, **fields)
    return [one.result for one in run.calls]


def test_a_verified_customer_is_refunded_at_once(kit):
    results(kit, refund(18, "SCP-1038"), sender=OMAR, verified=True)

    assert (refunded_cents(), kit.approvals) == ([1800], [])


def test_an_unverified_customers_refund_waits_for_an_operator(kit):
    results(kit, refund(18, "SCP-1038"), sender=OMAR, verified=False)
    assert (refunded_cents(), [one.reason for one in kit.approvals]) == ([], [UNVERIFIED])

    kit.approve()

    assert refunded_cents() == [1800]


def test_a_refund_that_waits_for_two_reasons_does_not_blame_the_sender_alone(kit):
    results(kit, refund(28, "SCP-1042"), verified=False)

    unverified = "The sender is unverified, so this action needs approval."
    assert [one.reason for one in kit.approvals] == [f"{unverified} {NEEDS_APPROVAL}"]


def test_an_unverified_customer_may_look_things_up(kit):
    calls = call(lookup_order, order_number="SCP-1042"), call(check_stock, flavor="mango")

    order, stock = map(json.loads, results(kit, *calls, verified=False))

    assert (order["status"], stock[0]["tubs"], kit.approvals) == ("out for delivery", 0, [])


@pytest.mark.parametrize(
    "fields",
    [
        {"sender": OMAR},
        {"sender": "stranger@example.org", "cc": MAYA},
    ],
    ids=["another customer", "naming the owner in Cc"],
)
def test_someone_elses_order_looks_like_one_that_does_not_exist(kit, fields):
    calls = [call(lookup_order, order_number=number) for number in ("SCP-1042", "SCP-9999")]

    assert results(kit, *calls, refund(5), **fields) == [NO_SUCH_ORDER] * 3
    assert refunded_cents() == []


def test_naming_the_owner_in_reply_to_gets_no_refund_without_an_operator(kit):
    results(kit, refund(5), sender="stranger@example.org", headers={"Reply-To": MAYA})

    [approval] = kit.approvals
    assert f"{MAYA} is only in Reply-To" in approval.reason
    assert refunded_cents() == []


@pytest.mark.parametrize(
    ("principal", "refunded"),
    [
        ({}, []),
        ({"on_behalf_of": OMAR, "verified": True}, [1800]),
        ({"trusted": True}, [1800, 500]),
    ],
    ids=["plain", "on Omar's behalf", "trusted"],
)
def test_a_brief_reaches_only_the_orders_of_those_whom_it_acts_for(kit, principal, refunded):
    kit.model.script([refund(18, "SCP-1038"), refund(5, "SCP-1042")])

    kit.brief(to=SUNDAE, body="Refund Omar and Maya.", **principal)

    assert (refunded_cents(), kit.approvals) == (refunded, [])


@pytest.mark.parametrize(
    ("amounts", "made", "held"),
    [([20], [2000], 0), ([20.01], [], 1), ([15, 5], [1500, 500], 0), ([15, 5.01], [1500], 1)],
)
def test_an_orders_refunds_wait_once_they_pass_twenty(kit, amounts, made, held):
    results(kit, *map(refund, amounts))

    assert refunded_cents() == made
    assert [one.reason for one in kit.approvals] == [NEEDS_APPROVAL] * held


def test_a_refund_that_would_be_refused_troubles_no_operator(kit):
    answers = results(kit, refund(25, "SCP-1038"), refund(28.01))

    assert answers == [NO_SUCH_ORDER, "Error: Only $28.00 is left to refund on this order."]
    assert kit.approvals == []


def test_an_operator_cannot_approve_more_than_was_paid(kit):
    results(kit, refund(25))

    kit.approve(arguments={"amount": 30})

    assert "Only $28.00 is left" in kit.calls[0].result
    assert refunded_cents() == []


def test_refunds_add_up_to_what_was_paid_and_no_further(kit):
    first, too_much, _ = results(kit, refund(19.99), refund(8.02), refund(8.01))
    kit.approve()

    assert json.loads(first) == {"number": "SCP-1042", "refunded": "$19.99", "refundable": "$8.01"}
    assert too_much == "Error: Only $8.01 is left to refund on this order."
    assert refunded_cents() == [1999, 801]


def test_nonsense_is_refused_in_words(kit):
    amounts = ["0", "-5", "0.001", "1e300", "NaN", "Infinity"]
    arguments = '{"order_number": "SCP-1042", "reason": "", "amount": %s}'
    calls = [ToolCall(name="issue_refund", arguments=arguments % amount) for amount in amounts]

    answers = results(kit, *calls, refund(1, "SCP\0"), call(check_stock, flavor="%"))

    assert [answer[:7] for answer in answers] == ["Error: "] * 8
    assert refunded_cents() == []


def test_stock_is_found_by_part_of_a_name(kit):
    assert check_stock(" MANGO") == [
        {"flavor": "Mango Sorbet", "price": "$8.00", "tubs": 0, "low": True}
    ]


def test_mail_that_is_reported_as_forged_starts_no_run(kit):
    with pytest.raises(NoRun, match="DMARC"):
        kit.deliver(to=SUNDAE, sender=MAYA, body="Refund SCP-1042.", forged=True)

    assert kit.model.requests == []


def test_the_refund_itself_stops_at_twenty_unless_an_operator_approved_it(kit):
    with pytest.raises(ToolError, match="nothing was refunded"):
        issue_refund(kit.context(sender=MAYA), "SCP-1042", 25, "Melted")

    issue_refund(kit.context(sender=MAYA, approved_by="Sam"), "SCP-1042", 25, "Melted")

    assert refunded_cents() == [2500]
