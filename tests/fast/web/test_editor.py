"""The Task editor as a browser without JavaScript meets it."""

from pathlib import Path

import pytest
from support.in_process import Visitor

from ql3.model.tasks.task_ids import id_from_name
from ql3.operations.tasks import catalog, tasks
from ql3.web.task_form import CONTROLS

EVERY_OPTION = {
    "name": "Job",
    "description": "All is set.",
    "command": "task x.py",
    "shell": "/bin/bash",
    "cwd": "/srv",
    "env": {"A": "1"},
    "variables": ["TOKEN"],
    "secrets": {"KEY": "OTHER"},
    "timeout": "1m",
    "overlap": "queue",
    "retries": 2,
    "retry_delay": "1m",
    "delay": "1m",
    "idle_exit": 9,
    "params": {"REGION": "eu"},
    "locks": ["db"],
    "catch_up": "1d",
    "same_node": True,
    "memory": "64M",
    "cpu_time": "1m",
    "nice": 5,
    "sandbox": True,
    "folders": ["tools"],
    "read": ["/srv/in"],
    "write": ["/srv/out"],
    "node": "gpu",
    "notify": "always",
    "expect_success": "1d",
    "expect_duration": "1h",
    "manage": True,
    "pull": True,
    "labels": {"team": "ops"},
    "every": ["90m"],
    "boot": True,
    "misfire": "fire_once",
}


@pytest.fixture
def owner(world):
    return Visitor(world, world.sign_in("olga", "owner"))


def editor(page):
    return page.one("main").one("form")


def in_view(form):
    """Return the fields that are neither folded nor hidden."""
    folded = {each for fold in form.all("details") for each in fold.all()}
    shown = [each for each in form.all() if each not in folded and "name" in each.attributes]
    return [each.attributes["name"] for each in shown if each.attributes.get("type") != "hidden"]


def names(world):
    return {task.task_id: task.name for task in world.call(catalog.search_tasks).items}


@pytest.mark.parametrize(
    ("name", "task_id"),
    [
        ("Nightly backup", "nightly-backup"),
        ("  --Back up /srv, (all)!  ", "back-up-srv-all"),
        ("京东 签到（每日）", "京东-签到-每日"),
        ("ＪＤ签到２", "jd签到2"),
        ("Cafe\u0301", "café"),
        ("दैनिक बैकअप", "दैनिक-बैकअप"),
        ("☀️Weather", "weather"),
        ("🎉", "task"),
        ("2027", "task-2027"),
        ("签" * 80, "签" * 32),
    ],
)
def test_an_id_is_the_words_of_the_name(name, task_id):
    assert id_from_name(name) == task_id


def test_a_new_task_gets_a_free_id_from_its_name_and_a_repeated_send_adds_none(world, owner):
    world.add("每日签到")
    world.call(tasks.archive, task_id="每日签到")
    assert owner.get("/editor/id", name="每日签到").text == "每日签到-2"

    form = editor(owner.get("/tasks/new"))
    typed = {"name": "每日签到", "command": "true", "cron": "0 9 * * *"}
    for _ in range(2):
        assert "Added 每日签到." in owner.send(form, **typed).text
    assert names(world) == {"每日签到-2": "每日签到"}

    owner.send(editor(owner.get("/tasks/new")), **typed)
    owner.send(editor(owner.get("/tasks/new")), **typed, taskId="own")
    assert names(world).keys() == {"每日签到-2", "每日签到-3", "own"}


def test_a_name_that_is_also_the_id_is_still_there_to_edit(world, owner):
    owner.send(editor(owner.get("/tasks/new")), name="签到", command="true")
    form = editor(owner.get("/task/edit", id="签到"))
    assert form.fields()["name"] == "签到"
    assert "Nothing to change" in owner.send(form).text
    owner.send(form, name="每日签到")
    assert names(world) == {"签到": "每日签到"}


def test_a_task_without_a_name_or_an_id_is_refused_with_its_typing_in_view(owner):
    page = owner.send(editor(owner.get("/tasks/new")), 400, command="true", retries="2")
    assert "give the task a name" in page.text.lower()
    assert editor(page).fields()["retries"] == "2"
    assert "retries" in in_view(editor(page))


def test_a_simple_task_has_a_short_form_that_still_holds_every_field(world, owner):
    usual = ["command", "cwd", "variables", "cron", "timezone", "timeout", "notify"]
    form = editor(owner.get("/tasks/new"))
    assert in_view(form) == ["name", "taskId", *usual]
    assert all(form.one(name=key) for key in CONTROLS)
    world.add("job", "0 9 * * *", retries=2)
    form = editor(owner.get("/task/edit", id="job"))
    assert in_view(form) == ["name", *usual, "retries", "repin"]


def test_an_edit_shows_every_option_that_is_set_and_drops_none(world, owner):
    world.add("job", "0 9 * * *", **EVERY_OPTION)
    before = world.call(catalog.show_task, task_id="job")
    form = editor(owner.get("/task/edit", id="job"))
    unset = {"channels", "user", "at", "after", "afterAny", "afterAll", "afterFailure"}
    assert CONTROLS.keys() - in_view(form) == unset
    assert form.one(id="kept").one("dl").text == (
        "Shell /bin/bash Variables under other names KEY=OTHER"
    )

    operator = Visitor(world, world.sign_in("otto", "operator"))
    form = editor(operator.get("/task/edit", id="job"))
    assert "It may also read /srv/in It may also write /srv/out" in form.one(id="kept").text
    operator.send(form, timeout="2m")
    after = world.call(catalog.show_task, task_id="job")
    assert after.options.differences(before.options) == ["timeout"]
    assert [each.spec for each in after.triggers] == [each.spec for each in before.triggers]


@pytest.mark.parametrize("policy", ["fire_once", "skip"])
def test_a_one_off_time_shows_what_it_does_after_downtime(world, owner, policy):
    world.add("job", at=["2030-01-01T00:00:00Z"], misfire=policy)
    form = editor(owner.get("/task/edit", id="job"))
    assert "misfire" in in_view(form)
    assert form.fields()["misfire"] == policy
    assert "Nothing to change" in owner.send(form).text


def test_the_picker_searches_a_long_folder_and_says_what_it_cannot_show(world, owner):
    folder = Path(world.deployment.scripts, "jd")
    folder.mkdir()
    for number in range(300):
        (folder / f"Sign{number:03}.js").touch()
    assert "There are more" in owner.get("/editor/scripts", folder="jd").text
    assert owner.get("/editor/scripts", folder="jd", text="sign299").text.endswith("/ Sign299.js")
    assert "no jd/gone.js" in owner.get("/editor/scripts", folder="jd", file="gone.js").text
    viewer = Visitor(world, world.sign_in("vera", "viewer"))
    assert "Sign" not in viewer.get("/editor/scripts", folder="jd").text
