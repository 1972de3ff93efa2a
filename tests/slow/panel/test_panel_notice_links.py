"""The link in a notice leads to its page, from a browser that is signed out."""

import re
import socket

from playwright.sync_api import expect
from support.browser import fill, press, sign_in
from support.inbox import inbox_fixture  # noqa: F401
from support.site import until


def test_a_link_leads_through_the_sign_in_to_its_run_in_its_project(inbox, unserved, site):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    address = f"{host}:{port}"
    panel = unserved.serve("--listen", address, "--public-url", f"http://{address}/cron/")
    site.ql3("project", "add", "billing")
    billing = ("--project", "billing")
    site.ql3(*billing, "notify", "add", inbox.url)
    site.ql3(*billing, "task", "add", "job", "--", "echo out of paper; exit 3")
    site.ql3(*billing, "task", "run", "job")
    owner = panel.enter()
    owner.goto("account")
    fill(owner, password="correct horse")
    press(owner, "Set password")

    (message,) = until(lambda: inbox.messages)
    assert message["title"].endswith("/billing]")
    assert "Next step: ql3 --project billing run logs 1\n" in message["message"]
    phone = panel.window()
    phone.goto(re.search(r"http\S+", message["message"])[0])
    sign_in(phone, "owner", "correct horse")
    expect(phone).to_have_url(f"http://{address}/cron/runs/1")
    expect(phone.locator("#log")).to_have_text("out of paper")

    # The owner's window is in the default Project, which has no such Task.
    owner.goto("gaps?project=billing&id=job&since=2020-01-01T00:00:00%2B08:00")
    expect(owner.locator("html")).to_have_attribute("data-project", "billing")
    owner.goto("runs?project=billing&state=failed&state=lost")
    expect(owner).to_have_url(f"http://{address}/cron/runs?state=failed&state=lost")
    panel.expect_refusal(403)
    owner.goto("task?project=other&id=job")
    expect(owner.locator("main")).to_contain_text("You have no role in the Project other")
