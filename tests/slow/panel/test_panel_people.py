"""People in the browser: from an admin's invitation and the QR code to their removal."""

import hmac
import shutil
import subprocess
import time
from base64 import b32decode
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, button, field, fill, link, message, press, row, sign_in

STEP_SECONDS = 30


class Authenticator:
    """A phone's app, which shares no code with ql3. zbar is its camera, and RFC 6238 its sums."""

    def __init__(self, picture):
        command = ["zbarimg", "--quiet", "--raw", "--nodbus", picture]
        uri = urlsplit(subprocess.check_output(command, text=True).strip())
        assert (uri.scheme, uri.netloc) == ("otpauth", "totp")
        self.label = unquote(uri.path).removeprefix("/")
        self.parameters = dict(parse_qsl(uri.query))

    def code(self, steps_ahead=0):
        step = int(time.time()) // STEP_SECONDS + steps_ahead
        digest = hmac.digest(b32decode(self.parameters["secret"]), step.to_bytes(8), "sha1")
        offset = digest[-1] & 0x0F
        number = int.from_bytes(digest[offset : offset + 4]) & 0x7FFFFFFF
        return f"{number % 10**6:06}"


def invite_from_a_refused_form(panel, admin):
    admin.goto("settings/people")
    form = admin.locator("form.side")
    fill(form, userId="张 三")
    field(form, "role").select_option("operator")
    panel.expect_refusal(400)
    press(admin, "Invite by link")
    expect(message(admin)).to_contain_text("but not a space")
    expect(field(form, "userId")).to_have_value("张 三")
    fill(form, userId="张三")
    press(admin, "Invite by link")
    expect(field(row(admin, "张三"), "role")).to_have_value("operator")
    return admin.locator(".notice input").input_value()


def set_up_by_qr_code(page, picture):
    page.goto("account")
    fill(page, password="correct horse")
    press(page, "Set password")
    qr_code = page.get_by_alt_text("QR code of the key")
    # At the bottom of a phone's screen, the navigation would cover it.
    qr_code.evaluate("image => image.scrollIntoView({ block: 'center' })")
    qr_code.screenshot(path=picture)
    authenticator = Authenticator(picture)
    assert authenticator.label == "ql3:张三"
    # Any other parameter would ask for other sums than the usual ones.
    assert authenticator.parameters.keys() == {"secret", "issuer"}
    fill(page, code=authenticator.code())
    press(page, "Confirm")
    press(page, "Sign out")
    return authenticator


def test_an_admin_invites_someone_who_scans_the_qr_code_and_is_removed(any_panel, tmp_path):
    if not shutil.which("zbarimg"):
        pytest.skip("zbarimg is not installed: Debian's package is zbar-tools")
    panel = any_panel
    owner = panel.enter()
    owner.goto("settings/people")
    fill(owner, userId="ada")
    field(owner.locator("form.side"), "role").select_option("admin")
    press(owner, "Invite by link")

    # The owner's window becomes the admin's, when it is told to.
    admin = owner
    admin.goto(owner.locator(".notice input").input_value())
    press(admin, "Switch accounts")
    invitation = invite_from_a_refused_form(panel, admin)
    admin.goto(invitation)
    link(admin, "Stay signed in").click()
    expect(link(admin, "ada")).to_be_visible()

    person = panel.enter(invitation, viewport=PHONE, color_scheme="dark")
    authenticator = set_up_by_qr_code(person, tmp_path / "code.png")
    panel.expect_refusal(401)
    sign_in(person, "张三", "correct horse")
    expect(message(person)).to_contain_text("is wrong")
    # A code works only once, so signing in takes the next one.
    sign_in(person, "张三", "correct horse", authenticator.code(steps_ahead=1))
    latest = panel.site.json("audit", "list")[0]
    assert (latest["userId"], latest["reason"]) == ("张三", "password_and_totp")

    admin.goto("settings/people")
    expect(button(admin, "New link")).to_have_count(0)
    panel.agrees = False
    press(admin, "Remove", row(admin, "张三"))
    assert panel.questions[-1].startswith("Remove 张三 from this Project?")
    assert person.request.get("account", max_redirects=0).status == 200
    panel.agrees = True
    press(admin, "Remove", row(admin, "张三"))
    expect(message(admin)).to_contain_text("The password and second factor are erased.")
    assert person.request.get("account", max_redirects=0).status == 303


def test_refused_tokens_and_apps_keep_their_forms_and_revoking_asks(panel, page):
    typed_by_path = {"tokens": {"taskId": "missing"}, "apps": {"variables": "not!"}}
    panel.expect_refusal(404, 400, 400)
    for path, wrong in typed_by_path.items():
        page.goto(f"settings/{path}")
        fill(page, name=f"机器人 {path}", **wrong)
        press(page, "Create")
        expect(message(page)).to_contain_class("bad")
        fill(page, **dict.fromkeys(wrong, ""))
        press(page, "Create")
        panel.agrees = False
        press(page, "Revoke")
        assert panel.questions[-1].startswith(f"Revoke 机器人 {path}?")
        panel.agrees = True
        page.goto(f"settings/{path}")
        expect(row(page, f"机器人 {path}")).to_be_visible()
    fill(page, name="idle")
    field(page, "scopes").first.uncheck()
    press(page, "Create")
    expect(message(page)).to_contain_text("at least one thing")
