"""A client that sends or reads too little loses its connection, and a slow one keeps it."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest
import uvicorn
from uvicorn.server import ServerState

from ql3.web.connections import Protocol

POST = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 100000\r\n\r\n"
LARGE = b"GET /large HTTP/1.1\r\nHost: a\r\n"


class ManualChecks(Protocol):
    """Checks only when the test says that a second has passed."""

    SECONDS_BETWEEN_CHECKS = 3600


async def app(scope, receive, send):
    if scope["path"] == "/thinking":
        await asyncio.Event().wait()
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200})
    size = 4 << 20 if scope["path"] == "/large" else 0
    await send({"type": "http.response.body", "body": bytes(size)})


@asynccontextmanager
async def connected():
    """Yield a client's socket, and the server's side of its connection."""
    config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None)
    protocol = ManualChecks(config, ServerState(), {})
    client, server = socket.socketpair()
    with client:
        await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, server)
        yield client, protocol
        protocol.transport.abort()
        await asyncio.sleep(0)


async def is_kept(start, each_second):
    """Tell whether a client that sends `start`, and then acts once a second, lasts for 30 s."""
    async with connected() as (client, protocol):
        client.sendall(start)
        for _ in range(30):
            for _ in range(5):  # The loop takes a few turns to read, answer and close.
                await asyncio.sleep(0)
            if not protocol.connections:
                return False
            each_second(client)
            protocol._check()
        return True


def do_nothing(client):
    pass


def trickle(client):
    client.send(b"a")


@pytest.mark.parametrize(
    ("start", "each_second", "kept"),
    [
        pytest.param(b"GET /he", do_nothing, False, id="half a head"),
        pytest.param(b"GET /he", trickle, False, id="a trickled head"),
        pytest.param(b"GET / HTTP/1.1\r\nHost: a\r\n\r\nGET /", trickle, False, id="a second head"),
        pytest.param(POST + b"half", do_nothing, False, id="half a body"),
        pytest.param(POST, trickle, False, id="a trickled body"),
        pytest.param(LARGE + b"\r\n", do_nothing, False, id="never reads"),
        pytest.param(LARGE + b"Connection: close\r\n\r\n", do_nothing, False, id="nor closes"),
        pytest.param(POST, lambda client: client.send(bytes(1000)), True, id="a slow upload"),
        pytest.param(LARGE + b"\r\n", lambda client: client.recv(20_000), True, id="a slow reader"),
        pytest.param(b"GET /thinking HTTP/1.1\r\nHost: a\r\n\r\n", do_nothing, True, id="our wait"),
    ],
)
def test_only_a_client_that_makes_progress_keeps_its_connection(start, each_second, kept):
    assert run_in_thread(is_kept(start, each_second)) == kept


def run_in_thread(coroutine):
    """Run a coroutine apart from any event loop that the browser's tests have left running."""
    with ThreadPoolExecutor() as threads:
        return threads.submit(asyncio.run, coroutine).result()
