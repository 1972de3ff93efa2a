"""A Task's calendar, from choosing a stretch to the Backfill that it starts."""

from playwright.sync_api import expect
from support.browser import PHONE, button, field, fill, link, press


def test_two_clicks_choose_a_stretch_that_starts_once(panel, site):
    schedule = ["--cron", "0 3 * * *", "--tz", "Europe/Berlin"]
    site.ql3("task", "add", "job", *schedule, "--param", "REGION=eu", "--", "true")
    cookies = panel.enter().context.storage_state()
    page = panel.window(storage_state=cookies, java_script_enabled=False, viewport=PHONE)
    page.goto("task/calendar?id=job&month=2025-03")

    page.locator("#day-31").click()
    page.locator("#day-29").press("Enter")
    expect(page.locator(".preview li")).to_have_text(
        ["2025-03-29 03:00:00 CET", "2025-03-30 03:00:00 CEST", "2025-03-31 03:00:00 CEST"]
    )
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    region = page.get_by_label("REGION")
    region.fill("us")
    fill(page, to="2025-03-01")
    panel.expect_refusal(400, 409)
    press(page, "See what would run")
    expect(page.locator("#backfill [role=alert]")).to_be_visible()
    expect(button(page, "Start Backfill")).to_have_count(0)
    expect(field(page, "to")).to_have_value("2025-03-01")
    expect(region).to_have_value("us")

    fill(page, to="2025-03-31")
    press(page, "See what would run")
    fill(page, to="2025-03-30")
    press(page, "Start Backfill")
    expect(page.locator("#backfill [role=alert]")).to_contain_text("You changed the stretch")
    assert site.json("backfill", "list")["items"] == []

    with page.expect_request(lambda request: request.method == "POST") as sent:
        press(page, "Start Backfill")
    form = {"content-type": "application/x-www-form-urlencoded"}
    again = page.request.post(sent.value.url, data=sent.value.post_data, headers=form)
    assert again.url == page.url.partition("#")[0]
    (backfill,) = site.json("backfill", "list")["items"]
    assert backfill["parameters"] == {"REGION": "us"}

    page.goto("task/calendar?id=job&from=2025-03-01&all=on&parameter.REGION=asia")
    expect(field(page, "all")).to_be_checked()
    expect(region).to_have_value("asia")

    site.ql3("user", "add", "vera", "--role", "viewer")
    viewer = panel.enter(site.ql3("login", "vera").stdout.split()[0])
    viewer.goto("task?id=job")
    link(viewer, "Calendar").click()
    expect(viewer.locator("[aria-current=date]")).to_be_visible()
    expect(viewer.locator("main button")).to_have_count(0)
