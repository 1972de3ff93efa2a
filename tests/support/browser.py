"""A served deployment's panel, in a real browser that takes every console error for a failure."""

import re

from playwright.sync_api import expect

CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
TIMEOUT_MS = 30_000
PHONE = {"width": 360, "height": 740}

expect.set_options(timeout=TIMEOUT_MS)


class Panel:
    """Opens browser windows on a site's panel, and collects the errors that they report."""

    def __init__(self, chromium, site):
        self.chromium = chromium
        self.site = site
        self.errors = []
        self.questions = []
        self.agrees = True
        self._expected_statuses = []
        self._contexts = []

    def serve(self, *arguments):
        """Start the site's daemon, and use the sign-in link that it prints."""
        log = self.site.serve(*arguments).log.read_text()
        return self.connect(re.search(r"http\S+/login\?link=\S+", log).group())

    def connect(self, first_link):
        """Use the panel that a sign-in link leads to."""
        self.first_link = first_link
        self.url, _, _ = first_link.partition("/login")
        return self

    def window(self, **options):
        """Open a browser of its own, not signed in. It answers questions by `agrees`."""
        defaults = {"base_url": self.url + "/", "locale": "en-GB", "timezone_id": "Europe/Berlin"}
        context = self.chromium.new_context(**defaults | options)
        self._contexts.append(context)
        context.set_default_timeout(TIMEOUT_MS)
        context.on("console", self._on_console)
        context.on("weberror", lambda error: self.errors.append(str(error.error)))
        context.on("dialog", self._on_dialog)
        return context.new_page()

    def enter(self, link=None, **options):
        """Open a window that is signed in, by default as the owner."""
        page = self.window(**options)
        page.goto(link or self.first_link, wait_until="commit")
        page.wait_for_url(self.url + "/")
        return page

    def expect_refusal(self, *statuses):
        """Excuse one console error for each status. Chromium logs one for every refused page."""
        self._expected_statuses += statuses

    def _on_console(self, message):
        match = re.search(r"responded with a status of (\d+)", message.text)
        status = int(match.group(1)) if match else None
        if status in self._expected_statuses:
            self._expected_statuses.remove(status)
        elif message.type == "error":
            self.errors.append(f"{message.text} at {message.location['url']}")

    def _on_dialog(self, dialog):
        if dialog.type not in ("confirm", "beforeunload"):
            self.errors.append(f"a dialog opened: {dialog.message}")
        self.questions.append(dialog.message or dialog.type)
        if self.agrees:
            dialog.accept()
        else:
            dialog.dismiss()

    def close(self):
        """Close every window."""
        for context in self._contexts:
            context.close()


def button(within, name):
    """Find a button by its whole name."""
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    """Find a link by its whole name."""
    return within.get_by_role("link", name=name, exact=True)


def field(within, name):
    """Find a visible form field by its `name` attribute."""
    return within.locator(f"[name={name}]:not([type=hidden])")


def fill(within, **values):
    """Type values into the fields of those names."""
    for name, value in values.items():
        field(within, name).fill(value)


def press(page, name, within=None):
    """Press a button that sends a form, and wait for the next page or for the refusal."""
    page.wait_for_load_state()
    button(within or page, name).click()
    settle(page)


def settle(page):
    """Wait until the answer to a form that was sent is shown."""
    page.locator("html:not([data-sending])").wait_for(state="attached")
    page.wait_for_load_state()


def row(page, text):
    """Find the rows of a list that hold some text."""
    return page.locator(".rows > li", has_text=text)


def message(page):
    """Find what the page says of the last form: its refusal, or else the banner at the top."""
    return page.locator(".form-note, main:not(:has(.form-note)) > .banner").first


def sign_in(page, user, password, code=""):
    """Send the sign-in form."""
    fill(page, user=user, password=password, code=code)
    press(page, "Sign in")


def post(page, path, **fields):
    """Send a form that the page does not offer, and return the status of the answer."""
    csrf = page.locator("[name=csrf]").first.input_value()
    return page.request.post(path, form={"csrf": csrf, **fields}, max_redirects=0).status
