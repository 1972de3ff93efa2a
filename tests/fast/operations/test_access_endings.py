"""What removing a user, or replacing how they sign in, ends for good."""

import pyotp
import pytest

from ql3.model.errors import Forbidden, Unauthenticated
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import DAY, HOUR
from ql3.operations.access import accounts, apps, credentials, people, sign_in
from ql3.operations.tasks import tasks
from ql3.store import credential_records, logins, schema

PASSWORD = "correct horse"
SECRET = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB"
EVERY_KIND = ["console", "token", "session", "link", "app"]


@pytest.fixture(autouse=True)
def quick_sign_in(world, monkeypatch):
    """Give links an address, and spare the hashing, which is slow on purpose."""
    world.deployment.settings.public_url = "https://panel.test"
    monkeypatch.setattr(sign_in, "hash_password", str)
    monkeypatch.setattr(sign_in, "_password_fits", lambda stored, typed: stored == typed)


def set_totp(world, token):
    code = pyotp.TOTP(SECRET).at(world.now_ms // 1000)
    return world.call(accounts.set_totp, token, secret=SECRET, code=code)


def set_password(world, token):
    return world.call(accounts.set_password, token, password=PASSWORD)


def equip(world, user_id, role="admin"):
    """Give a user a login and a credential of every kind, and return their session's token."""
    token = world.sign_in(user_id, role)
    set_password(world, token)
    set_totp(world, token)
    world.call(credentials.add_token, token, name="ci", role="viewer")
    world.call(apps.add, token, name="bot", scopes=["envs"])
    world.call(credentials.issue_console, user_id=user_id)
    world.call(accounts.issue_link, token)
    return token


def held(world, user_id):
    """Return the kinds of a user's live credentials, and the parts of their login."""
    live = credential_records.credentials(world.db, EVERY_KIND, world.now_ms, user_id)
    login = logins.find(world.db, world.service.keyring, user_id)
    parts = {name for name, value in login._asdict().items() if value}
    return parts | {credential.kind for credential in live}


EVERYTHING = {*EVERY_KIND, "password_hash", "totp_secret"}


def test_removal_ends_everything_and_the_name_comes_back_empty(world):
    token = equip(world, "ann")
    world.call(tasks.add, token, task_id="hers", options=TaskOptions(command="true"))
    assert held(world, "ann") == EVERYTHING
    assert world.call(people.set_role, user_id="ann", role=None).sentences() == [
        "The password and second factor are erased.",
        "Sign-ins ended: 1.",
        "Unused links ended: 1.",
        "Revoked: bot, ci, console.",
        "These Tasks still run, but cannot pull or use QLAPI until someone edits them: hers.",
    ]
    world.call(people.set_role, user_id="ann", role="owner")
    assert held(world, "ann") == set()
    with pytest.raises(Unauthenticated):
        world.call(accounts.show, token)
    assert world.call(people.set_role, user_id="ann", role=None).sentences() == []


def test_removal_from_one_project_ends_only_what_belongs_to_it(world):
    equip(world, "ann")
    world.call(people.add_project, name="side")
    joined = world.call(people.set_role, project_id="side", user_id="ann", role="viewer")
    left = world.call(people.set_role, user_id="ann", role=None)
    assert joined.in_other_projects
    assert left.in_other_projects
    assert held(world, "ann") == EVERYTHING - {"token", "app"}
    world.call(people.set_role, project_id="side", user_id="ann", role=None)
    assert held(world, "ann") == set()


def test_disabling_ends_sign_ins_and_a_lower_role_ends_nothing(world):
    equip(world, "ann")
    world.call(people.set_role, user_id="ann", role="viewer")
    assert held(world, "ann") == EVERYTHING
    world.call(people.switch_user, user_id="ann", enabled=False)
    enabled = world.call(people.switch_user, user_id="ann", enabled=True)
    assert held(world, "ann") == EVERYTHING - {"session", "link"}
    assert {credential.name for credential in enabled.remaining} == {"bot", "ci", "console"}


def test_a_disabled_name_stays_disabled_when_it_is_added_again(world):
    world.sign_in("ann", "viewer")
    world.call(people.switch_user, user_id="ann", enabled=False)
    world.call(people.set_role, user_id="ann", role=None)
    assert world.call(people.set_role, user_id="ann", role="viewer").is_disabled


def test_an_invitation_ends_once_its_maker_could_not_make_it_again(world):
    ann = world.sign_in("ann", "viewer")
    world.call(people.add_project, name="side")
    world.call(people.set_role, project_id="side", user_id="bob", role="viewer")
    changes = [
        lambda: world.call(people.set_role, project_id="side", user_id="ann", role="admin"),
        lambda: world.call(people.set_role, project_id="side", user_id="ann", role=None),
        lambda: set_password(world, ann),
        lambda: world.call(people.set_role, user_id="bob", role="viewer"),
    ]
    for change in changes:
        world.call(people.set_role, project_id="side", user_id="ann", role="owner")
        world.call(accounts.issue_link, ann, project_id="side", user_id="bob")
        assert held(world, "bob") == {"link"}
        change()
        assert held(world, "bob") == set()


@pytest.mark.parametrize("replace", [set_password, set_totp])
def test_only_a_fresh_sign_in_replaces_a_login_and_that_ends_the_others(world, replace):
    lost = equip(world, "ann")
    world.now_ms += HOUR // 2
    assert not world.call(accounts.show, lost).is_fresh
    for attempt in (replace, lambda world, token: world.call(accounts.issue_link, token)):
        with pytest.raises(Forbidden, match="recent sign-in"):
            attempt(world, lost)
    assert replace(world, world.sign_in("ann", "admin")).sentences() == [
        "Sign-ins ended: 1.",
        "Unused links ended: 1.",
        "These tokens, apps and credentials still work: bot, ci, console.",
    ]
    with pytest.raises(Unauthenticated):
        world.call(accounts.show, lost)


def test_a_newcomer_has_a_day_to_set_up(world):
    token = world.sign_in("ann", "viewer")
    world.now_ms += DAY
    set_password(world, token)
    world.now_ms += 1
    with pytest.raises(Forbidden, match="recent sign-in"):
        set_totp(world, token)


def test_a_password_that_is_erased_while_it_is_checked_opens_no_session(world, monkeypatch):
    set_password(world, world.sign_in("ann", "viewer"))
    monkeypatch.setattr(
        sign_in, "_password_fits", lambda *_: world.call(people.set_role, user_id="ann", role=None)
    )
    with pytest.raises(Unauthenticated):
        sign_in.by_password(world.service, "ann", PASSWORD, code="", address="here", device="")


def test_the_migration_ends_what_earlier_removals_left(world):
    world.call(people.add_project, name="side")
    for user_id in ("gone", "back", "moved", "paused", "stays"):
        equip(world, user_id)
    world.call(people.set_role, project_id="side", user_id="moved", role="viewer")
    for user_id in ("gone", "back", "moved"):
        world.call(people.set_role, user_id=user_id, role=None)
    world.call(people.switch_user, user_id="paused", enabled=False)
    world.call(people.set_role, project_id="side", user_id="back", role="viewer")
    (migration,) = [item for item in schema.migrations() if "access" in item.name]
    with world.db.transaction():
        # This is what release 0.1.0 would have left.
        world.db.execute("UPDATE credentials SET revoked_at_ms = NULL")
        for user_id in ("gone", "back"):
            logins.save(world.db, world.service.keyring, user_id, logins.Login(PASSWORD, SECRET))
        world.db.execute("ALTER TABLE bindings DROP COLUMN removed_at_sequence")
        world.db.execute("ALTER TABLE credentials DROP COLUMN issued_by")
        world.db.execute("ALTER TABLE users DROP COLUMN invited_by")
        world.db.run_script(migration.script(world.db.DIALECT))
    assert held(world, "gone") == held(world, "back") == set()
    assert held(world, "moved") == EVERYTHING - {"token", "app"}
    assert held(world, "paused") == EVERYTHING - {"session", "link"}
    assert held(world, "stays") == EVERYTHING
