"""What a user who comes from QingLong does in the browser."""

import shutil

from playwright.sync_api import expect
from support.browser import PHONE, button, field, fill, link, press, row
from support.qinglong import build


def test_the_editor_makes_a_task_that_calls_task(panel, page, site):
    (site.root / "scripts" / "x.py").write_text("import os; print(len(os.environ['CK']))")
    site.ql3("var", "set", "CK", "--shared", stdin="12345")
    page.goto("tasks/new")
    fill(page, taskId="mine", command="task x.py")
    press(page, "Create Task")
    expect(page.locator("h1")).to_contain_text("mine")
    assert site.ql3("task", "run", "mine", "--wait").stdout == "5\n"


def test_a_qinglong_user_moves_in_and_works_from_a_phone_by_names_and_in_chinese(panel, site):
    crons = [
        {"name": "每日签到", "schedule": "5 4 1 1 *", "labels": ["日常"], "isPinned": 1},
        {"name": "论坛签到", "schedule": "5 4 1 1 *", "command": "task demo_jobs/b.py"},
        {"name": "坏定时", "schedule": "0 25 * * *"},
    ]
    data = build(
        site.folder / "data",
        crons,
        {"scripts/a.sh": 'echo "${#CK} $WORD"; exit 1', "config/config.sh": "export WORD=old"},
        Envs=[
            {"name": "CK", "value": "a", "remarks": "大号"},
            {"name": "CK", "value": "b", "remarks": "小号"},
        ],
        Subscriptions=[{"type": "public-repo", "url": str(site.folder / "demo/jobs")}],
    )
    archive = shutil.make_archive(data, "gztar", data)
    page = panel.enter(viewport=PHONE, locale="zh-CN")

    def check():
        field(page, "file").set_input_files(archive)
        button(page, "检查").click()

    page.goto("settings/import")
    check()
    expect(row(page, "坏定时")).to_contain_text(
        "小时字段：25 超出范围，请使用 0 到 23。接受后会导入此任务"
    )
    expect(row(page, "每日签到")).to_contain_text("1 月 1 日 04:05")
    button(page, "导入（暂不激活）").click()
    expect(page.locator("#report")).to_contain_text("文件：新增 2 个")
    page.goto("")
    link(page.locator(".banner", has_text="还没有激活"), "导入").click()
    check()
    button(page, "激活").click()
    expect(page.locator("#report [role=status]")).to_contain_text("已开启")

    page.goto("variables?text=小号")
    press(page, "查看并编辑")
    fill(page, value="renewed")
    press(page, "保存", page.locator("form", has=field(page, "value")))
    expect(page.locator(".rows > li")).to_contain_text(["小号"])
    expect(row(page, "大号")).to_have_count(0)
    page.goto("scripts")
    link(page, "编辑 config.sh").click()
    fill(page, text="export WORD=new")
    press(page, "保存")

    page.goto("tasks?source=subscription:demo_jobs")
    expect(page.locator(".what > a")).to_have_text(["论坛签到"])
    page.goto("tasks?only=pinned")
    expect(page.locator(".what .chip")).to_have_text(["置顶", "日常"])
    link(page, "每日签到").click()
    link(page, "编辑").click()
    expect(field(page, "labels")).to_have_value("pinned=true\n日常")
    fill(page, labels="重要\n日常")
    press(page, "保存")
    assert sorted(site.json("task", "show", "legacy-cron:1")["labels"].values()) == ["日常", "重要"]
    press(page, "立即运行")
    expect(page.locator("#log")).to_have_text("9 new")
    expect(page.locator("#run-head")).to_contain_text("“每日签到”的运行 #1 失败")
    for screen in ("", "runs", "runs?text=每日"):
        page.goto(screen)
        expect(row(page, "每日签到").first).to_be_visible()
        assert "legacy-cron" not in page.locator("main").inner_text()
    page.goto("runs?text=签到")
    expect(page.locator(".rows b")).to_have_text(["每日签到", "论坛签到"])
