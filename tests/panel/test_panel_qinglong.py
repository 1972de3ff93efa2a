from playwright.sync_api import expect
from support.browser import fill, press


def test_the_editor_makes_a_task_that_calls_task(panel, page, site):
    (site.root / "scripts" / "x.py").write_text("import os; print(len(os.environ['CK']))")
    site.ql3("var", "set", "CK", stdin="12345")
    page.goto("tasks/new")
    fill(page, taskId="mine", command="task x.py")
    press(page, "Create Task")
    expect(page.locator("h1")).to_contain_text("mine")
    assert site.ql3("task", "run", "mine", "--wait").stdout == "5\n"
