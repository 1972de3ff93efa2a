"""A form that is sent again, to the same panel process and to one that has started since."""

import asyncio
import html
import re
from urllib.parse import unquote

import httpx
import pytest

from ql3.deployment.settings import Settings
from ql3.model.access.tokens import Token
from ql3.model.errors import Unauthenticated
from ql3.operations.access import credentials, sign_in
from ql3.operations.variables import variables
from ql3.scripts import files
from ql3.scripts.subscriptions import operations as subscriptions
from ql3.web import app
from ql3.web.backend import Backend


class OneThread(Backend):
    """Works with the World's own connection and clock."""

    def __init__(self, world):
        super().__init__(world.deployment)
        self.world = world

    async def run(self, work):
        await asyncio.sleep(0)
        return work(self.world.service)


class Browser:
    def __init__(self, world):
        world.deployment.settings = Settings(
            root=world.deployment.root, public_url="http://panel.test"
        )
        self.world = world
        self.restart_panel()
        self.sign_in()

    def restart_panel(self):
        self.app = app.create_app(OneThread(self.world))

    def sign_in(self):
        self.cookies = {"ql3_visitor": "one", "ql3_session": self.world.sign_in("olga", "owner")}
        page = asyncio.run(self.request("GET", "/login"))
        self.csrf = re.search(r'name="csrf" value="(\w+)"', page.text)[1]

    async def request(self, method, path, **options):
        transport = httpx.ASGITransport(self.app)
        async with httpx.AsyncClient(transport=transport, cookies=self.cookies) as client:
            return await client.request(method, "http://panel.test" + path, **options)

    def post(self, path, /, *, scripted=True, **fields):
        form = {"csrf": self.csrf, "mutationId": "of the page", **fields}
        return self.request("POST", path, data=form, headers={"X-Form": "1"} if scripted else {})

    def send(self, path, /, **fields):
        return asyncio.run(self.post(path, **fields))


@pytest.fixture
def browser(world):
    return Browser(world)


def secret_in(response):
    return html.unescape(re.findall(r'<input readonly[^>]* value="([^"]+)"', response.text)[-1])


def test_two_sends_at_once_get_one_secret(browser):
    async def double_click():
        sends = [browser.post("/settings/tokens", name="ci", role="viewer") for _ in range(2)]
        return await asyncio.gather(*sends)

    first, second = asyncio.run(double_click())
    assert secret_in(first) == secret_in(second)


def test_a_secret_that_was_never_shown_is_replaced(browser, world):
    def lose_two_answers(path, **fields):
        secrets = []
        for _ in range(3):
            secrets.append(secret_in(browser.send(path, **fields)))
            browser.restart_panel()
        assert len(set(secrets)) == 3
        return secrets

    *lost, shown = lose_two_answers("/settings/tokens", name="ci", role="viewer")
    assert world.service.authenticate(Token.parse(shown), ("token",)).name == "ci"
    for token in lost:
        with pytest.raises(Unauthenticated):
            world.service.authenticate(Token.parse(token), ("token",))

    lose_two_answers("/settings/apps", name="bot", scopes="envs")
    assert len(world.call(credentials.list_credentials, kinds=["app"]).items) == 1

    links = lose_two_answers("/settings/people/invite", userId="vera", role="viewer")
    *lost, shown = (link.partition("link=")[2] for link in links)
    with pytest.raises(Unauthenticated):
        sign_in.by_link(world.service, lost[-1], "here", "test")
    assert sign_in.by_link(world.service, shown, "here", "test")


def test_a_reload_without_scripts_leaves_the_link_that_it_showed(browser, world):
    world.sign_in("vera", "viewer")
    new_link = {"userId": "vera", "scripted": False}
    shown = secret_in(browser.send("/settings/people/link", **new_link))
    assert secret_in(browser.send("/settings/people/link", **new_link)) == shown
    browser.restart_panel()
    assert "its secret was shown then" in browser.send("/settings/people/link", **new_link).text
    assert sign_in.by_link(world.service, shown.partition("link=")[2], "here", "test")


def test_a_write_is_done_once_after_a_restart_and_after_a_new_sign_in(browser, world):
    world.add("job")
    run_now = {"operation": "run.start", "taskId": "job"}
    entry = {"name": "COOKIE", "value": "one"}
    for _ in range(2):
        assert browser.send("/do", **run_now).headers["location"] == "/runs/1"
        browser.send("/variables/add", **entry)
        browser.restart_panel()
    assert len(world.call(variables.inspect, name="COOKIE").entries) == 1
    browser.sign_in()
    assert "was done then" in browser.send("/do", **run_now).text
    assert len(world.runs()) == 1
    assert browser.send("/do", **run_now, mutationId="new").headers["location"] == "/runs/2"


def test_an_upload_that_is_sent_again_is_not_refused_for_its_own_file(browser):
    def upload(content):
        form = {"csrf": browser.csrf, "mutationId": "of the page"}
        sent = {"data": form, "files": {"files": ("a.sh", content)}, "headers": {"X-Form": "1"}}
        return asyncio.run(browser.request("POST", "/scripts/upload", **sent)).status_code

    assert [upload(b"one"), upload(b"one")] == [204, 204]
    browser.restart_panel()
    assert [upload(b"one"), upload(b"another")] == [204, 409]


def said_twice(browser, path, /, **fields):
    """Send a form, and again after a restart. Return the message, which must be the same."""
    messages = []
    for _ in range(2):
        response = browser.send(path, **fields)
        assert response.status_code == 204, response.text
        messages.append(unquote(response.cookies["ql3_flash"]))
        browser.restart_panel()
    assert messages[0] == messages[1]
    return messages[0]


def test_a_move_and_a_deletion_that_are_sent_again_say_what_they_did(browser, world):
    for path in ("a.sh", "tools/c.sh"):
        world.call(files.save, path=path, content=b"true")
    world.add("job", command="sh c.sh", cwd="scripts:/tools")
    moved = said_twice(browser, "/scripts/rename", path="a.sh", newPath="b.sh")
    assert "Moved a.sh to b.sh." in moved
    assert "Deleted b.sh." in said_twice(browser, "/scripts/delete", path="b.sh")
    deleted = said_twice(browser, "/scripts/delete", path="tools", agreed="1 job")
    assert "Deleted tools. Edit the Tasks that used it: job." in deleted

    assert browser.send("/scripts/delete", path="b.sh", mutationId="new").status_code == 404
    world.call(files.save, path="b.sh", content=b"another")
    browser.send("/scripts/delete", path="b.sh")
    assert world.call(files.read, path="b.sh").content == b"another"


def test_a_subscription_that_is_saved_again_is_no_conflict_with_itself(browser, world):
    fields = {"url": "https://example.test/o/r.git", "cron": "0 3 * * *"}
    browser.send("/scripts/subscription", **fields)
    path = "/scripts/subscription?id=o_r"
    fields |= {"revision": "1", "name": "Mine", "cron": "0 4 * * *"}
    assert "Saved the subscription o_r." in said_twice(browser, path, **fields)
    assert world.call(subscriptions.show, folder="o_r").task.revision == 2
    assert "Someone changed" in browser.send(path, **fields, mutationId="another tab").text


def test_signing_out_of_an_ended_session_asks_for_no_sign_in(browser):
    for page in ("one tab", "another tab"):
        assert browser.send("/logout", mutationId=page).headers["location"] == "/login"
    assert browser.send("/tasks/new", command="true").status_code == 401


def test_a_wrong_csrf_token_does_nothing_and_only_a_script_is_given_the_right_one(browser, world):
    world.add("job")
    run_now = {"operation": "run.start", "taskId": "job", "csrf": "old"}
    assert browser.send("/do", **run_now).headers["x-csrf-token"] == browser.csrf
    assert "x-csrf-token" not in browser.send("/do", **run_now, scripted=False).headers
    assert world.runs() == []
