"""A job's calls to ql3.

Each has a connection of its own: the job's key, then a line of JSON each way.
"""

from __future__ import annotations

import json
import os
import socket
from typing import Any


def call(name: str, argument: object) -> Any:
    """Call a method of the job's agent, and return its answer."""
    key = os.environ["QL3_KEY"]
    request = json.dumps([name, argument])
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("\0" + os.environ["QL3_SOCKET"])
        connection.sendall(f"{key}\n{request}\n".encode())
        with connection.makefile("rb") as answer:
            return json.loads(answer.read())
