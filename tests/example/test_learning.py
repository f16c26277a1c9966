"""The Scoop's help centre, and the loop in which its team teaches Sundae."""

from contextlib import closing

from playwright.sync_api import expect

from examples.scoop import help_centre
from examples.scoop.seed import OPERATOR
from protege.learning import proposing
from protege.models import Message
from tests.console.console import Site, assert_accessible
from tests.support.mail import mail


def reply_to(scoop, body, sender):
    scoop.receive(mail(sender=sender, subject="Hello", body=body))
    scoop.drain()
    return scoop.all(Message)[-1].text


def test_the_stand_in_answers_from_articles_and_hands_off_the_rest(demo):
    help_centre.add()
    expected = {
        "How much does delivery cost?": "https://thescoop.example/help/delivery",
        "Is the mango sorbet vegan?": "Mango Sorbet is vegan.",
        "Is mango back yet?": "Mango Sorbet: sold out",
        "Where is my order?": "I can't find that order",
        "Do you have a loyalty card?": "A person will answer",
        "What is the staff discount?": "A person will answer",
    }
    for number, (question, words) in enumerate(expected.items()):
        assert words in reply_to(demo, question, f"visitor{number}@example.org"), question


def test_an_operators_answer_becomes_an_article_that_answers_the_next_customer(
    demo, browser_page, tmp_path
):
    help_centre.add()
    question = "Hi,\n\nWe visit on Sunday. Are dogs allowed on the terrace?\n\nThanks,\nInes"
    assert "A person will answer" in reply_to(demo, question, "Ines Duarte <ines@example.org>")
    page = browser_page
    with closing(Site(demo)) as site:
        page.goto(f"{site.url}/knowledge/gaps")
        page.get_by_label("Email").fill(OPERATOR)
        page.get_by_label("Password").fill(
            (tmp_path / "instance/first_password").read_text().strip()
        )
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("link", name="Are dogs allowed on the terrace?").click()
        page.get_by_role("link", name="Hello").click()
        page.locator("textarea[name=body]").fill(
            "Hi Ines,\n\nDogs are welcome on a lead. Ring 020 7946 0999 to book."
        )
        page.get_by_role("button", name="Send", exact=True).click()
        expect(page.get_by_role("main")).to_contain_text("Dogs are welcome on a lead.")
        expect(page.locator("textarea[name=body]")).to_be_empty()

        with demo.app_context():
            proposing.tick()
        page.goto(f"{site.url}/knowledge/gaps")
        expect(page.locator("#pending-proposals")).to_have_text("1")
        page.get_by_role("link", name="Review the proposal").click()
        expect(page.get_by_label("Title")).to_have_value("Are dogs allowed on the terrace?")
        page.set_viewport_size({"width": 390, "height": 844})
        assert_accessible(page)
        page.get_by_role("button", name="Approve and publish").click()
        expect(page.get_by_role("status").first).to_contain_text("Approved a proposal")

    reply = reply_to(demo, "Hello! Is my dog allowed on your terrace?", "tom@example.org")
    assert "Dogs are welcome on a lead." in reply
    assert "Ines" not in reply
