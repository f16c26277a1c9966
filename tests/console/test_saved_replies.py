"""Saved replies: managing them, and the names that they are filled in with."""

import pytest

from protege import InvalidInput, Operator
from protege.inbox import customer_name, placeholders, saved_replies
from protege.inbox.customer_name import Name
from protege.rows import Message
from tests.console.console import Clerk, Client
from tests.console.filling import Tab
from tests.support.mail import MAYA, mail

LIST, THREAD = "/protege/saved-replies", "/protege/threads/1?mode=reply"


def add(client, title="Thanks", body="Hi {first_name},\r\n\r\nThanks.\r\n{my_name}"):
    return Tab(client, f"{LIST}/new").press("Save", title=title, body=body)


def choose(tab, **typed):
    """Press the picker's first choice, which posts the composer's form."""
    choice = tab.page.select_one("#picker button[form=composer]")
    return tab.press("Send", **{choice["name"]: choice["value"]}, **typed)


def test_a_reply_that_a_colleague_has_just_edited_is_not_deleted(client):
    add(client)
    stale = Tab(client, f"{LIST}/1")
    Tab(client, f"{LIST}/1").press("Save", title="Cheers")
    assert "Nothing was deleted" in stale.press("Yes, delete").text()
    assert stale.value("title") == ["Cheers"]
    assert "No saved replies yet" in stale.press("Yes, delete").text()


def test_a_responder_adds_finds_edits_and_deletes_a_reply(make_host, database_url):
    kim = Operator(email="kim@thescoop.example", role="responder")
    client = Client(make_host([Clerk], database_url, authorize=lambda: kim))
    add(client)
    assert add(client, "apology", "Sorry.").texts("[data-item] b") == ["apology", "Thanks"]
    assert Tab(client, f"{LIST}?q=SORRY").texts("[data-item] b") == ["apology"]

    mine, theirs = Tab(client, f"{LIST}/1"), Tab(client, f"{LIST}/1")
    theirs.press("Save", body="Theirs.")
    mine.press("Save", body="Mine.")
    assert ("Theirs." in mine.text("#conflict"), mine.value("body")) == (True, ["Mine."])
    assert "Mine." in mine.press("Save").text("#saved-reply-list")
    assert Tab(client, f"{LIST}/1").press("Yes, delete").texts("[data-item] b") == ["apology"]


def test_bad_input_is_refused_beside_its_field_and_kept(client, monkeypatch):
    add(client)
    for title, body, field, error in [
        (" ", "Hi.", "title", "The title is empty."),
        ("t" * 81, "Hi.", "title", "Shorten it to 80 characters."),
        ("THANKS", "Hi.", "title", "Another saved reply has this title."),
        ("New", "b" * 5001, "body", "Shorten it to 5,000 characters."),
        ("New", "Order {order_id}.", "body", "{order_id} is not a placeholder."),
    ]:
        tab = add(client, title, body)
        assert (error in tab.text(f"#{field}-error"), tab.value("body")) == (True, [body])
    monkeypatch.setattr(saved_replies, "MAX_REPLIES", 1)
    assert "which is the limit" in add(client, "New").text("[role=alert]")
    assert Tab(client, f"{LIST}/1").press("Save", body="Still editable.").status == 200


def test_an_erasure_blanks_an_address_that_was_pasted_into_a_reply(host, client):
    host.receive(mail())
    add(client, body=f"Write to {MAYA} today.")
    Tab(client, f"/protege/personal-data?address={MAYA}").press("Erase for good", again=MAYA)
    [body] = Tab(client, f"{LIST}/1").value("body")
    assert (MAYA in body, body.endswith(" today.")) == (False, True)


def test_without_javascript_a_choice_is_added_to_the_text_and_nothing_is_sent(host, client):
    host.receive(mail(f"Dr. Maya Chen <{MAYA}>"))
    add(client)
    tab = choose(Tab(client, THREAD), body="Typed.", signed_as="Kim")
    assert tab.value("body") == ["Typed.\r\n\r\nHi Maya,\r\n\r\nThanks.\r\nKim"]
    assert tab.value("mode") == ["reply"]

    Tab(client, f"{LIST}/1").press("Yes, delete")
    choose(tab, body="Typed.")
    assert ("has deleted" in tab.text(".error"), tab.value("body")) == (True, ["Typed."])
    assert host.all(Message, direction="outbound") == []


def test_the_name_is_the_senders_or_a_forms_visitors_and_never_markup(make_host, database_url):
    host = make_host([Clerk], database_url)
    host.persona()
    client, form = Client(host), "Shop Form <form@shop.example>"
    add(client, body="Hi {name},")
    cases = [
        (form, "Zoë Roy <zoe@example.org>", "Zoë Roy", "Hi Zoë Roy,"),
        (form, "tom@example.org", "", "Hi,"),
        ('"ann@example.org" <ann@example.org>', None, "", "Hi,"),
        ('"[Pay](//a.example)" <b@example.org>', None, "[Pay](//a.example)", "Hi,"),
        (f"{'w' * 5000} <c@example.org>", None, "w" * 79 + "…", "Hi,"),
    ]
    for number, (sender, visitor, in_pane, greeting) in enumerate(cases, 1):
        host.receive(mail(sender, headers={"Reply-To": visitor} if visitor else {}))
        tab = Tab(client, f"/protege/threads/{number}")
        assert tab.text("#customer b") == in_pane
        assert tab.page.select_one("#picker [data-text]")["data-text"] == greeting


def test_a_display_name_gives_a_first_and_a_whole_name_or_none():
    maya = Name("Maya", "Maya Chen")
    expected = {
        **dict.fromkeys(["Chen, Maya", "Dr. Maya Chen", "Chen, Dr. Maya", "MAYA CHEN"], maya),
        **dict.fromkeys(["maya chen", "CHEN Maya", "Maya Chen, PhD", "'Maya Chen'"], maya),
        **dict.fromkeys(["Maya Chen (she/her)", "Maya Chen | Acme", "Maya Chen 🌸"], maya),
        "Maya": Name("Maya", "Maya"),
        "Dr. Chen": Name("Dr. Chen", "Dr. Chen"),
        "M. Chen": Name("M. Chen", "M. Chen"),
        "TJ Ray": Name("TJ", "TJ Ray"),
        "J. Robert Ray Jr.": Name("Robert", "J. Robert Ray"),
        "van der Berg, Anna": Name("Anna", "Anna van der Berg"),
        "Jean-Luc O'Neil": Name("Jean-Luc", "Jean-Luc O'Neil"),
        "प्रिया शर्मा": Name("प्रिया", "प्रिया शर्मा"),
        "陈美": Name("陈美", "陈美"),
        **dict.fromkeys(["", ",", "Dr.", MAYA, "Billing Team", "Maya Chen, Acme"], Name()),
        **dict.fromkeys(["<b>Maya</b>", "**Maya**", "Visit a.example", "Call 555 0100"], Name()),
        **dict.fromkeys(["{my_name}", "Maya\u202e", "w" * 5000, "a b c d e f g"], Name()),
    }
    assert {written: customer_name.for_greeting(written) for written in expected} == expected


@pytest.mark.parametrize(
    ("text", "named", "nameless"),
    [
        ("Hi {{ first_name }},", "Hi Maya,", "Hi,"),
        ("Thanks, {First Name}!", "Thanks, Maya!", "Thanks!"),
        ("Dear {NAME},", "Dear Maya Chen,", "Hello,"),
        ("{firstName}, it is here.", "Maya, it is here.", "It is here."),
        ("Hi **{first-name}**,", "Hi **Maya**,", "Hi,"),
        ("Hi {first_name | there},", "Hi Maya,", "Hi there,"),
        (r'{my_name}: \{name} {"a": 1}', 'Kim: {name} {"a": 1}', 'Kim: {name} {"a": 1}'),
    ],
)
def test_placeholders_are_filled_as_people_spell_them(text, named, nameless):
    placeholders.check(text, field="body")
    assert placeholders.fill(text, customer=Name("Maya", "Maya Chen"), my_name="Kim") == named
    assert placeholders.fill(text, customer=Name(), my_name="Kim") == nameless


@pytest.mark.parametrize("text", ["{name.__class__}", "{{ 7*7 }}", "{first_name,", "first_name}"])
def test_an_unknown_or_broken_placeholder_is_refused(text):
    with pytest.raises(InvalidInput, match=r"Use \{first_name\}"):
        placeholders.check(f"Hi {text}", field="body")
