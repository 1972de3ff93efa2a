"""A gap shows in the command and in the panel, and leads to the Backfill that closes it."""

import re
import shlex

from playwright.sync_api import expect
from support.site import until


def test_a_gap_is_listed_and_its_command_closes_it(page, site, tmp_path):
    mended = tmp_path / "mended"
    site.ql3("task", "add", "job", "--every", "1s", "--", f"test -e {mended}")
    until(lambda: site.json("gaps", "job"))
    site.ql3("trigger", "disable", "job")
    assert "Without a success:" in site.ql3("gaps").stdout

    page.goto("gaps?id=job")
    page.get_by_role("link", name="Backfill…").first.click()
    expect(page.locator("[name=from]")).to_have_value(re.compile(r"\d{4}-"))

    mended.touch()
    until(lambda: all(run["finishedAtMs"] for run in site.json("run", "list")))
    for gap in site.json("gaps", "job", "--only", "gap"):
        _, *arguments = shlex.split(gap["backfill"])
        site.ql3(*arguments, "--wait")
    page.goto("gaps?id=job")
    expect(page.get_by_role("heading", name="No gaps")).to_be_visible()
