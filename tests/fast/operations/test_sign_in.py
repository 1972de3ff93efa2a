"""Links, passwords, second factors, lock-outs and invitations."""

import pyotp
import pytest

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Forbidden, Invalid, LockedOut, NotFound, Unauthenticated
from ql3.model.units import HOUR
from ql3.operations.access import accounts, credentials, people, sign_in
from ql3.operations.variables import variables

PASSWORD = "correct horse"
SECRET = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB"
STEP = 30_000
"""The milliseconds for which an authenticator shows one code."""


@pytest.fixture(autouse=True)
def panel_address(world):
    """Give the deployment the address that links need."""
    world.deployment.settings.public_url = "https://panel.test/ql3"


@pytest.fixture
def ann(world):
    """Return the sign-in of an admin who has a password."""
    token = world.sign_in("ann", "admin")
    world.call(accounts.set_password, token, password=PASSWORD)
    return token


def link(world, token=None, **fields):
    """Issue a link, and return its token."""
    url = world.call(accounts.issue_link, token, **fields).url
    return url.removeprefix("https://panel.test/ql3/login?link=")


def by_link(world, text, address="here"):
    """Sign in by link, and return the session's token."""
    return sign_in.by_link(world.service, link=text, address=address, device="Browser").text()


def by_password(world, password=PASSWORD, code="", user_id="ann", address="here"):
    """Sign in by password, and return the session's token."""
    token = sign_in.by_password(
        world.service,
        user_id=user_id,
        password=password,
        code=code,
        address=address,
        device="Browser",
    )
    return token.text()


def refused(world, **fields):
    """Return the code with which a sign-in by password is refused."""
    with pytest.raises(Unauthenticated) as caught:
        by_password(world, **fields)
    return caught.value.code


def code_at(world, offset_ms=0):
    """Return what the authenticator shows at this distance from the present."""
    return pyotp.HOTP(SECRET).at((world.now_ms + offset_ms) // STEP)


def set_totp(world, token):
    """Set a second factor, and let the code that confirmed it grow old."""
    world.call(accounts.set_totp, token, secret=SECRET, code=code_at(world))
    world.now_ms += HOUR


def assurance(world, token):
    """Return how well the holder of a token is known."""
    return world.call(accounts.show, token).credential.assurance


def test_a_link_gives_one_strong_sign_in_which_ends_in_time(world):
    text = link(world)
    session = by_link(world, text)
    assert assurance(world, session) == Assurance.STRONG
    with pytest.raises(Unauthenticated, match="used already"):
        by_link(world, text)
    world.now_ms += sign_in.SESSION_MS
    with pytest.raises(Unauthenticated):
        assurance(world, session)


def test_a_link_ends_after_an_hour_or_with_the_next_one(world):
    older = link(world)
    newer = link(world)
    with pytest.raises(Unauthenticated):
        by_link(world, older)
    world.now_ms += HOUR
    with pytest.raises(Unauthenticated):
        by_link(world, newer)


def test_a_token_is_no_link(world):
    token = world.call(credentials.add_token, name="ci", role="owner", manage=True).token
    with pytest.raises(Unauthenticated):
        by_link(world, token)


def test_guessing_links_locks_an_address_out_but_never_a_real_link(world):
    for _ in range(20):
        with pytest.raises(Unauthenticated) as caught:
            by_link(world, "guess")
        assert caught.type is Unauthenticated
    with pytest.raises(LockedOut):
        by_link(world, "guess")
    assert assurance(world, by_link(world, link(world))) == Assurance.STRONG


def test_a_password_alone_gives_a_weak_sign_in_that_cannot_strengthen_itself(world, ann):
    session = by_password(world)
    assert assurance(world, session) == Assurance.WEAK
    for attempt in (set_totp, link):
        with pytest.raises(Forbidden, match="second factor"):
            attempt(world, session)


def test_wrong_passwords_unknown_users_and_disabled_ones_get_the_same_answer(world, ann):
    world.sign_in("bob", "viewer")
    assert refused(world, password="wrong") == "UNAUTHENTICATED"
    assert refused(world, user_id="bob", password="") == "UNAUTHENTICATED"
    assert refused(world, user_id="eve", password="") == "UNAUTHENTICATED"
    world.call(people.switch_user, user_id="ann", enabled=False)
    assert refused(world) == "UNAUTHENTICATED"


def test_a_new_password_ends_the_old_one_and_the_other_sign_ins(world, ann):
    other = by_password(world)
    with pytest.raises(Invalid, match="at least 8"):
        world.call(accounts.set_password, ann, password="short")
    world.call(accounts.set_password, ann, password="另一个很长的密码")
    assert refused(world) == "UNAUTHENTICATED"
    assert assurance(world, by_password(world, "另一个很长的密码")) == Assurance.WEAK
    assert assurance(world, ann) == Assurance.STRONG
    with pytest.raises(Unauthenticated):
        assurance(world, other)


def test_a_second_factor_is_needed_once_set_and_each_code_works_once(world, ann):
    with pytest.raises(Invalid, match="does not fit"):
        world.call(accounts.set_totp, ann, secret=SECRET, code="１２３４５６")
    set_totp(world, ann)
    assert refused(world) == refused(world, code=code_at(world, -2 * STEP)) == "UNAUTHENTICATED"
    assert refused(world, password="wrong", code=code_at(world)) == "UNAUTHENTICATED"
    assert assurance(world, by_password(world, code=code_at(world))) == Assurance.STRONG
    assert refused(world, code=code_at(world)) == "UNAUTHENTICATED"
    assert refused(world, code=code_at(world, -STEP)) == "UNAUTHENTICATED"
    spaced_code = " ".join(code_at(world, STEP))
    assert assurance(world, by_password(world, code=spaced_code)) == Assurance.STRONG


def test_password_and_second_factor_survive_the_rotation_of_keys_and_peppers(world, ann):
    set_totp(world, ann)
    before = world.db.value("SELECT key_id FROM logins")
    world.call(variables.rotate_key)
    world.call(credentials.rotate_pepper)
    assert world.db.value("SELECT key_id FROM logins") != before
    assert assurance(world, by_password(world, code=code_at(world))) == Assurance.STRONG


def test_no_secret_is_stored_as_typed_even_from_the_wrong_field(world, ann):
    set_totp(world, ann)
    refused(world, user_id=PASSWORD)
    for table in ("logins", "lockouts", "audit"):
        stored = repr(world.db.rows(f"SELECT * FROM {table}"))
        assert PASSWORD not in stored
        assert SECRET not in stored


def test_five_wrong_tries_lock_one_address_out_of_one_account_for_a_while(world, ann):
    for _ in range(5):
        assert refused(world, password="wrong") == "UNAUTHENTICATED"
    assert refused(world, password="wrong") == "LOCKED_OUT"
    assert refused(world) == "LOCKED_OUT"
    assert by_password(world, address="elsewhere")
    world.now_ms += sign_in.WINDOW_MS + 1
    assert by_password(world)


def test_signing_in_forgives_the_slips_before_it(world, ann):
    for _ in range(2):
        assert {refused(world, password="slip") for _ in range(4)} == {"UNAUTHENTICATED"}
        assert by_password(world)


def test_guesses_spread_over_names_or_addresses_are_bounded_too(world, ann, monkeypatch):
    monkeypatch.setattr(sign_in, "_password_fits", lambda *_: False)  # Hashing is slow on purpose.
    names = [refused(world, user_id=f"user{n}") for n in range(21)]
    addresses = [refused(world, address=f"host{n}") for n in range(51)]
    assert (names.index("LOCKED_OUT"), addresses.index("LOCKED_OUT")) == (20, 50)


def test_an_owner_invites_a_user_who_then_has_their_own_role(world):
    with pytest.raises(NotFound):
        link(world, user_id="bob")
    world.call(people.set_role, user_id="bob", role="viewer")
    account = world.call(accounts.show, by_link(world, link(world, user_id="bob")))
    assert (account.user_id, account.role) == ("bob", "viewer")
    unused = link(world, user_id="bob")
    world.call(people.switch_user, user_id="bob", enabled=False)
    with pytest.raises(Unauthenticated):
        by_link(world, unused)


def test_an_invitation_gives_its_maker_no_right_that_they_lack(world, ann):
    world.sign_in("bob", "viewer")
    with pytest.raises(Forbidden):
        link(world, ann, user_id="bob")
    world.call(people.add_project, name="side")
    for user_id, role in (("ann", "owner"), ("bob", "viewer"), ("cy", "viewer")):
        world.call(people.set_role, project_id="side", user_id=user_id, role=role)
    with pytest.raises(Forbidden, match="do not own"):
        link(world, ann, project_id="side", user_id="bob")
    assert link(world, ann, project_id="side", user_id="cy").startswith("ql3c_")


def test_users_list_and_revoke_their_own_sign_ins_only(world, ann):
    bob = world.sign_in("bob", "viewer")
    (bobs_session,) = world.call(credentials.list_credentials, bob, kinds=["session"]).items
    anns_session = world.call(accounts.show, ann).credential
    with pytest.raises(NotFound):
        world.call(credentials.revoke, bob, name=anns_session.credential_id)
    world.call(credentials.revoke, bob, name=bobs_session.credential_id)
    with pytest.raises(Unauthenticated):
        assurance(world, bob)


def test_the_code_that_confirmed_a_second_factor_is_spent(world, ann):
    world.call(accounts.set_totp, ann, secret=SECRET, code=code_at(world))
    assert refused(world, code=code_at(world)) == "UNAUTHENTICATED"
