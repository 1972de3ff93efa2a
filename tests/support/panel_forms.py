"""Every form of the panel, in an order in which each one finds what it acts on."""

import time
from collections.abc import Callable
from typing import NamedTuple

import pyotp

from support.browser import field, fill, press

_TOTP_STEP_SECONDS = 30
_PASSWORD = "correct horse"


class Form(NamedTuple):
    """One send of a form."""

    target: str
    """The route that it posts to, or the operation that it asks of /do."""
    screen: str | None = None
    """Where it is, unless the form before it leads there."""
    button: str | None = None
    """The name of its button. A form for /do is found by its operation instead."""
    values: dict = {}
    """By field: a text, a tick, a file, or a function of the Walk that gives one."""
    prepare: Callable | None = None
    """What to do on the page to bring the form up."""
    is_audited: bool = True
    shows_secret: bool = False
    is_extra: bool = False
    """Whether only a long walk sends it. The short one has another form of its route."""
    only_on: str | None = None
    """The database whose panel has this form, if only one has."""

    @property
    def route(self):
        return self.target if self.target.startswith("/") else "/do"


def _file(name, content):
    return {"name": name, "mimeType": "text/plain", "buffer": content}


def _totp_code(walk):
    walk.totp = pyotp.TOTP(walk.page.locator("#totp-key").inner_text())
    return walk.totp.now()


def _next_totp_code(walk):
    return walk.totp.at(time.time() + _TOTP_STEP_SECONDS)


def _show_entry(page):
    press(page, "Show and edit", page.locator("form[action$=arrange]").last)


def _follow(start):
    """Return a step that goes where the first link leads whose address starts like this."""
    return lambda page: page.goto(page.locator(f'a[href^="{start}"]').first.get_attribute("href"))


def _check_crontab(page):
    page.locator("[name=kind][value=pasted]").check()
    fill(page, crontab="@yearly true", timezone="UTC")
    if field(page, "node").count():  # Only a cluster asks.
        fill(page, node="any")
    press(page, "Check")


_NEW_TASK = {"taskId": "job", "command": "false", "cron": "0 0 1 7 *", "locks": "db"}
_EDIT = {"command": "sleep 600", "repin": False}
_BLACKOUT = {"name": "move", "from": "2040-01-01", "lasting": "2h"}
_SUBSCRIPTION = {"url": lambda walk: str(walk.panel.site.folder / "no/repository")}
_CHANNEL = {"url": lambda walk: walk.inbox.url}
_MIRROR = {"url": lambda walk: f"http://127.0.0.1:{walk.inbox.server_port}/simple"}
_BACKUP = {"passphrase": _PASSWORD, "passphraseAgain": _PASSWORD}
_SIGN_IN = {"user": "owner", "password": _PASSWORD, "code": _next_totp_code}

_TASKS = [
    Form("/tasks/new", "tasks/new", "Create Task", _NEW_TASK),
    Form("task.favorite", is_extra=True),
    Form("task.unfavorite", is_extra=True),
    Form("task.disable", is_extra=True),
    Form("task.enable", is_extra=True),
    Form("trigger.disable", is_extra=True),
    Form("trigger.enable", is_extra=True),
    Form("run.start"),
    Form("run.retry", is_extra=True),
    Form("task.dismiss", ".", is_extra=True),
    Form("/task/edit", "task/edit?id=job", "Save", _EDIT),
    Form("trigger.repin"),
    Form("/tasks/start", "tasks", "Run"),
    Form("/tasks/stop", "tasks", "Stop"),
    Form("/task/run", "task/run?id=job", "Run now", {"for": "2024-07-01"}),
    Form("run.cancel"),
    Form("task.rollback", "task/revisions?id=job"),
    Form("/tasks/batch", "tasks", "Run now", {"taskId": True}),
    Form("lock.set", "locks", values={"slots": "2"}),
    # The Blackout keeps the Backfill from ending by itself.
    Form("/blackouts", "blackouts", "Stop for 1 h"),
    Form("/task/calendar", "task/calendar?id=job&from=2025-07-01", "Start Backfill"),
    Form("backfill.cancel", is_extra=True),
    Form("blackout.end", "blackouts"),
    Form("/blackouts", None, "Add", _BLACKOUT, is_extra=True),
    Form("/tasks/batch", "tasks/matching?text=job", "Disable", is_extra=True),
    Form("task.archive", "task?id=job", is_extra=True),
]
_VARIABLES = [
    Form("/variables/add", "variables", "Add", {"name": "A", "value": "1"}),
    Form("/variables/mark", None, "Share"),
    Form("/variables/arrange", None, "Turn off"),
    Form("/variables/entry", None, "Show and edit"),
    Form("/variables/save", None, "Save", {"value": "2", "note": "new"}, prepare=_show_entry),
    Form(
        "/variables/rename", None, "Rename", {"newName": "B"}, prepare=_follow("/variables/rename?")
    ),
    Form("/variables/add", None, "Add", {"name": "B", "value": "3"}, is_extra=True),
    Form("variable.remove_entry", prepare=_show_entry, is_extra=True),
    Form("/variables/delete", None, "Delete"),
]
_SCRIPTS = [
    Form("/scripts/upload", "scripts", "Upload", {"files": _file("a.sh", b"true")}),
    Form("/scripts/new", None, "Create", {"name": "b.sh"}),
    Form("/scripts/rename", None, "Rename", {"newPath": "c.sh"}),
    Form("/scripts/save", None, "Save", {"text": "true"}),
    Form("/scripts/save", None, "Save and try", is_extra=True),
    Form("/scripts/delete", "scripts?file=a.sh", "Delete"),
    Form("/scripts/subscription", "scripts/subscription", "Subscribe and pull", _SUBSCRIPTION),
    Form(
        "/scripts/subscription",
        "scripts/subscriptions",
        "Save",
        {"name": "Mine"},
        _follow("/scripts/subscription?id="),
        is_extra=True,
    ),
    Form("subscription.remove", "scripts/subscriptions", is_extra=True),
    Form("/scripts/packages/mirror", "scripts/packages", "Save", _MIRROR),
    Form("package.add", values={"packages": "absent"}),
    Form("package.remove", "scripts/packages", is_extra=True),
]
_SETTINGS = [
    Form(
        "/settings/people/invite",
        "settings/people",
        "Invite by link",
        {"userId": "vera"},
        shows_secret=True,
    ),
    Form("/settings/people/link", None, "New link", shows_secret=True),
    Form("/settings/people/role", None, "Save", {"role": "operator"}),
    Form("/settings/people/remove", None, "Remove"),
    Form("/settings/tokens", "settings/tokens", "Create", {"name": "ci"}, shows_secret=True),
    Form("/settings/apps", "settings/apps", "Create", {"name": "bot"}, shows_secret=True),
    Form("credential.revoke", is_extra=True),
    Form("/settings/channels", "settings/channels", "Add", _CHANNEL),
    Form("/settings/channels/test", None, "Send a test"),
    Form(
        "/settings/channels",
        "settings/channels",
        "Save",
        {"labels": "team=a"},
        _follow("/settings/channels?name="),
        is_extra=True,
    ),
    Form("channel.remove", is_extra=True),
    Form("/settings/import", "settings/import", "Adopt, switched off", prepare=_check_crontab),
    Form("/settings/backup", "settings/backup", "Download a backup", _BACKUP, only_on="sqlite"),
    Form("node.drain", "settings/nodes", only_on="postgres", is_extra=True),
]
_ACCOUNT = [
    Form("/prefer", "account", "Dark", is_audited=False),
    Form("account.password", values={"password": _PASSWORD}),
    Form("/account/totp", None, "Confirm", {"code": _totp_code}),
    Form("/logout", None, "Sign out"),
    Form("/login", None, "Sign in", _SIGN_IN, is_audited=False),
]
FORMS = [*_TASKS, *_VARIABLES, *_SCRIPTS, *_SETTINGS, *_ACCOUNT]
