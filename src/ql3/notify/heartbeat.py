"""The daemon's short-lived child, which requests `heartbeat_url` once.

If that fails it prints why, in words that hold nothing of the URL or of the reply.
"""

import os
import sys
from http import HTTPStatus

from ql3.model.messages import Message
from ql3.notify import answers
from ql3.notify.http_client import Client, Reply

_UNKNOWN_CHECK = Message("The monitor knows no active check with that URL. Check heartbeat_url.")
_TOO_OFTEN = Message("The monitor ignores requests that come this often. Raise heartbeat_every.")
_NOT_ALLOWED = Message("The monitor, or a proxy before it, denies access. Check heartbeat_url.")

_REASON_OF_STATUS = {401: _NOT_ALLOWED, 403: _NOT_ALLOWED, 404: _UNKNOWN_CHECK, 429: _TOO_OFTEN}
_REASON_OF_BODY = {b"OK (not found)": _UNKNOWN_CHECK, b"OK (rate limited)": _TOO_OFTEN}
"""healthchecks.io answers these with 200."""


def failure_of(url: str) -> str | None:
    """Request a URL, and return why the monitor did not take that, if it did not."""
    try:
        return _refusal(Client().request("GET", url))
    except Exception as error:
        return answers.of_error(error).reason


def _refusal(reply: Reply) -> str | None:
    if reply.status >= HTTPStatus.BAD_REQUEST:
        other = Message("The monitor answered HTTP {status}.", status=reply.status)
        return _REASON_OF_STATUS.get(reply.status, other)
    if reply.status >= HTTPStatus.MULTIPLE_CHOICES:
        # It may lead to a page for signing in, whose 200 would pass for a success.
        return Message("The monitor redirects. Give heartbeat_url the final address.")
    return _REASON_OF_BODY.get(reply.body.strip())


def main() -> None:
    """Make the request, and exit with 1 if it failed."""
    if failure := failure_of(os.environ["QL3_HEARTBEAT_URL"]):
        sys.stdout.write(failure)
        sys.exit(1)


if __name__ == "__main__":
    main()
