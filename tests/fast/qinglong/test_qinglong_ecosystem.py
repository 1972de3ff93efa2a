"""Adopting 2.x's subscriptions, dependencies and apps."""

import pytest
from support.qinglong import SYSTEM, adopt, build, read

from ql3.model.errors import Unauthenticated
from ql3.model.tasks.commands import PackageList
from ql3.operations.access import apps, credentials
from ql3.operations.tasks import adoptions, catalog
from ql3.operations.variables import variables
from ql3.scripts.packages import operations as packages
from ql3.scripts.subscriptions import operations as subscriptions
from ql3.store import task_numbers

PRIVATE = {
    "id": 4,
    "type": "private-repo",
    "url": "https://git.example.invalid/demo/jobs.git",
    "branch": "main",
    "schedule_type": "interval",
    "interval_schedule": {"type": "hours", "value": 6},
    "pull_option": {"username": "demo", "password": "git-password"},
    "autoDelCron": 0,
}
APPS = [
    {"name": "system", "scopes": ["crons"], "client_id": "own", "client_secret": "own-secret"},
    {"name": "bot", "scopes": ["envs"], "client_id": "-bot_id", "client_secret": "bot-secret"},
    {
        "name": "phone",
        "scopes": ["envs", "crons", "dashboard"],
        "client_id": "phone-id",
        "client_secret": "phone-secret",
    },
]


def stored_text(world):
    """Return the contents of the tables that must hold no secret in clear."""
    tables = ("task_revisions", "audit", "credentials")
    return repr([world.db.rows(f"SELECT * FROM {table}") for table in tables])


def app_outcomes(report):
    return {line.id: line.fate for line in report.lines if line.kind == "app"}


def test_a_subscription_comes_with_its_tasks_and_its_password_sealed(world, tmp_path):
    crons = [{"command": "task demo_jobs_main/a.js desi CK 1"}, {"command": "task mine.js"}]
    world.call(variables.set_variables, values={"EARLIER": "x"})
    envs = [{"id": 1, "name": "CK"}, {"id": 2, "name": "CK"}]
    adopt(world, build(tmp_path, crons, Subscriptions=[PRIVATE], Envs=envs))
    (view,) = world.call(subscriptions.list_subscriptions)
    assert view.folder == "demo_jobs_main"
    assert view.secrets == ["password", "username"]
    assert view.tasks == 1
    assert view.subscription.line.add is True
    assert view.subscription.line.remove is False
    (trigger,) = view.task.triggers
    assert trigger.state == "disabled"
    assert trigger.spec.config["everyMs"] == 21_600_000
    assert world.call(catalog.show_task, task_id="legacy-cron:2").source is None
    assert "git-password" not in stored_text(world)
    first, second = (entry.entry_id for entry in world.call(variables.read, name="CK").entries)
    # Only the id that was in use has changed.
    assert first > 2
    assert second == 2


def test_dependencies_keep_their_ids_and_start_installing(world, tmp_path):
    rows = [
        {"id": 3, "name": "bs4", "type": 1},
        {"id": 5, "name": "axios", "type": 0},
        {"id": 6, "name": "gcc", "type": 2},
        {"id": 7, "name": "gone", "type": 1, "status": 4},
    ]
    system = {
        **SYSTEM,
        "info": SYSTEM["info"] | {"pythonMirror": "https://mirror.example.invalid/simple"},
    }
    files = {"scripts/a.js": "require('got')"}
    report = adopt(world, build(tmp_path, files=files, Dependences=rows, Auths=[system]))
    listed = [
        (package.package_id, package.manager, package.requirement)
        for package in world.call(packages.list_packages)
    ]
    assert listed == [(3, "pip", "bs4"), (5, "npm", "axios"), (7, "npm", "got@11")]
    assert [run.task_id for run in world.runs()] == ["packages:pip", "packages:npm"]
    assert (
        world.call(variables.read, name="PIP_INDEX_URL").entries[0].value
        == "https://mirror.example.invalid/simple"
    )
    assert any("on the machine or in its image: gcc" in note for note in report.notes)


def test_apps_keep_their_secrets_and_the_report_lists_each_delegation(world, tmp_path):
    report = adopt(world, build(tmp_path, Apps=APPS))
    reasons = {line.id: line.reasons for line in report.lines if line.kind == "app"}
    assert reasons == {
        "bot": [],
        "phone": ["adopting lets it change what runs, in your name, through: crons"],
    }
    token, _ = apps.token_for(world.service, "-bot_id", "bot-secret", "here")
    assert apps.bearer(world.service, token, "here")[1].scopes == "envs"
    with pytest.raises(Unauthenticated):
        apps.token_for(world.service, "own", "own-secret", "here")
    assert "bot-secret" not in stored_text(world)


def test_a_token_cannot_adopt_a_delegation_but_the_console_can_add_it_later(world, tmp_path):
    token = world.call(credentials.add_token, name="ci", role="owner", manage=True).token
    data = build(tmp_path, Apps=APPS)
    report = world.call(adoptions.apply, token, source=read(data))
    assert app_outcomes(report) == {"bot": "new", "phone": "left_out"}
    assert app_outcomes(adopt(world, data))["phone"] == "new"


def test_adopted_rows_keep_their_ids_and_later_tasks_get_higher_ones(world, tmp_path):
    crons = [{"id": 4}, {"id": 2_000_000}]
    adopt(world, build(tmp_path / "data", crons=crons, Subscriptions=[PRIVATE]))
    world.add("later")
    assert task_numbers.find(world.db, "default", "ordinary", 4) == "legacy-cron:4"
    assert task_numbers.find(world.db, "default", "subscription", 4).startswith("subscription:")
    assert task_numbers.find(world.db, "default", "ordinary", 2_000_001) == "later"


def test_a_package_list_is_left_out_if_another_task_is_that_list(world, tmp_path):
    world.add("mine", packages=PackageList(manager="pip"))
    report = adopt(world, build(tmp_path / "data", Dependences=[{"name": "httpx", "type": 1}]))
    (line,) = [line for line in report.lines if line.id == "packages:pip"]
    assert line.fate == "left_out"
    assert "the Task mine does that already" in line.reasons
