"""What the Scripts page asks before it moves or deletes, and what it makes of a folder's name."""

from pathlib import Path

import pytest
from support.in_process import Visitor

from ql3.scripts import files


@pytest.fixture
def visitor(world):
    return Visitor(world, world.sign_in("olga", "owner"))


@pytest.fixture
def scripts(world):
    for path in ("jd/a.js", "jd/lib/b.js"):
        world.call(files.save, path=path, content=b"")
    world.add("sign", name="签到", command="task jd/a.js")
    return Path(world.deployment.scripts)


def form(page, action):
    return page.one("form", action=f"/scripts/{action}")


def offer(refusal, action):
    """Return the form that goes on. It has no address of its own."""
    found = refusal.one("section").one("form")
    found.attributes["action"] = f"/scripts/{action}"
    return found


def test_a_name_that_ends_in_a_slash_is_a_folder(visitor, scripts):
    page = visitor.send(form(visitor.get("/scripts"), "new"), name="old/")
    assert "This folder is empty" in page.text
    page = visitor.get("/scripts", file="jd/lib/b.js")
    page = visitor.send(form(page, "rename"), newPath="old/")
    assert page.one(id="flash").text == "Moved jd/lib/b.js to old/b.js."
    assert page.one("h2").text == "old/b.js"


def test_a_move_names_the_tasks_that_it_would_break(visitor, scripts):
    page = visitor.get("/scripts", file="jd/a.js")
    assert visitor.send(form(page, "rename")).one(id="flash").text == "Nothing to change."
    refusal = visitor.send(form(page, "rename"), 409, newPath="c.js")
    assert "These Tasks use jd/a.js, and would no longer find it: 签到." in refusal.text
    assert (scripts / "jd/a.js").exists()
    page = visitor.send(offer(refusal, "rename"))
    assert page.one(id="flash").text == "Moved jd/a.js to c.js. Edit the Tasks that used it: 签到."


def test_a_full_folder_is_deleted_only_as_it_was_counted(visitor, scripts):
    refusal = visitor.send(form(visitor.get("/scripts", folder="jd"), "delete"), 409)
    assert "2 in all" in refusal.text
    assert "签到" in refusal.text
    (scripts / "jd/new.js").touch()
    refusal = visitor.send(offer(refusal, "delete"), 409)
    assert "3 in all" in refusal.text
    assert "Deleted jd." in visitor.send(offer(refusal, "delete")).text
    assert not (scripts / "jd").exists()
