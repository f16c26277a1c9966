"""The host adds, updates and removes articles from its own code."""

from dataclasses import FrozenInstanceError

import pytest

from protege import InvalidInput, UnknownPersona, knowledge


def test_an_update_keeps_what_it_leaves_out(host):
    host.persona(name="Bea", address="billing@shop.test")
    added = knowledge.save(
        key="refunds",
        title="Refunds",
        text="Within 30 days.",
        url="https://shop.test/refunds",
        internal=True,
        personas=["Billing@shop.test"],
    )

    updated = knowledge.save(key="refunds", text="Within 60 days.")

    assert (added.text, updated.text) == ("Within 30 days.", "Within 60 days.")
    assert (updated.title, updated.url) == ("Refunds", "https://shop.test/refunds")
    assert (updated.internal, updated.personas) == (True, ("billing@shop.test",))
    assert knowledge.get("refunds") == updated
    with pytest.raises(FrozenInstanceError):
        updated.text = "Never."

    opened = knowledge.save(key="refunds", url=None, internal=False, personas=None)
    assert (opened.url, opened.internal, opened.personas) == (None, False, None)


def test_a_host_can_sync_by_prefix_in_its_own_transaction(make_host, database_url):
    host = make_host(database_url=database_url)
    for key in ("faq_2", "faq_1", "FAQ_3", "faqs"):
        knowledge.save(key=key, title="A question", text="An answer.")
    knowledge.save(key="faq_4", title="A question", text="An answer.", commit=False)
    knowledge.remove("faq_1", commit=False)
    host.db.session.rollback()

    assert knowledge.keys(prefix="faq_") == ["faq_1", "faq_2"]
    assert (knowledge.remove("faq_1"), knowledge.remove("faq_1")) == (True, False)
    assert knowledge.keys() == ["FAQ_3", "faq_2", "faqs"]
    assert knowledge.get("faq_1") is None


def test_a_wrong_argument_is_named_and_nothing_is_stored(host):
    good = {"key": "refunds", "title": "Refunds", "text": "Within 30 days."}
    wrong = [
        ("key", 12, "`key` is int. Give a str."),
        ("text", b"bytes", "`text` is bytes"),
        ("title", " ", "has no title"),
        ("internal", "false", "Give True or False."),
        ("url", "javascript:alert(1)", "is not a web address"),
        ("personas", "help@shop.test", "not a list of addresses"),
        ("personas", [3], "not a list of addresses"),
    ]
    for field, value, message in wrong:
        with pytest.raises(InvalidInput, match=message) as refused:
            knowledge.save(**{**good, field: value})
        assert refused.value.field == field
    with pytest.raises(UnknownPersona, match=r"nobody@shop\.test"):
        knowledge.save(**good, personas=["nobody@shop.test"])
    with pytest.raises(InvalidInput, match="has no text"):
        knowledge.save(key="refunds", title="Refunds")

    assert knowledge.keys() == []
