"""A job's calls to ql3, each over a connection of its own: the job's key, then a line of JSON each way."""

from __future__ import annotations

import json
import os
import socket
from typing import Any


def call(name: str, argument: object) -> Any:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("\0" + os.environ["QL3_SOCKET"])
        connection.sendall(f"{os.environ['QL3_KEY']}\n{json.dumps([name, argument])}\n".encode())
        with connection.makefile("rb") as answer:
            return json.loads(answer.read())
