"""A served deployment's panel, in a real browser that takes every console error for a failure."""

import re

from playwright.sync_api import expect

ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
PATIENCE_MS = 30_000
PHONE = {"width": 360, "height": 740}

expect.set_options(timeout=PATIENCE_MS)


class Panel:
    def __init__(self, chromium, site):
        self.chromium, self.site = chromium, site
        self.complaints, self._refusals, self._contexts = [], [], []

    def serve(self, *arguments):
        return self.found_at(
            re.search(r"http\S+/login\?link=\S+", self.site.serve(*arguments).log.read_text())[0]
        )

    def found_at(self, first_link):
        self.first_link, self.url = first_link, first_link.partition("/login")[0]
        return self

    def window(self, **options):
        """A browser of its own, not signed in. It says yes to every question."""
        defaults = {"base_url": self.url + "/", "locale": "en-GB", "timezone_id": "Europe/Berlin"}
        self._contexts.append(context := self.chromium.new_context(**defaults | options))
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", self._hear)
        context.on("weberror", lambda error: self.complaints.append(str(error.error)))
        context.on("dialog", self._answer)
        return context.new_page()

    def enter(self, link=None, **options):
        """A window that is signed in, by default as the owner."""
        page = self.window(**options)
        page.goto(link or self.first_link, wait_until="commit")
        page.wait_for_url(self.url + "/")
        return page

    def expect_refusal(self, *statuses):
        """Chromium logs an error for each page that comes with such a status."""
        self._refusals += statuses

    def _hear(self, message):
        status = re.search(r"responded with a status of (\d+)", message.text)
        if status and int(status[1]) in self._refusals:
            self._refusals.remove(int(status[1]))
        elif message.type == "error":
            self.complaints.append(f"{message.text} at {message.location['url']}")

    def _answer(self, dialog):
        if dialog.type != "confirm":
            self.complaints.append(f"a dialog opened: {dialog.message}")
        dialog.accept()

    def close(self):
        for context in self._contexts:
            context.close()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def field(within, name):
    return within.locator(f"[name={name}]:not([type=hidden])")


def fill(within, **values):
    for name, value in values.items():
        field(within, name).fill(value)


def press(page, name, within=None):
    """Press a button that sends a form, and wait for the page that answers."""
    with page.expect_navigation():
        button(within or page, name).click()


def row(page, text):
    return page.locator(".rows > li", has_text=text)


def message(page):
    return page.locator("main > .banner").first


def sign_in(page, user, password, code=""):
    fill(page, user=user, password=password, code=code)
    press(page, "Sign in")


def post(page, path, **fields):
    """The status with which the server answers a form that the page does not offer."""
    csrf = page.locator("[name=csrf]").first.input_value()
    return page.request.post(path, form={"csrf": csrf, **fields}, max_redirects=0).status
