"""Answers one job's calls, under that job's credential. The supervisor starts it with the job's socket as its input."""

import hmac
import os
import socket
import sys
from contextlib import closing, suppress
from typing import Any

import msgspec

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.access.credentials import JOB_PREFIX
from ql3.model.errors import Ql3Error
from ql3.model.json_text import to_json
from ql3.operations.service import AuthenticatedCaller, Service
from ql3.qinglong.v2 import qlapi
from ql3.store.connect import connect

_IDLE = 10
_PATIENCE = 5
_LONGEST_CALL = 16 << 20


def serve(
    listener: socket.socket, deployment: Deployment, project_id: str, job: AuthenticatedCaller
) -> None:
    listener.settimeout(_IDLE)
    with suppress(TimeoutError):
        while True:
            with (
                listener.accept()[0] as connection,
                suppress(OSError),
                connection.makefile("rb") as incoming,
            ):
                connection.settimeout(_PATIENCE)
                # Any process on the machine can connect. Only the job has the key.
                if hmac.compare_digest(incoming.readline(256).strip(), job.secret):
                    answer = _answer(incoming.readline(_LONGEST_CALL), deployment, project_id, job)
                    connection.sendall(to_json(answer))


def _answer(
    line: bytes, deployment: Deployment, project_id: str, job: AuthenticatedCaller
) -> dict[str, Any]:
    try:
        name, argument = msgspec.json.decode(line, type=tuple[str, Any])
        with closing(connect(deployment)) as db:
            return qlapi.answer(Service(db, deployment), job, project_id, name, argument)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return {
            "code": 400,
            "message": "the argument must be plain JSON in UTF-8, of at most 16 MiB",
        }
    except Ql3Error as error:
        return {"code": 500, "message": str(error)}


if __name__ == "__main__":
    credential = AuthenticatedCaller(JOB_PREFIX + sys.argv[2], os.environ["QL3_KEY"].encode())
    serve(socket.socket(fileno=0), Deployment(Settings.inherited()), sys.argv[1], credential)
