"""The forms for Variables and their entries."""

import pytest
from support.in_process import Visitor, printed

from ql3.cli.variables import var
from ql3.model.errors import Conflict, NotFound
from ql3.operations.variables import variables


@pytest.fixture
def owner(world):
    return Visitor(world, world.sign_in("olga", "owner"))


def put(world, name, value, **fields):
    world.call(variables.set_variables, values={name: value}, **fields)


def stored(world, name):
    entries = world.call(variables.read, name=name).entries
    return [(entry.value, entry.note) for entry in entries]


def names(world):
    return [view.name for view in world.call(variables.list_variables).items]


def form_of(visitor, path):
    return visitor.get("/variables").one("form", action=path)


def open_entry(visitor):
    row = form_of(visitor, "/variables/arrange")
    row.attributes["action"] = "/variables/entry"  # As the button Show and edit does.
    return visitor.send(row).one("form", action="/variables/save")


def agree(visitor, question, path):
    """Accept a question's offer, whose form posts to the address that asked."""
    form = question.one("main").one("form")
    form.attributes["action"] = path
    return visitor.send(form)


def test_one_save_stores_the_value_and_the_note(world, owner):
    put(world, "CK", "old", note="home")
    page = owner.send(open_entry(owner), value="new\r\n", note="work")
    assert page.one(id="flash").text == "Saved the entry of CK."
    assert stored(world, "CK") == [("new", "work")]


@pytest.mark.parametrize("value", ["\n <b>\rplain ", "a\r\nkey\r\n"])
def test_a_value_that_was_not_edited_keeps_its_bytes(world, owner, value):
    put(world, "CK", value)
    form = open_entry(owner)
    as_sent = "\r\n".join(value.replace("\r\n", "\n").replace("\r", "\n").split("\n"))
    assert owner.send(form, value=as_sent).one(id="flash").text == "Nothing to change."
    owner.send(form, value=as_sent, note="noted")
    assert stored(world, "CK") == [(value, "noted")]


def test_a_value_that_changed_meanwhile_is_replaced_only_on_request(world, owner):
    put(world, "CK", "old")
    form = open_entry(owner)
    put(world, "CK", "renewed")
    owner.send(form, note="noted")
    question = owner.send(form, 409, value="mine")
    assert stored(world, "CK") == [("renewed", "noted")]
    agree(owner, question, "/variables/save")
    assert stored(world, "CK") == [("mine", "noted")]


def test_a_final_line_break_is_kept_only_on_request(world, owner):
    form = form_of(owner, "/variables/add")
    owner.send(form, name="CK", value="a\r\nb\r\n\r\n")
    owner.send(form, name="CK", value="key\r\n", keepLineBreak="on")
    assert "The value is empty" in owner.send(form, name="CK", value="\r\n").text
    assert stored(world, "CK") == [("a\nb", ""), ("key\n", "")]


def test_a_name_that_no_script_can_read_is_stored_only_on_request(world, owner):
    form = form_of(owner, "/variables/add")
    question = owner.send(form, 409, name="京东", value="one")
    assert "Nothing is stored yet" in question.text
    assert names(world) == []
    assert "京东 is stored, but" in agree(owner, question, "/variables/add").text
    page = owner.send(form, name="京东", value="two")
    assert page.one(id="flash").text == "Added an entry to 京东."
    assert "No environment variable can have this name" in page.one(of_class="variable").text
    assert "are reserved" in owner.send(form, name="QL3_X", value="one").text


def test_deleting_asks_about_the_tasks_that_get_the_variable_by_now(world, owner):
    put(world, "CK", "value")
    form = form_of(owner, "/variables/delete")
    world.add("sign", name="签到", variables=["C*"])
    question = owner.send(form, 409)
    assert "These Tasks get CK: 签到." in question.text
    assert names(world) == ["CK"]
    agree(owner, question, "/variables/delete")
    assert names(world) == []


def test_renaming_asks_about_tasks_and_keeps_entries_and_kind(world, owner):
    put(world, "CK", "value", note="home", shared=True, masked=False)
    world.add("sign", variables=["*"])
    form = owner.get("/variables/rename", name="CK").one("form", action="/variables/rename")
    question = owner.send(form, 409, newName=" JD_COOKIE ")
    assert "These Tasks get CK: sign." in question.text
    page = agree(owner, question, "/variables/rename")
    assert page.one(id="flash").text == "Renamed the Variable CK to JD_COOKIE."
    (view,) = world.call(variables.list_variables).items
    assert (view.name, view.shared, view.masked) == ("JD_COOKIE", True, False)
    assert stored(world, "JD_COOKIE") == [("value", "home")]


def test_a_rename_overwrites_nothing_and_makes_nothing_up(world):
    put(world, "A", "first")
    put(world, "B", "second")
    with pytest.raises(Conflict, match="B exists already"):
        world.call(variables.rename, name="A", new_name="B")
    with pytest.raises(NotFound):
        world.call(variables.rename, name="MISSING", new_name="C")
    assert world.call(variables.rename, name="A", new_name="A").status == "unchanged"
    assert [stored(world, name) for name in names(world)] == [[("first", "")], [("second", "")]]


def test_the_command_line_names_the_tasks_that_lose_a_variable(world):
    put(world, "A", "value")
    world.add("by-name", variables=["A"])
    world.add("by-alias", secrets={"PASSWORD": "B"})
    assert "no longer get it: by-name" in printed(world, var, "rename", "A", "B")
    assert "no longer get it: by-alias" in printed(world, var, "remove", "B")
