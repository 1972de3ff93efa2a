"""A daemon with its port open, and ways to call it."""

import re
from contextlib import closing, suppress
from pathlib import Path

import httpx

from ql3.client.local import LocalClient
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.operations.access import accounts, credentials
from support.puts import new_id


class Served:
    def __init__(self, site, *arguments):
        self.site = site
        self.daemon = site.serve(*arguments)
        self.url = re.search(r"ready: .* at (http\S+)", self.daemon.log.read_text())[1]
        self._clients = []

    def console(self, operation, **fields):
        """As the owner, without the cost of starting a command."""
        with closing(LocalClient(Deployment(Settings(root=str(self.site.root))))) as client:
            return client.service.call(None, operation, operation.request_type(**fields))

    def token(self, role="owner", **fields):
        return self.console(
            credentials.add_token, **{"name": new_id(), "role": role} | fields
        ).token

    def client(self, token=None, address="127.0.0.1", verify=False):
        """`address` is the loopback address that it calls from. Failed tries are counted by it."""
        transport = httpx.HTTPTransport(local_address=address, verify=verify)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._clients.append(
            httpx.Client(base_url=self.url, headers=headers, transport=transport, timeout=60)
        )
        return self._clients[-1]

    def link(self):
        return self.console(accounts.issue_link).url

    def signed_in(self):
        browser = self.client()
        assert use_link(browser, self.link()).status_code == 303
        return browser

    def panels(self):
        """The ids of the daemon's panel processes."""
        found = []
        for pid in (
            Path(f"/proc/{self.daemon.pid}/task/{self.daemon.pid}/children").read_text().split()
        ):
            with suppress(OSError):
                found += [int(pid)] * (b"ql3.web" in Path(f"/proc/{pid}/cmdline").read_bytes())
        return found

    def close(self):
        for client in self._clients:
            client.close()


def csrf(browser, path="/login", **options):
    return re.search(r'name="csrf" value="(\w+)"', browser.get(path, **options).text)[1]


def use_link(browser, link):
    return browser.post("/login", data={"csrf": csrf(browser), "link": link.partition("link=")[2]})


def refusal(response):
    return response.status_code, response.json().get("code")
