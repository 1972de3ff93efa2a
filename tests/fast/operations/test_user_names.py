"""Users' names in Chinese, typed in different ways, and names that could be mistaken."""

import pytest
from support.in_process import printed

from ql3.cli import access
from ql3.model.errors import Conflict, Invalid, LockedOut, Unauthenticated
from ql3.operations.access import accounts, credentials, people, sign_in
from ql3.scripts import trials

FULL_WIDTH_ANN = "\uff41\uff4e\uff4e"
STORED_BY_TYPED = {
    "\u3000张三 ": "张三",
    FULL_WIDTH_ANN: "ann",
    "王\N{KANGXI RADICAL BIG}\N{KANGXI RADICAL POWER}": "王大力",
    "\N{CJK COMPATIBILITY IDEOGRAPH-F9E1}四": "李四",
    "迪丽\N{KATAKANA MIDDLE DOT}热巴": "迪丽·热巴",
    "𠮷田": "𠮷田",
    "运维-Li_2@example.org": "运维-Li_2@example.org",
}


@pytest.fixture(autouse=True)
def quick_sign_in(world, monkeypatch):
    """Give links an address, and spare the hashing, which is slow on purpose."""
    world.deployment.settings.public_url = "https://panel.test"
    monkeypatch.setattr(sign_in, "hash_password", str)
    monkeypatch.setattr(sign_in, "_password_fits", lambda stored, typed: stored == typed)


def add(world, name, **fields):
    return world.call(people.set_role, user_id=name, role="viewer", **fields)


def by_password(world, name, password):
    return sign_in.by_password(world.service, name, password, "", "here", "test").text()


def test_every_way_to_type_a_name_reaches_one_account(world):
    for typed, stored in STORED_BY_TYPED.items():
        session = world.sign_in(stored, "viewer")
        world.call(accounts.set_password, session, password="correct horse")
        assert add(world, typed).status == "unchanged"
        session = by_password(world, typed, "correct horse")
        assert world.call(accounts.show, session).user_id == stored
        assert world.call(accounts.issue_link, user_id=typed).user_id == stored
        assert world.call(credentials.issue_console, user_id=typed).credential.user_id == stored
        assert world.call(people.switch_user, user_id=typed, enabled=False).ended
        assert world.call(people.set_role, user_id=typed, role=None).login_erased


def test_another_spelling_gets_no_further_guesses(world):
    for _ in range(5):
        with pytest.raises(Unauthenticated):
            by_password(world, "ann", "guess")
    with pytest.raises(LockedOut):
        by_password(world, FULL_WIDTH_ANN, "guess")


def test_a_refusal_names_the_character_even_if_it_cannot_be_seen(world):
    refusals = {
        "张 三": "but not a space",
        "张\N{ZERO WIDTH SPACE}三": "but not U+200B",
        "张三\N{VARIATION SELECTOR-1}": "U+FE00",
        "\N{RIGHT-TO-LEFT OVERRIDE}张三": "but not U+202E",
        "\N{CYRILLIC SMALL LETTER O}wner": "U+043E",
        "\N{KATAKANA LETTER KA}": "U+30AB",
        "张\N{FULLWIDTH SOLIDUS}三": "but not / (U+002F)",
        "a`b": "but not U+0060",
        "-张": "starts with",
        "\u3000": "must not be empty",
        "张" * 43: "129 bytes",
    }
    for name, words in refusals.items():
        with pytest.raises(Invalid) as caught:
            add(world, name)
        assert words in str(caught.value)
    assert [member.user_id for member in world.call(people.list_users).items] == ["owner"]


def test_a_name_that_looks_like_one_in_any_project_is_refused_while_that_has_a_role(world):
    world.call(people.add_project, name="side")
    for name in ("bill", "ivan", "王一", "li1", "li2"):
        add(world, name, project_id="side")
    for name in ("Owner", "0wner", "biII", "bi1丨", "Ivan", "王-"):
        with pytest.raises(Conflict, match="looks like"):
            add(world, name)
    assert add(world, "bill").in_other_projects
    world.call(people.set_role, project_id="side", user_id="ivan", role=None)
    assert add(world, "Ivan").status == "created"


def test_the_longest_name_is_whole_in_the_audit_log_and_can_try_a_script(world):
    name = "张" * 42
    session = world.sign_in(name, "operator")
    started = world.call(trials.start, session, path="a.sh", command="true")
    assert world.call(trials.start, session, path="a.sh", command="true").run.task_id == (
        started.run.task_id
    )
    entries = world.call(people.list_audit).items
    assert entries[0].user_id == name
    assert f"{name} as operator" in [entry.target for entry in entries]


def test_the_command_line_lines_names_up_and_says_how_they_get_in(world):
    added = printed(world, access.user, "add", "\u3000张三", "--role", "viewer")
    assert added == "张三 is now viewer. `ql3 login '张三'` makes their sign-in link.\n"
    assert printed(world, access.user, "list").splitlines()[1:] == [
        "owner  owner   active",
        "张三   viewer  active",
    ]
