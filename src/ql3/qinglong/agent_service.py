"""What the agent does: it answers the QLAPI calls of one job."""

import os
import signal
import socket
import sys
from contextlib import closing
from typing import Any

import msgspec

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.access.credentials import JOB_PREFIX
from ql3.model.errors import Ql3Error
from ql3.model.json_text import to_json
from ql3.operations.service import AuthenticatedCaller, Service
from ql3.qinglong.call_server import CallServer
from ql3.qinglong.masked_calls import MaskedCalls
from ql3.store.connect import connect

_STALLED_AFTER_SECONDS = 120


def serve(
    listener: socket.socket, deployment: Deployment, project_id: str, job: AuthenticatedCaller
) -> None:
    """Answer calls, one for each connection, until none has come for a while."""
    calls = MaskedCalls(project_id, job)
    with closing(CallServer(listener, job.secret)) as server:
        for connection, line in server.requests():
            # The alarm ends an agent that hangs. That fails one call, and frees its caller.
            signal.alarm(_STALLED_AFTER_SECONDS)
            server.answer(connection, to_json(_answer(line, deployment, calls)))
            signal.alarm(0)


def _answer(line: bytes, deployment: Deployment, calls: MaskedCalls) -> dict[str, Any]:
    """Answer a line of JSON that holds a method's name and its argument."""
    try:
        name, argument = msgspec.json.decode(line, type=tuple[str, Any])
        with closing(connect(deployment)) as db:
            return calls.answer(Service(db, deployment), name, argument)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return {
            "code": 400,
            "message": "the argument must be plain JSON in UTF-8, of at most 16 MiB",
        }
    except Ql3Error as error:
        return {"code": 500, "message": str(error)}


def main(project_id: str, attempt: str) -> None:
    """Serve the socket on standard input for an Attempt, which is given as `RUN.NUMBER`."""
    job = AuthenticatedCaller(
        credential_id=JOB_PREFIX + attempt, secret=os.environ["QL3_KEY"].encode()
    )
    listener = socket.socket(fileno=sys.stdin.fileno())
    serve(listener, Deployment(Settings.inherited()), project_id, job)
