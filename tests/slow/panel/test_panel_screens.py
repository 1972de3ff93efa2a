"""What holds for every screen: escaping, phones, languages, themes and sub-paths."""

import re
import socket
from urllib.parse import quote

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, button, field, fill, link, press

MARKUP = "<img src=x onerror=alert(1)>\"'<b>&amp;"
FILE = f"{MARKUP}.sh"
ID = quote(MARKUP, safe="")
NAMELESS = re.compile(r"- (?:button|link|textbox|combobox|checkbox)(?::.*)?$", re.MULTILINE)
CHANNEL = "a-channel-with-a-long-name" * 3
SCREENS_WITH_MARKUP = [
    "",
    "tasks",
    f"task?id={ID}",
    f"task/revisions?id={ID}",
    f"task/calendar?id={ID}&day=2026-07-01&from=2026-07-01",
    f"task/edit?id={ID}",
    "task/chain?id=merge",
    "runs",
    "runs/1",
    f"runs?text={ID}2&state=lost&since=1d",
    f"logs?q={ID}",
    f"runs/1?at=0&q={ID}",
    "variables",
    "scripts",
    f"scripts?file={quote(FILE)}",
    "scripts/subscriptions",
    "scripts/subscription?id=a_b",
    "settings/apps",
    "settings/audit",
    "settings/channels",
    f"settings/channels?name={CHANNEL}",
]
SCREENS_WITHOUT_MARKUP = [
    "tasks/new",
    "account",
    "scripts/packages",
    "settings/people",
    "settings/tokens",
    "settings/backup",
]


@pytest.fixture
def hostile_panel(panel, site):
    """A panel with markup, and words too long for a line, wherever users' text can go."""
    long = MARKUP + "W" * 60
    options = ["--cron", "0 0 1 7 *", "--tz", "UTC"]
    options += ["--name", long, "--description", long]
    options += ["--env", f"TEXT=</textarea>{long}", "--label", f"team={long}"]
    site.ql3("task", "add", MARKUP, *options, "--", 'echo "$TEXT"; exit 1')
    site.ql3("task", "add", "side", "--after-failure", MARKUP, "--", "true")
    site.ql3("task", "add", "merge", "--after-all", f"side,{MARKUP}", "--", "true")
    site.ql3("task", "run", MARKUP, "--wait", code=1)
    site.ql3("task", "edit", MARKUP, "--no-repin", "--", f"true # {long}")
    site.ql3("var", "set", "A_VERY_LONG_NAME" * 4, "--note", long, stdin="secret")
    site.ql3("user", "add", "someone-with-a-long-name" * 2, "--role", "viewer")
    url = f"/nowhere/{'W' * 60}/a/b"
    site.ql3("subscription", "add", url, "--name", long, "--whitelist", "<img src=", "--no-pull")
    site.ql3("app", "add", long, "--scope", "envs", "--scope", "crons")
    site.ql3(
        "notify",
        "add",
        "json://127.0.0.1:9",
        "--name",
        CHANNEL,
        "--label",
        f"other=</textarea>{long}",
    )
    (site.root / "scripts" / FILE).write_text(f"</textarea>{long}")
    return panel


@pytest.mark.parametrize(("locale", "heading"), [("en-GB", "Tasks"), ("zh-CN", "任务")])
def test_every_screen_keeps_markup_as_text_fits_a_phone_and_names_its_controls(
    hostile_panel, locale, heading
):
    page = hostile_panel.enter(viewport=PHONE, has_touch=True, locale=locale)
    showing_markup = []
    for screen in SCREENS_WITH_MARKUP + SCREENS_WITHOUT_MARKUP:
        page.goto(screen)
        if screen == "runs/1":
            expect(page.locator("#log")).to_contain_text(f"</textarea>{MARKUP}")
        assert page.locator("img[src=x], [onerror]").count() == 0, screen
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], screen
        assert NAMELESS.findall(page.locator("body").aria_snapshot()) == [], screen
        if MARKUP in page.locator("main").inner_text():
            showing_markup.append(screen)
    assert showing_markup == SCREENS_WITH_MARKUP
    hostile_panel.expect_refusal(404)
    page.goto(f"task?id={ID}2")
    expect(page.get_by_role("alert")).to_contain_text("<img")
    link(page.locator("nav.main"), heading).tap()
    expect(page.locator("h1")).to_have_text(heading)


def test_language_and_theme_follow_the_browser_until_they_are_chosen(panel):
    page = panel.enter(locale="zh-CN", color_scheme="dark", timezone_id="Asia/Shanghai")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 24)")
    link(page, "新建任务").click()
    fill(page, cron="0 24 * * *")
    expect(page.locator("#preview")).to_contain_text("小时字段：24 超出范围")
    fill(page, cron="0 9 * * MON-FRI")
    expect(page.locator("#preview")).to_contain_text("周一至周五 09:00")
    expect(field(page, "timezone")).to_have_value("Asia/Shanghai")
    press(page, "English")
    press(page, "Light")
    expect(page.locator("h1")).to_have_text("New Task")
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 247)")


def test_times_follow_the_browser_into_another_zone(panel, page):
    moved = panel.window(storage_state=page.context.storage_state(), timezone_id="America/Lima")
    moved.goto("tasks", wait_until="commit")
    expect(moved.locator("footer")).to_contain_text("Times are in America/Lima")


def test_a_browser_without_newer_css_gets_light_colours_and_the_batch_buttons(page, site):
    site.ql3("task", "add", "job", "--", "true")
    older = re.sub(
        r"(light-dark|color-mix|:has)\(",
        r"\1-unknown(",
        page.request.get("static/any/panel.css").text(),
    )
    page.route("**/panel.css", lambda route: route.fulfill(body=older, content_type="text/css"))
    page.emulate_media(color_scheme="dark")
    page.goto("tasks")
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 247)")
    expect(link(page, "New Task")).to_have_css("color", "rgb(255, 255, 255)")
    expect(button(page, "Run now")).to_be_visible()


def test_the_panel_stays_within_the_sub_path_of_its_public_url(unserved):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    address = f"{host}:{port}"
    panel = unserved.serve("--listen", address, "--public-url", f"http://{address}/cron/")
    page = panel.enter()
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    link(page, "New Task").click()
    fill(page, taskId="job", command="echo below", cron="0 0 1 7 *")
    expect(page.locator("#preview li")).to_have_count(5)
    press(page, "Create Task")
    press(page, "Run now")
    expect(page.locator("#log")).to_have_text("below")
    for screen in (
        "",
        "tasks",
        "task?id=job",
        "runs/1",
        "variables",
        "scripts",
        "settings/tokens",
        "account",
    ):
        page.goto(screen)
        urls += page.evaluate(
            "[...document.links].map(a => a.href).concat([...document.forms].map(f => f.action))"
        )
    press(page, "Sign out")
    allowed = (f"http://{address}/cron/", "otpauth:")
    assert [url for url in urls if not url.startswith(allowed)] == []
    assert {cookie["path"] for cookie in page.context.cookies()} == {"/cron"}
