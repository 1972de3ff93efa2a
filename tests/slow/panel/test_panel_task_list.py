"""Working in the list of Tasks while it redraws itself, through a real browser."""

import json
import time

from playwright.sync_api import expect
from support.browser import TIMEOUT_MS, button, fill, link, message, press


def test_rows_are_run_stopped_sorted_and_searched_and_keep_their_ticks_and_focus(panel, site):
    gate = site.folder / "gate"
    lingering = f"trap 'until [ -e {gate} ]; do sleep .1; done' TERM; echo Begun; sleep 60 & wait"
    failing = {f"f{n:02}": {"command": "false", "labels": {"bad": "yes"}} for n in range(12)}
    tasks = failing | {"job": {"command": lingering}, "z": {"command": "true"}}
    (site.folder / "tasks.json").write_text(json.dumps({"tasks": tasks}))
    site.ql3("apply", "tasks.json")
    site.ql3("task", "pin", "z")
    page = panel.enter()
    page.clock.install()
    names = page.locator(".what > a")
    job = page.locator("#row-job")
    paused = page.get_by_text("Updates are paused")

    def redraw_until(is_shown):
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while not is_shown():
            assert time.monotonic() < deadline
            page.clock.run_for(3000)

    page.goto("tasks")
    expect(names).to_have_text(["z", *failing, "job"])
    link(page, "Task ↓").click()
    expect(names).to_have_text(["z", "job", *reversed(failing)])

    page.get_by_role("checkbox", name="f05").check()
    press(page, "Run", within=job)
    expect(message(page)).to_have_text("Queued Run 1 of job.")
    expect(page.locator("[name=taskId]:checked")).to_have_value("f05")
    redraw_until(link(job, "Log").is_visible)
    expect(job.locator(".status")).to_have_text("Running")
    link(job, "Log").click()
    expect(page.locator("#log")).to_have_text("Begun")
    page.goto("task?id=job")
    press(page, "Stop")
    expect(message(page)).to_have_text("Runs asked to stop: 1.")

    page.goto("tasks")
    expect(job.locator(".status")).to_have_text("Stopping")
    page.get_by_role("checkbox", name="f03").check()
    link(job, "Log").focus()
    gate.touch()
    redraw_until(button(job, "Run").is_visible)
    expect(page.locator("[name=taskId]:checked")).to_have_value("f03")
    expect(link(job, "Log")).to_be_focused()
    expect(paused).to_be_hidden()

    site.ql3("task", "archive", "f03")
    redraw_until(paused.is_visible)
    page.get_by_role("checkbox", name="f03").uncheck()
    redraw_until(paused.is_hidden)
    expect(page.locator("#row-f03")).to_have_count(0)

    fill(page, text="FALSE")
    page.keyboard.press("Enter")
    expect(names).to_have_count(11)
    expect(page.get_by_text("Archived Tasks that match: 1.")).to_be_visible()

    site.ql3("task", "run", "--label", "bad")
    page.goto("")
    redraw_until(page.get_by_text("that are not listed: 1.").is_visible)
    link(page, "All failing Tasks").click()
    expect(names).to_have_count(11)
