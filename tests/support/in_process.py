"""The command line and the panel of a World. They run in this process, and so on its clock."""

import asyncio
from html.parser import HTMLParser

import httpx
from click.testing import CliRunner

from ql3.cli.session import Session
from ql3.client.local import ServiceClient
from ql3.deployment.settings import Settings
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.web.app import create_app
from ql3.web.backend import Backend
from ql3.web.visit import LANGUAGE_COOKIE, SESSION_COOKIE

_VOID_TAGS = ("br", "hr", "img", "input", "link", "meta")


def printed(world, command, *arguments, zone="UTC", token=None, code=0):
    """Return what a command prints. `code` is the exit code that it must have."""
    session = Session()
    session.now_ms = world.now_ms
    session.settings = Settings(root=str(world.deployment.root), timezone=zone)
    session.client = ServiceClient(world.service, token, DEFAULT_PROJECT)
    result = CliRunner().invoke(command, arguments, obj=session, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


class _WorldBackend(Backend):
    def __init__(self, world):
        super().__init__(world.deployment)
        self._world = world

    async def run(self, work):
        return work(self._world.service)


class Visitor:
    """A browser without JavaScript. Each request meets a panel that has just started."""

    def __init__(self, world, token, zone="UTC"):
        self._world = world
        self._cookies = {SESSION_COOKIE: token, "ql3_zone": zone}

    def speak(self, code):
        """Choose the language of the pages."""
        self._cookies[LANGUAGE_COOKIE] = code

    def get(self, path, status=200, **query):
        """Return a page."""
        return self._page("GET", path, status, params=query or None)

    def send(self, form, status=200, **typed):
        """Send a form with some of its fields changed, and return the page that follows."""
        return self._page("POST", form.attributes["action"], status, data=form.fields() | typed)

    def _page(self, method, path, status, **options):
        async def request():
            transport = httpx.ASGITransport(create_app(_WorldBackend(self._world)))
            client = httpx.AsyncClient(
                transport=transport, base_url="http://panel.test", cookies=self._cookies
            )
            async with client:
                response = await client.request(method, path, follow_redirects=True, **options)
                self._cookies = {cookie.name: cookie.value for cookie in client.cookies.jar}
                return response

        response = asyncio.run(request())
        parser = _Parser()
        parser.feed(response.text)
        assert response.status_code == status, parser.page.text
        return parser.page


class Element:
    """An element of a page."""

    def __init__(self, tag, attributes):
        self.tag = tag
        self.attributes = attributes
        self.children = []

    @property
    def text(self):
        """Its words, with one space between them."""
        parts = (child if isinstance(child, str) else child.text for child in self.children)
        return " ".join(" ".join(parts).split())

    def all(self, tag=None, of_class=None, **attributes):
        """Return the elements inside it that have this tag, this class and these attributes."""
        found = []
        for child in self.children:
            if isinstance(child, Element):
                if child._fits(tag, of_class, attributes):
                    found.append(child)
                found += child.all(tag, of_class, **attributes)
        return found

    def one(self, tag=None, of_class=None, **attributes):
        """Return the only such element."""
        (found,) = self.all(tag, of_class, **attributes)
        return found

    def _fits(self, tag, of_class, attributes):
        classes = self.attributes.get("class", "").split()
        has_attributes = attributes.items() <= self.attributes.items()
        return tag in (None, self.tag) and of_class in (None, *classes) and has_attributes

    def fields(self):
        """Return what a browser would send for the fields inside it."""
        values = {each.attributes.get("name"): each._value() for each in self.all()}
        return {name: value for name, value in values.items() if name and value is not None}

    def _value(self):
        if self.tag == "textarea":
            return "".join(self.children).removeprefix("\n")
        if self.tag == "select":
            chosen, *_ = self.all("option", selected="") or self.all("option")
            return chosen.attributes.get("value", chosen.text)
        if self.tag != "input":
            return None
        if self.attributes.get("type") == "checkbox":
            return self.attributes.get("value", "on") if "checked" in self.attributes else None
        return self.attributes.get("value", "")


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.page = Element("page", {})
        self._open = [self.page]

    def handle_starttag(self, tag, attrs):
        element = Element(tag, {name: value or "" for name, value in attrs})
        self._open[-1].children.append(element)
        if tag not in _VOID_TAGS:
            self._open.append(element)

    def handle_endtag(self, tag):
        if tag not in _VOID_TAGS:
            assert self._open.pop().tag == tag

    def handle_data(self, data):
        self._open[-1].children.append(data)
