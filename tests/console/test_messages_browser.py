"""Messages in Chromium."""

from playwright.sync_api import expect

from tests.console.console import assert_accessible, open_live
from tests.support.mail import MAYA, OPS, mail


def test_the_stream_is_live_and_keeps_its_search(host, site, new_page):
    host.receive(mail(subject="Melted"))
    page = new_page()
    open_live(page, f"{site.url}/messages")

    page.get_by_role("searchbox").fill("prize")
    expect(page.get_by_text("No mail matches")).to_be_visible()
    page.wait_for_url("**/messages?q=prize*")
    host.receive(mail(to=OPS, subject="Prize"))

    expect(page.locator(".mails > li")).to_contain_text([f"no persona owns {OPS}"])
    expect(page.get_by_role("searchbox")).to_have_value("prize")


def test_a_mail_is_sent_and_found_without_javascript(site, new_page):
    page = new_page(java_script_enabled=False)
    page.goto(f"{site.url}/messages")
    page.get_by_role("link", name="Send a test mail").click()
    page.get_by_label("From", exact=True).fill(MAYA)
    page.get_by_label("Subject").fill("Any plum?")
    page.get_by_role("button", name="Send the test mail").click()
    page.wait_for_url("**/threads/1")

    page.goto(f"{site.url}/messages")
    page.get_by_role("searchbox").fill("plum")
    page.get_by_role("button", name="Find").click()
    page.wait_for_url("**/messages?q=plum*")
    page.get_by_role("link", name="Any plum?").click()
    expect(page.locator("#gates")).to_contain_text("Sundae has this address.")


def test_escape_leaves_the_search_box_and_keeps_the_search(host, site, new_page):
    host.receive(mail(subject="Melted"))
    host.receive(mail(subject="Prize"))
    page = new_page()
    open_live(page, f"{site.url}/messages")
    page.keyboard.type("/melted")
    expect(page.locator(".mails > li")).to_have_count(1)

    page.keyboard.press("Escape")
    page.keyboard.press("j")

    expect(page.get_by_role("searchbox")).to_have_value("melted")
    expect(page.get_by_role("link", name="Melted")).to_be_focused()
    page.set_viewport_size({"width": 375, "height": 700})
    assert_accessible(page)


def test_on_a_phone_the_navigation_is_one_row_and_needs_no_javascript(site, new_page):
    page = new_page(java_script_enabled=False, viewport={"width": 375, "height": 700})
    page.goto(f"{site.url}/messages")
    navigation = page.get_by_role("navigation", name="Console")

    assert navigation.bounding_box()["height"] < 70
    navigation.get_by_role("link", name="Log", exact=True).click()
    page.wait_for_url("**/log")
    for name in ("Needs you", "Log"):
        expect(navigation.get_by_role("link", name=name, exact=True)).to_be_in_viewport(ratio=0.9)

    page.set_viewport_size({"width": 1280, "height": 720})
    expect(navigation.locator(".who")).to_be_in_viewport()
    expect(navigation.locator(".brand")).to_be_in_viewport()
    for height in (720, 800, 900):
        page.set_viewport_size({"width": 1280, "height": height})
        assert navigation.evaluate("menu => menu.scrollHeight - menu.clientHeight") == 0
