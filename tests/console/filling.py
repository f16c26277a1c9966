"""Filling in a page's forms and pressing its buttons, as a browser with no JavaScript does."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

from tests.console.console import soup, words


def values(form):
    found = {}
    fields = form.select("input[name]:not([type=file]), textarea[name], select[name]")
    if form.name == "form" and form.has_attr("id"):
        fields += form.find_parent("body").select(f"input[form={form['id']}]")
    for field in fields:
        if field.name == "textarea":
            value = field.get_text().replace("\r\n", "\n").removeprefix("\n").replace("\n", "\r\n")
        elif field.name == "select":
            value = (field.select_one("option[selected]") or field.option)["value"]
        elif field.get("type") in ("checkbox", "radio") and not field.has_attr("checked"):
            continue
        else:
            value = field.get("value", "")
        found.setdefault(field["name"], []).append(value)
    return found


class Tab:
    """One page, which stays as it was loaded until one of its buttons is pressed."""

    def __init__(self, client, path):
        self.client, self.path, self.page, self.status = client, path, client.page(path), 200

    def press(self, text, /, **typed):
        response = self.request(text, **typed)()
        self.page, self.status = soup(response), response.status_code
        self.path = response.request.path
        return self

    def request(self, text, /, **typed):
        button = next(one for one in self.page.select("form button") if words(one) == text)
        form = button.find_parent("form")
        pressed = {button["name"]: button["value"]} if button.has_attr("name") else {}
        return partial(
            self.client.post,
            button.get("formaction") or form.get("action", self.path),
            data=values(form) | pressed | typed,
            headers={"Referer": f"http://localhost{self.path}"},
            follow_redirects=True,
        )

    def text(self, selector="main"):
        return " ".join(words(one) for one in self.page.select(selector))

    def texts(self, selector):
        return [words(one) for one in self.page.select(selector)]

    def value(self, name):
        return values(self.page.main).get(name, [])


def at_once(requests):
    together = Barrier(len(requests))
    with ThreadPoolExecutor(len(requests)) as threads:
        return list(threads.map(lambda send: (together.wait(), send())[1], requests))
