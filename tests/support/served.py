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
    """Starts a site's daemon, and makes credentials and HTTP clients for it."""

    def __init__(self, site, *arguments):
        self.site = site
        self.daemon = site.serve(*arguments)
        self.url = re.search(r"ready: .* at (http\S+)", self.daemon.log.read_text()).group(1)
        self._clients = []

    def console(self, operation, **fields):
        """Call an operation as the owner, without the cost of starting a command."""
        with closing(LocalClient(Deployment(Settings(root=str(self.site.root))))) as client:
            return client.service.call(None, operation, operation.request_type(**fields))

    def token(self, role="owner", **fields):
        """Issue an API token, by default under a name of its own."""
        fields.setdefault("name", new_id())
        return self.console(credentials.add_token, role=role, **fields).token

    def client(self, token=None, address="127.0.0.1", verify=False):
        """Return an HTTP client that calls from `address`, by which failed tries are counted."""
        transport = httpx.HTTPTransport(local_address=address, verify=verify)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(base_url=self.url, headers=headers, transport=transport, timeout=60)
        self._clients.append(client)
        return client

    def link(self):
        """Issue a sign-in link for the owner."""
        return self.console(accounts.issue_link).url

    def signed_in(self):
        """Return an HTTP client that holds a session of the owner."""
        browser = self.client()
        assert use_link(browser, self.link()).status_code == 303
        return browser

    def panels(self):
        """Return the ids of the daemon's panel processes."""
        children = Path(f"/proc/{self.daemon.pid}/task/{self.daemon.pid}/children").read_text()
        pids = []
        for pid in children.split():
            with suppress(OSError):  # The child may have ended meanwhile.
                if b"ql3.web" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    pids.append(int(pid))
        return pids

    def close(self):
        """Close the HTTP clients. The site stops the daemon."""
        for client in self._clients:
            client.close()


def csrf(browser, path="/login", **options):
    """Return the CSRF token of a page's forms."""
    return re.search(r'name="csrf" value="(\w+)"', browser.get(path, **options).text).group(1)


def use_link(browser, link):
    """Sign in by a link, and return the response."""
    return browser.post("/login", data={"csrf": csrf(browser), "link": token_of(link)})


def token_of(link):
    """Return the token inside a sign-in link."""
    _, _, token = link.partition("link=")
    return token


def refusal(response):
    """Return the status of a response, and the code in its body."""
    return response.status_code, response.json().get("code")
