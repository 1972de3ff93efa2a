"""Variables, scripts, people and the other settings in the browser."""

from playwright.sync_api import expect
from support.backups import names_in
from support.browser import button, field, fill, link, message, post, press, row, sign_in


def shown_once(page):
    """Return the secret that a page shows only once."""
    return page.locator(".notice input").input_value()


def invite(page, user, role):
    """Invite a user, and return their sign-in link."""
    page.goto("settings/people")
    form = page.locator("form.side")
    fill(form, userId=user)
    field(form, "role").select_option(role)
    press(page, "Invite by link")
    return shown_once(page)


def test_entries_are_added_ordered_switched_and_edited(panel, page, site):
    def received():
        site.ql3("task", "run", "job", "--wait")
        return (site.folder / "received").read_text()

    site.ql3("task", "add", "job", "--var", "COOKIE", "--", 'printf %s "$COOKIE" > received')
    link(page, "Variables").click()
    fill(page, name="TOO_LONG" * 40, value="first-secret", note="home")
    panel.expect_refusal(400)
    press(page, "Add")
    fill(page, name="COOKIE")
    press(page, "Add")
    fill(page, name="COOKIE", value="second-secret", note="work")
    press(page, "Add")
    assert "-secret" not in page.content()
    page.set_viewport_size({"width": 360, "height": 400})
    press(page, "Move up")
    expect(row(page, "work")).to_be_in_viewport()
    expect(row(page, "work").get_by_role("status")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 0
    assert received() == "second-secret&first-secret"

    press(page, "Turn off", row(page, "work"))
    press(page, "Show and edit", row(page, "home"))
    expect(field(page, "value")).to_have_value("first-secret")
    fill(page, value="third\nsecret\n", note="home again")
    site.ql3("var", "edit", "COOKIE", 1, "--value", stdin="renewed-by-a-job")
    panel.expect_refusal(409, 409)
    press(page, "Save")
    press(page, "Replace theirs with mine")
    expect(row(page, "home again")).to_be_in_viewport()
    assert received() == "third\nsecret"
    press(page, "Show and edit", row(page, "home"))
    press(page, "Remove this entry")
    expect(page.locator(".rows > li")).to_contain_text(["work"])
    press(page, "Delete")
    expect(message(page)).to_contain_text("These Tasks get COOKIE: job.")
    press(page, "Delete it anyway")
    expect(page.get_by_text("No Variables yet")).to_be_visible()


def test_an_invited_viewer_sees_no_control_and_is_refused_by_the_server(panel, page, site):
    site.ql3("task", "add", "job", "--cron", "17 4 1 7 *", "--tz", "UTC", "--", "exit $((6 * 7))")
    site.ql3("task", "run", "job", "--wait", code=42)
    site.ql3("task", "edit", "job", "--no-repin", "--timeout", "1m")
    viewer = panel.enter(invite(page, "vera", "viewer"))
    for path in (
        "",
        "tasks",
        "task?id=job",
        "task/revisions?id=job",
        "runs",
        "runs/1",
        "settings/tokens",
    ):
        viewer.goto(path)
        expect(viewer.locator("nav.main a")).to_have_text(["Overview", "Tasks", "Runs", "Settings"])
        assert "6 * 7" not in viewer.content()
        assert "17 4" not in viewer.content()
        # A token of their own is the one thing that a viewer may make.
        buttons = {"settings/tokens": ["Create"], "runs": ["Search"]}.get(path, [])
        assert viewer.locator("main button").all_inner_texts() == buttons
        anchors = viewer.locator("a[href^='/']").all()
        for target in {anchor.get_attribute("href") for anchor in anchors}:
            assert viewer.request.get(target).ok, target
    for path in (
        "tasks/new",
        "task/edit?id=job",
        "variables",
        "scripts",
        "settings/people",
        "settings/backup",
    ):
        assert viewer.request.get(path).status == 403
    for operation in ("run.start", "task.disable", "task.archive"):
        assert post(viewer, "do", operation=operation, taskId="job") == 403
        assert post(viewer, "tasks/batch", operation=operation, taskId="job") == 403
    assert post(viewer, "settings/people/role", userId="vera", role="owner") == 403

    field(row(page, "vera"), "role").select_option("operator")
    press(page, "Save")
    viewer.goto("task?id=job")
    expect(button(viewer, "Repin")).to_be_visible()
    panel.expect_refusal(403)
    assert viewer.goto("settings/people").status == 403
    press(page, "Remove")
    expect(message(page)).to_contain_text("Sign-ins ended: 1.")
    viewer.goto("variables")
    expect(button(viewer, "Sign in")).to_be_visible()


def test_a_sign_in_by_password_alone_starts_tasks_but_cannot_edit_and_can_be_revoked(
    panel, page, site
):
    site.ql3("task", "add", "job", "--", "true")
    page.goto("account")
    fill(page, password="correct horse")
    press(page, "Set password")
    weak = panel.window()
    weak.goto("task?id=job")
    panel.expect_refusal(401)
    sign_in(weak, "owner", "wrong horse")
    expect(message(weak)).to_contain_text("is wrong")
    sign_in(weak, "owner", "correct horse")
    expect(weak.locator("main").locator("button, .button")).to_have_text(
        ["Run now", "Run for a time…"]
    )
    assert weak.request.get("task/edit?id=job").status == 403
    assert post(weak, "do", operation="task.disable", taskId="job") == 403
    assert post(weak, "scripts/new", name="job.sh") == 403
    press(weak, "Run now")
    expect(weak.locator("#run-head .state")).to_have_text("Succeeded")

    page.reload()
    press(page, "Revoke")
    assert panel.questions[-1].startswith("Sign owner out of ")
    weak.reload()
    expect(button(weak, "Sign in")).to_be_visible()
    panel.expect_refusal(401)
    weak.goto(panel.first_link, wait_until="commit")
    expect(message(weak)).to_contain_text("was used already")


def test_a_token_is_shown_once_and_works_until_it_is_revoked(panel, page, site):
    site.ql3("task", "add", "job", "--", "true")
    page.goto("settings/tokens")
    fill(page, name="deploy", taskId="job")
    press(page, "Create")
    token = shown_once(page)
    url = page.locator(".notice pre").inner_text().split()[-1]
    caller = panel.window(extra_http_headers={"Authorization": f"Bearer {token}"}).request
    assert caller.post(url).json()["run"]["taskId"] == "job"
    link(page, "Tokens").click()
    expect(page.locator(".notice")).to_have_count(0)
    press(page, "Revoke")
    assert caller.post(url).status == 401
    link(page, "Audit log").click()
    expect(row(page, "token.add")).to_contain_text("owner")
    link(page, "Refusals").click()
    expect(page.locator(".rows > li")).to_contain_text(["credential_rejected"])


def test_a_backup_downloads_as_an_archive(panel, page, site):
    (site.root / "scripts/kept.sh").write_text("true")
    page.goto("settings/backup")
    fill(page, passphrase="correct horse", passphraseAgain="correct house")
    panel.expect_refusal(400)
    press(page, "Download a backup")
    expect(message(page)).to_contain_text("passphrases differ")
    fill(page, passphrase="correct horse", passphraseAgain="correct horse")
    with page.expect_download() as download:
        button(page, "Download a backup").click()
    assert download.value.suggested_filename.endswith(".ql3")
    assert "scripts/kept.sh" in names_in(download.value.path(), "correct horse")


def test_each_project_shows_its_own_and_a_form_stays_with_its_project(panel, page, site):
    site.ql3("project", "add", "garden")
    site.ql3("task", "add", "job", "--", "true")
    page.goto("task?id=job")
    other = page.context.new_page()
    other.goto("tasks")
    # The first window redraws itself until the other Project has such a Task.
    redraws = [404] * 100
    panel.expect_refusal(*redraws)
    with other.expect_navigation():
        other.get_by_label("Project").select_option("garden")
    link(other, "Create the first Task").click()
    fill(other, taskId="job", command="echo garden", name="Water")
    press(other, "Create Task")
    expect(other.locator("h1")).to_have_text("Water")
    assert [task["name"] for task in site.json("task", "list")] == ["job"]
    assert post(other, "do", operation="task.disable", taskId="job", project="default") == 403
    # The first window must not turn into the other Project's Task of the same id.
    expect(page.get_by_text("This page is out of date")).to_be_visible()
    expect(page.locator("h1")).to_have_text("job")

    guest = panel.enter(invite(other, "gail", "viewer"))
    guest.goto("tasks")
    expect(guest.locator(".what > a")).to_have_text(["Water"])
    expect(guest.get_by_label("Project")).to_have_count(0)


def test_sharing_is_offered_asked_for_and_shown(panel, page, site):
    site.ql3("var", "import", "-", stdin="BACKUP=one\nCOOKIE=two\n")
    page.goto("tasks/new")
    fill(page, taskId="sign", command="task sign.py")
    press(page, "Create Task")
    page.get_by_label("COOKIE").check()
    press(page, "Share the ticked ones")

    page.goto("variables")
    cookie = page.locator("section.card", has_text="COOKIE")
    expect(link(cookie, "sign")).to_be_visible()
    expect(page.locator("section.card", has_text="BACKUP")).to_contain_text("No Task gets it.")
    fill(page, name="REGION", value="eu-central")
    field(page, "unmasked").check()
    panel.expect_refusal(400)
    press(page, "Add")
    page.get_by_label("Also for every script").check()
    press(page, "Add")
    press(page, "Make private", cookie)
    marks = [(view["shared"], view["masked"]) for view in site.json("var", "list")]
    assert marks == [(False, True), (False, True), (True, False)]
