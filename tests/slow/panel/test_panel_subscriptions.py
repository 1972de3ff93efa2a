"""Subscriptions, packages and apps in the browser."""

import re

from playwright.sync_api import expect
from support.browser import PHONE, button, field, fill, link, message, press, row, settle
from support.repositories import Repository


def log_in_chinese(page):
    """Return the log of the Run that the page shows, as a Chinese browser gets it."""
    address = page.url.partition("?")[0] + "/log"
    return page.request.get(address, headers={"Accept-Language": "zh-CN"}).json()["text"]


def test_a_pasted_line_becomes_a_subscription_and_a_failed_run_offers_its_package(panel, site):
    source = site.folder / "demo/jobs"
    commit = Repository(source).commit(
        {"sign.py": "# cron: 1 2 3 4 *\nimport absent_one", "old.py": ""}
    )
    site.ql3("var", "set", "PIP_NO_INDEX", stdin="1")  # The install must ask no registry.
    page = panel.enter(viewport=PHONE)
    page.goto("scripts/subscription")
    fill(page, pasted=f'ql repo {source}-mistyped "(" "older"')
    press(page, "Fill in")
    fill(page, pasted=f'ql repo {source} "(" "old"')
    field(page, "pasted").press("Enter")
    settle(page)
    expect(field(page, "blacklist")).to_have_value("old")
    panel.expect_refusal(400)
    fill(page, variables="SIGN_*")
    press(page, "Subscribe and pull")
    expect(message(page)).to_contain_text("Whitelist is not a regular expression")
    fill(page, whitelist="")
    press(page, "Subscribe and pull")
    expect(page.locator("#log")).to_contain_text("Added demo_jobs/sign.py")
    assert "已添加 demo_jobs/sign.py（sign.py），定时规则为 1 2 3 4 *" in log_in_chinese(page)
    site.ql3("user", "add", "vera", "--role", "viewer")
    viewer = panel.enter(re.search(r"http\S+", site.ql3("login", "vera").stdout).group())
    viewer.goto(page.url)
    assert "已添加 demo_jobs/sign.py" in log_in_chinese(viewer)
    assert site.json("task", "show", "demo_jobs/sign.py")["options"]["variables"] == ["SIGN_*"]

    run_id = site.json("task", "run", "demo_jobs/sign.py")["runId"]
    page.goto(f"runs/{run_id}")
    expect(page.locator("#run-facts")).to_contain_text(commit)
    press(page, "Install absent_one")
    expect(page.locator("#log")).to_contain_text("could not install absent_one")
    assert "ql: 无法安装 absent_one；请检查名称，或在“依赖”中设置" in log_in_chinese(page)
    page.goto("scripts/packages")
    expect(button(row(page, "absent_one"), "Try again")).to_be_visible()

    link(page, "Subscriptions").click()
    schedule = site.json("subscription", "show", "demo_jobs")["task"]["triggers"][0]["spec"]
    link(page, "Edit").click()
    fill(page, variables="OTHER_*")
    press(page, "Save")
    assert site.json("task", "show", "demo_jobs/sign.py")["options"]["variables"] == ["OTHER_*"]
    assert site.json("subscription", "show", "demo_jobs")["task"]["triggers"][0]["spec"] == schedule
    press(page, "Delete with its Tasks")
    assert [task["taskId"] for task in site.json("task", "list")] == ["packages:pip"]


def test_an_app_made_in_the_panel_gets_a_token_until_it_is_revoked(page, site):
    page.goto("settings/apps")
    fill(page, name="bot", variables="CK")
    press(page, "Create")
    (app,) = site.json("app", "list")
    query = {
        "client_id": app["credentialId"],
        "client_secret": page.get_by_label("Client Secret").input_value(),
    }
    assert (app["scopes"], app["variables"]) == ("envs", "CK")
    assert page.request.get("open/auth/token", params=query).json()["code"] == 200
    press(page, "Revoke")
    assert page.request.get("open/auth/token", params=query).json()["code"] == 400
