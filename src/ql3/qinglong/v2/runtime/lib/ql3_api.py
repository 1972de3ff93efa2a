"""A job's calls to ql3, as ql3/qinglong/call_server.py describes them."""

from __future__ import annotations

import json
import os
import socket
from typing import Any


def call(name: str, argument: object) -> Any:
    """Call a method of the job's agent, and return its answer."""
    request = json.dumps([name, argument]) + "\n"
    key = os.environ["QL3_KEY"]
    address: tuple[str, int] | str
    if "QL3_PORT" in os.environ:
        family = socket.AF_INET
        address = ("127.0.0.1", int(os.environ["QL3_PORT"]))
        password = key[: len(key) // 2]
        proof = key[len(password) :] + "\n"
    else:  # Release 0.1.0 started this job.
        family = socket.AF_UNIX
        address = "\0" + os.environ["QL3_SOCKET"]
        password = key
        proof = ""
    # Scripts replace socket.socket to send everything through a proxy. SocketType stays plain.
    connection = socket.SocketType(family)
    try:
        connection.setblocking(True)
        connection.connect(address)
        connection.sendall(f"{password}\n".encode())
        with open(connection.fileno(), "rb", closefd=False) as incoming:
            if incoming.read(len(proof)) != proof.encode():
                raise ConnectionError("ql3 does not answer; QLAPI works only while the job runs")
            connection.sendall(request.encode())
            return json.loads(incoming.read())
    finally:
        connection.close()
