"""Signing in and out, and one's own password and second factor."""

from contextlib import suppress
from typing import NamedTuple

from starlette.responses import Response

from ql3.model.errors import Ql3Error, Unauthenticated
from ql3.operations.access import accounts, credentials, sign_in
from ql3.web.backend import address, http_status
from ql3.web.pages.actions import done
from ql3.web.visit import SESSION_COOKIE, Visit, route

_MAX_USER_ID = 128
_TOTP_SECRET_LENGTH = 32

# A User-Agent also names what its browser descends from, so the more specific names come first.
_BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "Chrome": "Chrome", "Safari": "Safari"}
_SYSTEMS = ("iPhone", "iPad", "Android", "Windows", "Mac", "Linux")


class _Switch(NamedTuple):
    """A link for one user, opened in a browser where another is signed in."""

    leaving: accounts.Account
    to_user_id: str


@route("/login", public=True)
def login_form(visit: Visit) -> Response:
    """Show the sign-in form.

    Fetching a link does not use it up, since chat programs fetch links to preview them.
    """
    link = visit.query.get("link", "")
    switch = _switch(visit, link)
    if switch:
        return visit.page("switch_account.html", link=link, switch=switch)
    return visit.page("login.html", link=link)


def _switch(visit: Visit, link: str) -> _Switch | None:
    """Return the change of account that a link would make in this browser, if any."""
    invited = sign_in.holder(visit.service, link, "link")
    signed_in = sign_in.holder(visit.service, visit.token, "session")
    if invited is None or signed_in in (None, invited):
        return None
    return _Switch(leaving=visit.call(accounts.show), to_user_id=invited)


def _password_form(visit: Visit, error: Ql3Error) -> Response:
    return visit.page("login.html", http_status(error), link=None, flash=visit.error_flash(error))


@route("/login", "POST", public=True, refill=_password_form)
def login(visit: Visit) -> Response:
    """Sign in by link or by password."""
    origin = address(visit.request)
    device = _device_name(visit.request.headers.get("user-agent", ""))
    user_id = "".join(filter(str.isprintable, visit.field("user").strip()[:_MAX_USER_ID]))
    link = visit.field("link")
    if not link:
        password = visit.field("password")
        code = visit.field("code")
        token = sign_in.by_password(visit.service, user_id, password, code, origin, device)
        return visit.sign_in(token, visit.back())
    switch = _switch(visit, link)
    if switch and visit.field("leaving") != switch.leaving.user_id:
        return visit.redirect(visit.url("/login", link=link))
    try:
        token = sign_in.by_link(visit.service, link, origin, device)
    except Unauthenticated as error:
        # The link is of no more use, so offer the password instead.
        return _password_form(visit, error)
    if switch:
        visit.call(accounts.sign_out)
    return visit.sign_in(token, visit.url("/"))


def _device_name(user_agent: str) -> str:
    """Return a name such as "Firefox · Linux", by which a person recognizes a session."""
    browser = next((name for mark, name in _BROWSERS.items() if mark in user_agent), None)
    system = next((name for name in _SYSTEMS if name in user_agent), None)
    return " · ".join(filter(None, [browser, system])) or "Browser"


@route("/logout", "POST", public=True)
def logout(visit: Visit) -> Response:
    """End the session. If it has ended already, nobody is asked to sign in for that."""
    with suppress(Unauthenticated):
        visit.load_account()
        visit.call(accounts.sign_out)
    response = visit.redirect(visit.url("/login"))
    visit.clear_cookie(response, SESSION_COOKIE)
    return response


@route("/account")
def account(visit: Visit) -> Response:
    """Show the visitor's password, second factor and sessions."""
    return _account_page(visit)


def _with_same_secret(visit: Visit, error: Ql3Error) -> Response:
    """Offer the same secret again, since the authenticator may hold it by now."""
    secret = visit.field("secret")[:_TOTP_SECRET_LENGTH]
    return _account_page(visit, http_status(error), secret=secret, flash=visit.error_flash(error))


@route("/account/totp", "POST", refill=_with_same_secret)
def set_totp(visit: Visit) -> Response:
    """Turn on the second factor, if the code fits the secret."""
    fields = {"secret": visit.field("secret"), "code": visit.field("code")}
    return done(visit, visit.url("/account"), visit.submit(accounts.set_totp, fields))


def _account_page(
    visit: Visit, status: int = 200, *, secret: str = "", **context: object
) -> Response:
    import pyotp
    import segno

    secret = secret or pyotp.random_base32()
    uri = pyotp.TOTP(secret).provisioning_uri(visit.me.user_id, issuer_name="ql3")
    sessions = []
    if visit.me.role:
        sessions = visit.call(credentials.list_credentials, kinds=["session"]).items
    return visit.page(
        "account.html",
        status,
        secret=secret,
        uri=uri,
        qr_code=segno.make(uri).svg_data_uri(scale=4, border=3, light="#fff"),
        sessions=sessions,
        **context,
    )
