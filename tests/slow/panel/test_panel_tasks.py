"""Making, editing, listing and running Tasks in the panel, through a real browser."""

import json
import time

import pyotp
from playwright.sync_api import expect
from support.browser import button, field, fill, link, message, press, row, sign_in

YEARLY = ("--cron", "0 0 1 7 *", "--tz", "UTC")
TOTP_STEP_SECONDS = 30


def states(site):
    return {task["taskId"]: task["state"] for task in site.json("task", "list")}


def apply_tasks(site, tasks):
    (site.folder / "tasks.json").write_text(json.dumps({"timezone": "UTC", "tasks": tasks}))
    site.ql3("apply", "tasks.json")


def trigger_specs(task):
    return [trigger["spec"] for trigger in task["triggers"]]


def set_up_password_and_second_factor(panel, page):
    link(page, "Set up").click()
    fill(page, password="correct horse")
    press(page, "Set password")
    key = page.locator("#totp-key").inner_text()
    panel.expect_refusal(400)
    fill(page, code="12345")
    press(page, "Confirm")
    expect(message(page)).to_contain_text("That code does not fit")
    fill(page, code=pyotp.TOTP(key).now())
    press(page, "Confirm")
    press(page, "Sign out")
    # A code works only once, so signing in takes the next one.
    next_code = pyotp.TOTP(key).at(time.time() + TOTP_STEP_SECONDS)
    sign_in(page, "owner", "correct horse", next_code)


def test_a_newcomer_goes_from_the_first_link_to_a_rollback_without_a_shell(panel, page, site):
    expect(page.get_by_text("No Tasks yet")).to_be_visible()
    expect(page.locator("footer")).to_contain_text("Times are in Europe/Berlin")
    set_up_password_and_second_factor(panel, page)

    link(page, "Create the first Task").click()
    preview = page.locator("#preview")
    field(page, "cron").press_sequentially("0 24 * * *")
    expect(preview).to_contain_text("24 is out of range")
    fill(page, cron="30 3 * * *")
    expect(preview).to_contain_text("At 03:30 every day")
    expect(preview.locator("li")).to_contain_text(["03:30:00 CE"] * 5)
    gate = site.folder / "gate"
    wait = f"for i in $(seq 600); do [ -e {gate} ] && break; sleep .1; done"
    command = rf"printf '\033[31mred\033[0m plain\n'; {wait}; echo released"
    fill(page, taskId="tick", command=command, cron="* * * * * *")
    press(page, "Create Task")

    row(page, "has been running").get_by_role("link").click()
    log = page.locator("#log")
    expect(log).to_have_text("red plain")
    expect(log.get_by_text("red")).to_have_css("color", "rgb(255, 129, 130)")
    gate.touch()
    expect(log).to_have_text("red plain released")
    expect(page.locator("#run-head .state")).to_have_text("Succeeded")
    with page.expect_download() as download:
        link(page, "Download").click()
    assert download.value.path().read_text().endswith("plain\nreleased\n")

    link(page, "tick").click()
    link(page, "Edit").click()
    expect(field(page, "repin")).to_be_checked()
    fill(page, command="echo second")
    press(page, "Save")
    expect(page.locator(".byline")).to_contain_text("revision 2")
    link(page, "Revisions").click()
    expect(page.locator(".diff").first).to_contain_text("echo second")
    press(page, "Roll back to this")
    task = site.json("task", "show", "tick")
    assert task["revision"] == 3
    assert task["state"] == "active"
    assert task["options"]["command"] == command
    assert [trigger["taskRevision"] for trigger in task["triggers"]] == [3]


def test_revisions_show_a_schedules_change_which_a_rollback_says_that_it_leaves(page, site):
    site.ql3("task", "add", "job", "--cron", "0 0 1 7 *", "--", "echo one")
    site.ql3("task", "edit", "job", "--repin", "--", "echo '<b>two</b>'")
    site.ql3("task", "edit", "job", "--cron", "0 0 2 7 *")
    page.goto("task/revisions?id=job")
    schedule, content, _ = page.locator(".revision").all()
    expect(schedule.locator(".diff")).to_have_text("~ cron: 0 0 1 7 * → 0 0 2 7 *")
    expect(schedule).to_contain_text("owner at the console")
    expect(schedule.locator("button")).to_have_count(0)
    expect(content).to_contain_text("<b>two</b>")
    press(page, "Roll back to this")
    expect(message(page)).to_contain_text("a rollback leaves them as they are")


def test_one_click_repins_a_stale_task_from_its_banner_or_from_the_overview(page, site):
    site.ql3("task", "add", "job", *YEARLY, "--cron", "0 0 2 7 *", "--", "true")
    page.goto("task/edit?id=job")
    fill(page, command="echo new")
    field(page, "repin").uncheck()
    press(page, "Save")
    expect(message(page)).to_contain_text("stale")
    assert states(site) == {"job": "stale"}
    press(page, "Repin")
    assert states(site) == {"job": "active"}

    site.ql3("task", "edit", "job", "--no-repin", "--timeout", "1m")
    page.goto("")
    press(page, "Repin", row(page, "Trigger #1"))
    press(page, "Repin", row(page, "Trigger #2"))
    expect(page.get_by_text("Nothing needs attention.")).to_be_visible()


def test_a_concurrent_edit_is_shown_and_kept(panel, page, site):
    site.ql3("task", "add", "job", *YEARLY, "--", "echo first")
    page.goto("task/edit?id=job")
    fill(page, command="echo mine")
    site.ql3("task", "edit", "job", "--repin", "--timeout", "7m", "--", "echo theirs")
    panel.expect_refusal(409)
    press(page, "Save")
    expect(page.locator(".notice dt")).to_have_text(["Command", "Timeout"], use_inner_text=True)
    expect(page.locator(".notice")).to_contain_text("echo theirs")
    assert site.json("task", "show", "job")["options"]["command"] == "echo theirs"
    press(page, "Save")
    options = site.json("task", "show", "job")["options"]
    assert options["command"] == "echo mine"
    assert options["timeout"] == "7m"


def test_saving_an_untouched_form_changes_nothing_and_an_edit_changes_only_its_field(page, site):
    awkward = {
        "command": ["/bin/printf", "%s\n", "it's", ""],
        "description": "\nfirst\r\nsecond  ",
        "env": {"CERT": "one\ntwo", "PLAIN": " a=b "},
        "labels": {"team": "ops"},
        "retries": 2,
        "every": ["90m"],
        "cron": ["0 0 1 7 *", "0 0 2 7 *"],
        "triggers": {
            "east": {"cron": "0 0 3 7 *", "timezone": "Asia/Shanghai", "misfire": "fire_once"}
        },
    }
    apply_tasks(site, {"job": awkward})
    before = site.json("task", "show", "job")
    page.goto("task/edit?id=job")
    expect(page.get_by_text("Its Triggers differ in their zones")).to_be_visible()
    expect(page.get_by_text("several lines: CERT")).to_be_visible()
    press(page, "Save")
    expect(message(page)).to_have_text("Nothing to change.")
    assert site.json("task", "show", "job") == before

    link(page, "Edit").click()
    fill(page, env="OTHER=1")
    press(page, "Save")
    after = site.json("task", "show", "job")
    assert after["options"] == before["options"] | {"env": {"CERT": "one\ntwo", "OTHER": "1"}}
    assert trigger_specs(after) == trigger_specs(before)


def test_the_editor_moves_no_task_into_or_out_of_the_sandbox_unasked(panel, page, site):
    def options(task_id):
        return site.json("task", "show", task_id)["options"]

    for task_id, command in (("own", "df -h"), ("script", "python3 tools/x.py")):
        page.goto("tasks/new")
        fill(page, taskId=task_id, command=command)
        press(page, "Create Task")
    assert options("own") == {"command": "df -h"}
    site.ql3("task", "edit", "script", "--read", "/srv/a", "--read", "/srv/b")
    widened = options("script")
    assert (widened["sandbox"], widened["cwd"]) == (True, "scripts:/")

    site.ql3("user", "add", "olga", "--role", "operator")
    operator = panel.enter(site.ql3("login", "olga").stdout.strip())
    operator.goto("task/edit?id=script")
    expect(operator.locator("#reserved")).to_contain_text("only an owner")
    fill(operator, timeout="1m")
    press(operator, "Save")
    assert options("script") == widened | {"timeout": "1m"}


def test_the_list_filters_and_acts_on_the_ticked_tasks(panel, page, site):
    yearly = {"command": "true", "cron": "0 0 1 7 *"}
    group_a = yearly | {"labels": {"of": "a"}}
    group_b = yearly | {"labels": {"of": "b"}}
    apply_tasks(site, {"a1": group_a, "a2": group_a, "b1": group_b})
    page.goto("tasks")
    expect(button(page, "Disable")).to_be_hidden()
    link(page, "of=a").first.click()
    expect(page.locator(".what > a")).to_have_text(["a1", "a2"])
    page.get_by_label("Select all").check()
    press(page, "Disable")
    assert states(site) == {"a1": "disabled", "a2": "disabled", "b1": "active"}

    page.goto("tasks")
    page.get_by_label("Select all").check()
    panel.expect_refusal(409)
    press(page, "Run now")
    expect(message(page)).to_contain_text("a2 is disabled")
    assert site.json("run", "list") == []

    page.get_by_label("Label: KEY").fill("of")
    page.keyboard.press("Enter")
    link(page, "Act on all matching…").click()
    apply_tasks(site, {"a1": group_a, "a2": group_a, "b1": group_b, "late": group_b})
    page.get_by_label("leaves out disabled Tasks").check()
    with page.expect_request("**/tasks/batch") as sent:
        press(page, "Run now")
    expect(message(page)).to_contain_text("Runs queued: 1. Disabled, and left out: 2.")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    again = page.request.post(sent.value.url, data=sent.value.post_data, headers=form)
    assert "Runs queued: 1." in again.text()
    site.ql3("task", "archive", "late")
    page.goto("tasks")
    assert [run["taskId"] for run in site.json("run", "list")] == ["b1"]
    page.get_by_role("checkbox", name="a1").check()
    press(page, "Enable")
    page.get_by_label("Select all").check()
    panel.expect_refusal(409, 409)
    press(page, "Archive")
    expect(message(page)).to_contain_text("Tasks to archive: 3.")
    for name in ("a1", "b1"):
        page.get_by_role("checkbox", name=name).uncheck()
    expect(button(page, "Archive 3")).to_have_count(0)
    press(page, "Archive")
    assert len(states(site)) == 3
    press(page, "Archive 1")
    assert states(site) == {"a1": "active", "b1": "active"}
    page.get_by_label("State").select_option("archived")
    expect(page.locator(".what > a")).to_have_text(["a2", "late"])
    fill(page, text="nothing")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No Task matches")).to_be_visible()


def test_a_run_can_be_stopped_and_run_again(page, site):
    site.ql3(
        "task", "add", "job", "--", "[ -e again ] && exit 3; touch again; echo waiting; sleep 60"
    )
    page.goto("task?id=job")
    press(page, "Run now")
    expect(page.locator("#log")).to_have_text("waiting")
    press(page, "Stop")
    expect(page.locator("#run-head .state")).to_have_text("Cancelled")
    press(page, "Run again")
    expect(page.locator("#run-head")).to_contain_text("failed with exit code 3")
    expect(page.locator("#run-facts")).to_contain_text(
        site.json("task", "show", "job")["contentDigest"]
    )


def test_a_task_is_made_and_run_by_keyboard_alone(page, site):
    def tab_to(target):
        for _ in range(60):
            page.keyboard.press("Tab")
            if target.evaluate("element => element.matches(':focus-visible')"):
                return
        raise AssertionError(f"the keyboard does not reach {target}")

    def enter():
        with page.expect_navigation():
            page.keyboard.press("Enter")

    page.keyboard.press("Tab")
    expect(link(page, "Skip to content")).to_be_focused()
    tab_to(link(page, "New Task"))
    enter()
    expect(field(page, "name")).to_be_focused()
    page.keyboard.type("job")
    tab_to(field(page, "command"))
    gate = site.folder / "gate"
    page.keyboard.type(f"for i in $(seq 600); do [ -e {gate} ] && break; sleep .1; done")
    tab_to(button(page, "Create Task"))
    enter()

    page.goto("tasks")
    tab_to(page.get_by_role("checkbox", name="job"))
    page.keyboard.press("Space")
    page.keyboard.press("Enter")
    assert site.json("run", "list") == []
    tab_to(button(page, "Run now"))
    enter()

    page.goto("runs/1")
    tab_to(button(page, "Stop"))
    gate.touch()
    expect(page.locator("#run-head .state")).to_have_text("Succeeded")


def test_a_live_page_says_when_it_has_lost_touch(page):
    notice = page.get_by_text("This page is out of date")
    expect(notice).to_be_hidden()
    page.context.clear_cookies(name="ql3_session")
    expect(notice).to_be_visible()


def test_the_editor_warns_of_all_that_a_task_lacks(panel, page, site):
    site.ql3("var", "set", "SYNC_TOKEN", stdin="secret")
    link(page, "Create the first Task").click()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    fill(page, taskId="sync", command="rsynk -a", cwd="/no/such", variables="SYNC_TOKN")
    press(page, "Create Task")
    for warning in ("did you mean SYNC_TOKEN?", "no folder /no/such", "rsynk is not on the job's"):
        expect(message(page)).to_contain_text(warning)
