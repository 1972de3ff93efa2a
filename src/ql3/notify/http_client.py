"""Requests to an address that a user gave, bounded in time and in the size of the reply."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import NamedTuple

import requests

TIMEOUT = 20.0
"""In seconds, for a whole request: the name's look-up, the connection and the reply."""
_MAX_REPLY_SIZE = 16 << 10


class Reply(NamedTuple):
    """What a server answered."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    """Only its beginning, if it is long."""


class _Session(requests.Session):
    """A session that takes a redirect for a reply like any other."""

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Find none. Even with `allow_redirects` off, requests would read such a reply whole."""


class Client:
    """Keeps its connection from one request to the next, and follows no redirect."""

    def __init__(
        self,
        *,
        proxy: str | None = None,
        timeout: float | None = None,
        max_reply_size: int = _MAX_REPLY_SIZE,
    ) -> None:
        self._max_reply_size = max_reply_size
        self._timeout = timeout or TIMEOUT
        # Given with each request, since the environment's proxies would beat the session's.
        self._proxies = {"http": proxy, "https": proxy} if proxy else {}
        self._session = _Session()
        self._session.headers.update({"User-Agent": "ql3", "Accept-Encoding": "identity"})

    def request(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, body: bytes = b""
    ) -> Reply:
        """Return the reply. An error that this raises may quote the URL, so never show one."""
        reply: Future[Reply] = Future()

        def exchange() -> None:
            try:
                reply.set_result(self._exchange(method, url, headers, body))
            except Exception as error:
                reply.set_exception(error)

        # A socket's timeout limits only each single wait. A thread can be left behind.
        threading.Thread(target=exchange, daemon=True).start()
        return reply.result(self._timeout)

    def _exchange(
        self, method: str, url: str, headers: Mapping[str, str] | None, body: bytes
    ) -> Reply:
        with self._session.request(
            method,
            url,
            headers=headers,
            data=body,
            timeout=self._timeout,
            stream=True,
            proxies=dict(self._proxies),
        ) as response:
            # A reply that is read to its end leaves the connection fit for the next request.
            beginning = response.raw.read(self._max_reply_size)
            return Reply(status=response.status_code, headers=response.headers, body=beginning)

    def close(self) -> None:
        """Close the connection."""
        self._session.close()
