"""Adopting a crontab in the browser."""

from playwright.sync_api import expect
from support.browser import button, field, fill, row
from support.qinglong import build, export

CRONTAB = b"""MAILTO=me@example.org
API_TOKEN=hunter2
0 3 1 1 * /opt/backup.sh
@yearly date +%F
61 * * * * /opt/late.sh
"""


def test_an_uploaded_crontab_is_checked_adopted_and_switched(panel, page, site):
    def triggers_enabled():
        tasks = site.json("task", "list")
        return [trigger["enabled"] for task in tasks for trigger in task["triggers"]]

    page.goto("settings/import")
    field(page, "kind").select_option("crontab")
    field(page, "file").set_input_files(
        {"name": "my.cron", "mimeType": "text/plain", "buffer": CRONTAB}
    )
    panel.expect_refusal(400)
    button(page, "Check").click()
    expect(page.get_by_role("alert")).to_contain_text("time zone")
    fill(page, timezone="Europe/Berlin")
    button(page, "Check").click()
    expect(row(page, "late-").locator(".dim").first).to_have_text("#5")
    assert "hunter2" not in page.content()
    assert triggers_enabled() == []
    row(page, "date-").get_by_label("Accept").check()
    for name, answer, enabled in (
        ("Adopt, switched off", "Adopted, with", False),
        ("Activate", "2 Tasks are switched on", True),
        ("Deactivate", "2 Tasks are switched off", False),
    ):
        button(page, name).click()
        expect(page.locator("#report [role=status]")).to_contain_text(answer)
        assert triggers_enabled() == [enabled, enabled]


def test_the_dialect_settles_a_row_that_crons_read_differently(panel, page, site):
    page.goto("settings/import")
    field(page, "kind").select_option("crontab")
    fill(page, timezone="UTC")
    field(page, "file").set_input_files(
        {"name": "root", "mimeType": "text/plain", "buffer": b"0 7 1 * 0-6 /opt/monthly.sh\n"}
    )
    button(page, "Check").click()
    expect(row(page, "monthly-")).to_contain_text("under busybox")
    field(page, "dialect").select_option("busybox")
    button(page, "Adopt, switched off").click()
    expect(page.locator("#report [role=status]")).to_contain_text("Adopted, with")
    (task,) = site.json("task", "list")
    assert "0 7 1 * *" in site.ql3("task", "show", task["taskId"]).stdout


def test_a_later_backup_is_merged_and_its_conflict_is_settled(panel, page, site):
    def check(name, crons, text):
        data = build(site.folder / name / "data", crons, {"scripts/a.sh": text})
        field(page, "file").set_input_files(export(data, "scripts"))
        button(page, "Check").click()

    status = page.locator("#report [role=status]")
    script = site.root / "scripts/a.sh"
    page.goto("settings/import")
    check("first", [{}, {}], "first")
    button(page, "Adopt, switched off").click()
    expect(status).to_contain_text("Adopted, with")
    script.write_text("mine")

    check("final", [{"name": "renamed"}], "final")
    expect(row(page, "a.sh")).to_contain_text("changed both here and in the source")
    expect(row(page, "legacy-cron:2")).to_contain_text("no longer in the source")
    row(page, "a.sh").get_by_label("Accept").check()
    button(page, "Adopt the changes").click()
    expect(status).to_contain_text("The changes are taken over.")
    assert script.read_text() == "final"
    assert site.json("task", "list")[0]["name"] == "renamed"
