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

_GIT_SETTINGS = ("user.name=Author", "user.email=author@example.org", "commit.gpgSign=false")


class Repository:
    """A new git repository with a work tree, on the branch main."""

    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        """Run git in the repository, and return what it prints."""
        command = ["git", "-C", self.path]
        for setting in _GIT_SETTINGS:
            command += ["-c", setting]
        return subprocess.check_output([*command, *arguments], text=True).strip()

    def commit(self, files):
        """Commit these contents by file name, and return the commit's id. None deletes a file."""
        for name, text in files.items():
            if text is None:
                (self.path / name).unlink()
            else:
                write(self.path, {name: text})
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")


def basic(login):
    """Return the Authorization header for `name:password`."""
    return f"Basic {b64encode(login.encode()).decode()}"


class _Handler(BaseHTTPRequestHandler):
    """Serves files and git's smart protocol.

    As a proxy it answers by itself, so no request leaves it.
    """

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        url = urlsplit(self.path)
        file = server.folder / url.path.removeprefix("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append((self.path, body))
        server.meanwhile()
        if server.proxy_login and self.headers["Proxy-Authorization"] != basic(server.proxy_login):
            self._answer(407, {"Proxy-Authenticate": 'Basic realm="proxy"'})
        elif server.login and self.headers["Authorization"] != basic(server.login):
            self._answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        elif server.smart and url.path.endswith(("/info/refs", "/git-upload-pack")):
            self._answer_as_git(url, body)
        elif file.is_file():
            self._answer(200, {}, file.read_bytes())
        else:
            self._answer(404, {})

    do_POST = do_GET

    def _answer_as_git(self, url, body):
        """Pass the request to git's CGI program, and its answer back."""
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.server.folder,
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        backend = subprocess.run(
            ["git", "http-backend"], input=body, capture_output=True, env=environment
        )
        head, _, content = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        status, _, _ = headers.pop("Status", "200 OK").partition(" ")
        self._answer(int(status), headers, content)

    def _answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


def _self_signed_context(certificate):
    """Write a certificate for loopback to this path, and return a TLS context that presents it."""
    key = f"{certificate}.key"
    command = ["openssl", "req", "-x509", "-nodes", "-keyout", key, "-out", certificate]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


@contextmanager
def hosting(folder, certificate=None):
    """Serve what is in `folder`. With `certificate`, write a self-signed one there and speak TLS.

    The server lists the path and body of each request in `requests`. A test may set `login` or
    `proxy_login` to demand one, and `meanwhile` to a function to call before each answer.
    Without `smart`, git gets only plain files, which is its dumb protocol.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder = folder
        server.requests = []
        server.meanwhile = lambda: None
        server.smart = True
        server.login = None
        server.proxy_login = None
        scheme = "https" if certificate else "http"
        server.url = f"{scheme}://127.0.0.1:{server.server_port}"
        if certificate:
            context = _self_signed_context(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
