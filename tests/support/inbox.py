"""An HTTP server that stands in for a notification service."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        inbox = self.server
        inbox.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        inbox.answering.wait()
        self.send_response(inbox.status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture(name="inbox")
def inbox_fixture(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.status, server.answering = [], 200, threading.Event()
        server.url = f"json://127.0.0.1:{server.server_port}/private-hook?rto=60"
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.answering.set()
        server.shutdown()
