"""Adopting a crontab or a QingLong backup in the browser."""

import random

from playwright.sync_api import expect
from support.browser import button, field, fill, message, press, row
from support.qinglong import build, export

CRONTAB = """MAILTO=me@example.org
API_TOKEN=hunter2
0 3 1 1 * /opt/backup.sh
@yearly date +%F
61 * * * * /opt/late.sh
0 7 1 * 0-6 /opt/monthly.sh
"""


def triggers_enabled(site):
    tasks = site.json("task", "list")
    return [trigger["enabled"] for task in tasks for trigger in task["triggers"]]


def test_a_pasted_crontab_is_checked_adopted_and_switched(any_panel):
    panel, site = any_panel, any_panel.site
    page = panel.enter()
    page.goto("settings/import")
    page.get_by_label("A pasted crontab").check()
    fill(page, crontab=CRONTAB)
    panel.expect_refusal(400)
    press(page, "Check")
    expect(message(page)).to_contain_text("time zone")
    fill(page, timezone="Europe/Berlin")
    press(page, "Check")
    expect(row(page, "Line 5")).to_contain_text("61 * * * * /opt/late.sh")
    expect(row(page, "Line 6")).to_contain_text("under busybox")
    assert "hunter2" not in page.locator("#report").inner_html()

    # Another reading needs another check.
    row(page, "Line 6").get_by_label("Accept").check()
    field(page, "dialect").select_option("debian")
    expect(button(page, "Adopt, switched off")).to_have_count(0)
    press(page, "Check")
    expect(row(page, "Line 6")).not_to_contain_text("under busybox")
    row(page, "Line 4").get_by_label("Accept").check()
    if field(page, "node").count():
        panel.expect_refusal(400)
        press(page, "Adopt, switched off")
        expect(message(page)).to_contain_text("any node could run them")
        fill(page, node="alpha")
    assert triggers_enabled(site) == []
    for name, answer, enabled in (
        ("Adopt, switched off", "Adopted, with", False),
        ("Activate", "3 Tasks are switched on", True),
        ("Deactivate", "3 Tasks are switched off", False),
    ):
        press(page, name)
        expect(page.locator("#report [role=status]")).to_contain_text(answer)
        assert triggers_enabled(site) == [enabled] * 3


def test_qinglongs_exports_are_adopted_merged_and_run(panel, page, site):
    def exported(name, crons, log_size):
        files = {
            "scripts/a.sh": f'echo {name} "$WORD" "${{#CK}}"',
            "scripts/b.sh": name,
            "scripts/c.sh": "the same",
            "config/config.sh": f"export WORD={name}",
            "log/a/1.log": "",
        }
        envs = [{"name": "CK", "value": "cookie"}]
        data = build(site.folder / name / "data", crons, files, Envs=envs)
        (data / "log/a/1.log").write_bytes(random.Random(0).randbytes(log_size))
        return export(data, "config", "scripts", "log")

    first = exported("first", [{}, {}], log_size=9 << 20)
    final = exported("final", [{"name": "renamed"}], log_size=0)
    status = page.locator("#report [role=status]")
    scripts = site.root / "scripts"
    page.goto("settings/import")
    field(page, "file").set_input_files(first)
    press(page, "Check")
    expect(row(page, "#1")).to_contain_text("task a.sh")
    expect(page.locator("#report")).to_contain_text("in the time zone Asia/Shanghai")
    first.unlink()  # So the browser cannot send it again.
    press(page, "Adopt, switched off")
    expect(status).to_contain_text("Adopted, with")
    (scripts / "a.sh").write_text("mine")
    (scripts / "b.sh").write_text("mine")
    (scripts / "c.sh").unlink()

    # At the same path the page does not notice another file, so the old buttons stay.
    field(page, "file").set_input_files(final.rename(first))
    panel.expect_refusal(409)
    press(page, "Activate")
    expect(page.locator("#report [role=alert]")).to_contain_text("not what was checked")
    assert triggers_enabled(site) == [False, False]
    expect(row(page, "b.sh")).to_contain_text("changed both here and in the source")
    expect(row(page, "legacy-cron:2")).to_contain_text("no longer in the source")
    page.get_by_label("Accept all files that differ").check()
    row(page, "c.sh").get_by_label("Accept").check()
    row(page, "legacy-cron:2").get_by_label("Accept").check()
    press(page, "Adopt the changes")
    expect(status).to_contain_text("The changes are taken over.")
    expect(row(page, "legacy-cron:2").locator(".chip")).to_have_text("removed")
    press(page, "Activate")

    assert [task["name"] for task in site.json("task", "list")] == ["renamed"]
    assert triggers_enabled(site) == [True]
    assert (scripts / "c.sh").read_text() == "the same"
    assert site.ql3("task", "run", "legacy-cron:1", "--wait").stdout == "final final 6\n"
