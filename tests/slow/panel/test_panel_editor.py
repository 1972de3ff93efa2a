"""The Task editor's pickers, in a real browser."""

from playwright.sync_api import expect
from support.browser import button, field, fill, link, press


def test_a_task_is_made_by_picking_and_its_edit_shows_the_same_choices(page, site):
    folder = site.root / "scripts" / "我的 tools"
    folder.mkdir(parents=True)
    (folder / "签到.py").write_text("import os; print(len(os.environ['COOKIE']))")
    (folder / "other.sh").touch()
    site.ql3("var", "import", "-", stdin="COOKIE=12345\nTOKEN=abcdefgh\n")
    page.goto("tasks/new")

    page.get_by_text("Pick a script").click()
    button(page, "我的 tools/").click()
    page.get_by_label("Search this folder").fill("签")
    page.keyboard.press("Enter")
    expect(page.locator("[data-file]")).to_have_text(["签到.py"])
    button(page, "签到.py").click()
    expect(field(page, "name")).to_have_value("签到")
    expect(field(page, "qinglong")).to_be_checked()
    fill(page, name="每日 签到")
    expect(field(page, "taskId")).to_have_attribute("placeholder", "每日-签到")

    fill(page, variables="TOKEN, JD_*")
    page.get_by_text("Pick Variables").click()
    page.get_by_role("checkbox", name="COOKIE").check()
    page.get_by_role("checkbox", name="TOKEN").uncheck()
    expect(field(page, "variables")).to_have_value("JD_* COOKIE")

    menu = page.get_by_label("Common schedules")
    cron = field(page, "cron")
    menu.select_option(label="Every week")
    page.get_by_label("Day of the week").select_option(label="Sunday")
    page.get_by_label("Time of day").fill("07:05")
    expect(cron).to_have_value("5 7 * * 0")
    cron.fill("5 7 * 1 *")
    expect(menu).to_have_value("own")
    menu.select_option(label="Every month")
    page.get_by_label("Day of the month").select_option(label="The last")
    expect(cron).to_have_value("5 7 L * *")
    expect(page.locator("#preview li")).to_contain_text(["07:05:00 CE"] * 5)

    more = page.get_by_text("More options")
    more.click()
    fill(page, retries="-1")
    more.click()
    button(page, "Create Task").click()
    expect(field(page, "retries")).to_be_focused()
    fill(page, retries="1")
    press(page, "Create Task")
    assert site.ql3("task", "run", "每日-签到", "--wait").stdout == "5\n"

    link(page, "Edit").click()
    expect(page.get_by_label("Day of the month")).to_have_value("L")
    expect(page.get_by_label("Time of day")).to_have_value("07:05")
    expect(field(page, "retries")).to_be_visible()
