"""The console as an operator has it: pages, and the buttons that they offer."""

from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from lxml import html

from tests.console.console import Client

HOME = "/protege/"


@dataclass(frozen=True)
class Button:
    name: str  # its view's, with the choice that its address holds
    url: str
    ids: dict[str, int]
    element: html.HtmlElement  # a form, or a link to the page that has the form
    page: "Page"

    @property
    def asks_first(self):
        return self.element.getparent().get("role") == "alertdialog"


class Page:
    def __init__(self, path, text, urls):
        self.path, self.root, self._urls = path, html.fromstring(text), urls

    def text_of(self, element_id):
        return " ".join(self.root.get_element_by_id(element_id).itertext())

    def items(self):
        """Each item of Needs you, as its group, its row's id and what its link names."""
        for link in self.root.xpath("//li[@class='need']/div/a[@data-item]"):
            group, _, row_id = link.getparent().getparent().get("id").rpartition("-")
            yield group, int(row_id), self._match(link.get("href"), "GET")[1]

    def buttons(self):
        forms = self.root.xpath("//form[@method='post'][@action][.//button] | //*[@formaction]")
        links = self.root.xpath(
            "//a[@data-item-key='e' or @data-item-key='r' or @data-item-key='x']"
        )
        for element in (*forms, *links):
            url = element.get("action") or element.get("formaction") or element.get("href")
            name, ids = self._match(url, "POST")
            query = parse_qs(urlsplit(url).query)
            choices = [query[key][0] for key in ("verdict", "group", "remedy") if key in query]
            yield Button(" ".join([name, *choices]), url, ids, element, self)
        for form in self.root.xpath("//form[@id='composer']"):
            for mode in form.xpath(".//input[@name='mode']/@value"):
                yield Button(mode, self.path, self._match(self.path, "POST")[1], form, self)

    def _match(self, url, method):
        endpoint, ids = self._urls.match(urlsplit(url).path, method)
        return endpoint.rpartition(".")[2], ids


class Browser:
    """`on_answer(what, status)` hears of every response."""

    def __init__(self, host, on_answer):
        self._client, self._urls = Client(host), host.app.url_map.bind("localhost")
        self._on_answer = on_answer
        self._token = self.open(HOME).root.xpath("//input[@name='csrf_token']/@value")[0]

    def open(self, path):
        response = self._client.get(path)
        self._on_answer(f"GET {path}", response.status_code)
        return Page(path, response.text, self._urls)

    def needs_you(self):
        """Needs you, and the page of each group that is too long for it."""
        home = self.open(HOME)
        return [home, *map(self.open, home.root.xpath("//a[@class='more']/@href"))]

    def post(self, url, fields):
        response = self._client.post(url, data={"csrf_token": self._token, **fields})
        self._on_answer(f"POST {url}", response.status_code)
