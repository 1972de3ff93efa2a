"""Every form of the panel keeps its input when the sign-in ends, and acts only once.

The walk sends a form to each route. EVERY_FORM=1 adds the routes' other forms, most of them plain
buttons of /do, and takes half as long again.
"""

import os
import re
from contextlib import closing
from importlib.resources import files
from urllib.parse import urlsplit

from playwright.sync_api import expect
from support.browser import button, field, message, settle
from support.cluster import Cluster
from support.inbox import inbox_fixture  # noqa: F401
from support.panel_forms import FORMS

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.access.credentials import JOB_PREFIX
from ql3.store.connect import connect
from ql3.web.pages import ROUTES
from ql3.web.visit import SESSION_COOKIE

PUBLIC_ROUTES = {route.path for route in ROUTES if route.public}
OPERATION_OF_A_FORM = re.compile(r'(?:action\(\s*visit,\s*|operation=)"([\w.]+)"')
NOT_WALKED = {
    "backfill.dismiss",
    "node.forget",
    "status.dismiss",
}
"""These buttons appear only after a mishap. They are drawn and served as the others of /do are."""


def forms_to_walk(database):
    with_extras = "EVERY_FORM" in os.environ
    present = [form for form in FORMS if form.only_on in (None, database)]
    return [form for form in present if with_extras or not form.is_extra]


class Walk:
    """One window that goes from form to form, and what it has posted and caused."""

    def __init__(self, panel, db, inbox):
        self.panel = panel
        self.db = db
        self.inbox = inbox
        self.page = panel.enter(reduced_motion="reduce")  # A spinner costs CPU on every frame.
        self.posts = []
        self.page.on("request", lambda sent: sent.method == "POST" and self.posts.append(sent))

    def visit(self, form):
        element, submit = self.find(form)
        self.enter_values(element, form.values)
        if form.values and form.route not in PUBLIC_ROUTES:
            self.send_signed_out(element, submit)
        self.send_twice_and_reload(form, submit)

    def audited(self):
        """Return the operation of each call that was audited, leaving out the calls of jobs."""
        return self.db.values(
            "SELECT operation FROM audit WHERE outcome IN ('changed', 'read') "
            "AND credential_id NOT LIKE $jobs "
            "GROUP BY request_id, operation ORDER BY min(sequence)",
            jobs=JOB_PREFIX + "%",
        )

    def find(self, form):
        """Go to a form, and return it and its button."""
        if form.screen:
            self.page.goto(form.screen)
        if form.prepare:
            form.prepare(self.page)
        self.page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        if form.button:
            named = self.page.get_by_role(
                "button", name=form.button, exact=True, include_hidden=True
            )
            element = self.page.locator("form[method=post]", has=named).first
            return element, button(element, form.button).first
        element = self.page.locator(f'form:has([name=operation][value="{form.target}"])').first
        return element, element.locator("button").first

    def enter_values(self, element, values):
        for name, given in values.items():
            value = given(self) if callable(given) else given
            control = field(element, name).first
            if isinstance(value, bool):
                control.set_checked(value)
            elif isinstance(value, dict):
                control.set_input_files(value)
            elif control.evaluate("control => control.matches('select')"):
                control.select_option(value)
            else:
                control.fill(value)

    def send_signed_out(self, element, submit):
        """Send a form without the session, and see that it says so and keeps all input."""
        content = "form => [...new FormData(form)].map(([name, value]) => value.name ?? value)"
        before = element.evaluate(content)
        cookies = self.page.context.cookies()
        self.page.context.clear_cookies(name=SESSION_COOKIE)
        self.panel.expect_refusal(401)
        submit.click()
        expect(message(self.page).filter(has_text="Your sign-in has ended")).to_be_in_viewport()
        assert element.evaluate(content) == before
        self.page.context.add_cookies(cookies)

    def send_twice_and_reload(self, form, submit):
        """Double-click, repeat the request behind the page's back, and reload."""
        self.posts.clear()
        before = len(self.audited())
        submit.dblclick()
        settle(self.page)
        (sent,) = self.posts
        assert urlsplit(sent.url).path == form.route
        assert self.page.locator(".refusal").all_inner_texts() == []
        done = self.audited()[before:]
        assert done or not form.is_audited
        assert len(done) == len(set(done)), done
        if form.shows_secret:
            expect(self.page.locator("input[readonly]").last).to_be_visible()

        # Playwright does not see an upload's file, and a backup is made anew for each request.
        if "multipart" not in sent.headers["content-type"] and form.route != "/settings/backup":
            self.page.request.fetch(sent)
        self.page.reload()
        assert self.posts == [sent]
        assert self.audited()[before:] == done


def test_every_post_route_is_walked():
    posted = {route.path for route in ROUTES if route.method == "POST"}
    assert posted == {form.route for form in FORMS if not form.is_extra}, (
        "update support/panel_forms.py"
    )


def test_every_operation_that_has_a_button_is_walked():
    templates = (files("ql3.web") / "templates").iterdir()
    offered = {name for path in templates for name in OPERATION_OF_A_FORM.findall(path.read_text())}
    walked = {form.target for form in FORMS}
    assert offered - walked == NOT_WALKED, "update support/panel_forms.py"


def test_every_form_outlasts_a_sign_in_and_acts_once(any_panel, inbox):
    site = any_panel.site
    if isinstance(site, Cluster):
        database, deployment = "postgres", site.deployment
    else:
        database, deployment = "sqlite", Deployment(Settings(root=str(site.root)))
    with closing(connect(deployment)) as db:
        walk = Walk(any_panel, db, inbox)
        for form in forms_to_walk(database):
            print(form.target, form.button)  # A failure's output says where it was.
            walk.visit(form)
    assert "beforeunload" not in any_panel.questions
