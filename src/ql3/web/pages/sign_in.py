"""Signing in and out, and one's own password and second factor."""

from starlette.responses import Response

from ql3.model.errors import Invalid, Unauthenticated
from ql3.operations.access import accounts, credentials, sign_in
from ql3.web.backend import address, http_status
from ql3.web.visit import SESSION, Visit, route


@route("/login", public=True)
def login_form(visit: Visit) -> Response:
    # Fetching a link does not use it up, since chat programs fetch links to preview them.
    return visit.page("login.html", link=visit.query.get("link"), user="")


@route("/login", "POST", public=True)
def login(visit: Visit) -> Response:
    origin = address(visit.request), _device(visit.request.headers.get("user-agent", ""))
    user_id = "".join(filter(str.isprintable, visit.field("user").strip()[:128]))
    try:
        if link := visit.field("link"):
            return visit.sign_in(sign_in.by_link(visit.service, link, *origin), visit.url("/"))
        token = sign_in.by_password(
            visit.service, user_id, visit.field("password"), visit.field("code"), *origin
        )
    except Unauthenticated as error:
        return visit.page(
            "login.html",
            http_status(error),
            link=None,
            user=user_id,
            flash=("bad", visit.say.error(error)),
        )
    return visit.sign_in(token, visit.back())


def _device(agent: str) -> str:
    families = (
        ("Edg", "Firefox", "Chrome", "Safari"),
        ("iPhone", "iPad", "Android", "Windows", "Mac", "Linux"),
    )
    names = (next((name for name in family if name in agent), None) for family in families)
    return " · ".join(filter(None, names)).replace("Edg", "Edge") or "Browser"


@route("/logout", "POST")
def logout(visit: Visit) -> Response:
    visit.call(accounts.sign_out)
    visit.set_cookie(response := visit.redirect(visit.url("/login")), SESSION, "", 0)
    return response


@route("/account")
def account(visit: Visit) -> Response:
    return _account(visit)


def _account(visit: Visit, secret: str = "", **context: object) -> Response:
    import pyotp
    import segno

    secret = secret or pyotp.random_base32()
    code = segno.make(
        uri := pyotp.TOTP(secret).provisioning_uri(visit.me.user_id, issuer_name="ql3")
    )
    found = (
        visit.call(credentials.list_credentials, kinds=["session"]).items if visit.me.role else []
    )
    qr_code = code.svg_data_uri(scale=4, border=3, light="#fff")
    return visit.page(
        "account.html",
        400 if context else 200,
        secret=secret,
        uri=uri,
        qr_code=qr_code,
        sessions=found,
        **context,
    )


@route("/account/totp", "POST")
def set_totp(visit: Visit) -> Response:
    try:
        visit.submit(
            accounts.set_totp, {"secret": visit.field("secret"), "code": visit.field("code")}
        )
    except Invalid as error:  # The same secret again, since the authenticator may hold it by now.
        return _account(visit, visit.field("secret")[:32], flash=("bad", visit.say.error(error)))
    return visit.redirect(visit.url("/account"), visit.say("Done."))
