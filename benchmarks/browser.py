"""An HTTP client for a daemon's panel, API and Open API."""

import http.client
import json
import re
import time
from http import HTTPStatus
from urllib.parse import urlencode, urlsplit

_FORM = "application/x-www-form-urlencoded"
_SCOPES = ("envs", "crons", "logs", "subscriptions")


class Browser:
    """One connection that holds a token, an app's token and a sign-in."""

    def __init__(self, deployment):
        link = urlsplit(deployment.sign_in_link())
        self._connection = http.client.HTTPConnection(link.netloc)
        self._cookies = []
        self._token = deployment.owner_token()
        self._sign_in(link)
        # The request for the app's token is sent without one.
        self._app_token = ""
        self._app_token = self._add_app(f"pages-{time.time_ns()}")

    def fetch(self, path):
        """Return the body of a page."""
        return self._request("GET", path)

    def send(self, method, path, body=None):
        """Send a JSON request, and return the decoded answer."""
        content = None if body is None else json.dumps(body).encode()
        return json.loads(self._request(method, path, content=content))

    def close(self):
        """Close the connection. A later request opens another."""
        self._connection.close()

    def _sign_in(self, link):
        self._send_form("/login", link.query, status=HTTPStatus.SEE_OTHER)

    def _add_app(self, name):
        """Add an app in the panel, since a cluster has no console, and return its token."""
        fields = urlencode({"name": name, "scopes": _SCOPES}, doseq=True)
        page = self._send_form("/settings/apps", fields)
        _, client_id, secret = re.findall(r'value="([^"]+)" data-select', page)
        query = urlencode({"client_id": client_id, "client_secret": secret})
        return self.send("GET", f"/open/auth/token?{query}")["data"]["token"]

    def _send_form(self, path, fields, status=HTTPStatus.OK):
        """Send the form of a page, and return the answer's text."""
        csrf = re.search(r'name="csrf" value="([^"]+)"', self.fetch(path).decode()).group(1)
        form = f"{fields}&csrf={csrf}"
        return self._request("POST", path, content=form, media_type=_FORM, status=status).decode()

    def _request(
        self, method, path, *, content=None, media_type="application/json", status=HTTPStatus.OK
    ):
        token = self._app_token if path.startswith("/open/") else self._token
        headers = {
            "Authorization": f"Bearer {token}",
            "Cookie": "; ".join(self._cookies),
            "Content-Type": media_type,
        }
        self._connection.request(method, path, content, headers)
        response = self._connection.getresponse()
        body = response.read()
        if response.status != status:
            raise RuntimeError(f"{path} answered {response.status}: {body[:500]}")
        for header in response.headers.get_all("set-cookie", []):
            cookie, _, _ = header.partition(";")
            self._cookies.append(cookie)
        return body
