"""What the panel says of trouble: Outages, stranded followers, and Attempts that did not work."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect
from support.browser import PHONE, link, press, row


def test_a_stranded_follower_is_explained_by_name_and_fits_a_phone(panel, site):
    site.ql3("task", "add", "hourly", "--every", "1h", "--", "true")
    later = (datetime.now(UTC) + timedelta(hours=3)).isoformat(timespec="seconds")
    site.ql3("blackout", "add", "window", "--from", later, "--lasting", "2h")
    site.ql3("task", "add", "up", "--name", "Fetch", "--", "true")
    site.ql3("task", "add", "down", "--after", "up", "--", "true")
    site.ql3("task", "archive", "up")
    page = panel.enter(viewport=PHONE)
    sentence = page.locator(".trouble .grow")
    expect(sentence).to_contain_text("it depends on Fetch, which is archived")
    assert sentence.bounding_box()["width"] > PHONE["width"] * 0.7
    legend = page.locator(".legend span").all()
    assert len(legend) > 1
    assert len({entry.bounding_box()["height"] for entry in legend}) == 1

    page.goto("task?id=down")
    expect(page.get_by_role("alert")).to_contain_text("it depends on Fetch")
    expect(page.get_by_text("None yet.", exact=True)).to_be_visible()


def test_a_run_shows_why_its_attempt_failed_and_that_no_job_started(page, site):
    retries = ("--retries", "1", "--retry-delay", "1h")
    site.ql3("task", "add", "job", "--cwd", "scripts:/gone", *retries, "--", "true")
    site.ql3("task", "run", "job")
    page.goto("runs/1")
    expect(page.locator("#run-head .banner")).to_contain_text("gone")

    site.ql3("task", "add", "nowhere", "--node", "gpu", "--", "true")
    site.ql3("task", "run", "nowhere")
    page.goto("runs/2")
    press(page, "Stop")
    expect(page.locator("#log.ended")).to_have_attribute("data-empty", "No job was started.")


def test_outages_are_listed_with_their_cause(page, site):
    link(page, "Settings").click()
    link(page, "Outages").click()
    expect(row(page, "No Outage is recorded.")).to_be_visible()

    with closing(sqlite3.connect(site.root / "ql3.sqlite", timeout=30)) as db, db:
        db.execute(
            """
            INSERT INTO outages (node, began_ms, ended_ms, cause, error, start_known)
            VALUES ('local', 0, 60000, 'disk_full', NULL, TRUE)
            """
        )
    page.reload()
    expect(row(page, "the disk was full")).to_contain_text("1970-01-01 01:01:00 CET")
