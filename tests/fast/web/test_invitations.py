"""Who may invite whom, and what a link does in a browser that is signed in."""

from functools import partial
from urllib.parse import parse_qs, urlsplit

import pytest
from support.in_process import Visitor

from ql3.model.errors import Conflict, Forbidden, Unauthenticated
from ql3.model.units import DAY
from ql3.operations.access import accounts, credentials, people, sign_in


@pytest.fixture(autouse=True)
def public_url(world):
    world.deployment.settings.public_url = "http://panel.test"


@pytest.fixture
def ada(world):
    """An admin's session."""
    return world.sign_in("ada", "admin")


def token_in(url):
    return parse_qs(urlsplit(url).query)["link"][0]


def link_for(world, user_id, caller=None):
    return token_in(world.call(accounts.issue_link, caller, user_id=user_id).url)


def use(world, link):
    """Sign in by a link, and return as whom."""
    session = sign_in.by_link(world.service, link, "here", "test")
    return world.call(accounts.show, session.text()).user_id


def forms(page, action):
    return page.all("form", action=f"/settings/people/{action}")


def invite(visitor, name, role="viewer"):
    (form,) = forms(visitor.get("/settings/people"), "invite")
    return visitor.send(form, userId=name, role=role)


def shown_link(page):
    return token_in(page.one(of_class="notice").one("input").attributes["value"])


def test_an_admin_lets_a_newcomer_in_but_never_again_after_that(world, ada):
    visitor = Visitor(world, ada)
    assert "Has an unused link" in invite(visitor, "张三", "admin").text
    world.now_ms += 3 * DAY
    page = visitor.get("/settings/people")
    assert "Has never signed in, and needs a link" in page.text
    (new_link,) = forms(page, "link")
    assert use(world, shown_link(visitor.send(new_link))) == "张三"

    assert forms(visitor.get("/settings/people"), "link") == []
    assert "only an owner" in visitor.send(new_link, 403, mutationId="later").text.lower()

    world.call(people.set_role, ada, user_id="张三", role=None)
    page = invite(visitor, "张三")
    assert "who cannot sign in yet. This name was in use before" in page.one(id="flash").text
    assert page.all(of_class="notice") == []
    with pytest.raises(Forbidden):
        link_for(world, "张三", ada)
    assert use(world, link_for(world, "张三")) == "张三"


def test_an_admin_gets_no_link_for_an_account_that_is_not_theirs_to_hand_over(world, ada):
    world.call(people.add_project, name="side")
    world.call(people.set_role, user_id="by-owner", role="viewer")
    world.call(people.set_role, project_id="side", user_id="elsewhere", role="viewer")
    assert invite(Visitor(world, ada), "elsewhere").all(of_class="notice") == []
    for name in ("owner", "by-owner", "elsewhere"):
        with pytest.raises(Forbidden, match="only an owner"):
            link_for(world, name, ada)
    assert "needs a link from an owner" in Visitor(world, ada).get("/settings/people").text


def test_an_admins_link_ends_once_it_would_give_them_more_than_they_have(world, ada):
    world.call(people.add_project, name="side")
    changes = {
        "promoted": partial(world.call, people.set_role, role="owner"),
        "spread": partial(world.call, people.set_role, role="viewer", project_id="side"),
        "equipped": partial(world.call, credentials.issue_console),
        "orphaned": lambda user_id: world.call(people.set_role, user_id="ada", role="operator"),
    }
    for name, change in changes.items():
        link = shown_link(invite(Visitor(world, ada), name))
        change(user_id=name)
        with pytest.raises(Unauthenticated):
            use(world, link)
        with pytest.raises(Forbidden):
            link_for(world, name, ada)


def test_a_disabled_user_gets_no_link_that_would_not_work(world):
    world.sign_in("vera", "viewer")
    world.call(people.switch_user, user_id="vera", enabled=False)
    with pytest.raises(Conflict, match="is disabled"):
        link_for(world, "vera")
    assert not world.call(people.list_users).items[-1].may_invite


def test_an_old_page_does_not_bring_back_someone_who_was_removed(world, ada):
    world.sign_in("vera", "viewer")
    visitor = Visitor(world, ada)
    (form,) = forms(visitor.get("/settings/people"), "role")
    world.call(people.set_role, user_id="vera", role=None)
    assert "has no role here" in visitor.send(form, role="operator").one(id="flash").text
    assert [member.user_id for member in world.call(people.list_users).items] == ["ada", "owner"]


def test_a_link_replaces_another_users_sign_in_only_once_that_is_agreed(world, ada):
    visitor = Visitor(world, ada)
    link = shown_link(invite(visitor, "vera"))
    page = visitor.get("/login", link=link)
    form = page.one("form", action="/login")
    assert "data-auto" not in form.attributes
    assert "signed in as ada, and this link is for vera" in form.text
    assert "ada has no password" in form.text

    # So a page sends it that was drawn before ada signed in.
    assert visitor.send(form, leaving="").one("h1").text == "Switch accounts?"
    assert visitor.get("/account").one("h1").text == "ada"

    visitor.send(form)
    assert visitor.get("/account").one("h1").text == "vera"
    with pytest.raises(Unauthenticated):
        world.call(accounts.show, ada)


def test_ones_own_link_asks_nothing_and_a_dead_one_leaves_the_sign_in(world, ada):
    visitor = Visitor(world, ada)
    dead = link_for(world, "owner")
    link_for(world, "owner")
    visitor.send(visitor.get("/login", link=dead).one("form", action="/login"), 401)
    assert visitor.get("/account").one("h1").text == "ada"
    own = visitor.get("/login", link=link_for(world, "ada", ada))
    assert "data-auto" in own.one("form", action="/login").attributes
