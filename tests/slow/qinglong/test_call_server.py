"""The port of QLAPI, with strangers at either end of it."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from support.qinglong import needs_node

from ql3.qinglong import call_server
from ql3.qinglong.v2 import runtime

KEY = "a" * 24 + "b" * 24
LIB = Path(runtime.__file__).with_name("lib")
PYTHON = [sys.executable, "-c", "import ql3_api; print(ql3_api.call('getEnvs', '账号')[1])"]
NODE = ["node", "-r", f"{LIB}/preload.js", "-e"]
NODE += ["QLAPI.getEnvs('账号').then((answer) => console.log(answer[1]))"]
CALLERS = [PYTHON, pytest.param(NODE, marks=needs_node)]


def start_caller(caller, **address):
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(LIB), "QL3_API": "getEnvs"}
    environment |= {"QL3_KEY": KEY, "all_proxy": "unusable:", **address}
    return subprocess.Popen(caller, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def echo_one_call(listener):
    """Answer the next request with itself, in the background."""

    def echo():
        with closing(call_server.CallServer(listener, KEY.encode())) as server:
            server.answer(*next(server.requests()))

    threading.Thread(target=echo, daemon=True).start()


@pytest.mark.parametrize("caller", CALLERS)
def test_strangers_who_connect_get_nothing_and_hold_up_no_call(caller, monkeypatch):
    monkeypatch.setattr(call_server, "_MAX_UNPROVEN", 3)
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as strangers:
        address = listener.getsockname()
        echo_one_call(listener)
        with socket.create_connection(address) as guesser:
            guesser.sendall(b"b" * 24 + b"\n")
            assert guesser.recv(100) == b""
        for _ in range(5):
            strangers.enter_context(socket.create_connection(address)).sendall(b"a")
        output, _ = start_caller(caller, QL3_PORT=str(address[1])).communicate(timeout=30)
    assert output.decode() == "账号\n"


@pytest.mark.parametrize("caller", CALLERS)
def test_a_stranger_who_took_the_port_sees_no_request_and_forges_no_answer(caller):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = start_caller(caller, QL3_PORT=str(listener.getsockname()[1]))
        connection, _ = listener.accept()
        with connection, connection.makefile("rb") as incoming:
            assert incoming.readline() == b"a" * 24 + b"\n"
            connection.sendall(b"a" * 24 + b'\n["", "forged"]')
            assert incoming.read() == b""
    output, errors = process.communicate(timeout=30)
    assert output == b""
    assert b"only while the job runs" in errors


@pytest.mark.parametrize("caller", CALLERS)
def test_a_job_of_release_0_1_0_still_calls_on_its_local_socket(caller):
    name = os.urandom(54).hex()[:107]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0{name}")
        listener.listen()
        echo_one_call(listener)
        output, _ = start_caller(caller, QL3_SOCKET=name).communicate(timeout=30)
    assert output.decode() == "账号\n"
