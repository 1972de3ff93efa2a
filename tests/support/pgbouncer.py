"""A throw-away PgBouncer on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from support.postgres import free_port, name_of
from support.site import BIN, until


@contextmanager
def pooled(server, url, folder, **settings):
    """Put a PgBouncer before one database of a server, and yield the URL that leads through it."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path=f"{BIN}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed: tests/system-packages.sh unpacks it")
    port = free_port()
    settings |= {
        "listen_addr": "127.0.0.1",
        "listen_port": port,
        "unix_socket_dir": "",
        "auth_type": "any",
    }
    if os.geteuid() == 0:
        settings["user"] = "nobody"  # PgBouncer refuses to run as root.
    lines = [
        "[databases]",
        f"{name_of(url)} = host=127.0.0.1 port={server.port} user=ql3",
        "[pgbouncer]",
        *(f"{name} = {value}" for name, value in settings.items()),
    ]
    file = folder / "pgbouncer.ini"
    file.write_text("\n".join(lines) + "\n")
    with subprocess.Popen([program, file]) as process:
        try:
            until(lambda: _listens(port))
            yield url.replace(f":{server.port}/", f":{port}/")
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
