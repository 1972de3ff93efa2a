"""What the shared form handling does when a send is refused, lost, repeated or abandoned."""

from playwright.sync_api import expect
from support.browser import PHONE, button, field, fill, link, message, post, press, settle

MIB = 1 << 20


def files(*names, size=1):
    return [{"name": name, "mimeType": "text/plain", "buffer": b"x" * size} for name in names]


def end_session(page):
    """End the sign-in on the server only, as revoking it from another device does."""
    cookies = page.context.cookies()
    assert post(page, "logout") == 303
    page.context.add_cookies(cookies)


def test_input_outlasts_refusals_and_sign_ins_and_is_not_left_unasked(panel, site):
    page = panel.enter(viewport=PHONE)
    page.goto("tasks?text=a")
    fill(page, text="a search is no work")
    page.goto("tasks/new")
    assert panel.questions == []

    fill(page, taskId="job", command="echo kept", timeout="soon")
    panel.expect_refusal(400)
    field(page, "taskId").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not a duration")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)

    panel.agrees = False
    link(page, "Cancel").click(no_wait_after=True)
    press(page, "Dark")
    assert [question[:14] for question in panel.questions] == ["beforeunload", "What you typed"]
    panel.agrees = True

    end_session(page)
    fill(page, timeout="5m")
    panel.expect_refusal(401, 403)
    press(page, "Create Task")
    with page.context.expect_page() as opened:
        link(message(page), "Sign in").click()
    other_tab = opened.value
    other_tab.goto(site.ql3("login").stdout.split()[0], wait_until="commit")
    other_tab.wait_for_url(panel.url + "/")
    press(page, "Create Task")
    expect(page.locator("h1")).to_have_text("job")
    expect(page.locator("main")).to_contain_text("echo kept")

    page.goto("scripts")
    large = site.folder / "large"
    large.write_bytes(b"x" * 33 * MIB)
    panel.expect_refusal(413, 400)
    field(page, "files").set_input_files(large)
    press(page, "Upload")
    expect(message(page)).to_contain_text("more than the 32")
    field(page, "files").set_input_files(files(*map(str, range(65))))
    press(page, "Upload")
    expect(message(page)).to_contain_text("at most 64 files")
    assert field(page, "files").evaluate("input => input.files.length") == 65

    held = []
    page.route("**/scripts/upload", lambda route: held.append(route), times=1)
    field(page, "files").set_input_files(files("small.sh"))
    button(page, "Upload").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    panel.expect_refusal(502)
    held[0].fulfill(status=502, body="Bad Gateway")
    expect(message(page)).to_contain_text("No answer came")
    press(page, "Upload")
    expect(link(page, "small.sh")).to_be_visible()
    assert len(panel.questions) == 2

    # This is refused before the file has been read.
    field(page, "files").set_input_files(large)
    end_session(page)
    panel.expect_refusal(401)
    press(page, "Upload")
    expect(message(page)).to_contain_text("Your sign-in has ended")


def test_a_late_second_click_and_a_lost_answer_repeat_nothing(panel, page, site):
    site.ql3("task", "add", "job", "--", "true")
    page.goto("task?id=job")
    press(page, "Disable")
    button(page, "Enable").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    settle(page)
    press(page, "Enable")

    def lose_answer(route):
        route.fetch()
        route.fulfill(status=504, body="Gateway Timeout")

    page.route("**/do", lose_answer, times=1)
    panel.expect_refusal(504)
    press(page, "Run now")
    expect(message(page)).to_contain_text("No answer came")
    form_id = page.locator("#task-head [name=mutationId]").first
    expect(form_id).not_to_have_value(form_id.input_value())  # The form is redrawn.
    press(page, "Run now")
    assert page.url.endswith("/runs/1")
    assert len(site.json("run", "list")) == 1


def test_without_scripts_the_editor_keeps_its_text_and_a_conflict_has_a_way_on(panel, site):
    cookies = panel.enter().context.storage_state()
    page = panel.window(storage_state=cookies, java_script_enabled=False)
    page.goto("tasks/new")
    fill(page, taskId="job", command="echo kept", timeout="soon")
    panel.expect_refusal(400, 409)
    press(page, "Create Task")
    expect(message(page)).to_contain_text("not a duration")
    expect(field(page, "command")).to_have_value("echo kept")

    script = site.root / "scripts/a.sh"
    script.write_text("first")
    page.goto("scripts?file=a.sh")
    fill(page, text='\necho "mine"\n')
    script.write_text("theirs")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Someone changed")
    press(page, "Replace theirs with mine")
    expect(message(page)).to_have_class("banner good")
    assert script.read_text() == '\necho "mine"\n'
