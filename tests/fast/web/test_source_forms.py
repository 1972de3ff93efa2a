"""Where scripts and packages come from: the forms for mirrors and subscriptions."""

import pytest
from support.in_process import Visitor

from ql3.model.tasks.members import Member
from ql3.operations.variables import variables
from ql3.scripts.packages import mirrors
from ql3.scripts.subscriptions import operations as subscriptions
from ql3.store import members

WITH_LOGIN = "https://me:hunter2@mirror.test/simple"


@pytest.fixture
def owner(world):
    return Visitor(world, world.sign_in("olga", "owner"))


def pip_form(visitor):
    pip, _ = visitor.get("/scripts/packages").all("form", action="/scripts/packages/mirror")
    return pip


def subscription_form(page):
    return page.one("form", action="/scripts/subscription")


def test_a_mirror_is_shown_and_only_its_button_removes_it(world, owner):
    owner.send(pip_form(owner), url=WITH_LOGIN)
    form = pip_form(owner)
    assert form.fields()["url"] == "https://***@mirror.test/simple"
    assert owner.send(form).one(id="flash").text == "Nothing to change."
    assert "address" in owner.send(form, url=" ").one(id="flash").text
    assert "hidden credential" in owner.send(form, url="https://***@other.test").text
    assert world.call(variables.read, name="PIP_INDEX_URL").entries[0].value == WITH_LOGIN

    owner.send(form, remove="1")
    assert world.call(variables.list_variables).items == []
    assert "None is set" in pip_form(owner).text


def test_only_who_may_read_variables_sees_a_mirror(world):
    world.call(mirrors.set_mirror, manager="pip", url=WITH_LOGIN)
    page = Visitor(world, world.sign_in("otto", "operator")).get("/scripts/packages")
    assert page.all("form", action="/scripts/packages/mirror") == []


def test_a_mirror_is_listed_without_its_credentials(world):
    for value, shown in {
        "https://mirror.test/simple": "https://mirror.test/simple",
        "https://short@mirror.test/": "https://***@mirror.test/",
        "https://me:p@ss/word@mirror.test/": "https://***@mirror.test/",
        "https://mirror.test/?t=1@2": "https://***",
        "https://mirror.test/simple?t=1": "https://mirror.test/simple?***",
        "https://mirror.test/a1b2c3d4e5f6a7b8c9d0e1f2/simple": "https://mirror.test/***/simple",
        "pasted by mistake": "***",
    }.items():
        world.call(variables.set_variables, values={"NPM_CONFIG_REGISTRY": value})
        assert [mirror.url for mirror in world.call(mirrors.list_mirrors)] == ["", shown]


def test_a_corrected_line_fills_the_form_again_whatever_sends_it(world, owner):
    form = subscription_form(owner.get("/scripts/subscription"))
    typed = {"name": "Mine", "proxy": "http://proxy.test:1"}
    form = subscription_form(owner.send(form, pasted="ql repo /srv/a/wrong x y", **typed))
    assert form.fields()["pasted"] == "ql repo /srv/a/wrong x y"

    form = subscription_form(owner.send(form, pasted="ql repo /srv/a/right z"))
    filled = {"url": "/srv/a/right", "whitelist": "z", "blacklist": ""}
    assert (typed | filled).items() <= form.fields().items()
    assert world.call(subscriptions.list_subscriptions) == []

    owner.send(form, whitelist="edited")
    line = world.call(subscriptions.show, folder="a_right").subscription.line
    assert line.whitelist == "edited"


def test_a_pulled_task_is_not_said_to_come_from_a_file(world, owner):
    world.add("sign")
    with world.db.transaction():
        member = Member(project_id="default", task_id="sign", folder="repo", script="repo/a.py")
        members.save(world.db, [member])
    text = owner.get("/task", id="sign").text
    assert "pulled into the folder repo. A pull keeps your edits" in text
    assert "undoes" not in text
