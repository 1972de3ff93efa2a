"""Git repositories, and servers on loopback that hand them out."""

import os
import ssl
import subprocess
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from support.qinglong import write


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        identity = [
            "-c",
            "user.name=Author",
            "-c",
            "user.email=author@example.org",
            "-c",
            "commit.gpgSign=false",
        ]
        return subprocess.check_output(
            ["git", "-C", self.path, *identity, *arguments], text=True
        ).strip()

    def commit(self, files):
        """None deletes a file. Returns the commit's id."""
        write(self.path, {name: text for name, text in files.items() if text is not None})
        for name in (name for name, text in files.items() if text is None):
            (self.path / name).unlink()
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")


def basic(login):
    return f"Basic {b64encode(login.encode()).decode()}"


class _Handler(BaseHTTPRequestHandler):
    """Serves files and git's smart protocol. As a proxy it answers by itself, so no request leaves it."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append((self.path, body))
        server.meanwhile()
        if server.proxy_login and self.headers["Proxy-Authorization"] != basic(server.proxy_login):
            self._answer(407, {"Proxy-Authenticate": 'Basic realm="proxy"'})
        elif server.login and self.headers["Authorization"] != basic(server.login):
            self._answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        elif url.path.endswith(("/info/refs", "/git-upload-pack")):
            environment = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": server.folder,
                "GIT_HTTP_EXPORT_ALL": "1",
                "PATH_INFO": url.path,
                "QUERY_STRING": url.query,
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            }
            output = subprocess.run(
                ["git", "http-backend"], input=body, capture_output=True, env=environment
            ).stdout
            head, _, content = output.partition(b"\r\n\r\n")
            headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
            self._answer(int(headers.pop("Status", "200")[:3]), headers, content)
        elif (file := server.folder / url.path[1:]).is_file():
            self._answer(200, {}, file.read_bytes())
        else:
            self._answer(404, {})

    do_POST = do_GET

    def _answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


@contextmanager
def hosting(folder, certificate=None):
    """A server for what is in `folder`. With `certificate`, it speaks TLS and writes its self-signed one there."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.requests, server.meanwhile = folder, [], lambda: None
        server.login = server.proxy_login = None
        server.url = f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        if certificate:
            request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
            names = [
                "-addext",
                "subjectAltName=IP:127.0.0.1",
                "-keyout",
                f"{certificate}.key",
                "-out",
                certificate,
            ]
            subprocess.run([*request.split(), *names], check=True, capture_output=True)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, f"{certificate}.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
