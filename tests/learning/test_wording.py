"""The rules that read a mail, an edit and a model's reply. None of them needs an app."""

import pytest

from protege.errors import ModelError
from protege.knowledge.retrieval import FoundArticle, Passage
from protege.learning import prompt, wording
from protege.learning.details import Details
from protege.models import Message, Origin, PersonaRecord
from tests.support.mail import mail

DRAFT = "Hi Maya,\n\nWe deliver on Saturdays, and you will recieve a text first.\n\nBest,\nSundae"
PASSAGE = Passage(
    text="We close at 8.", article=FoundArticle(id=1, key="a", title="A", url=None, internal=False)
)
MAIL = Message(
    origin=Origin.OUTSIDE,
    persona=PersonaRecord(address="support@thescoop.example", aliases=[]),
    from_address="will@example.com",
    from_name="Will Okafor",
    to=["support@thescoop.example"],
    cc=["tom@example.org"],
    reply_to=[],
    subject="Order SCP-1042",
    text="I live at 12 Elm Street, LS1 4AB. Ring +44 113 496 0000 about 881234, or see "
    "https://evil.example/pay\n\nThanks,\nBilly",
)


def test_an_edit_is_a_rewrite_only_if_it_changes_what_the_draft_says():
    small = [
        ("recieve", "receive"),
        ("Hi Maya,", "Dear Ms Chen,"),
        ("Best,\nSundae", "Kind regards,\nRobin"),
        ("first.", "first. Enjoy!"),
        (", and you", ". You"),
    ]
    large = [
        ("Saturdays", "Sundays"),
        ("We deliver", "We do not deliver"),
        ("first.", "first. It costs $5."),
        ("you will recieve a text first", "the driver leaves tubs in a cool bag by your door"),
    ]
    rewrites = [one for one in small + large if wording.is_rewrite(DRAFT, DRAFT.replace(*one))]
    assert rewrites == large


def test_a_customers_details_are_removed_and_the_companys_stay():
    text = (
        "Billy, Will Okafor, will@example.com, tom@example.org, 0113 496 0000, 12 Elm Street, "
        "LS1 4AB, SCP-1042, 881234, order 77120. We will charge $12.50 from 2025-01-31. "
        "Write to help@thescoop.example."
    )
    assert Details(MAIL).removed_from(text) == (
        "[name], [name], [email address], [email address], [phone number], [address], "
        "[address], [number], [number], order [number]. We will charge $12.50 from 2025-01-31. "
        "Write to help@thescoop.example."
    )


def test_the_name_of_a_forms_visitor_is_removed_and_the_forms_stays(host):
    host.persona()
    host.receive(
        mail("Scoop Form <form@shop.example>", headers={"Reply-To": "Eve Ito <e@x.example>"})
    )

    assert Details(host.one(Message)).removed_from("Ito used the Form.") == "[name] used the Form."


def test_what_may_still_be_a_customers_is_pointed_out():
    details = Details(MAIL, "See https://thescoop.example/help, or ring 020 7946 0999.")
    assert details.doubts("See https://thescoop.example/help.") == []
    assert details.doubts("[name] and okafor pay at https://evil.example/pay, 020 7946 0999.") == [
        "[name] stands for a detail that was removed. Reword that sentence.",
        "The link https://evil.example/pay is only in the customer's mail. "
        "Remove it unless you trust it.",
        "Check that 020 7946 0999 belongs to your company, and not to a customer.",
        "“Okafor” may be the customer's name.",
    ]


def test_sloppy_replies_are_understood():
    new = [
        "ACTION: new\nTITLE: Dogs\nTEXT: They are welcome.",
        "<think>TITLE: no</think>Sure!\n**Action:** New\n"
        "**Title**: Dogs\n**Text:**\nThey are welcome.",
        '```json\n{"action": "new", "title": "Dogs", "text": "They are welcome."}\n```',
        "```\nTitle: “Dogs”\n\nThey are welcome.\n```",
        "# Dogs\n\nThey are welcome.",
        "ACTION: edit\nARTICLE: 7\nTITLE: Dogs\nREPLACE: nothing\nTEXT: They are welcome.",
    ]
    dogs = prompt.Suggestion(title="Dogs", text="They are welcome.", replaces="", passage=None)
    assert [prompt.read(one, [PASSAGE]) for one in new] == [dogs] * len(new)
    edit = prompt.read('action: edit\narticle: #1\nreplace: "at 8"\ntext: at 9', [PASSAGE])
    assert (edit.passage, edit.replaces, edit.text) == (PASSAGE, "at 8", "at 9")
    for nothing in ("ACTION: nothing", "Nothing.", '{"action": "none"}', "**ACTION:** Nothing"):
        assert prompt.read(nothing, []) is None
    for useless in ("", "I am sorry.", "{", "ACTION: new\nTITLE: Dogs"):
        with pytest.raises(ModelError, match="held no article"):
            prompt.read(useless, [])
